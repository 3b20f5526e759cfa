//! What each operation costs: by estimate when an expression is compiled, and in fact when it runs.
//!
//! The amounts are upstream's, since they decide which expressions are refused. Its estimate is not always above its
//! charge.

mod actual;
mod estimate;
mod extent;

pub(crate) use estimate::Operand;
pub(crate) use extent::{Contents, Extent, Sizer, Step};

use crate::program::Fold;

pub(crate) const NEW_LIST: u64 = 10;
pub(crate) const NEW_MAP: u64 = 30;
const AUTHORIZATION: u64 = 350_000;

/// How the cost of a function grows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cost {
    Unit,
    /// `dyn`, which keeps what is known of its argument's size.
    Identity,
    Conditional,
    Index,
    Equal,
    NotEqual,
    Order,
    Add,
    In,
    /// This many passes over a string.
    Passes(u64),
    /// One pass over a string, for a result that is no longer.
    Copy,
    ToBytes,
    ToText,
    Quote,
    Affix,
    Contains,
    Matches,
    Find,
    Replace,
    Split,
    Join,
    /// One pass over a list or a string.
    Traverse,
    /// This many comparisons of each item of one list with each of another.
    Pairs(u64),
    ContainsIp,
    ContainsCidr,
    Validate,
    Selector,
    Authorize,
}

/// A pass over a string or bytes of this size.
fn pass(size: u64) -> u64 {
    scaled(size, 0.1)
}

/// In floating point, so as to round as upstream does.
fn scaled(size: u64, factor: f64) -> u64 {
    (size as f64 * factor).ceil() as u64
}

fn search(text: u64, pattern: u64) -> u64 {
    pass(text.saturating_add(1)).saturating_mul(pattern.div_ceil(4))
}

/// Every two characters might be a requirement, which is a list in a record.
fn selector(size: u64) -> u64 {
    sum([NEW_LIST, pass(size), size.div_ceil(2).saturating_mul(50)])
}

pub(crate) fn sum(costs: impl IntoIterator<Item = u64>) -> u64 {
    costs.into_iter().fold(0, u64::saturating_add)
}

/// Upstream writes a loop out with an accumulator, and charges for each use of that.
impl Fold {
    /// What it costs to take in one value of the body.
    pub(crate) fn step_cost(self) -> u64 {
        match self {
            Self::All | Self::Map => 3,
            Self::Exists => 4,
            Self::ExistsOne | Self::Entries => 2,
            Self::List => NEW_LIST + 2,
        }
    }

    pub(crate) fn result_cost(self) -> u64 {
        if self == Self::ExistsOne { 2 } else { 1 }
    }

    /// The estimate for beginning and ending.
    pub(crate) fn fixed_cost(self) -> u64 {
        let accumulator = match self {
            Self::All | Self::Exists | Self::ExistsOne => 0,
            Self::List => NEW_LIST,
            Self::Map | Self::Entries => NEW_MAP,
        };
        accumulator + self.result_cost()
    }
}
