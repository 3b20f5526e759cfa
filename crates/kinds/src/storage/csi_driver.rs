use coracle_api::storage::v1::{CSIDriver, CSIDriverDraft, TokenRequest, shape};
use coracle_object::names;

use crate::seen::Seen;
use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::table::{Column, joined, or_none};
use crate::{Context, Problems, Resource, Strategy};

pub(super) struct CsiDrivers;

impl Strategy for CsiDrivers {
    type Shape = shape::CSIDriver;

    const RESOURCE: Resource =
        Resource { requires_version: true, returns_deleted: true, ..Resource::cluster_wide("csidrivers") };

    fn default(&self, driver: &mut CSIDriverDraft) {
        let spec = driver.spec();
        spec.attach_required().or(true);
        spec.pod_info_on_mount().or(false);
        spec.storage_capacity().or(false);
        spec.fs_group_policy().or("ReadWriteOnceWithFSType");
        spec.volume_lifecycle_modes().or(["Persistent"]);
        spec.requires_republish().or(false);
        spec.se_linux_mount().or(false);
    }

    fn prepare_create(&self, driver: &mut CSIDriverDraft, _: &Context<'_>) {
        drop_gated_fields(driver);
    }

    fn prepare_update(&self, driver: &mut CSIDriverDraft, old: CSIDriver<'_>, _: &Context<'_>) {
        drop_gated_fields(driver);
        next_generation_if(driver.view().spec() != old.spec(), driver.metadata());
    }

    fn validate(&self, driver: CSIDriver<'_>, problems: &mut Problems) {
        validate_metadata(driver.metadata(), names::dns_subdomain, problems);
        validate_spec(driver, problems);
    }

    fn validate_update(&self, driver: CSIDriver<'_>, old: CSIDriver<'_>, problems: &mut Problems) {
        validate_finalizers(driver.metadata(), problems);
        validate_spec(driver, problems);
        let (spec, old) = (driver.spec(), old.spec());
        // The misspelling is upstream's.
        problems.immutable(spec.attach_required().at(spec.place().child("attachedRequired")), old.attach_required());
        problems.immutable(spec.volume_lifecycle_modes(), old.volume_lifecycle_modes());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let flag = |name, description, cell: fn(CSIDriver<'_>) -> bool| Column::boolean(name, description, cell);
        let modes = |driver: CSIDriver<'_>| or_none(joined(driver.spec().volume_lifecycle_modes().texts()));
        vec![
            Column::name(),
            flag("AttachRequired", "Whether a volume is attached before it is mounted.", |driver| {
                driver.spec().attach_required() == Some(true)
            }),
            flag("PodInfoOnMount", "Whether it is told which pod a mount is for.", |driver| {
                driver.spec().pod_info_on_mount() == Some(true)
            }),
            flag("StorageCapacity", "Whether the scheduler heeds the room that it reports.", |driver| {
                driver.spec().storage_capacity() == Some(true)
            }),
            Column::text("TokenRequests", "The audiences of the tokens that it is given.", audiences),
            flag("RequiresRepublish", "Whether its mounts are refreshed.", |driver| {
                driver.spec().requires_republish() == Some(true)
            }),
            Column::text("Modes", "The lifecycles of its volumes.", modes),
            Column::age(),
        ]
    }
}

fn validate_spec(driver: CSIDriver<'_>, problems: &mut Problems) {
    let (spec, mut audiences) = (driver.spec(), Seen::new());
    problems.optional(spec.fs_group_policy()).one_of(&["File", "None", "ReadWriteOnceWithFSType"]);
    for request in spec.token_requests().iter() {
        if audiences.insert(*request.audience()) {
            problems.optional(request.expiration_seconds()).within(600..=1 << 32);
        } else {
            problems.duplicate(request.audience());
        }
    }
    let modes = spec.volume_lifecycle_modes();
    for mode in modes.iter() {
        // Upstream leaves the index out of this path.
        problems.always(mode.at(modes.place())).one_of(&["Persistent", "Ephemeral"]);
    }
}

/// The gate MutableCSINodeAllocatableCount is off.
fn drop_gated_fields(driver: &mut CSIDriverDraft) {
    driver.spec().node_allocatable_update_period_seconds().clear();
}

fn audiences(driver: CSIDriver<'_>) -> String {
    let requests = driver.spec().token_requests();
    if requests.is_empty() { "<unset>".to_owned() } else { joined(requests.iter().map(TokenRequest::audience)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn it_attaches_persistent_volumes_unless_told_otherwise() {
        let trial = Trial::of(CsiDrivers);
        assert_eq!(trial.row(""), "a | true | false | false | <unset> | false | Persistent | <unknown>");
        let created = trial.create("spec: {nodeAllocatableUpdatePeriodSeconds: 1}");
        let fields = ["fsGroupPolicy", "seLinuxMount", "nodeAllocatableUpdatePeriodSeconds"];
        let want = [r#""ReadWriteOnceWithFSType""#, "false", "null"];
        assert_eq!(fields.map(|field| created.at(&format!("spec.{field}"))), want);
    }

    #[test]
    fn each_audience_has_one_token_that_lasts_ten_minutes() {
        Trial::of(CsiDrivers).judges(&[
            ("spec: {tokenRequests: [{audience: a, expirationSeconds: 600}, {}]}", &[]),
            ("spec: {tokenRequests: [{expirationSeconds: 599}]}", &["Invalid spec.tokenRequests[0].expirationSeconds"]),
            ("spec: {tokenRequests: [{}, {expirationSeconds: 1}]}", &["Duplicate spec.tokenRequests[1].audience"]),
            (
                "spec: {fsGroupPolicy: a, volumeLifecycleModes: [a]}",
                &["NotSupported spec.fsGroupPolicy", "NotSupported spec.volumeLifecycleModes"],
            ),
        ]);
    }

    #[test]
    fn attaching_and_lifecycles_are_fixed() {
        let trial = Trial::of(CsiDrivers);
        let changed = "spec: {attachRequired: false, volumeLifecycleModes: [Ephemeral]}";
        trial.judges_updates("", &[(changed, &["Invalid spec.attachedRequired", "Invalid spec.volumeLifecycleModes"])]);
        let updated = trial.update("", "spec: {podInfoOnMount: true}");
        assert_eq!((updated.at("metadata.generation").as_str(), updated.problems.len()), ("1", 0));
    }
}
