use coracle_api::node::v1::{RuntimeClass, Scheduling, shape};
use coracle_object::names;

use crate::seen::Seen;
use crate::shared::metadata::{validate_labels, validate_name};
use crate::shared::node_selector::warn_node_label;
use crate::shared::pod::{validate_overhead, validate_tolerations};
use crate::table::Column;
use crate::{Problems, Resource, Strategy, Warnings};

pub(super) struct RuntimeClasses;

impl Strategy for RuntimeClasses {
    type Shape = shape::RuntimeClass;

    const RESOURCE: Resource =
        Resource { creates_on_update: true, requires_version: true, ..Resource::cluster_wide("runtimeclasses") };

    fn validate(&self, class: RuntimeClass<'_>, problems: &mut Problems) {
        validate_name(class.metadata(), names::dns_subdomain, problems);
        problems.always(class.handler()).check(names::dns_label);
        // Upstream leaves `podFixed` out of these paths.
        validate_overhead(class.overhead().or_blank().pod_fixed().at(class.overhead().place()), problems);
        validate_scheduling(class.scheduling().or_blank(), problems);
    }

    fn validate_update(&self, class: RuntimeClass<'_>, old: RuntimeClass<'_>, problems: &mut Problems) {
        self.validate(class, problems);
        problems.immutable(class.handler(), old.handler());
    }

    fn warn(&self, class: RuntimeClass<'_>, _: Option<RuntimeClass<'_>>, warnings: &mut Warnings) {
        let selector = class.scheduling().or_blank().node_selector();
        selector.keys().for_each(|label| warn_node_label(label, selector, warnings));
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let handler = |class: RuntimeClass<'_>| class.handler().to_string();
        vec![Column::name(), Column::text("Handler", "What a node's runtime calls it.", handler), Column::age()]
    }
}

fn validate_scheduling(scheduling: Scheduling<'_>, problems: &mut Problems) {
    validate_labels(scheduling.node_selector(), problems);
    let (tolerations, mut seen) = (scheduling.tolerations(), Seen::new());
    // Upstream names the list twice in these paths.
    validate_tolerations(tolerations.at(tolerations.place().child("tolerations")), problems);
    for toleration in tolerations.iter() {
        if !seen.insert([*toleration.key(), *toleration.operator(), *toleration.value(), *toleration.effect()]) {
            problems.duplicate(toleration);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn what_it_adds_to_a_pod_must_be_valid_in_one() {
        let tolerating = |list| format!("{{handler: a, scheduling: {{tolerations: [{list}]}}}}");
        Trial::of(RuntimeClasses).judges(&[
            ("{handler: a, overhead: {podFixed: {cpu: 1}}, metadata: {finalizers: [mine]}}", &[]),
            ("{handler: a.b}", &["Invalid handler"]),
            ("{handler: a, overhead: {podFixed: {cpu: -1}}}", &["Invalid overhead.limits[cpu]"]),
            ("{handler: a, overhead: {podFixed: {hugepages-2Mi: 2Mi}}}", &["Forbidden overhead"]),
            ("{handler: a, scheduling: {nodeSelector: {a: '!'}}}", &["Invalid scheduling.nodeSelector"]),
            (&tolerating("{key: '!'}"), &["Invalid scheduling.tolerations.tolerations[0].key"]),
            (
                &tolerating("{key: a, effect: NoExecute}, {key: a, effect: NoExecute, tolerationSeconds: 1}"),
                &["Duplicate scheduling.tolerations[1]"],
            ),
        ]);
    }

    #[test]
    fn only_its_handler_is_fixed() {
        Trial::of(RuntimeClasses).judges_updates(
            "handler: a",
            &[("{handler: a, overhead: {podFixed: {cpu: 1}}}", &[]), ("handler: b", &["Invalid handler"])],
        );
    }

    #[test]
    fn a_retired_node_label_is_warned_of() {
        let (trial, text) =
            (Trial::of(RuntimeClasses), "{handler: b, scheduling: {nodeSelector: {beta.kubernetes.io/os: a}}}");
        assert_eq!((trial.create(text).warnings.len(), trial.row(text).as_str()), (1, "a | b | <unknown>"));
    }
}
