//! The `x-kubernetes-validations` of a custom resource's schema.

mod field_path;
mod judge;
mod review;
mod rule;
mod trail;

use coracle_object::{Problem, Text, Value};

pub use review::Review;

use self::judge::{Judge, Ratchet};
use self::rule::{Environments, Rule};
use crate::limits::REQUEST_COST;
use crate::shape::Identity;
use crate::shape::openapi::Node;
use crate::{Budget, Shape};

const KEYWORD: &str = "x-kubernetes-validations";

/// The compiled rules of one schema. It keeps nothing of the parts that have no rule above or below them.
#[derive(Default)]
pub struct Rules(Option<Box<Scope>>);

/// What rules have found in an object.
#[derive(Debug, Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    /// Problems in parts that an update leaves as they were. They are to be sent as warnings.
    pub ratcheted: Vec<Problem>,
}

impl Rules {
    /// From an `openAPIV3Schema`, which a [`Review`] has passed. A rule that does not compile refuses what it applies to.
    pub fn compile(schema: &Value) -> Self {
        Self(Scope::compile(Node(schema), None, true))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Judges a whole object, with the one that it replaces if there is one.
    pub fn validate(&self, new: &Value, old: Option<&Value>) -> Findings {
        let ratchet = if old.is_some() { Ratchet::Correlated } else { Ratchet::Fixed(false) };
        self.judge(new, old, ratchet, "", &Budget::new(REQUEST_COST))
    }

    /// Judges the `default` of one node of a schema by the rules at and below that node. `path` is the default's own.
    /// All the defaults of a schema share a budget of [`REQUEST_COST`].
    pub fn validate_default(
        node: &Value,
        is_resource: bool,
        default: &Value,
        path: &str,
        budget: &mut Budget,
    ) -> Vec<Problem> {
        let (rules, default) = (Self(Scope::compile(Node(node), None, is_resource)), default.parsed());
        let spare = budget.clone();
        // It must be valid to keep, and valid to introduce. Only the dearer of the two is charged.
        let mut problems = rules.judge(&default, Some(&default), Ratchet::Fixed(false), path, budget).problems;
        if problems.is_empty() {
            problems = rules.judge(&default, None, Ratchet::Fixed(false), path, &spare).problems;
        }
        budget.lower_to(&spare);
        problems
    }

    fn judge(&self, new: &Value, old: Option<&Value>, ratchet: Ratchet, path: &str, budget: &Budget) -> Findings {
        self.0.as_ref().map_or_else(Findings::default, |scope| Judge::run(scope, new, old, ratchet, path, budget))
    }
}

/// A node of a schema that has rules, or has them below it.
struct Scope {
    own: Option<OwnRules>,
    properties: Box<[(Text, Box<Scope>)]>,
    values: Option<Box<Scope>>,
    items: Option<(Identity, Box<Scope>)>,
}

struct OwnRules {
    rules: Box<[Rule]>,
    shape: Shape,
    /// The schema's `type`, which a problem shows in place of the value.
    sort: Text,
}

impl Scope {
    /// `inherited` is the node's shape, if one above it has had to derive that already.
    fn compile(node: Node<'_>, inherited: Option<&Shape>, is_resource: bool) -> Option<Box<Self>> {
        let shape = shape_of(node, inherited, is_resource);
        let child = |child: Node<'_>, shape| Self::compile(child, shape, child.is_embedded_resource());
        let element = |keyword: &str| child(node.child(keyword)?, shape.as_ref().and_then(Shape::element));
        let properties = node.properties().iter().filter_map(|(name, property)| {
            Some((name.clone(), child(Node(property), shape.as_ref().and_then(|shape| shape.field(name)))?))
        });
        let scope = Self {
            properties: properties.collect(),
            values: element("additionalProperties"),
            items: element("items").map(|items| (node.identity(), items)),
            own: shape.clone().and_then(|shape| OwnRules::compile(node, shape)),
        };
        let is_needed =
            scope.own.is_some() || !scope.properties.is_empty() || scope.values.is_some() || scope.items.is_some();
        is_needed.then(|| Box::new(scope))
    }
}

impl OwnRules {
    fn compile(node: Node<'_>, shape: Shape) -> Option<Self> {
        let written = Some(node.list(KEYWORD)).filter(|rules| !rules.is_empty())?;
        let environments = Environments::of(&shape);
        let rules = written.iter().map(|rule| Rule::compile(Node(rule), node, &environments)).collect();
        Some(Self { rules, shape, sort: node.text("type").into() })
    }
}

/// Shapes are derived once, at the topmost node that has rules.
fn shape_of(node: Node<'_>, inherited: Option<&Shape>, is_resource: bool) -> Option<Shape> {
    inherited.cloned().or_else(|| if node.list(KEYWORD).is_empty() { None } else { node.shape(is_resource) })
}
