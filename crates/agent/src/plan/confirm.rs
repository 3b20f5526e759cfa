//! `confirm`: carries a plan out at most once.
//!
//! A plan is claimed before its first write, and each write is announced in the journal before it is sent. Whoever
//! finds a claim sends nothing, and only looks at the cluster to learn what became of an announced write.

use std::collections::VecDeque;
use std::time::Duration;

use coracle_object::Map;
use tokio::time::Instant;

use super::journal::{Entry, State};
use super::send::{Terms, send};
use super::step::{essence, seal};
use super::{Action, Plan, Step, Target, draft, manage, settle, store};
use crate::answer::{Answer, record};
use crate::change::token;
use crate::error::{Code, Error, Result, at_file};
use crate::link::Link;
use crate::loose::Loose;
use crate::{disk, session};

const USUAL_TIME: Duration = Duration::from_secs(300);
/// For a write that the server refused because the target's status had just changed, or because its kind is too new.
const ATTEMPTS: u32 = 8;
const PAUSE_FOR_BUDGETS: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Confirm {
    /// The plan's id
    pub(crate) plan: String,
    /// The digest that came with the plan
    #[arg(long)]
    pub(crate) digest: String,
    /// Then wait, until --timeout [default: 5m], for rollouts, pods and deletions to end
    #[arg(long)]
    wait: bool,
}

impl Confirm {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let plan = store::load(&self.plan)?;
        if self.digest != plan.digest {
            return Err(Code::PreviewMismatch
                .says("that is not this plan's digest")
                .fixed_by(format!("preview {}", plan.id)));
        }
        let busy =
            || Code::RequestClaimed.says("the plan is being carried out now").fixed_by(format!("journal {}", plan.id));
        let lock = plan.lock("lock")?.ok_or_else(busy)?;
        plan.principal.require(link).await?;
        let (deadline, is_replay) = (link.call.deadline(USUAL_TIME), plan.has("claim"));
        if is_replay {
            reconcile(link, &plan).await?;
        } else {
            let steps = check(link, &plan).await?;
            let claim = plan.file("claim")?;
            disk::write_new(&claim, b"").map_err(at_file(&claim))?;
            Run { link: &link.for_plan(plan.grants.iter().copied()), plan: &plan, deadline }.all(&steps).await?;
        }
        drop(lock);
        let unsettled = if self.wait { Some(settle::wait(link, &plan, deadline).await?) } else { None };
        let has_failed = plan.state() != "complete" || unsettled.as_ref().is_some_and(|left| !left.is_empty());
        let answer = manage::outcome(&plan).failing_if(has_failed).and(record! {
            "replayed": is_replay.then_some(true),
            "settled": unsettled.as_ref().map(Vec::is_empty),
            "unsettled": unsettled,
        });
        Ok(session::Report::of(&plan).into_iter().fold(answer, |answer, report| report.added_to(answer, &plan, 0)))
    }
}

/// All that can refuse a plan while it can still be confirmed another time.
async fn check(link: &Link<'_>, plan: &Plan) -> Result<Vec<Step>> {
    let steps = plan.steps(&link.call.redactor)?;
    plan.grants.iter().try_for_each(|grant| link.access().require(*grant))?;
    if plan.needs_approval(&link.call.redactor) {
        let why = format!("a person must approve this plan at a terminal: {}", plan.risks.join("; "));
        return Err(Code::ApprovalRequired.says(why).fixed_by(format!("approve {}", plan.id)));
    }
    for tenants in &plan.tenants {
        tenants.require_no_newcomer(link).await?;
    }
    draft::learn_secrets(link, &steps).await?;
    for step in &steps {
        compare(link, plan, step, link.unredacted_if_any(&step.target.url()).await?.as_ref())?;
        match &step.action {
            Action::Session(session) => session.check(link.call)?,
            Action::Token { file, .. } => token::check_destination(file)?,
            _ => {}
        }
    }
    Ok(steps)
}

fn compare(link: &Link<'_>, plan: &Plan, step: &Step, current: Option<&Map>) -> Result<()> {
    let (title, is_strict) = (step.target.title(), plan.is_strict || link.is_strict);
    let stale =
        |how: &str| Err(Code::PreviewStale.says(format_args!("{title} {how} since the plan was made: make it again")));
    match (&step.target.frozen, current) {
        (None, Some(_)) if step.body().is_some() => stale("has been created"),
        (None, _) => Ok(()),
        (Some(_), None) => Err(Code::PreviewTargetAbsent.says(format_args!("{title} is gone"))),
        (Some(frozen), Some(current)) if frozen.uid != current.uid() => stale("has been replaced"),
        (Some(frozen), Some(current)) if frozen.seal != seal(&link.call.redactor, essence(current)) => {
            stale("has changed")
        }
        (Some(frozen), Some(current)) if is_strict && frozen.version != current.text("metadata.resourceVersion") => {
            stale("has been written to")
        }
        _ => Ok(()),
    }
}

struct Run<'a> {
    link: &'a Link<'a>,
    plan: &'a Plan,
    deadline: Instant,
}

impl Run<'_> {
    /// In order, up to the first failure. A drain's blocked evictions go to the back, until the deadline.
    async fn all(&self, steps: &[Step]) -> Result<()> {
        let mut queue = VecDeque::from_iter(steps.iter().enumerate().map(|(at, step)| (at, step, Instant::now())));
        while let Some((at, step, due)) = queue.pop_front() {
            tokio::time::sleep_until(due).await;
            let entry = self.one(at, step).await.unwrap_or_else(|error| failure(State::Failed, &error));
            let (state, retry) = (entry.state, Instant::now() + PAUSE_FOR_BUDGETS);
            self.plan.record(Entry { step: at, detail: self.link.call.redactor.text(&entry.detail), ..entry })?;
            match step.action {
                Action::Evict { is_patient: true, .. } if state == State::Blocked => {
                    queue.extend((retry < self.deadline).then_some((at, step, retry)));
                }
                _ if !state.took_effect() => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// An error means that nothing was changed.
    async fn one(&self, at: usize, step: &Step) -> Result<Entry> {
        let (link, target, mut attempt) = (self.link, &step.target, 0);
        loop {
            attempt += 1;
            let current = link.unredacted_if_any(&target.url()).await?;
            if let Some(state) = removal_state(target, current.as_ref())
                && (state == State::Done || !matches!(step.action, Action::Delete { grace_seconds: Some(_), .. }))
            {
                return Ok(Entry { state, detail: "it was already leaving".into(), ..Entry::default() });
            }
            compare(link, self.plan, step, current.as_ref())?;
            let [before, after] = step
                .images()
                .map(|it| it.filter(|_| attempt == 1).map(|it| link.call.redactor.for_keeping(it.clone())));
            self.plan.record(Entry { step: at, state: State::Uncertain, before, after, ..Entry::default() })?;
            if let Action::Session(session) = &step.action {
                session.start(link, self.plan, current.as_ref().unwrap_or(Map::empty())).await?;
                return Ok(Entry { state: State::Done, ..Entry::default() });
            }
            let error = match send(link, step, Terms::IfStill(current.as_ref())).await {
                Ok(reply) => return Ok(self.accepted(step, &reply.unredacted).await),
                Err(error) => error,
            };
            let is_early = step.body().is_some() && !target.kind.is_built_in() && current.is_none();
            match error.status {
                Some(429) if target.verb == "evict" => return Ok(failure(State::Blocked, &error)),
                Some(409) if current.is_some() && attempt < ATTEMPTS => {}
                Some(404) if is_early && attempt < ATTEMPTS => {
                    tokio::time::sleep(Duration::from_millis(100) * attempt).await
                }
                Some(400..500) => return Err(error),
                None if matches!(error.code, Code::ReadOnly | Code::CapabilityUnavailable) => return Err(error),
                _ => return Ok(failure(State::Uncertain, &error)),
            }
        }
    }

    async fn accepted(&self, step: &Step, reply: &Map) -> Entry {
        let done = Entry { state: State::Done, ..Entry::default() };
        match &step.action {
            Action::Token { file, profile, .. } => match token::deliver(self.link, reply, file, profile.as_ref()) {
                Ok(detail) => Entry { detail, ..done },
                Err(error) => failure(State::Failed, &error.about("the token was issued, and is lost")),
            },
            _ if step.target.is_removal() => {
                let current = self.link.unredacted_if_any(&step.target.url()).await;
                let state = current.ok().and_then(|current| removal_state(&step.target, current.as_ref()));
                Entry { state: state.unwrap_or(State::Pending), ..done }
            }
            _ => Entry { uid: Some(reply.uid().into()), ..done },
        }
    }
}

fn failure(state: State, error: &Error) -> Entry {
    Entry { state, detail: format!("{}: {}", error.code, error.message), ..Entry::default() }
}

/// `None` unless the step removes an object, and that is gone or going.
fn removal_state(target: &Target, current: Option<&Map>) -> Option<State> {
    let uid = &target.frozen.as_ref().filter(|_| target.is_removal())?.uid;
    match current.filter(|current| current.uid() == uid) {
        None => Some(State::Done),
        Some(current) => current.meta().is_being_deleted().then_some(State::Pending),
    }
}

/// Settles what the journal left open, by reading alone.
async fn reconcile(link: &Link<'_>, plan: &Plan) -> Result<()> {
    for (step, (target, last)) in plan.targets.iter().zip(plan.outcomes()).enumerate() {
        if !matches!(last.state, State::Uncertain | State::Pending) {
            continue;
        }
        let url = if target.subresource == "scale" { target.subresource_url() } else { target.url() };
        let current = link.unredacted_if_any(&url).await?;
        let is_as_planned = |current: &&Map| match &target.frozen {
            None => target.expected.is_some(),
            Some(_) => target.expected == Some(seal(&link.call.redactor, target.substance(current))),
        };
        let made = current.as_ref().filter(is_as_planned);
        let state = removal_state(target, current.as_ref()).or(made.map(|_| State::Done));
        if let Some(state) = state.filter(|state| *state != last.state) {
            let (uid, detail) = (made.map(|it| it.uid().into()), "as the cluster shows now".into());
            plan.record(Entry { step, state, uid, detail, ..Entry::default() })?;
        }
    }
    Ok(())
}
