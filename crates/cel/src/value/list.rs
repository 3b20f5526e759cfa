use std::collections::HashMap;
use std::sync::Arc;

use coracle_object::Text;

use super::{ItemKey, Lens, Val};
use crate::meter::{Meter, Outcome, failed};
use crate::shape::{Identity, ListShape, Shape};

#[derive(Clone)]
pub(crate) enum List {
    Made(Arc<Made>),
    Stored(coracle_object::List, Lens),
}

pub(crate) struct Made {
    items: Vec<Val>,
    /// Of the set or keyed list that this was added to, since the sum is one too.
    shape: Option<Arc<ListShape>>,
    pub(super) depth: usize,
}

impl From<Vec<Val>> for List {
    fn from(items: Vec<Val>) -> Self {
        Self::made(items, None)
    }
}

impl List {
    fn made(items: Vec<Val>, shape: Option<Arc<ListShape>>) -> Self {
        let depth = 1 + items.iter().map(Val::depth).max().unwrap_or(0);
        Self::Made(Arc::new(Made { items, shape, depth }))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Made(made) => made.items.len(),
            Self::Stored(items, _) => items.len(),
        }
    }

    pub(crate) fn get(&self, index: usize, meter: &Meter<'_>) -> Outcome {
        meter.handle(1)?;
        let item = match self {
            Self::Made(made) => made.items.get(index).cloned().map(Ok),
            Self::Stored(items, lens) => items.get(index).map(|item| lens.element().read(item, meter)),
        };
        item.unwrap_or_else(|| Err(failed!("index out of bounds: {index}")))
    }

    pub(crate) fn items(&self, meter: &Meter<'_>) -> impl DoubleEndedIterator<Item = Outcome> + ExactSizeIterator {
        (0..self.len()).map(move |index| self.get(index, meter))
    }

    pub(crate) fn contains(&self, wanted: &Val, meter: &Meter<'_>) -> Outcome<bool> {
        for item in self.items(meter) {
            if item?.equals(wanted, meter)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A set or a keyed list equals another list with the same items in any order.
    pub(super) fn equals(&self, other: &Self, meter: &Meter<'_>) -> Outcome<bool> {
        if self.len() != other.len() {
            return Ok(false);
        }
        if let Some(shape) = self.unordered_shape() {
            return self.has_all_of(other, keys(shape), meter);
        }
        for index in 0..self.len() {
            if !self.get(index, meter)?.equals(&other.get(index, meter)?, meter)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn has_all_of(&self, other: &Self, keys: &[Text], meter: &Meter<'_>) -> Outcome<bool> {
        let index = Index::of(self, keys, meter)?;
        for item in other.items(meter) {
            let item = item?;
            match index.find(&item, meter)? {
                Some(at) if keys.is_empty() || index.items[at].equals(&item, meter)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// A set takes only the items that it lacks. In a keyed list, an item replaces the one that has its key.
    pub(crate) fn concatenate(&self, other: &Self, meter: &Meter<'_>) -> Outcome<Self> {
        let Some(shape) = self.unordered_shape() else {
            return Ok(self.items(meter).chain(other.items(meter)).collect::<Outcome<Vec<_>>>()?.into());
        };
        let mut index = Index::of(self, keys(shape), meter)?;
        for item in other.items(meter) {
            let item = item?;
            match index.find(&item, meter)? {
                Some(at) => index.items[at] = item,
                None => index.push(item, meter)?,
            }
        }
        Ok(Self::made(index.items, Some(shape.clone())))
    }

    fn unordered_shape(&self) -> Option<&Arc<ListShape>> {
        match self {
            Self::Made(made) => made.shape.as_ref(),
            Self::Stored(_, Lens::Shaped(Shape::List(shape))) if !matches!(shape.identity, Identity::Position) => {
                Some(shape)
            }
            Self::Stored(..) => None,
        }
    }
}

fn keys(shape: &ListShape) -> &[Text] {
    if let Identity::Keys(keys) = &shape.identity { keys } else { &[] }
}

/// The items of a keyed list, or with no keys of a set, to be found by identity.
struct Index<'a> {
    keys: &'a [Text],
    items: Vec<Val>,
    positions: HashMap<ItemKey, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn of(list: &List, keys: &'a [Text], meter: &Meter<'_>) -> Outcome<Self> {
        let mut index = Self { keys, items: Vec::new(), positions: HashMap::new() };
        list.items(meter).try_for_each(|item| index.push(item?, meter))?;
        Ok(index)
    }

    fn push(&mut self, item: Val, meter: &Meter<'_>) -> Outcome<()> {
        self.positions.entry(ItemKey::of(&item, self.keys, meter)?).or_default().push(self.items.len());
        self.items.push(item);
        Ok(())
    }

    fn find(&self, item: &Val, meter: &Meter<'_>) -> Outcome<Option<usize>> {
        for &at in self.positions.get(&ItemKey::of(item, self.keys, meter)?).into_iter().flatten() {
            if !self.keys.is_empty() || self.items[at].equals(item, meter)? {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }
}
