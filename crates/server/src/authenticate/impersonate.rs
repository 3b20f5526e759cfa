//! The `Impersonate-*` headers, each of which the real user must be allowed to send.

use coracle_object::{Status, Text, names};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};
use coracle_registry::Registry;
use http::HeaderMap;

use super::headers::{extras, first_text, texts};

const USER: &str = "impersonate-user";
const GROUP: &str = "impersonate-group";
const UID: &str = "impersonate-uid";
const EXTRA: &str = "impersonate-extra-";

pub(super) fn is_asked_for(headers: &HeaderMap) -> bool {
    headers.iter().any(|(name, value)| match name.as_str() {
        USER | UID => !value.is_empty(),
        name => name == GROUP || name.starts_with(EXTRA),
    })
}

pub(super) async fn impersonated(registry: &Registry, real: &User, headers: &HeaderMap) -> Result<User, Status> {
    let name = first_text(headers, USER);
    let name = name.ok_or_else(|| Status::internal("a group, uid or extra was impersonated without a user"))?;
    let groups: Vec<Text> = texts(headers, GROUP).collect();
    let named = User::authenticated(&name, groups.iter().map(Text::as_str));
    // A name that no account could have is an ordinary user's, or leave to pose as accounts would reach further.
    let account = named
        .as_service_account()
        .filter(|(namespace, name)| names::dns_label(namespace).and(names::dns_subdomain(name)).is_ok());
    let mut user = match account {
        Some((namespace, name)) if groups.is_empty() => User::service_account(namespace, name),
        _ => named.clone(),
    };
    user.uid = first_text(headers, UID).unwrap_or_default();
    for (key, value) in extras(headers, EXTRA) {
        user.extra.entry(key).or_default().push(value);
    }

    let core = |resource, name| Resource { resource, name, ..Resource::default() };
    let detail = |resource, name| Resource { group: "authentication.k8s.io", version: "v1", ..core(resource, name) };
    let mut needed = vec![match account {
        Some((namespace, name)) => Resource { namespace, ..core("serviceaccounts", name) },
        None => core("users", &name),
    }];
    needed.extend(groups.iter().map(|group| core("groups", group)));
    for (key, values) in &user.extra {
        needed.extend(values.iter().map(|value| Resource { subresource: key, ..detail("userextras", value) }));
    }
    needed.extend((!user.uid.is_empty()).then(|| detail("uids", &user.uid)));
    for resource in needed {
        registry.authorize(real, &Access { verb: "impersonate", target: Target::Resource(resource) }).await?;
    }
    Ok(user)
}
