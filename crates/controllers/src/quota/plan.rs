use std::sync::Arc;

use coracle_api::core::v1::ResourceQuota;
use coracle_control::{Action, Plan};
use coracle_object::{Quantity, Text};
use coracle_policy::quota::{Counted, Demand, Total};
use foldhash::HashMap;
use jiff::Timestamp;

use super::promises::Promises;

/// A write that fails after it was charged changes nothing in the store, so only another look finds that it has.
const UNSETTLED_SECONDS: i64 = 1;

/// What the objects of one resource use.
pub(super) struct Count {
    pub(super) counted: Counted,
    pub(super) total: Total,
    pub(super) falls_at: Option<Timestamp>,
    /// Writes that are under way, and not in the total.
    pub(super) coming: Vec<Arc<Demand>>,
}

/// `elsewhere` is kept for a quota on a shared store, by resource.
pub(super) fn plan(
    quota: ResourceQuota<'_>,
    counts: &[Count],
    mut elsewhere: Option<&mut HashMap<Text, Promises>>,
    now: Timestamp,
) -> Plan {
    let (spec, mut updated, mut is_held_up) = (quota.spec(), quota.to_draft(), false);
    updated.status().hard().set(spec.hard());
    updated.status().used().retain(|name| spec.hard().contains_key(name));
    let revised = spec.hard().keys().filter_map(|name| {
        let count = counts.iter().find(|count| count.counted.can_use(name))?;
        let (stored, shown) = (count.total.under(spec, name), quota.status().used().get(name).map(|shown| *shown));
        let coming: Quantity = count.coming.iter().map(|demand| demand.increase(spec, name)).sum();
        let promises = elsewhere.as_mut().map(|all| all.entry(name.into()).or_default());
        let coming = promises.map_or(coming, |it| it.update(shown.unwrap_or_default(), stored, now).max(coming));
        // Some of those may be yet to be charged, and would then count twice. So they hold it up, but never raise it.
        let used = shown.map_or(stored, |shown| shown.min(stored + coming).max(stored));
        is_held_up |= used > stored;
        (shown != Some(used)).then_some((name, used))
    });
    updated.status().used().extend(revised);

    let falls = counts.iter().filter_map(|count| count.falls_at);
    let again_at = falls.chain(is_held_up.then(|| coracle_clock::after(now, UNSETTLED_SECONDS))).min();
    let is_changed = updated.view().status() != quota.status();
    Plan { again_at, ..Plan::from_iter(is_changed.then(|| Action::update_status(updated))) }
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::{PodDraft, ResourceQuotaDraft, shape};
    use coracle_object::Qualified;

    use super::*;
    use crate::testing::{NOW, written};

    #[test]
    fn what_is_used_is_what_is_stored_and_what_has_been_promised() {
        let counted = Counted::of(Qualified { name: "pods", group: "" }).unwrap();
        let pod = PodDraft::from_yaml("spec: {containers: [{resources: {requests: {cpu: 300m}}}]}").unwrap().into_map();
        let demand = Arc::new(Demand::of(counted.clone(), "", &pod, None, NOW).unwrap());
        for (scopes, shown, stored, coming, want, looks_again) in [
            ("", "", 0, 0, Some("cpu: 0"), false),
            ("", "", 2, 1, Some("cpu: 600m"), false),
            ("", "cpu: 600m", 2, 0, None, false),
            ("", "cpu: 900m", 1, 0, Some("cpu: 300m"), false),
            ("", "cpu: 900m", 1, 1, Some("cpu: 600m"), true),
            ("", "cpu: 900m", 1, 2, None, true),
            ("", "cpu: 300m", 1, 2, None, false),
            ("", "cpu: 300m", 3, 1, Some("cpu: 900m"), false),
            ("", "cpu: 0, memory: 1, count/a.b: 2", 0, 0, Some("cpu: 0, count/a.b: 2"), false),
            ("Terminating", "cpu: 900m", 1, 1, Some("cpu: 0"), false),
        ] {
            let quota = |used| {
                let hard = "hard: {cpu: 1, count/a.b: 5}";
                let text = format!("spec: {{{hard}, scopes: [{scopes}]}}\nstatus: {{{hard}, used: {{{used}}}}}");
                ResourceQuotaDraft::from_yaml(&text).unwrap()
            };
            let mut total = Total::default();
            (0..stored).for_each(|_| total.add(&counted.measure(&pod, NOW)));
            let count = Count { counted: counted.clone(), total, falls_at: None, coming: vec![demand.clone(); coming] };
            let plan = plan(quota(shown).view(), &[count], None, NOW);
            let got = written::<shape::ResourceQuota>(&plan).map(ResourceQuota::to_draft);
            assert_eq!((got, plan.again_at.is_some()), (want.map(quota), looks_again), "{shown} {stored} {coming}");
        }
    }
}
