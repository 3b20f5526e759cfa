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

    /// Whether it has `variable.field` anywhere in it.
    pub fn selects(&self, variable: &str, field: &str) -> bool {
        let mut pending = vec![&self.root];
        while let Some(node) = pending.pop() {
            if let Node::Select(operand, selected, _) = node
                && matches!(&**operand, Node::Variable(name) if name == variable && selected == field)
            {
                return true;
            }
            pending.extend(node.children());
        }
        false
    }

    /// It is an error for the result to be other than null, a boolean, an integer, a double or a string.
    pub fn eval(&self, bindings: &Bindings<'_>, budget: &mut Budget) -> Result<Value, EvalError> {
        self.run(bindings, budget).and_then(scalar)
    }

    /// As [`Program::eval`], but the result may also be a list of such values.
    pub fn eval_to_list(&self, bindings: &Bindings<'_>, budget: &mut Budget) -> Result<Value, EvalError> {
        match self.run(bindings, budget)? {
            Val::List(list) => list.items(&Meter::new(budget)).map(|item| item.and_then(scalar)).collect(),
            other => scalar(other),
        }
    }

    pub(crate) fn run(&self, bindings: &Bindings<'_>, budget: &Budget) -> Outcome {
        eval::evaluate(&self.root, bindings, Meter::new(budget), 0)
    }
}

fn scalar(val: Val) -> Result<Value, EvalError> {
    Ok(match val {
        Val::Null => Value::Null,
        Val::Bool(flag) => flag.into(),
        Val::Int(number) => number.into(),
        Val::Double(number) => number.into(),
        Val::Text(text) => text.into(),
        other => return Err(failed!("the expression gave a value of type {}", other.kind().name())),
    })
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

impl Node {
    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Constant(_) | Self::Variable(_) | Self::Local(_) => Vec::new(),
            Self::Select(operand, ..) => vec![operand],
            Self::Call { args: nodes, .. } | Self::Logic { terms: nodes, .. } => nodes.iter().collect(),
            Self::List(entries) | Self::Map(entries) => {
                entries.iter().flat_map(|entry| entry.key.iter().chain([&entry.value])).collect()
            }
            Self::Loop(each) => each.filter.iter().chain([&each.range, &each.body]).collect(),
            Self::Let(_, nodes) => nodes.iter().collect(),
        }
    }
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
