//! How safe a pod is from eviction when its node runs short.

use coracle_api::core::v1::{PodSpec, ResourceRequirements};
use coracle_object::Quantity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QosClass {
    /// It neither requests nor limits any CPU or memory.
    BestEffort,
    Burstable,
    /// It limits both CPU and memory throughout, and requests as much as its limits.
    Guaranteed,
}

impl QosClass {
    /// Pod-level resources decide alone if they are there at all, even as `{}`.
    pub fn of(spec: PodSpec<'_>) -> Self {
        let containers = spec.containers().iter().chain(spec.init_containers().iter());
        match *spec.resources() {
            Some(resources) => Self::of_parts([resources]),
            None => Self::of_parts(containers.map(|container| container.resources())),
        }
    }

    fn of_parts<'a>(parts: impl IntoIterator<Item = ResourceRequirements<'a>>) -> Self {
        let (mut requests, mut limits, mut is_limited) = ([Quantity::ZERO; 2], [Quantity::ZERO; 2], true);
        for part in parts {
            for (index, name) in ["cpu", "memory"].into_iter().enumerate() {
                let [request, limit] = [part.requests(), part.limits()]
                    .map(|amounts| amounts.get(name).map_or(Quantity::ZERO, |amount| amount.get().max(Quantity::ZERO)));
                requests[index] += request;
                limits[index] += limit;
                is_limited &= !limit.is_zero();
            }
        }
        if requests.iter().chain(&limits).all(|total| total.is_zero()) {
            Self::BestEffort
        } else if is_limited && requests == limits {
            Self::Guaranteed
        } else {
            Self::Burstable
        }
    }

    /// As `status.qosClass` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::BestEffort => "BestEffort",
            Self::Burstable => "Burstable",
            Self::Guaranteed => "Guaranteed",
        }
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodSpecDraft;

    use super::*;

    #[test]
    fn only_cpu_and_memory_decide_the_class() {
        let exact = "{requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1000m, memory: 1Gi}}";
        for (spec, class) in [
            ("containers: [{resources: {requests: {cpu: 0}, limits: {a.b/c: 1}}}]", QosClass::BestEffort),
            ("containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 1}}}]", QosClass::Burstable),
            ("containers: [{resources: EXACT}]", QosClass::Guaranteed),
            ("{containers: [{resources: EXACT}], initContainers: [{}]}", QosClass::Burstable),
            ("{containers: [{}], resources: EXACT}", QosClass::Guaranteed),
            ("{containers: [{resources: EXACT}], resources: {}}", QosClass::BestEffort),
        ] {
            let draft = PodSpecDraft::from_yaml(&spec.replace("EXACT", exact)).unwrap();
            assert_eq!(QosClass::of(draft.view()), class, "{spec}");
        }
    }
}
