//! One pass over an expression, which infers its type, estimates its cost and gives the tree that is evaluated.

mod calls;
mod literals;
mod macros;
mod unify;

use coracle_object::Text;

use self::unify::Unifier;
use crate::cost::{Extent, Sizer, Step, sum};
use crate::environment::Environment;
use crate::program::{Access, Node, Program};
use crate::shape::escape;
use crate::syntax::{Expr, Fault, Form, fault};
use crate::types::{Kind, Type};
use crate::value::Val;

pub(crate) struct Verdict {
    pub program: Program,
    pub ty: Type,
    /// The declared variables that it reads.
    pub reads: Vec<&'static str>,
}

pub(crate) fn check(expression: &Expr, environment: &Environment) -> Result<Verdict, Fault> {
    let sizer = Sizer { fallback: environment.fallback_shape.as_ref() };
    let mut checker = Checker {
        environment,
        sizer,
        unifier: Unifier::default(),
        locals: Vec::new(),
        reads: Vec::new(),
        is_in_format: false,
    };
    let Part { node, ty, cost, .. } = *checker.check(expression)?;
    let program = Program { root: node, returns: ty.kind(), estimated_cost: cost };
    Ok(Verdict { program, ty, reads: checker.reads })
}

/// All that is learned of one subexpression.
struct Part {
    node: Node,
    ty: Type,
    /// Of evaluating it, at worst.
    cost: u64,
    extent: Extent,
    /// Of each item, if this is a list that is written out.
    item_kinds: Option<Vec<Kind>>,
}

/// Boxed, to keep the frames of the recursion small.
type Checked = Result<Box<Part>, Fault>;

fn part(node: Node, ty: Type, cost: u64, extent: Extent) -> Checked {
    Ok(Box::new(Part { node, ty, cost, extent, item_kinds: None }))
}

struct Local {
    name: Text,
    ty: Type,
    extent: Extent,
}

struct Checker<'a> {
    environment: &'a Environment,
    sizer: Sizer<'a>,
    unifier: Unifier,
    locals: Vec<Local>,
    reads: Vec<&'static str>,
    /// The arguments of `format` are the one place where a list may mix types.
    is_in_format: bool,
}

impl Checker<'_> {
    fn check(&mut self, expression: &Expr) -> Checked {
        let at = expression.at;
        let checked = match &*expression.form {
            Form::Literal(value) => literal(value),
            Form::Name(name) => self.name(at, name),
            Form::Select { operand, field, optional } => match self.dotted(expression) {
                Some(named) => named,
                None => self.select(at, operand, field, if *optional { Access::Optional } else { Access::Value }),
            },
            Form::Call { target, name, args } => self.call_or_macro(at, target.as_ref(), name, args),
            Form::Logic { decisive, terms } => self.logic(*decisive, terms),
            Form::List(entries) => self.aggregate(Kind::List, entries),
            Form::Map(entries) => self.aggregate(Kind::Map, entries),
        };
        self.settle(at, checked)
    }

    /// Puts what has been inferred so far into a part's type.
    fn settle(&mut self, at: usize, checked: Checked) -> Checked {
        let checked = checked.map(|mut part| {
            part.ty = self.unifier.resolve(&part.ty);
            part
        });
        if self.unifier.has_given_up() && checked.is_ok() { fault(at, "this has too complex a type") } else { checked }
    }

    fn condition(&mut self, expression: &Expr) -> Checked {
        let part = self.check(expression)?;
        self.expect(expression.at, &part.ty, &Type::BOOL).map(|()| part)
    }

    fn expect(&mut self, at: usize, found: &Type, wanted: &Type) -> Result<(), Fault> {
        if self.unifier.unify(found, wanted) { Ok(()) } else { mismatch(at, found, wanted) }
    }

    fn name(&mut self, at: usize, name: &str) -> Checked {
        self.lookup(name).unwrap_or_else(|| undeclared(at, name))
    }

    fn dotted(&mut self, expression: &Expr) -> Option<Checked> {
        self.lookup(&expression.dotted_name()?)
    }

    fn lookup(&mut self, name: &str) -> Option<Checked> {
        if let Some(slot) = self.locals.iter().rposition(|local| local.name == name) {
            let Local { ty, extent, .. } = &self.locals[slot];
            return Some(part(Node::Local(slot), ty.clone(), 1, extent.clone()));
        }
        if let Some(declared) = self.environment.declared.iter().find(|declared| declared.name == name) {
            self.reads.push(declared.name);
            let extent = declared.shape.as_ref().map_or_else(|| self.sizer.name(&declared.ty), Extent::at);
            return Some(part(Node::Variable(Text::new_static(declared.name)), declared.ty.clone(), 1, extent));
        }
        let kind = Kind::named(name)?;
        let described = match kind {
            Kind::List => Type::list(Type::DYN),
            Kind::Map => Type::map(Type::DYN, Type::DYN),
            plain => plain.into(),
        };
        let ty = Type::Of(Kind::Type, [described].into());
        let extent = self.sizer.name(&ty);
        Some(part(Node::Constant(Val::Type(kind)), ty, 1, extent))
    }

    fn select(&mut self, at: usize, operand: &Expr, field: &Text, access: Access) -> Checked {
        let operand = self.check(operand)?;
        self.selection(at, *operand, field, access)
    }

    fn selection(&mut self, at: usize, operand: Part, field: &Text, access: Access) -> Checked {
        let is_chained = operand.ty.kind() == Kind::Optional;
        let holder = if is_chained { operand.ty.parameter(0) } else { operand.ty.clone() };
        let ty = match (self.field_type(at, &holder, field)?, access) {
            (_, Access::Presence) => Type::BOOL,
            (ty, Access::Value) if !is_chained => ty,
            (ty, _) => Type::optional(ty),
        };
        let (cost, extent) = match access {
            Access::Presence => (0, Extent::of(&ty)),
            Access::Optional => (1, Extent::of(&ty)),
            Access::Value => {
                let is_priced = matches!(operand.ty.kind(), Kind::Map | Kind::Record | Kind::Variables);
                (is_priced.into(), self.sizer.part(&operand.extent, Step::Field(&sized_name(field)), &ty))
            }
        };
        part(Node::Select(Box::new(operand.node), field.clone(), access), ty, sum([operand.cost, cost]), extent)
    }

    fn field_type(&mut self, at: usize, holder: &Type, field: &str) -> Result<Type, Fault> {
        let found = match (holder, holder.kind()) {
            (Type::Record(record), _) => escape::property(field).and_then(|name| Some(record.field(&name)?.to_type())),
            (_, Kind::Variables) => self.environment.lazy.get(field).map(|lazy| lazy.ty.clone()),
            (_, Kind::Map) => Some(holder.parameter(1)),
            (_, Kind::Dyn | Kind::Any) => self.unifier.unify(&Type::DYN, holder).then_some(Type::DYN),
            _ => return fault(at, format!("type '{holder}' does not support field selection")),
        };
        found.map_or_else(|| fault(at, format!("undefined field '{field}'")), Ok)
    }

    fn logic(&mut self, decisive: bool, terms: &[Expr]) -> Checked {
        let (mut nodes, mut cost) = (Vec::with_capacity(terms.len()), 0);
        for term in terms {
            let term = self.condition(term)?;
            cost = sum([cost, term.cost]);
            nodes.push(term.node);
        }
        part(Node::Logic { decisive, terms: nodes.into() }, Type::BOOL, cost, Extent::sized(1))
    }
}

/// Upstream's estimate finds a field that has a reserved name only by its escaped spelling.
fn sized_name(field: &str) -> std::borrow::Cow<'_, str> {
    if crate::syntax::is_reserved(field) { "".into() } else { escape::unescape(field) }
}

fn literal(value: &Val) -> Checked {
    part(Node::Constant(value.clone()), value.kind().into(), 0, Extent::sized(value.size() as u64))
}

fn undeclared<T>(at: usize, name: &str) -> Result<T, Fault> {
    fault(at, format!("undeclared reference to '{name}'"))
}

fn mismatch<T>(at: usize, found: &Type, wanted: &Type) -> Result<T, Fault> {
    fault(at, format!("expected type '{wanted}' but found '{found}'"))
}
