//! A custom kind's table.

use coracle_api::apiextensions::v1::{CustomResourceColumnDefinition, CustomResourceDefinitionVersion};
use coracle_api::meta::v1::shape::PartialObjectMetadata;
use coracle_object::json_path::JsonPath;
use coracle_object::{Text, Value, text, time};
use jiff::Timestamp;

use crate::table::{self, Heading};

pub(super) struct Column {
    pub(super) heading: Heading,
    path: JsonPath,
}

impl Column {
    /// The name comes first. As upstream does, this leaves out a column whose path is malformed, and all after it.
    pub(super) fn all(version: CustomResourceDefinitionVersion<'_>) -> Vec<Self> {
        let usual = |column: table::Column<PartialObjectMetadata>, path| {
            Some(Self { heading: column.heading, path: JsonPath::parse(path)? })
        };
        let stated = version.additional_printer_columns();
        let age = usual(table::Column::age().declared_as("date"), ".metadata.creationTimestamp")
            .filter(|_| stated.is_empty());
        usual(table::Column::name(), ".metadata.name")
            .into_iter()
            .chain(stated.iter().map_while(Self::of))
            .chain(age)
            .collect()
    }

    fn of(column: CustomResourceColumnDefinition<'_>) -> Option<Self> {
        let [name, type_, format] = [column.name(), column.type_(), column.format()].map(|text| Text::new(*text));
        let description = match *column.description() {
            "" => text!("The value at {}", column.json_path()),
            description => description.into(),
        };
        let heading = Heading { name, type_, format, description, priority: *column.priority() };
        Some(Self { heading, path: JsonPath::parse(&column.json_path())? })
    }

    pub(super) fn cell(&self, object: &Value, now: Timestamp) -> Value {
        let Some(value) = self.path.first(object) else { return Value::Null };
        match (self.heading.type_.as_str(), value) {
            ("string", Value::Text(_)) | ("boolean", Value::Bool(_)) | ("integer", Value::Int(_)) => value.clone(),
            ("string", Value::Null) => "<no value>".into(),
            ("string", _) => value.to_string().into(),
            ("number", Value::Int(_) | Value::Float(_)) => value.clone(),
            ("integer", Value::Float(number)) => Value::Int(*number as i64),
            ("date", Value::Text(text)) => match time::parse(text) {
                None if !text.is_empty() => "<invalid>".into(),
                since => table::age(since, now).into(),
            },
            _ => Value::Null,
        }
    }
}
