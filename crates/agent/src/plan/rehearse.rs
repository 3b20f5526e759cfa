//! `rehearse`: carries a plan out on a copy of the cluster, inside this process, and tells what came of it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use coracle_cluster::Cluster;
use coracle_object::Map;
use coracle_snapshot::Destination;
use kube::config::Kubeconfig;

use super::send::{Terms, send};
use super::{Action, Plan, Step, draft, store};
use crate::access::Access;
use crate::access::login::Login;
use crate::answer::{Answer, Doc, record};
use crate::diagnose::{Cause, Survey};
use crate::disk;
use crate::error::{Code, Result, at_file, usage};
use crate::link::Link;
use crate::loose::{self, Loose, slot};
use crate::read::columns;

pub(crate) const USUAL_TIME: Duration = Duration::from_secs(120);
/// How far the copy's clock is moved between rounds of blocked evictions, and at the end.
const ROUND: Duration = Duration::from_secs(10);
const AFTERMATH: Duration = Duration::from_secs(120);

pub(crate) async fn run(link: &Link<'_>, id: &str) -> Result<Answer> {
    let plan = store::load(id)?;
    let mut steps = plan.steps(&link.call.redactor)?;
    plan.principal.require(link).await?;
    steps.retain(|step| !matches!(step.action, Action::Session(_) | Action::Token { .. }));
    if steps.is_empty() {
        return Err(usage("this plan changes no object, so there is nothing to rehearse").fixed_by(plan.confirmation()));
    }
    draft::learn_secrets(link, &steps).await?;
    let left_out = disarm(&mut steps);
    let cluster = copy(link).await?;
    let outcome = perform(link, &cluster, &plan, &steps).await;
    let outcome = outcome.map(|answer| answer.and(record! { "notRehearsed": left_out }));
    cluster.shutdown().await;
    outcome
}

/// Takes out what would have the copy call a server, before anyone has approved of that. It names the steps that go.
fn disarm(steps: &mut Vec<Step>) -> Vec<String> {
    let calls_out = |step: &mut Step| match (step.target.kind.kind.as_str(), &mut step.action) {
        ("ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration" | "APIService", _) => true,
        ("CustomResourceDefinition", Action::Create(body) | Action::Replace(body) | Action::Apply { body, .. }) => {
            loose::remove(body.0.make_map(), &["spec", "conversion"]);
            false
        }
        ("CustomResourceDefinition", _) => {
            step.after.as_ref().is_some_and(|it| it.text("spec.conversion.strategy") == "Webhook")
        }
        _ => false,
    };
    steps.extract_if(.., calls_out).map(|step| step.target.title()).collect()
}

fn broken(why: impl std::fmt::Display) -> crate::error::Error {
    Code::LocalFailure.says(format_args!("the copy cannot be run: {why}"))
}

async fn copy(link: &Link<'_>) -> Result<Cluster> {
    for resource in ["pods", "nodes"] {
        let probe = link.unredacted(&format!("/api/v1/{resource}?limit=1")).await;
        probe.map_err(|error| error.about(format_args!("a rehearsal needs to list all {resource}")))?;
    }
    // It is among the payloads, so that it is erased even if this process is killed.
    let file = disk::state()?.join("payloads").join(format!("{}.snapshot", store::new_id()));
    let file = tempfile::TempPath::try_from_path(&file).map_err(at_file(&file))?;
    let mut destination = Destination::new(&file).map_err(at_file(&file))?;
    coracle_client::copy(&link.client, false, &mut destination, |_| {}).await?;
    destination.finish().map_err(at_file(&file))?;
    Cluster::builder().snapshot(file.to_path_buf()).start().await.map_err(broken)
}

async fn perform(original: &Link<'_>, cluster: &Cluster, plan: &Plan, steps: &[Step]) -> Result<Answer> {
    let mut login = Login::new(Kubeconfig::from_yaml(cluster.kubeconfig()).map_err(broken)?, None).await?;
    (login.config.proxy_url, login.is_passing) = (None, true);
    let access = Access { grants: plan.grants.clone(), ..Access::default() };
    let link = Link::with(original.call, access, login).await?.for_plan(plan.grants.iter().copied());
    cluster.advance(Duration::ZERO).await.map_err(broken)?;
    let before = Survey::of(&link, "").await?;

    let (mut waiting, mut refused) = (Vec::from_iter(steps), Vec::new());
    while !waiting.is_empty() {
        let (count, mut blocked) = (waiting.len(), Vec::new());
        for step in std::mem::take(&mut waiting) {
            match attempt(&link, step).await {
                Ok(()) if step.target.kind.kind == "CustomResourceDefinition" => {
                    cluster.advance(Duration::ZERO).await.map_err(broken)?
                }
                Ok(()) => {}
                Err(error) if error.code == Code::ResourceNotFound && step.target.is_removal() => {}
                Err(error)
                    if error.status == Some(429) && matches!(step.action, Action::Evict { is_patient: true, .. }) =>
                {
                    blocked.push((step, error))
                }
                // Confirming would stop here too.
                Err(error) => {
                    refused.push((step, error));
                    break;
                }
            }
        }
        if blocked.len() == count || !refused.is_empty() {
            refused.append(&mut blocked);
        }
        waiting.extend(blocked.into_iter().map(|(step, _)| step));
        cluster.advance(if waiting.is_empty() { AFTERMATH } else { ROUND }).await.map_err(broken)?;
    }
    let refused = refused.iter().map(|(step, error)| {
        record! { "namespace": &step.target.namespace, "object": step.target.title(), "why": &error.message }
    });
    let answer = report(plan, &before, &Survey::of(&link, "").await?, refused.collect());
    // No rehearsal has Secrets' values, and that note names a flag of another command.
    let notes = cluster.snapshot_notes().iter().filter(|note| !note.contains("--include-secrets"));
    Ok(answer.and(record! { "notes": Doc::from_iter(notes) }))
}

async fn attempt(link: &Link<'_>, step: &Step) -> Result<()> {
    let mut step = step.clone();
    if let Action::Replace(body) = &mut step.action {
        let current = link.unredacted(&step.target.url()).await?;
        *slot(body.0.make_map(), "metadata.resourceVersion") = current.find("metadata.resourceVersion").clone();
    }
    send(link, &step, Terms::Regardless).await.map(drop)
}

fn report(plan: &Plan, before: &Survey, after: &Survey, mut refused: Vec<Doc>) -> Answer {
    let by_uid =
        |survey| HashMap::<&str, &Map>::from_iter(Survey::all(survey, "Pod").iter().map(|pod| (pod.uid(), pod)));
    let (old_pods, new_pods) = (by_uid(before), by_uid(after));
    let is_live =
        |pod: &&Map| matches!(pod.text("status.phase"), "Running" | "Pending") && !pod.meta().is_being_deleted();
    let is_gone = |pod: &&Map| new_pods.get(pod.uid()).is_none_or(|now| now.meta().is_being_deleted());
    let evicted = before.all("Pod").iter().filter(is_live).filter(is_gone).map(|pod| {
        record! { "namespace": pod.namespace(), "pod": pod.name(), "node": pod.text("spec.nodeName") }
    });
    let is_pending = |pod: &&Map| pod.text("status.phase") == "Pending";
    let newly_pending =
        after.all("Pod").iter().filter(is_pending).filter(|pod| !old_pods.get(pod.uid()).is_some_and(is_pending));
    let pending = Vec::from_iter(newly_pending.map(|pod| {
        let verdict = pod.condition("PodScheduled").text("message").split(" preemption:").next();
        let why = verdict.map(|it| it.trim_end_matches(',')).filter(|it| !it.is_empty());
        record! { "namespace": pod.namespace(), "pod": pod.name(), "why": why.map_or_else(|| columns::state(pod), String::from) }
    }));
    let known = HashSet::<_>::from_iter(before.findings().into_iter().map(|it| (it.cause, it.namespace, it.object)));
    let refusals =
        after.findings().into_iter().filter(|it| matches!(it.cause, Cause::QuotaExceeded | Cause::CreationRefused));
    for finding in refusals.filter(|it| !known.contains(&(it.cause, it.namespace.clone(), it.object.clone()))) {
        refused.push(record! { "namespace": finding.namespace, "object": finding.object, "why": finding.evidence });
    }
    let still_served = after.served();
    let mut unserved = Vec::from_iter(before.served().into_iter().filter(|service| !still_served.contains(service)));
    unserved.sort_unstable();
    let is_clean = pending.is_empty() && refused.is_empty() && unserved.is_empty();
    let started =
        after.all("Pod").iter().filter(|pod| !old_pods.contains_key(pod.uid()) && columns::holds(pod, "Ready"));
    Answer::of(record! { "plan": &plan.id, "clean": is_clean, "started": started.count() })
        .with("evicted", Doc::table(evicted))
        .with("pending", Doc::table(pending))
        .with("refused", Doc::table(refused))
        .with(
            "lostEndpoints",
            Doc::table(unserved.into_iter().map(|(namespace, name)| record! { "namespace": namespace, "name": name })),
        )
        .next([if is_clean { plan.confirmation() } else { format!("discard {}", plan.id) }])
}
