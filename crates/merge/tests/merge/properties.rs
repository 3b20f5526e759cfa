use coracle_api::core::v1::shape::Pod;
use coracle_merge::{has_readable_owners, json_patch};
use coracle_object::{Value, map};
use fastrand::Rng;

use crate::story::Story;

/// Some of `names`, in any order, each as `show` has it.
fn some(names: &[&str], random: &mut Rng, show: impl Fn(&str, &mut Rng) -> String) -> String {
    let mut names = names.to_vec();
    random.shuffle(&mut names);
    names.truncate(random.usize(1..=names.len()));
    names.into_iter().map(|name| show(name, random)).collect::<Vec<_>>().join(", ")
}

fn any_pod(random: &mut Rng) -> String {
    let entry = |name: &str, random: &mut Rng| format!("{name}: v{}", random.u8(..2));
    let containers = some(&["a", "b", "c"], random, |name, random| {
        let env = some(&["d", "e"], random, |name, random| format!("{{name: {name}, {}}}", entry("value", random)));
        format!("{{name: {name}, env: [{env}], {}}}", some(&["image", "workingDir"], random, entry))
    });
    let (labels, selector) = (some(&["a", "b", "c"], random, entry), some(&["a", "b"], random, entry));
    let finalizers = some(&["a", "b", "c"], random, |name, _| name.to_owned());
    format!(
        "{{metadata: {{labels: {{{labels}}}, finalizers: [{finalizers}]}}, \
         spec: {{containers: [{containers}], nodeSelector: {{{selector}}}}}}}"
    )
}

#[test]
fn what_was_applied_can_be_applied_again_to_no_effect() {
    let mut random = Rng::with_seed(1);
    for _ in 0..30 {
        let mut pod = Story::of::<Pod>();
        for _ in 0..6 {
            let (manager, config) = (random.choice(["one", "two", "three"]).unwrap(), any_pod(&mut random));
            if random.u8(..3) == 0 {
                pod.update("editor", &any_pod(&mut random));
            }
            let before = pod.force(manager, &config).object.clone().unwrap();
            assert!(has_readable_owners(&before));
            assert_eq!(pod.apply(manager, &config).object.as_ref(), Some(&before), "{config}");
        }
    }
}

#[test]
fn nothing_is_left_once_every_applier_has_let_go() {
    let mut random = Rng::with_seed(2);
    for _ in 0..50 {
        let (mut pod, mut managers) = (Story::of::<Pod>(), ["one", "two", "three"]);
        for _ in 0..5 {
            pod.force(random.choice(managers).unwrap(), &any_pod(&mut random));
        }
        random.shuffle(&mut managers);
        for manager in managers {
            pod.apply(manager, "{}");
        }
        pod.has("metadata", "{name: a}").has("spec", "null");
    }
}

#[test]
fn a_json_patch_edits_a_long_list_as_a_vector_would() {
    let mut random = Rng::with_seed(3);
    let mut model: Vec<Value> = (0..5000).map(Value::from).collect();
    let (document, mut operations) = (map! { "l": model.clone() }, Vec::new());
    for _ in 0..2000 {
        let (from, to) = (random.usize(..model.len()), random.usize(..model.len()));
        let op = random.choice(["move", "copy", "remove"]).unwrap();
        let item = if op == "copy" { model[from].clone() } else { model.remove(from) };
        let path = if op == "remove" { from } else { to };
        if op != "remove" {
            model.insert(to, item);
        }
        operations.push(map! { "op": op, "from": format!("/l/{from}"), "path": format!("/l/{path}") });
    }
    assert_eq!(json_patch(document.into(), &operations.into_iter().collect()), Ok(map! { "l": model }.into()));
}
