//! What a cluster must look like once it has been left in peace.

use std::collections::BTreeSet;
use std::time::Duration;

use coracle_api::apps::v1::shape::{DaemonSet, Deployment, StatefulSet};
use coracle_api::core::v1::PodTemplateSpec;
use coracle_api::core::v1::shape::{Node, Pod};
use coracle_api::discovery::v1::shape::EndpointSlice;
use coracle_api::meta::v1::ObjectMeta;
use coracle_registry::Registry;

use super::referee::is_serving;

pub(super) async fn check(registry: &Registry) {
    check_workloads(registry);
    check_endpoints(registry);
    check_for_garbage(registry);

    let before = registry.store().revision();
    registry.clock().advance(Duration::from_secs(1200)).await;
    for kind in registry.catalog().stored().filter(|kind| !["leases", "events"].contains(&kind.plural())) {
        assert!(registry.store().last_change(kind.collection) <= before, "{} are still written", kind.plural());
    }
}

fn check_workloads(registry: &Registry) {
    let check = |metadata: ObjectMeta<'_>, template: PodTemplateSpec<'_>, wanted: i32, reported: [i32; 3]| {
        let (name, image) = (*metadata.name(), *template.spec().containers().first().unwrap().image());
        let pods = registry.objects::<Pod>().all();
        let pods: Vec<_> = pods.iter().filter(|pod| pod.label("app") == Some(name)).map(|pod| pod.view()).collect();
        assert_eq!((pods.len() as i32, reported), (wanted, [wanted; 3]), "{name}");
        for pod in pods {
            assert!(is_serving(pod) && pod.spec().containers().first().unwrap().image() == image, "{pod:?}");
        }
    };
    for each in registry.objects::<Deployment>().all().iter().map(|each| each.view()) {
        let (spec, status) = (each.spec(), each.status());
        let reported = [*status.replicas(), *status.updated_replicas(), *status.available_replicas()];
        check(each.metadata(), spec.template(), spec.replicas().get().unwrap(), reported);
    }
    for each in registry.objects::<StatefulSet>().all().iter().map(|each| each.view()) {
        let (spec, status) = (each.spec(), each.status());
        let reported = [*status.replicas(), *status.updated_replicas(), *status.available_replicas()];
        check(each.metadata(), spec.template(), spec.replicas().get().unwrap(), reported);
    }
    for each in registry.objects::<DaemonSet>().all().iter().map(|each| each.view()) {
        let (nodes, status) = (registry.objects::<Node>().all().len() as i32, each.status());
        let reported =
            [*status.desired_number_scheduled(), *status.updated_number_scheduled(), *status.number_available()];
        check(each.metadata(), each.spec().template(), nodes, reported);
    }
}

fn check_endpoints(registry: &Registry) {
    let (pods, slices) = (registry.objects::<Pod>().all(), registry.objects::<EndpointSlice>().all());
    let pods = pods.iter().filter(|pod| pod.label("tier").is_some());
    let mut addresses: Vec<&str> = pods.map(|pod| *pod.view().status().pod_ip()).collect();
    let endpoints = slices.iter().flat_map(|slice| slice.view().endpoints().iter());
    let ready = endpoints.filter(|endpoint| endpoint.conditions().ready().get() == Some(true));
    let published: BTreeSet<&str> = ready.flat_map(|endpoint| endpoint.addresses().texts()).collect();
    addresses.sort_unstable();
    assert_eq!(addresses, Vec::from_iter(published));
}

fn check_for_garbage(registry: &Registry) {
    let catalog = registry.catalog();
    let snapshots: Vec<_> = catalog.stored().map(|kind| registry.store().snapshot(kind.collection)).collect();
    let objects = || snapshots.iter().flat_map(|snapshot| snapshot.iter(None));
    let uids: BTreeSet<&str> = objects().map(|object| object.uid()).collect();
    for object in objects() {
        assert!(!object.is_being_deleted(), "{object:?} has not gone");
        assert!(object.owners().all(|owner| uids.contains(owner.uid)), "{object:?} has outlived its owner");
    }
}
