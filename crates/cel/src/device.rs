//! What a device selector sees: the variable `device`.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_object::{Quantity, Text};

use crate::library::Amount;
use crate::value::{Entries, Val};
use crate::{Environment, Shape};

/// One of a device's attributes or capacities.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    Text(Text),
    Version(Text),
    Quantity(Quantity),
}

impl Environment {
    /// With the limits that a ResourceSlice puts on each part of a device.
    pub fn for_devices() -> Self {
        let by_domain_and_name =
            |values| Shape::bounded_map(Shape::Text(63), Shape::bounded_map(Shape::Text(32), values, 32), 32);
        let device = Shape::record([
            ("driver", Shape::Text(63)),
            ("attributes", by_domain_and_name(Shape::Any(64))),
            ("capacity", by_domain_and_name(Shape::Quantity)),
        ]);
        Self::new().with("device", device).with_bind()
    }
}

pub(crate) fn value(driver: &str, attributes: &[(Text, Attribute)], capacity: &[(Text, Attribute)]) -> Val {
    let fields = [("driver", driver.into()), ("attributes", by_domain(attributes)), ("capacity", by_domain(capacity))];
    Entries::from_iter(fields).into()
}

/// A domain that the device has nothing in reads as empty, so that `has` can be asked of any name in it.
fn by_domain(attributes: &[(Text, Attribute)]) -> Val {
    let mut domains = BTreeMap::<_, Vec<_>>::new();
    for (name, attribute) in attributes {
        let (domain, name) = name.split_once('/').unwrap_or(("", name));
        domains.entry(domain).or_default().extend(attribute.read().map(|value| (name, value)));
    }
    let domains = domains.into_iter().map(|(domain, values)| (domain, Entries::from_iter(values).into()));
    Entries::from_iter(domains).or_else(Entries::default().into()).into()
}

impl Attribute {
    fn read(&self) -> Option<Val> {
        Some(match self {
            Self::Bool(flag) => Val::Bool(*flag),
            Self::Int(number) => Val::Int(*number),
            Self::Text(text) => Val::Text(text.clone()),
            Self::Version(text) => Val::Semver(Arc::new(text.parse().ok()?)),
            Self::Quantity(amount) => Val::Quantity(Arc::new(Amount::parse(&amount.to_string()).ok()?)),
        })
    }
}
