use coracle_api::flowcontrol::v1::{FlowSchema, FlowSchemaDraft, FlowSchemaSpecDraft, shape};
use coracle_merge::Scope;
use coracle_object::{Map, names};

use super::rules::{everything_by, validate_rule};
use super::status::Status;
use super::{CATCH_ALL, EXEMPT, FIXED};
use crate::shared::metadata::{next_generation_if, validate_metadata};
use crate::table::{self, Column};
use crate::{Context, Problems, Resource, Strategy, Subresources};
use coracle_policy::User;

const LAST_PRECEDENCE: i32 = 10_000;

pub(super) struct FlowSchemas;

impl Strategy for FlowSchemas {
    type Shape = shape::FlowSchema;

    const RESOURCE: Resource = Resource { scope: Scope::Except(&["status"]), ..Resource::cluster_wide("flowschemas") };

    const ROW_RANK: Option<fn(&Map) -> i32> = Some(|schema| *FlowSchema::of(schema).spec().matching_precedence());

    fn default(&self, schema: &mut FlowSchemaDraft) {
        schema.spec().matching_precedence().or(1000);
    }

    fn prepare_create(&self, schema: &mut FlowSchemaDraft, _: &Context<'_>) {
        schema.status().reset();
        schema.metadata().generation().set(1);
    }

    fn prepare_update(&self, schema: &mut FlowSchemaDraft, old: FlowSchema<'_>, _: &Context<'_>) {
        schema.status().assign(old.status());
        next_generation_if(schema.view().spec() != old.spec(), schema.metadata());
    }

    fn validate(&self, schema: FlowSchema<'_>, problems: &mut Problems) {
        validate_metadata(schema.metadata(), names::dns_subdomain, problems);
        let (name, spec) = (*schema.metadata().name(), schema.spec());
        problems
            .always(spec.matching_precedence())
            .within(1..=LAST_PRECEDENCE)
            .must(|precedence| precedence != 1 || name == EXEMPT, "1 is kept for the schema named exempt");
        if let Some(method) = *spec.distinguisher_method() {
            problems.always(method.type_()).one_of(&["ByNamespace", "ByUser"]);
        }
        problems.require(spec.priority_level_configuration().name()).check(names::dns_subdomain);
        problems.optional(spec.rules()).each(validate_rule);
        if fixed_spec(name).is_some_and(|fixed| fixed.view() != spec) {
            problems.invalid(spec, FIXED);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let level = |schema: FlowSchema<'_>| schema.spec().priority_level_configuration().name().to_string();
        let precedence = |schema: FlowSchema<'_>| Some(*schema.spec().matching_precedence());
        let method = |schema: FlowSchema<'_>| table::or_none(*schema.spec().distinguisher_method().or_blank().type_());
        let dangling = |schema: FlowSchema<'_>| {
            schema.status().conditions().of_type("Dangling").map_or("?", |condition| *condition.status()).to_owned()
        };
        vec![
            Column::name(),
            Column::text("PriorityLevel", "The level that matching requests get.", level),
            Column::integer_or_none("MatchingPrecedence", "Of the schemas that match, the lowest wins.", precedence),
            Column::text("DistinguisherMethod", "What tells one flow from another.", method),
            Column::age(),
            Column::text("MissingPL", "Whether its priority level does not exist.", dangling),
        ]
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {
        subresources.update("status", Status);
    }
}

fn fixed_spec(name: &str) -> Option<FlowSchemaSpecDraft> {
    let mut spec = FlowSchemaSpecDraft::new();
    match name {
        EXEMPT => {
            spec.matching_precedence().set(1);
            spec.rules().push(everything_by(&[User::MASTERS]));
        }
        CATCH_ALL => {
            spec.matching_precedence().set(LAST_PRECEDENCE);
            spec.distinguisher_method().edit().type_().set("ByUser");
            spec.rules().push(everything_by(&[User::UNAUTHENTICATED, User::AUTHENTICATED]));
        }
        _ => return None,
    }
    spec.priority_level_configuration().name().set(name);
    Some(spec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn schema(fields: &str) -> String {
        format!("spec: {{priorityLevelConfiguration: {{name: low}}, {fields}}}\n")
    }

    #[test]
    fn it_names_a_level_and_has_its_place_in_line() {
        Trial::of(FlowSchemas).judges(&[
            (&schema("matchingPrecedence: 10000, distinguisherMethod: {type: ByUser}"), &[]),
            ("", &["Required spec.priorityLevelConfiguration.name"]),
            (&schema("matchingPrecedence: 1"), &["Invalid spec.matchingPrecedence"]),
            (&schema("matchingPrecedence: 10001"), &["Invalid spec.matchingPrecedence"]),
            (&schema("distinguisherMethod: {}"), &["NotSupported spec.distinguisherMethod.type"]),
        ]);
        assert_eq!(Trial::of(FlowSchemas).row(&schema("")), "a | low | 1000 | <none> | <unknown> | ?");
    }

    #[test]
    fn a_mandatory_schema_has_one_spec() {
        for name in [EXEMPT, CATCH_ALL] {
            let metadata = format!("metadata: {{name: {name}}}\n");
            let fixed = format!("{metadata}spec: {}", coracle_object::Value::from(fixed_spec(name).unwrap().view()));
            Trial::of(FlowSchemas)
                .judges_updates(&fixed, &[(&fixed, &[]), (&(metadata + &schema("")), &["Invalid spec"])]);
        }
    }

    #[test]
    fn only_a_new_spec_is_a_new_generation() {
        let (trial, old) = (Trial::of(FlowSchemas), schema("") + "metadata: {generation: 4}");
        assert_eq!(trial.create(&old).at("metadata.generation"), "1");
        assert_eq!(trial.update(&old, &schema("matchingPrecedence: 1000")).at("metadata.generation"), "4");
        assert_eq!(trial.update(&old, &schema("matchingPrecedence: 2")).at("metadata.generation"), "5");
    }
}
