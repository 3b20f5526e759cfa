//! Tries a proposal in a dry run, and makes a plan of it.

use std::collections::BTreeSet;

use coracle_object::{Map, Value};
use itertools::Itertools;

use super::consequences::Foresight;
use super::send::{Terms, send};
use super::step::{Frozen, essence, seal};
use super::{Action, MAX_STEPS, Plan, Principal, Proposal, Step, diff, manage, risks, store};
use crate::access::Grant;
use crate::answer::{Answer, Doc, record};
use crate::call::{safe, within};
use crate::error::{Code, Error, Result, usage};
use crate::link::Link;
use crate::loose::Loose;
use crate::redact::Redactor;

struct Draft<'a> {
    link: &'a Link<'a>,
    /// Its steps are those that have been tried, and change something.
    proposal: Proposal,
    rows: Vec<Doc>,
    differences: Vec<Doc>,
    unchanged: Vec<String>,
    foresight: Foresight,
    has_many: bool,
}

/// With `is_only_shown`, nothing is kept, and no grant is needed.
pub(crate) async fn make(link: &Link<'_>, mut proposal: Proposal, is_only_shown: bool) -> Result<Answer> {
    let steps = std::mem::take(&mut proposal.steps);
    if steps.len() > MAX_STEPS {
        return Err(Code::SelectionLimit
            .says(format_args!("this takes {} steps, and a plan has up to {MAX_STEPS}", steps.len())));
    }
    if let Some(twice) = steps.iter().map(|step| &step.target).duplicates_by(|it| it.subresource_url()).next() {
        return Err(usage(format_args!("{} is named twice", twice.title())));
    }
    let mut grants = BTreeSet::from_iter(steps.iter().flat_map(Step::grants).chain(proposal.grants.clone()));
    let require = |grants: &BTreeSet<Grant>| {
        grants.iter().filter(|_| !is_only_shown).try_for_each(|it| link.access().require(*it))
    };
    require(&grants)?;
    learn_secrets(link, &steps).await?;
    let (has_many, foresight) = (steps.len() > 1, Foresight::default());
    let mut draft =
        Draft { link, proposal, rows: Vec::new(), differences: Vec::new(), unchanged: Vec::new(), foresight, has_many };
    for step in steps {
        draft.add(step).await?;
    }
    let Draft { proposal, rows, differences, unchanged, foresight, .. } = draft;
    let Proposal { steps, tenants, consequences, mut risks, .. } = proposal;
    risks.extend(foresight.risks);
    if steps.is_empty() {
        return Ok(Answer::of(record! { "changes": 0, "unchanged": unchanged, "consequences": consequences }));
    }
    for risk in steps.iter().flat_map(risks::of) {
        grants.extend(risk.escalates.then_some(Grant::Escalate));
        risks.push(risk.text);
    }
    require(&grants).map_err(|error| error.about(risks.join("; ")))?;
    let mut preview = record! {
        "steps": Doc::table(rows),
        "diff": Doc::table(differences),
        "unchanged": Some(unchanged.len()).filter(|count| *count > 0),
        "consequences": consequences.into_iter().unique().collect_vec(),
        "risks": risks.clone(),
    };
    if is_only_shown {
        return Ok(Answer::of(record! { "changes": steps.len() }.and(preview)));
    }
    let principal = Principal::of(link).await?;
    let binding = principal
        .user
        .is_none()
        .then_some("the server cannot say who we are, so this is bound to the login's settings");
    preview = preview.and(record! { "note": binding }).without_blanks();
    link.call.redactor.answer(&mut Default::default(), &mut preview, false);
    let (created, targets) =
        (coracle_clock::wall_time().as_second(), steps.iter().map(|step| step.target.clone()).collect());
    let (id, digest, is_strict) = (store::new_id(), String::new(), link.is_strict);
    let plan = Plan { id, digest, created, principal, grants, risks, is_strict, targets, tenants, preview };
    Ok(manage::shown(&store::save(&link.call.redactor, plan, &steps)?))
}

/// So that no refusal or warning can quote one.
pub(super) async fn learn_secrets(link: &Link<'_>, steps: &[Step]) -> Result<()> {
    steps.iter().for_each(|step| learn_from(&link.call.redactor, step));
    link.learn_secrets_behind(steps.iter().filter_map(|step| step.before.as_ref()).map(Loose::root)).await
}

fn learn_from(redactor: &Redactor, step: &Step) {
    step.images().into_iter().flatten().chain(step.body()).for_each(|object| redactor.learn_from(object));
    if let Action::Patch { body, .. } = &step.action {
        redactor.learn_from(&step.target.kind.stamped(body.root().clone()));
        for operation in body.0.as_list().unwrap_or_default() {
            // As the object that it would make of an empty one.
            let keys = Vec::from_iter(
                operation.text("path").split('/').skip(1).take(coracle_object::MAX_DEPTH).map(Into::into),
            );
            let mut made = Value::Null;
            *made.slot_at(&keys) = operation.find("value").clone();
            redactor.learn_from(&step.target.kind.stamped(made.root().clone()));
        }
    }
}

impl Draft<'_> {
    async fn add(&mut self, mut step: Step) -> Result<()> {
        let (link, title) = (self.link, step.target.title());
        step.target.frozen = step.before.as_ref().map(|before| Frozen {
            uid: before.uid().into(),
            version: before.text("metadata.resourceVersion").into(),
            seal: seal(&link.call.redactor, essence(before.root())),
        });
        let whole = step.before.clone();
        if step.target.subresource == "scale" {
            step.before = Some(link.unredacted(&step.target.subresource_url()).await?.into());
        }
        let is_checked = self.try_out(&mut step).await.map_err(|error| error.about(&title))?;
        let target = &step.target;
        let [before, after] = step.images().map(|image| image.map(|object| target.substance(object)));
        let is_leaving = target.is_removal() && step.before.as_ref().is_some_and(|it| it.meta().is_being_deleted());
        if after.is_some() && before == after
            || is_leaving && !matches!(step.action, Action::Delete { grace_seconds: Some(_), .. })
        {
            self.unchanged.push(title);
            return Ok(());
        }
        if let Some(mut after) = after {
            // A dry run makes a Service's address up.
            if before.is_none()
                && step.body().is_some_and(|it| it.kind() == "Service" && it.text("spec.clusterIP").is_empty())
            {
                after.slot("spec").make_map().retain(|key, _| !key.starts_with("clusterIP"));
            }
            self.note_differences(&title, before, after.clone());
            step.target.expected = Some(seal(&link.call.redactor, after));
        }
        let foreseen = self.foresight.of(link, &step, whole.as_ref().map(Loose::root)).await?;
        self.proposal.consequences.extend(foreseen.into_iter().map(|text| format!("{title} {text}")));
        let detail = match &step.action {
            Action::Session(session) => session.detail(&link.call.redactor),
            Action::Token { file, .. } => format!("into {}", file.display()),
            _ => String::new(),
        };
        let (Step { target, .. }, checked) = (&step, (!is_checked).then_some("none"));
        self.rows.push(record! { "action": &target.verb, "target": title, "namespace": &target.namespace, "detail": detail, "dryRun": checked });
        self.proposal.steps.push(step);
        Ok(())
    }

    /// Whether the server could check it.
    async fn try_out(&mut self, step: &mut Step) -> Result<bool> {
        if matches!(step.action, Action::Session(_) | Action::Token { .. }) {
            return Ok(false);
        }
        let title = step.target.title();
        let error = match send(self.link, step, Terms::DryRun).await {
            Ok(reply) => {
                self.link.call.redactor.learn_from(&reply.unredacted);
                step.after = (!step.target.is_removal()).then(|| reply.unredacted.into());
                self.proposal
                    .consequences
                    .extend(reply.warnings.iter().map(|it| format!("{title} gets a warning: {it}")));
                return Ok(true);
            }
            Err(error) => error,
        };
        if matches!(step.action, Action::Evict { .. }) && error.status == Some(429) {
            self.proposal.consequences.push(format!("{title} is blocked for now: {}", error.message));
            return Ok(true);
        }
        if let Some(earlier) = self.proposal.steps.iter().find(|earlier| waits_for(step, earlier, &error)) {
            let needed = earlier.target.title();
            self.proposal
                .consequences
                .push(format!("what needs {needed} could not be checked, as this plan makes that"));
            step.after = step.body().map(|body| body.clone().into());
            return Ok(false);
        }
        Err(match (&step.action, error.code) {
            (Action::Apply { .. }, Code::ResourceConflict) => {
                let (kind, target) = (step.target.kind.full_name(), &step.target);
                error.fixed_by(format!(
                    "patch {}/{}{} -p <only your fields>",
                    safe(&kind),
                    safe(&target.name),
                    within(&target.namespace)
                ))
            }
            _ => error,
        })
    }

    fn note_differences(&mut self, title: &str, before: Option<Map>, after: Map) {
        let (is_new, redactor) = (before.is_none(), &self.link.call.redactor);
        let [before, mut after] = redactor.sides([before.unwrap_or_default(), after]);
        if is_new {
            after.retain(|key, _| key != "apiVersion" && key != "kind");
            ["name", "namespace"].iter().for_each(|key| drop(crate::loose::remove(&mut after, &["metadata", key])));
            after.get_mut("spec").into_iter().for_each(crate::read::describe::prune);
        }
        let differences = diff::between(&before, &after);
        let removed = Vec::from_iter(differences.iter().filter(|it| it.is_removal).map(|it| &it.path));
        if !removed.is_empty() {
            let more =
                if removed.len() > 3 { format!(" and {} more fields", removed.len() - 3) } else { String::new() };
            self.proposal.consequences.push(format!("{title} loses {}{more}", removed.iter().take(3).join(" ")));
        }
        let target = self.has_many.then_some(title);
        self.differences.extend(
            differences
                .into_iter()
                .map(|it| record! { "target": target, "path": it.path, "from": it.from, "to": it.to }),
        );
    }
}

/// Whether the dry run was refused only for want of what an earlier step creates.
fn waits_for(step: &Step, earlier: &Step, error: &Error) -> bool {
    let Some(made) = earlier.body().filter(|_| earlier.before.is_none() && matches!(error.status, Some(403 | 404)))
    else {
        return false;
    };
    match made.kind() {
        "Namespace" => made.name() == step.target.namespace && error.status == Some(404),
        "CustomResourceDefinition" => made.name() == step.target.kind.full_name(),
        "ServiceAccount" | "Role" | "ClusterRole" | "PriorityClass" | "RuntimeClass" => {
            error.message.contains(made.name())
        }
        _ => false,
    }
}
