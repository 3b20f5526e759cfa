//! `diagnose`: rules that turn a survey of the cluster into causes, each with its evidence and a next command.

mod cluster;
mod pods;
mod services;
mod survey;
mod workloads;

use std::collections::HashSet;
use std::fmt::{self, Display};

use coracle_object::Map;
use itertools::Itertools;
pub(crate) use services::is_ready_endpoint;
pub(crate) use survey::{Survey, unless_refused};

use crate::answer::{Answer, Doc, record};
use crate::call::address;
use crate::error::Result;
use crate::link::{Link, Targets};
use crate::loose::Loose;

/// The worst first, and a cause before what it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cause {
    NodeNotReady,
    DeadWebhook,
    ApiUnavailable,
    OutOfMemory,
    CrashLoop,
    ImagePull,
    MissingSecret,
    MissingConfigMap,
    CannotStart,
    UnboundClaim,
    Unschedulable,
    QuotaExceeded,
    CreationRefused,
    ProbeFailing,
    NoEndpoints,
    StuckRollout,
    JobFailed,
    PodFailed,
    NodePressure,
    StuckFinalizer,
    BlockingBudget,
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub(crate) struct Finding {
    pub(crate) cause: Cause,
    pub(crate) namespace: String,
    pub(crate) object: String,
    pub(crate) evidence: String,
    uid: String,
    /// Findings with one cause and one controller are shown as one.
    controller: String,
    next: String,
    others: usize,
}

impl Cause {
    fn of(self, object: &Map, evidence: impl Display) -> Finding {
        Finding {
            cause: self,
            namespace: object.namespace().into(),
            object: object.title(),
            evidence: evidence.to_string().trim().into(),
            uid: object.uid().into(),
            controller: object.meta().controller().map_or(object.uid(), |owner| *owner.uid()).into(),
            next: format!("describe {}", address(object)),
            others: 0,
        }
    }
}

impl Finding {
    fn then(self, next: String) -> Self {
        Self { next, ..self }
    }
}

impl Survey {
    fn each_finding(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.all("Pod").iter().filter_map(|pod| pods::examine(self, pod)));
        let of_services = services::examine(self, &findings);
        findings.extend(of_services.into_iter().chain(workloads::examine(self)).chain(cluster::examine(self)));
        findings
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        folded(self.each_finding())
    }
}

fn folded(findings: Vec<Finding>) -> Vec<Finding> {
    let groups = findings.into_iter().into_group_map_by(|finding| (finding.cause, finding.controller.clone()));
    let firsts = groups.into_values().map(|mut group| Finding { others: group.len() - 1, ..group.swap_remove(0) });
    firsts.sorted_by(|a, b| (a.cause, &a.namespace, &a.object).cmp(&(b.cause, &b.namespace, &b.object))).collect()
}

#[derive(clap::Args)]
pub(crate) struct Diagnose {
    /// An object, for it and all that it rests on [default: the namespace, nodes and webhooks]
    #[arg(value_name = "TYPE/NAME", num_args = 0..=2)]
    target: Vec<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "target")]
    all_namespaces: bool,
}

impl Diagnose {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let target = match &self.target[..] {
            [] => None,
            [word] => Some(Targets::named(word, "pods").one(link).await?),
            words => Some(Targets::of(words).one(link).await?),
        };
        let (namespace, target) = match target {
            Some(target) if target.kind() == "Namespace" => (target.name().to_owned(), None),
            Some(target) => (target.namespace().to_owned(), Some(target)),
            None => (if self.all_namespaces { String::new() } else { link.namespace.clone() }, None),
        };
        let mut survey = Survey::of(link, &namespace).await?;
        match &target {
            Some(target) => survey.include(target),
            None => survey.add_other_kinds(link, &namespace).await?,
        }
        let mut findings = survey.each_finding();
        if let Some(target) = &target {
            let related = survey.related_to(target);
            findings.retain(|finding| related.contains(finding.uid.as_str()));
        }
        let findings = folded(findings);
        let sick = HashSet::<&str>::from_iter(findings.iter().map(|finding| finding.uid.as_str()));
        let pods = survey.all("Pod").iter().filter(|pod| sick.contains(pod.uid()));
        link.learn_secrets_behind(pods.chain(sick.iter().flat_map(|uid| survey.warnings(uid)))).await?;

        let rows = findings.iter().map(|finding| {
            record! {
                "cause": finding.cause.to_string(),
                "namespace": Some(&finding.namespace).filter(|_| namespace.is_empty()),
                "object": if finding.others == 0 { finding.object.clone() } else { format!("{} +{}", finding.object, finding.others) },
                "evidence": &finding.evidence,
                "next": link.call.hint(&finding.next),
            }
        });
        let scope = if namespace.is_empty() { "all namespaces".to_owned() } else { format!("namespace {namespace}") };
        let searched = findings.is_empty().then(|| target.map_or(scope, |target| target.title()));
        let answer = Answer::default().with("problems", Doc::table(rows));
        Ok(answer.and(record! { "searched": searched, "skipped": survey.skipped.clone() }))
    }
}
