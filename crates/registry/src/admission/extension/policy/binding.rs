//! Where a policy is in force, with which parameters, and to what effect.

use coracle_api::admissionregistration::v1::{ParamRef, ValidatingAdmissionPolicyBinding, shape};
use coracle_object::selector::LabelSelector;
use coracle_object::{Text, Value};

use crate::admission::extension::matching::Matching;
use crate::admission::extension::subject::Subject;
use crate::{Served, Summary};

pub(super) struct Binding {
    pub(super) name: Text,
    pub(super) policy: Text,
    pub(super) matching: Matching,
    pub(super) actions: Vec<Text>,
    parameters: Option<Parameters>,
}

struct Parameters {
    /// Empty for that of each write.
    namespace: Text,
    /// Empty if the selector decides.
    name: Text,
    selector: LabelSelector,
    are_required: bool,
}

impl Summary for Binding {
    type Shape = shape::ValidatingAdmissionPolicyBinding;

    fn of(binding: ValidatingAdmissionPolicyBinding<'_>) -> Self {
        let parameters = |reference: ParamRef<'_>| Parameters {
            namespace: reference.namespace().get().into(),
            name: reference.name().get().into(),
            selector: reference.selector().or_blank().parse().unwrap_or_default(),
            are_required: reference.parameter_not_found_action() == Some("Deny"),
        };
        Self {
            name: binding.metadata().name().get().into(),
            policy: binding.spec().policy_name().get().into(),
            matching: Matching::of(binding.spec().match_resources().or_blank()),
            actions: binding.spec().validation_actions().texts().map(Text::new).collect(),
            parameters: binding.spec().param_ref().map(parameters),
        }
    }
}

impl Binding {
    /// The policy is evaluated once with each. Where it has no use for any, or is given none, that is once with null.
    pub(super) async fn parameters(&self, subject: &Subject<'_>, kind: Option<&Served>) -> Result<Vec<Value>, String> {
        let Some((wanted, kind)) = self.parameters.as_ref().zip(kind) else { return Ok(vec![Value::Null]) };
        let namespace = match (kind.resource.namespaced, &*wanted.namespace, subject.namespace()) {
            (false, "", _) => "",
            (false, ..) => {
                return Err("paramRef.namespace must not be provided for a cluster-scoped `paramKind`".into());
            }
            (true, "", "") => {
                return Err("paramRef needs a namespace, since the request is to a cluster-scoped resource".into());
            }
            (true, "", namespace) | (true, namespace, _) => namespace,
        };
        let registry = subject.attempt.registry;
        let all = registry.store.snapshot(kind.collection);
        let found: Vec<_> = match &*wanted.name {
            "" => all.iter(Some(namespace)).filter(|each| wanted.selector.matches(|key| each.label(key))).collect(),
            name => all.get(namespace, name).into_iter().collect(),
        };
        if found.is_empty() && wanted.are_required {
            return Err("no params found for policy binding with `Deny` parameterNotFoundAction".into());
        }
        registry.present(kind, found.clone()).await.map_err(|status| status.message)?;
        let read = found.into_iter().map(|stored| kind.decode(stored).map(|object| kind.as_served(&object).into()));
        read.collect::<Result<_, _>>().map_err(|status| status.message)
    }
}
