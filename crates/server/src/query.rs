use std::borrow::Cow;

use coracle_object::Status;

/// A URL's parameters. Of one that is repeated, the first counts.
pub(crate) struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    pub(crate) fn parse(query: &'a str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).collect())
    }

    pub(crate) fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_ref())
    }

    pub(crate) fn get(&self, name: &'static str) -> Option<&str> {
        self.all(name).next()
    }

    /// Empty if it is missing.
    pub(crate) fn text(&self, name: &'static str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Anything but `0` and `false` is true, even nothing at all.
    pub(crate) fn flag(&self, name: &'static str) -> Option<bool> {
        self.get(name).map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub(crate) fn integer(&self, name: &'static str) -> Result<Option<i64>, Status> {
        let read = |value: &str| {
            value.parse().map_err(|_| Status::bad_request(format_args!("{name} must be an integer, not {value:?}")))
        };
        self.get(name).map(read).transpose()
    }
}
