//! `plans`, `preview`, `approve`, `discard` and `journal`. None asks the cluster.

use std::io::Write;

use coracle_kinds::table::duration;

use super::journal::State;
use super::{Plan, store};
use crate::answer::{Answer, Doc, record, toon};
use crate::call::{Call, safe, within};
use crate::error::{Code, Result};
use crate::loose::Loose;

const JOURNAL_ROWS: usize = 50;

pub(super) fn shown(plan: &Plan) -> Answer {
    let is_open = plan.state() == "prepared";
    let heading = record! {
        "plan": &plan.id,
        "digest": &plan.digest,
        "state": (!is_open).then(|| plan.state()),
        "expiresIn": is_open.then(|| format!("{}m", (plan.seconds_left() + 59) / 60)),
        "needsPerson": (!plan.risks.is_empty()).then_some(true),
    };
    let moves_pods = plan.targets.iter().any(|target| target.is_removal()) || !plan.risks.is_empty();
    let next = [
        moves_pods.then(|| format!("rehearse {}", plan.id)),
        (!plan.risks.is_empty()).then(|| format!("approve {}", plan.id)),
        Some(plan.confirmation()),
    ];
    Answer::of(heading.and(plan.preview.clone())).next(next.into_iter().flatten().filter(|_| is_open))
}

pub(crate) fn preview(id: &str) -> Result<Answer> {
    Ok(shown(&store::load(id)?))
}

fn age(plan: &Plan) -> String {
    duration(coracle_clock::wall_time().as_second().saturating_sub(plan.created))
}

pub(crate) fn list(call: &Call) -> Answer {
    let open = store::all().into_iter().filter(|plan| plan.is_live() && !plan.has("claim"));
    let rows = open.map(|plan| {
        let needs_person = plan.needs_approval(&call.redactor).then_some(true);
        record! { "plan": &plan.id, "age": age(&plan), "target": plan.summary(), "needsPerson": needs_person }
    });
    Answer::default().with("plans", Doc::table(rows))
}

pub(crate) fn discard(id: &str) -> Result<Answer> {
    let plan = store::load(id)?;
    let used = || {
        Code::RequestClaimed.says("it has been confirmed, and its journal stays").fixed_by(format!("undo {}", plan.id))
    };
    let _lock = plan.lock("lock")?.filter(|_| !plan.has("claim")).ok_or_else(used)?;
    plan.remove()?;
    Ok(Answer::of(record! { "plan": id, "state": "discarded" }))
}

/// What a person is to judge. It was redacted when the plan was made.
pub(crate) fn question(plan: &Plan) -> String {
    let heading = record! { "cluster": &plan.principal.server, "user": plan.principal.user.clone() };
    crate::redact::without_controls(&toon::encode(&heading.and(plan.preview.clone()))).into_owned()
}

pub(crate) fn approve(call: &Call, id: &str) -> Result<Answer> {
    let plan = store::load(id)?;
    plan.steps(&call.redactor)?;
    call.require_terminal("approve").map_err(|error| error.fixed_by(format!("preview {id}")))?;
    let _ = write!(std::io::stderr(), "{}\n\nTo approve this, type {id}: ", question(&plan));
    if std::io::stdin().lines().next().and_then(|line| line.ok()).is_none_or(|typed| typed.trim() != id) {
        return Err(Code::Cancelled.says("it was not approved").fixed_by(format!("discard {id}")));
    }
    plan.approve(&call.redactor)?;
    Ok(Answer::of(record! { "plan": id, "approved": true }).next([plan.confirmation()]))
}

pub(super) fn outcome(plan: &Plan) -> Answer {
    let outcomes = plan.outcomes();
    let rows = plan.targets.iter().zip(&outcomes).map(|(target, entry)| {
        record! { "action": &target.verb, "target": target.title(), "state": entry.state.to_string(), "detail": &entry.detail }
    });
    let open = plan.targets.iter().zip(&outcomes).find(|(_, entry)| !entry.state.took_effect());
    let next = open.map(|(target, entry)| {
        let verb = if entry.state == State::Blocked {
            "get pdb".to_owned()
        } else {
            format!("get {}/{}", safe(&target.kind.full_name()), safe(&target.name))
        };
        verb + &within(&target.namespace)
    });
    let note = open.map(|_| "no step of this plan will be sent again; make a new plan for what is left");
    Answer::of(record! { "plan": &plan.id, "state": plan.state(), "steps": Doc::table(rows), "note": note }).next(next)
}

pub(crate) fn journal(call: &Call, id: Option<&str>) -> Result<Answer> {
    if let Some(id) = id {
        let plan = store::load(id)?;
        let outcomes = plan.outcomes();
        let images = outcomes.iter().filter_map(|entry| entry.before.as_ref()).filter(|_| call.flags.full);
        let about = record! {
            "cluster": &plan.principal.server,
            "user": plan.principal.user.clone(),
            "time": outcomes.iter().map(|entry| &entry.time).max(),
            "diff": plan.preview.get("diff").cloned(),
            "before": Doc::from_iter(images.map(|image| Doc::from(&call.redactor.object(image.root().clone())))),
        };
        return Ok(outcome(&plan).and(about));
    }
    let confirmed = Vec::from_iter(store::all().into_iter().filter(|plan| plan.has("claim")));
    let most = if call.flags.full { usize::MAX } else { JOURNAL_ROWS };
    let rows = confirmed.iter().take(most).map(|plan| {
        record! { "plan": &plan.id, "age": age(plan), "state": plan.state(), "target": plan.summary() }
    });
    let older = (confirmed.len() > most).then(|| format!("{} older ones; add --full for them", confirmed.len() - most));
    Ok(Answer::default().with("journal", Doc::table(rows)).and(record! { "more": older }))
}
