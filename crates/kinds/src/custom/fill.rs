//! Fills in a schema's defaults.

use coracle_object::{Map, Value};

use super::node::Node;

/// A default is repeated for each item of a list, and may itself be a list, so a small schema can ask for any amount.
/// This is twice what can be stored.
pub(super) const MOST_DEFAULTED_BYTES: usize = 3 << 20;

pub(super) struct Overflow;

impl Node {
    /// The map with its defaults, or `None` if it lacks none. All that does not change stays shared.
    pub(super) fn filled(&self, map: &Map) -> Result<Option<Map>, Overflow> {
        Filler { room: MOST_DEFAULTED_BYTES }.map(self, map)
    }
}

struct Filler {
    room: usize,
}

impl Filler {
    fn map(&mut self, node: &Node, map: &Map) -> Result<Option<Map>, Overflow> {
        if !node.holds_defaults {
            return Ok(None);
        }
        let mut changes = Vec::new();
        let defaulted = node.defaulted.iter().map(|at| &node.properties[*at]);
        for (name, property) in defaulted.filter(|(name, _)| !map.contains_key(name)) {
            self.take(name.len() + r#""":"#.len())?;
            changes.extend(self.default_of(property)?.map(|default| (name.clone(), default)));
        }
        for (key, value, inner) in map.iter().filter_map(|(key, value)| Some((key, value, node.under(key)?))) {
            changes.extend(self.value(inner, value)?.map(|filled| (key.clone(), filled)));
        }
        let unchanged = || map.iter().map(|(key, value)| (key.clone(), value.clone()));
        Ok((!changes.is_empty()).then(|| unchanged().chain(changes).collect()))
    }

    fn value(&mut self, node: &Node, value: &Value) -> Result<Option<Value>, Overflow> {
        match (value, &node.items) {
            (Value::Null, _) if !node.is_nullable => self.default_of(node),
            (Value::Map(map), _) => Ok(self.map(node, map)?.map(Value::Map)),
            (Value::List(items), Some(of_items)) if node.holds_defaults => {
                let mut filled = None;
                for (at, item) in items.iter().enumerate() {
                    if let Some(item) = self.value(of_items, item)? {
                        filled.get_or_insert_with(|| items.to_vec())[at] = item;
                    }
                }
                Ok(filled.map(Value::from))
            }
            _ => Ok(None),
        }
    }

    /// A default gets the defaults under it too.
    fn default_of(&mut self, node: &Node) -> Result<Option<Value>, Overflow> {
        let Some(default) = &node.default else { return Ok(None) };
        self.take(node.default_bytes)?;
        Ok(Some(self.value(node, default)?.unwrap_or_else(|| default.clone())))
    }

    fn take(&mut self, bytes: usize) -> Result<(), Overflow> {
        self.room = self.room.checked_sub(bytes).ok_or(Overflow)?;
        Ok(())
    }
}
