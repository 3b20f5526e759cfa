//! What an object uses of a ResourceQuota, and which quotas it falls under.

mod demand;
mod scopes;
mod total;
mod usage;

use std::collections::BTreeMap;

use coracle_api::core::v1::{PersistentVolumeClaim, Pod, ResourceQuotaSpec, Service};
use coracle_api::resource::v1::ResourceClaim;
use coracle_object::{Map, Qualified, Quantity, Text, text};
pub use demand::Demand;
use jiff::Timestamp;
pub use total::Total;
pub use usage::overdue_after;

use self::scopes::Scopes;

/// An amount for each name that a quota can limit, such as `requests.cpu` or `count/jobs.batch`.
pub type Usage = BTreeMap<Text, Quantity>;

/// A resource that quotas count.
#[derive(Clone, Debug)]
pub struct Counted {
    sort: Sort,
    /// `count/jobs.batch`
    count: Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sort {
    Pods,
    Services,
    VolumeClaims,
    DeviceClaims,
    /// Only its number counts, perhaps also under a name from before `count/`.
    Plain(Option<&'static str>),
}

impl Counted {
    /// `None` for a resource that no quota can limit.
    pub fn of(resource: Qualified<'_>) -> Option<Self> {
        const OLDER_NAMES: [&str; 4] = ["configmaps", "replicationcontrollers", "resourcequotas", "secrets"];
        let sort = match (resource.group, resource.name) {
            ("" | "events.k8s.io", "events") | ("", "bindings") | ("authorization.k8s.io", _) => return None,
            ("", "pods") => Sort::Pods,
            ("", "services") => Sort::Services,
            ("", "persistentvolumeclaims") => Sort::VolumeClaims,
            ("resource.k8s.io", "resourceclaims") => Sort::DeviceClaims,
            (group, name) => Sort::Plain(OLDER_NAMES.into_iter().find(|older| group.is_empty() && *older == name)),
        };
        Some(Self { sort, count: text!("count/{resource}") })
    }

    /// Whether objects of this resource can use what a quota calls `name`.
    pub fn can_use(&self, name: &str) -> bool {
        name == self.count
            || match self.sort {
                Sort::Pods => usage::is_for_pods(name),
                Sort::Services => matches!(name, "services" | "services.loadbalancers" | "services.nodeports"),
                Sort::VolumeClaims => usage::is_for_volume_claims(name),
                Sort::DeviceClaims => name.ends_with(usage::DEVICES_OF_CLASS),
                Sort::Plain(older) => older == Some(name),
            }
    }

    /// What `number` objects use together, if that can be told without reading them.
    pub fn measure_many(&self, number: usize) -> Option<Consumer> {
        let Sort::Plain(older) = self.sort else { return None };
        let names = older.map(Text::new).into_iter().chain([self.count.clone()]);
        Some(Consumer { usage: names.map(|name| (name, usage::count(number as i64))).collect(), scopes: Scopes::None })
    }

    /// `now` matters only to a pod that has outstayed its grace period.
    pub fn measure(&self, object: &Map, now: Timestamp) -> Consumer {
        let (mut usage, scopes) = match self.sort {
            Sort::Pods => (usage::of_pod(Pod::of(object), now), Scopes::of_pod(Pod::of(object))),
            Sort::Services => (usage::of_service(Service::of(object).spec()), Scopes::None),
            Sort::VolumeClaims => {
                let claim = PersistentVolumeClaim::of(object);
                (usage::of_volume_claim(claim), Scopes::of_volume_claim(claim))
            }
            Sort::DeviceClaims => (usage::of_device_claim(ResourceClaim::of(object)), Scopes::None),
            Sort::Plain(older) => {
                (older.map(|name| (name.into(), usage::count(1))).into_iter().collect(), Scopes::None)
            }
        };
        usage.insert(self.count.clone(), usage::count(1));
        Consumer { usage, scopes }
    }
}

/// All that quotas need to know of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    pub usage: Usage,
    scopes: Scopes,
}

impl Consumer {
    /// Whether it is in every scope that the quota has.
    pub fn falls_under(&self, quota: ResourceQuotaSpec<'_>) -> bool {
        self.scopes.satisfy(quota)
    }
}
