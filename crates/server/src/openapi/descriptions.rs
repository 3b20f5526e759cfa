//! Puts prose on the built-in definitions, in a build that has it.

use coracle_object::{Map, Status, Value};

/// Unpacked for one document, and gone with it.
pub(super) struct Descriptions(Map);

impl Descriptions {
    pub(super) const ARE_BUILT_IN: bool = cfg!(feature = "descriptions");

    #[cfg(feature = "descriptions")]
    pub(super) fn unpack() -> Result<Self, Status> {
        let json = coracle_descriptions::unpack().map_err(Status::internal)?;
        Ok(Self(coracle_object::json::parse(&json).map_err(Status::internal)?.into_map().unwrap_or_default()))
    }

    #[cfg(not(feature = "descriptions"))]
    pub(super) fn unpack() -> Result<Self, Status> {
        Ok(Self(Map::new()))
    }

    pub(super) fn add_to(&self, name: &str, definition: &mut Map) {
        let Some(prose) = self.0.get(name) else { return };
        if let Some(Value::Map(properties)) = definition.get_mut("properties") {
            for (field, property) in properties.iter_mut() {
                describe(property.make_map(), prose.get(field));
            }
        }
        describe(definition, prose.get(""));
    }
}

fn describe(schema: &mut Map, text: Option<&Value>) {
    if let Some(text) = text {
        schema.insert("description", text.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parsed;

    #[test]
    fn prose_goes_only_on_what_is_there() {
        let descriptions =
            Descriptions(parsed(r#"{"A":{"":"An A.","b":"Its b.","gone":"No more."}}"#).into_map().unwrap());
        let mut definition = parsed(r#"{"properties":{"b":{"type":"string"},"c":{}}}"#);
        descriptions.add_to("Other", definition.make_map());
        descriptions.add_to("A", definition.make_map());
        let want = r#"{"description":"An A.","properties":{"b":{"type":"string","description":"Its b."},"c":{}}}"#;
        assert_eq!(definition, parsed(want));
    }

    #[test]
    #[cfg_attr(not(feature = "descriptions"), ignore = "needs the feature `descriptions`")]
    fn every_kind_in_the_schema_is_described() {
        let descriptions = Descriptions::unpack().unwrap();
        let kinds = coracle_api::RECORDS.iter().filter(|record| record.extensions.is_some());
        let kinds = kinds.filter(|record| record.field("kind").is_some() && record.field("items").is_none());
        let undescribed = kinds.filter(|record| descriptions.0.get(record.name).and_then(|all| all.get("")).is_none());
        assert_eq!(undescribed.map(|record| record.name).collect::<Vec<_>>(), [""; 0]);
    }
}
