use coracle_api::At;
use coracle_api::core::v1::{Event, shape};
use coracle_object::names;
use jiff::Timestamp;

use crate::strategy::Selectable;
use crate::table::{Column, age};
use crate::{Dependents, Problems, Resource, Strategy};

pub(crate) struct Events;

impl Strategy for Events {
    type Shape = shape::Event;

    const RESOURCE: Resource = Resource {
        short_names: &["ev"],
        creates_on_update: true,
        dependents: Dependents::Unsupported,
        ..Resource::namespaced("events")
    };

    const SELECTABLE: &[Selectable<Self::Shape>] = &[
        ("involvedObject.apiVersion", |event| event.involved_object().api_version().get().into()),
        ("involvedObject.fieldPath", |event| event.involved_object().field_path().get().into()),
        ("involvedObject.kind", |event| event.involved_object().kind().get().into()),
        ("involvedObject.name", |event| event.involved_object().name().get().into()),
        ("involvedObject.namespace", |event| event.involved_object().namespace().get().into()),
        ("involvedObject.resourceVersion", |event| event.involved_object().resource_version().get().into()),
        ("involvedObject.uid", |event| event.involved_object().uid().get().into()),
        ("reason", |event| event.reason().get().into()),
        ("reportingComponent", |event| event.reporting_component().get().into()),
        ("source", |event| component(event).into()),
        ("type", |event| event.type_().get().into()),
    ];

    fn validate(&self, event: Event<'_>, problems: &mut Problems) {
        validate_any_event(event, "reportingComponent", problems);
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let part = |event: Event<'_>| event.involved_object().field_path().to_string();
        vec![
            Column::timed("Last Seen", "How long ago it last happened.", |event, now| age(last_seen(event), now)),
            Column::text("Type", "Normal or Warning.", |event: Event<'_>| event.type_().to_string()),
            Column::text("Reason", "What happened, in one word.", |event: Event<'_>| event.reason().to_string()),
            Column::text("Object", "What it happened to.", subject),
            Column::text("Subobject", "Which part of that object.", part).wide(),
            Column::text("Source", "Who reported it.", source).wide(),
            Column::text("Message", "What happened, for people.", |event: Event<'_>| event.message().trim().into()),
            Column::timed("First Seen", "How long ago it began.", |event, now| age(first_seen(event), now)).wide(),
            Column::integer("Count", "How often it has happened.", count).declared_as("string").wide(),
            Column::name().wide(),
        ]
    }
}

/// What holds in both groups. An event with an `eventTime` comes from a newer client, and more is asked of it.
pub(crate) fn validate_any_event(event: Event<'_>, reporter_field: &'static str, problems: &mut Problems) {
    let (namespace, subject) = (*event.metadata().namespace(), event.involved_object().namespace());
    let is_newer = event.event_time().is_some();
    let is_at_home = match *subject {
        "" => namespace == "default" || is_newer && namespace == "kube-system",
        subject => is_newer || subject == namespace,
    };
    if !is_at_home {
        problems.invalid(subject, "does not match event.namespace");
    }
    if is_newer {
        let reporter = event.reporting_component().at(event.place().child(reporter_field));
        problems.require(reporter);
        problems.always(reporter).check(names::qualified_name);
        for field in [event.reporting_instance(), event.action(), event.reason()] {
            problems.require(field).check(|text| names::at_most(text, 128));
        }
        problems.always(event.message()).check(|text| names::at_most(text, 1024));
    }
}

fn either<'a>(older: At<'_, &'a str>, newer: At<'_, &'a str>) -> &'a str {
    if older.is_empty() { *newer } else { *older }
}

fn component(event: Event<'_>) -> &str {
    either(event.source().component(), event.reporting_component())
}

fn source(event: Event<'_>) -> String {
    match either(event.source().host(), event.reporting_instance()) {
        "" => component(event).to_owned(),
        instance => format!("{}, {instance}", component(event)),
    }
}

fn subject(event: Event<'_>) -> String {
    let (kind, name) = (event.involved_object().kind().to_lowercase(), event.involved_object().name());
    if name.is_empty() { kind } else { format!("{kind}/{name}") }
}

fn first_seen(event: Event<'_>) -> Option<Timestamp> {
    event.first_timestamp().or(*event.event_time())
}

fn last_seen(event: Event<'_>) -> Option<Timestamp> {
    event.series().map_or_else(|| event.last_timestamp().or(first_seen(event)), |series| *series.last_observed_time())
}

fn count(event: Event<'_>) -> i64 {
    let alone = if event.count() == 0 { 1 } else { *event.count() };
    event.series().map_or(alone, |series| *series.count()).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    const NEWER: &str = "eventTime: '2023-11-14T22:12:20.000000Z', reportingComponent: a.b/c, reportingInstance: i, \
                         action: Pull, reason: Pulled";

    #[test]
    fn it_lives_where_its_subject_does() {
        let elsewhere: &[&str] = &["Invalid involvedObject.namespace"];
        Trial::of(Events).judges(&[
            ("{metadata: {name: 'A:b'}, involvedObject: {namespace: ns}}", &[]),
            ("{involvedObject: {namespace: other}}", elsewhere),
            ("{metadata: {namespace: default}}", &[]),
            ("{metadata: {namespace: kube-system}}", elsewhere),
            (&format!("{{{NEWER}, metadata: {{namespace: kube-system}}}}"), &[]),
            (&format!("{{{NEWER}, involvedObject: {{namespace: other}}}}"), &[]),
            (&format!("{{{NEWER}}}"), elsewhere),
        ]);
    }

    #[test]
    fn one_with_an_event_time_says_who_did_what() {
        let long = "x".repeat(1025);
        let text = format!(
            "{{eventTime: '2020-01-01T00:00:00.000000Z', involvedObject: {{namespace: ns}}, \
             reason: {long}, message: {long}}}"
        );
        let invalid = ["Invalid message", "Invalid reason", "Invalid reportingComponent"];
        let required = ["Required action", "Required reportingComponent", "Required reportingInstance"];
        assert_eq!(Trial::of(Events).create(&text).problems, [invalid, required].concat());
    }

    #[test]
    fn both_generations_of_fields_are_shown_and_selected() {
        let trial = Trial::of(Events);
        let older = "{involvedObject: {kind: Pod, name: p}, source: {component: kubelet}, message: ' hi ', count: 3, \
                     firstTimestamp: '2023-11-14T22:13:00Z', lastTimestamp: '2023-11-14T22:13:15Z', type: Normal}";
        assert_eq!(trial.row(older), "5s | Normal |  | pod/p |  | kubelet | hi | 20s | 3 | a");
        let newer = format!("{{{NEWER}, involvedObject: {{kind: Node}}}}");
        assert_eq!(trial.row(&newer), "60s |  | Pulled | node |  | a.b/c, i |  | 60s | 1 | a");
        assert!(trial.selected(older).contains("reportingComponent=,source=kubelet"));
        assert!(trial.selected(&newer).contains("reportingComponent=a.b/c,source=a.b/c"));
    }
}
