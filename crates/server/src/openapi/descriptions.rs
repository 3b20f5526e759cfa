//! Puts prose on the built-in definitions, in a build that has it.

use std::iter::Peekable;

#[cfg(feature = "descriptions")]
use coracle_descriptions::lines;
use coracle_object::{Map, Value, json};

#[cfg(not(feature = "descriptions"))]
fn lines() -> impl Iterator<Item = String> {
    std::iter::empty()
}

/// Reads the prose from start to end as a document is written, so that little of it is ever in memory.
pub(super) struct Descriptions(Peekable<Box<dyn Iterator<Item = String> + Send>>);

impl Descriptions {
    pub(super) const ARE_BUILT_IN: bool = cfg!(feature = "descriptions");

    pub(super) fn built_in() -> Self {
        Self::of(Box::new(lines()))
    }

    fn of(lines: Box<dyn Iterator<Item = String> + Send>) -> Self {
        Self(lines.peekable())
    }

    /// Names must come in ascending order.
    pub(super) fn add_to(&mut self, name: &str, definition: &mut Map) {
        let Some(prose) = self.advance_to(name) else { return };
        if let Some(Value::Map(properties)) = definition.get_mut("properties") {
            for (field, property) in properties.iter_mut() {
                describe(property.make_map(), prose.get(field));
            }
        }
        describe(definition, prose.get(""));
    }

    fn advance_to(&mut self, name: &str) -> Option<Value> {
        while self.0.next_if(|line| line.split(' ').next() < Some(name)).is_some() {}
        json::parse(self.0.peek()?.strip_prefix(name)?.strip_prefix(' ')?.as_bytes()).ok()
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
    fn prose_goes_only_on_what_it_is_about() {
        let lines =
            [r#"A {"c":"Passed by."}"#, r#"Pod {"":"A pod.","b":"Its b.","gone":"No more."}"#, r#"Pods {"":"?"}"#];
        let mut descriptions = Descriptions::of(Box::new(lines.into_iter().map(String::from)));
        let mut definition = parsed(r#"{"properties":{"b":{"type":"string"},"c":{}}}"#);
        for name in ["Po", "Pod", "PodList", "Z"] {
            descriptions.add_to(name, definition.make_map());
        }
        let want = r#"{"description":"A pod.","properties":{"b":{"type":"string","description":"Its b."},"c":{}}}"#;
        assert_eq!(definition, parsed(want));
    }

    #[test]
    #[cfg_attr(not(feature = "descriptions"), ignore = "needs the feature `descriptions`")]
    fn every_kind_in_the_schema_is_described() {
        let kinds = coracle_api::RECORDS.iter().filter(|record| record.extensions.is_some());
        let kinds = kinds.filter(|record| record.field("kind").is_some() && record.field("items").is_none());
        let (mut names, mut descriptions) = (Vec::from_iter(kinds.map(|record| record.name)), Descriptions::built_in());
        names.sort();
        assert!(names.contains(&"io.k8s.api.core.v1.Pod"));
        names.retain(|name| descriptions.advance_to(name).is_none_or(|prose| prose.get("").is_none()));
        assert_eq!(names, [""; 0]);
    }
}
