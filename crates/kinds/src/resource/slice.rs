use std::borrow::Cow;

use coracle_api::resource::v1::{
    Device, DeviceAttribute, ResourceSlice, ResourceSliceDraft, ResourceSliceSpec, ResourceSliceSpecDraft, shape,
};
use coracle_object::names;

use super::names::{validate_attribute_name, validate_pool_name};
use crate::shared::metadata::{next_generation_if, validate_finalizers, validate_metadata};
use crate::shared::node_selector::validate_node_selector;
use crate::shared::volume_sources::validate_csi_driver_name;
use crate::strategy::Selectable;
use crate::table::Column;
use crate::{Context, Problems, Resource, Strategy};

const MAX_ATTRIBUTES_AND_CAPACITIES: usize = 32;
const MAX_VALUE_BYTES: usize = 64;

pub(super) struct ResourceSlices;

impl Strategy for ResourceSlices {
    type Shape = shape::ResourceSlice;

    const RESOURCE: Resource = Resource { returns_deleted: true, ..Resource::cluster_wide("resourceslices") };

    const SELECTABLE: &[Selectable<Self::Shape>] = &[
        ("spec.nodeName", |slice| slice.spec().node_name().unwrap_or_default().into()),
        ("spec.driver", |slice| slice.spec().driver().get().into()),
    ];

    fn prepare_create(&self, slice: &mut ResourceSliceDraft, _: &Context<'_>) {
        slice.metadata().generation().set(1);
        drop_gated(slice.spec());
    }

    fn prepare_update(&self, slice: &mut ResourceSliceDraft, old: ResourceSlice<'_>, _: &Context<'_>) {
        // Upstream counts even a change that it then drops.
        next_generation_if(slice.view().spec() != old.spec(), slice.metadata());
        drop_gated(slice.spec());
    }

    fn validate(&self, slice: ResourceSlice<'_>, problems: &mut Problems) {
        validate_metadata(slice.metadata(), names::dns_subdomain, problems);
        validate_spec(slice, problems);
    }

    fn validate_update(&self, slice: ResourceSlice<'_>, old: ResourceSlice<'_>, problems: &mut Problems) {
        validate_finalizers(slice.metadata(), problems);
        validate_spec(slice, problems);
        problems.immutable(slice.spec().pool().name(), old.spec().pool().name());
        problems.immutable(slice.spec().driver(), old.spec().driver());
        problems.immutable(slice.spec().node_name(), old.spec().node_name());
    }

    fn columns(&self) -> Vec<Column<Self::Shape>> {
        let node = |slice: ResourceSlice<'_>| slice.spec().node_name().unwrap_or_default().to_owned();
        let driver = |slice: ResourceSlice<'_>| slice.spec().driver().to_string();
        let pool = |slice: ResourceSlice<'_>| slice.spec().pool().name().to_string();
        vec![
            Column::name(),
            Column::text("Node", "The node that has the devices, if one does.", node),
            Column::text("Driver", "The driver that offers them.", driver),
            Column::text("Pool", "The pool that they are in.", pool),
            Column::age(),
        ]
    }
}

fn validate_spec(slice: ResourceSlice<'_>, problems: &mut Problems) {
    let spec = slice.spec();
    validate_csi_driver_name(spec.driver(), problems);
    validate_pool_name(spec.pool().name(), problems);
    problems.always(spec.pool().resource_slice_count()).positive();
    problems.always(spec.pool().generation()).non_negative();
    validate_nodes(spec, problems);
    problems.optional(spec.devices()).max_items(128).each(validate_device);
    problems.unique(spec.devices().iter().map(Device::name));
}

fn drop_gated(spec: &mut ResourceSliceSpecDraft) {
    spec.shared_counters().clear();
    spec.per_device_node_selection().clear();
    for device in spec.devices().iter_mut() {
        device.consumes_counters().clear();
        device.node_name().clear();
        device.node_selector().clear();
        device.all_nodes().clear();
        device.taints().clear();
        device.binds_to_node().clear();
        device.binding_conditions().clear();
        device.binding_failure_conditions().clear();
        device.allow_multiple_allocations().clear();
        device.capacity().values_mut().for_each(|capacity| capacity.request_policy().clear());
    }
}

fn validate_nodes(spec: ResourceSliceSpec<'_>, problems: &mut Problems) {
    const ONE: &str = "must have one of `nodeName`, `nodeSelector` and `allNodes`";
    problems.optional(spec.node_name()).check(names::dns_subdomain);
    problems.optional(spec.all_nodes()).must(|all| all, "must be true, or left out");
    if let Some(selector) = *spec.node_selector() {
        validate_node_selector(selector, problems);
        if selector.node_selector_terms().len() != 1 {
            problems.invalid(selector.node_selector_terms(), "must have exactly one term");
        }
    }
    let is_named = spec.node_name().is_some_and(|name| !name.is_empty());
    match [is_named, spec.node_selector().is_some(), spec.all_nodes() == Some(true)]
        .into_iter()
        .filter(|is_set| *is_set)
        .count()
    {
        0 => problems.required(spec, ONE),
        1 => {}
        _ => problems.invalid(spec.place(), format_args!("{ONE}, and no more")),
    }
}

fn validate_device(device: Device<'_>, problems: &mut Problems) {
    let (attributes, capacities) = (device.attributes(), device.capacity());
    problems.always(device.name()).check(names::dns_label);
    if attributes.len() + capacities.len() > MAX_ATTRIBUTES_AND_CAPACITIES {
        let detail =
            format_args!("may have at most {MAX_ATTRIBUTES_AND_CAPACITIES} attributes and capacities together");
        problems.invalid(device.place(), detail);
    }
    for (name, attribute) in attributes.iter() {
        let key = path_key(name);
        let place = attributes.place().key(&key);
        validate_attribute_name(place.holding(name), problems);
        validate_attribute(attribute.at(place), problems);
    }
    for name in capacities.keys() {
        validate_attribute_name(capacities.place().key(&path_key(name)).holding(name), problems);
    }
}

/// In a field path, a name that is longer than any valid one loses its middle.
fn path_key(name: &str) -> Cow<'_, str> {
    if name.len() <= 96 {
        return name.into();
    }
    format!("{}...{}", &name[..name.floor_char_boundary(47)], &name[name.ceil_char_boundary(name.len() - 46)..]).into()
}

fn validate_attribute(attribute: DeviceAttribute<'_>, problems: &mut Problems) {
    const ONE: &str = "must have exactly one value";
    problems.optional(attribute.string()).max_bytes(MAX_VALUE_BYTES);
    problems.optional(attribute.version()).max_bytes(MAX_VALUE_BYTES).check(|version| {
        semver::Version::parse(version).map_err(|error| format!("must be a semantic version, such as 1.2.3: {error}"))
    });
    match attribute.differences(DeviceAttribute::blank()).count() {
        0 => problems.required(attribute, ONE),
        1 => {}
        _ => problems.invalid(attribute, ONE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Trial, merged};

    fn slice(fields: &str) -> String {
        format!("spec: {}\n", merged("driver: d, pool: {name: p, resourceSliceCount: 1}, nodeName: m", fields))
    }

    #[test]
    fn it_says_in_one_way_which_nodes_reach_its_pool() {
        Trial::of(ResourceSlices).judges(&[
            (&slice("nodeName: null, allNodes: true"), &[]),
            (&slice("nodeName: null, perDeviceNodeSelection: true"), &["Required spec"]),
            (
                &slice("nodeName: '', allNodes: false"),
                &["Invalid spec.allNodes", "Invalid spec.nodeName", "Required spec"],
            ),
            (
                &slice("nodeSelector: {nodeSelectorTerms: [{}, {}]}"),
                &["Invalid spec", "Invalid spec.nodeSelector.nodeSelectorTerms"],
            ),
            (&slice("pool: {name: a//b}"), &["Invalid spec.pool.name", "Invalid spec.pool.resourceSliceCount"]),
            (&slice("devices: [{name: a}, {name: a}]"), &["Duplicate spec.devices[1].name"]),
        ]);
    }

    #[test]
    fn an_attribute_has_one_value() {
        let with = |attributes: &str| slice(&format!("devices: [{{name: a, attributes: {{{attributes}}}}}]"));
        let many: Vec<_> = (0..33).map(|index| format!("a{index}: {{int: 0}}")).collect();
        let cut = format!("spec.devices[0].attributes[{0}...{0}]", "é".repeat(23));
        Trial::of(ResourceSlices).judges(&[
            (&with("a: {int: 0}, b: {bool: false}, c: {string: ''}, a.io/d: {version: 1.2.3-rc.1+007}"), &[]),
            (&with("a: {}"), &["Required spec.devices[0].attributes[a]"]),
            (&with("a: {int: 1, bool: true}"), &["Invalid spec.devices[0].attributes[a]"]),
            (&with("a: {version: 1.02.3}"), &["Invalid spec.devices[0].attributes[a].version"]),
            (&with(&format!("a: {{string: {}}}", "x".repeat(65))), &["TooLong spec.devices[0].attributes[a].string"]),
            (
                &with(&format!("{}: {{int: 0}}", "é".repeat(60))),
                &[&format!("Invalid {cut}"), &format!("TooLong {cut}")],
            ),
            (&with(&many.join(", ")), &["Invalid spec.devices[0]"]),
            (&slice("devices: [{name: a, capacity: {a-b: {}}}]"), &["Invalid spec.devices[0].capacity[a-b]"]),
        ]);
    }

    #[test]
    fn its_devices_change_but_not_where_they_are() {
        let trial = Trial::of(ResourceSlices);
        let moved = slice("driver: e, nodeName: o, pool: {name: q, resourceSliceCount: 1}");
        trial.judges_updates(
            &slice(""),
            &[(&moved, &["Invalid spec.driver", "Invalid spec.nodeName", "Invalid spec.pool.name"])],
        );
        let updated = trial.update(&slice(""), &slice("devices: [{name: a, taints: [{}], allNodes: true}]"));
        assert_eq!([updated.at("spec.devices"), updated.at("metadata.generation")], [r#"[{"name":"a"}]"#, "1"]);
        assert_eq!(trial.row(&slice("")), "a | m | d | p | <unknown>");
        assert_eq!(trial.selected(&slice("")), "spec.nodeName=m,spec.driver=d");
    }
}
