//! A pod's requests and limits, summed over what runs at one time.

use std::collections::{BTreeMap, HashMap, HashSet};

use coracle_api::core::v1::{Container, Pod, PodSpec, ResourceRequirements};
use coracle_api::{At, Entries};
use coracle_object::Quantity;

use super::is_pod_level;

/// An amount for each resource's name.
pub type Totals<'a> = BTreeMap<&'a str, Quantity>;

type Amounts<'a> = Entries<'a, At<'a, Quantity>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    Requests,
    Limits,
}

impl Bound {
    pub fn of(self, resources: ResourceRequirements<'_>) -> Amounts<'_> {
        match self {
            Self::Requests => resources.requests(),
            Self::Limits => resources.limits(),
        }
    }
}

/// What the scheduler sets aside for a pod, and what a quota charges it.
pub fn effective_requests(pod: Pod<'_>) -> Totals<'_> {
    requests_assuming(pod, &[])
}

/// The same, where a container that is silent about a resource is taken to ask for the amount in `assumed`.
pub fn requests_assuming<'a>(pod: Pod<'a>, assumed: &[(&'a str, Quantity)]) -> Totals<'a> {
    let mut totals = without_overhead(pod, Bound::Requests, assumed);
    add(&mut totals, plain(pod.spec().overhead()));
    totals
}

/// The most that a pod may use of each resource that it limits.
pub fn effective_limits(pod: Pod<'_>) -> Totals<'_> {
    let mut totals = without_overhead(pod, Bound::Limits, &[]);
    for (name, overhead) in plain(pod.spec().overhead()) {
        // A limit of zero is no limit, and overhead does not make one of it.
        if let Some(limit) = totals.get_mut(name).filter(|limit| !limit.is_zero()) {
            *limit += overhead;
        }
    }
    totals
}

/// What the containers ask for, by the spec alone.
pub fn containers_total(spec: PodSpec<'_>, bound: Bound) -> Totals<'_> {
    peak(spec, |container| plain(bound.of(container.resources())))
}

/// While a container is being resized it counts at the larger of its two sizes, unless the new one can never fit.
fn without_overhead<'a>(pod: Pod<'a>, bound: Bound, assumed: &[(&'a str, Quantity)]) -> Totals<'a> {
    let (spec, status) = (pod.spec(), pod.status());
    let sidecars = spec.init_containers().iter().filter(|container| container.is_sidecar());
    let sidecars: HashSet<_> = sidecars.map(|container| *container.name()).collect();
    let sidecars = status.init_container_statuses().iter().filter(|status| sidecars.contains(*status.name()));
    let statuses = status.container_statuses().iter().chain(sidecars);
    let statuses: HashMap<_, _> = statuses.map(|status| (*status.name(), status)).collect();
    let pending = status.conditions().iter().find(|condition| condition.type_() == "PodResizePending");
    let is_infeasible = pending.is_some_and(|condition| condition.reason() == "Infeasible");

    let mut totals = peak(spec, |container| {
        let mut amounts = Totals::new();
        let actual = statuses.get(*container.name()).and_then(|status| Some((status, (*status.resources())?)));
        if actual.is_none() || !is_infeasible {
            raise(&mut amounts, plain(bound.of(container.resources())));
        }
        if let Some((status, resources)) = actual {
            raise(&mut amounts, plain(bound.of(resources)));
            raise(&mut amounts, plain(status.allocated_resources()).filter(|_| bound == Bound::Requests));
        }
        for (name, amount) in assumed {
            amounts.entry(name).or_insert(*amount);
        }
        amounts
    });
    totals.extend(plain(bound.of(spec.resources().or_blank())).filter(|(name, _)| is_pod_level(name)));
    totals
}

/// The most that is needed at any one time.
fn peak<'a, A>(spec: PodSpec<'a>, amounts_of: impl Fn(Container<'a>) -> A) -> Totals<'a>
where
    A: IntoIterator<Item = (&'a str, Quantity)>,
{
    // An init container runs alone, but for the sidecars that started before it.
    let (mut sidecars, mut starting) = (Totals::new(), Totals::new());
    for container in spec.init_containers().iter() {
        if container.is_sidecar() {
            add(&mut sidecars, amounts_of(container));
        } else {
            let with_sidecars = |(name, own)| (name, sidecars.get(name).map_or(own, |others| own + *others));
            raise(&mut starting, amounts_of(container).into_iter().map(with_sidecars));
        }
    }
    let mut totals = Totals::new();
    add(&mut totals, spec.containers().iter().flat_map(amounts_of).chain(sidecars));
    raise(&mut totals, starting);
    totals
}

pub fn totals_of(amounts: Amounts<'_>) -> Totals<'_> {
    plain(amounts).collect()
}

fn plain(amounts: Amounts<'_>) -> impl Iterator<Item = (&str, Quantity)> {
    amounts.iter().map(|(name, amount)| (name, *amount))
}

fn add<'a>(totals: &mut Totals<'a>, amounts: impl IntoIterator<Item = (&'a str, Quantity)>) {
    for (name, amount) in amounts {
        *totals.entry(name).or_default() += amount;
    }
}

fn raise<'a>(totals: &mut Totals<'a>, amounts: impl IntoIterator<Item = (&'a str, Quantity)>) {
    for (name, amount) in amounts {
        let total = totals.entry(name).or_insert(amount);
        *total = amount.max(*total);
    }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodDraft;

    use super::*;

    fn totals(text: &str) -> String {
        let pod = PodDraft::from_yaml(text).unwrap();
        format!("{:?} {:?}", effective_requests(pod.view()), effective_limits(pod.view())).replace('"', "")
    }

    #[test]
    fn an_init_container_runs_beside_earlier_sidecars_only() {
        let pod = "
            spec:
              initContainers:
                - {restartPolicy: Always, resources: {requests: {cpu: 1, memory: 1Gi}}}
                - {resources: {requests: {cpu: 8, memory: 1Gi}}}
                - {restartPolicy: Always, resources: {requests: {cpu: 2, memory: 2Gi}}}
              containers: [{resources: {requests: {cpu: 1, memory: 1Gi}}}, {resources: {limits: {cpu: 3}}}]";
        assert_eq!(totals(pod), "{cpu: 9, memory: 4Gi} {cpu: 3}");
    }

    #[test]
    fn an_amount_is_assumed_only_where_none_is_stated() {
        let pod = "
            spec:
              initContainers: [{}]
              containers: [{resources: {requests: {cpu: 0, memory: 0}}}, {resources: {requests: {cpu: 5, memory: 0}}}]";
        let (pod, one) = (PodDraft::from_yaml(pod).unwrap(), "1".parse().unwrap());
        let totals = requests_assuming(pod.view(), &[("cpu", one), ("memory", one)]);
        assert_eq!(["cpu", "memory"].map(|name| totals[name].units()), [5, 1]);
    }

    #[test]
    fn pod_level_amounts_replace_the_containers_and_overhead_is_added() {
        let pod = "
            spec:
              resources: {requests: {cpu: 4}, limits: {cpu: 5}}
              overhead: {cpu: 100m, memory: 1Mi}
              containers: [{resources: {requests: {cpu: 1, a.b/c: 1}, limits: {cpu: 2, memory: 0}}}]";
        assert_eq!(totals(pod), "{a.b/c: 1, cpu: 4100m, memory: 1Mi} {cpu: 5100m, memory: 0}");
    }

    #[test]
    fn a_resize_counts_at_the_larger_size_unless_it_is_infeasible() {
        let pod = |reason| {
            format!(
                "
                spec: {{containers: [{{name: a, resources: {{requests: {{cpu: 4, memory: 1Gi}}, limits: {{cpu: 4}}}}}}]}}
                status:
                  conditions: [{{type: PodResizePending, reason: {reason}}}]
                  containerStatuses:
                    - name: a
                      allocatedResources: {{cpu: 2}}
                      resources: {{requests: {{cpu: 1, memory: 2Gi}}, limits: {{cpu: 1}}}}"
            )
        };
        assert_eq!(totals(&pod("Deferred")), "{cpu: 4, memory: 2Gi} {cpu: 4}");
        assert_eq!(totals(&pod("Infeasible")), "{cpu: 2, memory: 2Gi} {cpu: 1}");
    }
}
