use std::sync::{Arc, OnceLock};

use coracle_object::{Schema, Text, Value};

use crate::Shape;
use crate::device::{self, Attribute};
use crate::environment::{AUTHORIZER, Environment, REQUEST_RESOURCE};
use crate::library::{Authorizer, Check};
use crate::meter::{Meter, Outcome, failed};
use crate::types::Kind;
use crate::value::{Lens, Val};

/// The values of an [`Environment`]'s variables, for any number of evaluations. It copies nothing.
#[derive(Default)]
pub struct Bindings<'a> {
    values: Vec<(&'static str, Bound<'a>)>,
    pub(super) authorizer: Option<&'a dyn Authorizer>,
    /// What defines the lazy variables, and those that have been evaluated.
    pub(super) lazy: Option<(&'a Environment, Box<[OnceLock<Outcome>]>)>,
}

enum Bound<'a> {
    Stored(&'a Value, Lens),
    Optional(Option<&'a Value>, Lens),
    Ready(Val),
}

impl<'a> Bindings<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds a name to plain JSON, whatever shape it was declared with. That is how admission sees objects.
    pub fn with(self, name: &'static str, value: &'a Value) -> Self {
        self.bind(name, Bound::Stored(value, Lens::Plain))
    }

    /// Binds a name to JSON as authentication sees it: numbers are doubles, and `a__dash__b` is the key `a-b`.
    pub fn with_claims(self, name: &'static str, value: &'a Value) -> Self {
        self.bind(name, Bound::Stored(value, Lens::Claims))
    }

    /// Binds a name to the JSON that a value of this schema prints as: without the zeros that it omits, and with those
    /// that it does not.
    pub fn with_object(self, name: &'static str, value: &'a Value, schema: &Schema) -> Self {
        self.bind(name, Bound::Stored(value, Lens::Printed(schema.clone())))
    }

    /// Binds a name to a value whose parts have the types that `shape` declares, such as timestamps and sets.
    pub fn with_shaped(self, name: &'static str, value: &'a Value, shape: &Shape) -> Self {
        self.bind(name, Bound::Stored(value, Lens::Shaped(shape.clone())))
    }

    pub(crate) fn with_optional(self, name: &'static str, value: Option<&'a Value>, shape: &Shape) -> Self {
        self.bind(name, Bound::Optional(value, Lens::Shaped(shape.clone())))
    }

    /// Binds `authorizer`, and `authorizer.requestResource` to a check whose verb is still to be given.
    pub fn with_authorizer(self, authorizer: &'a dyn Authorizer, request_resource: Check) -> Self {
        Self { authorizer: Some(authorizer), ..self }
            .bind(AUTHORIZER, Bound::Ready(Val::Check(Kind::Authorizer, Arc::default())))
            .bind(REQUEST_RESOURCE, Bound::Ready(Val::Check(Kind::ResourceCheck, Arc::new(request_resource))))
    }

    /// Binds `device`, for [`Environment::for_devices`]. Each name is in full: `domain/name`.
    pub fn with_device(self, driver: &str, attributes: &[(Text, Attribute)], capacity: &[(Text, Attribute)]) -> Self {
        self.bind("device", Bound::Ready(device::value(driver, attributes, capacity)))
    }

    /// Binds `variables` to what `environment` defines. Each is charged to the budget of its first use.
    pub fn with_variables(self, environment: &'a Environment) -> Self {
        let values = environment.lazy.iter().map(|_| OnceLock::new()).collect();
        Self { lazy: Some((environment, values)), ..self }.bind("variables", Bound::Ready(Val::Variables))
    }

    fn bind(mut self, name: &'static str, bound: Bound<'a>) -> Self {
        self.values.push((name, bound));
        self
    }

    pub(super) fn get(&self, name: &str, meter: &Meter<'_>) -> Outcome {
        match self.values.iter().rfind(|(known, _)| *known == name).map(|(_, bound)| bound) {
            Some(Bound::Stored(value, lens)) => lens.clone().read(value, meter),
            Some(Bound::Optional(value, lens)) => {
                value.map(|value| lens.clone().read(value, meter)).transpose().map(Val::from)
            }
            Some(Bound::Ready(value)) => Ok(value.clone()),
            None => Err(failed!("no such attribute(s): {name}")),
        }
    }
}
