//! Runs rules over an object.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};

use coracle_object::{Map, Problem, ProblemKind, Text, Value};

use super::rule::{OLD_SELF, Rule, SELF};
use super::trail::Trail;
use super::{Findings, OwnRules, Scope};
use crate::meter::Meter;
use crate::shape::Identity;
use crate::value::{ItemKey, Val};
use crate::{Bindings, Budget, EvalError, Shape};

/// The longest message that a `messageExpression` may give.
const MAX_MESSAGE_BYTES: usize = 5 * 1024;

/// How to tell whether a value is as it was before an update, in which case it may go on breaking a rule.
#[derive(Clone, Copy)]
pub(super) enum Ratchet {
    /// By comparing it with its old self.
    Correlated,
    /// It has no old self, and shares the fate of the list that it is in.
    Fixed(bool),
}

/// A value in the object, and what it replaces.
#[derive(Clone, Copy)]
struct Site<'a> {
    new: &'a Value,
    old: Option<&'a Value>,
    ratchet: Ratchet,
    trail: Trail<'a>,
}

/// Breaks once the budget is spent.
type Flow = ControlFlow<()>;

pub(super) struct Judge<'a> {
    budget: &'a Budget,
    findings: Findings,
}

impl Judge<'_> {
    pub(super) fn run(
        scope: &Scope,
        new: &Value,
        old: Option<&Value>,
        ratchet: Ratchet,
        path: &str,
        budget: &Budget,
    ) -> Findings {
        let mut judge = Judge { budget, findings: Findings::default() };
        _ = judge.visit(scope, Site { new, old, ratchet, trail: Trail::Start(path) });
        judge.findings
    }

    fn visit(&mut self, scope: &Scope, site: Site<'_>) -> Flow {
        let (new, old) = (site.new.parsed(), site.old.filter(|old| !old.is_null()).map(Value::parsed));
        let site = Site { new: &new, old: old.as_deref(), ..site };
        if let Some(own) = scope.own.as_ref().filter(|_| !new.is_null()) {
            self.apply_all(own, site)?;
        }
        match (site.new, &scope.items) {
            (Value::Map(entries), _) => self.visit_entries(scope, entries, site),
            (Value::List(items), Some((identity, scope))) => self.visit_items(scope, identity, items, site),
            _ => Continue(()),
        }
    }

    fn visit_entries(&mut self, scope: &Scope, entries: &Map, site: Site<'_>) -> Flow {
        for (key, new) in entries.iter() {
            let property = scope.properties.binary_search_by(|(name, _)| name.cmp(key));
            let (scope, trail) = match (property, &scope.values) {
                (Ok(index), _) => (&scope.properties[index].1, Trail::Field(&site.trail, key)),
                (_, Some(values)) => (values, Trail::Key(&site.trail, key)),
                _ => continue,
            };
            // The old object was converted to this version, so its type is not what the client last sent.
            let is_type = matches!(site.trail, Trail::Start(_)) && matches!(key.as_str(), "apiVersion" | "kind");
            let ratchet = if is_type { Ratchet::Fixed(false) } else { site.ratchet };
            self.visit(scope, Site { new, old: site.old.and_then(|old| old.get(key)), ratchet, trail })?;
        }
        Continue(())
    }

    fn visit_items(&mut self, scope: &Scope, identity: &Identity, items: &[Value], site: Site<'_>) -> Flow {
        let old_items = OldItems::of(site.old, identity);
        let ratchet = match (site.ratchet, identity) {
            (Ratchet::Correlated, Identity::Position | Identity::Value) => Ratchet::Fixed(site.old == Some(site.new)),
            (ratchet, _) => ratchet,
        };
        for (index, new) in items.iter().enumerate() {
            self.visit(
                scope,
                Site { new, old: old_items.find(new), ratchet, trail: Trail::Index(&site.trail, index) },
            )?;
        }
        Continue(())
    }

    fn apply_all(&mut self, own: &OwnRules, site: Site<'_>) -> Flow {
        let with_self = || Bindings::new().with_shaped(SELF, site.new, &own.shape);
        // Upstream lets a message read `oldSelf` only where some rule does.
        let old = site.old.filter(|_| own.rules.iter().any(|rule| rule.reads_old));
        let plain = old.into_iter().fold(with_self(), |plain, old| plain.with_shaped(OLD_SELF, old, &own.shape));
        let is_unchanged = LazyCell::new(|| match site.ratchet {
            Ratchet::Correlated => site.old.is_some_and(|old| is_unchanged(site.new, old, &own.shape)),
            Ratchet::Fixed(is_unchanged) => is_unchanged,
        });
        let invalid = |detail: String| Problem::invalid(site.trail.to_string(), own.sort.clone(), detail);
        for rule in own.rules.iter().filter(|rule| site.old.is_some() || !rule.reads_old || rule.is_old_optional) {
            let outcome = match &rule.test {
                Ok(test) if rule.is_old_optional => {
                    test.run(&with_self().with_optional(OLD_SELF, site.old, &own.shape), self.budget)
                }
                Ok(test) => test.run(&plain, self.budget),
                Err(flaw) => {
                    self.report(invalid(format!("rule compile error: {flaw}")), false)?;
                    continue;
                }
            };
            match outcome {
                Ok(Val::Bool(true)) => {}
                // Upstream never makes `oldSelf` optional in a message.
                Ok(_) => match self.message(rule, &plain) {
                    Ok(message) => {
                        self.report(failure(rule, own, site.trail, message), !rule.reads_old && *is_unchanged)?
                    }
                    Err(spent) => {
                        return self.give_up(invalid(format!("messageExpression evaluation failed: {spent}")));
                    }
                },
                Err(EvalError::OverBudget) => return self.give_up(invalid(EvalError::OverBudget.to_string())),
                Err(flaw @ EvalError::TooCostly) => {
                    let detail = "no further validation rules will be run due to call cost exceeds limit for rule";
                    return self.give_up(invalid(format!("'{flaw}': {detail}: {}", rule.label.trim())));
                }
                Err(flaw) => self.report(invalid(format!("{flaw} evaluating rule: {}", rule.label.trim())), false)?,
            }
        }
        Continue(())
    }

    /// A `messageExpression` that fails, or gives what cannot be a message, gives way to the rule's `message`.
    fn message(&self, rule: &Rule, bindings: &Bindings<'_>) -> Result<String, EvalError> {
        let is_fit = |text: &str| (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n');
        let program = rule.message_expression.as_deref().and_then(|compiled| compiled.as_ref().ok());
        match program.map(|program| program.run(bindings, self.budget)) {
            Some(Ok(Val::Text(text))) if is_fit(text.trim()) => Ok(text.trim().to_owned()),
            Some(Err(spent @ (EvalError::TooCostly | EvalError::OverBudget))) => Err(spent),
            _ if rule.has_message => Ok(rule.label.trim().to_owned()),
            _ => Ok(format!("failed rule: {}", rule.label.trim())),
        }
    }

    /// A problem takes effort too, or a rule that is free and always fails could fill the memory with them.
    fn report(&mut self, problem: Problem, is_ratcheted: bool) -> Flow {
        let bytes = size_of::<Problem>() + problem.field.len() + problem.detail.len();
        if Meter::new(self.budget).exert(bytes * 16).is_err() {
            return self.give_up(Problem {
                kind: ProblemKind::Invalid,
                detail: EvalError::OverBudget.to_string(),
                ..problem
            });
        }
        if is_ratcheted { &mut self.findings.ratcheted } else { &mut self.findings.problems }.push(problem);
        Continue(())
    }

    fn give_up(&mut self, problem: Problem) -> Flow {
        self.findings.problems.push(problem);
        Break(())
    }
}

fn failure(rule: &Rule, own: &OwnRules, trail: Trail<'_>, message: String) -> Problem {
    let field = rule.field_path.as_ref().map_or(trail, |below| Trail::Field(&trail, below)).to_string();
    match rule.reason {
        ProblemKind::Required => Problem::required(field, message),
        ProblemKind::Forbidden => Problem::forbidden(field, message),
        // Upstream drops the message.
        kind @ ProblemKind::Duplicate => Problem { kind, ..Problem::invalid(field, own.sort.clone(), "") },
        _ => Problem::invalid(field, own.sort.clone(), message),
    }
}

/// The items that a keyed list had. Those of any other list cannot be paired with new ones.
struct OldItems<'a> {
    keys: &'a [Text],
    items: HashMap<ItemKey, &'a Value>,
}

impl<'a> OldItems<'a> {
    fn of(old: Option<&'a Value>, identity: &'a Identity) -> Self {
        let (keys, items): (&[Text], &[Value]) = match (identity, old.and_then(Value::as_list)) {
            (Identity::Keys(keys), Some(items)) => (keys, items),
            _ => (&[], &[]),
        };
        // In reverse, so that the first of two with one key is kept.
        Self {
            keys,
            items: items.iter().rev().filter_map(|item| Some((ItemKey::of_stored(item, keys)?, item))).collect(),
        }
    }

    fn find(&self, new: &Value) -> Option<&'a Value> {
        self.items.get(&ItemKey::of_stored(new, self.keys)?).copied()
    }
}

/// The order of a keyed list does not count. A field that the shape lacks counts as changed, as it does upstream, so a
/// rule at the root, which has all of the metadata below it, is never ratcheted.
fn is_unchanged(new: &Value, old: &Value, shape: &Shape) -> bool {
    match (new, old, shape) {
        (Value::Map(new), Value::Map(old), _) => {
            let is_kept = |(key, new): (&Text, &Value)| {
                let pair = old.get(key).zip(shape.field(key).or(shape.element()));
                pair.is_some_and(|(old, shape)| is_unchanged(new, old, shape))
            };
            new.len() == old.len() && new.iter().all(is_kept)
        }
        (Value::List(items), Value::List(earlier), Shape::List(list)) if matches!(list.identity, Identity::Keys(_)) => {
            let old_items = OldItems::of(Some(old), &list.identity);
            let is_kept = |new: &Value| old_items.find(new).is_some_and(|old| is_unchanged(new, old, &list.items));
            items.len() == earlier.len() && items.iter().all(is_kept)
        }
        _ => new == old,
    }
}
