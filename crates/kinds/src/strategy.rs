//! What a kind has to say for itself. Hooks are listed in the order that the pipeline calls them.

use std::marker::PhantomData;

use coracle_api::{Draft, Shape, View};
use coracle_merge::Scope;
use coracle_object::{Map, Text};
use coracle_policy::User;
use jiff::Timestamp;

use crate::kind::{Action, Subresource, TypedScale, TypedUpdate};
use crate::table::Column;
use crate::{Problems, Warnings};

/// A field that a field selector may name, and how to read it.
pub(crate) type Selectable<S> = (&'static str, fn(View<'_, S>) -> Text);

/// The rules of one kind. The pipeline itself checks the metadata that all kinds share.
#[expect(unused_variables, reason = "a default that does nothing still names what a hook is given")]
pub trait Strategy: Send + Sync + 'static {
    type Shape: Shape;

    const RESOURCE: Resource;

    /// What a field selector may name besides `metadata.name` and `metadata.namespace`.
    const SELECTABLE: &[Selectable<Self::Shape>] = &[];

    /// For a kind whose table lists the lowest rank first, and not the first name.
    const ROW_RANK: Option<fn(&Map) -> i32> = None;

    /// Refuses what the schema lets through but upstream cannot decode. That is a bad request, not an invalid object.
    fn check_decoded(&self, object: View<'_, Self::Shape>) -> Result<(), String> {
        Ok(())
    }

    /// Fills in what was left out. It runs on whatever is decoded, patched or mutated, so twice must equal once.
    fn default(&self, object: &mut Draft<Self::Shape>) {}

    /// Sets or clears what a client may not choose.
    fn prepare_create(&self, object: &mut Draft<Self::Shape>, context: &Context<'_>) {}

    fn prepare_update(&self, object: &mut Draft<Self::Shape>, old: View<'_, Self::Shape>, context: &Context<'_>) {}

    /// Judges a new object.
    fn validate(&self, object: View<'_, Self::Shape>, problems: &mut Problems);

    fn validate_update(&self, object: View<'_, Self::Shape>, old: View<'_, Self::Shape>, problems: &mut Problems) {
        self.validate(object, problems);
    }

    /// Runs only on a valid object.
    fn warn(&self, object: View<'_, Self::Shape>, old: Option<View<'_, Self::Shape>>, warnings: &mut Warnings) {}

    /// Tidies a valid object just before it is stored.
    fn finish(&self, object: &mut Draft<Self::Shape>) {}

    /// How many seconds the object gets to wind down when it is deleted, or `None` if this kind never does.
    fn grace_period(&self, object: View<'_, Self::Shape>, requested: Option<i64>) -> Option<i64> {
        None
    }

    /// For a kind whose first delete only marks the object: adds its own marks, and returns true.
    fn begin_deletion(&self, object: &mut Draft<Self::Shape>, now: Timestamp) -> bool {
        false
    }

    /// Whether the object stays after its deletion for a reason besides `metadata.finalizers`.
    fn is_held(&self, object: View<'_, Self::Shape>) -> bool {
        false
    }

    /// What `kubectl get` shows.
    fn columns(&self) -> Vec<Column<Self::Shape>> {
        vec![Column::name(), Column::created_at()]
    }

    /// The reason why the object's row is marked as completed, if it is.
    fn completion(&self, object: View<'_, Self::Shape>) -> Option<&'static str> {
        None
    }

    fn subresources(&self, subresources: &mut Subresources<Self::Shape>) {}
}

/// The rules of a subresource that writes part of its object, such as `status`.
#[expect(unused_variables, reason = "a default that does nothing still names what a hook is given")]
pub trait Update<S: Shape>: Send + Sync + 'static {
    const SCOPE: Scope;

    /// Puts back from `old` all that this subresource may not change.
    fn prepare(&self, object: &mut Draft<S>, old: View<'_, S>, context: &Context<'_>);

    fn validate(&self, object: View<'_, S>, old: View<'_, S>, problems: &mut Problems);

    fn warn(&self, object: View<'_, S>, old: View<'_, S>, warnings: &mut Warnings) {}
}

/// Another version of a kind: the same objects, spelled another way.
pub trait Version {
    type Served: Shape;
    type Stored: Shape;

    /// What a field selector may name in this version, and what that is called in the stored one.
    const SELECTABLE: &[(&str, &str)] = &[];

    fn to_stored(object: View<'_, Self::Served>) -> Draft<Self::Stored>;

    fn from_stored(object: View<'_, Self::Stored>) -> Draft<Self::Served>;
}

/// The request that a hook runs for.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Timestamp,
    pub user: &'a User,
}

/// How a kind is named and how its verbs differ from the usual.
#[derive(Clone, Copy, Debug)]
pub struct Resource {
    pub(crate) plural: &'static str,
    pub namespaced: bool,
    pub nature: Nature,
    pub(crate) short_names: &'static [&'static str],
    pub(crate) categories: &'static [&'static str],
    /// What a write to the object itself can change.
    pub scope: Scope,
    /// An update of an object that does not exist creates it.
    pub creates_on_update: bool,
    /// An update must state the resourceVersion that it replaces.
    pub requires_version: bool,
    /// A delete replies with the object, not with a `Status`.
    pub returns_deleted: bool,
    pub deletes_collections: bool,
    /// The objects that may not be deleted by name.
    pub permanent: &'static [&'static str],
    pub dependents: Dependents,
    /// The delete that [`Strategy::begin_deletion`] handles has no say in what becomes of dependents.
    pub ignores_first_policy: bool,
    /// A warning for a delete that does not say what becomes of dependents.
    pub default_policy_warning: Option<&'static str>,
    pub(crate) deprecation: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Stored,
    /// It can only be created, and the reply answers it.
    Answered,
    /// It can only be read, and is worked out each time.
    Computed,
}

/// What becomes of an object's dependents when a delete does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependents {
    Deleted,
    Orphaned,
    /// This kind has none, and a delete's policy is not applied to it.
    Unsupported,
}

impl Resource {
    pub const fn namespaced(plural: &'static str) -> Self {
        Self {
            plural,
            namespaced: true,
            nature: Nature::Stored,
            short_names: &[],
            categories: &[],
            scope: Scope::ALL,
            creates_on_update: false,
            requires_version: false,
            returns_deleted: false,
            deletes_collections: true,
            permanent: &[],
            dependents: Dependents::Deleted,
            ignores_first_policy: false,
            default_policy_warning: None,
            deprecation: None,
        }
    }

    pub const fn cluster_wide(plural: &'static str) -> Self {
        Self { namespaced: false, ..Self::namespaced(plural) }
    }

    pub const fn answered(self) -> Self {
        Self { nature: Nature::Answered, ..self }
    }
}

/// What the `scale` subresource shows of an object.
pub struct Scaled {
    pub wanted: i32,
    pub running: i32,
    pub selector: String,
}

/// Collects a kind's subresources. Those that need I/O, such as `binding`, are hooks in the registry instead.
pub struct Subresources<S> {
    pub(crate) all: Vec<Subresource>,
    shape: PhantomData<S>,
}

impl<S: Shape> Subresources<S> {
    pub(crate) fn new() -> Self {
        Self { all: Vec::new(), shape: PhantomData }
    }

    /// One that can be read, replaced and patched.
    pub fn update(&mut self, name: &'static str, rules: impl Update<S>) {
        self.all.push(Subresource { name, action: Action::Update(Box::new(TypedUpdate(rules, PhantomData))) });
    }

    /// One that can only be replaced.
    pub fn replace_only(&mut self, name: &'static str, rules: impl Update<S>) {
        self.all.push(Subresource { name, action: Action::Replace(Box::new(TypedUpdate(rules, PhantomData))) });
    }

    /// `scale`, for a kind that keeps its size in `spec.replicas`.
    pub fn scale(&mut self, read: fn(View<'_, S>) -> Scaled) {
        self.all.push(Subresource { name: "scale", action: Action::Scale(Box::new(TypedScale(read))) });
    }
}
