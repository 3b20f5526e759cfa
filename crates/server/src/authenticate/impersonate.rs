//! The `Impersonate-*` headers, each of which the real user must be allowed to send.

use coracle_object::{Status, Text};
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};
use coracle_registry::Registry;
use http::{HeaderMap, HeaderValue};

const AUTHENTICATION: &str = "authentication.k8s.io";

pub(super) fn impersonated(registry: &Registry, real: &User, headers: &HeaderMap) -> Result<Option<User>, Status> {
    if !headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
        return Ok(None);
    }
    let text = |value: &HeaderValue| Text::from(String::from_utf8_lossy(value.as_bytes()));
    let require =
        |resource| registry.authorize(real, &Access { verb: "impersonate", target: Target::Resource(resource) });

    let name = headers.get("impersonate-user").map(text).filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| Status::internal("a group, uid or extra was impersonated without a user"))?;
    let groups: Vec<Text> = headers.get_all("impersonate-group").iter().map(text).collect();
    let mut user = User::authenticated(&name, groups.iter().map(Text::as_str));
    let account = user.as_service_account().map(|(namespace, name)| (Text::new(namespace), Text::new(name)));
    require(match &account {
        Some((namespace, name)) => Resource { resource: "serviceaccounts", namespace, name, ..Resource::default() },
        None => Resource { resource: "users", name: &name, ..Resource::default() },
    })?;
    if let Some((namespace, name)) = account.as_ref().filter(|_| groups.is_empty()) {
        user = User::service_account(namespace, name);
    }
    for name in &groups {
        require(Resource { resource: "groups", name, ..Resource::default() })?;
    }

    let check = |resource, subresource: &str, name: &str| {
        let target = Target::Resource(Resource { group: AUTHENTICATION, resource, subresource, namespace: "", name });
        registry.authorize(real, &Access { verb: "impersonate", target })
    };
    for (header, value) in headers {
        if let Some(key) = header.as_str().strip_prefix("impersonate-extra-") {
            let (key, value) = (percent_encoding::percent_decode_str(key).decode_utf8_lossy(), text(value));
            check("userextras", &key, &value)?;
            user.extra.entry(key.into()).or_default().push(value);
        }
    }
    if let Some(uid) = headers.get("impersonate-uid").map(text).filter(|uid| !uid.is_empty()) {
        check("uids", "", &uid)?;
        user.uid = uid;
    }
    Ok(Some(user))
}
