//! Runs a kind's hooks in the pipeline's order, on objects written as YAML.

use coracle_api::AnyObjectDraft;
use coracle_object::{Map, Oddities, Value, map, yaml};
use coracle_policy::User;
use jiff::Timestamp;

use crate::{Action, Context, Kind, Problems, Strategy, UpdateRules, Warnings};

/// What became of a write.
pub(crate) struct Outcome {
    pub(crate) object: Map,
    /// Each as `Invalid spec.replicas`, sorted, once.
    pub(crate) problems: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Outcome {
    /// The JSON at a dotted path, in which a number is a list index; `null` if nothing is there.
    pub(crate) fn at(&self, path: &str) -> String {
        let root = Value::from(self.object.clone());
        let found = path.split('.').try_fold(&root, |value, step| match step.parse::<usize>() {
            Ok(index) => value.as_list()?.get(index),
            Err(_) => value.get(step),
        });
        found.unwrap_or(&Value::Null).to_string()
    }
}

/// A map with the fields of `base`, but for those that `changes` has. Both are YAML without the outer braces.
pub(crate) fn merged(base: &str, changes: &str) -> Value {
    let read = |fields| yaml::parse(format!("{{{fields}}}").as_bytes(), &mut Oddities::default()).unwrap();
    let (base, changes) = (read(base).into_map().unwrap(), read(changes).into_map().unwrap());
    Value::Map(base.iter().chain(changes.iter()).map(|(name, value)| (name.clone(), value.clone())).collect())
}

pub(crate) struct Trial {
    kind: Kind,
    user: User,
}

impl Trial {
    pub(crate) fn of(strategy: impl Strategy) -> Self {
        Self::of_kind(Kind::of(strategy))
    }

    pub(crate) fn of_kind(kind: Kind) -> Self {
        Self { kind, user: User::authenticated("tester", []) }
    }

    pub(crate) fn context(&self) -> Context<'_> {
        Context { now: Timestamp::constant(1_700_000_000, 0), user: &self.user }
    }

    /// Decodes and defaults. The object is named `a`, in the namespace `ns`, unless it says otherwise.
    fn read(&self, text: &str) -> Map {
        let mut oddities = Oddities::default();
        let loose = Some(yaml::parse(text.as_bytes(), &mut oddities).unwrap()).filter(|value| !value.is_null());
        let loose = loose.unwrap_or(map! {}.into());
        let mut object = self.kind.type_.conform(&loose, &mut oddities).unwrap();
        assert_eq!(oddities.notes(), [""; 0]);
        let metadata = AnyObjectDraft::over(&mut object).metadata();
        metadata.name().or("a");
        metadata.namespace().or(self.kind.resource.namespaced.then_some("ns"));
        self.kind.rules.default(&mut object);
        object
    }

    pub(crate) fn create(&self, text: &str) -> Outcome {
        let (mut object, mut problems, mut warnings) = (self.read(text), Problems::default(), Warnings::default());
        self.kind.rules.prepare_create(&mut object, &self.context());
        self.kind.rules.validate(&object, &mut problems);
        self.kind.rules.warn(&object, &mut warnings);
        self.outcome(object, &problems, &warnings)
    }

    /// `old` stands as it is written, but for defaults, so it may have a status or be invalid.
    pub(crate) fn update(&self, old: &str, new: &str) -> Outcome {
        self.update_by(&*self.kind.update, old, new)
    }

    pub(crate) fn update_subresource(&self, name: &str, old: &str, new: &str) -> Outcome {
        match &self.kind.subresource(name).unwrap().action {
            Action::Update(rules) | Action::Replace(rules) => self.update_by(&**rules, old, new),
            Action::Scale(_) => panic!("scale has no rules of its own"),
        }
    }

    fn update_by(&self, rules: &dyn UpdateRules, old: &str, new: &str) -> Outcome {
        let (old, mut object) = (self.read(old), self.read(new));
        let (mut problems, mut warnings) = (Problems::default(), Warnings::default());
        let generation = *coracle_api::AnyObject::of(&old).metadata().generation();
        AnyObjectDraft::over(&mut object).metadata().generation().set(generation);
        rules.prepare(&mut object, &old, &self.context());
        rules.validate(&object, &old, &mut problems);
        rules.warn(&object, &old, &mut warnings);
        self.outcome(object, &problems, &warnings)
    }

    fn outcome(&self, mut object: Map, problems: &Problems, warnings: &Warnings) -> Outcome {
        self.kind.rules.finish(&mut object);
        let mut problems: Vec<_> =
            problems.as_slice().iter().map(|one| format!("{:?} {}", one.kind, one.field)).collect();
        problems.sort();
        problems.dedup();
        Outcome { object, problems, warnings: warnings.as_slice().to_vec() }
    }

    /// The object's row, with its cells joined by ` | `.
    pub(crate) fn row(&self, text: &str) -> String {
        let cells = self.kind.rules.row(&self.read(text), self.context().now).cells;
        let printed = cells.iter().map(|cell| cell.as_str().map_or_else(|| cell.to_string(), str::to_owned));
        printed.collect::<Vec<_>>().join(" | ")
    }

    /// What `scale` shows of the object: wanted, running and selector.
    pub(crate) fn scaled(&self, text: &str) -> (i32, i32, String) {
        let Action::Scale(rules) = &self.kind.subresource("scale").unwrap().action else { panic!("not a scale") };
        let scaled = rules.read(&self.read(text));
        (scaled.wanted, scaled.running, scaled.selector)
    }

    /// What a field selector sees of the object, as `name=value` joined by commas.
    pub(crate) fn selected(&self, text: &str) -> String {
        let fields = self.kind.selectable.iter().zip(self.kind.rules.select(&self.read(text)));
        crate::table::joined(fields.map(|(name, value)| format!("{name}={value}")))
    }

    /// Checks a table of updates of `old` and the problems that each has.
    #[track_caller]
    pub(crate) fn judges_updates(&self, old: &str, cases: &[(&str, &[&str])]) {
        for (text, problems) in cases {
            assert_eq!(self.update(old, text).problems, *problems, "for {text}");
        }
    }

    /// [`Trial::judges_updates`], through the `status` subresource.
    #[track_caller]
    pub(crate) fn judges_statuses(&self, old: &str, cases: &[(&str, &[&str])]) {
        for (text, problems) in cases {
            assert_eq!(self.update_subresource("status", old, text).problems, *problems, "for {text}");
        }
    }

    /// Checks a table of new objects and the problems that each has.
    #[track_caller]
    pub(crate) fn judges(&self, cases: &[(&str, &[&str])]) {
        for (text, problems) in cases {
            assert_eq!(self.create(text).problems, *problems, "for {text}");
        }
    }
}

/// A valid workload, in block style, whose spec also has `fields`.
pub(crate) fn workload(fields: &str) -> String {
    let template = "{metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: i}]}}";
    format!("spec: {{selector: {{matchLabels: {{app: a}}}}, template: {template}, {fields}}}\n")
}
