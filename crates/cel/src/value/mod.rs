//! Values at run time. Lists and maps from an object are the object's own, read an entry at a time.

mod compare;
mod key;
mod lens;
mod list;
mod map;
mod moment;

use std::net::IpAddr;
use std::sync::Arc;

use coracle_object::Text;
use ipnet::IpNet;

pub(crate) use key::{ItemKey, Key};
pub(crate) use lens::Lens;
pub(crate) use list::List;
pub(crate) use map::{Entries, Map};
pub(crate) use moment::Moment;

use crate::Pattern;
use crate::library::{Amount, Check, Decision, NamedFormat, Url};
use crate::types::Kind;

#[derive(Clone, Default)]
pub(crate) enum Val {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(Text),
    Bytes(Arc<[u8]>),
    /// In nanoseconds.
    Duration(i64),
    Timestamp(Moment),
    List(List),
    Map(Map),
    Optional(Option<Arc<Val>>),
    Type(Kind),
    /// A string literal that is used as a regular expression.
    Pattern(Arc<Pattern>),
    Url(Arc<Url>),
    Quantity(Arc<Amount>),
    Ip(IpAddr),
    Cidr(IpNet),
    Format(&'static NamedFormat),
    Semver(Arc<semver::Version>),
    /// A question for the authorizer. The kind says how much of it has been put.
    Check(Kind, Arc<Check>),
    Decision(Arc<Decision>),
    /// The holder of a policy's lazy variables.
    Variables,
}

impl Val {
    pub(crate) const NONE: Self = Self::Optional(None);

    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Null => Kind::Null,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Uint(_) => Kind::Uint,
            Self::Double(_) => Kind::Double,
            Self::Text(_) | Self::Pattern(_) => Kind::Text,
            Self::Bytes(_) => Kind::Bytes,
            Self::Duration(_) => Kind::Duration,
            Self::Timestamp(_) => Kind::Timestamp,
            Self::List(_) => Kind::List,
            Self::Map(_) => Kind::Map,
            Self::Optional(_) => Kind::Optional,
            Self::Type(_) => Kind::Type,
            Self::Url(_) => Kind::Url,
            Self::Quantity(_) => Kind::Quantity,
            Self::Ip(_) => Kind::Ip,
            Self::Cidr(_) => Kind::Cidr,
            Self::Format(_) => Kind::Format,
            Self::Semver(_) => Kind::Semver,
            Self::Check(kind, _) => *kind,
            Self::Decision(_) => Kind::Decision,
            Self::Variables => Kind::Variables,
        }
    }

    /// The size that costs are reckoned by.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.chars().count(),
            Self::Pattern(pattern) => pattern.source().chars().count(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(list) => list.len(),
            Self::Map(map) => map.len(),
            Self::Optional(Some(value)) => value.size(),
            Self::Cidr(network) => network.prefix_len().div_ceil(8).into(),
            _ => 1,
        }
    }

    /// How many bytes of text it holds, other than in a list or map.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Optional(Some(value)) => value.bytes(),
            Self::Url(url) => url.len(),
            Self::Semver(version) => version.pre.len(),
            _ => 0,
        }
    }

    /// How many levels an expression has wrapped around scalars and the parts of objects.
    pub(crate) fn depth(&self) -> usize {
        match self {
            Self::List(List::Made(made)) => made.depth,
            Self::Map(Map::Made(made)) => made.depth,
            Self::Optional(Some(value)) => value.depth() + 1,
            _ => 0,
        }
    }
}

macro_rules! val_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Val {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

val_from! {
    bool => Bool, i64 => Int, f64 => Double, &str => Text, String => Text, Text => Text, Vec<Val> => List, Entries => Map,
}

impl From<Option<Val>> for Val {
    fn from(value: Option<Val>) -> Self {
        Self::Optional(value.map(Arc::new))
    }
}
