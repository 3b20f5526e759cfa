//! Keeps each FlowSchema's `Dangling` condition, which says whether its priority level is missing.

use coracle_api::View;
use coracle_api::flowcontrol::v1::FlowSchemaDraft;
use coracle_api::flowcontrol::v1::shape::{FlowSchema, PriorityLevelConfiguration};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_object::Text;
use coracle_registry::{Objects, Registry};
use coracle_store::{Change, CollectionId};
use jiff::Timestamp;

const DANGLING: &str = "Dangling";
const MANAGER: &str = "api-priority-and-fairness-config-consumer-v1";

pub fn dangling_flow_schemas(registry: &Registry) -> impl Controller + use<> {
    Dangling { schemas: registry.objects(), levels: registry.objects() }
}

struct Dangling {
    schemas: Objects<FlowSchema>,
    levels: Objects<PriorityLevelConfiguration>,
}

impl Controller for Dangling {
    /// A schema's name.
    type Key = Text;

    fn identity(&self) -> Identity {
        Identity { component: MANAGER, manager: MANAGER, ..Identity::api_server() }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.schemas.collection(), self.levels.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.schemas.all().iter().map(|schema| schema.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        if let Some([_, Some(schema)]) = self.schemas.sides(change) {
            queue.add(schema.name().into());
        } else if let Some([None, Some(level)] | [Some(level), None]) = self.levels.sides(change) {
            let users = self.schemas.all().into_iter().filter(|schema| level_of(schema.view()) == level.name());
            queue.extend(users.map(|schema| schema.name().into()));
        }
    }

    fn plan(&mut self, name: &Text, now: Timestamp) -> Plan {
        let Some(schema) = self.schemas.get("", name) else { return Plan::default() };
        plan(schema.view(), self.levels.get("", level_of(schema.view())).is_some(), now).into_iter().collect()
    }
}

fn level_of(schema: View<'_, FlowSchema>) -> &str {
    *schema.spec().priority_level_configuration().name()
}

fn plan(schema: View<'_, FlowSchema>, has_level: bool, now: Timestamp) -> Option<Action> {
    let (status, reason, verb) =
        if has_level { ("False", "Found", "exists") } else { ("True", "NotFound", "does not exist") };
    let message = format!("The priority level {:?} {verb}.", level_of(schema));
    let said =
        schema.status().conditions().of_type(DANGLING).map(|said| [*said.status(), *said.reason(), *said.message()]);
    if said == Some([status, reason, &message]) {
        return None;
    }
    let mut applied = FlowSchemaDraft::new();
    applied.metadata().name().set(schema.metadata().name());
    let condition = applied.status().conditions().append();
    condition.type_().set(DANGLING);
    condition.status().set(status);
    condition.reason().set(reason);
    condition.message().set(message);
    condition.last_transition_time().set(now);
    Some(Action::apply_status(applied))
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::World;

    use super::*;

    #[tokio::test]
    async fn the_condition_follows_the_level_and_is_otherwise_left_alone() {
        let world = World::new().await;
        let schema = || world.get::<FlowSchema>("a").unwrap();
        let reason = || schema().view().status().conditions().of_type(DANGLING).unwrap().reason().to_string();
        world.create::<FlowSchema>("{metadata: {name: a}, spec: {priorityLevelConfiguration: {name: b}}}").await;
        world.start(dangling_flow_schemas(&world.registry)).await;
        assert_eq!(reason(), "NotFound");

        let level = "{metadata: {name: b}, spec: {type: Limited, limited: {limitResponse: {type: Reject}}}}";
        world.create::<PriorityLevelConfiguration>(level).await;
        assert_eq!(reason(), "Found");
        let before = schema();
        world.advance(5).await;
        world.edit::<FlowSchema>("a", |schema| schema.spec().matching_precedence().set(7)).await;
        assert_eq!(schema().view().status(), before.view().status());
        let owners = before.view().metadata().managed_fields();
        assert!(owners.iter().any(|owner| owner.manager() == MANAGER && owner.operation() == "Apply"));

        let level = world.registry.objects::<PriorityLevelConfiguration>().get("", "b").unwrap();
        world.perform(Action::delete::<PriorityLevelConfiguration>(&level)).await.unwrap();
        assert_eq!(reason(), "NotFound");
    }
}
