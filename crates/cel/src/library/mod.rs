//! Every operator and function, each as one row: its name, its signatures, its cost and its body.

mod authorizer;
mod conversions;
mod formats;
mod lists;
mod network;
mod operators;
mod optionals;
mod printf;
mod quantities;
mod regex;
mod strings;
mod time;
mod urls;
mod versions;

pub use authorizer::{Authorizer, Check, Decision};
pub(crate) use formats::NamedFormat;
pub(crate) use printf::check_template;
pub(crate) use quantities::Amount;
pub(crate) use regex::Patterns;
pub(crate) use urls::Url;

use crate::cost::Cost;
use crate::meter::{EvalError, Meter, Outcome};
use crate::program::Access;
use crate::types::Kind;
use crate::value::{List, Val};

static LIBRARIES: [&[Function]; 13] = [
    operators::FUNCTIONS,
    conversions::FUNCTIONS,
    strings::FUNCTIONS,
    regex::FUNCTIONS,
    lists::FUNCTIONS,
    optionals::FUNCTIONS,
    time::FUNCTIONS,
    quantities::FUNCTIONS,
    versions::FUNCTIONS,
    network::FUNCTIONS,
    urls::FUNCTIONS,
    formats::FUNCTIONS,
    authorizer::FUNCTIONS,
];

pub(crate) fn find(name: &str, is_method: bool) -> Option<&'static Function> {
    LIBRARIES.iter().copied().flatten().find(|function| function.name == name && function.is_method == is_method)
}

pub(crate) struct Function {
    pub name: &'static str,
    /// Whether its first argument is written before a dot.
    is_method: bool,
    pub signatures: &'static [Signature],
    pub cost: Cost,
    pub body: Body,
}

impl Function {
    pub(crate) const MAX_ARGUMENTS: usize = 4;
}

#[derive(Clone, Copy)]
pub(crate) enum Body {
    /// Takes the values of all its arguments. With `dyn` they may be of any type, whatever its signatures say.
    Strict(fn(&Call<'_>) -> Outcome),
    Conditional,
    Index(Access),
    /// An optional, opened or not, and otherwise the second argument.
    Fallback {
        opens: bool,
    },
}

/// Parameters and a result.
pub(crate) type Signature = (&'static [Sig], Sig);

/// A type in a signature. `A` and `B` stand for any type, but for the same one throughout.
#[derive(Clone, Copy)]
pub(crate) enum Sig {
    A,
    B,
    Is(Kind),
    List(&'static Sig),
    Map(&'static Sig, &'static Sig),
    Optional(&'static Sig),
    Type(&'static Sig),
}

impl Sig {
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::A | Self::B => Kind::Dyn,
            Self::Is(kind) => kind,
            Self::List(_) => Kind::List,
            Self::Map(..) => Kind::Map,
            Self::Optional(_) => Kind::Optional,
            Self::Type(_) => Kind::Type,
        }
    }
}

/// One call of a function.
pub(crate) struct Call<'a> {
    pub args: &'a [Val],
    /// The kind of the result, if the checker could tell.
    pub returns: Option<Kind>,
    pub meter: &'a Meter<'a>,
    pub authorizer: Option<&'a dyn Authorizer>,
    pub patterns: &'a Patterns,
}

/// The argument at an index, if it is of this variant. Otherwise the function returns "no such overload".
macro_rules! argument {
    ($call:expr, $index:expr, $variant:ident) => {
        match $call.args.get($index) {
            Some($crate::value::Val::$variant(value)) => value,
            _ => return Err($crate::EvalError::NO_OVERLOAD),
        }
    };
}
use argument;

impl Call<'_> {
    fn text(&self, index: usize) -> Outcome<&str> {
        Ok(argument!(self, index, Text))
    }

    fn int(&self, index: usize) -> Outcome<i64> {
        Ok(*argument!(self, index, Int))
    }

    fn list(&self, index: usize) -> Outcome<&List> {
        Ok(argument!(self, index, List))
    }

    /// A last argument that may be left out.
    fn optional_int(&self, index: usize) -> Outcome<Option<i64>> {
        self.args.get(index).map(|_| self.int(index)).transpose()
    }

    fn only(&self) -> Outcome<&Val> {
        self.args.first().ok_or(EvalError::NO_OVERLOAD)
    }

    fn pair(&self) -> Outcome<(&Val, &Val)> {
        if let [a, b] = self.args { Ok((a, b)) } else { Err(EvalError::NO_OVERLOAD) }
    }

    /// Makes a string, and pays for its bytes.
    fn write(&self, text: &str) -> Outcome {
        self.meter.exert(32 + text.len()).map(|()| text.into())
    }

    fn write_all<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Outcome {
        texts.into_iter().map(|text| self.write(text)).collect::<Outcome<Vec<_>>>().map(Val::from)
    }
}

/// What each library's table is written with.
mod table {
    pub(super) use super::Sig::{self, A, B};
    pub(super) use super::{Body, Call, Function, Signature, argument};
    pub(super) use crate::cost::Cost;
    pub(super) use crate::meter::{EvalError, Outcome, failed};
    pub(super) use crate::types::Kind;
    pub(super) use crate::value::Val;

    pub(super) const BOOL: Sig = Sig::Is(Kind::Bool);
    pub(super) const INT: Sig = Sig::Is(Kind::Int);
    pub(super) const UINT: Sig = Sig::Is(Kind::Uint);
    pub(super) const DOUBLE: Sig = Sig::Is(Kind::Double);
    pub(super) const TEXT: Sig = Sig::Is(Kind::Text);
    pub(super) const BYTES: Sig = Sig::Is(Kind::Bytes);
    pub(super) const DURATION: Sig = Sig::Is(Kind::Duration);
    pub(super) const TIMESTAMP: Sig = Sig::Is(Kind::Timestamp);
    pub(super) const DYN: Sig = Sig::Is(Kind::Dyn);
    pub(super) const IP: Sig = Sig::Is(Kind::Ip);
    pub(super) const CIDR: Sig = Sig::Is(Kind::Cidr);
    pub(super) const SEMVER: Sig = Sig::Is(Kind::Semver);
    pub(super) const TEXTS: Sig = Sig::List(&TEXT);
    pub(super) const LIST: Sig = Sig::List(&A);
    pub(super) const MAP: Sig = Sig::Map(&A, &B);
    pub(super) const OPTIONAL: Sig = Sig::Optional(&A);

    type Strict = fn(&Call<'_>) -> Outcome;

    pub(super) const fn global(
        name: &'static str,
        signatures: &'static [Signature],
        cost: Cost,
        body: Strict,
    ) -> Function {
        Function { name, is_method: false, signatures, cost, body: Body::Strict(body) }
    }

    pub(super) const fn method(
        name: &'static str,
        signatures: &'static [Signature],
        cost: Cost,
        body: Strict,
    ) -> Function {
        Function { is_method: true, ..global(name, signatures, cost, body) }
    }
}
