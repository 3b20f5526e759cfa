//! A proxy that authenticates users itself, and says in headers who they are.

use coracle_object::Text;
use coracle_policy::User;
use http::{HeaderMap, HeaderName};
use rustls::pki_types::CertificateDer;

use super::headers::{extras, first_text, texts};

/// The names of headers are in lower case. Of those for the user and the uid, the first that is present counts.
pub struct FrontProxy {
    pub authorities: Vec<CertificateDer<'static>>,
    /// Common names. If there are none, any certificate from those authorities is a proxy's.
    pub allowed_names: Vec<String>,
    pub user_headers: Vec<String>,
    pub uid_headers: Vec<String>,
    pub group_headers: Vec<String>,
    pub extra_prefixes: Vec<String>,
}

impl FrontProxy {
    pub(super) fn allows(&self, common_name: &str) -> bool {
        self.allowed_names.is_empty() || self.allowed_names.iter().any(|allowed| allowed == common_name)
    }

    /// `headers` must have come from the proxy.
    pub(super) fn user(&self, headers: &HeaderMap) -> Option<User> {
        let first = |names: &[String]| names.iter().find_map(|name| first_text(headers, name));
        let groups: Vec<Text> = self.group_headers.iter().flat_map(|name| texts(headers, name)).collect();
        let groups = groups.iter().map(Text::as_str).filter(|group| !group.is_empty());
        let mut user = User::authenticated(&first(&self.user_headers)?, groups);
        user.uid = first(&self.uid_headers).unwrap_or_default();
        for (key, value) in self.extra_prefixes.iter().flat_map(|prefix| extras(headers, prefix)) {
            user.extra.entry(key).or_default().push(value);
        }
        Some(user)
    }

    pub(crate) fn reads(&self, header: &HeaderName) -> bool {
        let mut named = [&self.user_headers, &self.uid_headers, &self.group_headers].into_iter().flatten();
        named.any(|name| name == header.as_str())
            || self.extra_prefixes.iter().any(|it| header.as_str().starts_with(it))
    }
}
