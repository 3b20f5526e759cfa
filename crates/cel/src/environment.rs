use std::collections::HashMap;
use std::sync::Arc;

use coracle_object::Text;

use crate::syntax::{self, Fault};
use crate::types::{Kind, Type};
use crate::{Program, Shape, check};

pub(crate) const AUTHORIZER: &str = "authorizer";
pub(crate) const REQUEST_RESOURCE: &str = "authorizer.requestResource";

/// The first fault in an expression. It prints as upstream's does, since clients match on the start of that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("ERROR: <input>:{line}:{column}: {message}")]
pub struct CompileError {
    line: usize,
    column: usize,
    message: String,
}

impl CompileError {
    fn new(source: &str, Fault { at, message }: Fault) -> Self {
        let before = source.get(..at).unwrap_or_default();
        let column = before.chars().rev().take_while(|character| *character != '\n').count();
        Self { line: before.matches('\n').count() + 1, column: column + 1, message }
    }
}

/// The variables that an expression may use. Every library of Kubernetes is always there.
#[derive(Clone, Default)]
pub struct Environment {
    pub(crate) declared: Vec<Declared>,
    pub(crate) lazy: HashMap<Text, Lazy>,
    pub(crate) has_bind: bool,
    /// See [`Sizer`](crate::cost::Sizer).
    pub(crate) fallback_shape: Option<Shape>,
}

#[derive(Clone)]
pub(crate) struct Declared {
    pub name: &'static str,
    pub ty: Type,
    pub shape: Option<Shape>,
}

#[derive(Clone)]
pub(crate) struct Lazy {
    /// Where [`Bindings`](crate::Bindings) keeps its value.
    pub slot: usize,
    pub ty: Type,
    pub program: Result<Arc<Program>, CompileError>,
}

impl Environment {
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a variable.
    pub fn with(self, name: &'static str, shape: Shape) -> Self {
        self.declare(name, shape.to_type(), Some(shape))
    }

    /// Declares `authorizer` and `authorizer.requestResource`.
    pub fn with_authorizer(self) -> Self {
        self.declare(AUTHORIZER, Kind::Authorizer.into(), None).declare(
            REQUEST_RESOURCE,
            Kind::ResourceCheck.into(),
            None,
        )
    }

    /// Takes the authorizer away again. Lazy variables that were defined with it still use it.
    pub fn without_authorizer(mut self) -> Self {
        self.declared.retain(|declared| ![AUTHORIZER, REQUEST_RESOURCE].contains(&declared.name));
        self
    }

    /// Declares `variables`, whose fields [`define`](Self::define) adds.
    pub fn with_variables(self) -> Self {
        self.declare("variables", Kind::Variables.into(), None)
    }

    /// Allows `cel.bind(name, value, expression)`, which only device selectors have.
    pub fn with_bind(self) -> Self {
        Self { has_bind: true, ..self }
    }

    pub(crate) fn declare(mut self, name: &'static str, ty: Type, shape: Option<Shape>) -> Self {
        self.declared.retain(|declared| declared.name != name);
        self.declared.push(Declared { name, ty, shape });
        self
    }

    /// Defines `variables.NAME` for what is compiled from now on. It is evaluated when it is first used, and once for
    /// each [`Bindings`](crate::Bindings). One that does not compile is still defined, and fails when it is used.
    pub fn define(&mut self, name: &str, source: &str) -> Result<(), CompileError> {
        use Kind::*;
        let checked = self.check(source);
        let is_kept =
            |kind| matches!(kind, Null | Bool | Int | Uint | Double | Text | Bytes | Duration | Timestamp | List | Map);
        let ty = checked.as_ref().map_or(self::Type::DYN, |checked| checked.ty.blurred(is_kept));
        let program = checked.map(|checked| Arc::new(checked.program));
        let slot = self.lazy.get(name).map_or(self.lazy.len(), |earlier| earlier.slot);
        self.lazy.insert(name.into(), Lazy { slot, ty, program: program.clone() });
        program.map(drop)
    }

    pub fn compile(&self, source: &str) -> Result<Program, CompileError> {
        self.check(source).map(|checked| checked.program)
    }

    pub(crate) fn check(&self, source: &str) -> Result<check::Verdict, CompileError> {
        let checked = syntax::parse(source).and_then(|expression| check::check(&expression, self));
        checked.map_err(|fault| CompileError::new(source, fault))
    }
}
