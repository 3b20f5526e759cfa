//! Finds devices on one node for every request, going back on a choice when it leaves a later request unmet.

use std::cmp::Reverse;

use coracle_api::resource::v1::shape::ResourceSlice;
use coracle_object::Text;
use coracle_registry::Stored;
use foldhash::HashSet;

use super::demand::{Alternative, Demand, MOST_PER_CLAIM, MOST_PER_POD};
use super::slice::{Device, Slice};

/// One device for one request.
#[derive(Clone)]
pub(super) struct Pick {
    pub(super) request: usize,
    pub(super) alternative: usize,
    pub(super) slice: Stored<ResourceSlice>,
    pub(super) device: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Failure {
    NotEnough,
    TooLong,
    /// The claim or the driver is at fault, and the pod is not placed anywhere.
    Error(String),
}

/// A device within the node's reach.
#[derive(Clone, Copy)]
struct Found<'a> {
    slice: &'a Stored<ResourceSlice>,
    index: usize,
    device: &'a Device,
}

struct Search<'a, F> {
    demand: &'a Demand,
    slices: Vec<&'a Stored<ResourceSlice>>,
    /// A pool that is not all there, so that "all devices" has no meaning yet.
    incomplete: Option<&'a Text>,
    is_free: F,
    steps: &'a mut usize,
    /// Each with its request and its alternative.
    picks: Vec<(usize, usize, Found<'a>)>,
}

/// Each device that is tried takes one from `steps`.
pub(super) fn search<'a>(
    demand: &'a Demand,
    mut slices: Vec<&'a Stored<ResourceSlice>>,
    is_free: impl Fn(&Text) -> bool,
    steps: &'a mut usize,
) -> Result<Vec<Pick>, Failure> {
    let facts = |slice: &'a Stored<ResourceSlice>| slice.summary::<Slice>();
    let pool = |slice| (&facts(slice).driver, &facts(slice).pool);
    slices.sort_by_key(|slice| (pool(slice), Reverse(facts(slice).generation)));
    let (mut current, mut incomplete) = (Vec::new(), None);
    for all in slices.chunk_by(|a, b| pool(a) == pool(b)) {
        let newest = facts(all[0]);
        let members = &all[..all.partition_point(|slice| facts(slice).generation == newest.generation)];
        let (mut devices, mut seen) = (members.iter().flat_map(|slice| &facts(slice).devices), HashSet::default());
        if let Some(twice) = devices.find(|device| members.len() > 1 && !seen.insert(&device.name)) {
            return Err(Failure::Error(format!("device {} is published twice", twice.id)));
        }
        incomplete = incomplete.or((members.len() as i64 != newest.pool_size).then_some(&newest.pool));
        current.extend_from_slice(members);
    }
    let least: usize = demand.requests.iter().filter(|request| !request.is_admin).map(|request| request.least()).sum();
    let free = current.iter().flat_map(|slice| &facts(slice).devices).filter(|device| is_free(&device.id));
    let is_possible = free.take(least).count() == least;

    let mut search = Search { demand, slices: current, incomplete, is_free, steps, picks: Vec::new() };
    if !(is_possible && search.could_meet_each()? && search.meet(0)?) {
        return Err(Failure::NotEnough);
    }
    let pick = |(request, alternative, found): (_, _, Found<'_>)| Pick {
        request,
        alternative,
        slice: found.slice.clone(),
        device: found.index,
    };
    Ok(search.picks.into_iter().map(pick).collect())
}

impl<'a, F: Fn(&Text) -> bool> Search<'a, F> {
    /// Spares trying every way to meet the earlier requests when a later one could not be met even alone.
    fn could_meet_each(&mut self) -> Result<bool, Failure> {
        let demand = self.demand;
        'requests: for (at, request) in demand.requests.iter().enumerate().skip(1) {
            for alternative in &request.alternatives {
                let available = self.selected(alternative)?.into_iter().filter(|it| self.is_available(at, it.device));
                if available.count() >= alternative.count.unwrap_or(1) {
                    continue 'requests;
                }
            }
            return Ok(false);
        }
        Ok(true)
    }

    /// Meets this request and all after it.
    fn meet(&mut self, at: usize) -> Result<bool, Failure> {
        let Some(request) = self.demand.requests.get(at) else { return Ok(true) };
        let of_claim = self.picks.iter().filter(|(other, ..)| self.demand.requests[*other].claim == request.claim);
        let room = (MOST_PER_CLAIM - of_claim.count()).min(MOST_PER_POD - self.picks.len());
        for (number, alternative) in request.alternatives.iter().enumerate() {
            let mut candidates = self.selected(alternative)?;
            let count = alternative.count.unwrap_or(candidates.len());
            candidates.retain(|found| self.is_available(at, found.device));
            if (1..=room).contains(&count) && self.pick(at, number, &candidates, count)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn selected(&mut self, alternative: &Alternative) -> Result<Vec<Found<'a>>, Failure> {
        if let Some(pool) = self.incomplete.filter(|_| alternative.count.is_none()) {
            return Err(Failure::Error(format!(
                "request {} asks for all devices, but pool {pool} is incomplete",
                alternative.name
            )));
        }
        let mut selected = Vec::new();
        for slice in &self.slices {
            let facts: &Slice = slice.summary();
            let chosen = alternative.selectors.choose_from(facts);
            let chosen = chosen.map_err(|flaw| Failure::Error(format!("request {}: {flaw}", alternative.name)))?;
            let devices = facts.devices.iter().enumerate().filter(|(index, _)| chosen[*index]);
            selected.extend(devices.map(|(index, device)| Found { slice, index, device }));
        }
        *self.steps = self.steps.checked_sub(selected.len()).ok_or(Failure::TooLong)?;
        Ok(selected)
    }

    /// Admin access takes a device whoever has it, but no claim has one twice.
    fn is_available(&self, at: usize, device: &Device) -> bool {
        let (requests, request) = (&self.demand.requests, &self.demand.requests[at]);
        let mut holders = self.picks.iter().filter(|(.., found)| std::ptr::eq(found.device, device));
        match request.is_admin {
            true => holders.all(|(other, ..)| requests[*other].claim != request.claim),
            false => holders.next().is_none() && (self.is_free)(&device.id),
        }
    }

    /// Picks `left` more of the candidates, in their order so that no set is tried twice, and goes on to the next request.
    fn pick(&mut self, at: usize, alternative: usize, candidates: &[Found<'a>], left: usize) -> Result<bool, Failure> {
        if left == 0 {
            return self.meet(at + 1);
        }
        for (position, found) in candidates.iter().enumerate().take((candidates.len() + 1).saturating_sub(left)) {
            *self.steps = self.steps.checked_sub(1).ok_or(Failure::TooLong)?;
            if self.keeps_constraints(at, alternative, found.device) {
                self.picks.push((at, alternative, *found));
                if self.pick(at, alternative, &candidates[position + 1..], left - 1)? {
                    return Ok(true);
                }
                self.picks.pop();
            }
        }
        Ok(false)
    }

    fn keeps_constraints(&self, at: usize, alternative: usize, device: &Device) -> bool {
        let requests = &self.demand.requests;
        requests[at].alternatives[alternative].constraints.iter().all(|constraint| {
            let mut of_claim = self.picks.iter().filter(|(other, ..)| requests[*other].claim == requests[at].claim);
            let first = of_claim
                .find(|(other, chosen, _)| requests[*other].alternatives[*chosen].constraints.contains(constraint));
            let own = device.attribute(&constraint.1);
            own.is_some() && first.is_none_or(|(.., first)| first.device.attribute(&constraint.1) == own)
        })
    }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    fn slice(generation: u32, size: u32, devices: &str) -> Stored<ResourceSlice> {
        let pool = format!("{{name: p, generation: {generation}, resourceSliceCount: {size}}}");
        stored(&format!("spec: {{driver: d.io, pool: {pool}, devices: [{devices}]}}"))
    }

    /// In `claims`, `CLASS` stands for the name of a class and `WHERE(...)` for a selector on the driver's attributes.
    fn outcome(claims: &[&str], slices: &[Stored<ResourceSlice>], taken: &str) -> String {
        let mut demand = Demand::default();
        for claim in claims {
            let selector = r#"selectors: [{cel: {expression: 'cel.bind(it, device.attributes["d.io"], "#;
            let claim = claim.replace("CLASS", "deviceClassName: c").replace("WHERE(", selector).replace(";)", ")'}}]");
            if let Err(why) = demand.add(stored(&format!("spec: {{devices: {{{claim}}}}}")), |_| Some(stored("{}"))) {
                return why;
            }
        }
        match search(&demand, slices.iter().collect(), |id| *id != format!("d.io/p/{taken}"), &mut 10_000) {
            Ok(picks) => {
                let told = picks.iter().map(|pick| {
                    let request = &demand.requests[pick.request].alternatives[pick.alternative].name;
                    format!("{request}={}", pick.slice.summary::<Slice>().devices[pick.device].name)
                });
                Vec::from_iter(told).join(" ")
            }
            Err(Failure::Error(why)) => why,
            Err(failure) => format!("{failure:?}"),
        }
    }

    #[test]
    fn requests_are_met_together_or_not_at_all() {
        let devices = "{name: a, attributes: {numa: {int: 0}, fast: {bool: true}}, capacity: {memory: {value: 16Gi}}},
            {name: b, attributes: {numa: {int: 1}, firmware: {version: 1.10.0}}},
            {name: c, attributes: {d.io/numa: {int: 1}, firmware: {version: 1.9.0}}}";
        let one = "requests: [{name: r, exactly: {CLASS}}]";
        let (two, all) =
            (&one.replace("CLASS", "CLASS, count: 2"), &one.replace("CLASS", "CLASS, allocationMode: All"));
        let such = |test: &str| one.replace("CLASS", &format!("CLASS, WHERE({test};)"));
        let listed = "requests: [{name: r, firstAvailable: [{name: x, CLASS, count: 3}, {name: z, CLASS}]}]";
        let matched = |requests: &str| format!("{requests}, constraints: [{{matchAttribute: d.io/numa}}]");
        let cases: &[(&[&str], &str, &str)] = &[
            (&[one], "", "r=a"),
            (&[one], "a", "r=b"),
            (&[two, two], "", "NotEnough"),
            (&[one, &such("has(it.fast)")], "", "r=b r=a"),
            (&[&matched(two)], "", "r=b r=c"),
            (&[&matched(two)], "c", "NotEnough"),
            (&[listed], "", "r/x=a r/x=b r/x=c"),
            (&[listed], "a", "r/z=b"),
            (&[&matched(listed)], "", "r/z=a"),
            (&[listed, one], "", "r/z=a r=b"),
            (&[all], "", "r=a r=b r=c"),
            (&[all], "b", "NotEnough"),
            (&[&all.replace("CLASS", "CLASS, adminAccess: true")], "b", "r=a r=b r=c"),
            (&[&all.replace("CLASS", "CLASS, WHERE(false;)")], "", "NotEnough"),
            (&[&such(r#"has(it.firmware) && it.firmware.isLessThan(semver("1.10.0"))"#)], "", "r=c"),
            (&[&such(r#"device.capacity["d.io"].?memory.hasValue() && !has(device.attributes["e.io"].x)"#)], "", "r=a"),
            (&[&such("it.fast")], "", "request r: CEL runtime error: no such key: fast, for device d.io/p/b"),
            (&[&one.replace("CLASS", "CLASS, count: 33")], "", r#"resourceclaim "" asks for more than 32 devices"#),
        ];
        for (claims, taken, expected) in cases {
            assert_eq!(outcome(claims, &[slice(1, 1, devices)], taken), *expected, "{claims:?} without {taken}");
        }
    }

    #[test]
    fn only_a_pools_newest_generation_counts() {
        let (one, all) =
            ("requests: [{name: r, exactly: {CLASS}}]", "requests: [{name: r, exactly: {CLASS, allocationMode: All}}]");
        let (old, half) = (slice(1, 1, "{name: old}"), slice(2, 2, "{name: new}"));
        assert_eq!(outcome(&[one], &[old, half.clone()], ""), "r=new");
        assert_eq!(
            outcome(&[all], std::slice::from_ref(&half), ""),
            "request r asks for all devices, but pool p is incomplete"
        );
        assert_eq!(outcome(&[one], &[half.clone(), half], ""), "device d.io/p/new is published twice");
    }

    #[test]
    fn a_hopeless_search_is_cut_short() {
        let devices = String::from_iter((0..64).map(|number| format!("{{name: d{number}}},")));
        let claim = "requests: [{name: r, exactly: {CLASS, count: 16}}, {name: s, exactly: {CLASS, WHERE(false;)}}]";
        assert_eq!(outcome(&[claim], &[slice(1, 1, &devices)], ""), "NotEnough");
        let claim = claim
            .replace("CLASS, WHERE(false;)}}]", "CLASS}}], constraints: [{requests: [s], matchAttribute: d.io/x}]");
        assert_eq!(outcome(&[&claim], &[slice(1, 1, &devices)], ""), "TooLong");
    }
}
