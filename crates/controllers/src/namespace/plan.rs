use std::sync::Arc;

use coracle_api::core::v1::shape::Pod;
use coracle_api::core::v1::{Namespace, NamespaceConditionDraft, NamespaceStatusDraft};
use coracle_api::finalizers::NAMESPACE_CONTENT;
use coracle_control::{Action, Name, Plan};
use coracle_registry::Served;
use coracle_store::Object;
use itertools::Itertools;
use jiff::Timestamp;

use crate::BURST;

/// A plan reads every object that is left, so it deletes at least this fraction of them.
const SHARE: usize = 16;

/// How many kinds or finalizers a condition names.
const LISTED: usize = 100;

/// A namespace's objects of one kind.
pub(super) struct Content {
    pub(super) served: Arc<Served>,
    pub(super) objects: Vec<Arc<Object>>,
}

/// `namespace` is `None` if these contents have outlived it. `failure` is why the last plan's deletes were refused.
pub(super) fn plan(
    namespace: Option<Namespace<'_>>,
    contents: &[Content],
    failure: Option<&str>,
    now: Timestamp,
) -> Plan {
    let mut plan: Plan = contents.iter().flat_map(deletes).collect();
    let Some(namespace) = namespace.filter(|namespace| !namespace.spec().finalizers().is_empty()) else { return plan };
    let failure = failure.filter(|_| !plan.actions.is_empty());
    if !plan.actions.is_empty() && failure.is_none() {
        return plan;
    }

    let mut updated = namespace.to_draft();
    report(updated.status(), contents, failure, now);
    if updated.view().status() != namespace.status() {
        plan.actions.push(Action::update_status(updated));
    } else if contents.is_empty() && namespace.spec().finalizers().contains(NAMESPACE_CONTENT) {
        updated.spec().finalizers().retain(|finalizer| finalizer != NAMESPACE_CONTENT);
        plan.actions.push(Action::update_subresource("finalize", updated));
    }
    plan
}

fn deletes(Content { served, objects }: &Content) -> impl Iterator<Item = Action> {
    let untouched = objects.iter().filter(|object| !object.is_being_deleted());
    untouched.take(BURST.max(objects.len() / SHARE)).map(|object| {
        Action::delete_with(served.type_.clone(), Name::of(object), object.uid(), |options| {
            options.propagation_policy().set("Background");
        })
    })
}

fn report(status: &mut NamespaceStatusDraft, contents: &[Content], failure: Option<&str>, now: Timestamp) {
    let kinds = tally(contents.iter().map(|each| (each.served.qualified_resource().to_string(), each.objects.len())));
    let finalizers =
        contents.iter().flat_map(|each| each.objects.iter().flat_map(|object| each.served.finalizers(object)));
    let finalizers = tally(finalizers.counts());

    // While pods remain, upstream's statuses and reasons say that nothing does. Only the messages are ours to correct.
    let is_counted = !contents.iter().any(|content| content.served.is::<Pod>());

    let mut put = |type_: &str, holds: bool, [if_not, if_so]: [&str; 2], message: String| {
        let mut condition = NamespaceConditionDraft::new();
        condition.type_().set(type_);
        condition.status().set(if holds { "True" } else { "False" });
        condition.reason().set(if holds { if_so } else { if_not });
        condition.message().set(message);
        status.conditions().report(condition, now);
    };
    put("NamespaceDeletionDiscoveryFailure", false, ["ResourcesDiscovered"; 2], "Every kind is known.".into());
    put("NamespaceDeletionGroupVersionParsingFailure", false, ["ParsedGroupVersions"; 2], "All are valid.".into());
    put(
        "NamespaceDeletionContentFailure",
        failure.is_some(),
        ["ContentDeleted", "ContentDeletionFailed"],
        format!("Deletes that were refused: {}", failure.unwrap_or("none")),
    );
    put(
        "NamespaceContentRemaining",
        is_counted && kinds.is_some(),
        ["ContentRemoved", "SomeResourcesRemain"],
        format!("Objects that are awaited: {}", kinds.as_deref().unwrap_or("none")),
    );
    put(
        "NamespaceFinalizersRemaining",
        is_counted && finalizers.is_some(),
        ["ContentHasNoFinalizers", "SomeFinalizersRemain"],
        format!("Finalizers that hold objects: {}", finalizers.as_deref().unwrap_or("none")),
    );
}

/// `a (2), b (1)`, unless there is nothing to count.
fn tally(counts: impl IntoIterator<Item = (impl Ord + std::fmt::Display, usize)>) -> Option<String> {
    let listed = counts.into_iter().k_smallest(LISTED).map(|(name, count)| format!("{name} ({count})")).join(", ");
    Some(listed).filter(|listed| !listed.is_empty())
}

#[cfg(test)]
mod tests {
    use coracle_api::Shape;
    use coracle_api::core::v1::{NamespaceDraft, shape};
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{NOW, ago, steps, written};

    const GOING: &str = "deletionTimestamp: '2020-01-01T00:00:00Z'";
    const STATUS: &str = "update/status Namespace n1";

    fn content<S: Shape>(metadata: &[&str]) -> Content {
        let objects = metadata.iter().map(|each| stored::<S>(&format!("metadata: {{name: a, {each}}}"))).collect_vec();
        Content {
            served: objects[0].served().clone(),
            objects: objects.iter().map(|each| each.object().clone()).collect(),
        }
    }

    fn namespace(finalizers: &str) -> NamespaceDraft {
        NamespaceDraft::from_yaml(&format!("{{metadata: {{name: n1}}, spec: {{finalizers: [{finalizers}]}}}}")).unwrap()
    }

    #[test]
    fn it_deletes_what_is_not_yet_going_and_then_says_what_is_left() {
        let held = format!("{GOING}, finalizers: [a/b]");
        let (untouched, waiting) =
            (|| content::<shape::Secret>(&["", GOING]), || content::<shape::ConfigMap>(&[&held]));
        let cases: [(_, _, &[&str], _); 6] = [
            (vec![untouched(), waiting()], None, &["delete Secret a"], ""),
            (vec![untouched()], Some("no"), &["delete Secret a", STATUS], "ContentDeletionFailed SomeResourcesRemain"),
            (vec![waiting()], None, &[STATUS], "SomeResourcesRemain SomeFinalizersRemain"),
            (vec![waiting()], Some("no"), &[STATUS], "SomeResourcesRemain SomeFinalizersRemain"),
            (vec![content::<Pod>(&[&held])], None, &[STATUS], ""),
            (vec![], None, &[STATUS], ""),
        ];
        for (contents, failure, want, wrong) in cases {
            let plan = plan(Some(namespace("kubernetes").view()), &contents, failure, NOW);
            let conditions =
                written::<shape::Namespace>(&plan).into_iter().flat_map(|each| each.status().conditions().iter());
            assert_eq!(steps(&plan), want);
            assert_eq!(conditions.filter(|each| each.status() == "True").map(|each| each.reason()).join(" "), wrong);
        }
    }

    #[test]
    fn once_its_status_shows_it_empty_only_our_finalizer_is_removed() {
        for (finalizers, want) in [("kubernetes, a/b", Some("a/b")), ("a/b", None), ("", None)] {
            let mut namespace = namespace(finalizers);
            report(namespace.status(), &[], None, ago(9));
            let plan = plan(Some(namespace.view()), &[], None, NOW);
            assert_eq!(steps(&plan).first().map(String::as_str), want.map(|_| "update/finalize Namespace n1"));
            let left = written::<shape::Namespace>(&plan).map(|each| each.spec().finalizers().texts().join(" "));
            assert_eq!(left.as_deref(), want);
        }
    }

    #[test]
    fn a_large_kind_goes_in_shares() {
        let one = content::<shape::Secret>(&[""]);
        let many = |count| Content { served: one.served.clone(), objects: vec![one.objects[0].clone(); count] };
        assert_eq!([9, 900, 16_000].map(|count| deletes(&many(count)).count()), [9, 500, 1000]);
    }
}
