//! How large the value of an expression can be.

use crate::shape::Shape;
use crate::types::Type;

#[derive(Clone)]
pub(crate) struct Extent {
    /// `u64::MAX` if nothing bounds it.
    pub size: u64,
    pub contents: Option<Contents>,
    place: Place,
}

/// The sizes of the keys and values of a list or map that an expression makes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contents {
    pub key: u64,
    pub value: u64,
}

impl Contents {
    pub(crate) fn union(self, other: Self) -> Self {
        Self { key: self.key.max(other.key), value: self.value.max(other.value) }
    }
}

/// Where in the schema a value is from.
#[derive(Clone)]
enum Place {
    Computed,
    At(Shape),
    /// From below a part of the schema that has no shape.
    Lost,
}

/// From a value to a part of it.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    Field(&'a str),
    Element,
    Key,
    Position,
}

impl Extent {
    pub(crate) fn sized(size: u64) -> Self {
        Self { size, contents: None, place: Place::Computed }
    }

    /// Of a value about which only its type is known.
    pub(crate) fn of(ty: &Type) -> Self {
        Self::sized(if ty.is_scalar() { 1 } else { u64::MAX })
    }

    pub(crate) fn at(shape: &Shape) -> Self {
        Self { size: shape.most(), contents: None, place: Place::At(shape.clone()) }
    }

    pub(crate) fn holding(self, contents: Option<Contents>) -> Self {
        Self { contents, ..self }
    }

    pub(crate) fn resized(self, size: u64) -> Self {
        Self { size, ..self }
    }

    /// The size of the items, if this is a list from the schema.
    pub(super) fn item_size(&self) -> u64 {
        match &self.place {
            Place::At(shape) => shape.element().map_or(u64::MAX, Shape::most),
            _ => u64::MAX,
        }
    }
}

/// Follows values through the schema.
///
/// For a custom resource, upstream takes the first step of any path to be `self`. So a part of a computed value falls
/// back on the size of `self`, which is nothing if that is an object. Whether a rule is accepted can turn on this.
#[derive(Clone, Copy)]
pub(crate) struct Sizer<'a> {
    pub fallback: Option<&'a Shape>,
}

impl Sizer<'_> {
    /// Of a name that has no shape of its own.
    pub(crate) fn name(self, ty: &Type) -> Extent {
        Self::found(self.fallback, ty)
    }

    pub(crate) fn part(self, whole: &Extent, step: Step<'_>, ty: &Type) -> Extent {
        let shape = match (&whole.place, step) {
            (Place::Computed, _) => self.fallback,
            // Only of a device's attributes does it see that `map.key` is one of the values.
            (Place::At(Shape::Map(map)), Step::Field(_)) if matches!(map.values, Shape::Any(_)) => Some(&map.values),
            (Place::At(shape), Step::Field(name)) => shape.field(name),
            (Place::At(shape), Step::Element) => shape.element(),
            (Place::At(Shape::Map(map)), Step::Key) => Some(&map.keys),
            _ => None,
        };
        let part = Self::found(shape, ty);
        match (whole.contents.filter(|_| part.size == u64::MAX), step) {
            (Some(contents), Step::Element) => part.resized(contents.value),
            (Some(contents), Step::Key) => part.resized(contents.key),
            _ => part,
        }
    }

    fn found(shape: Option<&Shape>, ty: &Type) -> Extent {
        shape.map_or_else(|| Extent { place: Place::Lost, ..Extent::of(ty) }, Extent::at)
    }
}
