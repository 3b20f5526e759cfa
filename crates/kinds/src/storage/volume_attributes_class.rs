use coracle_api::storage::v1::{VolumeAttributesClass, shape};
use coracle_object::names;

use super::provisioning::{FIXED, validate_parameters, validate_provisioner};
use crate::shared::metadata::validate_metadata;
use crate::table::Column;
use crate::{Problems, Resource, Strategy};

pub(super) struct VolumeAttributesClasses;

impl Strategy for VolumeAttributesClasses {
    type Shape = shape::VolumeAttributesClass;

    const RESOURCE: Resource =
        Resource { short_names: &["vac"], returns_deleted: true, ..Resource::cluster_wide("volumeattributesclasses") };

    fn validate(&self, class: VolumeAttributesClass<'_>, problems: &mut Problems) {
        validate_metadata(class.metadata(), names::dns_subdomain, problems);
        validate_provisioner(class.driver_name(), problems);
        problems.require(class.parameters()).then(validate_parameters);
    }

    fn validate_update(
        &self,
        class: VolumeAttributesClass<'_>,
        old: VolumeAttributesClass<'_>,
        problems: &mut Problems,
    ) {
        self.validate(class, problems);
        if class.driver_name() != old.driver_name() {
            problems.forbidden(class.driver_name(), FIXED);
        }
        if class.parameters() != old.parameters() {
            problems.forbidden(class.parameters(), FIXED);
        }
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let driver = |class: VolumeAttributesClass<'_>| class.driver_name().to_string();
        vec![Column::name(), Column::text("DriverName", "The CSI driver that it is for.", driver), Column::age()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    #[test]
    fn it_needs_a_driver_and_parameters_and_keeps_them() {
        let (trial, valid) = (Trial::of(VolumeAttributesClasses), "{driverName: d, parameters: {iops: '1'}}");
        trial.judges(&[(valid, &[]), ("", &["Required driverName", "Required parameters"])]);
        let changed = "{driverName: e, parameters: {iops: '2'}}";
        trial.judges_updates(valid, &[(valid, &[]), (changed, &["Forbidden driverName", "Forbidden parameters"])]);
        assert_eq!(trial.row(valid), "a | d | <unknown>");
    }
}
