//! The headers in which a front proxy says who is asking. The server behind believes them, so they must hold exactly
//! what was authenticated here and nothing that the client put in.

use coracle_object::Status;
use coracle_policy::User;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Capitals too, since a header's name does not keep its case.
const ESCAPED_IN_KEYS: &AsciiSet = &{
    let (mut escaped, mut capital) = (NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_'), b'A');
    while capital <= b'Z' {
        (escaped, capital) = (escaped.add(capital), capital + 1);
    }
    escaped
};

pub(super) fn vouch_for(user: &User, headers: &mut HeaderMap) -> Result<(), Status> {
    let mut add = |name: &str, text: &str| {
        // HTTP drops the space around a value, which would make one user another.
        let is_faithful = text.trim_matches([' ', '\t']) == text;
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(text.as_bytes()).ok());
        let added = header.filter(|_| is_faithful).and_then(|(name, value)| headers.try_append(name, value).ok());
        added.map(drop).ok_or_else(|| {
            Status::bad_request(format_args!("{text:?} in the user's identity cannot be passed on in an HTTP header"))
        })
    };
    add("x-remote-user", &user.name)?;
    if !user.uid.is_empty() {
        add("x-remote-uid", &user.uid)?;
    }
    user.groups.iter().try_for_each(|group| add("x-remote-group", group))?;
    user.extra.iter().try_for_each(|(key, values)| {
        let name = format!("x-remote-extra-{}", utf8_percent_encode(key, ESCAPED_IN_KEYS));
        values.iter().try_for_each(|value| add(&name, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_arrives_as_it_is_or_not_at_all() {
        let (mut user, mut headers) = (User::authenticated("Zoë, B", []), HeaderMap::new());
        user.extra.insert("a.io/Key: x".into(), vec!["1".into(), "2".into()]);
        vouch_for(&user, &mut headers).unwrap();
        assert_eq!(headers["x-remote-user"], "Zoë, B".as_bytes());
        assert!(headers.get_all("x-remote-extra-a.io%2f%4bey%3a%20x").iter().eq(["1", "2"]));
        for name in ["admin ", "\tadmin", "a\r\nX-Remote-Group: system:masters"] {
            assert_eq!(vouch_for(&User::authenticated(name, []), &mut headers).unwrap_err().code, 400);
        }
    }
}
