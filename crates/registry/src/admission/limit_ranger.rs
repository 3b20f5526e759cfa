//! A namespace's LimitRanges give containers their default resources, and bound what pods and claims ask for.

use std::collections::BTreeMap;

use async_trait::async_trait;
use coracle_api::AnyObject;
use coracle_api::core::v1::{
    ContainerDraft, LimitRange, LimitRangeItem, PersistentVolumeClaim, Pod, PodDraft, PodSpec, shape,
};
use coracle_object::{Map, Quantity, Status};
use coracle_policy::resources::{Bound, Totals, containers_total, totals_of};

use super::{Attempt, Plugin};
use crate::Stored;

/// A refusal lists no more breaches than this.
const LISTED: usize = 20;

pub(super) struct LimitRanger;

#[async_trait]
impl Plugin for LimitRanger {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        (is_for_pod(attempt) || attempt.writes::<shape::PersistentVolumeClaim>())
            && !attempt.old.is_some_and(|old| AnyObject::of(old).metadata().is_being_deleted())
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        if let Some(pod) = object.filter(|_| is_for_pod(attempt)).map(PodDraft::over) {
            ranges(attempt).iter().for_each(|range| fill_in(pod, range.view()));
        }
        Ok(())
    }

    async fn validate(&self, attempt: &Attempt<'_>, object: Option<&Map>) -> Result<(), Status> {
        let (Some(object), ranges @ [_, ..]) = (object, &ranges(attempt)[..]) else { return Ok(()) };
        let asks = if is_for_pod(attempt) { asks_of_pod(Pod::of(object).spec()) } else { vec![ask_of_claim(object)] };
        let items = ranges.iter().flat_map(|range| range.view().spec().limits().iter());
        let breaches = items.flat_map(|item| asks.iter().flat_map(move |ask| ask.breaches(item)));
        match &breaches.take(LISTED).collect::<Vec<_>>()[..] {
            [] => Ok(()),
            breaches => Err(attempt.forbid(Some(object), breaches.join("; "))),
        }
    }
}

fn is_for_pod(attempt: &Attempt<'_>) -> bool {
    attempt.creates::<shape::Pod>() || attempt.updates_part::<shape::Pod>("resize")
}

fn ranges(attempt: &Attempt<'_>) -> Vec<Stored<shape::LimitRange>> {
    attempt.registry.objects().in_namespace(attempt.request.namespace)
}

/// Also notes what was filled in, in an annotation whose form is upstream's.
fn fill_in(pod: &mut PodDraft, range: LimitRange<'_>) {
    let items = range.spec().limits().iter().filter(|item| item.type_() == "Container");
    let requests: BTreeMap<_, _> = items.clone().flat_map(|item| item.default_request().iter()).collect();
    let limits: BTreeMap<_, _> = items.flat_map(|item| item.default().iter()).collect();

    let mut notes = Vec::new();
    let mut fill = |sort: &str, container: &mut ContainerDraft| {
        for (bound, word, defaults) in [(Bound::Requests, "request", &requests), (Bound::Limits, "limit", &limits)] {
            let stated = bound.of(container.view().resources());
            let missing: Vec<_> = defaults.iter().filter(|(name, _)| !stated.contains_key(name)).collect();
            if !missing.is_empty() {
                let names: Vec<&str> = missing.iter().map(|(name, _)| **name).collect();
                notes.push(format!("{} {word} for {sort} {}", names.join(", "), container.view().name()));
                let resources = container.resources();
                let amounts = if bound == Bound::Requests { resources.requests() } else { resources.limits() };
                amounts.extend(missing.into_iter().map(|(name, amount)| (*name, *amount)));
            }
        }
    };
    pod.spec().containers().iter_mut().for_each(|container| fill("container", container));
    pod.spec().init_containers().iter_mut().for_each(|container| fill("init container", container));
    if !notes.is_empty() {
        let note = format!("LimitRanger plugin set: {}", notes.join("; "));
        pod.metadata().annotations().insert("kubernetes.io/limit-ranger", note);
    }
}

/// What one container, pod or claim asks for.
struct Ask<'a> {
    /// The type of the items of a LimitRange that bound it.
    sort: &'static str,
    requests: Totals<'a>,
    /// `None` for a claim, whose limits do not count.
    limits: Option<Totals<'a>>,
}

fn asks_of_pod(spec: PodSpec<'_>) -> Vec<Ask<'_>> {
    let whole = |bound: Bound| {
        let (mut totals, own) = (containers_total(spec, bound), totals_of(bound.of(spec.resources().or_blank())));
        totals.extend(own.into_iter().filter(|(name, _)| matches!(*name, "cpu" | "memory")));
        totals
    };
    let containers = spec.containers().iter().chain(spec.init_containers().iter()).map(|container| {
        let resources = container.resources();
        Ask {
            sort: "Container",
            requests: totals_of(resources.requests()),
            limits: Some(totals_of(resources.limits())),
        }
    });
    containers
        .chain([Ask { sort: "Pod", requests: whole(Bound::Requests), limits: Some(whole(Bound::Limits)) }])
        .collect()
}

fn ask_of_claim(claim: &Map) -> Ask<'_> {
    let requests = totals_of(PersistentVolumeClaim::of(claim).spec().resources().requests());
    Ask { sort: "PersistentVolumeClaim", requests, limits: None }
}

impl Ask<'_> {
    fn breaches(&self, item: LimitRangeItem<'_>) -> Vec<String> {
        let (sort, mut breaches) = (self.sort, Vec::new());
        if item.type_() != sort {
            return breaches;
        }
        for (name, least) in item.min().iter() {
            let (request, limit) = self.amounts(name);
            if request.is_none() || request.into_iter().chain(limit).any(|amount| amount < *least) {
                breaches.push(format!("minimum {name} usage per {sort} is {least}, but {}", self.describe(name)));
            }
        }
        for (name, most) in item.max().iter() {
            let (request, limit) = self.amounts(name);
            let ceiling = if self.limits.is_some() { limit } else { request };
            if ceiling.is_none() || request.max(limit) > Some(*most) {
                breaches.push(format!("maximum {name} usage per {sort} is {most}, but {}", self.describe(name)));
            }
        }
        for (name, most) in item.max_limit_request_ratio().iter().filter(|_| self.limits.is_some()) {
            let (request, limit) = self.amounts(name);
            let [request, limit] = [request, limit].map(|amount| amount.unwrap_or_default().nanos() as f64 / 1e6);
            if request == 0.0 || limit == 0.0 || limit / request * 1000.0 > most.millis() as f64 {
                breaches.push(format!(
                    "{name} max limit to request ratio per {sort} is {most}, but {}",
                    self.describe(name)
                ));
            }
        }
        breaches
    }

    /// The request and the limit.
    fn amounts(&self, name: &str) -> (Option<Quantity>, Option<Quantity>) {
        (self.requests.get(name).copied(), self.limits.as_ref().and_then(|limits| limits.get(name).copied()))
    }

    fn describe(&self, name: &str) -> String {
        let (request, limit) = self.amounts(name);
        let [request, limit] =
            [request, limit].map(|amount| amount.map_or("not set".to_owned(), |amount| amount.to_string()));
        match self.limits {
            Some(_) => format!("the request is {request} and the limit is {limit}"),
            None => format!("the request is {request}"),
        }
    }
}
