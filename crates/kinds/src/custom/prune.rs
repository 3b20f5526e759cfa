//! Drops what a schema does not know. Unlike a built-in kind's decoding, it leaves types for validation to judge.

use coracle_api::Shape;
use coracle_api::meta::v1::shape::ObjectMeta;
use coracle_merge::json_form;
use coracle_object::schema::Link;
use coracle_object::{Map, Mismatch, Oddities, Path, Schema, Value, conform_at};

use super::node::{Node, Others};

impl Node {
    pub(crate) fn pruned(&self, value: &Value, oddities: &mut Oddities) -> Result<Value, Mismatch> {
        Pruner { oddities, drops_nulls: true }.value(Some(self), false, value, Path::Root)
    }

    /// Upstream validates the result of an apply before it prunes that. So a null is refused there, and not dropped.
    pub(super) fn pruned_after_apply(&self, value: &Value) -> Result<Value, Mismatch> {
        Pruner { oddities: &mut Oddities::default(), drops_nulls: false }.value(Some(self), false, value, Path::Root)
    }
}

struct Pruner<'a> {
    oddities: &'a mut Oddities,
    drops_nulls: bool,
}

impl Pruner<'_> {
    /// A list that keeps unknown fields passes that on to its items, but a map does not to its entries.
    fn value(&mut self, node: Option<&Node>, keeps: bool, value: &Value, path: Path<'_>) -> Result<Value, Mismatch> {
        let keeps = keeps || node.is_some_and(|node| node.keeps_unknown);
        Ok(match value {
            _ if keeps && node.is_none() => value.clone(),
            Value::Map(map) => self.map(node, keeps, map, path)?.into(),
            Value::List(items) => {
                let of_items = node.and_then(|node| node.items.as_deref());
                let items =
                    items.iter().enumerate().map(|(at, item)| self.value(of_items, keeps, item, path.index(at)));
                items.collect::<Result<Vec<_>, _>>()?.into()
            }
            _ => value.clone(),
        })
    }

    fn map(&mut self, node: Option<&Node>, keeps: bool, map: &Map, path: Path<'_>) -> Result<Map, Mismatch> {
        let mut kept = Vec::with_capacity(map.len());
        let takes_any_key = node.is_some_and(|node| !matches!(node.others, Others::Unstated));
        for (key, value) in map.iter() {
            let (inner, here) = (node.and_then(|node| node.under(key)), path.key(key));
            let value = match key.as_str() {
                _ if value.is_null() && inner.is_some_and(|inner| self.drops_null_for(inner)) => continue,
                "metadata" if node.is_some_and(|node| node.is_object) => self.metadata(value, here)?,
                "apiVersion" | "kind" if node.is_some_and(|node| node.is_object) => match value {
                    Value::Text(_) => value.clone(),
                    _ => return Err(Mismatch { path: here.to_string(), why: "must be a string".into() }),
                },
                _ if inner.is_some() || takes_any_key => self.value(inner, false, value, here)?,
                _ if keeps => value.clone(),
                _ => {
                    self.oddities.unknown(here);
                    continue;
                }
            };
            kept.push((key.clone(), value));
        }
        Ok(Map::from_entries(kept))
    }

    fn drops_null_for(&self, node: &Node) -> bool {
        !node.is_nullable && node.default.is_none() && (self.drops_nulls || node.type_.is_empty())
    }

    fn metadata(&mut self, value: &Value, path: Path<'_>) -> Result<Value, Mismatch> {
        let metadata = conform_at(value, &Schema::Record(Link::Static(ObjectMeta::RECORD)), path, self.oddities)?;
        Ok(match (path, metadata) {
            // The object's own is stored as any other's is. An embedded one is stored as its JSON.
            (Path::Key(Path::Root, _), metadata) => metadata,
            (_, metadata) => json_form(ObjectMeta::RECORD, metadata.as_map().unwrap_or(Map::empty())).into(),
        })
    }
}
