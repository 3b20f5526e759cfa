//! What evaluation has left to spend.
//!
//! *Cost* is upstream's measure, and decides what is refused. It misses some work: comparing two deep objects costs
//! about one, and so does joining two long lists. *Effort* counts that too, in bytes read or written. It is allowed in
//! proportion to cost, and generously, so it stops only what would otherwise hold a worker or fill the memory.

use std::cell::Cell;

use coracle_object::Text;

use crate::limits::EXPRESSION_COST;
use crate::value::Val;

const EFFORT_PER_COST: u64 = 64;

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// An error of the language's own, such as a missing key. `||` and `&&` can overrule one.
    #[error("{0}")]
    Failed(Text),
    /// This expression alone took too much. Clients match on these words, and on the next.
    #[error("operation cancelled: actual cost limit exceeded")]
    TooCostly,
    #[error("validation failed due to running out of cost budget, no further validation rules will be run")]
    OverBudget,
}

pub(crate) type Outcome<T = Val> = Result<T, EvalError>;

impl EvalError {
    pub(crate) const NO_OVERLOAD: Self = Self::Failed(Text::new_static("no such overload"));
}

/// An error with a formatted message. Give a user's text a precision, as in `{key:.200}`.
macro_rules! failed {
    ($($message:tt)*) => {
        $crate::EvalError::Failed(coracle_object::text!($($message)*))
    };
}
pub(crate) use failed;

/// What several expressions may spend between them. [`limits`](crate::limits) has upstream's amounts.
#[derive(Clone)]
pub struct Budget {
    cost: Cell<u64>,
    effort: Cell<u64>,
}

impl Budget {
    pub fn new(cost: u64) -> Self {
        Self { cost: cost.into(), effort: cost.saturating_mul(EFFORT_PER_COST).into() }
    }

    pub fn remaining(&self) -> u64 {
        self.cost.get()
    }

    pub(crate) fn lower_to(&mut self, other: &Self) {
        self.cost.set(self.cost.get().min(other.cost.get()));
        self.effort.set(self.effort.get().min(other.effort.get()));
    }
}

/// Charges one evaluation of one expression.
pub(crate) struct Meter<'a> {
    own: Budget,
    shared: &'a Budget,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(shared: &'a Budget) -> Self {
        Self { own: Budget::new(EXPRESSION_COST), shared }
    }

    /// A meter for another expression, on the same budget.
    pub(crate) fn sibling(&self) -> Self {
        Self::new(self.shared)
    }

    pub(crate) fn charge(&self, cost: u64) -> Outcome<()> {
        spend(&self.own.cost, &self.shared.cost, cost)
    }

    pub(crate) fn exert(&self, bytes: usize) -> Outcome<()> {
        spend(&self.own.effort, &self.shared.effort, bytes as u64)
    }

    /// The effort of visiting or making `count` values.
    pub(crate) fn handle(&self, count: usize) -> Outcome<()> {
        self.exert(count.saturating_mul(32))
    }

    /// The effort of a plain pass over bytes, which is quicker than writing them.
    pub(crate) fn scan(&self, bytes: usize) -> Outcome<()> {
        self.exert(bytes / 4)
    }
}

fn spend(own: &Cell<u64>, shared: &Cell<u64>, amount: u64) -> Outcome<()> {
    let (own_left, shared_left) = (own.get(), shared.get());
    own.set(own_left.saturating_sub(amount));
    shared.set(shared_left.saturating_sub(amount));
    if amount <= own_left.min(shared_left) {
        Ok(())
    } else if own_left <= shared_left {
        Err(EvalError::TooCostly)
    } else {
        Err(EvalError::OverBudget)
    }
}
