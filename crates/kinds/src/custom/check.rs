//! Holds a value to the keywords of its schema. Operators' tests match on these messages, so they are upstream's.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::ControlFlow;

use coracle_cel::Pattern;
use coracle_object::{Map, Path, Problem, ProblemKind, Value};

use super::node::{Limits, Node, Others, Sizes};
use super::numbers;
use crate::Problems;

/// Each item of a list meets every choice and branch of its schema, so the work is not bounded by the size of either.
/// A step is one value, choice or required name, or a few bytes of a text or a problem.
const MOST_STEPS: usize = 20_000_000;
const BYTES_IN_A_STEP: usize = 4;
/// A try is one atom of a pattern against one byte.
const TRIES_IN_A_STEP: usize = 16;

impl Node {
    /// `place` is where the value stands. What is as it was in `old` is let through, so that a stricter schema does
    /// not keep an object from being updated. It breaks if it gave up, and then nothing more should be tried on the value.
    pub(crate) fn check(
        &self,
        value: &Value,
        old: Option<&Value>,
        place: &str,
        problems: &mut Problems,
    ) -> ControlFlow<()> {
        let mut checker = Checker { place, problems: Vec::new(), effort: 0, steps: &Cell::new(0) };
        checker.unless_unchanged(self, value, old, Path::Root);
        if checker.is_spent() {
            let why = format!("holding it to its schema takes more than {MOST_STEPS} steps");
            problems.push(Problem::invalid(checker.field(Path::Root), Value::Null, why));
            return ControlFlow::Break(());
        }
        problems.extend(checker.problems);
        ControlFlow::Continue(())
    }
}

struct Checker<'a> {
    place: &'a str,
    problems: Vec<Problem>,
    /// How much has been looked at. Of branches that all fail, the one that got furthest is reported.
    effort: usize,
    /// Taken so far, by every branch.
    steps: &'a Cell<usize>,
}

impl Checker<'_> {
    fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps);
    }

    fn is_spent(&self) -> bool {
        self.steps.get() > MOST_STEPS
    }

    fn has_room(&self) -> bool {
        self.problems.len() < Problems::LIMIT && !self.is_spent()
    }

    fn keep(&mut self, problem: Problem) {
        self.spend((size_of::<Problem>() + problem.field.len() + problem.detail.len()) / BYTES_IN_A_STEP);
        self.problems.push(problem);
    }

    fn field(&self, path: Path<'_>) -> String {
        match (self.place, path) {
            ("", Path::Root) => "<nil>".to_owned(),
            (place, Path::Root) => place.to_owned(),
            ("", _) => path.to_string(),
            (place, _) => format!("{place}.{path}"),
        }
    }

    #[cold]
    fn report(&mut self, kind: ProblemKind, path: Path<'_>, value: Option<Value>, detail: impl Display) {
        if self.has_room() {
            let (field, value) = (self.field(path), value.map(Problem::abridge));
            self.keep(Problem { kind, field, value, detail: detail.to_string() });
        }
    }

    fn invalid(&mut self, path: Path<'_>, value: impl Into<Value>, why: impl Display) {
        self.report(ProblemKind::Invalid, path, Some(value.into()), format_args!("{path} in body {why}"));
    }

    fn mistyped(&mut self, path: Path<'_>, wanted: &str, found: &str) {
        let why =
            format_args!("{path} in body must be of type {wanted}: {:?}", &found[..found.floor_char_boundary(256)]);
        self.report(ProblemKind::TypeInvalid, path, Some(found.into()), why);
    }

    /// Upstream gives these no field of their own.
    fn unplaced(&mut self, why: impl Display) {
        self.report(ProblemKind::Invalid, Path::Root, Some("".into()), why);
    }

    fn unless_unchanged(&mut self, node: &Node, value: &Value, old: Option<&Value>, path: Path<'_>) {
        let before = self.problems.len();
        self.value(node, value, old, path);
        if self.problems.len() > before && old.is_some_and(|old| node.is_unchanged(value, old)) {
            self.problems.truncate(before);
        }
    }

    fn value(&mut self, node: &Node, value: &Value, old: Option<&Value>, path: Path<'_>) {
        let limits = node.limits.as_deref();
        let text = limits.and(value.as_str()).unwrap_or_default();
        self.spend(1 + limits.map_or(0, |limits| limits.steps) + text.len() / BYTES_IN_A_STEP);
        if self.is_spent() {
            return;
        }
        self.effort += 1;
        self.type_(node, value, path);
        if let Some(limits) = limits.filter(|_| !value.is_null()) {
            self.branches(limits, value, old, path);
        }
        match (value, limits) {
            (Value::Map(map), _) => self.map(node, map, old, path),
            (Value::List(items), _) => self.list(node, items, old, path),
            (Value::Text(text), Some(limits)) => self.text(limits, text, path),
            (Value::Int(_) | Value::Float(_), Some(limits)) => self.number(limits, value, path),
            _ => {}
        }
        let choices = limits.map_or(&[][..], |limits| &limits.choices);
        if !choices.is_empty() && self.has_room() && !choices.iter().any(|choice| is_choice(value, choice)) {
            let spelled: Vec<_> = choices
                .iter()
                .map(|choice| choice.as_str().map_or_else(|| choice.to_string(), str::to_owned))
                .collect();
            let spelled: Vec<_> = spelled.iter().map(String::as_str).collect();
            self.keep(Problem::unsupported(self.field(path), value.clone(), &spelled));
        }
    }

    fn type_(&mut self, node: &Node, value: &Value, path: Path<'_>) {
        let is_allowed = match (node.type_, value) {
            ("", _) | ("integer,string", Value::Int(_) | Value::Text(_)) | ("number", Value::Int(_)) => true,
            ("integer" | "integer,string", Value::Float(number)) => {
                number.fract() == 0.0 && number.abs() < 2_f64.powi(53)
            }
            (_, Value::Null) => node.is_nullable,
            (wanted, _) => wanted == value.sort(),
        };
        // Where there is a format, upstream names that, and lets a list pass for a string.
        match (node.limits.as_ref().and_then(|limits| limits.format.as_ref()), value) {
            _ if is_allowed => {}
            (Some(_), Value::List(_)) if node.type_ == "string" => {}
            (Some((format, _)), Value::Int(_)) => self.mistyped(path, format, "int64"),
            (Some((format, _)), Value::Float(_)) => self.mistyped(path, format, "float64"),
            (Some((format, _)), Value::Bool(_) | Value::Map(_)) => self.mistyped(path, format, ""),
            _ => self.mistyped(path, node.type_, value.sort()),
        }
    }

    fn misses(&self, pattern: &Pattern, text: &str) -> bool {
        self.spend(text.len().saturating_mul(pattern.atoms()) / TRIES_IN_A_STEP);
        !self.is_spent() && !pattern.is_match(text)
    }

    fn text(&mut self, limits: &Limits, text: &str, path: Path<'_>) {
        let length = || text.chars().count() as i64;
        if let Some(most) = limits.length.most.filter(|most| length() > *most) {
            let why = format_args!("may not be more than {most} byte{}", if most == 1 { "" } else { "s" });
            self.report(ProblemKind::TooLong, path, None, why);
        } else if let Some(least) = limits.length.least.filter(|least| length() < *least) {
            self.invalid(path, text, format_args!("should be at least {least} chars long"));
        } else if let Some(pattern) = limits.pattern.as_ref().filter(|pattern| self.misses(pattern, text)) {
            self.invalid(path, text, format_args!("should match '{}'", pattern.source()));
        }
        if let Some((name, _)) = limits.format.as_ref().filter(|(_, holds)| !holds(text)) {
            self.mistyped(path, name, text);
        }
    }

    fn number(&mut self, limits: &Limits, value: &Value, path: Path<'_>) {
        for why in numbers::flaws(value, limits) {
            self.invalid(path, value.clone(), why);
        }
    }

    fn size(&mut self, sizes: Sizes, count: usize, what: &str, path: Path<'_>) {
        let count = count as i64;
        if let Some(least) = sizes.least.filter(|least| count < *least) {
            self.invalid(path, count, format_args!("should have at least {least} {what}"));
        }
        if let Some(most) = sizes.most.filter(|most| count > *most) {
            let why = format_args!("must have at most {most} item{}", if most == 1 { "" } else { "s" });
            self.report(ProblemKind::TooMany, path, Some(count.into()), why);
        }
    }

    fn list(&mut self, node: &Node, items: &[Value], old: Option<&Value>, path: Path<'_>) {
        if let Some(of_items) = &node.items {
            self.spend(old.and_then(Value::as_list).map_or(0, <[_]>::len));
            let counterpart = node.counterparts(old);
            for (at, item) in items.iter().enumerate() {
                self.unless_unchanged(of_items, item, counterpart(item), path.index(at));
            }
        }
        if let Some(limits) = &node.limits {
            self.size(limits.items, items.len(), "items", path);
        }
    }

    fn map(&mut self, node: &Node, map: &Map, old: Option<&Value>, path: Path<'_>) {
        if let Some(limits) = &node.limits {
            self.size(limits.properties, map.len(), "properties", path);
        }
        self.spend(map.len());
        for (key, value) in map.iter() {
            let is_own_type = matches!((path, key.as_str()), (Path::Root, "apiVersion" | "kind"));
            let old = old.and_then(|old| old.get(key)).filter(|_| !is_own_type);
            match (node.under(key), &node.others) {
                (Some(inner), _) => self.unless_unchanged(inner, value, old, path.key(key)),
                (None, Others::Refused) => {
                    let why = format_args!("{path}.{key} in body is a forbidden property");
                    self.report(ProblemKind::Invalid, path, Some(key.clone().into()), why);
                }
                (None, _) => {}
            }
        }
        for missing in node.limits.iter().flat_map(|limits| &limits.required).filter(|key| !map.contains_key(key)) {
            self.report(ProblemKind::Required, path.key(missing), None, "");
        }
    }

    fn branches(&mut self, limits: &Limits, value: &Value, old: Option<&Value>, path: Path<'_>) {
        let (place, steps) = (self.place, self.steps);
        let attempt = |branch: &Node| {
            let mut checker = Checker { place, problems: Vec::new(), effort: 0, steps };
            checker.value(branch, value, old, path);
            checker
        };
        let passes = |tried: &&Checker<'_>| tried.problems.is_empty();

        let tried: Vec<_> = limits.any_of.iter().map(attempt).collect();
        if !tried.is_empty() && tried.iter().filter(passes).count() == 0 {
            self.unplaced(format_args!("\"{path}\" must validate at least one schema (anyOf)"));
            self.adopt(furthest(tried));
        }
        let tried: Vec<_> = limits.one_of.iter().map(attempt).collect();
        let exactly_one = format_args!("\"{path}\" must validate one and only one schema (oneOf). Found");
        match tried.iter().filter(passes).count() {
            0 if !tried.is_empty() => {
                self.unplaced(format_args!("{exactly_one} none valid"));
                self.adopt(furthest(tried));
            }
            0 | 1 => {}
            count => self.unplaced(format_args!("{exactly_one} {count} valid alternatives")),
        }
        let tried: Vec<_> = limits.all_of.iter().map(attempt).collect();
        let passed = tried.iter().filter(passes).count();
        self.adopt(tried);
        if passed < limits.all_of.len() {
            let none = if passed == 0 { ". None validated" } else { "" };
            self.unplaced(format_args!("\"{path}\" must validate all the schemas (allOf){none}"));
        }
        if limits.not.as_ref().is_some_and(|branch| attempt(branch).problems.is_empty()) {
            self.unplaced(format_args!("\"{path}\" must not validate the schema (not)"));
        }
    }

    fn adopt<'b>(&mut self, branches: impl IntoIterator<Item = Checker<'b>>) {
        for branch in branches {
            self.effort += branch.effort;
            self.problems.extend(branch.problems);
        }
    }
}

/// Of several that got as far, the first.
fn furthest(tried: Vec<Checker<'_>>) -> Option<Checker<'_>> {
    tried.into_iter().rev().max_by_key(|branch| branch.effort)
}

/// Upstream first converts the value to the choice's type, which cuts off a fraction.
fn is_choice(value: &Value, choice: &Value) -> bool {
    match (value, choice) {
        (Value::Null, _) => false,
        (Value::Float(value), Value::Int(choice)) => *value as i64 == *choice,
        _ => value == choice,
    }
}
