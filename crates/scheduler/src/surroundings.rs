//! What a template refers to besides nodes and pods, fetched so that the decision itself reads nothing.

use coracle_api::apps::v1::shape::{ReplicaSet, StatefulSet};
use coracle_api::core::v1;
use coracle_api::core::v1::shape::{ReplicationController, Service};
use coracle_api::{At, Entries, Shape};
use coracle_object::selector::{LabelSelector, Operator, Requirement};
use coracle_registry::{Registry, Summary};

use crate::devices::{DeviceNeeds, Inventory};
use crate::news::Subject;
use crate::pod::Template;
use crate::storage::{Storage, VolumeNeeds};

#[derive(Default)]
pub(crate) struct Surroundings<'a> {
    pub(crate) obstacle: Option<Obstacle>,
    pub(crate) volumes: Option<VolumeNeeds<'a>>,
    pub(crate) devices: Option<DeviceNeeds<'a>>,
    /// Selects the pods that share their controller and all their Services. It is blank if they have neither.
    pub(crate) kin: LabelSelector,
    /// What was read for their claims.
    pub(crate) subjects: Vec<Subject>,
}

/// What keeps the pods off every node.
#[derive(Debug, PartialEq)]
pub(crate) enum Obstacle {
    Volumes(String),
    Devices(String),
    /// A claim is yet to be made, or is being seen to for another pod.
    UnderWay,
}

impl<'a> Surroundings<'a> {
    pub(crate) fn of(template: &Template, registry: &Registry, storage: &'a Storage, inventory: &'a Inventory) -> Self {
        let mut subjects = Vec::new();
        let needs = DeviceNeeds::of(template, inventory, &mut subjects)
            .and_then(|devices| Ok((devices, VolumeNeeds::of(template, storage, &mut subjects)?)));
        match needs {
            Ok((devices, volumes)) => Self { obstacle: None, volumes, devices, kin: kin(template, registry), subjects },
            Err(obstacle) => Self { obstacle: Some(obstacle), subjects, ..Self::default() },
        }
    }

    /// How many pods can be placed on this one reading. The first to be given a volume or a device changes it.
    pub(crate) fn most_pods(&self) -> usize {
        let by_volumes = self.volumes.as_ref().filter(|volumes| volumes.has_choices()).map(|_| 1);
        by_volumes.or(self.devices.as_ref().map(DeviceNeeds::most_pods)).unwrap_or(usize::MAX)
    }
}

fn kin(template: &Template, registry: &Registry) -> LabelSelector {
    if !template.spread.is_empty() {
        return LabelSelector::default();
    }
    let services = registry.objects::<Service>().in_namespace(&template.peer.namespace);
    let selectors = services.iter().map(|service| &service.summary::<ServiceSelector>().0);
    let of_services = selectors.filter(|selector| template.peer.matches(Some(selector)));
    let of_controller = controller_selector(template, registry);
    of_services.chain(&of_controller).flat_map(LabelSelector::requirements).cloned().collect()
}

fn controller_selector(template: &Template, registry: &Registry) -> Option<LabelSelector> {
    fn get<S: Shape>(template: &Template, registry: &Registry) -> Option<coracle_api::Draft<S>> {
        let [api_version, kind, name] = template.controller.as_ref()?;
        let is_of_kind = api_version == S::TYPE.api_version && kind == S::TYPE.kind;
        Some(is_of_kind.then(|| registry.objects::<S>().get(&template.peer.namespace, name))??.decode())
    }
    if let Some(set) = get::<ReplicaSet>(template, registry) {
        set.view().spec().selector().get()?.parse().ok()
    } else if let Some(set) = get::<StatefulSet>(template, registry) {
        set.view().spec().selector().get()?.parse().ok()
    } else {
        Some(equal_to(get::<ReplicationController>(template, registry)?.view().spec().selector()))
    }
}

struct ServiceSelector(LabelSelector);

impl Summary for ServiceSelector {
    type Shape = Service;

    fn of(service: v1::Service<'_>) -> Self {
        Self(equal_to(service.spec().selector()))
    }
}

fn equal_to<'a>(labels: Entries<'a, At<'a, &'a str>>) -> LabelSelector {
    labels
        .iter()
        .filter_map(|(key, value)| Requirement::new(key, Operator::Equals, vec![value.get().into()]).ok())
        .collect()
}
