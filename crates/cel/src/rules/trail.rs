use std::fmt;

/// Where a walk is. As [`coracle_object::Path`], but it starts from a given path and tells fields from keys.
#[derive(Clone, Copy)]
pub(super) enum Trail<'a> {
    Start(&'a str),
    Field(&'a Trail<'a>, &'a str),
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

/// A long name is cut, since it is repeated in each problem below it.
impl fmt::Display for Trail<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Upstream's name for the whole object.
            Self::Start("") => f.write_str("<nil>"),
            Self::Start(path) => f.write_str(path),
            Self::Field(Self::Start(""), name) => write!(f, "{name:.512}"),
            Self::Field(parent, name) => write!(f, "{parent}.{name:.512}"),
            Self::Key(Self::Start(""), key) => write!(f, "[{key:.512}]"),
            Self::Key(parent, key) => write!(f, "{parent}[{key:.512}]"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}
