use coracle_api::apps::v1::{Deployment, DeploymentDraft};
use coracle_api::core::v1::{Container, PodDraft};
use coracle_api::{AnyObject, Trail};

#[test]
fn a_place_prints_the_path_that_led_to_it_even_through_absent_fields() {
    let web =
        DeploymentDraft::from_yaml("spec: {template: {spec: {containers: [{}, {resources: {limits: {cpu: 1}}}]}}}");
    let (web, trail) = (web.unwrap().into_map(), Trail::default());
    let spec = Deployment::on_trail(&web, &trail).spec();
    let second = spec.template().spec().containers().get(1).unwrap();
    let (_, cpu) = second.resources().limits().iter().next().unwrap();
    assert_eq!(cpu.place().to_string(), "spec.template.spec.containers[1].resources.limits[cpu]");
    assert_eq!(second.place().parent().child("name").to_string(), "spec.template.spec.containers.name");
    assert_eq!(spec.selector().or_blank().match_labels().place().to_string(), "spec.selector.matchLabels");
}

#[test]
fn zero_is_absent_unless_the_field_is_a_pointer() {
    let mut web = DeploymentDraft::from_yaml("spec: {replicas: 0, minReadySeconds: 0}").unwrap();
    web.spec().replicas().or(1);
    web.spec().min_ready_seconds().or(5);
    web.spec().paused().set(false);
    assert_eq!(format!("{web:?}"), r#"{"spec":{"minReadySeconds":5,"replicas":0}}"#);
}

#[test]
fn views_are_equal_when_they_mean_the_same() {
    let pod = |text| PodDraft::from_yaml(text).unwrap();
    let mut touched = pod("spec: {overhead: {memory: 1Gi}, volumes: []}");
    touched.status().conditions().retain(|_| false);
    assert_eq!(touched, pod("spec: {overhead: {memory: '1073741824'}}"));
    assert_ne!(pod("spec: {securityContext: {}}"), pod("spec: {}"));
}

#[test]
fn a_draft_leaves_what_it_was_copied_from_alone() {
    let old = PodDraft::from_yaml("{metadata: {name: a}, spec: {ephemeralContainers: [{name: debug}]}}").unwrap();
    let mut new = old.clone();
    new.spec().ephemeral_containers().iter_mut().for_each(|container| container.image().set("sh"));
    let image = |pod: &PodDraft| {
        let container: Container<'_> = pod.view().spec().ephemeral_containers().first().unwrap().cast();
        container.image().to_string()
    };
    assert_eq!((image(&old), image(&new)), (String::new(), "sh".to_owned()));
    assert_eq!(AnyObject::of(&new.into_map()).metadata().name(), "a");
}
