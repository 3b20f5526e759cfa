//! Gives each ClusterRole that has an `aggregationRule` the rules of the roles that it selects.

use std::collections::BTreeSet;

use coracle_api::rbac::v1::{ClusterRole, ClusterRoleDraft, PolicyRule, shape};
use coracle_control::{Action, Controller, Identity, Plan, Queue, Type};
use coracle_object::selector::LabelSelector;
use coracle_object::{Text, json};
use coracle_registry::{Objects, Registry, Stored, Summary};
use coracle_store::{Change, CollectionId, Header};
use itertools::Itertools;
use jiff::Timestamp;

type Role = Stored<shape::ClusterRole>;

pub fn role_aggregation(registry: &Registry) -> impl Controller + use<> {
    Aggregation { roles: registry.objects(), aggregates: BTreeSet::new() }
}

struct Aggregation {
    roles: Objects<shape::ClusterRole>,
    aggregates: BTreeSet<Text>,
}

/// `None` for a role that has rules of its own.
struct Selectors(Option<Vec<LabelSelector>>);

impl Summary for Selectors {
    type Shape = shape::ClusterRole;

    fn of(role: ClusterRole<'_>) -> Self {
        Self(
            role.aggregation_rule()
                .map(|rule| rule.cluster_role_selectors().iter().flat_map(|it| it.parse()).collect()),
        )
    }
}

fn selectors(role: &Role) -> Option<&[LabelSelector]> {
    role.summary::<Selectors>().0.as_deref()
}

fn selects(selector: &LabelSelector, role: &Header) -> bool {
    selector.matches(|key| role.label(key))
}

impl Controller for Aggregation {
    type Key = Text;

    fn identity(&self) -> Identity {
        let name = "clusterrole-aggregation-controller";
        Identity { manager: name, ..Identity::controller(name) }
    }

    fn follows(&self) -> Vec<CollectionId> {
        vec![self.roles.collection()]
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        queue.extend(self.roles.all().iter().filter(|role| selectors(role).is_some()).map(|role| role.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        let is_touched = |aggregate: &Role| {
            let mut selectors = selectors(aggregate).unwrap_or_default().iter();
            selectors.any(|selector| change.sides().any(|role| selects(selector, role)))
        };
        let aggregates = self.aggregates.iter().filter_map(|name| self.roles.get("", name));
        queue.extend(aggregates.filter(is_touched).map(|aggregate| aggregate.name().into()));
        queue.extend(change.sides().map(|role| role.name().into()));
    }

    fn plan(&mut self, name: &Text, _: Timestamp) -> Plan {
        let Some(role) = self.roles.get("", name).filter(|role| selectors(role).is_some()) else {
            self.aggregates.remove(name);
            return Plan::default();
        };
        self.aggregates.insert(name.clone());
        plan(&role, &self.roles.all())
    }
}

/// A selected role that aggregates in its turn stands for those that it selects. To read its rules instead would take
/// a round for each link of a chain, and a ring of such roles would pass its rules round for ever.
fn sources<'a>(aggregate: &'a Role, roles: &'a [Role]) -> Vec<&'a Role> {
    let (mut waiting, mut seen, mut sources) = (vec![aggregate], BTreeSet::new(), Vec::new());
    while let Some(role) = waiting.pop() {
        match selectors(role) {
            _ if !seen.insert(role.name()) => {}
            Some(selectors) => {
                let selected =
                    selectors.iter().flat_map(|selector| roles.iter().filter(|role| selects(selector, role)));
                waiting.extend(selected.rev());
            }
            None => sources.push(role),
        }
    }
    sources
}

fn plan(aggregate: &Role, roles: &[Role]) -> Plan {
    let sources = sources(aggregate, roles).into_iter().map(Stored::decode).collect_vec();
    let rules = sources.iter().flat_map(|source| source.view().rules().iter());
    let mut config = ClusterRoleDraft::new();
    config.rules().set(rules.unique_by(|rule: &PolicyRule<'_>| json::to_vec(&(*rule).into())).collect_vec());
    if config.view().rules() == aggregate.decode().view().rules() {
        return Plan::default();
    }
    config.metadata().name().set(aggregate.name());
    // Without it, an apply would bring back a role that has just been deleted.
    config.metadata().uid().set(aggregate.uid());
    let (kind, mut config) = (Type::of::<shape::ClusterRole>(), config.into_map());
    kind.label(&mut config);
    Plan::from_iter([Action::Apply { kind, subresource: "", config }])
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    /// Each letter of `into` is a label, of `from` a selector, and of `verbs` a rule.
    fn role(name: &str, into: &str, from: &str, verbs: &str) -> Role {
        let labels = into.chars().map(|key| format!("{key}: ''")).join(",");
        let selectors = from.chars().map(|key| format!("{{matchLabels: {{{key}: ''}}}}")).join(",");
        let rule = if from.is_empty() { "null".into() } else { format!("{{clusterRoleSelectors: [{selectors}]}}") };
        let rules = verbs.chars().map(|verb| format!("{{verbs: [{verb}]}}")).join(",");
        stored(&format!(
            "{{metadata: {{name: {name}, labels: {{{labels}}}}}, aggregationRule: {rule}, rules: [{rules}]}}"
        ))
    }

    #[test]
    fn rules_come_once_each_by_selector_and_then_by_name() {
        let roles =
            [role("a", "q", "", "st"), role("b", "pq", "", "tu"), role("c", "r", "q", "x"), role("d", "o", "op", "x")];
        for (aggregate, want) in [
            (role("z", "", "q", ""), Some("stu")),
            (role("z", "", "pq", ""), Some("tus")),
            (role("z", "", "r", ""), Some("stu")),
            (role("z", "o", "o", "x"), Some("tu")),
            (role("z", "", "k", "x"), Some("")),
            (role("z", "", "q", "stu"), None),
        ] {
            let all = Vec::from_iter(roles.iter().chain([&aggregate]).cloned());
            let verbs = plan(&aggregate, &all).actions.first().map(|action| {
                let Action::Apply { config, .. } = action else { panic!("{action:?}") };
                ClusterRole::of(config).rules().iter().flat_map(|rule| rule.verbs().texts()).join("")
            });
            assert_eq!(verbs.as_deref(), want);
        }
    }
}
