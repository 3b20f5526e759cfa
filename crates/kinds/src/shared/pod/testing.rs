//! Pods for tests, each written as what sets it apart from the simplest one.

use crate::core::pod::Pods;
use crate::testing::{Outcome, Trial, merged};

const CONTAINER: &str = "name: a, image: 'b:1'";

pub(crate) fn with_spec(fields: &str) -> String {
    format!("spec: {}", merged(&format!("containers: [{{{CONTAINER}}}]"), fields))
}

pub(crate) fn with_container(fields: &str) -> String {
    with_spec(&format!("containers: [{}]", merged(CONTAINER, fields)))
}

pub(super) fn annotated(annotations: &str, spec: &str) -> String {
    format!("metadata: {{annotations: {{{annotations}}}}}\n{}", with_spec(spec))
}

pub(super) fn create(pod: &str) -> Outcome {
    Trial::of(Pods).create(pod)
}

/// Checks the problems of each case, which `pod` makes a pod of. In a path, `_` stands for `place`.
#[track_caller]
pub(super) fn judges(place: &str, pod: impl Fn(&str) -> String, cases: &[(&str, &[&str])]) {
    for (fields, problems) in cases {
        let mut problems: Vec<_> = problems.iter().map(|problem| problem.replace('_', place)).collect();
        problems.sort();
        assert_eq!(create(&pod(fields)).problems, problems, "for {fields}");
    }
}

#[track_caller]
pub(super) fn judges_specs(cases: &[(&str, &[&str])]) {
    judges("spec", with_spec, cases);
}

#[track_caller]
pub(super) fn judges_containers(cases: &[(&str, &[&str])]) {
    judges("spec.containers[0]", with_container, cases);
}

#[track_caller]
pub(super) fn judges_volumes(cases: &[(&str, &[&str])]) {
    judges(
        "spec.volumes[0]",
        |fields| with_spec(&format!("serviceAccountName: s, volumes: [{}]", merged("name: v", fields))),
        cases,
    );
}

/// The paths that a valid pod is warned about.
#[track_caller]
pub(super) fn warned_paths(pod: &str) -> Vec<String> {
    let Outcome { problems, warnings, .. } = create(pod);
    assert_eq!(problems, [""; 0], "for {pod}");
    warnings.iter().map(|warning| warning.split(": ").next().unwrap().to_owned()).collect()
}
