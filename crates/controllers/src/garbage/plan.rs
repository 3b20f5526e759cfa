use coracle_api::finalizers::{FOREGROUND, ORPHAN};
use coracle_api::meta::v1::ObjectMetaDraft;
use coracle_control::{Action, Name, Notice, Plan};
use coracle_object::{ToText, map};
use coracle_registry::Served;
use coracle_store::{Object, Owner};

/// How things stand with an owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Present,
    /// It is being deleted in the foreground.
    Awaiting,
    /// It is being deleted, and its dependents are to stay.
    Orphaning,
    Absent,
    /// It is in another namespace, which counts as absent.
    Elsewhere,
    /// Its kind has namespaces and the dependent's has none, so it cannot be looked for.
    OutOfReach,
    NotServed,
}

/// An object, and all that decides what becomes of it.
pub(super) struct Case<'a> {
    pub(super) served: &'a Served,
    pub(super) object: &'a Object,
    /// Its own, as an owner.
    pub(super) standing: Standing,
    /// One for each of its references.
    pub(super) owners: Vec<Standing>,
    pub(super) has_dependents: bool,
    /// It waits for a dependent.
    pub(super) is_blocked: bool,
    /// It waits, in the end, for itself.
    pub(super) is_in_cycle: bool,
}

pub(super) fn plan(case: &Case<'_>) -> Plan {
    let is_misplaced = |standing: &Standing| matches!(standing, Standing::Elsewhere | Standing::OutOfReach);
    let misplaced = case.object.owners().zip(&case.owners).filter(|(_, standing)| is_misplaced(standing));
    let notices = misplaced.map(|(Owner { kind, name, uid, .. }, _)| {
        let message =
            format!("Its owner, {kind} {name} ({uid}), is not in the namespace {:?}.", case.object.namespace());
        Notice::warning(case.served.type_.meta(), case.object, "OwnerRefInvalidNamespace", message)
    });
    Plan { notices: notices.collect(), ..action(case).into_iter().collect() }
}

fn action(case: &Case<'_>) -> Option<Action> {
    use Standing::{Absent, Awaiting, Elsewhere, NotServed, Orphaning, OutOfReach, Present};
    let has_owner = |standings: &[Standing]| case.owners.iter().any(|owner| standings.contains(owner));
    let is_going = case.object.is_being_deleted();
    let may_judge = !is_going && !has_owner(&[NotServed, OutOfReach]);

    // An object that any owner keeps, or gives up, stays. It only stops naming those that have gone or are going.
    let stays = may_judge && has_owner(&[Present, Orphaning]);
    let dropped: &[Standing] = if stays { &[Orphaning, Awaiting, Absent, Elsewhere] } else { &[Orphaning] };
    if has_owner(dropped) {
        let mut owners = case.owners.iter();
        let mut is_kept = || owners.next().is_none_or(|owner| !dropped.contains(owner));
        return edit(case, |metadata| metadata.owner_references().retain(|_| is_kept()));
    }

    match case.standing {
        Orphaning if !case.has_dependents => edit(case, |metadata| metadata.finalizers().retain(|each| each != ORPHAN)),
        Awaiting if !case.is_blocked => edit(case, |metadata| metadata.finalizers().retain(|each| each != FOREGROUND)),
        Awaiting if case.is_in_cycle => edit(case, |metadata| {
            let references = metadata.owner_references().iter_mut();
            let blocking = references.filter(|reference| reference.view().block_owner_deletion() == Some(true));
            blocking.for_each(|reference| reference.block_owner_deletion().set(false));
        }),
        _ if !may_judge || stays || case.owners.is_empty() => None,
        _ if has_owner(&[Awaiting]) && case.has_dependents => Some(delete(case, "Foreground")),
        _ => {
            let has = |wanted: &str| case.served.finalizers(case.object).iter().any(|each| each == wanted);
            let own_wish = [(ORPHAN, "Orphan"), (FOREGROUND, "Foreground")].into_iter().find(|(name, _)| has(name));
            Some(delete(case, own_wish.map_or("Background", |(_, policy)| policy)))
        }
    }
}

/// A patch, since this has no need to read the rest of the object, which may take a conversion webhook.
fn edit(case: &Case<'_>, change: impl FnOnce(&mut ObjectMetaDraft)) -> Option<Action> {
    let mut object = case.served.decode_metadata(case.object);
    change(object.metadata());
    let metadata = object.view().metadata();
    let changed = map! {
        "uid": case.object.uid(), "resourceVersion": case.object.revision().to_smolstr(),
        "finalizers": metadata.finalizers(), "ownerReferences": metadata.owner_references(),
    };
    let (kind, name) = (case.served.type_.clone(), Name::of(case.object));
    Some(Action::Patch { kind, name, patch: map! { "metadata": changed } })
}

/// This revision only, since the next may have found an owner.
fn delete(case: &Case<'_>, policy: &str) -> Action {
    Action::delete_with(case.served.type_.clone(), Name::of(case.object), case.object.uid(), |options| {
        options.propagation_policy().set(policy);
        options.preconditions().edit().resource_version().set(case.object.revision().to_smolstr());
    })
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::shape::Secret;
    use coracle_control::testing::stored;
    use itertools::Itertools;

    use super::Standing::*;
    use super::*;

    /// `facts` are words: `going`, a finalizer, `parent`, `blocked` and `cycle`. Owners are numbered from 0.
    fn verdict(owners: &[Standing], facts: &str) -> String {
        let references = (0..owners.len()).map(|at| format!("{{uid: '{at}', blockOwnerDeletion: true}}")).join(", ");
        let finalizer = [ORPHAN, FOREGROUND].into_iter().find(|name| facts.contains(name)).unwrap_or_default();
        let time = if facts.contains("going") { "'2020-01-01T00:00:00Z'" } else { "null" };
        let object = stored::<Secret>(&format!(
            "metadata: {{ownerReferences: [{references}], finalizers: [{finalizer}], deletionTimestamp: {time}}}"
        ));
        let plan = plan(&Case {
            served: object.served(),
            object: &object,
            standing: match (object.is_being_deleted(), finalizer) {
                (true, ORPHAN) => Orphaning,
                (true, FOREGROUND) => Awaiting,
                _ => Present,
            },
            owners: owners.to_vec(),
            has_dependents: facts.contains("parent"),
            is_blocked: facts.contains("blocked"),
            is_in_cycle: facts.contains("cycle"),
        });
        let outcome = match plan.actions.first() {
            Some(Action::Delete { options, .. }) => options.view().propagation_policy().unwrap().to_owned(),
            Some(Action::Patch { patch, .. }) => {
                let metadata = coracle_api::AnyObject::of(patch).metadata();
                let mark = |blocks| if blocks == Some(true) { "" } else { "-" };
                let references = metadata.owner_references().iter();
                let uids = references.map(|each| format!("{}{}", each.uid(), mark(*each.block_owner_deletion())));
                format!("[{}]", uids.chain(metadata.finalizers().texts().map(String::from)).join(" "))
            }
            _ => String::new(),
        };
        outcome + &"!".repeat(plan.notices.len())
    }

    #[test]
    fn a_dependent_goes_with_its_last_owner() {
        let cases: &[(&[Standing], &str, &str)] = &[
            (&[], "", ""),
            (&[Present], "", ""),
            (&[Absent], "", "Background"),
            (&[Absent], "parent", "Background"),
            (&[Absent], "orphan", "Orphan"),
            (&[Absent], "foregroundDeletion", "Foreground"),
            (&[Absent], "going", ""),
            (&[Awaiting], "", "Background"),
            (&[Awaiting, Absent], "parent", "Foreground"),
            (&[Absent, Present, Awaiting], "", "[1]"),
            (&[Orphaning], "", "[]"),
            (&[Orphaning, Absent], "", "[]"),
            (&[Orphaning, Absent], "going", "[1]"),
            (&[Elsewhere], "", "Background!"),
            (&[OutOfReach], "", "!"),
            (&[NotServed, Absent], "", ""),
            (&[NotServed, Orphaning], "", "[0]"),
        ];
        for (owners, facts, want) in cases {
            assert_eq!(verdict(owners, facts), *want, "{owners:?} {facts}");
        }
    }

    #[test]
    fn an_owner_waits_as_it_was_asked_to_but_never_for_itself() {
        for (facts, want) in [
            ("going orphan parent", ""),
            ("going orphan", "[0]"),
            ("going foregroundDeletion parent blocked", ""),
            ("going foregroundDeletion parent", "[0]"),
            ("going foregroundDeletion parent blocked cycle", "[0- foregroundDeletion]"),
        ] {
            assert_eq!(verdict(&[Awaiting], facts), want, "{facts}");
        }
    }
}
