//! Spares a client a document that it already has.

use std::fmt;

use coracle_object::Status;
use http::request::Parts;
use http::{HeaderValue, StatusCode, header};
use ring::digest::{SHA256, digest};

use crate::response::{self, Response};

/// Names one state of a document. It prints without the quotes that it has in a header.
pub(crate) struct EntityTag(String);

impl EntityTag {
    /// `facts` must change whenever the document does.
    pub(crate) fn of(facts: &[u8]) -> Self {
        Self(digest(&SHA256, facts).as_ref().iter().map(|byte| format!("{byte:02X}")).collect())
    }

    /// Calls `build` only if the client lacks this state.
    pub(crate) fn reply(
        &self,
        head: &Parts,
        build: impl FnOnce() -> Result<Response, Status>,
    ) -> Result<Response, Status> {
        let quoted = format!("\"{self}\"");
        let lists = head.headers.get_all(header::IF_NONE_MATCH).iter().filter_map(|list| list.to_str().ok());
        let mut held = lists.flat_map(|list| list.split(',')).map(|tag| tag.trim().trim_start_matches("W/"));
        let is_held = held.any(|tag| tag == quoted || tag == "*");
        let mut response = if is_held { response::empty(StatusCode::NOT_MODIFIED) } else { build()? };
        response.headers_mut().insert(header::ETAG, quoted.try_into().map_err(Status::internal)?);
        response.headers_mut().append(header::VARY, HeaderValue::from_static("Accept"));
        Ok(response)
    }
}

impl fmt::Display for EntityTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::head;

    #[test]
    fn only_a_client_that_holds_this_state_gets_no_document() {
        let (tag, other) = (EntityTag::of(b"now"), EntityTag::of(b"before"));
        for (held, want) in [
            (format!("\"{tag}\""), 304),
            (format!("\"{other}\", W/\"{tag}\""), 304),
            ("*".into(), 304),
            (format!("\"{other}\""), 200),
            (tag.to_string(), 200),
        ] {
            let response = tag.reply(&head(&[("if-none-match", &held)]), || Ok(response::text(200, "a"))).unwrap();
            assert_eq!(response.status(), want, "{held}");
            assert_eq!(response.headers()[header::ETAG], format!("\"{tag}\""));
        }
    }
}
