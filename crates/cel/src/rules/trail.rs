use std::fmt;

/// Where a walk is. As [`coracle_object::Path`], but it starts from a given path and tells fields from keys.
#[derive(Clone, Copy)]
pub(super) enum Trail<'a> {
    Start(&'a str),
    Field(&'a Trail<'a>, &'a str),
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl fmt::Display for Trail<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Upstream's name for the whole object.
            Self::Start("") => f.write_str("<nil>"),
            Self::Start(path) | Self::Field(Self::Start(""), path) => f.write_str(path),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Key(Self::Start(""), key) => write!(f, "[{key}]"),
            Self::Key(parent, key) => write!(f, "{parent}[{key}]"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}
