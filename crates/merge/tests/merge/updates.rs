use coracle_api::apps::v1::shape::Deployment;
use coracle_api::core::v1::shape::{ConfigMap, LimitRange, Pod, Service, ServiceAccount};
use coracle_api::rbac::v1::shape::Role;
use coracle_merge::{Scope, has_readable_owners, same_owners};
use coracle_object::Value;

use crate::story::{Story, map};

#[test]
fn a_create_owns_what_its_json_adds_to_a_blank_object() {
    let spec =
        "spec: {containers: [{name: a, ports: [{containerPort: 443}, {containerPort: 80}]}], securityContext: {}}";
    let mut pod = Story::of::<Pod>();
    pod.update("one", &format!("{{metadata: {{uid: u, generateName: g, finalizers: [a<b]}}, {spec}}}"));
    let printed = concat!(
        r#"{"f:metadata":{"f:finalizers":{".":{},"v:\"a\\u003cb\"":{}},"f:generateName":{}},"f:spec":{"f:containers":"#,
        r#"{"k:{\"name\":\"a\"}":{".":{},"f:name":{},"f:ports":{".":{},"#,
        r#""k:{\"containerPort\":80,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}},"#,
        r#""k:{\"containerPort\":443,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{}}},"#,
        r#""f:resources":{}}},"f:securityContext":{}}}"#,
    );
    assert_eq!(pod.entries("fieldsV1"), [printed]);
    assert_eq!([pod.entries("operation"), pod.entries("apiVersion")], [["Update"], ["v1"]]);
}

#[test]
fn an_empty_list_is_owned_only_where_json_prints_null_without_it() {
    Story::of::<Role>().update("one", "{rules: [], metadata: {finalizers: []}}").is_owned(&["one rules"]);
    Story::of::<LimitRange>().update("one", "spec: {limits: []}").is_owned(&["one spec{limits}"]);
    Story::of::<Role>().update("one", "{}").is_owned(&[]);
}

#[test]
fn an_update_takes_what_it_changes_and_frees_what_it_removes() {
    let mut story = Story::of::<ConfigMap>();
    story.update("one", "{data: {a: '1', b: '1', c: '1'}}").update("", "{data: {a: '1', b: '2', c: null}}");
    story.is_owned(&["one data{. a}", "unknown data{b}"]);
    story.update("one", "{data: {b: '3'}}").is_owned(&["one data{. a b}"]);
    story.update("two", "{data: null}").is_owned(&[]);
}

#[test]
fn only_a_write_that_takes_something_moves_the_time() {
    let mut story = Story::of::<ConfigMap>();
    story.update("one", "{data: {a: '1', b: '1'}}").update("one", "{data: {b: null}}");
    assert_eq!(story.entries("time"), ["1970-01-01T00:00:01Z"]);
    let before = story.object.clone().unwrap();
    story.update("one", "{data: {a: '2'}}");
    assert_eq!(story.entries("time"), ["1970-01-01T00:00:03Z"]);
    assert!(same_owners(&before, story.object.as_ref().unwrap()));
    assert!(!same_owners(&before, story.update("one", "{data: {c: '1'}}").object.as_ref().unwrap()));
}

#[test]
fn a_quantity_is_compared_as_it_is_spelled() {
    let mut pod = Story::of::<Pod>();
    pod.update("one", "{spec: {overhead: {memory: 1Ki}}}").update("two", "{spec: {overhead: {memory: '1024'}}}");
    pod.is_owned(&["one spec{overhead}", "two spec{overhead{memory}}"]);
}

#[test]
fn a_writer_owns_nothing_outside_its_scope() {
    let mut pod = Story::of::<Pod>();
    pod.through("", Scope::Except(&["status"])).update("one", "{spec: {containers: [{name: a}]}, status: {phase: a}}");
    pod.through("status", Scope::Except(&["spec"]));
    pod.update("kubelet", "{spec: {nodeName: a}, status: {conditions: [{type: Ready}]}}");
    pod.is_owned(&[
        "one spec{containers{[name:a]{. name resources}}}",
        "kubelet status{conditions{. [type:Ready]{. lastProbeTime lastTransitionTime status type}}}",
    ]);
    assert_eq!(pod.entries("subresource"), ["-", "status"]);
}

#[test]
fn items_with_one_key_are_owned_together() {
    let mut service = Story::of::<Service>();
    service.update("one", "{spec: {ports: [{port: 1, name: a}]}}");
    service.update("two", "{spec: {ports: [{port: 1, name: a}, {port: 1, name: b}]}}");
    service.is_owned(&["one spec{ports}", "two spec{ports{[port:1 protocol:TCP]}}"]);
}

#[test]
fn an_item_without_a_key_leaves_the_object_unowned() {
    let mut account = Story::of::<ServiceAccount>();
    account.update("one", "{secrets: [{name: a}]}").update("one", "{secrets: [{}]}").is_owned(&[]);
}

fn sending(fields: &str) -> String {
    let entry =
        format!("{{manager: sent, operation: Apply, apiVersion: v1, fieldsType: FieldsV1, fieldsV1: {fields}}}");
    format!("{{metadata: {{managedFields: [{entry}]}}, data: {{b: '1'}}}}")
}

#[test]
fn a_client_may_rewrite_the_entries_but_not_through_a_subresource() {
    let mut story = Story::of::<ConfigMap>();
    story.update("one", "{data: {a: '1'}}");
    let sent = sending("{'f:data': {'f:a': {}, 'f:b': {}, 'i:3': {}, 'x:later': 1}}");
    story.clone().update("two", &sent).is_owned(&["sent data{a i:3}", "two data{b}"]);
    story.through("status", Scope::ALL).update("two", &sent).is_owned(&["one data{. a}", "two data{b}"]);
}

#[test]
fn entries_that_cannot_be_read_are_ignored() {
    for fields in ["{data: {}}", "{'f:data': 1}", "{'k:[]': {}}", "{'v:{': {}}", "{'i:x': {}}", "{é: {}}", "[]"] {
        assert!(!has_readable_owners(&map(&sending(fields))), "{fields}");
        let mut story = Story::of::<ConfigMap>();
        story.update("one", "{data: {a: '1'}}").update("two", &sending(fields));
        assert!(has_readable_owners(story.is_owned(&["one data{. a}", "two data{b}"]).object.as_ref().unwrap()));
    }
}

#[test]
fn cleared_entries_stay_cleared() {
    for reset in ["[]", "[{}]"] {
        let mut story = Story::of::<ConfigMap>();
        story.update("one", "{data: {a: '1'}}").update("two", "{metadata: {managedFields: null}}");
        story.is_owned(&["one data{. a}"]).update("two", &format!("{{metadata: {{managedFields: {reset}}}}}"));
        story.update("two", "{data: {b: '1'}}").has("metadata", "{name: a}");
    }
}

#[test]
fn an_entry_that_a_write_leaves_alone_is_not_printed_again() {
    let fields = |story: &Story| match story.at("metadata.managedFields").as_list().unwrap()[0].get("fieldsV1") {
        Some(Value::Raw(text)) => Some(text.as_ptr()),
        _ => None,
    };
    let mut story = Story::of::<ConfigMap>();
    let before = story.update("one", "{data: {a: '1'}}").clone();
    story.update("one", "{data: {a: '2'}}").update("two", "{data: {b: '1'}}");
    assert_eq!(fields(&story).unwrap(), fields(&before).unwrap());
}

#[test]
fn the_oldest_of_more_than_ten_updaters_are_folded_into_one() {
    let mut story = Story::of::<ConfigMap>();
    story.apply("applier", "{data: {a: '1'}}");
    for n in 1..=12 {
        story.update(&format!("m{n}"), &format!("{{data: {{k{n}: '1'}}}}"));
    }
    assert_eq!(story.owners()[..3], ["applier data{a}", "ancient-changes data{k1 k2 k3}", "m4 data{k4}"]);
    assert_eq!((story.owners().len(), story.entries("time")[1].as_str()), (11, "1970-01-01T00:00:04Z"));
}

#[test]
fn scaling_takes_a_count_that_is_owned_and_leaves_one_that_is_not() {
    let mut story = Story::of::<Deployment>();
    story.update("one", "{spec: {replicas: 1, paused: true}}").through("scale", Scope::ALL);
    story.update("scaler", "{spec: {replicas: 2}}").is_owned(&["scaler spec{replicas}", "one spec{paused}"]);
    assert_eq!([story.entries("time")[0].clone(), story.entries("apiVersion")[0].clone()], ["-", "apps/v1"]);
    story.update("scaler", "{spec: {replicas: 0}}").is_owned(&["one spec{paused}"]);
    story.update("scaler", "{spec: {replicas: 3}}").is_owned(&["one spec{paused}"]);
}
