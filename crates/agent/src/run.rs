//! Performs one operation.

use std::time::Duration;

use crate::answer::Answer;
use crate::call::Call;
use crate::command::{Auth, Change, Command, Config, Line, Profile, Rollout};
use crate::error::{Code, Result, usage};
use crate::flags::READ_TIME;
use crate::link::Link;
use crate::plan::{Proposal, draft, manage, rehearse, store, undo};
use crate::read::{auth, orient, overview};
use crate::{change, session};

/// So that an operation which stops at the deadline by itself has time to answer.
const GRACE: Duration = Duration::from_secs(2);
const PLANNING_TIME: Duration = Duration::from_secs(60);

pub(crate) async fn answer(call: &Call, command: Option<&Command>) -> Answer {
    store::erase_expired();
    let time = match command {
        // Each of their requests and waits has its own end, and they must not be cut off between two.
        Some(
            Command::Confirm(_)
            | Command::Approve { .. }
            | Command::Session(session::background::Command::Serve { .. }),
        ) => None,
        Some(Command::Rehearse { .. }) => Some(rehearse::USUAL_TIME),
        Some(command) if command.proposes() || matches!(command, Command::Diff(_)) => Some(PLANNING_TIME),
        _ => Some(READ_TIME),
    };
    let work = Box::pin(perform(call, command));
    let outcome = match time {
        None => work.await,
        Some(time) => {
            let late = |_| Err(Code::UpstreamTimeout.says("the time ran out: raise --timeout, or ask for less"));
            tokio::time::timeout_at(call.deadline(time) + GRACE, work).await.unwrap_or_else(late)
        }
    };
    outcome.unwrap_or_else(|error| Answer::failure(call, &error))
}

async fn perform(call: &Call, command: Option<&Command>) -> Result<Answer> {
    let (proposes, flags) = (command.is_some_and(Command::proposes), &call.flags);
    if !proposes && (flags.dry_run.is_some() || flags.strict && !matches!(command, Some(Command::Confirm(_)))) {
        return Err(usage("--dry-run and --strict go with a write verb"));
    }
    let Some(command) = command else { return overview::run(&Link::open(call).await?).await };
    let link = || Link::open(call);
    match command {
        Command::Get(get) => get.run(&link().await?).await,
        Command::Describe(describe) => describe.run(&link().await?).await,
        Command::Events(events) => events.run(&link().await?).await,
        Command::Logs(logs) => logs.run(&link().await?).await,
        Command::Top(top) => top.run(&link().await?).await,
        Command::Diagnose(diagnose) => diagnose.run(&link().await?).await,
        Command::Tree(tree) => tree.run(&link().await?).await,
        Command::CanReach(question) => question.run(&link().await?).await,
        Command::Wait(wait) => wait.run(&link().await?).await,
        Command::Watch(watch) => watch.run(&link().await?).await,
        Command::Explain(explain) => explain.run(&link().await?).await,
        Command::ApiResources(resources) => resources.run(&link().await?).await,
        Command::ApiVersions => orient::api_versions(&link().await?).await,
        Command::Raw { path } => orient::raw(&link().await?, path).await,
        Command::Version => orient::version(&link().await?).await,
        Command::Rollout(Rollout::Status(status)) => status.run(&link().await?).await,
        Command::Rollout(Rollout::History(history)) => history.run(&link().await?).await,
        Command::Auth(Auth::Whoami) => auth::whoami(&link().await?).await,
        Command::Auth(Auth::CanI(question)) => question.run(&link().await?).await,
        Command::Auth(Auth::Status) => orient::status(call).await.map(Answer::of),
        Command::Confirm(confirm) => confirm.run(&link().await?).await,
        Command::Rehearse { plan } => rehearse::run(&link().await?, plan).await,
        Command::Plans => Ok(manage::list(call)),
        Command::Preview { plan } => manage::preview(plan),
        Command::Approve { plan } => manage::approve(call, plan),
        Command::Discard { plan } => manage::discard(plan),
        Command::Journal { plan } => manage::journal(call, plan.as_deref()),
        Command::Session(session) => session.run(call).await,
        Command::Contexts => orient::contexts(call),
        Command::UseContext { name } => orient::use_context(call, name.as_deref()),
        Command::Profile(Profile::List) => orient::profiles(),
        Command::Profile(Profile::Add(profile)) if !proposes => profile.write(call),
        Command::Config(Config::Path) => orient::config_path(),
        Command::Doctor => orient::doctor(call).await,
        Command::Setup(setup) => setup.run(call, &Line::grammar()),
        _ => {
            let link = link().await?;
            draft::make(&link, propose(&link, command).await?, !proposes || flags.dry_run.is_some()).await
        }
    }
}

async fn propose(link: &Link<'_>, command: &Command) -> Result<Proposal> {
    let change = match command {
        Command::Change(change) => change,
        Command::Diff(apply) => return apply.propose(link).await,
        Command::Rollout(Rollout::Restart(workloads)) => return workloads.restart(link).await,
        Command::Rollout(Rollout::Undo(rollback)) => return rollback.propose(link).await,
        Command::Rollout(Rollout::Pause(workloads)) => return workloads.set_paused(link, true).await,
        Command::Rollout(Rollout::Resume(workloads)) => return workloads.set_paused(link, false).await,
        Command::Auth(Auth::Reconcile(files)) => return change::access::reconcile(link, files).await,
        Command::Profile(Profile::Add(profile)) => return profile.propose(link).await,
        _ => return Err(usage("that is no write verb")),
    };
    match &**change {
        Change::Apply(apply) => apply.propose(link).await,
        Change::Create(create) => create.propose(link).await,
        Change::Replace(files) => files.replace(link).await,
        Change::Patch(patch) => patch.propose(link).await,
        Change::Delete(delete) => delete.propose(link).await,
        Change::Label(tag) => tag.propose(link, "metadata.labels").await,
        Change::Annotate(tag) => tag.propose(link, "metadata.annotations").await,
        Change::Set(set) => set.propose(link).await,
        Change::Scale(scale) => scale.propose(link).await,
        Change::Autoscale(autoscale) => autoscale.propose(link).await,
        Change::Expose(expose) => expose.propose(link).await,
        Change::Run(run) => run.propose(link).await,
        Change::Cordon(nodes) => nodes.set_unschedulable(link, true).await,
        Change::Uncordon(nodes) => nodes.set_unschedulable(link, false).await,
        Change::Taint(taint) => taint.propose(link).await,
        Change::Drain(drain) => drain.propose(link).await,
        Change::Evict(evict) => evict.propose(link).await,
        Change::Certificate(verdict) => verdict.propose(link).await,
        Change::Undo { plan } => undo::propose(link, plan).await,
        Change::Exec(exec) => exec.attach.propose(link, &exec.command).await,
        Change::Attach(attach) => attach.propose(link, &[]).await,
        Change::Debug(debug) => debug.propose(link).await,
        Change::Cp(copy) => copy.propose(link).await,
        Change::PortForward(forward) => forward.propose(link).await,
    }
}
