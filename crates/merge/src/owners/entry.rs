//! One entry of `metadata.managedFields`.

use std::fmt;
use std::sync::Arc;

use coracle_object::schema::Record;
use coracle_object::{Map, Text, Value};

use crate::fields::FieldSet;
use crate::walk::reconcile;

/// Who an entry is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Manager {
    pub(crate) name: Text,
    pub(crate) operation: Operation,
    pub(crate) subresource: Text,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operation {
    Apply,
    /// A manager that updates has an entry for each API version that it used.
    Update(Text),
}

/// As a conflict names it.
impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name)?;
        if !self.subresource.is_empty() {
            write!(f, " with subresource {:?}", self.subresource)?;
        }
        match &self.operation {
            Operation::Apply => Ok(()),
            Operation::Update(api_version) => write!(f, " using {api_version}"),
        }
    }
}

pub(crate) struct Entry {
    pub(crate) manager: Manager,
    pub(crate) api_version: Text,
    pub(crate) time: Option<Text>,
    /// `fieldsV1` as it was printed, for as long as that holds.
    printed: Option<Arc<str>>,
    /// Parsed only once it is needed.
    fields: Option<FieldSet>,
}

/// Why an entry cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("operation must be Apply or Update")]
    Operation,
    #[error("apiVersion is missing")]
    ApiVersion,
    #[error("fieldsType must be FieldsV1")]
    FieldsType,
    #[error("fieldsV1: {0}")]
    Fields(#[from] serde_json::Error),
}

impl Entry {
    pub(crate) fn new(manager: Manager, api_version: &str, time: Option<Text>, fields: FieldSet) -> Self {
        Self { manager, api_version: api_version.into(), time, printed: None, fields: Some(fields) }
    }

    /// If `fieldsV1` is the same as in `stored`, then it was checked and printed before, and is left as text.
    pub(super) fn read(entry: &Value, stored: Option<&Value>) -> Result<Self, Unreadable> {
        let text = |name| if let Some(Value::Text(text)) = entry.get(name) { Some(text.clone()) } else { None };
        let api_version = text("apiVersion").filter(|version| !version.is_empty()).ok_or(Unreadable::ApiVersion)?;
        let operation = match text("operation").as_deref() {
            Some("Apply") => Operation::Apply,
            Some("Update") => Operation::Update(api_version.clone()),
            _ => return Err(Unreadable::Operation),
        };
        text("fieldsType").filter(|sort| sort == "FieldsV1").ok_or(Unreadable::FieldsType)?;
        let (printed, fields) = match (entry.get("fieldsV1"), stored.and_then(|stored| stored.get("fieldsV1"))) {
            (Some(Value::Raw(raw)), Some(Value::Raw(stored))) if raw == stored => (Some(raw.clone()), None),
            (Some(Value::Raw(raw)), _) => (None, Some(FieldSet::parse(raw)?)),
            (other, _) => (None, Some(FieldSet::parse(&other.unwrap_or(&Value::Null).to_string())?)),
        };
        let (name, subresource) = (text("manager").unwrap_or_default(), text("subresource").unwrap_or_default());
        Ok(Self { manager: Manager { name, operation, subresource }, api_version, time: text("time"), printed, fields })
    }

    pub(super) fn into_value(self) -> Value {
        let Manager { name, operation, subresource } = self.manager;
        let fields = Value::Raw(self.printed.unwrap_or_else(|| self.fields.unwrap_or_default().print()));
        let members = [
            ("apiVersion", self.api_version.into()),
            ("fieldsType", "FieldsV1".into()),
            ("fieldsV1", fields),
            ("manager", name.into()),
            ("operation", if operation == Operation::Apply { "Apply" } else { "Update" }.into()),
            ("subresource", subresource.into()),
            ("time", self.time.unwrap_or_default().into()),
        ];
        let members = members.into_iter().filter(|(_, value)| value.as_str() != Some(""));
        Value::Map(members.map(|(name, value)| (Text::new_static(name), value)).collect::<Map>())
    }

    /// Times in UTC sort as their text does, and no time counts as the start of 1970.
    pub(super) fn moment(&self) -> &str {
        self.time.as_deref().unwrap_or("1970-01-01T00:00:00Z")
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.as_ref().map_or_else(|| self.printed.as_deref() == Some("{}"), FieldSet::is_empty)
    }

    /// Whether it has just the fields of `former`, as far as their texts show.
    pub(crate) fn repeats(&mut self, former: &Self) -> bool {
        self.printed = self.printed.take().or_else(|| self.fields.as_ref().map(FieldSet::print));
        self.api_version == former.api_version && self.printed == former.printed
    }

    /// Text is parsed and fitted to `record` on first use.
    pub(crate) fn fields(&mut self, record: &Record) -> &FieldSet {
        self.open(record)
    }

    pub(crate) fn into_fields(mut self, record: &Record) -> FieldSet {
        std::mem::take(self.open(record))
    }

    fn open(&mut self, record: &Record) -> &mut FieldSet {
        self.fields.get_or_insert_with(|| {
            let mut fields = FieldSet::parse(self.printed.as_deref().unwrap_or_default()).unwrap_or_default();
            if reconcile(record, &mut fields) || fields.is_empty() {
                self.printed = None;
            }
            fields
        })
    }

    pub(crate) fn lose(&mut self, lost: &FieldSet, record: &Record) {
        let is_clear = self.printed.as_ref().is_some_and(|text| !lost.may_overlap(text));
        if !is_clear && self.open(record).subtract(lost) {
            self.printed = None;
        }
    }

    pub(crate) fn gain(&mut self, mut gained: FieldSet, record: &Record) {
        let fields = self.open(record);
        gained.subtract(fields);
        if !gained.is_empty() {
            *fields = FieldSet::union([std::mem::take(fields), gained]);
            self.printed = None;
        }
    }

    /// For an entry that was parsed as it was read.
    pub(super) fn reconcile(&mut self, record: &Record) {
        if let Some(fields) = &mut self.fields {
            reconcile(record, fields);
        }
    }
}
