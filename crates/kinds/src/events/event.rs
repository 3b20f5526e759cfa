use coracle_api::core::v1::{Event, EventDraft, shape};
use coracle_api::events::v1 as newer;
use coracle_object::{Map, Text, names};

use crate::core::event::{Events as CoreEvents, validate_any_event};
use crate::shared::metadata::{validate_finalizers, validate_metadata};
use crate::strategy::Selectable;
use crate::table::Column;
use crate::{Problems, Resource, Strategy, Version};

/// Each field's name here, and in the core group.
const RENAMED: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
    ("deprecatedCount", "count"),
];

/// Problems name every other field as the core group does, as upstream's do.
const REPORTER: &str = "reportingController";

pub(super) struct Events;

impl Version for Events {
    type Served = newer::shape::Event;
    type Stored = shape::Event;

    const SELECTABLE: &[(&str, &str)] = &[
        ("reason", "reason"),
        ("regarding.apiVersion", "involvedObject.apiVersion"),
        ("regarding.fieldPath", "involvedObject.fieldPath"),
        ("regarding.kind", "involvedObject.kind"),
        ("regarding.name", "involvedObject.name"),
        ("regarding.namespace", "involvedObject.namespace"),
        ("regarding.resourceVersion", "involvedObject.resourceVersion"),
        ("regarding.uid", "involvedObject.uid"),
        ("reportingController", "reportingComponent"),
        ("type", "type"),
    ];

    fn to_stored(event: newer::Event<'_>) -> EventDraft {
        EventDraft::from_map(renamed(event.as_map(), RENAMED))
    }

    fn from_stored(event: Event<'_>) -> newer::EventDraft {
        newer::EventDraft::from_map(renamed(event.as_map(), RENAMED.map(|(here, core)| (core, here))))
    }
}

fn renamed(event: &Map, names: [(&'static str, &'static str); 7]) -> Map {
    let rename =
        |key: &Text| names.iter().find(|(from, _)| key == from).map_or(key.clone(), |(_, to)| Text::new_static(to));
    event.iter().map(|(key, value)| (rename(key), value.clone())).collect()
}

impl Strategy for Events {
    type Shape = shape::Event;

    const RESOURCE: Resource = CoreEvents::RESOURCE;
    const SELECTABLE: &[Selectable<Self::Shape>] = CoreEvents::SELECTABLE;

    fn validate(&self, event: Event<'_>, problems: &mut Problems) {
        validate_any_event(event, REPORTER, problems);
        validate_metadata(event.metadata(), names::dns_subdomain, problems);
        validate_series(event, problems);
        problems.require(event.event_time());
        problems.always(event.type_()).must(|name| matches!(name, "Normal" | "Warning"), "must be Normal or Warning");
        let deprecated = [
            (event.first_timestamp().place(), event.first_timestamp().is_some()),
            (event.last_timestamp().place(), event.last_timestamp().is_some()),
            (event.count().place(), event.count() != 0),
            (event.source().place(), !event.source().is_blank()),
        ];
        for (place, _) in deprecated.into_iter().filter(|(_, is_set)| *is_set) {
            problems.invalid(place, "is deprecated, and needs to be unset");
        }
    }

    /// Only the series may change.
    fn validate_update(&self, event: Event<'_>, old: Event<'_>, problems: &mut Problems) {
        validate_any_event(event, REPORTER, problems);
        validate_finalizers(event.metadata(), problems);
        if event.series() != old.series() {
            validate_series(event, problems);
        }
        problems.immutable(event.involved_object(), old.involved_object());
        problems.immutable(event.reason(), old.reason());
        problems.immutable(event.message(), old.message());
        problems.immutable(event.source(), old.source());
        problems.immutable(event.first_timestamp(), old.first_timestamp());
        problems.immutable(event.last_timestamp(), old.last_timestamp());
        problems.immutable(event.count(), old.count());
        problems.immutable(event.type_(), old.type_());
        problems.immutable(event.event_time(), old.event_time());
        problems.immutable(event.action(), old.action());
        problems.immutable(event.related(), old.related());
        problems.immutable(event.reporting_component().at(event.place().child(REPORTER)), old.reporting_component());
        problems.immutable(event.reporting_instance(), old.reporting_instance());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        CoreEvents.columns()
    }
}

fn validate_series(event: Event<'_>, problems: &mut Problems) {
    if let Some(series) = *event.series() {
        problems.always(series.count()).must(|count| count >= 2, "must be at least 2");
        problems.require(series.last_observed_time());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    const GOOD: &str = "eventTime: '2023-11-14T22:12:20.000000Z', reportingComponent: a.b/c, reportingInstance: i, \
                        action: Pull, reason: Pulled, type: Normal, involvedObject: {namespace: ns}";

    #[test]
    fn it_must_be_of_the_newer_form() {
        Trial::of(Events).judges(&[
            (&format!("{{{GOOD}}}"), &[]),
            (&format!("{{{}}}", GOOD.replace("a.b/c", "'*'")), &["Invalid reportingController"]),
            ("{involvedObject: {namespace: ns}, count: 1}", &["Invalid count", "Invalid type", "Required eventTime"]),
            (
                &format!("{{{GOOD}, series: {{count: 1}}}}"),
                &["Invalid series.count", "Required series.lastObservedTime"],
            ),
        ]);
    }

    #[test]
    fn only_its_series_may_change() {
        let update =
            |change: &str| Trial::of(Events).update(&format!("{{{GOOD}}}"), &format!("{{{GOOD}, {change}}}")).problems;
        assert_eq!(update("series: {count: 2, lastObservedTime: '2023-11-14T22:12:21.000000Z'}"), [""; 0]);
        assert_eq!(update("message: other"), ["Invalid message"]);
    }

    #[test]
    fn it_is_the_core_event_under_other_names() {
        let core = EventDraft::from_yaml("{involvedObject: {name: p}, message: hi, count: 2, reason: Seen}").unwrap();
        let newer = Events::from_stored(core.view());
        assert_eq!(
            format!("{newer:?}"),
            r#"{"deprecatedCount":2,"note":"hi","reason":"Seen","regarding":{"name":"p"}}"#
        );
        assert_eq!(Events::to_stored(newer.view()), core);
    }
}
