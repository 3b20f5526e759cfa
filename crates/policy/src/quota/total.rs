//! A running sum of what many objects use.

use std::collections::BTreeMap;

use coracle_api::core::v1::ResourceQuotaSpec;
use coracle_object::Quantity;

use super::scopes::Scopes;
use super::{Consumer, Usage};

/// Objects are summed by their scopes, so one total serves every quota of a namespace, whatever each one selects.
#[derive(Clone, Debug, Default)]
pub struct Total(BTreeMap<Scopes, Usage>);

impl Total {
    pub fn add(&mut self, consumer: &Consumer) {
        self.shift(consumer, |amount| amount);
    }

    pub fn remove(&mut self, consumer: &Consumer) {
        self.shift(consumer, |amount| -amount);
    }

    fn shift(&mut self, consumer: &Consumer, signed: fn(Quantity) -> Quantity) {
        let sums = self.0.entry(consumer.scopes.clone()).or_default();
        for (name, amount) in &consumer.usage {
            let sum = sums.entry(name.clone()).or_default();
            *sum += signed(*amount);
            if sum.is_zero() {
                sums.remove(name);
            }
        }
        if sums.is_empty() {
            self.0.remove(&consumer.scopes);
        }
    }

    /// How much of `name` is used by those that fall under the quota.
    pub fn under(&self, quota: ResourceQuotaSpec<'_>, name: &str) -> Quantity {
        let within = self.0.iter().filter(|(scopes, _)| scopes.satisfy(quota));
        within.filter_map(|(_, sums)| sums.get(name).copied()).sum()
    }
}
