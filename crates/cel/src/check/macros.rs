//! What looks like a call, but does not simply evaluate its arguments: `has`, loops, and `optMap` and its kin.

use super::{Checked, Checker, Local, Part, mismatch, part};
use crate::cost::{Contents, Extent, NEW_LIST, Step, sum};
use crate::program::{Access, Fold, Let, Loop, Node};
use crate::syntax::{Expr, Fault, Form, fault};
use crate::types::{Kind, Type};

/// A loop as it is written.
struct Written<'a> {
    fold: Fold,
    range: &'a Expr,
    names: &'a [Expr],
    filter: Option<&'a Expr>,
    body: &'a Expr,
}

impl<'a> Written<'a> {
    fn recognize(range: &'a Expr, name: &str, args: &'a [Expr]) -> Option<Self> {
        let (fold, names) = match (name, args.len()) {
            ("filter", 2) => {
                return Some(Self { fold: Fold::List, range, names: &args[..1], filter: args.last(), body: &args[0] });
            }
            ("all", count @ (2 | 3)) => (Fold::All, count - 1),
            ("exists", count @ (2 | 3)) => (Fold::Exists, count - 1),
            ("exists_one", count @ (2 | 3)) | ("existsOne", count @ 3) => (Fold::ExistsOne, count - 1),
            ("map", 2 | 3) => (Fold::List, 1),
            ("transformList", 3 | 4) => (Fold::List, 2),
            ("transformMap", 3 | 4) => (Fold::Map, 2),
            ("transformMapEntry", 3 | 4) => (Fold::Entries, 2),
            _ => return None,
        };
        let (body, before) = args.split_last()?;
        Some(Self { fold, range, names: &args[..names], filter: before.get(names), body })
    }
}

impl Checker<'_> {
    pub(super) fn call_or_macro(&mut self, at: usize, target: Option<&Expr>, name: &str, args: &[Expr]) -> Checked {
        match (target, name, args) {
            (None, "has", [selection]) => self.presence(selection),
            (Some(value), "optMap", [name, body]) => self.binding(Let::Map, name, value, body),
            (Some(value), "optFlatMap", [name, body]) => self.binding(Let::FlatMap, name, value, body),
            (Some(family), "bind", [name, value, body]) if self.environment.has_bind && is_named(family, "cel") => {
                self.binding(Let::Bind, name, value, body)
            }
            _ => match target.and_then(|range| Written::recognize(range, name, args)) {
                Some(written) => self.looping(&written),
                None => self.call(at, target, name, args),
            },
        }
    }

    fn presence(&mut self, selection: &Expr) -> Checked {
        match &*selection.form {
            Form::Select { operand, field, optional: false } => {
                self.select(selection.at, operand, field, Access::Presence)
            }
            _ => fault(selection.at, "invalid argument to has() macro"),
        }
    }

    fn declare(&mut self, name: &Expr, ty: Type, extent: Extent) -> Result<(), Fault> {
        let Form::Name(name) = &*name.form else { return fault(name.at, "argument must be a simple name") };
        self.locals.push(Local { name: name.clone(), ty, extent });
        Ok(())
    }

    fn binding(&mut self, style: Let, name: &Expr, value: &Expr, body: &Expr) -> Checked {
        let checked = self.check(value)?;
        self.declare_bound(style, name, value.at, &checked)?;
        let result = self.check(body)?;
        self.locals.pop();
        self.finish_binding(style, *checked, body.at, *result)
    }

    fn declare_bound(&mut self, style: Let, name: &Expr, at: usize, value: &Part) -> Result<(), Fault> {
        if style == Let::Bind {
            return self.declare(name, value.ty.clone(), value.extent.clone());
        }
        let content = self.content(at, &value.ty)?;
        self.declare(name, content.clone(), Extent::of(&content))
    }

    /// Upstream evaluates an optional twice, to test it and to open it.
    fn finish_binding(&mut self, style: Let, value: Part, at: usize, body: Part) -> Checked {
        let (ty, own_cost) = match style {
            Let::Bind => (body.ty, 0),
            Let::Map => (Type::optional(body.ty), sum([value.cost, 3])),
            Let::FlatMap => (self.content(at, &body.ty).map(|_| body.ty)?, sum([value.cost, 2])),
        };
        let extent = match style {
            Let::Bind => Extent::sized(body.extent.size).holding(body.extent.contents),
            _ => Extent::of(&ty),
        };
        let cost = sum([NEW_LIST, value.cost, body.cost, own_cost]);
        part(Node::Let(style, Box::new([value.node, body.node])), ty, cost, extent)
    }

    fn looping(&mut self, written: &Written<'_>) -> Checked {
        let range = self.check(written.range)?;
        let outer = self.locals.len();
        self.declare_loop(written, &range)?;
        let filter = match written.filter {
            Some(filter) => Some(self.condition(filter)?),
            None => None,
        };
        let body = self.check(written.body)?;
        let key = self.locals.drain(outer..).next().map_or(Type::DYN, |first| first.ty);
        self.finish_loop(written, key, *range, filter, *body)
    }

    fn declare_loop(&mut self, written: &Written<'_>, range: &Part) -> Result<(), Fault> {
        let locals = match (range.ty.kind(), written.names) {
            (_, [first, second]) if first.dotted_name().is_some_and(|name| is_named(second, &name)) => {
                return fault(second.at, "duplicate variable name");
            }
            (Kind::List, [_]) => vec![(range.ty.parameter(0), Step::Element)],
            (Kind::List, _) => vec![(Kind::Int.into(), Step::Position), (range.ty.parameter(0), Step::Element)],
            (Kind::Map | Kind::Dyn, _) => {
                vec![(range.ty.parameter(0), Step::Key), (range.ty.parameter(1), Step::Element)]
            }
            _ => {
                return fault(
                    written.range.at,
                    format!("expression of type '{}' cannot be the range of a loop", range.ty),
                );
            }
        };
        written.names.iter().zip(locals).try_for_each(|(name, (ty, step))| {
            let extent = self.sizer.part(&range.extent, step, &ty);
            self.declare(name, ty, extent)
        })
    }

    fn finish_loop(
        &mut self,
        written: &Written<'_>,
        key: Type,
        range: Part,
        filter: Option<Box<Part>>,
        body: Part,
    ) -> Checked {
        let (fold, count) = (written.fold, range.extent.size);
        let (ty, extent) = match (fold, body.ty.kind()) {
            (Fold::All | Fold::Exists | Fold::ExistsOne, _) => {
                self.expect(written.body.at, &body.ty, &Type::BOOL)?;
                (Type::BOOL, Extent::sized(1))
            }
            (Fold::List, _) => {
                let contents = Contents { key: 1, value: body.extent.size };
                (Type::list(body.ty), Extent::sized(count).holding(Some(contents)))
            }
            (Fold::Map, _) => (Type::map(key, body.ty), Extent::sized(count)),
            (Fold::Entries, Kind::Map | Kind::Dyn) => {
                (Type::map(body.ty.parameter(0), body.ty.parameter(1)), Extent::sized(count))
            }
            (Fold::Entries, _) => return mismatch(written.body.at, &body.ty, &Type::map(Type::DYN, Type::DYN)),
        };
        let step = sum([filter.as_ref().map_or(0, |filter| filter.cost), body.cost, fold.step_cost()]);
        let cost = sum([range.cost, fold.fixed_cost(), count.saturating_mul(step)]);
        let (pairs, filter) = (written.names.len() == 2, filter.map(|filter| filter.node));
        part(Node::Loop(Box::new(Loop { fold, range: range.node, pairs, filter, body: body.node })), ty, cost, extent)
    }
}

fn is_named(expression: &Expr, wanted: &str) -> bool {
    matches!(&*expression.form, Form::Name(name) if name == wanted)
}
