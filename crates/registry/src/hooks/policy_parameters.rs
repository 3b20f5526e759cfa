//! An admission policy can leak its parameters in its messages, so whoever names them must be allowed to read them.

use async_trait::async_trait;
use coracle_api::Trail;
use coracle_api::admissionregistration::v1::{
    ParamKind, ValidatingAdmissionPolicy as Policy, ValidatingAdmissionPolicyBinding as Binding, shape,
};
use coracle_kinds::Problems;
use coracle_object::Map;
use coracle_object::protobuf::TypeMeta;
use coracle_policy::rbac::Resource;

use super::Hook;
use crate::authorize::May;
use crate::{Registry, Request};

pub(super) struct ReadableParameters;

#[async_trait]
impl Hook for ReadableParameters {
    async fn validate(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &Map,
        old: Option<&Map>,
        problems: &mut Problems,
    ) {
        let (is_policy, old) = (request.served.is::<shape::ValidatingAdmissionPolicy>(), old.unwrap_or(Map::empty()));
        let check = if is_policy { may_write_policy } else { may_write_binding };
        if !registry.consult(request.user, |may| check(registry, object, old, may)).await {
            let trail = Trail::default();
            let refusal = format_args!("user {:?} may not read these parameters", request.user.name);
            match is_policy {
                true => problems.forbidden(Policy::on_trail(object, &trail).spec().param_kind(), refusal),
                false => problems.forbidden(Binding::on_trail(object, &trail).spec().param_ref(), refusal),
            }
        }
    }
}

fn may_write_policy(registry: &Registry, policy: &Map, old: &Map, may: May<'_>) -> bool {
    let [kind, old] = [policy, old].map(|side| *Policy::of(side).spec().param_kind());
    kind.is_none() || kind == old || may_read(registry, kind, "*", "*", may)
}

fn may_write_binding(registry: &Registry, binding: &Map, old: &Map, may: May<'_>) -> bool {
    let [spec, old] = [binding, old].map(|side| Binding::of(side).spec());
    let is_new = spec.param_ref() != old.param_ref() || spec.policy_name() != old.policy_name();
    let Some(reference) = spec.param_ref().filter(|_| is_new) else { return true };
    let policy = registry.objects::<shape::ValidatingAdmissionPolicy>().get("", &spec.policy_name());
    let kind = policy.as_ref().and_then(|policy| *policy.view().spec().param_kind());
    may_read(registry, kind, &reference.namespace(), &reference.name(), may)
}

/// Where the kind is not known, it could turn out to be any.
fn may_read(registry: &Registry, kind: Option<ParamKind<'_>>, namespace: &str, name: &str, may: May<'_>) -> bool {
    let type_meta = kind.map(|kind| TypeMeta { api_version: *kind.api_version(), kind: *kind.kind() });
    let group = type_meta.map_or("*", |known| known.api_version.split_once('/').map_or("", |(group, _)| group));
    let catalog = registry.catalog();
    let served = type_meta.and_then(|known| catalog.by_type(known));
    let (version, resource) = served.map_or(("*", "*"), |served| (served.version(), served.plural()));
    let verb = if name.is_empty() { "list" } else { "get" };
    may(verb, Resource { group, version, resource, namespace, name, ..Resource::default() })
}
