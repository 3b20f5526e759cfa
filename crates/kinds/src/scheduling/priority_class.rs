use coracle_api::scheduling::v1::{PriorityClass, PriorityClassDraft, shape};
use coracle_object::names;

use crate::shared::metadata::{validate_finalizers, validate_metadata};
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy};

const CLUSTER_CRITICAL: &str = "system-cluster-critical";
const NODE_CRITICAL: &str = "system-node-critical";
const HIGHEST_FOR_USERS: i32 = 1_000_000_000;

/// Each class's name, value and description.
const SYSTEM: [(&str, i32, &str); 2] = [
    (NODE_CRITICAL, 2_000_001_000, "For pods that their node cannot do without."),
    (CLUSTER_CRITICAL, 2_000_000_000, "For pods that the cluster cannot do without, on whichever node."),
];

/// The classes that every cluster has.
pub fn system_priority_classes() -> [PriorityClassDraft; 2] {
    SYSTEM.map(|(name, value, description)| {
        PriorityClassDraft::build(|class| {
            class.metadata().name().set(name);
            class.value().set(value);
            class.description().set(description);
        })
    })
}

pub(super) struct PriorityClasses;

impl Strategy for PriorityClasses {
    type Shape = shape::PriorityClass;

    const RESOURCE: Resource = Resource {
        short_names: &["pc"],
        permanent: &[CLUSTER_CRITICAL, NODE_CRITICAL],
        ..Resource::cluster_wide("priorityclasses")
    };

    fn default(&self, class: &mut PriorityClassDraft) {
        class.preemption_policy().or("PreemptLowerPriority");
    }

    fn prepare_create(&self, class: &mut PriorityClassDraft, _: &Context<'_>) {
        class.metadata().generation().set(1);
    }

    fn validate(&self, class: PriorityClass<'_>, problems: &mut Problems) {
        validate_metadata(class.metadata(), names::dns_subdomain, problems);
        let name = class.metadata().name();
        if name.starts_with("system-") {
            let is_known = SYSTEM.iter().any(|(known, value, _)| name == *known && class.value() == *value);
            if !is_known || *class.global_default() {
                problems.forbidden(name, "a name that begins with 'system-' is reserved for the built-in classes");
            }
        } else if class.value() > HIGHEST_FOR_USERS {
            problems.forbidden(class.value(), format_args!("may not be more than {HIGHEST_FOR_USERS}"));
        }
        if let Some(policy) = class.preemption_policy().present() {
            problems.require(policy).one_of(&["PreemptLowerPriority", "Never"]);
        }
    }

    fn validate_update(&self, class: PriorityClass<'_>, old: PriorityClass<'_>, problems: &mut Problems) {
        validate_finalizers(class.metadata(), problems);
        if class.value() != old.value() {
            problems.forbidden(class.value(), "may not be changed in an update");
        }
        problems.immutable(class.preemption_policy(), old.preemption_policy());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let policy = |class: PriorityClass<'_>| class.preemption_policy().unwrap_or_default().to_owned();
        vec![
            Column::name(),
            Column::integer("Value", "The priority of its pods.", |class: PriorityClass<'_>| {
                class.value().get().into()
            }),
            Column::boolean("Global-Default", "Whether pods that name no class get it.", |class: PriorityClass<'_>| {
                *class.global_default()
            }),
            Column::age(),
            Column::text("PreemptionPolicy", "Whether its pods may push out those of lower priority.", policy),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn the_highest_values_and_the_system_names_are_reserved() {
        let system = |rest| format!("{{metadata: {{name: system-node-critical}}, {rest}}}");
        Trial::of(PriorityClasses).judges(&[
            ("value: 1000000000", &[]),
            ("value: 1000000001", &["Forbidden value"]),
            ("metadata: {name: system-mine}", &["Forbidden metadata.name"]),
            (&system("value: 2000001000"), &[]),
            (&system("value: 1"), &["Forbidden metadata.name"]),
            (&system("value: 2000001000, globalDefault: true"), &["Forbidden metadata.name"]),
            ("preemptionPolicy: ''", &["Required preemptionPolicy"]),
            ("preemptionPolicy: Often", &["NotSupported preemptionPolicy"]),
        ]);
    }

    #[test]
    fn what_pods_have_copied_cannot_change() {
        let trial = Trial::of(PriorityClasses);
        trial.judges_updates(
            "value: 1",
            &[
                ("{value: 1, globalDefault: true}", &[]),
                ("{value: 2, preemptionPolicy: Never}", &["Forbidden value", "Invalid preemptionPolicy"]),
            ],
        );
        assert_eq!(trial.row("value: 1"), "a | 1 | false | <unknown> | PreemptLowerPriority");
    }
}
