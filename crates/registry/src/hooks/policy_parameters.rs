//! An admission policy can leak its parameters in its messages, so whoever names them must be allowed to read them.

use async_trait::async_trait;
use coracle_api::AnyObject;
use coracle_api::admissionregistration::v1::{
    ParamKind, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, shape,
};
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Map, Problem, Status};
use coracle_policy::rbac::{Access, Resource, Target};

use super::{Hook, Reservation};
use crate::{Registry, Request};

pub(super) struct ReadableParameters;

#[async_trait]
impl Hook for ReadableParameters {
    async fn before_write(
        &self,
        registry: &Registry,
        request: &Request<'_>,
        object: &mut Map,
        old: Option<&Map>,
    ) -> Result<Option<Box<dyn Reservation>>, Status> {
        let old = old.unwrap_or(Map::empty());
        let (field, is_allowed) = if request.served.is::<shape::ValidatingAdmissionPolicy>() {
            let [kind, old] = [object, old].map(|policy| *ValidatingAdmissionPolicy::of(policy).spec().param_kind());
            ("spec.paramKind", kind.is_none() || kind == old || may_read(registry, request, kind, "*", "*"))
        } else {
            let [spec, old] = [object, old].map(|binding| ValidatingAdmissionPolicyBinding::of(binding).spec());
            let is_same = spec.param_ref() == old.param_ref() && spec.policy_name() == old.policy_name();
            let policy = registry.objects::<shape::ValidatingAdmissionPolicy>().get("", &spec.policy_name());
            let kind = policy.as_ref().and_then(|policy| *policy.view().spec().param_kind());
            let reference = spec.param_ref().filter(|_| !is_same);
            ("spec.paramRef", reference.is_none_or(|to| may_read(registry, request, kind, &to.namespace(), &to.name())))
        };
        if is_allowed {
            return Ok(None);
        }
        let problem = Problem::forbidden(field, format!("user {:?} may not read these parameters", request.user.name));
        Err(Status::invalid(request.served.qualified_kind(), &AnyObject::of(object).metadata().name(), &[problem]))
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
    let served = type_meta.and_then(|known| registry.catalog.by_type(known));
    let resource = served.map_or("*", |served| served.resource.plural);
    let target = Target::Resource(Resource { group, resource, subresource: "", namespace, name });
    registry.allows(request.user, &Access { verb: if name.is_empty() { "list" } else { "get" }, target })
}
