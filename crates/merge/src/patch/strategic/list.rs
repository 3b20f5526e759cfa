//! Which items a patched list has.

use std::collections::{BTreeMap, BTreeSet};

use coracle_object::schema::{Field, PatchStrategy, Record};
use coracle_object::{Path, Schema, Status, Value};

use super::order::{Item, arrange, places};
use super::{Intent, PATCH, SET_ORDER, patch_map, record_of, unknown_directive, without_directives};
use crate::order::Ordered;
use crate::patch::unprocessable;
use crate::unclassified;

/// How often one list of a patch may name one item. Each time costs as much as the item is large.
const MAX_MENTIONS: usize = 32;

pub(super) struct ListField<'a> {
    strategy: PatchStrategy,
    items: Option<&'a Record>,
    path: Path<'a>,
}

struct Merged {
    items: Vec<Item>,
    /// The keys of the items that were kept and then of those that were added, before `items` were put in order.
    keys: Vec<Ordered>,
}

impl<'a> ListField<'a> {
    pub(super) fn new(field: &'a Field, path: Path<'a>) -> Result<Self, Status> {
        match &field.schema {
            Schema::List(list) => Ok(Self { strategy: field.patch, items: record_of(&list.items), path }),
            _ => Err(unclassified(format_args!("{path}: is not a list"))),
        }
    }

    pub(super) fn patch(&self, current: &[Value], patch: &[Value], intent: Intent) -> Result<Vec<Value>, Status> {
        if intent == Intent::Merge && !self.strategy.merge {
            return Ok(patch.to_vec());
        }
        self.check_alike(current, patch)?;
        if intent == Intent::Subtract && self.strategy.merge_key.is_none() {
            let unwanted: BTreeSet<Ordered> = self.keys(patch)?.into_iter().collect();
            let kept = self.keyed(current)?.into_iter().filter(|item| !unwanted.contains(&item.key));
            return Ok(values(kept));
        }
        Ok(values(self.merge(current, patch)?.items))
    }

    /// Patches a list that has a `$setElementOrder`.
    pub(super) fn patch_in_order(
        &self,
        current: Option<&[Value]>,
        patch: Option<&[Value]>,
        order: &[Value],
    ) -> Result<Vec<Value>, Status> {
        let order = order.iter().map(|item| self.key(item)).collect::<Result<Vec<_>, _>>()?;
        self.check_follows(patch.unwrap_or_default(), &order)?;
        self.check_alike(current.unwrap_or_default(), patch.unwrap_or_default())?;
        let mut former = self.keys(current.unwrap_or_default())?;
        if former.is_empty() && patch.is_none_or(<[_]>::is_empty) {
            return Err(self.fault("there are no items to put in order"));
        }
        let items = match (current, patch) {
            (_, None) => self.keyed(current.unwrap_or_default())?,
            (None, Some(patch)) => self.keyed(&patch.iter().filter_map(without_directives).collect::<Vec<_>>())?,
            (Some(_), Some(patch)) if !self.strategy.merge => self.keyed(patch)?,
            (Some(current), Some(patch)) => {
                let merged = self.merge(current, patch)?;
                // Upstream edits the list in place, so for each deleted item an added one seems to have been last.
                if self.strategy.merge_key.is_some() {
                    former = merged.keys.into_iter().take(former.len()).collect();
                }
                merged.items
            }
        };
        Ok(values(arrange(items, &order, &former)))
    }

    fn merge(&self, current: &[Value], patch: &[Value]) -> Result<Merged, Status> {
        let (mut items, mentions) = self.obey_directives(current, patch)?;
        let mut seen = BTreeSet::new();
        items.retain(|item| self.strategy.merge_key.is_some() || seen.insert(item.key.clone()));
        let (former, order) = (keys_of(&items), keys_of(&mentions));

        // Of items with one key, such as a port that has two protocols, the first takes every patch.
        let (mut places, mut counts) = (places(&former), BTreeMap::new());
        for (key, mention) in order.iter().zip(mentions) {
            let at = *places.entry(key).or_insert(items.len());
            let times = counts.entry(at).or_insert(0);
            *times += 1;
            match (items.get_mut(at).map(|item| &mut item.value), &mention.value) {
                (None, _) => items.push(mention),
                (Some(Value::Map(_)), _) if *times > MAX_MENTIONS => {
                    let (path, key) = (self.path, &key.0);
                    return Err(unprocessable(format_args!("{path}: names {key} more than {MAX_MENTIONS} times")));
                }
                (Some(Value::Map(item)), Value::Map(patch)) => {
                    *item = patch_map(item, patch, self.items, self.path.index(at))?;
                }
                (Some(_), _) => {}
            }
        }
        Ok(Merged { keys: keys_of(&items), items: arrange(items, &order, &former) })
    }

    /// The items that are left, and the items of the patch that are still to be merged into them.
    fn obey_directives(&self, current: &[Value], patch: &[Value]) -> Result<(Vec<Item>, Vec<Item>), Status> {
        let (mut mentions, mut deleted, mut replaces) = (Vec::new(), BTreeSet::new(), false);
        for (index, item) in patch.iter().enumerate() {
            match item.get(PATCH).map(|directive| (directive, directive.as_str())) {
                None => mentions.push(Item { key: self.key(item)?, value: item.clone() }),
                Some((_, Some("delete"))) => drop(deleted.insert(self.key(item)?)),
                Some((_, Some("replace"))) => replaces = true,
                Some((other, _)) => return Err(unknown_directive(other, self.path.index(index))),
            }
        }
        if replaces {
            return Ok((mentions, Vec::new()));
        }
        let mut kept = self.keyed(current)?;
        kept.retain(|item| !deleted.contains(&item.key));
        Ok((kept, mentions))
    }

    /// A patch must name its items in the order that it asks for.
    fn check_follows(&self, patch: &[Value], order: &[Ordered]) -> Result<(), Status> {
        let mut unmatched = order.iter();
        for item in patch.iter().filter(|_| !order.is_empty()) {
            let follows = match item.get(PATCH) {
                // Upstream reads no further once the order has run out.
                Some(directive) => directive.as_str() == Some("delete") || unmatched.len() > 0,
                None => {
                    let key = self.key(item)?;
                    unmatched.any(|listed| *listed == key)
                }
            };
            if !follows {
                return Err(self.fault(format_args!("the order in the patch does not match its {SET_ORDER}")));
            }
        }
        Ok(())
    }

    fn check_alike(&self, current: &[Value], patch: &[Value]) -> Result<(), Status> {
        let mut sorts = current.iter().chain(patch).map(Value::sort);
        match sorts.next() {
            Some("array") => Err(unprocessable(format_args!("{}: a list of lists cannot be merged", self.path))),
            Some(first) if sorts.any(|sort| sort != first) => Err(self.fault("the items are not all of one type")),
            _ => Ok(()),
        }
    }

    fn key(&self, item: &Value) -> Result<Ordered, Status> {
        match (self.strategy.merge_key, item) {
            (None, Value::Map(_)) => Err(self.fault("there is no merge key to pair its items by")),
            (None, scalar) => Ok(Ordered::of(scalar)),
            (Some(name), item) => {
                let missing = || self.fault(format_args!("an item does not contain declared merge key: {name}"));
                item.get(name).map(Ordered::of).ok_or_else(missing)
            }
        }
    }

    /// An item of the object leaves out a key that is zero, where its JSON has one.
    fn stored_key(&self, item: &Value) -> Result<Ordered, Status> {
        let field = self.items.zip(self.strategy.merge_key).and_then(|(items, name)| items.field(name));
        let shown = field.zip(item.as_map()).and_then(|(field, item)| field.shown(item.get(&field.name)));
        shown.map_or_else(|| self.key(item), |key| Ok(Ordered::of(key)))
    }

    fn keys(&self, items: &[Value]) -> Result<Vec<Ordered>, Status> {
        items.iter().map(|item| self.stored_key(item)).collect()
    }

    fn keyed(&self, items: &[Value]) -> Result<Vec<Item>, Status> {
        items.iter().map(|item| Ok(Item { key: self.stored_key(item)?, value: item.clone() })).collect()
    }

    fn fault(&self, why: impl std::fmt::Display) -> Status {
        unclassified(format_args!("{}: {why}", self.path))
    }
}

fn keys_of(items: &[Item]) -> Vec<Ordered> {
    items.iter().map(|item| item.key.clone()).collect()
}

fn values(items: impl IntoIterator<Item = Item>) -> Vec<Value> {
    items.into_iter().map(|item| item.value).collect()
}
