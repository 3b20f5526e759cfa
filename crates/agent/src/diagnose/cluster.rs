//! Faults that reach beyond one workload: nodes, webhooks, aggregated APIs, and deletions that do not end.

use coracle_object::Map;
use itertools::Itertools;

use super::services::leads_somewhere;
use super::{Cause, Finding, Survey};
use crate::call::within;
use crate::loose::Loose;
use crate::read::columns::holds;

/// Kubernetes' own finalizers are part of any deletion, and count only after this long.
const PATIENCE_SECONDS: i64 = 60;

pub(super) fn examine(survey: &Survey) -> Vec<Finding> {
    let mut findings = Vec::from_iter(survey.all("Node").iter().filter_map(node));
    for (configuration, webhook) in survey.webhooks().filter(|(_, webhook)| webhook.text("failurePolicy") != "Ignore") {
        let service = service_of(webhook);
        if survey.webhook_slices.get(&service).is_some_and(|slices| !slices.iter().any(leads_somewhere)) {
            let (name, (namespace, service)) = (webhook.text("name"), service);
            let evidence =
                format!("{name} fails the writes it matches, as Service {namespace}/{service} has no ready endpoint");
            let next = format!("diagnose{}", within(&namespace));
            findings.push(Cause::DeadWebhook.of(configuration, evidence).then(next));
        }
    }
    for api in survey.all("APIService").iter().filter(|api| api.condition("Available").text("status") == "False") {
        findings.push(Cause::ApiUnavailable.of(api, api.condition("Available").text("message")));
    }
    findings.extend(survey.everything().filter_map(|object| finalizers(survey, object)));
    findings
}

pub(super) fn service_of(webhook: &Map) -> (String, String) {
    let service = webhook.find("clientConfig.service");
    (service.text("namespace").into(), service.text("name").into())
}

fn node(node: &Map) -> Option<Finding> {
    if !holds(node, "Ready") {
        let [reason, message] = ["reason", "message"].map(|key| node.condition("Ready").text(key));
        let evidence = if reason.is_empty() { "it has never reported".into() } else { format!("{reason}. {message}") };
        return Some(Cause::NodeNotReady.of(node, evidence));
    }
    let pressure = ["MemoryPressure", "DiskPressure", "PIDPressure"].into_iter().find(|it| holds(node, it))?;
    Some(Cause::NodePressure.of(node, format_args!("{pressure}. {}", node.condition(pressure).text("message"))))
}

fn finalizers(survey: &Survey, object: &Map) -> Option<Finding> {
    let waited = survey.seconds_since(Some(object.meta().deletion_timestamp().get()?));
    let is_routine = |name: &str| !name.contains('/') || name.contains("kubernetes.io/") || name.contains("k8s.io/");
    let holding =
        object.texts("metadata.finalizers").filter(|name| waited > PATIENCE_SECONDS || !is_routine(name)).join(" ");
    let inside = object.condition("NamespaceFinalizersRemaining");
    match holding.as_str() {
        "" if inside.text("status") == "True" && waited > PATIENCE_SECONDS => {
            Some(Cause::StuckFinalizer.of(object, inside.text("message")))
        }
        "" => None,
        _ => Some(Cause::StuckFinalizer.of(object, format_args!("its deletion waits for {holding}"))),
    }
}
