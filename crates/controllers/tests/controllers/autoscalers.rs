use std::sync::{Arc, Mutex};

use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_api::apps::v1::shape::{Deployment, StatefulSet};
use coracle_api::autoscaling::v2::shape::HorizontalPodAutoscaler as Autoscaler;
use coracle_api::core::v1::shape::Pod;
use coracle_control::testing::World;
use coracle_control::{Action, Name};
use coracle_controllers::{MetricsApis, autoscalers};
use coracle_object::{Oddities, Value, map, yaml};
use coracle_policy::User;
use coracle_registry::CallError;
use futures_util::future::BoxFuture;
use itertools::Itertools;

use crate::widgets::{WIDGETS, create_widget};
use crate::{cluster, events, run_pods, workload};

/// Answers each path that holds a phrase with a list of items, and refuses the rest.
#[derive(Default)]
struct Servers {
    answers: Mutex<Vec<(&'static str, String)>>,
    asked: Mutex<Vec<String>>,
}

impl Servers {
    fn answer(&self, phrase: &'static str, items: &str) {
        self.answers.lock().unwrap().insert(0, (phrase, format!("items: [{items}]")));
    }
}

impl MetricsApis for Servers {
    fn is_available(&self, _: &str) -> bool {
        true
    }

    fn get<'a>(&'a self, user: &'a User, path: &'a str) -> BoxFuture<'a, Result<Value, CallError>> {
        assert_eq!(user.name, "system:serviceaccount:kube-system:horizontal-pod-autoscaler");
        self.asked.lock().unwrap().push(path.into());
        let answer = self.answers.lock().unwrap().iter().find(|(phrase, _)| path.contains(phrase)).cloned();
        let answer = answer.map(|(_, list)| yaml::parse(list.as_bytes(), &mut Oddities::default()).unwrap());
        Box::pin(async { answer.ok_or(CallError("it is down".into())) })
    }
}

/// It has a StatefulSet of two ready pods, `web-0` and `web-1`, that request 100m of CPU each.
async fn world() -> (World, Arc<Servers>) {
    let (world, servers) = (cluster().await, Arc::new(Servers::default()));
    let set = workload("replicas: 2").replace("image: one", "image: one, resources: {requests: {cpu: 100m}}");
    world.create::<StatefulSet>(&set).await;
    run_pods(&world).await;
    for name in ["web-0", "web-1"] {
        let now = world.registry.clock().now();
        world.edit_status::<Pod>(name, |pod| pod.status().start_time().set(now)).await;
    }
    world.start(autoscalers(&world.registry, servers.clone())).await;
    (world, servers)
}

async fn autoscale(world: &World, name: &str, kind: &str, metrics: &str) {
    let group = if kind == "Widget" { "example.com" } else { "apps" };
    let spec = format!(
        "scaleTargetRef: {{apiVersion: {group}/v1, kind: {kind}, name: web}}, maxReplicas: 9, metrics: [{metrics}]"
    );
    world.create::<Autoscaler>(&format!("{{metadata: {{name: {name}}}, spec: {{{spec}}}}}")).await;
}

fn size(world: &World) -> i32 {
    world.get::<StatefulSet>("web").unwrap().view().spec().replicas().unwrap()
}

fn reasons(world: &World, name: &str) -> String {
    world
        .get::<Autoscaler>(name)
        .unwrap()
        .view()
        .status()
        .conditions()
        .iter()
        .map(|condition| condition.reason())
        .join(" ")
}

const QUEUE: &str =
    "{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: 10}}}";

#[tokio::test]
async fn every_source_is_asked_at_its_own_path_and_reported_in_its_own_form() {
    let usage = |pod| format!("{{metadata: {{name: {pod}}}, containers: [{{name: c, usage: {{cpu: 75m}}}}]}}");
    let (usage, rates) = (
        ["web-0", "web-1"].map(usage).join(","),
        "{describedObject: {name: web-0}, value: 2}, {describedObject: {name: web-1}, value: 4000m}",
    );
    let series = "metric: {name: 'a b', selector: {matchLabels: {c: d}}}";
    for (type_, source, path, items, current) in [
        (
            "Resource",
            "name: cpu, target: {type: Utilization, averageUtilization: 50}".to_owned(),
            "metrics.k8s.io/v1beta1/namespaces/default/pods?labelSelector=app%3Dweb",
            &*usage,
            "{averageUtilization: 75, averageValue: 75m}",
        ),
        (
            "ContainerResource",
            "name: cpu, container: c, target: {type: AverageValue, averageValue: 50m}".into(),
            "metrics.k8s.io/v1beta1/namespaces/default/pods?labelSelector=app%3Dweb",
            &usage,
            "{averageValue: 75m}",
        ),
        (
            "Pods",
            format!("{series}, target: {{type: AverageValue, averageValue: 2}}"),
            "custom.metrics.k8s.io/v1beta2/namespaces/default/pods/*/a%20b?labelSelector=app%3Dweb&metricLabelSelector=c%3Dd",
            rates,
            "{averageValue: '3'}",
        ),
        (
            "Object",
            format!(
                "{series}, describedObject: {{apiVersion: batch/v1, kind: Job, name: j}}, target: {{type: Value, value: 2}}"
            ),
            "custom.metrics.k8s.io/v1beta2/namespaces/default/jobs.batch/j/a%20b?metricLabelSelector=c%3Dd",
            "{value: '3'}",
            "{value: '3'}",
        ),
        (
            "External",
            format!("{series}, target: {{type: AverageValue, averageValue: 2}}"),
            "external.metrics.k8s.io/v1beta1/namespaces/default/a%20b?labelSelector=c%3Dd",
            rates,
            "{averageValue: '3'}",
        ),
    ] {
        let (world, servers) = world().await;
        let field = type_[..1].to_lowercase() + &type_[1..];
        servers.answer(path, items);
        autoscale(&world, "a", "StatefulSet", &format!("{{type: {type_}, {field}: {{{source}}}}}")).await;
        assert_eq!(*servers.asked.lock().unwrap(), [format!("/apis/{path}")]);
        assert_eq!(
            (size(&world), &*reasons(&world, "a")),
            (3, "SucceededRescale ValidMetricFound DesiredWithinRange"),
            "{type_}"
        );
        let autoscaler = world.get::<Autoscaler>("a").unwrap();
        let told = autoscaler.view().status().current_metrics().first().unwrap().as_map().get(&field).unwrap();
        assert_eq!(told.get("current"), yaml::parse(current.as_bytes(), &mut Oddities::default()).ok().as_ref());
    }
}

#[tokio::test]
async fn it_grows_step_by_step_and_shrinks_after_five_minutes() {
    let (world, servers) = world().await;
    servers.answer("queue", "{value: 500}");
    autoscale(&world, "a", "StatefulSet", QUEUE).await;
    assert_eq!((size(&world), &*reasons(&world, "a")), (4, "SucceededRescale ValidMetricFound ScaleUpLimit"));
    world.advance(45).await;
    assert_eq!((size(&world), &*reasons(&world, "a")), (9, "ReadyForNewScale ValidMetricFound TooManyReplicas"));
    let settled = world.get::<Autoscaler>("a");
    world.advance(15).await;
    assert_eq!(world.get("a"), settled);

    servers.answer("queue", "{value: 0}");
    world.advance(285).await;
    assert_eq!((size(&world), &*reasons(&world, "a")), (9, "ScaleDownStabilized ValidMetricFound TooManyReplicas"));
    world.advance(15).await;
    assert_eq!((size(&world), &*reasons(&world, "a")), (1, "SucceededRescale ValidMetricFound TooFewReplicas"));
    assert_eq!(events(&world, "SuccessfulRescale").iter().map(|message| &message[10..11]).join(" "), "4 8 9 1");
}

#[tokio::test]
async fn a_metric_that_fails_lets_the_others_grow_the_target_but_not_shrink_it() {
    let (world, servers) = world().await;
    servers.answer("queue", "{value: 40}");
    autoscale(&world, "a", "StatefulSet", &format!("{QUEUE}, {}", QUEUE.replace("queue", "other"))).await;
    servers.answer("queue", "{value: 0}");
    world.advance(600).await;
    assert_eq!(
        (size(&world), &*reasons(&world, "a")),
        (4, "SucceededGetScale FailedGetExternalMetric DesiredWithinRange")
    );
    assert_eq!(events(&world, "FailedGetExternalMetric"), ["failed to get external metric other: it is down"]);
    let autoscaler = world.get::<Autoscaler>("a").unwrap();
    let shown = autoscaler.view().status().current_metrics().iter().map(|metric| {
        metric.external().and_then(|external| external.current().average_value().map(|value| value.to_string()))
    });
    assert_eq!(shown.collect_vec(), [Some("0".to_owned()), None]);
}

#[tokio::test]
async fn it_leaves_alone_a_target_that_is_missing_empty_or_shared() {
    let (world, servers) = world().await;
    servers.answer("queue", "{value: 20}");
    autoscale(&world, "a", "StatefulSet", QUEUE).await;
    autoscale(&world, "b", "Deployment", QUEUE).await;
    assert_eq!(reasons(&world, "b"), "FailedGetScale");
    world.create::<Deployment>(&workload("replicas: 0")).await;
    world.advance(15).await;
    assert_eq!(reasons(&world, "b"), "SucceededGetScale ScalingDisabled");
    servers.answer("queue", "{value: 40}");
    world.advance(15).await;
    assert_eq!((size(&world), &*reasons(&world, "a")), (2, "SucceededGetScale AmbiguousSelector DesiredWithinRange"));
    world.delete::<Autoscaler>("b", "{}").await;
    world.advance(15).await;
    assert_eq!(size(&world), 4);
}

#[tokio::test]
async fn a_custom_kind_is_scaled_once_its_scale_has_a_selector() {
    let (world, servers) = world().await;
    servers.answer("queue", "{value: 30}");
    world.start(coracle_controllers::definitions(&world.registry)).await;
    let definition = WIDGETS.replace("scale: {", "scale: {labelSelectorPath: .spec.selector, ");
    world.create::<CustomResourceDefinition>(&definition).await;
    let (kind, _) = create_widget(&world, "web", 1).await.unwrap();
    autoscale(&world, "a", "Widget", QUEUE).await;
    assert_eq!(reasons(&world, "a"), "SucceededGetScale InvalidSelector");
    let patch = map! { "spec": map! { "selector": "app=widget" } };
    world.perform(Action::Patch { kind, name: Name::new("default", "web"), patch }).await.unwrap();
    world.advance(30).await;
    assert_eq!(*world.get::<Autoscaler>("a").unwrap().view().status().current_replicas(), 3);
}
