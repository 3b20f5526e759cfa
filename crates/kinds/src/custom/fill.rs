//! Fills in a schema's defaults.

use coracle_object::{Map, Value};

use super::node::Node;

impl Node {
    /// The map with its defaults, or `None` if it lacks none. All that does not change stays shared.
    pub(super) fn filled(&self, map: &Map) -> Option<Map> {
        if !self.holds_defaults {
            return None;
        }
        let missing = self.properties.iter().filter(|(name, node)| node.default.is_some() && !map.contains_key(name));
        let missing = missing.filter_map(|(name, node)| Some((name.clone(), node.full_default()?)));
        let present = map.iter().filter_map(|(key, value)| Some((key.clone(), self.under(key)?.filled_value(value)?)));
        let changes: Vec<_> = missing.chain(present).collect();
        let unchanged = || map.iter().map(|(key, value)| (key.clone(), value.clone()));
        (!changes.is_empty()).then(|| unchanged().chain(changes).collect())
    }

    fn filled_value(&self, value: &Value) -> Option<Value> {
        match (value, &self.items) {
            (Value::Null, _) if !self.is_nullable => self.full_default(),
            (Value::Map(map), _) => self.filled(map).map(Value::Map),
            (Value::List(items), Some(node)) if self.holds_defaults => {
                let mut filled = None;
                for (at, item) in items.iter().enumerate().filter_map(|(at, item)| Some((at, node.filled_value(item)?)))
                {
                    filled.get_or_insert_with(|| items.to_vec())[at] = item;
                }
                filled.map(Value::from)
            }
            _ => None,
        }
    }

    /// A default gets the defaults under it too.
    fn full_default(&self) -> Option<Value> {
        self.default.as_ref().map(|default| self.filled_value(default).unwrap_or_else(|| default.clone()))
    }
}
