use std::sync::Arc;

use coracle_api::Shape;
use coracle_api::apps::v1::shape::Deployment;
use coracle_api::core::v1::shape::{ConfigMap, PersistentVolume, Pod, Service};
use coracle_api::meta::v1::shape::ObjectMeta;
use coracle_merge::Scope;
use coracle_object::schema::{Field, Link, MapSchema, Record};
use coracle_object::{Schema, Status};

use crate::story::Story;

fn contested(refusal: Status) -> Vec<String> {
    assert_eq!(refusal.code, 409, "{refusal}");
    refusal.details.unwrap().causes.into_iter().map(|cause| cause.field).collect()
}

#[test]
fn a_field_is_shared_while_its_appliers_agree() {
    let mut story = Story::of::<ConfigMap>();
    story.apply("one", "{data: {a: '1', b: '1'}}").apply("two", "{data: {a: '1'}}");
    story.is_owned(&["two data{a}", "one data{a b}"]);
    assert_eq!(story.entries("time"), ["-", "1970-01-01T00:00:01Z"], "an apply that changes nothing has no time");
    let refusal = story.refusal("two", "{data: {a: '2'}}");
    assert_eq!(refusal.message, r#"Apply failed with 1 conflict: conflict with "one": .data.a"#);
    story.apply("one", "{}").has("data", "{a: '1'}").is_owned(&["two data{a}"]);
    story.apply("two", "{}").has("data", "null").is_owned(&[]);
}

#[test]
fn force_takes_what_is_contested_from_every_owner() {
    let mut story = Story::of::<ConfigMap>();
    story.apply("one", "{data: {a: '1', b: '1'}}").update("editor", "{data: {c: '1'}}");
    let config = "{data: {a: '2', b: '1', c: '2'}}";
    assert_eq!(
        story.refusal("two", config).message,
        "Apply failed with 2 conflicts: conflicts with \"editor\" using v1:\n- .data.c\nconflicts with \"one\":\n- .data.a"
    );
    story.force("two", config).is_owned(&["one data{b}", "two data{a b c}"]);
}

#[test]
fn what_holds_only_an_empty_list_is_not_pruned() {
    let mut pod = Story::of::<Pod>();
    pod.apply("one", "{spec: {resources: {}}}").apply("one", "{spec: {hostPID: true, resources: {claims: []}}}");
    pod.has("spec.resources", "{claims: []}").is_owned(&["one spec{hostPID}"]);
}

#[test]
fn zeros_nulls_and_empty_maps_are_claimed_but_empty_lists_are_not() {
    let mut pod = Story::of::<Pod>();
    pod.apply("one", "{metadata: {labels: {}, finalizers: []}, spec: {hostPID: false, nodeName: null, volumes: null}}");
    pod.is_owned(&["one metadata{labels} spec{hostPID nodeName volumes}"]);
    assert_eq!(contested(pod.refusal("two", "{spec: {hostPID: true}}")), [".spec.hostPID"]);
}

#[test]
fn null_clears_a_leaf_but_not_a_map() {
    let mut pod = Story::of::<Pod>();
    pod.apply("one", "{spec: {nodeName: a, overhead: {cpu: '1'}}}")
        .force("two", "{spec: {nodeName: null, overhead: null}}");
    pod.has("spec", "{overhead: {cpu: '1'}}");
}

#[test]
fn what_is_atomic_has_one_owner() {
    let mut service = Story::of::<Service>();
    service.apply("one", "{spec: {selector: {a: b}, externalIPs: [a]}}");
    let config = "{spec: {selector: {c: d}, externalIPs: [b]}}";
    assert_eq!(contested(service.refusal("two", config)), [".spec.externalIPs", ".spec.selector"]);
    service.force("two", config).has("spec", "{selector: {c: d}, externalIPs: [b]}");
    service.is_owned(&["two spec{externalIPs selector}"]);

    let mut volume = Story::of::<PersistentVolume>();
    volume.apply("one", "{spec: {claimRef: {name: a}}}").is_owned(&["one spec{claimRef{name}}"]);
}

#[test]
fn a_key_that_is_left_out_has_its_default() {
    let mut service = Story::of::<Service>();
    service.apply("one", "{spec: {ports: [{port: 53, name: t}]}}");
    service.apply("two", "{spec: {ports: [{port: 53, protocol: UDP}]}}");
    let refusal = service.refusal("two", "{spec: {ports: [{port: 53, protocol: TCP, name: u}]}}");
    assert_eq!(contested(refusal), [r#".spec.ports[port=53,protocol="TCP"].name"#]);
    service.apply("one", "{spec: {ports: [{port: 80}]}}").has("spec.ports", "[{port: 53, protocol: UDP}, {port: 80}]");
}

#[test]
fn applied_items_take_their_order_among_the_others() {
    for (live, config, expected) in [
        ("a, b, c", "d", "a, b, c, d"),
        ("a, b, c", "d, b, e", "a, d, b, c, e"),
        ("a, b, c", "c, a", "b, c, a"),
        ("a, b, c, d", "c, e, a", "b, c, d, e, a"),
        ("a, b, a, c", "a, d, e", "a, b, d, c, e"),
    ] {
        let finalizers = |items| format!("{{metadata: {{finalizers: [{items}]}}}}");
        let mut story = Story::of::<ConfigMap>();
        story.update("one", &finalizers(live)).force("two", &finalizers(config));
        story.has("metadata.finalizers", &format!("[{expected}]"));
    }
}

#[test]
fn a_dropped_item_goes_whole_unless_another_applied_it_too() {
    let mut pod = Story::of::<Pod>();
    pod.apply("one", "{spec: {containers: [{name: a, image: a}, {name: b, image: b}]}}");
    pod.update("editor", "{spec: {containers: [{name: a, image: edited}, {name: b, image: b}]}}");
    pod.apply("two", "{spec: {containers: [{name: b}]}}").apply("one", "{}");
    pod.has("spec.containers", "[{name: b}]").is_owned(&["two spec{containers{[name:b]{. name}}}"]);
}

#[test]
fn a_dropped_struct_takes_its_unowned_fields_along_only_if_nothing_in_it_is_owned() {
    let mut pod = Story::of::<Pod>();
    pod.apply("one", "{spec: {nodeName: a, securityContext: {runAsUser: 1, runAsGroup: 1}}}");
    pod.through("", Scope::Except(&["spec"]))
        .update("defaults", "{spec: {securityContext: {fsGroup: 1}}}")
        .through("", Scope::ALL);
    pod.apply("one", "{spec: {nodeName: a, securityContext: {runAsUser: 1}}}");
    pod.has("spec.securityContext", "{runAsUser: 1, fsGroup: 1}");
    pod.apply("one", "{spec: {nodeName: a}}").has("spec", "{nodeName: a}");
}

#[test]
fn the_first_apply_to_an_unowned_object_finds_it_owned() {
    let mut story = Story::of::<ConfigMap>();
    story.update("one", "{data: {a: '1'}}").update("one", "{metadata: {managedFields: [{}]}}");
    assert_eq!(contested(story.refusal("two", "{data: {a: '2'}}")), [".data.a"]);
    story.apply("two", "{data: {b: '1'}}").is_owned(&["two data{b}", "before-first-apply data{. a}"]);
}

#[test]
fn an_apply_to_a_subresource_is_another_manager_with_its_own_scope() {
    let mut pod = Story::of::<Pod>();
    pod.through("", Scope::Except(&["status"])).apply("one", "{spec: {nodeName: a}, status: {phase: a}}");
    pod.through("status", Scope::Except(&["spec"])).apply("one", "{spec: {nodeName: b}, status: {phase: b}}");
    pod.is_owned(&["one spec{nodeName}", "one status{phase}"]);
}

#[test]
fn a_configuration_must_fit_the_schema() {
    for (config, code, phrase) in [
        ("{spec: {nodeNom: a}}", 500, ".spec.nodeNom: field not declared in schema"),
        ("{spec: {tolerations: [{kee: a}]}}", 500, ".spec.tolerations[0].kee: field not declared"),
        ("{spec: {nodeName: 1}}", 500, "expected a string"),
        ("{spec: {volumes: {}}}", 500, "expected an array"),
        ("{spec: {overhead: {cpu: much}}}", 500, ".spec.overhead.cpu"),
        ("{spec: {volumes: [{name: a}, {name: a}]}}", 500, r#"duplicate entries for key [name="a"]"#),
        ("{spec: {volumes: [null]}}", 500, "must be an object"),
        ("{metadata: {finalizers: [a, a]}}", 500, r#"duplicate entries for key [="a"]"#),
        ("{metadata: {managedFields: []}}", 400, "metadata.managedFields must be nil"),
        ("{apiVersion: v2}", 400, "invalid object type"),
        ("{kind: Node}", 400, "invalid object type"),
    ] {
        let refusal = Story::of::<Pod>().apply("one", "{}").refusal("one", config);
        assert!(refusal.code == code && refusal.message.contains(phrase), "{config}: {refusal}");
    }
}

fn applied_client_side() -> Story {
    let last = r#"{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"1","b":"1"}}"#;
    let annotations = format!("{{kubectl.kubernetes.io/last-applied-configuration: '{last}'}}");
    let mut story = Story::of::<ConfigMap>();
    story.update("client-side", &format!("{{metadata: {{annotations: {annotations}}}, data: {{a: '1', b: '1'}}}}"));
    story
}

#[test]
fn kubectl_inherits_what_it_applied_client_side_and_nobody_changed_since() {
    let mut story = applied_client_side();
    story.update("editor", "{data: {b: '2'}}");
    assert_eq!(contested(story.refusal("other", "{data: {a: '3'}}")), [".data.a"]);
    assert_eq!(contested(story.refusal("kubectl", "{data: {a: '3', b: '3'}}")), [".data.b"]);
    story.apply("kubectl", "{data: {a: '3'}}").has("data", "{a: '3', b: '2'}");
    let annotations = story.at("metadata.annotations");
    let last = r#"{"apiVersion":"v1","data":{"a":"3"},"kind":"ConfigMap","metadata":{"name":"a"}}"#;
    assert_eq!(annotations.as_map().unwrap().values(), [format!("{last}\n").into()]);
}

#[test]
fn a_last_configuration_that_is_too_large_is_not_kept() {
    let config = format!("{{data: {{c: {}}}}}", "x".repeat(256 << 10));
    applied_client_side().apply("kubectl", &config).has("metadata.annotations", "null");
}

#[test]
fn an_apply_to_scale_contests_the_count_alone() {
    let mut story = Story::of::<Deployment>();
    story.apply("one", "{spec: {replicas: 2, paused: true}}").through("scale", Scope::ALL);
    assert_eq!(contested(story.refusal("scaler", "{spec: {replicas: 3}}")), [".spec.replicas"]);
    story.force("scaler", "{spec: {replicas: 3}}").is_owned(&["scaler spec{replicas}", "one spec{paused}"]);
    let refusal = story.clone().through("", Scope::ALL).refusal("one", "{spec: {replicas: 2}}");
    assert!(refusal.message.ends_with(r#"conflict with "scaler" with subresource "scale": .spec.replicas"#));
    story.apply("scaler", "{}").has("spec", "{replicas: 0, paused: true}");
}

#[test]
fn owners_of_part_of_a_map_own_all_of_it_once_a_custom_schema_makes_it_atomic() {
    let gadget = |atomic| {
        let fields = [
            Field::new("apiVersion", Schema::Text),
            Field::new("kind", Schema::Text),
            Field::new("metadata", Schema::Record(Link::Static(ObjectMeta::RECORD))),
            Field::new("sizes", Schema::Map(Link::Shared(Arc::new(MapSchema { values: Schema::Int64, atomic })))),
        ];
        Link::Shared(Arc::new(Record::new("Gadget", Link::Shared(fields.into()))))
    };
    let mut story = Story::custom(gadget(false), "example.com/v1", "Gadget");
    story.apply("one", "{sizes: {a: 1}}").apply("two", "{sizes: {b: 1}}").change_schema(gadget(true));
    story.clone().update("editor", "{sizes: {c: 1}}").is_owned(&["editor sizes"]);
    assert_eq!(contested(story.refusal("one", "{sizes: {a: 1}}")), [".sizes"]);
    story.apply("one", "{sizes: {a: 1, b: 1}}").is_owned(&["one sizes", "two sizes"]);
}
