use coracle_api::Shape;
use coracle_api::apps::v1::shape::Deployment;
use coracle_api::core::v1::shape::{Container, PodSpec};
use coracle_api::meta::v1::shape::ObjectMeta;
use coracle_api::policy::v1::shape::PodDisruptionBudgetSpec;
use coracle_merge::{json_patch, merge_patch, strategic_patch};
use coracle_object::schema::Link;
use coracle_object::{MAX_DEPTH, Map, Value, map};

use crate::story::{conformed, map, value};

#[test]
fn json_patches() {
    for (operations, expected) in [
        ("{op: add, path: /a/c, value: null}", Ok("{a: {b: 1, c: null}, l: [1, 2]}")),
        ("{op: add, path: /a/x~1~01, value: 2}", Ok("{a: {b: 1, x/~1: 2}, l: [1, 2]}")),
        ("{op: add, path: /l/-, value: 3}, {op: add, path: /l/0, value: 0}", Ok("{a: {b: 1}, l: [0, 1, 2, 3]}")),
        ("{op: add, path: /l/-1, value: 3}, {op: remove, path: /l/-3}", Ok("{a: {b: 1}, l: [2, 3]}")),
        (
            "{op: replace, path: /a/c, value: 2}, {op: replace, path: /l/1, value: 3}",
            Ok("{a: {b: 1, c: 2}, l: [1, 3]}"),
        ),
        ("{op: replace, path: '', value: {z: 1}}, {op: test, path: '', value: {z: 1}}", Ok("{z: 1}")),
        ("{op: move, from: /a, path: /l/1}", Ok("{l: [1, {b: 1}, 2]}")),
        ("{op: copy, from: /a, path: /a/c}, {op: remove, path: /a/b}", Ok("{a: {c: {b: 1}}, l: [1, 2]}")),
        ("{op: test, path: /absent, value: null}, {op: test, path: /l, value: [1, 2]}", Ok("{a: {b: 1}, l: [1, 2]}")),
        ("{op: test, path: /a/b, value: '1'}", Err(422)),
        ("{op: test, path: /absent/b, value: null}", Err(422)),
        ("{op: add, path: /l/3, value: 0}", Err(422)),
        ("{op: add, path: /a/b/c, value: 0}", Err(422)),
        ("{op: add, path: a, value: 0}", Err(422)),
        ("{op: replace, path: /l/2, value: 0}", Err(422)),
        ("{op: remove, path: /l/-3}", Err(422)),
        ("{op: remove, path: /absent}", Err(422)),
        ("{op: move, from: /a, path: /a/b}", Err(422)),
        ("{op: shuffle, path: /l}", Err(422)),
        ("{op: remove, path: 5}", Err(400)),
        ("remove", Err(400)),
    ] {
        let patched = json_patch(value("{a: {b: 1}, l: [1, 2]}"), &value(&format!("[{operations}]")));
        assert_eq!(patched.map_err(|status| status.code), expected.map(value), "{operations}");
    }
}

#[test]
fn a_json_patch_has_limits() {
    let patch = |operations: &str, times| {
        let operations = value(operations).as_list().unwrap().to_vec();
        json_patch(value("{a: {}}"), &std::iter::repeat_n(operations, times).flatten().collect())
    };
    assert!(patch("[{op: add, path: /b, value: 1}]", 10_000).is_ok());
    assert_eq!(patch("[{op: add, path: /b, value: 1}]", 10_001).unwrap_err().code, 413);

    let doubling = "[{op: copy, from: /a, path: /a/b}, {op: copy, from: /a, path: /a/c}]";
    assert!(patch(doubling, 50).unwrap_err().message.contains("limit of 3145728 bytes"));

    let sinking = "[{op: add, path: /b, value: {}}, {op: move, from: /a, path: /b/a}, {op: move, from: /b, path: /a}]";
    assert!(patch(sinking, MAX_DEPTH - 2).is_ok());
    assert!(patch(sinking, MAX_DEPTH - 1).unwrap_err().message.contains("limit of 200 levels"));
}

#[test]
fn raw_json_is_patched_inside_and_otherwise_left_as_spelled() {
    let raw = || Value::Raw(r#"{"z":1,"a":2}"#.into());
    let object = map! { "kept": raw(), "patched": raw() };
    let expected = r#"{"kept":{"z":1,"a":2},"patched":{"z":1}}"#;
    assert_eq!(format!("{:?}", merge_patch(&object, &map("{patched: {a: null}}"))), expected);
    assert_eq!(json_patch(object.into(), &value("[{op: remove, path: /patched/a}]")).unwrap().to_string(), expected);
}

#[test]
fn merge_patches() {
    for (object, patch, expected) in [
        ("{a: 1, b: {c: 1, d: 1}}", "{a: null, b: {c: 2}, z: null}", "{b: {c: 2, d: 1}}"),
        ("{a: [1, 2]}", "{a: [3, null]}", "{a: [3, null]}"),
        ("{a: 1}", "{a: {b: null}, c: [{d: null}]}", "{a: {}, c: [{}]}"),
        ("{a: {b: 1}}", "{a: 2}", "{a: 2}"),
    ] {
        assert_eq!(merge_patch(&map(object), &map(patch)), map(expected), "{patch}");
    }
}

#[track_caller]
fn check_strategic<S: Shape>(object: &str, cases: &[(&str, Result<&str, u16>)]) {
    let object = conformed(map(object), &Link::Static(S::RECORD));
    for (patch, expected) in cases {
        let patched = strategic_patch(&object, &map(patch), S::RECORD);
        assert_eq!(patched.map_err(|status| status.code), expected.map(map), "{patch}");
    }
}

#[test]
fn strategic_patches_of_maps() {
    check_strategic::<ObjectMeta>(
        "{labels: {a: '1', b: '1'}}",
        &[
            ("{labels: {a: null, c: '2'}}", Ok("{labels: {b: '1', c: '2'}}")),
            ("{labels: {$patch: replace, c: '2'}}", Ok("{labels: {c: '2'}}")),
            ("{labels: {$patch: delete}}", Ok("{labels: {}}")),
            ("{labels: null, annotations: {a: null, b: '2'}}", Ok("{annotations: {b: '2'}}")),
            ("{labels: null, annotations: {$patch: replace, b: '2'}}", Ok("{}")),
            ("{labels: {$retainKeys: [a, c], c: '2'}}", Ok("{labels: {a: '1', c: '2'}}")),
            ("{labels: {$retainKeys: [a], c: '2'}}", Err(400)),
            ("{labels: {$retainKeys: a}}", Err(400)),
            ("{labels: {$patch: merge}}", Err(500)),
        ],
    );
    check_strategic::<PodDisruptionBudgetSpec>(
        "{selector: {matchLabels: {a: b}}}",
        &[("{selector: {matchLabels: {c: d}}}", Ok("{selector: {matchLabels: {c: d}}}"))],
    );
}

#[test]
fn a_directive_acts_on_a_struct_that_only_json_shows() {
    let patch = "{spec: {strategy: {$retainKeys: [type], type: Recreate}}}";
    check_strategic::<Deployment>("{}", &[(patch, Ok("{spec: {strategy: {type: Recreate}}}"))]);
}

#[test]
fn strategic_patches_of_lists_of_scalars() {
    check_strategic::<ObjectMeta>(
        "{finalizers: [a, b, c]}",
        &[
            ("{finalizers: [d, b, d]}", Ok("{finalizers: [d, a, b, c]}")),
            ("{$deleteFromPrimitiveList/finalizers: [b, z]}", Ok("{finalizers: [a, c]}")),
            ("{$setElementOrder/finalizers: [c, a]}", Ok("{finalizers: [b, c, a]}")),
            (
                "{$setElementOrder/finalizers: [c, d], $deleteFromPrimitiveList/finalizers: [a], finalizers: [d]}",
                Ok("{finalizers: [b, c, d]}"),
            ),
            ("{finalizers: [1]}", Err(500)),
            ("{$deleteFromPrimitiveList: [a]}", Err(400)),
            ("{$setElementOrder: [a]}", Err(400)),
        ],
    );
    check_strategic::<Container>("{args: [a, b]}", &[("{args: [c]}", Ok("{args: [c]}"))]);
}

#[test]
fn strategic_patches_of_lists_with_keys() {
    check_strategic::<Container>(
        "{env: [{name: a}, {name: b, value: '1'}, {name: c}]}",
        &[
            ("{env: [{name: d}]}", Ok("{env: [{name: d}, {name: a}, {name: b, value: '1'}, {name: c}]}")),
            ("{env: [{name: c}, {name: b, value: null}]}", Ok("{env: [{name: a}, {name: c}, {name: b}]}")),
            ("{env: [{name: b, $patch: delete}]}", Ok("{env: [{name: a}, {name: c}]}")),
            ("{env: [{$patch: replace}, {name: d}]}", Ok("{env: [{name: d}]}")),
            (
                "{$setElementOrder/env: [{name: a}, {name: d}], env: [{name: d}]}",
                Ok("{env: [{name: a}, {name: d}, {name: b, value: '1'}, {name: c}]}"),
            ),
            (
                "{$setElementOrder/env: [{name: a}, {name: d}], env: [{name: d}, {name: b, $patch: delete}]}",
                Ok("{env: [{name: a}, {name: c}, {name: d}]}"),
            ),
            ("{$setElementOrder/env: [{name: a}, {name: c}], env: [{name: c}, {name: a}]}", Err(500)),
            ("{env: [{value: '1'}]}", Err(500)),
            ("{env: [a]}", Err(500)),
        ],
    );
    check_strategic::<PodSpec>(
        "{volumes: [{name: a, emptyDir: {}}]}",
        &[(
            "{volumes: [{name: a, $retainKeys: [name, secret], secret: {secretName: s}}]}",
            Ok("{volumes: [{name: a, secret: {secretName: s}}]}"),
        )],
    );
}

#[test]
fn a_strategic_patch_names_one_item_only_so_often() {
    let object = map("{env: [{name: a}]}");
    let patch = |times| -> Map {
        map! { "env": vec![value("{name: a}"); times] }
    };
    assert_eq!(strategic_patch(&object, &patch(32), Container::RECORD), Ok(object.clone()));
    assert_eq!(strategic_patch(&object, &patch(33), Container::RECORD).unwrap_err().code, 422);
}
