//! What the agent shows when it is given no command.

use crate::answer::{Answer, Doc, record};
use crate::call::within;
use crate::diagnose::Survey;
use crate::error::Result;
use crate::link::Link;
use crate::loose::Loose;
use crate::plan::store;
use crate::read::columns::{holds, is_unhealthy};

const WORST: usize = 3;

pub(crate) async fn run(link: &Link<'_>) -> Result<Answer> {
    let version = link.unredacted("/version").await?;
    let user = link.user().await.unwrap_or_default();
    let mut namespace = if link.call.flags.namespace.is_some() { link.namespace.as_str() } else { "" };
    let mut survey = Survey::of(link, namespace).await?;
    if namespace.is_empty() && !survey.has("Pod") {
        namespace = &link.namespace;
        survey = Survey::of(link, namespace).await?;
    }
    let share = |kind: &str, is_well: &dyn Fn(&coracle_object::Map) -> bool, word: &str| {
        let all = survey.all(kind);
        survey.has(kind).then(|| format!("{}/{} {word}", all.iter().filter(|it| is_well(it)).count(), all.len()))
    };
    let findings = survey.findings();
    let worst = findings.iter().take(WORST).map(|finding| {
        record! { "namespace": &finding.namespace, "object": &finding.object, "cause": finding.cause.to_string() }
    });
    let plans = store::pending(&link.login.cluster_digest());
    let scope = if namespace.is_empty() { " -A".to_owned() } else { within(namespace) };
    let next = [
        (!findings.is_empty()).then(|| format!("diagnose{scope}")),
        (plans > 0).then(|| "plans".to_owned()),
        Some("help".to_owned()),
    ];
    let answer = Answer::of(record! {
        "tool": "coracle agent reads any Kubernetes cluster with kubectl's verbs and plans its writes",
        "cluster": format!("{} {}", link.login.context, version.text("gitVersion")),
        "user": user.text("username"),
        "namespace": &link.namespace,
        "mode": link.access().mode(),
        "nodes": share("Node", &|node| holds(node, "Ready"), "ready"),
        "pods": share("Pod", &|pod| !is_unhealthy(pod), "healthy"),
        "deployments": share("Deployment", &|it| !is_unhealthy(it), "healthy"),
        "problems": findings.len(),
        "worst": Doc::table(worst),
        "unchecked": Some(survey.skipped.len()).filter(|count| *count > 0).map(|count| format!("{count} types")),
        "pendingPlans": Some(plans).filter(|count| *count > 0),
    });
    Ok(answer.next(next.into_iter().flatten()))
}
