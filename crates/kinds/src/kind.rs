//! A strategy with its type erased, so that one pipeline serves every kind.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use coracle_api::{Draft, Shape, Trail, View};
use coracle_merge::Scope;
use coracle_object::{Map, Qualified, Text, Value, text};
use jiff::Timestamp;

use crate::table::{Column, Heading, Row};
use crate::{Context, Problems, Resource, Scaled, Strategy, Subresources, Type, Update, Version, Warnings};

/// One kind in one API version.
pub struct Kind {
    pub type_: Type,
    pub names: Names,
    pub resource: Resource,
    /// A warning for every request about this kind, even a read.
    pub deprecation: Option<Text>,
    /// The names of the fields that [`Rules::select`] reads.
    pub selectable: Vec<Text>,
    /// See [`Strategy::ROW_RANK`].
    pub row_rank: Option<fn(&Map) -> i32>,
    pub rules: Arc<dyn Rules>,
    /// For an update of the object itself.
    pub update: Arc<dyn UpdateRules>,
    pub subresources: Vec<Subresource>,
    /// Set if objects are stored in another version. The rules then work on that one.
    pub conversion: Option<Conversion>,
}

/// What else a kind is called.
#[derive(Clone)]
pub struct Names {
    pub plural: Text,
    pub singular: Text,
    pub list_kind: Text,
    pub short_names: Vec<Text>,
    pub categories: Vec<Text>,
}

impl Names {
    fn built_in(kind: &str, resource: &Resource) -> Self {
        let texts = |names: &[&'static str]| names.iter().copied().map(Text::new_static).collect();
        Self {
            plural: Text::new_static(resource.plural),
            singular: kind.to_lowercase().into(),
            list_kind: text!("{kind}List"),
            short_names: texts(resource.short_names),
            categories: texts(resource.categories),
        }
    }
}

/// See [`Version`].
#[derive(Clone)]
pub struct Conversion {
    pub stored: Type,
    pub to_stored: fn(&Map) -> Map,
    pub from_stored: fn(&Map) -> Map,
    selectable: &'static [(&'static str, &'static str)],
}

pub struct Subresource {
    pub name: &'static str,
    pub action: Action,
}

pub enum Action {
    /// Get, update and patch.
    Update(Box<dyn UpdateRules>),
    /// Update alone.
    Replace(Box<dyn UpdateRules>),
    Scale(Box<dyn ScaleRules>),
}

/// See [`Strategy`].
#[expect(unused_variables, reason = "a default that does nothing still names what a hook is given")]
pub trait Rules: Send + Sync {
    fn default(&self, object: &mut Map);
    fn prepare_create(&self, object: &mut Map, context: &Context<'_>);
    fn validate(&self, object: &Map, problems: &mut Problems);
    fn warn(&self, object: &Map, warnings: &mut Warnings);
    fn select(&self, object: &Map) -> Vec<Text>;
    fn headings(&self) -> Vec<Heading>;
    fn row(&self, object: &Map, now: Timestamp) -> Row;

    fn check_decoded(&self, object: &Map) -> Result<(), String> {
        Ok(())
    }

    fn finish(&self, object: &mut Map) {}

    fn grace_period(&self, object: &Map, requested: Option<i64>) -> Option<i64> {
        None
    }

    fn begin_deletion(&self, object: &mut Map, now: Timestamp) -> bool {
        false
    }

    fn is_held(&self, object: &Map) -> bool {
        false
    }
}

/// See [`Update`].
pub trait UpdateRules: Send + Sync {
    fn scope(&self) -> Scope;
    fn prepare(&self, object: &mut Map, old: &Map, context: &Context<'_>);
    fn validate(&self, object: &Map, old: &Map, problems: &mut Problems);
    fn warn(&self, object: &Map, old: &Map, warnings: &mut Warnings);
}

pub trait ScaleRules: Send + Sync {
    fn read(&self, object: &Map) -> Scaled;
    fn write(&self, object: &mut Map, replicas: i32);

    /// The path of the wanted count, if the object has none there.
    fn missing_count(&self, _: &Map) -> Option<String> {
        None
    }
}

impl Kind {
    pub fn of<T: Strategy>(strategy: T) -> Self {
        let mut subresources = Subresources::new();
        strategy.subresources(&mut subresources);
        let typed = Arc::new(Typed { strategy, columns: OnceLock::new() });
        Self {
            type_: Type::of::<T::Shape>(),
            names: Names::built_in(T::Shape::TYPE.kind, &T::RESOURCE),
            resource: T::RESOURCE,
            deprecation: T::RESOURCE.deprecation.map(Text::new_static),
            selectable: T::SELECTABLE.iter().map(|(name, _)| Text::new_static(name)).collect(),
            row_rank: T::ROW_RANK,
            rules: typed.clone(),
            update: typed,
            subresources: subresources.all,
            conversion: None,
        }
    }

    /// A kind that is served as `V`, and otherwise follows a strategy for the version that it is stored in.
    pub fn version_of<V: Version>(strategy: impl Strategy<Shape = V::Stored>) -> Self {
        let conversion = Conversion {
            stored: Type::of::<V::Stored>(),
            to_stored: |object| typed(V::to_stored(View::of(object))),
            from_stored: |object| typed(V::from_stored(View::of(object))),
            selectable: V::SELECTABLE,
        };
        Self { type_: Type::of::<V::Served>(), conversion: Some(conversion), ..Self::of(strategy) }
    }

    /// The version that the rules work on, and that admission and hooks see.
    pub fn hub(&self) -> &Type {
        self.conversion.as_ref().map_or(&self.type_, |conversion| &conversion.stored)
    }

    pub fn plural(&self) -> &str {
        &self.names.plural
    }

    /// Where a field that a selector names is in [`Kind::selectable`].
    pub fn selectable_index(&self, field: &str) -> Option<usize> {
        let stored = match &self.conversion {
            Some(conversion) => conversion.selectable.iter().find(|(served, _)| *served == field)?.1,
            None => field,
        };
        self.selectable.iter().position(|name| *name == stored)
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.type_.meta().api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.type_.meta().api_version.rsplit('/').next().unwrap_or_default()
    }

    /// `Deployment.apps`
    pub fn qualified_kind(&self) -> Qualified<'_> {
        Qualified { name: self.type_.meta().kind, group: self.group() }
    }

    /// `deployments.apps`
    pub fn qualified_resource(&self) -> Qualified<'_> {
        Qualified { name: self.plural(), group: self.group() }
    }

    pub fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources.iter().find(|subresource| subresource.name == name)
    }
}

fn typed<S: Shape>(object: Draft<S>) -> Map {
    let mut object = object.into_map();
    Type::of::<S>().label(&mut object);
    object
}

struct Typed<T: Strategy> {
    strategy: T,
    columns: OnceLock<Vec<Column<T::Shape>>>,
}

impl<T: Strategy> Typed<T> {
    fn columns(&self) -> &[Column<T::Shape>] {
        self.columns.get_or_init(|| self.strategy.columns())
    }
}

impl<T: Strategy> Rules for Typed<T> {
    fn check_decoded(&self, object: &Map) -> Result<(), String> {
        self.strategy.check_decoded(View::of(object))
    }

    fn default(&self, object: &mut Map) {
        self.strategy.default(Draft::over(object));
    }

    fn prepare_create(&self, object: &mut Map, context: &Context<'_>) {
        self.strategy.prepare_create(Draft::over(object), context);
    }

    fn validate(&self, object: &Map, problems: &mut Problems) {
        self.strategy.validate(View::on_trail(object, &Trail::default()), problems);
    }

    fn warn(&self, object: &Map, warnings: &mut Warnings) {
        self.strategy.warn(View::on_trail(object, &Trail::default()), None, warnings);
    }

    fn finish(&self, object: &mut Map) {
        self.strategy.finish(Draft::over(object));
    }

    fn grace_period(&self, object: &Map, requested: Option<i64>) -> Option<i64> {
        self.strategy.grace_period(View::of(object), requested)
    }

    fn begin_deletion(&self, object: &mut Map, now: Timestamp) -> bool {
        self.strategy.begin_deletion(Draft::over(object), now)
    }

    fn is_held(&self, object: &Map) -> bool {
        self.strategy.is_held(View::of(object))
    }

    fn select(&self, object: &Map) -> Vec<Text> {
        T::SELECTABLE.iter().map(|(_, read)| read(View::of(object))).collect()
    }

    fn headings(&self) -> Vec<Heading> {
        self.columns().iter().map(|column| column.heading.clone()).collect()
    }

    fn row(&self, object: &Map, now: Timestamp) -> Row {
        let object = View::of(object);
        let cells = self.columns().iter().map(|column| (column.cell)(object, now)).collect();
        Row { cells, completion: self.strategy.completion(object) }
    }
}

impl<T: Strategy> UpdateRules for Typed<T> {
    fn scope(&self) -> Scope {
        T::RESOURCE.scope
    }

    fn prepare(&self, object: &mut Map, old: &Map, context: &Context<'_>) {
        self.strategy.prepare_update(Draft::over(object), View::of(old), context);
    }

    fn validate(&self, object: &Map, old: &Map, problems: &mut Problems) {
        self.strategy.validate_update(View::on_trail(object, &Trail::default()), View::of(old), problems);
    }

    fn warn(&self, object: &Map, old: &Map, warnings: &mut Warnings) {
        self.strategy.warn(View::on_trail(object, &Trail::default()), Some(View::of(old)), warnings);
    }
}

pub(crate) struct TypedUpdate<U, S>(pub(crate) U, pub(crate) PhantomData<fn() -> S>);

impl<S: Shape, U: Update<S>> UpdateRules for TypedUpdate<U, S> {
    fn scope(&self) -> Scope {
        U::SCOPE
    }

    fn prepare(&self, object: &mut Map, old: &Map, context: &Context<'_>) {
        self.0.prepare(Draft::over(object), View::of(old), context);
    }

    fn validate(&self, object: &Map, old: &Map, problems: &mut Problems) {
        self.0.validate(View::on_trail(object, &Trail::default()), View::of(old), problems);
    }

    fn warn(&self, object: &Map, old: &Map, warnings: &mut Warnings) {
        self.0.warn(View::on_trail(object, &Trail::default()), View::of(old), warnings);
    }
}

pub(crate) struct TypedScale<S>(pub(crate) fn(View<'_, S>) -> Scaled);

impl<S: Shape> ScaleRules for TypedScale<S> {
    fn read(&self, object: &Map) -> Scaled {
        self.0(View::of(object))
    }

    fn write(&self, object: &mut Map, replicas: i32) {
        object.slot("spec").make_map().insert("replicas", Value::from(replicas));
    }
}
