//! `undo`: a new plan that takes back what an earlier one did, and says what cannot come back.

use coracle_object::Map;

use super::journal::{Entry, State};
use super::step::{merge_patch_between, seal};
use super::{Action, Proposal, Step, Target, store};
use crate::answer::Doc;
use crate::error::{Code, Result, usage};
use crate::link::Link;
use crate::loose::{self, Loose};
use crate::redact::{LAST_APPLIED, MARK};

const ERASED: &str = "held secrets, which were erased when the plan expired";

pub(crate) async fn propose(link: &Link<'_>, id: &str) -> Result<Proposal> {
    let plan = store::load(id)?;
    if !plan.has("claim") {
        return Err(usage("that plan was never confirmed").fixed_by(format!("discard {id}")));
    }
    if plan.principal.cluster != link.login.cluster_digest() {
        return Err(
            Code::PreviewMismatch.says(format_args!("the plan was for the cluster at {}", plan.principal.server))
        );
    }
    let (mut proposal, steps) = (Proposal::default(), plan.steps(&link.call.redactor).unwrap_or_default());
    for (at, (target, mut entry)) in plan.targets.iter().zip(plan.outcomes()).enumerate().rev() {
        // Until the plan expires, its images are whole.
        if let Some(step) = steps.get(at) {
            (entry.before, entry.after) = (step.before.clone(), step.after.clone());
        }
        let mut note = |text: &str| proposal.consequences.push(format!("{} {text}", target.title()));
        if entry.state == State::Uncertain {
            note("is left alone, as it is not known whether it was changed: confirm the plan again to find out");
        } else if entry.state.took_effect() {
            let current = link.unredacted_if_any(&target.url()).await?;
            match reverse(link, target, &entry, current.as_ref(), &mut note) {
                Ok(step) => proposal.steps.push(step),
                Err(why) => note(&format!("cannot be taken back: it {why}")),
            }
        }
    }
    Ok(proposal)
}

fn reverse(
    link: &Link<'_>,
    target: &Target,
    entry: &Entry,
    current: Option<&Map>,
    note: &mut dyn FnMut(&str),
) -> Result<Step, &'static str> {
    let uid = entry.uid.as_deref().or(target.frozen.as_ref().map(|frozen| frozen.uid.as_str()));
    let same = current.filter(|current| Some(current.uid()) == uid).ok_or("is gone, or has been replaced");
    match (&entry.before, &entry.after) {
        _ if target.verb == "evict" => Err("was evicted"),
        _ if matches!(target.subresource.as_str(), "approval" | "ephemeralcontainers" | "token") => {
            Err("was given something that the API cannot remove")
        }
        (Some(before), _) if target.verb == "delete" => match current {
            Some(_) => Err("still exists, or exists again"),
            None => recreate(target, before.root(), note),
        },
        (None, Some(_)) => {
            Ok(Step::on(&target.kind, same?, Action::Delete { propagation: "Background".into(), grace_seconds: None }))
        }
        (Some(before), Some(after)) => {
            let (current, patch) =
                (same?, merge_patch_between(&restorable(target, after.root()), &restorable(target, before.root())));
            if Doc::from(&patch).plain().contains(MARK) {
                return Err(ERASED);
            }
            if target.subresource != "scale"
                && target.expected != Some(seal(&link.call.redactor, target.substance(current)))
            {
                note("has changed again since, so check the diff");
            }
            Ok(Step::merge(&target.kind, current, patch).through(&target.subresource))
        }
        _ => Err("had a session, whose effects stay"),
    }
}

/// With the record of the last apply. Labels and annotations are always there, so that a patch never removes them all.
fn restorable(target: &Target, image: &Map) -> Map {
    let mut object = target.substance(image);
    loose::slot(&mut object, "metadata.labels").make_map();
    let annotations = loose::slot(&mut object, "metadata.annotations").make_map();
    if let Some(applied) = image.entries("metadata.annotations").get(LAST_APPLIED) {
        annotations.insert(LAST_APPLIED, applied.clone());
    }
    object
}

fn recreate(target: &Target, before: &Map, note: &mut dyn FnMut(&str)) -> Result<Step, &'static str> {
    if before.meta().controller().is_some() {
        return Err("belongs to a controller, which makes its own");
    }
    let mut object = restorable(target, before);
    if Doc::from(&object).plain().contains(MARK) {
        return Err(ERASED);
    }
    // These tie it to the uid, node or volume that it had.
    let ties: &[&str] = match before.kind() {
        "Job" => &[
            "spec|selector",
            "spec|template|metadata|labels|controller-uid",
            "spec|template|metadata|labels|batch.kubernetes.io/controller-uid",
        ],
        "Pod" => &["spec|nodeName", "spec|ephemeralContainers"],
        "PersistentVolume" => &["spec|claimRef"],
        "PersistentVolumeClaim" => &[
            "spec|volumeName",
            "metadata|annotations|pv.kubernetes.io/bind-completed",
            "metadata|annotations|pv.kubernetes.io/bound-by-controller",
        ],
        _ => &[],
    };
    for path in ties.iter().chain(&["metadata|deletionTimestamp", "metadata|deletionGracePeriodSeconds"]) {
        loose::remove(&mut object, &Vec::from_iter(path.split('|')));
    }
    note(match before.kind() {
        "PersistentVolume" | "PersistentVolumeClaim" => {
            "comes back with a new uid, and without any data that was destroyed"
        }
        "Namespace" | "CustomResourceDefinition" => "comes back with a new uid, and empty",
        _ => "comes back with a new uid",
    });
    Ok(Step::create(&target.kind, object))
}
