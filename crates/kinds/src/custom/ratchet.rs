//! Pairs the parts of an object with their old selves, so that an update may keep what the schema has come to refuse.

use coracle_object::Value;
use foldhash::HashMap;

use super::node::Node;

impl Node {
    /// For each item of a list with keys, the old item with the same key. Other lists' items have no counterparts.
    pub(super) fn counterparts<'a>(&self, old: Option<&'a Value>) -> impl Fn(&Value) -> Option<&'a Value> {
        let items = old.and_then(Value::as_list).unwrap_or_default();
        let by_key: HashMap<_, _> =
            items.iter().rev().filter_map(|item| Some((self.key_of(item)?.to_string(), item))).collect();
        move |item| if by_key.is_empty() { None } else { by_key.get(&self.key_of(item)?.to_string()).copied() }
    }

    /// Upstream finds a map unchanged only if the schema has all its keys.
    pub(super) fn is_unchanged(&self, new: &Value, old: &Value) -> bool {
        match (new, old, self.items.as_deref()) {
            (Value::Map(new), Value::Map(old), _) => {
                let is_same = |(key, value)| Some(self.under(key)?.is_unchanged(value, old.get(key)?));
                new.len() == old.len() && new.iter().all(|(key, value)| is_same((key.as_str(), value)) == Some(true))
            }
            (Value::List(items), Value::List(old_items), Some(node)) if self.key_of(&Value::Null).is_some() => {
                let counterpart = self.counterparts(Some(old));
                items.len() == old_items.len()
                    && items.iter().all(|item| counterpart(item).is_some_and(|old| node.is_unchanged(item, old)))
            }
            _ => new == old,
        }
    }
}
