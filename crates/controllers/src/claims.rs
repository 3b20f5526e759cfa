//! Adoption and release: an owner controls those objects that its selector matches and that no other controls.

use coracle_api::meta::v1::shape::PartialObjectMetadata;
use coracle_api::{Shape, View};
use coracle_control::{Action, Name, ObjectIndex, Queue, SelectorIndex, owner_reference};
use coracle_object::selector::LabelSelector;
use coracle_registry::{Objects, Registry, Stored};
use coracle_store::{Change, CollectionId, Header};

use crate::BURST;

/// A kind that picks its dependents by label.
pub(crate) trait Claimant: Shape + Sized {
    /// What it puts on a dependent that it adopts, and takes off one that it releases.
    const FINALIZER: Option<&str> = None;

    /// `None` matches nothing.
    fn selector(owner: View<'_, Self>) -> Option<LabelSelector>;
}

/// Follows owners of the kind `O` and dependents of the kind `D`, and queues the owners that a change bears on.
pub(crate) struct Claims<O, D> {
    pub(crate) owners: Objects<O>,
    pub(crate) dependents: Objects<D>,
    selectors: SelectorIndex,
    strays: ObjectIndex,
}

fn is_stray(dependent: &Header) -> bool {
    dependent.controller().is_none() && !dependent.is_being_deleted()
}

/// The object of the kind `O` that controls this one, or did.
pub(crate) fn controller_of<O: Shape>(dependent: &Header) -> Option<Name> {
    let controller = dependent.controller().filter(|controller| controller.kind == O::TYPE.kind)?;
    Some(Name::new(dependent.namespace(), controller.name))
}

pub(crate) fn is_controlled_by(dependent: &Header, owner: &Header) -> bool {
    dependent.namespace() == owner.namespace() && dependent.controller().is_some_and(|named| named.uid == owner.uid())
}

impl<O: Claimant, D: Shape> Claims<O, D> {
    pub(crate) fn new(registry: &Registry) -> Self {
        let (selectors, strays) = Default::default();
        Self { owners: registry.objects(), dependents: registry.objects(), selectors, strays }
    }

    pub(crate) fn collections(&self) -> Vec<CollectionId> {
        vec![self.owners.collection(), self.dependents.collection()]
    }

    pub(crate) fn start(&mut self, queue: &mut Queue<Name>) {
        (self.selectors, self.strays) = Default::default();
        self.owners.all().iter().for_each(|owner| self.observe_owner(Name::of(owner), Some(owner), queue));
        self.dependents.all().iter().filter(|each| is_stray(each)).for_each(|stray| self.strays.insert(stray));
    }

    /// `matters` is asked of a dependent, before and after, if the change leaves its labels and controller alone.
    pub(crate) fn observe(
        &mut self,
        change: &Change,
        queue: &mut Queue<Name>,
        matters: impl FnOnce(&Stored<D>, &Stored<D>) -> bool,
    ) {
        if let Some([old, new]) = self.owners.sides(change)
            && let Some(either) = new.as_ref().or(old.as_ref())
        {
            self.observe_owner(Name::of(either), new.as_ref(), queue);
        }
        let is_foreign = |object: &Header| object.controller().is_some_and(|named| named.kind != O::TYPE.kind);
        if change.sides().all(|object| is_foreign(object)) {
            return;
        }
        let Some([old, new]) = self.dependents.sides(change) else { return };
        if let (Some(old), Some(new)) = (&old, &new)
            && (old.controller(), old.is_being_deleted()) == (new.controller(), new.is_being_deleted())
            && old.labels().eq(new.labels())
            && (new.controller().is_none() || !matters(old, new))
        {
            return;
        }
        queue.extend(change.sides().filter_map(|dependent| controller_of::<O>(dependent)));
        if let Some(old) = old.filter(|old| is_stray(old)) {
            self.strays.remove(&old);
        }
        if let Some(new) = new.filter(|new| is_stray(new)) {
            self.strays.insert(&new);
            queue.extend(self.selectors.matching(&new));
        }
    }

    fn observe_owner(&mut self, name: Name, owner: Option<&Stored<O>>, queue: &mut Queue<Name>) {
        self.selectors.set(&name, owner.and_then(|owner| O::selector(owner.decode().view())));
        queue.add(name);
    }

    pub(crate) fn controlled_by(&self, owner: &Header) -> Vec<Stored<D>> {
        let mut dependents = self.dependents.owned_by(owner.uid());
        dependents.retain(|dependent| is_controlled_by(dependent, owner));
        dependents
    }

    /// What [`claim`] needs: all that the owner controls, and the strays that it may want.
    pub(crate) fn candidates(&self, owner: &Header) -> Vec<Stored<D>> {
        let mut candidates = self.controlled_by(owner);
        candidates.extend(self.strays_for(owner));
        candidates
    }

    pub(crate) fn strays_for(&self, owner: &Header) -> Vec<Stored<D>> {
        let Some(selector) = self.selectors.get(&Name::of(owner)) else { return Vec::new() };
        let names = self.strays.candidates(owner.namespace(), selector);
        let objects = names.filter_map(|name| self.dependents.get(owner.namespace(), name));
        objects.filter(|object| is_stray(object)).collect()
    }
}

pub(crate) enum Claim<D> {
    /// These are the owner's dependents.
    Settled(Vec<Stored<D>>),
    /// Nothing can be counted until these adoptions and releases have been made.
    Pending(Vec<Action>),
}

/// An owner that is being deleted neither adopts nor releases.
pub(crate) fn claim<O: Claimant, D: Shape>(owner: View<'_, O>, candidates: Vec<Stored<D>>) -> Claim<D> {
    claim_if(owner, candidates, |_, is_selected| is_selected)
}

/// `wants` has the last word on each candidate, and is told whether the selector matches it.
pub(crate) fn claim_if<O: Claimant, D: Shape>(
    owner: View<'_, O>,
    candidates: Vec<Stored<D>>,
    wants: impl Fn(&Header, bool) -> bool,
) -> Claim<D> {
    let (selector, owner) = (O::selector(owner), owner.cast::<PartialObjectMetadata>().metadata());
    let (is_active, mut owned, mut changes) = (!owner.is_being_deleted(), Vec::new(), Vec::new());
    for candidate in candidates {
        let is_selected = selector.as_ref().is_some_and(|selector| selector.matches(|key| candidate.label(key)));
        let (is_wanted, is_owned) = (wants(&candidate, is_selected), candidate.controller().is_some());
        if is_wanted && is_owned {
            owned.push(candidate);
        } else if is_wanted != is_owned && is_active && changes.len() < BURST {
            let mut object = candidate.decode();
            let metadata = object.cast::<PartialObjectMetadata>().metadata();
            metadata.owner_references().retain(|reference| reference.uid() != owner.uid());
            metadata.owner_references().extend(is_wanted.then(|| owner_reference::<O>(owner)));
            if let Some(finalizer) = O::FINALIZER {
                metadata.finalizers().retain(|each| each != finalizer);
                metadata.finalizers().extend(is_wanted.then_some(finalizer));
            }
            changes.push(Action::update(object));
        }
    }
    if changes.is_empty() { Claim::Settled(owned) } else { Claim::Pending(changes) }
}

#[cfg(test)]
mod tests {
    use coracle_api::apps::v1::ReplicaSetDraft;
    use coracle_api::core::v1::shape::Pod;
    use coracle_control::Plan;
    use coracle_control::testing::stored;
    use itertools::Itertools;

    use super::*;
    use crate::testing::written;

    #[test]
    fn an_owner_takes_what_matches_and_lets_go_of_what_does_not() {
        let (going, mine) = ("deletionTimestamp: '2020-01-01T00:00:00Z'", "{uid: u, controller: true}");
        for (state, app, owners, want) in [
            ("", "web", mine, "owns 1"),
            ("", "other", "", "owns 0"),
            ("", "web", "", "writes [u!]"),
            ("", "web", "{uid: v}, {uid: u}", "writes [v u!]"),
            ("", "other", &format!("{mine}, {{uid: v}}"), "writes [v]"),
            (going, "web", mine, "owns 1"),
            (going, "web", "", "owns 0"),
            (going, "other", mine, "owns 0"),
        ] {
            let owner = format!("{{metadata: {{uid: u, {state}}}, spec: {{selector: {{matchLabels: {{app: web}}}}}}}}");
            let pod = stored::<Pod>(&format!("metadata: {{labels: {{app: {app}}}, ownerReferences: [{owners}]}}"));
            let got = match claim(ReplicaSetDraft::from_yaml(&owner).unwrap().view(), vec![pod]) {
                Claim::Settled(owned) => format!("owns {}", owned.len()),
                Claim::Pending(changes) => {
                    let plan = Plan::from_iter(changes);
                    let references = written::<Pod>(&plan).unwrap().metadata().owner_references().iter();
                    let mut uids =
                        references.map(|each| format!("{}{}", each.uid(), each.controller().map_or("", |_| "!")));
                    format!("writes [{}]", uids.join(" "))
                }
            };
            assert_eq!(got, want, "{state} {app} {owners}");
        }
    }
}
