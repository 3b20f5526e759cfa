use std::fmt;
use std::sync::Arc;

use coracle_object::Text;
use itertools::Itertools;

use crate::order::Ordered;

/// One step of a field path. The order of the variants is the order of `fieldsV1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    /// A field of a record, or a key of a map.
    Field(Text),
    /// The item of a list that has these keys, which are in name order.
    Keys(Arc<[(Text, Ordered)]>),
    /// An item of a set.
    Value(Ordered),
    /// No schema gives this, but a client may send it.
    Index(i64),
}

/// As a conflict names it: `.ports`, `[port=53,protocol="UDP"]`, `[="a"]`.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown =
            |Ordered(value): &Ordered| value.as_str().map_or_else(|| value.to_string(), |text| format!("{text:?}"));
        match self {
            Self::Field(name) => write!(f, ".{name}"),
            Self::Keys(keys) => {
                write!(f, "[{}]", keys.iter().map(|(name, value)| format!("{name}={}", shown(value))).join(","))
            }
            Self::Value(value) => write!(f, "[={}]", shown(value)),
            Self::Index(index) => write!(f, "[{index}]"),
        }
    }
}
