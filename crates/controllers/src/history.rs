//! The ControllerRevisions in which a StatefulSet or DaemonSet keeps its templates, and which `kubectl rollout` reads.

use coracle_api::apps::v1::shape::{ControllerRevision, StatefulSet};
use coracle_api::apps::v1::{self, ControllerRevisionDraft};
use coracle_api::core::v1::{PodTemplateSpec, PodTemplateSpecDraft, shape};
use coracle_api::{Shape, View};
use coracle_control::{Action, owner_reference};
use coracle_object::schema::Link;
use coracle_object::{Oddities, Value, conform_record, map};
use coracle_registry::{Stored, Summary};
use coracle_store::Header;

use crate::claims::{Claim, Claimant, claim_if};
use crate::template_hash;

/// Says which revision a pod is of.
pub(crate) const REVISION_LABEL: &str = "controller-revision-hash";

const MAX_STEM_BYTES: usize = 223;

/// A kind that keeps a history. It shares the fields that this needs with StatefulSet.
pub(crate) trait Historian: Claimant {
    /// Under which its revisions bear their hashes.
    const HASH_LABEL: &str;
}

pub(crate) type Revision = Stored<ControllerRevision>;

struct Contents {
    number: i64,
    /// `None` if it is no template, since anyone may make a revision.
    template: Option<PodTemplateSpecDraft>,
}

impl Summary for Contents {
    type Shape = ControllerRevision;

    fn of(revision: v1::ControllerRevision<'_>) -> Self {
        let (data, record) = (revision.data().get().parsed(), Link::Static(shape::PodTemplateSpec::RECORD));
        let template = data.get("spec").and_then(|spec| spec.get("template"));
        let template = template.and_then(|loose| conform_record(loose, &record, &mut Oddities::default()).ok());
        Self { number: *revision.revision(), template: template.map(PodTemplateSpecDraft::from_map) }
    }
}

fn number(revision: &Revision) -> i64 {
    revision.summary::<Contents>().number
}

pub(crate) fn template(revision: &Revision) -> Option<PodTemplateSpec<'_>> {
    revision.summary::<Contents>().template.as_ref().map(PodTemplateSpecDraft::view)
}

pub(crate) struct History {
    /// The one that has the owner's template.
    pub(crate) latest: Revision,
    /// Oldest first.
    pub(crate) earlier: Vec<Revision>,
}

impl History {
    /// The owner's history, or the writes that must come first for its template to be the latest in it.
    pub(crate) fn of<O: Historian>(
        owner: View<'_, O>,
        candidates: Vec<Revision>,
        is_name_taken: impl Fn(&str) -> bool,
    ) -> Result<Self, Vec<Action>> {
        // None is released, or a selector that rules out the hash label would have revisions made without end.
        let wants = |revision: &Header, is_selected| is_selected || revision.controller().is_some();
        let mut earlier = match claim_if(owner, candidates, wants) {
            Claim::Settled(revisions) => revisions,
            Claim::Pending(changes) => return Err(changes),
        };
        earlier.sort_by_key(number);
        let set = owner.cast::<StatefulSet>();
        let found = earlier.iter().rposition(|revision| template(revision) == Some(set.spec().template()));
        let latest = found.map(|at| earlier.remove(at));
        let next = earlier.last().map_or(0, number).saturating_add(1);
        match latest {
            Some(latest) if number(&latest) >= next || set.metadata().is_being_deleted() => {
                Ok(Self { latest, earlier })
            }
            Some(revived) => {
                let mut revived = revived.decode();
                revived.revision().set(next);
                Err(vec![Action::update(revived)])
            }
            None if set.metadata().is_being_deleted() => Err(Vec::new()),
            None => Err(vec![record(owner, next, is_name_taken)]),
        }
    }
}

fn record<O: Historian>(owner: View<'_, O>, number: i64, is_name_taken: impl Fn(&str) -> bool) -> Action {
    let set = owner.cast::<StatefulSet>();
    let (metadata, template, collisions) = (set.metadata(), set.spec().template(), *set.status().collision_count());
    let hash = template_hash::hash(template, collisions.filter(|count| *count > 0));
    let stem = &metadata.name()[..metadata.name().floor_char_boundary(MAX_STEM_BYTES)];
    let name = format!("{}-{hash}", stem.trim_end_matches('.'));
    if is_name_taken(&name) {
        // The count goes into the hash, so the next plan tries another name.
        let mut updated = owner.to_draft();
        updated.cast::<StatefulSet>().status().collision_count().set(collisions.unwrap_or(0).saturating_add(1));
        return Action::update_status(updated);
    }

    // A strategic patch that restores the template. kubectl makes one too, and compares the bytes.
    let mut patch = coracle_merge::json_form(shape::PodTemplateSpec::RECORD, template.as_map());
    patch.insert("$patch", "replace");
    let data = Value::from(map! { "spec": map! { "template": patch } });

    let mut revision = ControllerRevisionDraft::new();
    revision.metadata().namespace().set(metadata.namespace());
    revision.metadata().name().set(name);
    revision.metadata().labels().set(template.metadata().labels());
    revision.metadata().labels().insert(O::HASH_LABEL, hash);
    revision.metadata().annotations().set(metadata.annotations());
    revision.metadata().owner_references().push(owner_reference::<O>(metadata));
    revision.data().set(Value::Raw(data.to_string().into()));
    revision.revision().set(number);
    Action::create(revision)
}

/// Deletes the oldest of `unused` until no more than `limit` are left of `count`. A limit below zero keeps all.
pub(crate) fn prune<'a>(unused: impl Iterator<Item = &'a Revision>, count: usize, limit: Option<i32>) -> Vec<Action> {
    let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    let surplus = unused.take(count.saturating_sub(limit)).filter(|revision| !revision.is_being_deleted());
    surplus.map(|revision| Action::delete::<ControllerRevision>(revision)).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use coracle_api::apps::v1::StatefulSetDraft;
    use coracle_control::Plan;
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{steps, written};

    /// Of the owner `u`, for a template whose hostname is its name.
    pub(crate) fn revision(name: &str, number: i64) -> Revision {
        stored(&format!(
            "{{metadata: {{name: {name}, ownerReferences: [{{uid: u, controller: true}}]}}, revision: {number}, \
             data: {{spec: {{template: {{$patch: replace, spec: {{hostname: {name}}}}}}}}}}}"
        ))
    }

    fn recorded(revisions: &[(&str, i64)], is_name_taken: bool) -> Result<History, Plan> {
        let set = "{metadata: {name: db, uid: u, annotations: {a: b}}, spec: {template: {spec: {hostname: new}}}}";
        let revisions = revisions.iter().map(|(name, number)| revision(name, *number)).collect();
        History::of(StatefulSetDraft::from_yaml(set).unwrap().view(), revisions, |_| is_name_taken)
            .map_err(Plan::from_iter)
    }

    #[test]
    fn a_new_template_is_recorded_as_a_patch() {
        let plan = recorded(&[("b", 7), ("a", 2)], false).err().unwrap();
        let made = written::<ControllerRevision>(&plan).unwrap();
        let hash = made.metadata().labels().text("controller.kubernetes.io/hash").unwrap();
        assert_eq!((*made.metadata().name(), *made.revision()), (&*format!("db-{hash}"), 8));
        assert_eq!(made.metadata().annotations().text("a"), Some("b"));
        let want =
            r#"{"spec":{"template":{"$patch":"replace","metadata":{},"spec":{"containers":null,"hostname":"new"}}}}"#;
        assert_eq!(made.data().to_string(), want);
        assert_eq!(steps(&recorded(&[], true).err().unwrap()), ["update/status StatefulSet db"]);
    }

    #[test]
    fn a_template_that_comes_back_takes_the_next_number() {
        let plan = recorded(&[("new", 1), ("a", 2)], false).err().unwrap();
        assert_eq!(steps(&plan), ["update ControllerRevision new"]);
        assert_eq!(written::<ControllerRevision>(&plan).unwrap().revision(), 3);
        let history = recorded(&[("b", 2), ("new", 3), ("a", 1)], false).unwrap();
        assert_eq!([&history.latest, &history.earlier[0], &history.earlier[1]].map(|it| it.name()), ["new", "a", "b"]);
    }
}
