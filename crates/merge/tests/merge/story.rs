//! One object, written as the registry writes it but for defaults and validation.

use coracle_api::Shape;
use coracle_merge::{Scope, Writer, apply, merge_patch, record_update};
use coracle_object::schema::{Link, Record};
use coracle_object::{Map, Oddities, Status, Value, conform_record, yaml};
use jiff::{SignedDuration, Timestamp};

pub(crate) fn value(text: &str) -> Value {
    yaml::parse(text.as_bytes(), &mut Oddities::default()).unwrap()
}

pub(crate) fn map(text: &str) -> Map {
    value(text).into_map().unwrap()
}

pub(crate) fn conformed(loose: Map, record: &Link<Record>) -> Map {
    conform_record(&loose.into(), record, &mut Oddities::default()).unwrap()
}

#[derive(Clone)]
pub(crate) struct Story {
    record: Link<Record>,
    heading: Map,
    pub(crate) object: Option<Map>,
    writer: Writer<'static>,
}

impl Story {
    pub(crate) fn of<S: Shape>() -> Self {
        Self::custom(Link::Static(S::RECORD), S::TYPE.api_version, S::TYPE.kind)
    }

    pub(crate) fn custom(record: Link<Record>, api_version: &'static str, kind: &str) -> Self {
        let heading = map(&format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}}}"));
        let writer = Writer {
            manager: "",
            api_version,
            subresource: "",
            scope: Scope::ALL,
            now: Timestamp::UNIX_EPOCH,
            versions: None,
        };
        Self { record, heading, object: None, writer }
    }

    /// Later writes go through this endpoint.
    pub(crate) fn through(&mut self, subresource: &'static str, scope: Scope) -> &mut Self {
        (self.writer.subresource, self.writer.scope) = (subresource, scope);
        self
    }

    pub(crate) fn change_schema(&mut self, record: Link<Record>) {
        self.record = record;
    }

    /// Each write comes a second after the last.
    fn writer<'a>(&mut self, manager: &'a str) -> Writer<'a> {
        self.writer.now += SignedDuration::from_secs(1);
        Writer { manager, ..self.writer }
    }

    /// Creates or changes the object by a merge patch.
    pub(crate) fn update(&mut self, manager: &str, patch: &str) -> &mut Self {
        let (writer, old) = (self.writer(manager), self.object.take());
        let mut new = conformed(merge_patch(old.as_ref().unwrap_or(&self.heading), &map(patch)), &self.record);
        record_update(&self.record, old.as_ref(), &mut new, &writer);
        self.object = Some(new);
        self
    }

    pub(crate) fn try_apply(&mut self, manager: &str, config: &str, force: bool) -> Result<&mut Self, Status> {
        let (writer, mut config) = (self.writer(manager), map(config));
        for (key, value) in self.heading.iter().filter(|(key, _)| *key != "metadata") {
            if !config.contains_key(key) {
                config.insert(key, value.clone());
            }
        }
        config.slot("metadata").make_map().insert("name", "a");
        self.object =
            Some(conformed(apply(&self.record, self.object.as_ref(), &config, &writer, force)?, &self.record));
        Ok(self)
    }

    #[track_caller]
    pub(crate) fn apply(&mut self, manager: &str, config: &str) -> &mut Self {
        self.try_apply(manager, config, false).unwrap()
    }

    #[track_caller]
    pub(crate) fn force(&mut self, manager: &str, config: &str) -> &mut Self {
        self.try_apply(manager, config, true).unwrap()
    }

    #[track_caller]
    pub(crate) fn refusal(&mut self, manager: &str, config: &str) -> Status {
        self.try_apply(manager, config, false).err().unwrap()
    }

    /// Null if there is nothing at the dotted path.
    pub(crate) fn at(&self, path: &str) -> Value {
        let root = Value::from(self.object.clone());
        path.split('.').try_fold(&root, |value, key| value.get(key)).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn has(&mut self, path: &str, expected: &str) -> &mut Self {
        assert_eq!(self.at(path), value(expected));
        self
    }

    /// One member of each entry, or `-` where there is none.
    pub(crate) fn entries(&self, member: &str) -> Vec<String> {
        let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let entries = self.at("metadata.managedFields");
        entries.as_list().unwrap_or_default().iter().map(|entry| entry.get(member).map_or("-".into(), shown)).collect()
    }

    /// Each entry as its manager and its fields in short: `one spec{ports{. [port:80]}}`.
    pub(crate) fn owners(&self) -> Vec<String> {
        let short = |fields: String| {
            let fields =
                fields.replace(r#""k:{"#, "[").replace(r#"}":"#, "]:").replace(r#""f:"#, "").replace(r#""v:"#, "=");
            let fields = fields.replace(['"', '\\'], "").replace(":{}", "").replace(":{", "{").replace(',', " ");
            fields[1..fields.len() - 1].to_owned()
        };
        let entries = self.entries("manager").into_iter().zip(self.entries("fieldsV1"));
        entries.map(|(manager, fields)| format!("{manager} {}", short(fields))).collect()
    }

    #[track_caller]
    pub(crate) fn is_owned(&mut self, expected: &[&str]) -> &mut Self {
        assert_eq!(self.owners(), expected);
        self
    }
}
