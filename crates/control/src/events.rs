//! Turns what controllers have to say into Events, and keeps that in proportion as upstream's recorder does: a repeat
//! raises a count, many alike are folded into one, and no object gets more than a burst and then a trickle.

use coracle_api::core::v1::{EventDraft, ObjectReferenceDraft, shape};
use coracle_kinds::Type;
use coracle_object::protobuf::TypeMeta;
use coracle_object::{Text, ToText, text};
use coracle_registry::Registry;
use coracle_store::Object;
use foldhash::HashMap;
use jiff::Timestamp;

use crate::{Action, Name};

const BURST: i64 = 25;
const SECONDS_PER_EVENT: i64 = 300;
/// The tenth message with one reason in ten minutes, and all after it, become one Event.
const DISTINCT_MESSAGES: usize = 9;
const FOLDING_SECONDS: i64 = 600;
/// At least this many objects are remembered, and at most twice as many.
const OBJECTS: usize = 1024;

/// Something worth an Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub regarding: ObjectReferenceDraft,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    /// Set by the components that upstream has moved to the newer form of Event, such as the scheduler.
    pub action: Option<&'static str>,
    /// Which of its plan's actions it tells of, if only one. See [`Plan::announce`](crate::Plan::announce).
    pub tells_of: Option<usize>,
}

impl Notice {
    pub fn normal(kind: TypeMeta<'_>, about: &Object, reason: &'static str, message: impl Into<String>) -> Self {
        let regarding = ObjectReferenceDraft::build(|reference| {
            reference.api_version().set(kind.api_version);
            reference.kind().set(kind.kind);
            reference.namespace().set(about.namespace());
            reference.name().set(about.name());
            reference.uid().set(about.uid());
            reference.resource_version().set(about.revision().to_smolstr());
        });
        Self { regarding, is_warning: false, reason, message: message.into(), action: None, tells_of: None }
    }

    pub fn warning(kind: TypeMeta<'_>, about: &Object, reason: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(kind, about, reason, message) }
    }
}

pub(crate) struct Recorder {
    component: &'static str,
    /// By uid. When `recent` is full it becomes `earlier`, and what that held is forgotten.
    recent: HashMap<Text, Subject>,
    earlier: HashMap<Text, Subject>,
    unwritten: HashMap<Name, EventDraft>,
    last_suffix: i128,
}

#[derive(Default)]
struct Subject {
    /// The second at which its whole burst is available again.
    rested_at: i64,
    said: Vec<Said>,
}

struct Said {
    reason: &'static str,
    /// `None` for the Event that others are folded into.
    message: Option<String>,
    name: Text,
    count: i32,
    first: Timestamp,
    last: Timestamp,
}

impl Recorder {
    pub(crate) fn new(component: &'static str) -> Self {
        let (recent, earlier, unwritten) = Default::default();
        Self { component, recent, earlier, unwritten, last_suffix: 0 }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.unwritten.is_empty()
    }

    pub(crate) fn record(&mut self, notice: Notice, now: Timestamp) {
        let regarding = notice.regarding.view();
        if self.recent.len() >= OBJECTS {
            self.earlier = std::mem::take(&mut self.recent);
        }
        let remembered = || self.earlier.remove(*regarding.uid()).unwrap_or_default();
        let subject = self.recent.entry(regarding.uid().get().into()).or_insert_with(remembered);

        let is_recent = |said: &Said| now.duration_since(said.last).as_secs() < FOLDING_SECONDS;
        let repeats = |said: &Said| said.reason == notice.reason && said.message.as_ref() == Some(&notice.message);
        subject.said.retain(|said| is_recent(said) || repeats(said));
        let alike = subject.said.iter().filter(|said| said.reason == notice.reason);
        let is_folded = alike.count() >= DISTINCT_MESSAGES && !subject.said.iter().any(repeats);
        let message = (!is_folded).then(|| notice.message.clone());
        let said = match subject.said.iter().position(|said| said.reason == notice.reason && said.message == message) {
            Some(known) => &mut subject.said[known],
            None => {
                self.last_suffix = now.as_nanosecond().max(self.last_suffix + 1);
                let name = event_name(&regarding.name(), self.last_suffix);
                // Most objects are spoken of once.
                subject.said.reserve_exact(1);
                subject.said.push_mut(Said { reason: notice.reason, message, name, count: 0, first: now, last: now })
            }
        };
        (said.count, said.last) = (said.count.saturating_add(1), now);

        let rested_at = subject.rested_at.max(now.as_second()) + SECONDS_PER_EVENT;
        if rested_at - now.as_second() <= BURST * SECONDS_PER_EVENT {
            subject.rested_at = rested_at;
            let namespace = if regarding.namespace().is_empty() { "default" } else { *regarding.namespace() };
            let name = Name::new(namespace, &said.name);
            self.unwritten.insert(name.clone(), event(self.component, &name, &notice, said));
        }
    }

    pub(crate) fn take_writes(&mut self, registry: &Registry) -> Vec<Action> {
        if self.is_idle() {
            return Vec::new();
        }
        let events = registry.objects::<shape::Event>();
        let write = |(name, event): (Name, EventDraft)| match events.get(&name.namespace, &name.name) {
            Some(_) => Action::Update { kind: Type::of::<shape::Event>(), subresource: "", object: event.into_map() },
            None => Action::create(event),
        };
        self.unwritten.drain().map(write).collect()
    }
}

fn event_name(object: &str, suffix: i128) -> Text {
    let stem = object[..object.floor_char_boundary(230)].trim_end_matches(['-', '.']);
    let stem = if coracle_object::names::dns_subdomain(stem).is_ok() { stem } else { "event" };
    text!("{stem}.{suffix:x}")
}

fn event(component: &'static str, name: &Name, notice: &Notice, said: &Said) -> EventDraft {
    let mut event = EventDraft::new();
    event.metadata().namespace().set(&name.namespace);
    event.metadata().name().set(&name.name);
    event.involved_object().assign(notice.regarding.view());
    event.type_().set(if notice.is_warning { "Warning" } else { "Normal" });
    event.reason().set(notice.reason);
    let message = said.message.clone().unwrap_or_else(|| format!("(combined from similar events): {}", notice.message));
    // Upstream leaves this out of an older-form Event that others are folded into.
    event.reporting_component().set((said.message.is_some() || notice.action.is_some()).then_some(component));
    if let Some(action) = notice.action {
        event.message().set(&message[..message.floor_char_boundary(1024)]);
        event.action().set(action);
        event.reporting_instance().set(component);
        event.event_time().set(said.first);
        if said.count > 1 {
            event.series().edit().count().set(said.count);
            event.series().edit().last_observed_time().set(said.last);
        }
    } else {
        event.message().set(message);
        event.source().component().set(component);
        event.count().set(said.count);
        event.first_timestamp().set(said.first);
        event.last_timestamp().set(said.last);
    }
    event
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded(messages: impl IntoIterator<Item = String>) -> Vec<(String, i32)> {
        let (mut recorder, regarding) =
            (Recorder::new("c"), ObjectReferenceDraft::from_yaml("{name: a, uid: u}").unwrap());
        for message in messages {
            let regarding = regarding.clone();
            let notice = Notice { regarding, is_warning: false, reason: "Made", message, action: None, tells_of: None };
            recorder.record(notice, Timestamp::constant(1_700_000_000, 0));
        }
        let summary = |event: &EventDraft| (event.view().message().to_string(), *event.view().count());
        let mut events: Vec<_> = recorder.unwritten.values().map(summary).collect();
        events.sort();
        events
    }

    #[test]
    fn a_repeat_raises_a_count() {
        assert_eq!(recorded(["a", "b", "a"].map(String::from)), [("a".into(), 2), ("b".into(), 1)]);
    }

    #[test]
    fn a_flood_is_folded_and_then_cut_off() {
        let events = recorded((0..100).map(|n| n.to_string()));
        assert_eq!((events.len(), &events[0]), (10, &("(combined from similar events): 24".into(), 16)));
    }
}
