//! Field paths that follow a view as it is read, so that no rule spells one.

use std::cell::RefCell;
use std::fmt;
use std::ops::Deref;

use coracle_object::{Text, Value};

/// The steps that views have taken through one object. A view made without one records nothing, and has no path.
pub struct Trail(RefCell<Vec<(Node, Step<Text>)>>);

impl Default for Trail {
    /// With room for a walk through an ordinary pod.
    fn default() -> Self {
        Self(Vec::with_capacity(256).into())
    }
}

/// A step on a trail, counted from 1. Node 0 is the object itself.
type Node = u32;

#[derive(Clone, Copy)]
enum Step<Key> {
    Field(&'static str),
    Index(usize),
    Key(Key),
    DottedKey(Key),
}

/// A map or list that a view has entered.
#[derive(Clone, Copy)]
pub(crate) struct Anchor<'a> {
    trail: Option<&'a Trail>,
    node: Node,
}

impl<'a> Anchor<'a> {
    pub(crate) fn root(trail: Option<&'a Trail>) -> Self {
        Self { trail, node: 0 }
    }

    #[inline]
    pub(crate) fn place(self) -> Place<'a> {
        Place { anchor: self, step: None }
    }
}

/// Where something is in an object. It prints as a field path: `spec.containers[0].name`.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    anchor: Anchor<'a>,
    /// The last step is written to the trail only if something goes on from here, which nothing does from a scalar.
    step: Option<Step<&'a str>>,
}

impl<'a> Place<'a> {
    /// A place outside any object, for a value that needs no path.
    pub const NOWHERE: Self = Self { anchor: Anchor { trail: None, node: 0 }, step: None };

    #[inline]
    pub(crate) fn enter(self) -> Anchor<'a> {
        let (Some(trail), Some(step)) = (self.anchor.trail, self.step) else { return self.anchor };
        Anchor { trail: Some(trail), node: trail.record(self.anchor.node, step) }
    }

    #[inline]
    pub fn child(self, name: &'static str) -> Self {
        Self { anchor: self.enter(), step: Some(Step::Field(name)) }
    }

    #[inline]
    pub fn index(self, index: usize) -> Self {
        Self { anchor: self.enter(), step: Some(Step::Index(index)) }
    }

    #[inline]
    pub fn key(self, key: &'a str) -> Self {
        Self { anchor: self.enter(), step: Some(Step::Key(key)) }
    }

    /// A map's key that upstream spells as if it were a field: `capacity.cpu`.
    pub fn dotted_key(self, key: &'a str) -> Self {
        Self { anchor: self.enter(), step: Some(Step::DottedKey(key)) }
    }

    /// One step back: the list that holds an item, or the record that holds a field.
    pub fn parent(self) -> Self {
        let Anchor { trail, node } = self.anchor;
        let above = |trail: &Trail| trail.0.borrow().get(node.checked_sub(1)? as usize).map(|(parent, _)| *parent);
        Anchor { trail, node: if self.step.is_some() { node } else { trail.and_then(above).unwrap_or(0) } }.place()
    }

    /// The object itself, for a path that upstream spells from the top.
    pub fn root(self) -> Self {
        Anchor::root(self.anchor.trail).place()
    }

    /// `value`, as if it stood here.
    pub fn holding<T>(self, value: T) -> At<'a, T> {
        At { value, place: self }
    }
}

impl Trail {
    fn record(&self, parent: Node, step: Step<&str>) -> Node {
        let mut steps = self.0.borrow_mut();
        let step = match step {
            Step::Field(name) => Step::Field(name),
            Step::Index(index) => Step::Index(index),
            Step::Key(key) => Step::Key(key.into()),
            Step::DottedKey(key) => Step::DottedKey(key.into()),
        };
        steps.push((parent, step));
        steps.len() as Node
    }

    fn print(&self, node: Node, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.0.borrow();
        let Some((parent, step)) = node.checked_sub(1).and_then(|at| steps.get(at as usize)) else { return Ok(()) };
        self.print(*parent, f)?;
        match step {
            Step::Field(name) => write!(f, "{}{name}", if *parent == 0 { "" } else { "." }),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) => write!(f, "[{key}]"),
            Step::DottedKey(key) => write!(f, ".{key}"),
        }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Anchor { trail, node } = self.enter();
        trail.map_or(Ok(()), |trail| trail.print(node, f))
    }
}

/// A field's value and its place. It dereferences to the value, and compares and prints as the value does.
#[derive(Clone, Copy)]
pub struct At<'a, T> {
    value: T,
    place: Place<'a>,
}

impl<'a, T> At<'a, T> {
    #[inline]
    pub fn get(self) -> T {
        self.value
    }

    #[inline]
    pub fn place(&self) -> Place<'a> {
        self.place
    }

    /// The same value, reported at another place.
    pub fn at(self, place: Place<'a>) -> Self {
        place.holding(self.value)
    }
}

impl<'a, T> At<'a, Option<T>> {
    /// The value with its place, if it is set.
    pub fn present(self) -> Option<At<'a, T>> {
        Some(self.place.holding(self.value?))
    }
}

impl<T> Deref for At<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for At<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: PartialEq> PartialEq<T> for At<'_, T> {
    fn eq(&self, other: &T) -> bool {
        self.value == *other
    }
}

impl<T: PartialOrd> PartialOrd for At<'_, T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        self.value.partial_cmp(&other.value)
    }
}

impl<T: PartialOrd> PartialOrd<T> for At<'_, T> {
    fn partial_cmp(&self, other: &T) -> Option<std::cmp::Ordering> {
        self.value.partial_cmp(other)
    }
}

impl<T: fmt::Display> fmt::Display for At<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<T: fmt::Debug> fmt::Debug for At<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<T: Into<Value>> From<At<'_, T>> for Value {
    fn from(at: At<'_, T>) -> Self {
        at.value.into()
    }
}

/// Anything that a problem can be about.
pub trait Located<'a>: Copy {
    fn location(self) -> Place<'a>;

    /// What is there, if anything is.
    fn shown(self) -> Option<Value>;
}

impl<'a> Located<'a> for Place<'a> {
    fn location(self) -> Self {
        self
    }

    fn shown(self) -> Option<Value> {
        None
    }
}

impl<'a, T: Copy + Into<Value>> Located<'a> for At<'a, T> {
    fn location(self) -> Place<'a> {
        self.place
    }

    fn shown(self) -> Option<Value> {
        Some(self.into())
    }
}
