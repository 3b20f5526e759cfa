use std::fmt;
use std::sync::Arc;

use crate::shape::RecordShape;

/// A type without its parameters, which is all that a value knows of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Not known until the expression runs.
    Dyn,
    /// As [`Kind::Dyn`], but not a list or a map to loop over.
    Any,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    Text,
    Bytes,
    Duration,
    Timestamp,
    List,
    Map,
    /// An object with declared fields. At run time it is a map.
    Record,
    Optional,
    Type,
    Url,
    Quantity,
    Ip,
    Cidr,
    Format,
    Semver,
    Authorizer,
    PathCheck,
    GroupCheck,
    ResourceCheck,
    Decision,
    Variables,
}

impl Kind {
    /// The kinds whose names are expressions.
    const NAMED: [Self; 15] = {
        use Kind::*;
        [Null, Bool, Int, Uint, Double, Text, Bytes, Duration, Timestamp, List, Map, Optional, Type, Ip, Cidr]
    };

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Dyn => "dyn",
            Self::Any => "any",
            Self::Null => "null_type",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::Text => "string",
            Self::Bytes => "bytes",
            Self::Duration => "google.protobuf.Duration",
            Self::Timestamp => "google.protobuf.Timestamp",
            Self::List => "list",
            Self::Map => "map",
            Self::Record => "object",
            Self::Optional => "optional_type",
            Self::Type => "type",
            Self::Url => "kubernetes.URL",
            Self::Quantity => "kubernetes.Quantity",
            Self::Ip => "net.IP",
            Self::Cidr => "net.CIDR",
            Self::Format => "kubernetes.NamedFormat",
            Self::Semver => "kubernetes.Semver",
            Self::Authorizer => "kubernetes.authorization.Authorizer",
            Self::PathCheck => "kubernetes.authorization.PathCheck",
            Self::GroupCheck => "kubernetes.authorization.GroupCheck",
            Self::ResourceCheck => "kubernetes.authorization.ResourceCheck",
            Self::Decision => "kubernetes.authorization.Decision",
            Self::Variables => "kubernetes.variables",
        }
    }

    pub(crate) fn is_dynamic(self) -> bool {
        matches!(self, Self::Dyn | Self::Any)
    }

    /// Whether the checker lets `null` stand for a value of this kind.
    pub(crate) fn admits_null(self) -> bool {
        use Kind::*;
        !matches!(self, Bool | Int | Uint | Double | Text | Bytes | List | Map | Type)
    }
}

/// What the checker knows of a value.
#[derive(Clone, PartialEq)]
pub(crate) enum Type {
    Plain(Kind),
    /// A list, map, optional or type, with its parameters.
    Of(Kind, Arc<[Type]>),
    Record(Arc<RecordShape>),
    /// Still to be inferred, as the items of `[]` are.
    Unknown(usize),
}

impl Type {
    pub(crate) const DYN: Self = Self::Plain(Kind::Dyn);
    pub(crate) const BOOL: Self = Self::Plain(Kind::Bool);

    pub(crate) fn list(items: Self) -> Self {
        Self::Of(Kind::List, [items].into())
    }

    pub(crate) fn map(keys: Self, values: Self) -> Self {
        Self::Of(Kind::Map, [keys, values].into())
    }

    pub(crate) fn optional(value: Self) -> Self {
        Self::Of(Kind::Optional, [value].into())
    }

    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Plain(kind) | Self::Of(kind, _) => *kind,
            Self::Record(_) => Kind::Record,
            Self::Unknown(_) => Kind::Dyn,
        }
    }

    pub(crate) fn parameters(&self) -> &[Self] {
        if let Self::Of(_, parameters) = self { parameters } else { &[] }
    }

    pub(crate) fn parameter(&self, index: usize) -> Self {
        self.parameters().get(index).cloned().unwrap_or(Self::DYN)
    }

    /// Whether all its values have one size.
    pub(crate) fn is_scalar(&self) -> bool {
        match self.kind() {
            Kind::Optional => self.parameter(0).is_scalar(),
            kind => {
                matches!(kind, Kind::Bool | Kind::Int | Kind::Uint | Kind::Double | Kind::Duration | Kind::Timestamp)
            }
        }
    }

    /// This type with `dyn` for each part that `is_kept` turns down, and for each that was never inferred.
    pub(crate) fn blurred(&self, is_kept: fn(Kind) -> bool) -> Self {
        match self {
            Self::Unknown(_) => Self::DYN,
            _ if !is_kept(self.kind()) => Self::DYN,
            Self::Of(kind, parameters) => {
                Self::Of(*kind, parameters.iter().map(|part| part.blurred(is_kept)).collect())
            }
            kept => kept.clone(),
        }
    }
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self::Plain(kind)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(kind, parameters) => write!(f, "{}({})", kind.name(), listed(parameters)),
            other => f.write_str(other.kind().name()),
        }
    }
}

pub(crate) fn listed(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}
