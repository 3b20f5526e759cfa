//! Old workloads had other defaults, which are written out here.

use coracle_object::{Map, Value};

use crate::manifests::Remark;
use crate::manifests::loose::{fill, get, get_mut, take, text};

/// How the API spells "no limit" for a history or a deadline.
const UNLIMITED: i32 = i32::MAX;

/// A template's labels stood in for a missing selector, and for the workload's own labels.
pub(super) fn select_by_template(workload: &mut Value) -> Result<(), Remark> {
    let is_filled = |labels: &&Value| labels.as_map().is_some_and(|labels| !labels.is_empty());
    let labels = get(workload, "spec.template.metadata.labels").filter(is_filled).cloned();
    if get(workload, "spec.selector").is_none() {
        let none = || Remark::error("spec", "apps/v1 needs a selector, and the template has no labels to make one of");
        fill(workload, "spec.selector.matchLabels", labels.clone().ok_or_else(none)?);
    }
    if let Some(labels) = labels {
        if get(workload, "metadata.labels").and_then(Value::as_map).is_some_and(Map::is_empty) {
            take(workload, "metadata.labels");
        }
        fill(workload, "metadata.labels", labels);
    }
    Ok(())
}

pub(super) fn extensions_deployment(deployment: &mut Value) -> Result<(), Remark> {
    if matches!(text(deployment, "spec.strategy.type"), "" | "RollingUpdate") {
        fill(deployment, "spec.strategy.rollingUpdate.maxSurge", 1);
        fill(deployment, "spec.strategy.rollingUpdate.maxUnavailable", 1);
    }
    fill(deployment, "spec.revisionHistoryLimit", UNLIMITED);
    fill(deployment, "spec.progressDeadlineSeconds", UNLIMITED);
    apps_deployment(deployment)
}

pub(super) fn apps_deployment(deployment: &mut Value) -> Result<(), Remark> {
    fill(deployment, "spec.revisionHistoryLimit", 2);
    if let Some(rollback) = take(deployment, "spec.rollbackTo") {
        annotate(deployment, "deprecated.deployment.rollback.to", get(&rollback, "revision").unwrap_or(&0.into()));
    }
    select_by_template(deployment)
}

pub(super) fn daemon_set(set: &mut Value) -> Result<(), Remark> {
    if let Some(generation) = take(set, "spec.templateGeneration") {
        annotate(set, "deprecated.daemonset.template.generation", &generation);
    }
    stateful_set(set)
}

pub(super) fn stateful_set(set: &mut Value) -> Result<(), Remark> {
    fill(set, "spec.updateStrategy.type", "OnDelete");
    select_by_template(set)
}

pub(super) fn cron_job(schedule: &mut Value) -> Result<(), Remark> {
    fill(schedule, "spec.successfulJobsHistoryLimit", UNLIMITED);
    fill(schedule, "spec.failedJobsHistoryLimit", UNLIMITED);
    Ok(())
}

/// Two fields live on as annotations, which controllers still read.
fn annotate(workload: &mut Value, key: &str, number: &Value) {
    fill(workload, "metadata.annotations", Map::new());
    if let Some(Value::Map(annotations)) = get_mut(workload, "metadata.annotations") {
        annotations.insert(key, number.to_string());
    }
}
