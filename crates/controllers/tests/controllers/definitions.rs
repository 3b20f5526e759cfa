use coracle_api::apiextensions::v1::shape::CustomResourceDefinition as Definition;
use coracle_api::apiregistration::v1::shape::APIService;
use coracle_api::core::v1::shape::{ConfigMap, Namespace};
use coracle_control::testing::World;
use coracle_control::{Action, Name, Outcome, Type};
use coracle_object::{Oddities, Value, map, yaml};

use crate::{cluster, holding};

async fn defining() -> World {
    let world = cluster().await;
    world.start(coracle_controllers::definitions(&world.registry)).await;
    world.start(coracle_controllers::local_api_services(&world.registry)).await;
    world
}

async fn define(world: &World, plural: &str, kind: &str) {
    let version = "{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}";
    let spec =
        format!("{{group: a.b, scope: Namespaced, names: {{plural: {plural}, kind: {kind}}}, versions: [{version}]}}");
    world.create::<Definition>(&format!("{{metadata: {{name: {plural}.a.b}}, spec: {spec}}}")).await;
}

fn thing(world: &World) -> Option<Type> {
    world.registry.catalog().by_resource("a.b", "v1", "things").map(|served| served.type_.clone())
}

async fn create_thing(world: &World, kind: &Type, metadata: &str) -> Outcome {
    let metadata = yaml::parse(metadata.as_bytes(), &mut Oddities::default()).unwrap();
    let object = map! { "apiVersion": "a.b/v1", "kind": "Thing", "metadata": metadata };
    world.perform(Action::Create { kind: kind.clone(), object }).await
}

fn count(world: &World) -> usize {
    world.registry.store().snapshot(world.registry.store().collection("things.a.b")).count(None)
}

fn owned_by(kind: &str, name: &str, uid: &str) -> String {
    let api_version = if kind == "Thing" { "a.b/v1" } else { "v1" };
    format!("ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {name}, uid: {uid}}}]")
}

#[tokio::test]
async fn a_name_in_use_keeps_a_kind_waiting_until_it_is_free() {
    let world = defining().await;
    let reasons = |name| holding(world.get::<Definition>(name).unwrap().view().status().conditions());
    define(&world, "firsts", "Thing").await;
    define(&world, "things", "Thing").await;
    assert_eq!([reasons("firsts.a.b"), reasons("things.a.b")], ["InitialNamesAccepted NoConflicts", ""]);
    assert!(thing(&world).is_none());

    world.delete::<Definition>("firsts.a.b", "{}").await;
    assert!(thing(&world).is_some());
    assert!(world.get::<APIService>("v1.a.b").is_some());
    world.delete::<Definition>("things.a.b", "{}").await;
    assert!(world.get::<APIService>("v1.a.b").is_none());
}

#[tokio::test]
async fn a_definition_goes_only_after_its_objects_and_takes_their_dependents() {
    let world = defining().await;
    define(&world, "things", "Thing").await;
    let kind = thing(&world).unwrap();
    create_thing(&world, &kind, "{namespace: default, name: free}").await.unwrap();
    let held =
        create_thing(&world, &kind, "{namespace: default, name: held, finalizers: [a/b]}").await.unwrap().unwrap();
    world.create::<ConfigMap>(&format!("metadata: {{name: c, {}}}", owned_by("Thing", "held", held.uid()))).await;

    world.delete::<Definition>("things.a.b", "{}").await;
    assert_eq!(count(&world), 1);
    assert_eq!(create_thing(&world, &kind, "{namespace: default, name: late}").await.unwrap_err().code, 403);

    let patch = map! { "metadata": map! { "finalizers": Value::Null } };
    world.perform(Action::Patch { kind, name: Name::of(&held), patch }).await.unwrap();
    assert!(world.get::<Definition>("things.a.b").is_none() && thing(&world).is_none());
    assert!(world.get::<ConfigMap>("c").is_none());
}

#[tokio::test]
async fn custom_objects_go_with_their_owners_and_namespaces() {
    let world = defining().await;
    define(&world, "things", "Thing").await;
    let kind = thing(&world).unwrap();
    world.create::<Namespace>("metadata: {name: doomed}").await;
    world.create::<ConfigMap>("metadata: {name: c}").await;
    let owner = owned_by("ConfigMap", "c", &world.get::<ConfigMap>("c").unwrap().view().metadata().uid());
    create_thing(&world, &kind, &format!("{{namespace: default, name: a, {owner}}}")).await.unwrap();
    create_thing(&world, &kind, "{namespace: doomed, name: a}").await.unwrap();

    world.delete::<ConfigMap>("c", "propagationPolicy: Foreground").await;
    assert_eq!(count(&world), 1);
    world.delete::<Namespace>("doomed", "{}").await;
    world.advance(5).await;
    assert_eq!((count(&world), world.get::<Namespace>("doomed").is_none()), (0, true));
}

#[tokio::test]
async fn an_owner_of_an_unknown_kind_is_looked_for_once_that_is_defined() {
    let world = defining().await;
    world.create::<ConfigMap>(&format!("metadata: {{name: c, {}}}", owned_by("Thing", "a", "u"))).await;
    assert!(world.get::<ConfigMap>("c").is_some());
    define(&world, "things", "Thing").await;
    assert!(world.get::<ConfigMap>("c").is_none());
}
