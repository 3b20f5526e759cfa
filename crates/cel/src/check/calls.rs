//! Calls of functions and operators.

use std::sync::Arc;

use super::{Checked, Checker, Part, part, undeclared};
use crate::cost::{Cost, Extent, Operand, sum};
use crate::library::{self, Function};
use crate::program::Node;
use crate::syntax::{Expr, Fault, Form, fault};
use crate::types::{Kind, Type, listed};
use crate::value::Val;
use crate::{Pattern, eval};

/// The functions that are applied to constants at once, so that a bad `duration('…')` does not compile.
const CONVERSIONS: [&str; 10] =
    ["bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"];

/// A checked argument, and how it was written.
struct Argument<'a> {
    part: Part,
    expression: &'a Expr,
}

impl Argument<'_> {
    fn operand(&self) -> Operand<'_> {
        let literal = if let Form::Literal(value) = &*self.expression.form { Some(value) } else { None };
        Operand { ty: &self.part.ty, extent: &self.part.extent, literal }
    }
}

impl Checker<'_> {
    pub(super) fn call(&mut self, at: usize, target: Option<&Expr>, name: &str, args: &[Expr]) -> Checked {
        let family =
            target.and_then(Expr::dotted_name).and_then(|family| library::find(&format!("{family}.{name}"), false));
        let target = target.filter(|_| family.is_none());
        let was_in_format = self.is_in_format;
        self.is_in_format |= name == "format";
        let mut checked = Vec::new();
        for expression in target.into_iter().chain(args) {
            checked.push(Argument { part: *self.check(expression)?, expression });
        }
        self.is_in_format = was_in_format;
        match family.or_else(|| library::find(name, target.is_some())) {
            Some(function) => self.apply(at, function, checked),
            None if library::find(name, target.is_none()).is_some() => no_overload(at, name, &checked),
            None => undeclared(at, name),
        }
    }

    fn apply(&mut self, at: usize, function: &'static Function, args: Vec<Argument<'_>>) -> Checked {
        let types: Vec<&Type> = args.iter().map(|arg| &arg.part.ty).collect();
        let signatures = (0..).zip(function.signatures);
        let fits: Vec<_> = signatures
            .filter_map(|(index, signature)| Some((index, signature.0, self.unifier.apply(signature, &types)?)))
            .collect();
        let Some((first, _, result)) = fits.first() else { return no_overload(at, function.name, &args) };
        let is_agreed = *result == Kind::Any.into() || fits.iter().all(|(.., other)| other == result);
        let ty = if is_agreed { result.clone() } else { Type::DYN };

        let operands: Vec<_> = args.iter().map(Argument::operand).collect();
        let estimates =
            fits.iter().map(|(_, parameters, _)| function.cost.estimate(parameters, &operands, &ty, self.sizer));
        let (own_cost, extent) = estimates.reduce(worse).unwrap_or_else(|| (0, Extent::of(&ty)));
        let cost = match (function.cost, &args[..]) {
            (Cost::Conditional, [test, a, b]) => sum([test.part.cost, a.part.cost.max(b.part.cost)]),
            _ => sum(args.iter().map(|arg| arg.part.cost).chain([own_cost])),
        };

        if function.name == "format" {
            check_format(at, &args)?;
        }
        let overload = (fits.len() == 1).then_some(*first);
        let node = prepare(at, function, overload, args.into_iter().map(|arg| arg.part.node).collect())?;
        part(node, ty, cost, extent)
    }
}

/// Of two overloads. Upstream overlooks one that does not bound its result, which is why `string(dyn)` has a size.
fn worse((cost, extent): (u64, Extent), (other_cost, other): (u64, Extent)) -> (u64, Extent) {
    let bound = |extent: &Extent| Some(extent.size).filter(|size| *size != u64::MAX);
    (cost.max(other_cost), if bound(&other) > bound(&extent) { other } else { extent })
}

/// Does now what does not depend on the variables.
fn prepare(at: usize, function: &'static Function, overload: Option<u8>, mut args: Box<[Node]>) -> Result<Node, Fault> {
    if let ("matches" | "find" | "findAll", [_, Node::Constant(pattern), ..]) = (function.name, &mut *args)
        && let Val::Text(source) = pattern
    {
        let refuse = |flaw| fault(at, format!("invalid {} argument: {flaw}", function.name));
        *pattern = Val::Pattern(Arc::new(Pattern::new(source).or_else(refuse)?));
    }
    let is_constant = CONVERSIONS.contains(&function.name) && matches!(*args, [Node::Constant(_)]);
    let call = Node::Call { function, overload, args };
    if !is_constant {
        return Ok(call);
    }
    eval::constant(&call)
        .map(Node::Constant)
        .or_else(|flaw| fault(at, format!("invalid {} argument: {flaw}", function.name)))
}

/// A literal template must suit a literal list of arguments.
fn check_format(at: usize, args: &[Argument<'_>]) -> Result<(), Fault> {
    if let [template, list] = args
        && let (Some(Val::Text(template)), Some(kinds)) = (template.operand().literal, &list.part.item_kinds)
    {
        return library::check_template(template, kinds).or_else(|flaw| fault(at, flaw.to_string()));
    }
    Ok(())
}

fn no_overload(at: usize, name: &str, args: &[Argument<'_>]) -> Checked {
    let types: Vec<Type> = args.iter().map(|arg| arg.part.ty.clone()).collect();
    // Upstream's spelling of an operator, which clients match on.
    let name = match (name, args.len()) {
        _ if name.starts_with(char::is_alphabetic) => name.to_owned(),
        (_, 1) => format!("{name}_"),
        _ => format!("_{name}_"),
    };
    fault(at, format!("found no matching overload for '{name}' applied to '({})'", listed(&types)))
}
