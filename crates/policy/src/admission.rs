//! What the expressions of webhooks and admission policies may refer to, and what each must come to.

use std::sync::OnceLock;

use coracle_api::admissionregistration::v1::ValidatingAdmissionPolicySpec;
use coracle_cel::{CompileError, Environment, Kind, Program, Shape};

pub struct Compiler {
    environment: Environment,
    has_variables: bool,
    /// The same without the authorizer, whose answers a message must not reveal.
    for_messages: OnceLock<Environment>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unfit {
    #[error("compilation failed: {0}")]
    Invalid(#[from] CompileError),
    #[error("must evaluate to {wanted} but got {}", found.name())]
    WrongType { wanted: &'static str, found: Kind },
}

impl Compiler {
    pub fn for_webhook() -> Self {
        Self::typed(Shape::DYN, None)
    }

    /// Its variables are yet to be defined.
    pub fn for_policy(spec: ValidatingAdmissionPolicySpec<'_>) -> Self {
        Self::typed(Shape::DYN, spec.param_kind().map(|_| Shape::DYN))
    }

    pub fn typed(object: Shape, params: Option<Shape>) -> Self {
        let environment = Environment::new()
            .with("object", object.clone())
            .with("oldObject", object)
            .with("request", request())
            .with("namespaceObject", namespace())
            .with_authorizer();
        let environment = params.into_iter().fold(environment, |environment, shape| environment.with("params", shape));
        Self { environment, has_variables: false, for_messages: OnceLock::new() }
    }

    /// See [`Environment::define`].
    pub fn define(&mut self, name: &str, source: &str) -> Result<(), Unfit> {
        if !std::mem::replace(&mut self.has_variables, true) {
            self.environment = std::mem::take(&mut self.environment).with_variables();
        }
        self.for_messages.take();
        Ok(self.environment.define(name, source)?)
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn condition(&self, source: &str) -> Result<Program, Unfit> {
        compile(&self.environment, source, &[Kind::Bool], "bool")
    }

    pub fn message(&self, source: &str) -> Result<Program, Unfit> {
        let environment = self.for_messages.get_or_init(|| self.environment.clone().without_authorizer());
        compile(environment, source, &[Kind::Text], "string")
    }

    pub fn annotation(&self, source: &str) -> Result<Program, Unfit> {
        compile(&self.environment, source, &[Kind::Text, Kind::Null], "one of [string null_type]")
    }
}

fn compile(environment: &Environment, source: &str, kinds: &[Kind], wanted: &'static str) -> Result<Program, Unfit> {
    let program = environment.compile(source)?;
    if kinds.contains(&program.returns()) {
        Ok(program)
    } else {
        Err(Unfit::WrongType { wanted, found: program.returns() })
    }
}

/// A record of strings, and of `others`.
fn record<const N: usize>(texts: &[&'static str], others: [(&'static str, Shape); N]) -> Shape {
    Shape::record(texts.iter().map(|name| (*name, Shape::TEXT)).chain(others))
}

fn request() -> Shape {
    let texts = || Shape::list(Shape::TEXT);
    let (kind, resource) = (record(&["group", "version", "kind"], []), record(&["group", "version", "resource"], []));
    let user = record(&["username", "uid"], [("groups", texts()), ("extra", Shape::map(texts()))]);
    let others = [
        ("kind", kind.clone()),
        ("requestKind", kind),
        ("resource", resource.clone()),
        ("requestResource", resource),
        ("userInfo", user),
        ("dryRun", Shape::Bool),
        ("options", Shape::DYN),
    ];
    record(&["subResource", "requestSubResource", "name", "namespace", "operation"], others)
}

fn namespace() -> Shape {
    let others = [
        ("labels", Shape::map(Shape::TEXT)),
        ("annotations", Shape::map(Shape::TEXT)),
        ("finalizers", Shape::list(Shape::TEXT)),
        ("creationTimestamp", Shape::DateTime),
        ("deletionTimestamp", Shape::DateTime),
        ("deletionGracePeriodSeconds", Shape::Int),
        ("generation", Shape::Int),
    ];
    // `UID` is upstream's spelling, although no namespace has such a field.
    let metadata = record(&["name", "generateName", "namespace", "UID", "resourceVersion"], others);
    let condition = record(&["type", "status", "reason", "message"], [("lastTransitionTime", Shape::DateTime)]);
    Shape::record([
        ("metadata", metadata),
        ("spec", Shape::record([("finalizers", Shape::list(Shape::TEXT))])),
        ("status", record(&["phase"], [("conditions", Shape::list(condition))])),
    ])
}
