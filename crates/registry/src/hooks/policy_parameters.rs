//! An admission policy can leak its parameters in its messages, so whoever names them must be allowed to read them.

use coracle_api::Trail;
use coracle_api::admissionregistration::v1::{
    ParamKind, ValidatingAdmissionPolicy as Policy, ValidatingAdmissionPolicyBinding as Binding, shape,
};
use coracle_kinds::Problems;
use coracle_object::Map;
use coracle_object::protobuf::TypeMeta;
use coracle_policy::rbac::{Access, Resource, Target};

use super::Hook;
use crate::{Registry, Request};

pub(super) struct ReadableParameters;

impl Hook for ReadableParameters {
    fn validate(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &Map,
        old: Option<&Map>,
        problems: &mut Problems,
    ) {
        let (trail, old) = (Trail::default(), old.unwrap_or(Map::empty()));
        let refusal = format_args!("user {:?} may not read these parameters", request.user.name);
        if request.served.is::<shape::ValidatingAdmissionPolicy>() {
            let kind = Policy::on_trail(object, &trail).spec().param_kind();
            let is_new = kind.is_some() && kind != Policy::of(old).spec().param_kind();
            if is_new && !may_read(registry, request, *kind, "*", "*") {
                problems.forbidden(kind, refusal);
            }
            return;
        }
        let (spec, old) = (Binding::on_trail(object, &trail).spec(), Binding::of(old).spec());
        let is_new = spec.param_ref() != old.param_ref() || spec.policy_name() != old.policy_name();
        let Some(reference) = spec.param_ref().filter(|_| is_new) else { return };
        let policy = registry.objects::<shape::ValidatingAdmissionPolicy>().get("", &spec.policy_name());
        let kind = policy.as_ref().and_then(|policy| *policy.view().spec().param_kind());
        if !may_read(registry, request, kind, &reference.namespace(), &reference.name()) {
            problems.forbidden(reference, refusal);
        }
    }
}

/// Where the kind is not known, it could turn out to be any.
fn may_read(
    registry: &Registry,
    request: &Request<'_>,
    kind: Option<ParamKind<'_>>,
    namespace: &str,
    name: &str,
) -> bool {
    let type_meta = kind.map(|kind| TypeMeta { api_version: *kind.api_version(), kind: *kind.kind() });
    let group = type_meta.map_or("*", |known| known.api_version.split_once('/').map_or("", |(group, _)| group));
    let catalog = registry.catalog();
    let served = type_meta.and_then(|known| catalog.by_type(known));
    let resource = served.map_or("*", |served| served.plural());
    let target = Target::Resource(Resource { group, resource, subresource: "", namespace, name });
    registry.allows(request.user, &Access { verb: if name.is_empty() { "list" } else { "get" }, target })
}
