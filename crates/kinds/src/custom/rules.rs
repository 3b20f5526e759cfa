//! The strategy of every custom kind.

use coracle_api::finalizers::{FOREGROUND, NAMESPACE_CONTENT, ORPHAN};
use coracle_api::{AnyObject, AnyObjectDraft, Trail};
use coracle_merge::Scope;
use coracle_object::{Map, Problem, ProblemKind, Text, ToText, Value, names};
use jiff::Timestamp;

use super::fill::MOST_DEFAULTED_BYTES;
use super::{Compiled, CustomType};
use crate::shared::metadata::{next_generation_if, validate_name};
use crate::table::{Heading, Row};
use crate::{Context, Problems, Rules, UpdateRules, Warnings};

impl Rules for CustomType {
    /// An object whose defaults would be too large gets none. It can then be read and deleted, but not written.
    fn default(&self, object: &mut Map) {
        if let Ok(Some(filled)) = self.compiled().root.filled(object) {
            *object = filled;
        }
    }

    fn prepare_create(&self, object: &mut Map, _: &Context<'_>) {
        if self.version().has_status {
            object.remove("status");
        }
        AnyObjectDraft::over(object).metadata().generation().set(1);
    }

    fn validate(&self, object: &Map, problems: &mut Problems) {
        validate_name(AnyObject::on_trail(object, &Trail::default()).metadata(), names::dns_subdomain, problems);
        self.validate_whole(object, None, problems);
    }

    fn warn(&self, object: &Map, warnings: &mut Warnings) {
        UpdateRules::warn(self, object, Map::empty(), warnings);
    }

    fn select(&self, object: &Map) -> Vec<Text> {
        let spelled = |path: &Vec<Text>| match object.at(path) {
            Some(Value::Text(text)) => text.clone(),
            Some(Value::Null) | None => Text::default(),
            Some(other) => other.to_smolstr(),
        };
        self.version().selectable.iter().map(spelled).collect()
    }

    fn headings(&self) -> Vec<Heading> {
        self.compiled().columns.iter().map(|column| column.heading.clone()).collect()
    }

    fn row(&self, object: &Map, now: Timestamp) -> Row {
        let object = Value::Map(object.clone());
        Row {
            cells: self.compiled().columns.iter().map(|column| column.cell(&object, now)).collect(),
            completion: None,
        }
    }
}

impl UpdateRules for CustomType {
    fn scope(&self) -> Scope {
        if self.version().has_status { Scope::Except(&["status"]) } else { Scope::ALL }
    }

    fn prepare(&self, object: &mut Map, old: &Map, _: &Context<'_>) {
        if self.version().has_status {
            take_status(object, old);
        }
        next_generation_if(!has_same_content(object, old), AnyObjectDraft::over(object).metadata());
    }

    fn validate(&self, object: &Map, old: &Map, problems: &mut Problems) {
        self.validate_whole(object, Some(old), problems);
    }

    fn warn(&self, object: &Map, old: &Map, warnings: &mut Warnings) {
        let [finalizers, known] = [object, old].map(|side| AnyObject::of(side).metadata().finalizers());
        let is_bare = |name: &&str| !name.contains('/') && ![FOREGROUND, NAMESPACE_CONTENT, ORPHAN].contains(name);
        for name in finalizers.texts().filter(is_bare).take(Warnings::LIMIT).filter(|name| !known.contains(name)) {
            warnings.say(format_args!(
                "metadata.finalizers: {name:?}: prefer a domain-qualified finalizer name, such as example.com/name"
            ));
        }
    }
}

/// Whether two objects differ in nothing but their metadata.
pub fn has_same_content(object: &Map, other: &Map) -> bool {
    let [one, other] = [object, other].map(|side| side.iter().filter(|(key, _)| *key != "metadata"));
    one.eq(other)
}

fn take_status(object: &mut Map, source: &Map) {
    match source.get("status") {
        Some(status) => object.insert("status", status.clone()),
        None => drop(object.remove("status")),
    }
}

impl CustomType {
    fn validate_whole(&self, object: &Map, old: Option<&Map>, problems: &mut Problems) {
        let (root, value, old) = (&self.compiled().root, Value::Map(object.clone()), old.cloned().map(Value::Map));
        if root.filled(object).is_err() {
            let why = format!("the defaults of its schema would add more than {MOST_DEFAULTED_BYTES} bytes");
            return problems.push(Problem::invalid("<nil>", Value::Null, why));
        }
        if root.check(&value, old.as_ref(), "", problems).is_break() {
            return;
        }
        if let Some(scale) = &self.version().scale {
            scale.validate_spec(object, problems);
            scale.validate_status(object, problems);
        }
        root.check_embedded_within(&value, problems);
        self.validate_lists_and_rules(&value, old.as_ref(), problems);
    }

    /// What every write is held to, whichever part it is of.
    fn validate_lists_and_rules(&self, object: &Value, old: Option<&Value>, problems: &mut Problems) {
        let Compiled { root, rules, .. } = self.compiled();
        let repeats = root.repeated_items(object);
        // An object that already had repeats may keep any.
        if !repeats.is_empty() && old.is_none_or(|old| root.repeated_items(old).is_empty()) {
            problems.extend(repeats.as_slice().iter().cloned());
        }
        if rules.is_empty() {
            return;
        }
        // A rule's types and cost hold only of an object that has its schema's shape and size.
        use ProblemKind::{NotSupported, Required, TooLong, TooMany, TypeInvalid};
        if problems
            .as_slice()
            .iter()
            .any(|found| matches!(found.kind, NotSupported | Required | TooLong | TooMany | TypeInvalid))
        {
            let why = "some validation rules were not checked because the object was invalid";
            return problems.push(Problem::invalid(
                "<nil>",
                Value::Null,
                format!("{why}; mend the other faults to see the rest"),
            ));
        }
        let findings = rules.validate(object, old);
        problems.extend(findings.problems);
        problems.excuse(findings.ratcheted);
    }
}

pub(super) struct Status(pub(super) CustomType);

impl UpdateRules for Status {
    fn scope(&self) -> Scope {
        Scope::Except(&["spec"])
    }

    fn prepare(&self, object: &mut Map, old: &Map, _: &Context<'_>) {
        let sent = std::mem::replace(object, old.clone());
        AnyObjectDraft::over(object).metadata().managed_fields().set(AnyObject::of(&sent).metadata().managed_fields());
        take_status(object, &sent);
    }

    fn validate(&self, object: &Map, old: &Map, problems: &mut Problems) {
        if let Some((status, node)) = object.get("status").zip(self.0.compiled().root.property("status"))
            && node.check(status, old.get("status"), "status", problems).is_break()
        {
            return;
        }
        if let Some(scale) = &self.0.version().scale {
            scale.validate_status(object, problems);
        }
        self.0.validate_lists_and_rules(&object.clone().into(), Some(&old.clone().into()), problems);
    }

    fn warn(&self, _: &Map, _: &Map, _: &mut Warnings) {}
}
