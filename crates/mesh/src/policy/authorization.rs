//! An AuthorizationPolicy as ztunnel is sent it.
//!
//! Whatever ztunnel cannot test counts against the connection: an ALLOW rule that has such a field allows nothing, and
//! a DENY rule is enforced as if that field matched.

use std::fmt::Display;

use coracle_object::selector::LabelSelector;

use super::fields::{Attribute, Obstacle};
use super::selection;
use crate::flaws::Flaws;
use crate::kinds::security::{Alternative, AuthorizationPolicy, Condition, Rule};
use crate::names::{DRY_RUN, ROOT_NAMESPACE};
use crate::wire::security::{self as wire, Action, Authorization, Clause, Match, Scope};

pub(crate) struct Translation {
    /// `None` if no part of it is for ztunnel.
    pub(crate) sent: Option<Authorization>,
    /// Set if workloads have to name it.
    pub(super) selector: Option<LabelSelector>,
    /// Where each rule that is sent stands among those that were written.
    pub(super) origins: Vec<usize>,
    pub(crate) flaws: Flaws,
}

pub(crate) fn translate(policy: &AuthorizationPolicy) -> Translation {
    let (spec, metadata, mut flaws) = (&policy.spec, &policy.metadata, Flaws::default());
    let selector = selection(&spec.selector, &mut flaws);
    let action = action(policy, &mut flaws);
    let Some((action, selector)) = action.zip(selector) else {
        return Translation { sent: None, selector: None, origins: Vec::new(), flaws };
    };
    if action == Action::Deny && spec.rules.is_empty() {
        flaws.fault("spec.rules", "a DENY with no rules denies nothing; the rule {} denies everything");
    }
    let mut rules = Rules { action, namespace: &metadata.namespace, flaws, is_whole: true };
    let sent = spec.rules.iter().enumerate().filter_map(|(at, rule)| Some((at, rules.translate(at, rule)?)));
    let (origins, sent) = sent.unzip();
    let scope = match selector.is_empty() {
        true if metadata.namespace == ROOT_NAMESPACE => Scope::Global,
        true => Scope::Namespace,
        false => Scope::WorkloadSelector,
    };
    let dry_run = match metadata.annotation(DRY_RUN) {
        Some("true") => true,
        Some("false") | None => false,
        Some(_) => {
            rules.flaws.fault("metadata.annotations[istio.io/dry-run]", "it is neither true nor false");
            false
        }
    };
    let sent = Authorization {
        name: metadata.name.to_string(),
        namespace: metadata.namespace.to_string(),
        scope: scope.into(),
        action: action.into(),
        rules: sent,
        dry_run,
    };
    Translation { sent: Some(sent), selector: (!selector.is_empty()).then_some(selector), origins, flaws: rules.flaws }
}

fn action(AuthorizationPolicy { spec, .. }: &AuthorizationPolicy, flaws: &mut Flaws) -> Option<Action> {
    let stated = spec.action.as_deref().unwrap_or("ALLOW");
    if spec.provider.is_some() && stated != "CUSTOM" {
        flaws.fault("spec.provider", "it goes only with the action CUSTOM");
    }
    if spec.target_ref.is_some() || !spec.target_refs.is_empty() {
        if !spec.selector.match_labels.is_empty() {
            flaws.fault("spec.selector", "a policy has either a selector or targets");
        }
        flaws.gap("spec.targetRefs", "only a waypoint enforces this policy, and coracle configures no waypoint");
        return None;
    }
    match stated {
        "ALLOW" => Some(Action::Allow),
        "DENY" => Some(Action::Deny),
        _ => {
            flaws.gap("spec.action", format_args!("ztunnel has no action {stated}, so this policy is not enforced"));
            None
        }
    }
}

struct Rules<'a> {
    action: Action,
    namespace: &'a str,
    flaws: Flaws,
    /// Whether nothing has been left out of the rule in hand.
    is_whole: bool,
}

impl Rules<'_> {
    fn translate(&mut self, at: usize, Rule { from, to, when }: &Rule) -> Option<wire::Rule> {
        self.is_whole = true;
        let mut clauses: Vec<Vec<Match>> = Vec::new();
        for (list, part, alternatives) in [("to", "operation", to), ("from", "source", from)] {
            let matches = alternatives.iter().enumerate().map(|(index, alternative)| {
                self.alternative(format_args!("spec.rules[{at}].{list}[{index}].{part}"), alternative)
            });
            clauses.push(matches.collect());
        }
        for (index, condition) in when.iter().enumerate() {
            clauses.push(vec![self.condition(format_args!("spec.rules[{at}].when[{index}]"), condition)]);
        }
        // An alternative that asks for nothing is met by all. Sent as it is, ztunnel would take it to be met by none.
        clauses.retain(|matches| !matches.is_empty() && !matches.contains(&Match::default()));
        let clauses = clauses.into_iter().map(|matches| Clause { matches }).collect();
        (self.is_whole || self.action == Action::Deny).then_some(wire::Rule { clauses })
    }

    fn alternative(&mut self, path: impl Display, Alternative { fields }: &Alternative) -> Match {
        let mut all = Match::default();
        if fields.values().all(Vec::is_empty) {
            self.leave_out(&path, Obstacle::Fault("it is empty".into()));
        }
        for (field, values) in fields.iter().filter(|(_, values)| !values.is_empty()) {
            let added = Attribute::of_field(field)
                .and_then(|(attribute, is_negated)| attribute.narrow(&mut all, is_negated, values, self.namespace));
            added.unwrap_or_else(|obstacle| self.leave_out(format_args!("{path}.{field}"), obstacle));
        }
        all
    }

    fn condition(&mut self, path: impl Display, Condition { key, values, not_values }: &Condition) -> Match {
        let mut all = Match::default();
        if values.is_empty() && not_values.is_empty() {
            self.leave_out(&path, Obstacle::Fault("it has neither values nor notValues".into()));
        }
        let added = Attribute::of_condition(key).and_then(|attribute| {
            attribute.narrow(&mut all, false, values, self.namespace)?;
            attribute.narrow(&mut all, true, not_values, self.namespace)
        });
        added.unwrap_or_else(|obstacle| self.leave_out(path, obstacle));
        all
    }

    fn leave_out(&mut self, path: impl Display, obstacle: Obstacle) {
        self.is_whole = false;
        let outcome = match self.action {
            Action::Allow => "this rule allows nothing",
            Action::Deny => "this rule denies as if that matched",
        };
        match obstacle {
            Obstacle::Fault(what) => self.flaws.fault(path, what),
            Obstacle::Gap(what) => self.flaws.gap(path, format_args!("{what}, so {outcome}")),
        }
    }
}
