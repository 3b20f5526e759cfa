//! What a claim was given, who is using it, and what the drivers say of its devices.

use coracle_api::resource::v1::{
    AllocatedDeviceStatus, AllocationResult, NetworkDeviceData, ResourceClaim, ResourceClaimConsumerReference,
    ResourceClaimDraft, ResourceClaimStatus, ResourceClaimStatusDraft, shape,
};
use coracle_merge::Scope;
use coracle_object::names;

use super::claim_spec::{MAX_REQUESTS, RequestNames};
use super::names::validate_pool_name;
use super::parameters::{MAX_CONFIGS, validate_driver_data, validate_opaque};
use crate::seen::Seen;
use crate::shared::conditions::validate_conditions;
use crate::shared::metadata::keep_metadata;
use crate::shared::network::interface_address;
use crate::shared::node_selector::validate_node_selector;
use crate::shared::volume_sources::validate_csi_driver_name;
use crate::{Context, Problems, Update};

/// A driver, a pool and a name.
type DeviceId<'a> = [&'a str; 3];

pub(super) fn default_status(status: &mut ResourceClaimStatusDraft) {
    status.allocation().if_set(|allocation| {
        for result in allocation.devices().results().iter_mut() {
            result.tolerations().iter_mut().for_each(|toleration| toleration.operator().or("Equal"));
        }
    });
}

pub(super) struct Status;

impl Update<shape::ResourceClaim> for Status {
    /// Upstream makes the writer an owner of the metadata that it sends, although that is not stored.
    const SCOPE: Scope = Scope::Except(&["spec"]);

    fn prepare(&self, claim: &mut ResourceClaimDraft, old: ResourceClaim<'_>, _: &Context<'_>) {
        claim.spec().assign(old.spec());
        keep_metadata(claim.metadata(), old.metadata());
        drop_gated(claim.status());
        // Whoever frees a device need not know to remove what its driver said of it.
        let sent = claim.clone();
        let (had, has) = (allocated(old.status()), allocated(sent.view().status()));
        claim.status().devices().retain(|device| !had.contains(id(device)) || has.contains(id(device)));
    }

    fn validate(&self, claim: ResourceClaim<'_>, old: ResourceClaim<'_>, problems: &mut Problems) {
        let status = claim.status();
        validate_consumers(claim, old, problems);
        match (*status.allocation(), *old.status().allocation()) {
            (Some(allocation), Some(old)) => problems.immutable(allocation, old),
            (Some(allocation), None) => validate_allocation(allocation, &RequestNames::of(claim.spec()), problems),
            (None, _) => {}
        }
        let (allocated, mut seen) = (allocated(status), Seen::new());
        for device in status.devices().iter() {
            validate_device(device, problems);
            let shown = id(device).join("/");
            if !allocated.contains(id(device)) {
                problems.invalid(device.place().holding(shown.as_str()), "this device is not allocated to the claim");
            }
            if !seen.insert(id(device)) {
                // Upstream names a field that does not exist.
                problems.duplicate(device.place().child("deviceID").holding(shown.as_str()));
            }
        }
    }
}

fn drop_gated(status: &mut ResourceClaimStatusDraft) {
    status.devices().iter_mut().for_each(|device| device.share_id().clear());
    status.allocation().if_set(|allocation| {
        allocation.allocation_timestamp().clear();
        for result in allocation.devices().results().iter_mut() {
            result.share_id().clear();
            result.consumed_capacity().clear();
            result.binding_conditions().clear();
            result.binding_failure_conditions().clear();
        }
    });
}

fn id(device: AllocatedDeviceStatus<'_>) -> DeviceId<'_> {
    [*device.driver(), *device.pool(), *device.device()]
}

fn allocated(status: ResourceClaimStatus<'_>) -> Seen<DeviceId<'_>> {
    status.allocation().or_blank().devices().results().iter().map(|result| id(result.cast())).collect()
}

fn validate_id(device: AllocatedDeviceStatus<'_>, problems: &mut Problems) {
    validate_csi_driver_name(device.driver(), problems);
    validate_pool_name(device.pool(), problems);
    problems.always(device.device()).check(names::dns_label);
}

fn validate_consumers(claim: ResourceClaim<'_>, old: ResourceClaim<'_>, problems: &mut Problems) {
    fn fields(consumer: ResourceClaimConsumerReference<'_>) -> [&str; 4] {
        [*consumer.api_group(), *consumer.resource(), *consumer.name(), *consumer.uid()]
    }
    let consumers = claim.status().reserved_for();
    problems.optional(consumers).max_items(256).each(|consumer, problems| {
        problems.require(consumer.resource());
        problems.require(consumer.name());
        problems.require(consumer.uid());
    });
    problems.unique(consumers.iter().map(ResourceClaimConsumerReference::uid));
    if claim.status().allocation().is_none() {
        problems.forbid(consumers, "only an allocated claim can be reserved");
    } else if claim.metadata().is_being_deleted() {
        let known: Seen<_> = old.status().reserved_for().iter().map(fields).collect();
        if !consumers.iter().all(|consumer| known.contains(fields(consumer))) {
            problems.forbidden(consumers, "a claim that is being deleted takes no new consumers");
        }
    }
}

fn validate_allocation<'a>(allocation: AllocationResult<'a>, requests: &RequestNames<'a>, problems: &mut Problems) {
    problems.optional(allocation.devices().results()).max_items(MAX_REQUESTS).each(|result, problems| {
        requests.validate_reference(result.request(), problems);
        validate_id(result.cast(), problems);
    });
    // Those of the class, and those of the claim.
    problems.optional(allocation.devices().config()).max_items(2 * MAX_CONFIGS).each(|config, problems| {
        problems.require(config.source()).one_of(&["FromClaim", "FromClass"]);
        requests.validate_references(config.requests(), problems);
        validate_opaque(config.opaque(), problems);
    });
    problems
        .optional(allocation.node_selector())
        .then(|selector, problems| validate_node_selector(*selector, problems));
}

fn validate_device(device: AllocatedDeviceStatus<'_>, problems: &mut Problems) {
    validate_id(device, problems);
    problems.optional(device.conditions()).max_items(8).then(validate_conditions);
    if let Some(data) = device.data().present() {
        validate_driver_data(data, problems);
    }
    validate_network(device.network_data().or_blank(), problems);
}

fn validate_network(network: NetworkDeviceData<'_>, problems: &mut Problems) {
    problems.always(network.interface_name()).max_bytes(256);
    problems.always(network.hardware_address()).max_bytes(128);
    problems.optional(network.ips()).max_items(16).each(|address, problems| {
        problems.always(address).check(interface_address);
    });
    problems.unique(network.ips().iter());
}

#[cfg(test)]
mod tests {
    use crate::resource::claim::ResourceClaims;
    use crate::testing::{Trial, merged};

    const DEVICE: &str = "driver: d, pool: p/q, device: e";
    const POD: &str = "{resource: pods, name: p, uid: u}";

    /// A claim whose status has `fields`, and unless they say otherwise is allocated `DEVICE`.
    fn claim(fields: &str) -> String {
        let status = merged(&format!("allocation: {{devices: {{results: [{{request: r, {DEVICE}}}]}}}}"), fields);
        format!("spec: {{devices: {{requests: [{{name: r}}]}}}}\nstatus: {status}\n")
    }

    #[test]
    fn an_allocation_answers_requests_and_can_only_be_undone() {
        let trial = Trial::of(ResourceClaims);
        let allocating = |devices: &str| claim(&format!("allocation: {{devices: {{{devices}}}}}"));
        let unasked = allocating(&format!("results: [{{request: x, {DEVICE}}}]"));
        trial.judges_statuses(
            &claim("allocation: null"),
            &[
                (&claim(""), &[]),
                (&unasked, &["Invalid status.allocation.devices.results[0].request"]),
                (
                    &allocating("config: [{source: Me, opaque: {driver: d, parameters: {}}}]"),
                    &["NotSupported status.allocation.devices.config[0].source"],
                ),
                (
                    &claim("allocation: {nodeSelector: {}}"),
                    &["Required status.allocation.nodeSelector.nodeSelectorTerms"],
                ),
            ],
        );
        let gated = allocating(&format!("results: [{{request: r, {DEVICE}, shareID: x, bindingConditions: [a]}}]"));
        trial.judges_statuses(&claim(""), &[(&gated, &[]), ("", &[]), (&unasked, &["Invalid status.allocation"])]);
    }

    #[test]
    fn only_an_allocated_claim_that_is_staying_takes_consumers() {
        let (trial, reserved) = (Trial::of(ResourceClaims), claim(&format!("reservedFor: [{POD}]")));
        trial.judges_statuses(
            &claim(""),
            &[
                (&reserved, &[]),
                (&claim(&format!("reservedFor: [{POD}, {POD}]")), &["Duplicate status.reservedFor[1].uid"]),
                (&claim(&format!("reservedFor: [{POD}], allocation: null")), &["Forbidden status.reservedFor"]),
            ],
        );
        let leaving = format!("{reserved}metadata: {{deletionTimestamp: '2020-01-01T00:00:00Z'}}");
        let other = reserved.replace(r#""u""#, r#""v""#);
        trial.judges_statuses(&leaving, &[(&reserved, &[]), (&other, &["Forbidden status.reservedFor"])]);
    }

    #[test]
    fn drivers_report_on_allocated_devices_until_they_are_freed() {
        let trial = Trial::of(ResourceClaims);
        let report = |fields: &str| claim(&format!("devices: [{}]", merged(DEVICE, fields)));
        trial.judges_statuses(
            &claim(""),
            &[
                (&report("data: {a: 1}, networkData: {ips: [10.0.0.1/8, 'fd00::1/64']}"), &[]),
                (&report("device: f"), &["Invalid status.devices[0]"]),
                (&report("data: 1"), &["Invalid status.devices[0].data"]),
                (&report("networkData: {ips: ['FD00::1/64']}"), &["Invalid status.devices[0].networkData.ips[0]"]),
                (
                    &report("conditions: [{type: A, status: 'True', reason: A}]"),
                    &["Required status.devices[0].conditions[0].lastTransitionTime"],
                ),
                (&claim(&format!("devices: [{{{DEVICE}}}, {{{DEVICE}}}]")), &["Duplicate status.devices[1].deviceID"]),
            ],
        );
        let freed = trial.update_subresource("status", &report(""), &format!("status: {{devices: [{{{DEVICE}}}]}}"));
        assert_eq!((freed.problems.len(), freed.at("status.devices.0")), (0, "null".to_owned()));
    }
}
