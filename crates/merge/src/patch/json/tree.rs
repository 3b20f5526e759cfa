//! A value under edit. It takes thousands of edits to one large map or list in its stride, where a `Value` would shift
//! all its entries every time.

use std::collections::BTreeMap;

use coracle_object::{Text, Value};

use super::chunks::Chunks;

pub(super) struct Tree {
    content: Content,
    /// Kept once known, so that moving a large tree to and fro measures it once. A removal does not lower it.
    height: Option<usize>,
}

enum Content {
    /// No path has led into it, so it is still shared, and raw JSON keeps its spelling.
    Closed(Value),
    Map(BTreeMap<Text, Tree>),
    List(Chunks<Tree>),
}

impl Tree {
    pub(super) fn new(value: Value) -> Self {
        Self { content: Content::Closed(value), height: None }
    }

    pub(super) fn to_value(&self) -> Value {
        match &self.content {
            Content::Closed(value) => value.clone(),
            Content::Map(map) => Value::Map(map.iter().map(|(key, tree)| (key.clone(), tree.to_value())).collect()),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
        }
    }

    /// How many levels of maps and lists it has.
    pub(super) fn height(&mut self) -> usize {
        *self.height.get_or_insert_with(|| match &mut self.content {
            Content::Closed(value) => value.height(),
            Content::Map(map) => 1 + map.values_mut().map(Self::height).max().unwrap_or(0),
            Content::List(items) => 1 + items.iter_mut().map(Self::height).max().unwrap_or(0),
        })
    }

    fn open(&mut self) -> &mut Content {
        if let Content::Closed(value) = &self.content {
            let closed = |value: &Value| Self::new(value.clone());
            self.content = match &*value.parsed() {
                Value::Map(map) => Content::Map(map.iter().map(|(key, value)| (key.clone(), closed(value))).collect()),
                Value::List(items) => Content::List(Chunks::new(items.iter().map(closed))),
                scalar => Content::Closed(scalar.clone()),
            };
        }
        &mut self.content
    }

    /// The tree at `path`, which the caller is about to make at least `height` high.
    pub(super) fn descend(&mut self, path: &[Text], height: usize) -> Option<&mut Self> {
        self.height = self.height.map(|known| known.max(path.len() + height));
        let Some((first, rest)) = path.split_first() else { return Some(self) };
        let child = match self.open() {
            Content::Map(map) => map.get_mut(first),
            Content::List(items) => items.get_mut(index(first, items.len())?),
            Content::Closed(_) => None,
        };
        child?.descend(rest, height)
    }

    pub(super) fn get(&mut self, key: &Text) -> Option<Value> {
        match self.open() {
            Content::Map(map) => Some(map.get(key).map(Self::to_value).unwrap_or_default()),
            Content::List(items) => items.get_mut(index(key, items.len())?).map(|item| item.to_value()),
            Content::Closed(_) => None,
        }
    }

    pub(super) fn remove(&mut self, key: &Text) -> Option<Self> {
        match self.open() {
            Content::Map(map) => map.remove(key),
            Content::List(items) => items.remove(index(key, items.len())?),
            Content::Closed(_) => None,
        }
    }

    pub(super) fn replace(&mut self, key: &Text, tree: Self) -> Option<()> {
        match self.open() {
            Content::Map(map) => drop(map.insert(key.clone(), tree)),
            Content::List(items) => *items.get_mut(index(key, items.len())?)? = tree,
            Content::Closed(_) => return None,
        }
        Some(())
    }

    pub(super) fn insert(&mut self, key: &Text, tree: Self) -> Option<()> {
        match self.open() {
            Content::List(items) if key == "-" => items.insert(items.len(), tree),
            Content::List(items) => items.insert(index(key, items.len() + 1)?, tree),
            _ => return self.replace(key, tree),
        }
        Some(())
    }
}

/// One of `count` places.
fn index(token: &str, count: usize) -> Option<usize> {
    let signed: isize = token.parse().ok()?;
    let start = if signed < 0 { count } else { 0 };
    start.checked_add_signed(signed).filter(|index| *index < count)
}
