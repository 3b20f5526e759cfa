use std::sync::Arc;

use coracle_api::admissionregistration::v1::WebhookClientConfig;
use coracle_object::Text;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{CallError, Credential, Peer, ServicePort, Trust};
use crate::Registry;

const ESCAPED_IN_PATHS: &AsciiSet = &{
    let (mut escaped, mut kept) = (NON_ALPHANUMERIC.remove(b'-'), b"_.~$&+,:;=@".as_slice());
    while let [byte, rest @ ..] = kept {
        (escaped, kept) = (escaped.remove(*byte), rest);
    }
    escaped
};

/// Where a webhook is.
#[derive(Clone, Debug)]
pub struct Target {
    pub(super) authority: Text,
    pub(super) path: Text,
    service: Option<ServicePort>,
    address: Option<Text>,
    trust: Trust,
    credential: Option<Arc<Credential>>,
}

impl Target {
    /// `config` has been validated. A definition's `clientConfig` has the same fields, and so can be `cast` to this.
    pub fn of(config: WebhookClientConfig<'_>) -> Self {
        let trust = Trust::of_bundle(*config.ca_bundle());
        if let Some(reference) = *config.service() {
            let service = ServicePort::new(&reference.namespace(), &reference.name(), *reference.port());
            let path = clean(reference.path().unwrap_or_default().as_bytes());
            let authority = service.authority();
            return Self { authority, path, service: Some(service), address: None, trust, credential: None };
        }
        Self::at(config.url().unwrap_or_default(), trust, None)
    }

    /// `url` is an HTTPS one, with no query.
    pub fn at(url: &str, trust: Trust, credential: Option<Credential>) -> Self {
        let url = url.trim_end_matches(['?', '#']);
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        Self {
            authority: authority.into(),
            path: clean(&Vec::from_iter(percent_decode_str(path))),
            service: None,
            address: None,
            trust,
            credential: credential.map(Arc::new),
        }
    }

    /// The same address, whose certificate must have this name in place of the URL's host.
    pub fn known_as(self, name: &str) -> Self {
        Self { address: Some(self.authority), authority: name.into(), ..self }
    }

    pub(crate) fn why_skipped(&self, registry: &Registry) -> Option<String> {
        registry.why_skipped(self.service.as_ref()?)
    }

    pub(super) fn peer(&self, registry: &Registry) -> Result<Peer, CallError> {
        let address = self.service.as_ref().map(|service| registry.resolve(service)).transpose()?;
        let Self { authority, address: fixed, trust, credential, .. } = self.clone();
        Ok(Peer { authority, address: address.or(fixed), trust, credential })
    }
}

/// Encodes a path without its empty segments and dots. controller-runtime's tests register paths that begin `//`.
fn clean(path: &[u8]) -> Text {
    let mut segments = Vec::new();
    for segment in path.split(|byte| *byte == b'/') {
        match segment {
            b"" | b"." => {}
            b".." => drop(segments.pop()),
            _ => segments.push(percent_encode(segment, ESCAPED_IN_PATHS)),
        }
    }
    format!("/{}", segments.iter().format("/")).into()
}

#[cfg(test)]
mod tests {
    use coracle_api::admissionregistration::v1::WebhookClientConfigDraft;

    use super::*;

    #[test]
    fn a_path_is_cleaned_and_stays_a_path() {
        for (config, want) in [
            ("url: 'https://127.0.0.1:9443//validate-x/'", "127.0.0.1:9443/validate-x"),
            ("url: 'HTTPS://[::1]?'", "[::1]/"),
            ("url: 'https://h/a/../../b/./c d%3F:é'", "h/b/c%20d%3F:%C3%A9"),
            ("service: {namespace: ns, name: hook, path: /a/}", "hook.ns.svc:443/a"),
        ] {
            let target = Target::of(WebhookClientConfigDraft::from_yaml(config).unwrap().view());
            assert_eq!(format!("{}{}", target.authority, target.path), want);
        }
    }
}
