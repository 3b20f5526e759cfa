//! The status of both kinds, which is a list of conditions with the same fields.

use coracle_api::flowcontrol::v1::{FlowSchemaCondition, shape::FlowSchema};
use coracle_api::{Draft, Shape, View};
use coracle_merge::Scope;

use crate::{Context, Problems, Update};

pub(super) struct Status;

impl<S: Shape> Update<S> for Status {
    const SCOPE: Scope = Scope::Except(&["metadata", "spec"]);

    fn prepare(&self, object: &mut Draft<S>, old: View<'_, S>, _: &Context<'_>) {
        let sent = std::mem::replace(object, old.to_draft());
        let (sent, object) = (sent.view().cast::<FlowSchema>(), object.cast::<FlowSchema>());
        object.status().assign(sent.status());
        object.metadata().managed_fields().set(sent.metadata().managed_fields());
    }

    fn validate(&self, object: View<'_, S>, _: View<'_, S>, problems: &mut Problems) {
        let conditions = object.cast::<FlowSchema>().status().conditions();
        problems.unique(conditions.iter().map(FlowSchemaCondition::type_));
        for condition in conditions.iter() {
            problems.require(condition.type_());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::flowcontrol::flow_schema::FlowSchemas;
    use crate::flowcontrol::priority_level::PriorityLevelConfigurations;
    use crate::testing::Trial;

    #[test]
    fn it_changes_only_conditions_of_distinct_types() {
        for trial in [Trial::of(FlowSchemas), Trial::of(PriorityLevelConfigurations)] {
            let new = "{metadata: {labels: {a: b}}, status: {conditions: [{type: A}, {type: A}, {}]}}";
            let outcome = trial.update_subresource("status", "", new);
            assert_eq!(outcome.problems, ["Duplicate status.conditions[1].type", "Required status.conditions[2].type"]);
            assert_eq!(outcome.at("metadata.labels"), "null");
            assert_eq!(trial.update("", new).at("status.conditions"), "null");
        }
    }
}
