//! `exec`, `attach`, `cp` and `port-forward`. Each is the one step of a plan, and has an end in time and in size.

pub mod archive;
pub(crate) mod background;
pub(crate) mod copy;
pub(crate) mod debug;
pub(crate) mod exec;
pub(crate) mod forward;
mod report;
mod terminal;

use std::time::Duration;

use coracle_object::Map;
use k8s_openapi::api::core::v1::Pod;
pub(crate) use report::Report;
use serde::{Deserialize, Serialize};

use crate::access::Grant;
use crate::call::Call;
use crate::disk;
use crate::error::{Code, Result, at_file, usage};
use crate::flags::bounded_duration;
use crate::link::{Link, Targets};
use crate::loose::Loose;
use crate::plan::{Action, Plan, Proposal, Step};
use crate::read::logs::main_container;
use crate::redact::Redactor;

const TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Span {
    /// End the session after this long, up to 30m
    #[arg(long, default_value = "5m", value_parser = bounded_duration)]
    duration: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Session {
    container: String,
    duration: Duration,
    work: Work,
}

#[derive(Clone, Serialize, Deserialize)]
enum Work {
    Process(exec::Process),
    Copy(copy::Transfer),
    Forward(Vec<forward::Port>),
}

/// The pod that a word names, or the readiest of a workload's, and the object that it named.
async fn pod_called(link: &Link<'_>, word: &str) -> Result<(Map, Map)> {
    let (_, object) = Targets::named(word, "pods").one_unredacted(link).await?;
    Ok((link.pods_of(&object).await?.swap_remove(0), object))
}

async fn propose(link: &Link<'_>, pod: &Map, container: Option<&str>, span: &Span, work: Work) -> Result<Proposal> {
    let container = container.map_or_else(|| main_container(pod), String::from);
    if !coracle_api::core::v1::Pod::of(pod).spec().all_containers().any(|it| *it.name() == container) {
        return Err(usage(format_args!("{} has no container {container:?}", pod.title())));
    }
    let session = Session { container, duration: span.duration, work };
    Ok(Step::on(&link.kind("pods").await?, pod, Action::Session(session)).into())
}

impl Session {
    pub(crate) fn verb(&self) -> &'static str {
        match &self.work {
            Work::Process(process) if process.command.is_empty() => "attach",
            Work::Process(_) => "exec",
            Work::Copy(_) => "copy",
            Work::Forward(_) => "forward",
        }
    }

    pub(crate) fn grants(&self) -> Vec<Grant> {
        match &self.work {
            // What a terminal shows cannot be redacted.
            Work::Process(process) if process.has_terminal => vec![Grant::Exec, Grant::RevealSecret],
            Work::Process(_) => vec![Grant::Exec],
            Work::Copy(_) => vec![Grant::Copy],
            Work::Forward(_) => vec![Grant::Forward],
        }
    }

    pub(crate) fn enters_container(&self) -> bool {
        !matches!(self.work, Work::Forward(_))
    }

    pub(crate) fn detail(&self, redactor: &Redactor) -> String {
        match &self.work {
            Work::Process(process) => format!("in {} {}", self.container, process.detail(redactor)),
            Work::Copy(transfer) => format!("in {} {}", self.container, transfer.detail()),
            Work::Forward(ports) => format!("ports {}", itertools::join(ports.iter().map(|port| port.remote), " ")),
        }
    }

    /// What must hold on this machine before the plan is claimed.
    pub(crate) fn check(&self, call: &Call) -> Result<()> {
        match &self.work {
            Work::Process(process) if process.has_terminal => call.require_terminal("a session with -t"),
            Work::Copy(transfer) => transfer.check(),
            _ => Ok(()),
        }
    }

    pub(crate) async fn start(&self, link: &Link<'_>, plan: &Plan, pod: &Map) -> Result<()> {
        match &self.work {
            Work::Process(exec::Process { is_in_background: true, .. }) | Work::Forward(_) => {
                background::spawn(link.call, plan).await
            }
            _ => self.run(link, plan, pod).await,
        }
    }

    /// Keeps the plan's report up to date, until the work ends, the time is up, or someone cancels.
    async fn run(&self, link: &Link<'_>, plan: &Plan, pod: &Map) -> Result<()> {
        let _lock = plan.lock(report::LOCK)?.ok_or_else(|| Code::RequestClaimed.says("the session is running"))?;
        link.learn_secrets_of([pod]).await?;
        let claim = plan.file("served")?;
        disk::write_new(&claim, b"").map_err(at_file(&claim))?;
        let (pods, live) =
            (kube::Api::<Pod>::namespaced(link.client.clone(), pod.namespace()), report::Live::default());
        let place = Place { pods: &pods, pod: pod.name(), container: &self.container };
        let work = async {
            match &self.work {
                Work::Process(process) => process.run(place, &live).await,
                Work::Copy(transfer) => transfer.run(place, &live).await,
                Work::Forward(ports) => forward::run(place, ports, &live).await,
            }
        };
        let until_cancelled = async {
            while !plan.has(report::CANCEL) {
                live.publish(plan, &link.call.redactor, None)?;
                tokio::time::sleep(TICK).await;
            }
            Err(Code::Cancelled.says("the session was cancelled"))
        };
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            outcome = until_cancelled => outcome,
            () = tokio::time::sleep(self.duration) => Err(Code::UpstreamTimeout.says("the session's time ran out")),
        };
        live.publish(plan, &link.call.redactor, Some(&outcome))
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    pods: &'a kube::Api<Pod>,
    pod: &'a str,
    container: &'a str,
}
