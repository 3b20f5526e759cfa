//! What to warn of when an object is written.

use coracle_api::AnyObject;
use coracle_api::apps::v1::Deployment;
use coracle_api::batch::v1::{CronJob, Job};
use coracle_api::core::v1::{Pod, PodTemplate, PodTemplateSpec, ReplicationController};
use coracle_api::meta::v1::ObjectMeta;
use coracle_object::Map;

use super::{MOST_FLAWS, PREFIX, Script, settings};

pub(crate) fn review(kind: &str, object: &Map) -> Vec<String> {
    let metadata = AnyObject::of(object).metadata();
    let script = match kind {
        "Node" => return of_node(metadata),
        "Namespace" => Script::of_namespace(metadata),
        "Pod" => Script::of_pod(metadata, Pod::of(object).spec()),
        _ => template_of(kind, object).and_then(|template| Script::of_pod(template.metadata(), template.spec())),
    };
    let mut flaws = script.map(|script| script.flaws.clone()).unwrap_or_default();
    if let Some((key, _)) = settings(metadata).next().filter(|_| !matches!(kind, "Namespace" | "Pod")) {
        flaws.push(format!(
            "the annotation {PREFIX}{key} does nothing on a {kind}: put it on a pod, a pod template or a Namespace"
        ));
    }
    flaws
}

fn template_of<'a>(kind: &str, object: &'a Map) -> Option<PodTemplateSpec<'a>> {
    use coracle_api::apps::v1::{DaemonSet, ReplicaSet, StatefulSet};
    match kind {
        "CronJob" => Some(CronJob::of(object).spec().job_template().spec().template()),
        "DaemonSet" => Some(DaemonSet::of(object).spec().template()),
        "Deployment" => Some(Deployment::of(object).spec().template()),
        "Job" => Some(Job::of(object).spec().template()),
        "PodTemplate" => Some(PodTemplate::of(object).template()),
        "ReplicaSet" => Some(ReplicaSet::of(object).spec().template()),
        "ReplicationController" => *ReplicationController::of(object).spec().template(),
        "StatefulSet" => Some(StatefulSet::of(object).spec().template()),
        _ => None,
    }
}

fn of_node(metadata: ObjectMeta<'_>) -> Vec<String> {
    let flaw = |(key, value)| {
        let why = match (key, value) {
            ("node" | "down" | "numbered", "true" | "false") => return None,
            ("node" | "down" | "numbered", _) => "it must be true or false",
            _ => "a Node takes only node and down",
        };
        Some(format!("the annotation {PREFIX}{key} is ignored: {why}"))
    };
    settings(metadata).filter_map(flaw).take(MOST_FLAWS).collect()
}

#[cfg(test)]
mod tests {
    use coracle_object::{Oddities, yaml};

    #[test]
    fn a_flaw_is_found_wherever_an_annotation_can_go() {
        let marked = |key: &str| format!("metadata: {{annotations: {{coracle.sim/{key}: 'true', other/x: y}}}}");
        let pod = |key| format!("{}, spec: {{containers: [{{name: app}}]}}", marked(key));
        for (kind, object, expected) in [
            ("Pod", pod("ready.app"), None),
            ("Pod", pod("ready.ap"), Some("none of that name")),
            ("Namespace", marked("ready.any"), None),
            ("Namespace", marked("cpu"), Some("cpu of the namespace is ignored")),
            ("Node", marked("down"), None),
            ("Node", marked("ready"), Some("takes only")),
            ("Deployment", marked("ready"), Some("does nothing on a Deployment")),
            ("Job", format!("spec: {{template: {{{}}}}}", pod("run-for")), Some("a duration")),
        ] {
            let object = yaml::parse(format!("{{{object}}}").as_bytes(), &mut Oddities::default()).unwrap();
            let flaws = super::review(kind, object.as_map().unwrap());
            assert_eq!(flaws.len(), usize::from(expected.is_some()), "{kind} {flaws:?}");
            assert!(flaws.iter().zip(expected).all(|(flaw, expected)| flaw.contains(expected)), "{flaws:?}");
        }
    }
}
