//! Writes out what a search found, as a claim's `status.allocation`.

use coracle_api::core::v1::NodeSelectorTermDraft;
use coracle_api::resource::v1::AllocationResultDraft;

use super::demand::Demand;
use super::search::Pick;
use super::slice::Slice;

/// `claim` is an index into the demand's claims, and `picks` are those of all of them.
pub(super) fn of(claim: usize, demand: &Demand, picks: &[Pick]) -> AllocationResultDraft {
    let picks: Vec<_> = picks.iter().filter(|pick| demand.requests[pick.request].claim == claim).collect();
    let alternative = |pick: &Pick| &demand.requests[pick.request].alternatives[pick.alternative];
    let mut allocation = AllocationResultDraft::new();
    for pick in &picks {
        let (slice, result): (&Slice, _) = (pick.slice.summary(), allocation.devices().results().append());
        result.request().set(&alternative(pick).name);
        result.driver().set(&slice.driver);
        result.pool().set(&slice.pool);
        result.device().set(&slice.devices[pick.device].name);
        result.admin_access().set(demand.requests[pick.request].is_admin.then_some(true));
    }

    let met: Vec<_> = picks.chunk_by(|a, b| a.request == b.request).map(|picks| picks[0]).collect();
    for (at, class) in met.iter().map(|pick| &alternative(pick).class).enumerate() {
        let is_of_class = |pick: &&&Pick| alternative(pick).class.name() == class.name();
        if met[..at].iter().find(is_of_class).is_some() {
            continue;
        }
        for config in class.view().spec().config().iter() {
            let passed_on = allocation.devices().config().append();
            passed_on.source().set("FromClass");
            passed_on.requests().extend(met.iter().filter(is_of_class).map(|pick| &alternative(pick).name));
            passed_on.opaque().set(config.opaque());
        }
    }
    let asked = demand.claims.get(claim).map(|claim| claim.decode()).unwrap_or_default();
    for config in asked.view().spec().devices().config().iter() {
        let named = config.requests();
        let is_named = |pick: &&Pick| {
            named.contains(&demand.requests[pick.request].name) || named.contains(&alternative(pick).name)
        };
        if named.is_empty() || met.iter().any(is_named) {
            let passed_on = allocation.devices().config().append();
            passed_on.source().set("FromClaim");
            passed_on.requests().set(named);
            passed_on.opaque().set(config.opaque());
        }
    }

    if let Some(term) = Some(reach(&picks)).filter(|term| !term.view().is_blank()) {
        allocation.node_selector().edit().node_selector_terms().push(term);
    }
    allocation
}

/// The nodes that can reach all the devices.
fn reach(picks: &[&Pick]) -> NodeSelectorTermDraft {
    let mut term = NodeSelectorTermDraft::new();
    if let Some(node) = picks.iter().map(|pick| &pick.slice.summary::<Slice>().node).find(|node| !node.is_empty()) {
        let name = term.match_fields().append();
        name.key().set("metadata.name");
        name.operator().set("In");
        name.values().push(node);
        return term;
    }
    for slice in picks.iter().map(|pick| pick.slice.decode()) {
        // A slice has one term at most.
        for own in slice.view().spec().node_selector().or_blank().node_selector_terms().iter() {
            let known = term.clone();
            let (labels, fields) = (known.view().match_expressions(), known.view().match_fields());
            term.match_expressions()
                .extend(own.match_expressions().iter().filter(|new| labels.iter().all(|it| it != *new)));
            term.match_fields().extend(own.match_fields().iter().filter(|new| fields.iter().all(|it| it != *new)));
        }
    }
    term
}
