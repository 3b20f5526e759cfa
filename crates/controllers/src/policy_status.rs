//! Checks each admission policy's expressions against the kinds that it names, and reports what could never work.
//! A policy is enforced on untyped objects, so these are only warnings.

use std::sync::Arc;

use coracle_api::admissionregistration::v1::{
    ExpressionWarningDraft, ValidatingAdmissionPolicyDraft, ValidatingAdmissionPolicySpec as Spec, shape,
};
use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_cel::Shape;
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_object::protobuf::TypeMeta;
use coracle_object::schema::Link;
use coracle_object::{Schema, Text, Value};
use coracle_policy::admission::Compiler;
use coracle_registry::{Catalog, Objects, Registry, Served};
use coracle_store::{Change, CollectionId};
use itertools::Itertools;
use jiff::Timestamp;

/// A policy that names more is checked against this many.
const MOST_KINDS: usize = 10;

pub fn policy_status(registry: &Arc<Registry>) -> impl Controller + use<> {
    PolicyStatus { registry: registry.clone(), policies: registry.objects() }
}

struct PolicyStatus {
    registry: Arc<Registry>,
    policies: Objects<shape::ValidatingAdmissionPolicy>,
}

impl Controller for PolicyStatus {
    /// A policy's name.
    type Key = Text;

    fn identity(&self) -> Identity {
        let identity = Identity::controller("validatingadmissionpolicy-status-controller");
        Identity { manager: "validatingadmissionpolicy-status", ..identity }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.policies.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.policies.all().iter().map(|policy| policy.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        queue.extend(change.new.as_ref().map(|policy| policy.name().into()));
    }

    fn plan(&mut self, name: &Text, _: Timestamp) -> Plan {
        let Some(policy) = self.policies.get("", name).map(|policy| policy.decode()) else { return Plan::default() };
        let generation = *policy.view().metadata().generation();
        if generation <= *policy.view().status().observed_generation() {
            return Plan::default();
        }
        let mut report = ValidatingAdmissionPolicyDraft::new();
        report.metadata().name().set(name);
        report.status().observed_generation().set(generation);
        report.status().type_checking().edit().expression_warnings().extend(self.warnings(policy.view().spec()));
        Plan::from_iter([Action::apply_status(report)])
    }
}

impl PolicyStatus {
    fn warnings(&self, spec: Spec<'_>) -> Vec<ExpressionWarningDraft> {
        let catalog = self.registry.catalog();
        let parameters = spec.param_kind().and_then(|kind| {
            self.shape_of(catalog.by_type(TypeMeta { api_version: *kind.api_version(), kind: *kind.kind() })?)
        });
        let compiler_for = |kind: &Served| {
            let mut compiler = Compiler::typed(self.shape_of(kind)?, parameters.clone());
            // As upstream, it says nothing of a variable. One that does not fit counts as `dyn`.
            spec.variables()
                .iter()
                .for_each(|variable| drop(compiler.define(&variable.name(), &variable.expression())));
            Some((format!("{}/{}, Kind={}", kind.group(), kind.version(), kind.type_.meta().kind), compiler))
        };
        let compilers = named_kinds(spec, &catalog).into_iter().filter_map(compiler_for).collect_vec();

        let sources = spec.validations().iter().enumerate().flat_map(|(index, validation)| {
            [
                (index, "expression", *validation.expression()),
                (index, "messageExpression", *validation.message_expression()),
            ]
        });
        let warning = |(index, field, source)| {
            let fault = |(kind, compiler): &(String, Compiler)| {
                compiler.environment().compile(source).err().map(|why| format!("{kind}: {why}\n"))
            };
            let faults = compilers.iter().filter_map(fault).join("\n");
            (!faults.is_empty()).then(|| {
                ExpressionWarningDraft::build(|warning| {
                    warning.field_ref().set(format!("spec.validations[{index}].{field}"));
                    warning.warning().set(faults);
                })
            })
        };
        sources.filter(|(.., source)| !source.is_empty()).filter_map(warning).collect()
    }

    fn shape_of(&self, kind: &Served) -> Option<Shape> {
        if let Some(record) = kind.type_.message() {
            return Shape::from_schema(&Schema::Record(Link::Static(record)));
        }
        let definitions = self.registry.objects::<CustomResourceDefinition>();
        let definition = definitions.get("", &kind.qualified_resource().to_string())?.decode();
        let version = definition.view().spec().versions().iter().find(|version| version.name() == kind.version())?;
        Shape::from_openapi(&Value::from((*version.schema().or_blank().open_apiv3_schema())?))
    }
}

/// Those that a rule names outright. A wildcard names none.
fn named_kinds<'a>(spec: Spec<'_>, catalog: &'a Catalog) -> Vec<&'a Served> {
    let rules = spec.match_constraints().or_blank().resource_rules();
    let is_named = |kind: &&Served| {
        rules.iter().any(|rule| {
            rule.resources().contains(kind.plural())
                && rule.api_groups().contains(kind.group())
                && rule.api_versions().contains(kind.version())
        })
    };
    let kinds = catalog.all().map(|kind| &**kind).filter(is_named);
    kinds.sorted_by_key(|kind| (kind.group(), kind.version(), kind.type_.meta().kind)).take(MOST_KINDS).collect()
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::World;

    use super::*;

    #[tokio::test]
    async fn each_generation_is_checked_against_the_kinds_that_it_names() {
        let world = World::new().await;
        world.start(policy_status(&world.registry)).await;
        let policy = "{metadata: {name: p}, spec: {paramKind: {apiVersion: v1, kind: ConfigMap},
            matchConstraints: {resourceRules: [
                {operations: ['*'], apiGroups: [apps], apiVersions: [v1], resources: [deployments, daemonsets]},
                {operations: ['*'], apiGroups: ['*'], apiVersions: [v1], resources: [pods]}]},
            validations: [{expression: 'object.spec.minReadySeconds < int(params.data.a)'},
                {expression: 'object.spec.replicas > 1', messageExpression: 'string(params.typo)'}]}}";
        world.create::<shape::ValidatingAdmissionPolicy>(policy).await;
        let status = || {
            let policy = world.get::<shape::ValidatingAdmissionPolicy>("p").unwrap();
            let warnings = policy.view().status().type_checking().unwrap().expression_warnings().iter();
            let warnings = warnings.map(|each| [each.field_ref(), each.warning()].map(|text| text.to_string()));
            (*policy.view().status().observed_generation(), warnings.collect_vec())
        };
        let (generation, warnings) = status();
        assert_eq!((generation, warnings.len(), &*warnings[1][0]), (1, 2, "spec.validations[1].messageExpression"));
        let want = "apps/v1, Kind=DaemonSet: ERROR: <input>:1:12: undefined field 'replicas'\n";
        assert_eq!(warnings[0], ["spec.validations[1].expression", want]);

        let mend = |policy: &mut ValidatingAdmissionPolicyDraft| {
            policy.spec().validations().retain(|each| each.message_expression().is_empty());
        };
        world.edit("p", mend).await;
        assert_eq!(status(), (2, Vec::new()));
    }
}
