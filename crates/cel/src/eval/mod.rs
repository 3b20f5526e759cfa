//! The walk that gives a [`Node`] its value.

mod access;
mod bindings;
mod loops;

use coracle_object::MAX_DEPTH;

pub use bindings::Bindings;

use crate::cost::{Cost, NEW_LIST, NEW_MAP};
use crate::library::{Body, Call, Function, Patterns};
use crate::limits::{EXPRESSION_COST, MAX_EVALUATION_DEPTH};
use crate::meter::{Budget, EvalError, Meter, Outcome, failed};
use crate::program::{Let, Node};
use crate::syntax::Entry;
use crate::value::{Entries, Val};

pub(crate) fn evaluate(node: &Node, bindings: &Bindings<'_>, meter: Meter<'_>, depth: usize) -> Outcome {
    meter.handle(2)?;
    Evaluator { bindings, meter: &meter, locals: Vec::new(), patterns: Patterns::default(), depth }.eval(node)
}

/// The value of what reads no variable.
pub(crate) fn constant(node: &Node) -> Outcome {
    evaluate(node, &Bindings::new(), Meter::new(&Budget::new(EXPRESSION_COST)), 0)
}

struct Evaluator<'a> {
    bindings: &'a Bindings<'a>,
    meter: &'a Meter<'a>,
    locals: Vec<Val>,
    patterns: Patterns,
    depth: usize,
}

impl Evaluator<'_> {
    fn eval(&mut self, node: &Node) -> Outcome {
        self.enter()?;
        let outcome = match node {
            Node::Constant(value) => Ok(value.clone()),
            Node::Variable(name) => self.variable(name),
            Node::Local(slot) => self.local(*slot),
            Node::Select(operand, field, access) => self.select(operand, field, *access),
            Node::Call { function, overload, args } => self.call(function, *overload, args),
            Node::Logic { decisive, terms } => self.logic(*decisive, terms),
            Node::List(items) => self.list(items),
            Node::Map(entries) => self.map(entries),
            Node::Loop(written) => self.looping(written),
            Node::Let(style, nodes) => self.binding(*style, nodes),
        };
        self.depth -= 1;
        outcome.and_then(shallow)
    }

    fn enter(&mut self) -> Outcome<()> {
        self.meter.exert(8)?;
        if self.depth >= MAX_EVALUATION_DEPTH {
            return Err(failed!("an evaluation may nest at most {MAX_EVALUATION_DEPTH} deep"));
        }
        self.depth += 1;
        Ok(())
    }

    fn variable(&self, name: &str) -> Outcome {
        self.meter.charge(1)?;
        self.bindings.get(name, self.meter)
    }

    fn local(&self, slot: usize) -> Outcome {
        self.meter.charge(1).map(|()| self.locals[slot].clone())
    }

    fn test(&mut self, node: &Node) -> Outcome<bool> {
        match self.eval(node)? {
            Val::Bool(holds) => Ok(holds),
            _ => Err(EvalError::NO_OVERLOAD),
        }
    }

    fn logic(&mut self, decisive: bool, terms: &[Node]) -> Outcome {
        let mut run = Run::until(decisive);
        for term in terms {
            if run.is_decided_by(self.test(term))? {
                break;
            }
        }
        run.result.map(Val::Bool)
    }

    fn call(&mut self, function: &Function, overload: Option<u8>, args: &[Node]) -> Outcome {
        match (function.body, args) {
            (Body::Strict(body), _) => self.strict(function, overload, body, args),
            (Body::Conditional, [test, then, otherwise]) => self.conditional(test, then, otherwise),
            (Body::Index(access), [operand, index]) => self.index(operand, index, access),
            (Body::Fallback { opens }, [optional, fallback]) => self.fallback(optional, fallback, opens),
            _ => Err(EvalError::NO_OVERLOAD),
        }
    }

    fn strict(
        &mut self,
        function: &Function,
        overload: Option<u8>,
        body: fn(&Call<'_>) -> Outcome,
        nodes: &[Node],
    ) -> Outcome {
        let mut args = [const { Val::Null }; Function::MAX_ARGUMENTS];
        for (arg, node) in args.iter_mut().zip(nodes) {
            *arg = self.eval(node)?;
        }
        // Upstream makes a set of a constant list, and searches that for free.
        let is_free = function.cost == Cost::In && matches!(nodes, [_, Node::Constant(Val::List(_))]);
        self.apply(function, overload, body, &args[..nodes.len()], is_free)
    }

    fn apply(
        &self,
        function: &Function,
        overload: Option<u8>,
        body: fn(&Call<'_>) -> Outcome,
        args: &[Val],
        is_free: bool,
    ) -> Outcome {
        let (meter, authorizer, patterns) = (self.meter, self.bindings.authorizer, &self.patterns);
        meter.scan(args.iter().map(Val::bytes).sum())?;
        let returns = overload.map(|index| function.signatures[usize::from(index)].1.kind());
        let outcome = body(&Call { args, returns, meter, authorizer, patterns });
        if !is_free {
            meter.charge(function.cost.actual(overload.is_some(), args, outcome.as_ref().ok(), meter)?)?;
        }
        outcome
    }

    fn conditional(&mut self, test: &Node, then: &Node, otherwise: &Node) -> Outcome {
        let branch = if self.test(test)? { then } else { otherwise };
        self.eval(branch)
    }

    fn fallback(&mut self, optional: &Node, fallback: &Node, opens: bool) -> Outcome {
        match self.eval(optional)? {
            Val::Optional(None) => self.eval(fallback),
            Val::Optional(Some(value)) if opens => Ok(Val::clone(&value)),
            present => Ok(present),
        }
    }

    fn binding(&mut self, style: Let, [value, body]: &[Node; 2]) -> Outcome {
        let value = self.eval(value)?;
        let Some(value) = (if style == Let::Bind { Some(value) } else { opened(value)? }) else { return Ok(Val::NONE) };
        self.locals.push(value);
        let result = self.eval(body);
        self.locals.pop();
        if style == Let::Map { result.map(|result| Some(result).into()) } else { result }
    }

    fn list(&mut self, entries: &[Entry<Node>]) -> Outcome {
        self.meter.charge(NEW_LIST).and(self.meter.handle(entries.len()))?;
        let mut items = Vec::with_capacity(entries.len());
        for entry in entries {
            items.extend(self.entry_value(entry)?);
        }
        Ok(items.into())
    }

    fn map(&mut self, entries: &[Entry<Node>]) -> Outcome {
        self.meter.charge(NEW_MAP)?;
        let mut map = Entries::default();
        for entry in entries {
            let key = self.eval(entry.key.as_ref().unwrap_or(&entry.value))?;
            if let Some(value) = self.entry_value(entry)? {
                map.insert(key, value, self.meter)?;
            }
        }
        Ok(map.into())
    }

    fn entry_value(&mut self, entry: &Entry<Node>) -> Outcome<Option<Val>> {
        let value = self.eval(&entry.value)?;
        if entry.optional { opened(value) } else { Ok(Some(value)) }
    }
}

/// Comparing, printing and dropping a value all recurse.
fn shallow(value: Val) -> Outcome {
    if value.depth() > MAX_DEPTH { Err(failed!("a value may nest at most {MAX_DEPTH} deep")) } else { Ok(value) }
}

fn opened(optional: Val) -> Outcome<Option<Val>> {
    match optional {
        Val::Optional(content) => Ok(content.as_deref().cloned()),
        _ => Err(EvalError::NO_OVERLOAD),
    }
}

/// A run of `||` or `&&`. A decisive term overrules an error in any other, wherever it stands.
struct Run {
    decisive: bool,
    result: Outcome<bool>,
}

impl Run {
    fn until(decisive: bool) -> Self {
        Self { decisive, result: Ok(!decisive) }
    }

    fn is_decided_by(&mut self, term: Outcome<bool>) -> Outcome<bool> {
        match term {
            Ok(value) if value == self.decisive => self.result = term,
            Err(EvalError::Failed(_)) if self.result.is_ok() => self.result = term,
            Ok(_) | Err(EvalError::Failed(_)) => {}
            Err(spent) => return Err(spent),
        }
        Ok(self.result == Ok(self.decisive))
    }
}
