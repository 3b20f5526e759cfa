use coracle_api::networking::v1::{IPAddress, IPAddressDraft, ParentReference, shape};
use coracle_object::{Qualified, names};

use crate::shared::metadata::validate_finalizers;
use crate::shared::network::strict_ip;
use crate::table::{Column, or_none};
use crate::{Problems, Resource, Strategy};

pub(super) struct IpAddresses;

impl Strategy for IpAddresses {
    type Shape = shape::IPAddress;

    const RESOURCE: Resource = Resource { short_names: &["ip"], ..Resource::cluster_wide("ipaddresses") };

    /// No suffix could leave an address valid, so `generateName` is taken whole.
    fn default(&self, address: &mut IPAddressDraft) {
        let given = address.view().metadata().to_draft();
        address.metadata().name().or(given.view().generate_name());
    }

    fn validate(&self, address: IPAddress<'_>, problems: &mut Problems) {
        let metadata = address.metadata();
        problems.optional(metadata.generate_name()).check(strict_ip);
        problems.optional(metadata.name()).check(strict_ip);
        validate_finalizers(metadata, problems);
        let Some(parent) = *address.spec().parent_ref() else {
            return problems.required(address.spec().parent_ref(), "");
        };
        problems.optional(parent.group()).check(names::dns_subdomain);
        problems.require(parent.resource()).check(names::path_segment);
        problems.require(parent.name()).check(names::path_segment);
        problems.optional(parent.namespace()).check(names::path_segment);
    }

    fn validate_update(&self, address: IPAddress<'_>, old: IPAddress<'_>, problems: &mut Problems) {
        self.validate(address, problems);
        problems.immutable(address.spec().parent_ref(), old.spec().parent_ref());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let parent = |address: IPAddress<'_>| or_none(address.spec().parent_ref().map(describe).unwrap_or_default());
        vec![Column::name(), Column::text("ParentRef", "What holds the address.", parent)]
    }
}

/// `services/default/kubernetes`
fn describe(parent: ParentReference<'_>) -> String {
    let resource = Qualified { name: &parent.resource(), group: &parent.group() }.to_string().to_lowercase();
    match *parent.namespace() {
        "" => format!("{resource}/{}", parent.name()),
        namespace => format!("{resource}/{namespace}/{}", parent.name()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Trial;

    fn address(name: &str, parent: &str) -> String {
        format!("{{metadata: {{name: '{name}'}}, spec: {{parentRef: {parent}}}}}")
    }

    #[test]
    fn its_name_is_a_canonical_address_and_it_has_a_parent() {
        let parent = "{resource: services, name: a}";
        Trial::of(IpAddresses).judges(&[
            (&address("fd00::1", parent), &[]),
            (&address("fd00:0::1", parent), &["Invalid metadata.name"]),
            (&address("10.0.0.1", "null"), &["Required spec.parentRef"]),
            (
                &address("10.0.0.1", "{group: A, name: .., namespace: a/b}"),
                &[
                    "Invalid spec.parentRef.group",
                    "Invalid spec.parentRef.name",
                    "Invalid spec.parentRef.namespace",
                    "Required spec.parentRef.resource",
                ],
            ),
        ]);
    }

    #[test]
    fn its_parent_is_shown_and_cannot_change() {
        let (trial, old) =
            (Trial::of(IpAddresses), address("10.0.0.1", "{group: g, resource: R, namespace: x, name: a}"));
        trial.judges_updates(&old, &[(&old, &[]), (&old.replace("name: a", "name: b"), &["Invalid spec.parentRef"])]);
        assert_eq!(trial.row(&old), "10.0.0.1 | r.g/x/a");
    }
}
