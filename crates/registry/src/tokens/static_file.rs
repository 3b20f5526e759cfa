//! `--token-auth-file`: lines of `token,user,uid,"group,group"`.

use std::sync::Arc;

use coracle_policy::User;
use foldhash::HashMap;

use crate::recent::{Fingerprint, fingerprint};

#[derive(Default)]
pub struct StaticTokens(HashMap<Fingerprint, Arc<User>>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {why}")]
pub struct TokenFileError {
    line: u64,
    why: &'static str,
}

impl StaticTokens {
    pub fn parse(text: &[u8]) -> Result<Self, TokenFileError> {
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).flexible(true).trim(csv::Trim::All).from_reader(text);
        let mut tokens = HashMap::default();
        for record in reader.records() {
            let at = |position: Option<&csv::Position>, why| TokenFileError {
                line: position.map_or(1, csv::Position::line),
                why,
            };
            let record = record.map_err(|error| at(error.position(), "the text is not UTF-8"))?;
            let refuse = |why| Err(at(record.position(), why));
            let (token, name, uid, groups) = match record.iter().collect::<Vec<_>>()[..] {
                ref cells if cells.iter().all(|cell| cell.is_empty()) => continue,
                // An open quote would make the lines after it part of this user's groups.
                ref cells if cells.iter().any(|cell| cell.contains(['\r', '\n'])) => {
                    return refuse("a quote is not closed on this line");
                }
                [token, _, _, ..] if token.contains(|each: char| each == ' ' || each.is_control()) => {
                    return refuse("a token may hold no spaces or control characters");
                }
                ["", ..] | [_, "", ..] => return refuse("the token and the user may not be empty"),
                [token, name, uid] => (token, name, uid, ""),
                [token, name, uid, groups, ref more @ ..] if more.iter().all(|cell| cell.is_empty()) => {
                    (token, name, uid, groups)
                }
                [_, _, _, _, ..] => return refuse("several groups go in one quoted column: \"a,b\""),
                _ => return refuse("expected token,user,uid and then, if any, the groups"),
            };
            let groups = groups.split(',').map(str::trim).filter(|group| !group.is_empty());
            let user = User { uid: uid.into(), ..User::authenticated(name, groups) };
            if tokens.insert(fingerprint(token.as_bytes()), Arc::new(user)).is_some() {
                return refuse("an earlier line has the same token");
            }
        }
        Ok(Self(tokens))
    }

    pub(super) fn user(&self, token: &Fingerprint) -> Option<&Arc<User>> {
        self.0.get(token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_is_read() {
        let tokens = StaticTokens::parse("\u{feff}t1,ann,1,\"a, b\"\r\n\r\n,,,\r\nt2, bob ,\r\n".as_bytes()).unwrap();
        assert_eq!(tokens.user(&fingerprint(b"t1")).unwrap().groups, ["a", "b", User::AUTHENTICATED]);
        assert_eq!(tokens.user(&fingerprint(b"t2")).unwrap().name, "bob");
        assert!(tokens.user(&fingerprint(b"t")).is_none() && tokens.user(&fingerprint(b"")).is_none());
    }

    #[test]
    fn a_bad_line_is_named_and_its_token_is_not() {
        let open_quote = "secret,bob,2,\"a\nsecret3,root,3,system:masters";
        for bad in ["secret,bob", "secret,,2", "secret,bob,2,a,b", "t1,bob,2", "a secret,bob,2", open_quote] {
            let error = StaticTokens::parse(format!("t1,ann,1\n{bad}\n").as_bytes()).err().unwrap().to_string();
            assert!(error.starts_with("line 2: ") && !error.contains("secret"), "{error}");
        }
    }
}
