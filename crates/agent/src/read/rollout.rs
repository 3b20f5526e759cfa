//! `rollout status` and `rollout history`.

use coracle_object::Map;
use itertools::Itertools;

use super::columns;
use crate::answer::{Answer, Doc, record};
use crate::call::address;
use crate::error::{Code, Result, usage};
use crate::flags::READ_TIME;
use crate::link::{Link, Query, Targets, Watch, selector_of};
use crate::loose::Loose;

pub(crate) const REVISION: &str = "deployment.kubernetes.io/revision";

#[derive(PartialEq)]
pub(crate) enum Progress {
    Complete,
    Waiting(String),
    Stuck(String),
}

/// `None` for a kind that has no rollouts.
pub(crate) fn progress(object: &Map) -> Option<Progress> {
    let (_, wanted) = columns::replicas(object)?;
    let status = |field: &str| object.find("status").int(field);
    let is_on_delete = object.text("spec.updateStrategy.type") == "OnDelete";
    let held_back = if is_on_delete { wanted } else { object.int("spec.updateStrategy.rollingUpdate.partition") };
    let (updated, available) = match object.kind() {
        "DaemonSet" => (status("updatedNumberScheduled"), status("numberAvailable")),
        "Deployment" | "StatefulSet" => (status("updatedReplicas"), status("availableReplicas")),
        _ => (wanted, status("availableReplicas")),
    };
    let progressing = object.condition("Progressing");
    Some(if status("observedGeneration") < object.int("metadata.generation") {
        Progress::Waiting("its controller has not seen the latest change".into())
    } else if progressing.text("reason") == "ProgressDeadlineExceeded" {
        Progress::Stuck(progressing.text("message").into())
    } else if updated < wanted.saturating_sub(held_back) {
        let pause = if object.is_set("spec.paused") { ", and it is paused" } else { "" };
        Progress::Waiting(format!("{updated} of {wanted} pods are updated{pause}"))
    } else if status("replicas") > wanted {
        Progress::Waiting(format!("{} old pods are left", status("replicas").saturating_sub(wanted)))
    } else if available < wanted {
        Progress::Waiting(format!("{available} of {wanted} pods are available"))
    } else {
        Progress::Complete
    })
}

#[derive(clap::Args)]
pub(crate) struct Status {
    /// The workload
    #[arg(value_name = "TYPE/NAME", required = true, num_args = 1..=2)]
    target: Vec<String>,
    /// Wait, until --timeout, for it to end
    #[arg(short, long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    watch: bool,
}

impl Status {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let (kind, mut object) = Targets::of(&self.target).one_unredacted(link).await?;
        let is_waiting = |object: &Map| matches!(progress(object), Some(Progress::Waiting(_)));
        if self.watch && is_waiting(&object) {
            let query = Query { name: Some(object.name().into()), ..Query::all(kind, object.namespace()) };
            let mut watch = Watch::from_now(link, &query).await?;
            watch.until(link.call.deadline(READ_TIME), |watch| !watch.objects.values().any(is_waiting)).await?;
            object = watch.objects.into_values().next().ok_or_else(|| Code::ResourceNotFound.says("it was deleted"))?;
        }
        let (state, why) = match progress(&object).ok_or_else(|| no_rollouts(&object))? {
            Progress::Complete => ("complete", None),
            Progress::Waiting(why) => ("progressing", Some(why)),
            Progress::Stuck(why) => ("stuck", Some(why)),
        };
        let next = why.is_some().then(|| format!("diagnose {}", address(&object)));
        let answer = Answer::of(record! { "rollout": state, "why": why }.and(columns::of_object(&object))).next(next);
        Ok(answer.failing_if(state == "stuck" || self.watch && state != "complete"))
    }
}

fn no_rollouts(object: &Map) -> crate::error::Error {
    usage(format_args!("a {} has no rollouts", object.kind()))
}

pub(crate) struct Revision {
    pub(crate) number: i64,
    /// The ReplicaSet or ControllerRevision that keeps it.
    pub(crate) keeper: Map,
    /// With the template where a workload has it.
    pub(crate) content: Map,
}

/// Oldest first, and unredacted.
pub(crate) async fn revisions(link: &Link<'_>, workload: &Map) -> Result<Vec<Revision>> {
    let kept_in = match workload.kind() {
        "Deployment" => "replicasets.apps",
        "StatefulSet" | "DaemonSet" => "controllerrevisions.apps",
        _ => return Err(no_rollouts(workload)),
    };
    let labels = selector_of(workload).unwrap_or_default();
    let keepers =
        link.list_unredacted(&Query { labels, ..Query::all(link.kind(kept_in).await?, workload.namespace()) }).await?;
    let revisions = keepers.into_iter().filter(|keeper| keeper.is_owned_by(workload)).map(|keeper| {
        let number = keeper.meta().annotations().text(REVISION).and_then(|text| text.parse().ok());
        let content = keeper.find("data").as_map().unwrap_or(&keeper).clone();
        Revision { number: number.unwrap_or(keeper.int("revision")), keeper, content }
    });
    Ok(revisions.sorted_by_key(|revision| revision.number).collect())
}

#[derive(clap::Args)]
pub(crate) struct History {
    /// The workload
    #[arg(value_name = "TYPE/NAME", required = true, num_args = 1..=2)]
    target: Vec<String>,
    /// Show this revision's pod template
    #[arg(long, value_name = "NUMBER")]
    revision: Option<i64>,
}

impl History {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let revisions = revisions(link, &Targets::of(&self.target).one(link).await?).await?;
        if let Some(number) = self.revision {
            let found = revisions.into_iter().find(|revision| revision.number == number);
            let found =
                found.ok_or_else(|| Code::ResourceNotFound.says(format_args!("there is no revision {number}")))?;
            return Ok(Answer::exactly(link.call.redactor.object(found.content).find("spec.template").into()));
        }
        let rows = revisions.iter().rev().map(|Revision { number, keeper, content }| {
            let cause = keeper.meta().annotations().text("kubernetes.io/change-cause");
            record! { "revision": *number, "images": columns::images(content), "age": columns::age(keeper), "cause": cause }
        });
        Ok(Answer::default().with("revisions", Doc::table(rows)))
    }
}
