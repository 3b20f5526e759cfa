use coracle_object::{Text, Value};

use crate::eval::{self, Bindings};
use crate::library::Function;
use crate::meter::{Budget, EvalError, Meter, Outcome, failed};
use crate::syntax::Entry;
use crate::types::Kind;
use crate::value::Val;

/// A checked expression, ready to be evaluated any number of times and on any thread.
pub struct Program {
    pub(crate) root: Node,
    pub(crate) returns: Kind,
    pub(crate) estimated_cost: u64,
}

impl Program {
    pub fn returns(&self) -> Kind {
        self.returns
    }

    /// The most that one evaluation can cost, as upstream reckons it from the shapes of the variables.
    pub fn estimated_cost(&self) -> u64 {
        self.estimated_cost
    }

    /// It is an error for the result to be other than null, a boolean, an integer, a double or a string.
    pub fn eval(&self, bindings: &Bindings<'_>, budget: &mut Budget) -> Result<Value, EvalError> {
        Ok(match self.run(bindings, budget)? {
            Val::Null => Value::Null,
            Val::Bool(flag) => flag.into(),
            Val::Int(number) => number.into(),
            Val::Double(number) => number.into(),
            Val::Text(text) => text.into(),
            other => return Err(failed!("the expression gave a value of type {}", other.kind().name())),
        })
    }

    pub(crate) fn run(&self, bindings: &Bindings<'_>, budget: &Budget) -> Outcome {
        eval::evaluate(&self.root, bindings, Meter::new(budget), 0)
    }
}

/// What is left of an expression once it is checked: no types, no positions and no names to resolve but variables'.
pub(crate) enum Node {
    Constant(Val),
    Variable(Text),
    /// The variable of an enclosing macro, counted from the outermost.
    Local(usize),
    Select(Box<Node>, Text, Access),
    /// `overload` is the signature that was chosen, unless `dyn` left several to choose from.
    Call {
        function: &'static Function,
        overload: Option<u8>,
        args: Box<[Node]>,
    },
    Logic {
        decisive: bool,
        terms: Box<[Node]>,
    },
    List(Box<[Entry<Node>]>),
    Map(Box<[Entry<Node>]>),
    Loop(Box<Loop>),
    /// A value, and an expression that has it as a local.
    Let(Let, Box<[Node; 2]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// `a.b`
    Value,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Presence,
}

pub(crate) struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Whether there are two locals: an index or a key, and its value.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

/// What a loop makes of the values of its body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    All,
    Exists,
    ExistsOne,
    List,
    /// A map with the keys of the range.
    Map,
    /// One map of the entries of many.
    Entries,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Let {
    /// `cel.bind`
    Bind,
    /// `optMap`
    Map,
    /// `optFlatMap`
    FlatMap,
}
