//! Whether a quota has room for a write. Clients match on how these refusals begin.

use coracle_api::core::v1::{Pod, ResourceQuota, ResourceQuotaSpec};
use coracle_object::{Map, Quantity};
use jiff::Timestamp;

use super::{Consumer, Counted, Sort, Usage};
use crate::resources::{Bound, is_pod_level};

/// What a quota's name asks every container to state.
const MUST_BE_STATED: [(&str, Bound, &str); 6] = [
    ("cpu", Bound::Requests, "cpu"),
    ("limits.cpu", Bound::Limits, "cpu"),
    ("limits.memory", Bound::Limits, "memory"),
    ("memory", Bound::Requests, "memory"),
    ("requests.cpu", Bound::Requests, "cpu"),
    ("requests.memory", Bound::Requests, "memory"),
];

/// What one write asks of the quotas of its namespace.
pub struct Demand {
    counted: Counted,
    object: Map,
    new: Consumer,
    old: Option<Consumer>,
    /// A status reports what has already happened, so it is charged and never refused for its size.
    is_report: bool,
}

impl Demand {
    /// `None` for a write that quotas have no say in.
    pub fn of(counted: Counted, subresource: &str, object: &Map, old: Option<&Map>, now: Timestamp) -> Option<Self> {
        let has_deadline = |pod| Pod::of(pod).spec().active_deadline_seconds().is_some();
        let matters = match (counted.sort, subresource, old) {
            (_, "", None) | (Sort::Pods, "resize", _) | (Sort::VolumeClaims, "status", _) => true,
            (Sort::Pods, "", Some(old)) => has_deadline(old) != has_deadline(object),
            (Sort::Services | Sort::VolumeClaims | Sort::DeviceClaims, "", _) => true,
            _ => false,
        };
        matters.then(|| Self {
            new: counted.measure(object, now),
            old: old.map(|old| counted.measure(old, now)),
            object: object.clone(),
            is_report: subresource == "status",
            counted,
        })
    }

    /// The amounts of `status.used` that the write raises, as they would then be; or why it may not go ahead.
    pub fn charge(&self, quota: ResourceQuota<'_>) -> Result<Usage, String> {
        let (quota_name, hard, used) = (quota.metadata().name(), quota.status().hard(), quota.status().used());
        if !self.new.falls_under(quota.spec()) {
            return Ok(Usage::new());
        }
        if let Some(unstated) = self.unstated(quota) {
            return Err(format!("failed quota: {quota_name}: must specify {unstated}"));
        }
        if let Some(name) = hard.keys().find(|name| self.counted.can_use(name) && !used.contains_key(name)) {
            return Err(format!("status unknown for quota: {quota_name}: its use of {name} has not been counted yet"));
        }

        let (mut raised, mut exceeded) = (Usage::new(), Vec::new());
        for name in self.new.usage.keys() {
            let Some((limit, used)) = hard.get(name).zip(used.get(name)) else { continue };
            let requested = self.increase(quota.spec(), name);
            if requested > Quantity::ZERO {
                raised.insert(name.clone(), *used + requested);
                exceeded.extend((*used + requested > *limit).then_some((name, [requested, *used, *limit])));
            }
        }
        if exceeded.is_empty() || self.is_report {
            return Ok(raised);
        }
        let [requested, used, limited] = [0, 1, 2].map(|column| {
            Vec::from_iter(exceeded.iter().map(|(name, row)| format!("{name}={}", row[column]))).join(",")
        });
        Err(format!("exceeded quota: {quota_name}, requested: {requested}, used: {used}, limited: {limited}"))
    }

    /// How much more of `name` is used under the quota once the write is stored. It is never negative.
    pub fn increase(&self, quota: ResourceQuotaSpec<'_>, name: &str) -> Quantity {
        let [new, old] = [Some(&self.new), self.old.as_ref()]
            .map(|side| side.filter(|side| side.falls_under(quota)).and_then(|side| side.usage.get(name)).copied());
        (new.unwrap_or_default() - old.unwrap_or_default()).max(Quantity::ZERO)
    }

    /// A pod cannot escape a quota on CPU or memory by saying nothing of them.
    fn unstated(&self, quota: ResourceQuota<'_>) -> Option<String> {
        let spec = (self.counted.sort == Sort::Pods).then(|| Pod::of(&self.object).spec())?;
        let whole = spec.resources().or_blank();
        if whole.requests().keys().chain(whole.limits().keys()).any(is_pod_level) {
            return None;
        }
        let limited = MUST_BE_STATED.into_iter().filter(|(name, ..)| quota.status().hard().contains_key(name));
        let gaps = limited.filter_map(|(name, bound, resource)| {
            let containers = spec.containers().iter().chain(spec.init_containers().iter());
            let silent = containers.filter(|container| !bound.of(container.resources()).contains_key(resource));
            let silent: Vec<&str> = silent.map(|container| *container.name()).collect();
            (!silent.is_empty()).then(|| format!("{name} for: {}", silent.join(",")))
        });
        Some(gaps.collect::<Vec<_>>().join("; ")).filter(|gaps| !gaps.is_empty())
    }
}
