//! Sessions that outlast their command. Each is a process of its own, which others reach only through the plan's files.

use std::process::Stdio;
use std::time::Duration;

use super::report::{CANCEL, Report};
use super::{TICK, report};
use crate::answer::{Answer, Doc, record};
use crate::call::Call;
use crate::disk;
use crate::error::{Code, Result};
use crate::link::Link;
use crate::loose::Loose;
use crate::plan::journal::State;
use crate::plan::{Action, Plan, Step, store};

const MAX_RUNNING: usize = 16;
const STARTING_TIME: Duration = Duration::from_secs(45);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the sessions
    List,
    /// Show a session's state and what it has printed
    Output {
        /// The id of the plan that began the session
        plan: String,
        /// Leave out this many lines
        #[arg(long, value_name = "LINES", default_value_t = 0)]
        from: u32,
    },
    /// End a session
    Cancel {
        /// The id of the plan that began the session
        plan: String,
    },
    #[command(hide = true)]
    Serve {
        /// The session's plan
        plan: String,
    },
}

fn all() -> impl Iterator<Item = (Report, Plan)> {
    store::all().into_iter().filter_map(|plan| Some((Report::of(&plan)?, plan)))
}

fn find(id: &str) -> Result<(Report, Plan)> {
    let plan = store::load(id)?;
    let missing = || Code::RequestNotFound.says("that plan has started no session").fixed_by("session list");
    Ok((Report::of(&plan).ok_or_else(missing)?, plan))
}

impl Command {
    pub(crate) async fn run(&self, call: &Call) -> Result<Answer> {
        match self {
            Self::List => {
                let rows = all().map(|(report, plan)| {
                    record! { "plan": &plan.id, "target": plan.summary(), "state": report.state, "exitCode": report.exit_code.map(i32::from) }
                });
                Ok(Answer::default().with("sessions", Doc::table(rows)))
            }
            Self::Output { plan, from } => {
                find(plan).map(|(report, plan)| report.added_to(Answer::default(), &plan, *from as usize))
            }
            Self::Cancel { plan } => {
                disk::write(&find(plan)?.1.file(CANCEL)?, b"")?;
                while find(plan)?.0.is_running() {
                    tokio::time::sleep(TICK / 2).await;
                }
                Ok(Answer::of(record! { "plan": plan, "session": find(plan)?.0.state }))
            }
            Self::Serve { plan } => {
                serve(&Link::open(call).await?, &store::load(plan)?).await.map(|()| Answer::default())
            }
        }
    }
}

/// Returns once the session has something to report.
pub(super) async fn spawn(call: &Call, plan: &Plan) -> Result<()> {
    if store::all().iter().filter(|plan| plan.is_locked(report::LOCK)).count() >= MAX_RUNNING {
        return Err(Code::SelectionLimit
            .says(format_args!("{MAX_RUNNING} sessions are running"))
            .fixed_by("session list"));
    }
    let failure =
        |cause: &dyn std::fmt::Display| Code::LocalFailure.says(format_args!("the session did not start: {cause}"));
    let mut command = tokio::process::Command::new(std::env::current_exe().map_err(|cause| failure(&cause))?);
    command.arg("agent").args(call.flags.scope()).args(["session", "serve", &plan.id]).process_group(0);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|cause| failure(&cause))?;
    let started = async {
        while child.try_wait().is_ok_and(|exit| exit.is_none())
            && !Report::of(plan).is_some_and(|report| report.has_begun())
        {
            tokio::time::sleep(TICK / 5).await;
        }
    };
    let is_late = tokio::time::timeout(STARTING_TIME, started).await.is_err();
    if is_late {
        disk::write(&plan.file(CANCEL)?, b"")?;
    } else if Report::of(plan).is_none() {
        let said = child.wait_with_output().await.map_err(|cause| failure(&cause))?.stdout;
        return Err(failure(&String::from_utf8_lossy(&said)));
    }
    Ok(())
}

/// It runs only what `confirm` has just announced, and only once.
async fn serve(link: &Link<'_>, plan: &Plan) -> Result<()> {
    let is_announced = plan.is_locked("lock") && plan.outcomes().iter().all(|entry| entry.state == State::Uncertain);
    let steps = plan.steps(&link.call.redactor)?;
    let ([Step { action: Action::Session(session), target, .. }], true) = (&steps[..], is_announced) else {
        return Err(Code::ReadOnly.says("only confirm starts a session").fixed_by(plan.confirmation()));
    };
    plan.principal.require(link).await?;
    let pod = link.unredacted(&target.url()).await?;
    if target.frozen.as_ref().is_none_or(|frozen| frozen.uid != pod.uid()) {
        return Err(Code::PreviewStale.says("the pod has been replaced"));
    }

    session.run(&link.for_plan(plan.grants.iter().copied()), plan, &pod).await
}
