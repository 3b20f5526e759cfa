use coracle_api::resource::v1::{DeviceClass, DeviceClassDraft, shape};
use coracle_object::names;

use super::parameters::{MAX_CONFIGS, validate_opaque};
use super::selectors::validate_selectors;
use crate::shared::metadata::{next_generation_if, validate_metadata};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy};

pub(super) struct DeviceClasses;

impl Strategy for DeviceClasses {
    type Shape = shape::DeviceClass;

    const RESOURCE: Resource = Resource { returns_deleted: true, ..Resource::cluster_wide("deviceclasses") };

    fn prepare_create(&self, class: &mut DeviceClassDraft, _: &Context<'_>) {
        class.spec().extended_resource_name().clear();
        class.metadata().generation().set(1);
    }

    fn prepare_update(&self, class: &mut DeviceClassDraft, old: DeviceClass<'_>, _: &Context<'_>) {
        class.spec().extended_resource_name().clear();
        next_generation_if(class.view().spec() != old.spec(), class.metadata());
    }

    fn validate(&self, class: DeviceClass<'_>, problems: &mut Problems) {
        validate_metadata(class.metadata(), names::dns_subdomain, problems);
        validate_selectors(class.spec().selectors(), problems);
        let configs = problems.optional(class.spec().config()).max_items(MAX_CONFIGS);
        configs.each(|config, problems| validate_opaque(config.opaque(), problems));
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        vec![Column::name(), Column::age()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn it_has_selectors_and_parameters_of_bounded_size() {
        let long = "x".repeat(10_241);
        let selecting = |expression: &str| format!("spec: {{selectors: [{{cel: {{expression: '{expression}'}}}}]}}");
        let looping = |depth: usize| "device.attributes.all(key, ".repeat(depth) + "true" + &")".repeat(depth);
        let with = |json: &str| format!("spec: {{config: [{{opaque: {{driver: d, parameters: {json}}}}}]}}");
        Trial::of(DeviceClasses).judges(&[
            (&selecting("true"), &[]),
            (&selecting(" "), &["Invalid spec.selectors[0].cel.expression"]),
            (&selecting(r#"device.attributes["a.b"].healthy"#), &[]),
            (&selecting(r#"cel.bind(it, device.capacity["a.b"], it.memory.isLessThan(quantity("1Gi")))"#), &[]),
            (&selecting("device.driver"), &["Invalid spec.selectors[0].cel.expression"]),
            (&selecting("device.healthy"), &["Invalid spec.selectors[0].cel.expression"]),
            (&selecting(r#"device.attributes["a"].x.all(item, true)"#), &["Invalid spec.selectors[0].cel.expression"]),
            (&selecting(r#"device.attributes["a"].x == device.attributes["b"].y"#), &[]),
            (
                &selecting("device.attributes.a.x == device.attributes.b.y"),
                &["Forbidden spec.selectors[0].cel.expression"],
            ),
            (&selecting(r#"["a", "b"].all(x, x.contains(x))"#), &[]),
            (&selecting(r#"device.attributes["a"].?x.orValue(true)"#), &[]),
            (&selecting(&looping(3)), &[]),
            (&selecting(&looping(4)), &["Forbidden spec.selectors[0].cel.expression"]),
            (&selecting(&long), &["TooLong spec.selectors[0].cel.expression"]),
            (
                "spec: {selectors: [{}], config: [{}]}",
                &["Required spec.config[0].opaque", "Required spec.selectors[0].cel"],
            ),
            (
                &format!("spec: {{selectors: [{}]}}", "{cel: {expression: 'true'}},".repeat(33)),
                &["TooMany spec.selectors"],
            ),
            (&with("{}"), &[]),
            (&with("null"), &["Required spec.config[0].opaque.parameters"]),
            (&with("[]"), &["Invalid spec.config[0].opaque.parameters"]),
            (&with(&format!("{{a: {long}}}")), &["TooLong spec.config[0].opaque.parameters"]),
        ]);
    }

    #[test]
    fn a_dropped_field_makes_no_new_generation() {
        let (trial, old) = (Trial::of(DeviceClasses), "metadata: {generation: 1}");
        let updated = trial.update(old, "spec: {extendedResourceName: a.io/b}");
        assert_eq!([updated.at("metadata.generation"), updated.at("spec.extendedResourceName")], ["1", "null"]);
        assert_eq!(trial.update(old, "spec: {selectors: [{}]}").at("metadata.generation"), "2");
    }
}
