//! Admission webhooks, with a function in the place of the network.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_api::admissionregistration::v1::shape::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use coracle_api::apiextensions::v1::shape::CustomResourceDefinition;
use coracle_api::apps::v1::shape::Deployment;
use coracle_api::autoscaling::v2::shape::HorizontalPodAutoscaler;
use coracle_api::core::v1::shape::{ConfigMap, Namespace, Pod, ResourceQuota, Service, ServiceAccount};
use coracle_api::discovery::v1::shape::EndpointSlice;
use coracle_api::{Draft, Shape};
use coracle_object::{Map, Oddities, Value, json, map, yaml};
use coracle_registry::{CallError, Outward, Patch, Peer, Request, ServiceAddresses, ServicePort, Settings};
use coracle_store::{Memory, Store};
use parking_lot::Mutex;

use crate::{Api, DEPLOYMENT, POD, code};

/// Answers by path, and keeps each path and request.
#[derive(Debug, Default)]
pub(crate) struct Hooks {
    answers: Mutex<Vec<(String, Value)>>,
    asked: Mutex<Vec<(String, Value)>>,
}

pub(crate) fn parsed(text: &str) -> Value {
    yaml::parse(text.as_bytes(), &mut Oddities::default()).unwrap()
}

fn at(value: &Value, path: &str) -> Value {
    path.split('.').try_fold(value, |value, key| value.get(key)).cloned().unwrap_or(Value::Null)
}

fn patching(operations: &str) -> String {
    format!("allowed: true, patchType: JSONPatch, patch: '{}'", STANDARD.encode(json::to_vec(&parsed(operations))))
}

#[async_trait]
impl Outward for Hooks {
    async fn post(&self, _: &Peer, path: &str, body: Vec<u8>) -> Result<Vec<u8>, CallError> {
        let (name, review) = (path[1..].split('?').next().unwrap(), json::parse(&body).unwrap());
        self.asked.lock().push((name.into(), at(&review, "request")));
        let answer = self.answers.lock().iter().rfind(|(known, _)| known == name).unwrap().1.clone();
        let mut response = answer.into_map().unwrap();
        if response.contains_key("dead") {
            return Err(CallError("connection refused".into()));
        } else if response.contains_key("hangs") {
            std::future::pending::<()>().await;
        } else if !response.contains_key("uid") {
            response.insert("uid", at(&review, "request.uid"));
        }
        let reply = map! { "apiVersion": at(&review, "apiVersion"), "kind": "AdmissionReview", "response": response };
        Ok(json::to_vec(&reply.into()))
    }
}

impl Hooks {
    pub(crate) async fn start() -> (Api, Arc<Self>) {
        let hooks = Arc::new(Self::default());
        let api =
            Api::over(Store::open(Memory).unwrap(), Settings { outward: hooks.clone(), ..Settings::default() }).await;
        api.create::<ServiceAccount>("metadata: {name: default}").await.unwrap();
        (api, hooks)
    }

    /// `rule` and `rest` replace fields of a rule, and of a webhook, for every write to a ConfigMap.
    pub(crate) async fn add<S: Shape>(&self, api: &Api, name: &str, rule: &str, rest: &str, answer: &str) {
        let over = |base: &str, changes: &str| {
            let [base, changes] = [base, changes].map(|text| parsed(&format!("{{{text}}}")).into_map().unwrap());
            Value::from(coracle_merge::merge_patch(&base, &changes))
        };
        let rule = over("operations: ['*'], apiGroups: ['*'], apiVersions: ['*'], resources: [configmaps]", rule);
        let base = format!(
            "name: {name}.example.com, clientConfig: {{url: 'https://hook/{name}'}}, sideEffects: None, \
             admissionReviewVersions: [v1], rules: [{rule}]"
        );
        api.create::<S>(&format!("{{metadata: {{name: {name}}}, webhooks: [{}]}}", over(&base, rest))).await.unwrap();
        self.answer(name, answer);
    }

    fn answer(&self, name: &str, answer: &str) {
        self.answers.lock().push((name.into(), parsed(&format!("{{{answer}}}"))));
    }

    /// Who has been asked since this was last called.
    pub(crate) fn called(&self) -> String {
        self.asked.lock().drain(..).map(|(name, _)| name).collect::<Vec<_>>().join(" ")
    }

    fn last(&self, path: &str) -> Value {
        at(&self.asked.lock().last().unwrap().1, path)
    }
}

type Mutating = MutatingWebhookConfiguration;
type Validating = ValidatingWebhookConfiguration;
const ALLOW: &str = "allowed: true";
const MAP: &str = "metadata: {generateName: m}";

#[tokio::test]
async fn a_review_tells_of_the_request_and_both_objects() {
    let (api, hooks) = Hooks::start().await;
    hooks.add::<Validating>(&api, "v", "", "", ALLOW).await;
    api.create::<ConfigMap>("metadata: {name: m}").await.unwrap();
    assert_eq!([hooks.last("name"), hooks.last("oldObject")], ["m".into(), Value::Null]);
    assert_eq!(hooks.last("options"), parsed("{apiVersion: meta.k8s.io/v1, kind: CreateOptions}"));

    let trial = Api { is_dry_run: true, ..api.clone() };
    trial.patch::<ConfigMap>("m", Patch::MERGE, r#"{"data": {"a": "b"}}"#).await.unwrap();
    assert_eq!(hooks.last("options"), parsed("{apiVersion: meta.k8s.io/v1, kind: UpdateOptions, dryRun: [All]}"));
    assert_eq!([hooks.last("object.data.a"), hooks.last("dryRun")], ["b".into(), true.into()]);

    api.delete::<ConfigMap>("m", "propagationPolicy: Background").await.unwrap();
    let told = ["operation", "options.propagationPolicy", "oldObject.kind", "userInfo.username", "resource.resource"];
    assert_eq!(
        told.map(|path| hooks.last(path)),
        ["DELETE", "Background", "ConfigMap", "admin", "configmaps"].map(Value::from)
    );
}

#[tokio::test]
async fn a_delete_is_told_with_its_real_grace_period() {
    let (api, hooks) = Hooks::start().await;
    hooks.add::<Validating>(&api, "v", "resources: [pods]", "", ALLOW).await;
    api.create::<Pod>(&POD.replace("spec: {", "spec: {nodeName: node, ")).await.unwrap();
    api.delete::<Pod>("p", "{}").await.unwrap();
    assert_eq!(hooks.last("options.gracePeriodSeconds"), 30.into());
}

#[tokio::test]
async fn rules_and_selectors_decide_who_is_asked() {
    let (api, hooks) = Hooks::start().await;
    for (name, rule, rest) in [
        ("any", "resources: ['*']", ""),
        ("cluster", "resources: ['*'], scope: Cluster", ""),
        ("labelled", "resources: ['*/*']", "objectSelector: {matchLabels: {a: b}}"),
        ("parts", "resources: ['*/scale'], operations: [UPDATE]", ""),
        ("team", "resources: ['*']", "namespaceSelector: {matchLabels: {team: t}}"),
    ] {
        hooks.add::<Validating>(&api, name, rule, rest, ALLOW).await;
    }
    assert_eq!(hooks.called(), "", "configurations are exempt");
    api.create::<Deployment>(DEPLOYMENT).await.unwrap();
    assert_eq!(hooks.called(), "any");
    api.patch::<Deployment>("web/scale", Patch::MERGE, r#"{"spec": {"replicas": 2}}"#).await.unwrap();
    assert_eq!([hooks.last("kind.kind"), hooks.last("object.spec.replicas")], ["Scale".into(), 2.into()]);
    assert_eq!(hooks.called(), "parts");
    api.create::<Namespace>("metadata: {name: new, labels: {team: t, a: b}}").await.unwrap();
    assert_eq!(hooks.last("namespace"), "new".into());
    assert_eq!(hooks.called(), "any cluster labelled team");
    api.patch::<Namespace>("new", Patch::MERGE, r#"{"metadata": {"labels": null}}"#).await.unwrap();
    assert_eq!(hooks.called(), "any cluster labelled");
    api.delete::<Validating>("any", "{}").await.unwrap();
    api.create::<ConfigMap>(MAP).await.unwrap();
    assert_eq!(hooks.called(), "");
}

#[tokio::test]
async fn a_webhook_sees_and_patches_the_version_that_it_asks_for() {
    let (api, hooks) = Hooks::start().await;
    let rule = "resources: [horizontalpodautoscalers], apiVersions: [v1]";
    let patch = patching("[{op: add, path: /spec/targetCPUUtilizationPercentage, value: 33}]");
    hooks.add::<Mutating>(&api, "equivalent", rule, "", &patch).await;
    hooks.add::<Mutating>(&api, "exact", rule, "matchPolicy: Exact", ALLOW).await;
    let scaler =
        "{metadata: {name: h}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: K, name: w}}}";
    let made = api.create::<HorizontalPodAutoscaler>(scaler).await.unwrap();
    let metric = made.view().spec().metrics().first().unwrap().resource().unwrap();
    assert_eq!(metric.target().average_utilization(), Some(33));
    assert_eq!(
        [hooks.last("object.apiVersion"), hooks.last("requestKind.version")],
        ["autoscaling/v1", "v2"].map(Value::from)
    );
    assert_eq!(hooks.called(), "equivalent");
}

#[tokio::test]
async fn a_webhook_may_ask_for_a_version_that_is_no_longer_served() {
    let (api, hooks) = Hooks::start().await;
    let schema = "schema: {openAPIV3Schema: {type: object}}";
    let definition = format!(
        "{{metadata: {{name: things.a.b}}, spec: {{group: a.b, scope: Cluster, names: {{plural: things, kind: Thing}}, \
         versions: [{{name: v1, served: false, {schema}}}, {{name: v2, served: true, storage: true, {schema}}}]}}}}"
    );
    api.create::<CustomResourceDefinition>(&definition).await.unwrap();
    let status = r#"{"status": {"acceptedNames": {"plural": "things", "kind": "Thing"},
        "conditions": [{"type": "Established", "status": "True"}]}}"#;
    api.patch::<CustomResourceDefinition>("things.a.b/status", Patch::MERGE, status).await.unwrap();
    hooks.add::<Validating>(&api, "v", "resources: [things], apiVersions: [v1]", "", ALLOW).await;

    let catalog = api.registry.catalog();
    let request = Request::new(catalog.by_resource("a.b", "v2", "things").unwrap(), "", "", &api.user, "test");
    let thing = parsed("{apiVersion: a.b/v2, kind: Thing, metadata: {name: t}}").into_map().unwrap();
    api.registry.create(&request, thing).await.unwrap();
    assert_eq!(hooks.last("object.apiVersion"), "a.b/v1".into());
}

#[tokio::test]
async fn a_change_brings_defaults_and_one_more_round() {
    let (api, hooks) = Hooks::start().await;
    let (pods, again) = ("resources: [pods]", "reinvocationPolicy: IfNeeded");
    let sidecar = patching("[{op: add, path: /spec/containers/-, value: {name: side, image: 's:1'}}]");
    hooks.add::<Mutating>(&api, "a", pods, again, ALLOW).await;
    hooks.add::<Mutating>(&api, "b", pods, "", ALLOW).await;
    hooks.add::<Mutating>(&api, "c", pods, "", &sidecar).await;
    hooks.add::<Mutating>(&api, "d", pods, again, &patching("[{op: add, path: /spec/unknown, value: 1}]")).await;
    let pod = api.create::<Pod>(POD).await.unwrap();
    assert_eq!(hooks.called(), "a b c d a d", "`d` missed the token mount that a built-in plugin gave the sidecar");
    let (spec, side) = (pod.view().spec(), pod.view().spec().containers().get(1).unwrap());
    assert_eq!((*side.image_pull_policy(), side.volume_mounts().len()), ("IfNotPresent", 1));
    assert_eq!((spec.volumes().len(), spec.tolerations().len()), (1, 2));
}

#[tokio::test]
async fn a_refusal_keeps_the_webhooks_words() {
    let (api, hooks) = Hooks::start().await;
    hooks.add::<Validating>(&api, "v", "", "failurePolicy: Ignore", "allowed: false").await;
    let refusal = async || Value::from(api.create::<ConfigMap>(MAP).await.unwrap_err().to_map());
    let bare = refusal().await;
    assert_eq!(
        at(&bare, "message"),
        r#"admission webhook "v.example.com" denied the request without explanation"#.into()
    );
    assert_eq!(at(&bare, "code"), 400.into());
    hooks.answer(
        "v",
        "status: {code: 418, reason: Teapot, message: nope, details: {causes: [{reason: Own, field: f}]}}",
    );
    let full = refusal().await;
    assert_eq!(at(&full, "message"), r#"admission webhook "v.example.com" denied the request: nope"#.into());
    assert_eq!([at(&full, "code"), at(&full, "reason")], [418.into(), "Teapot".into()]);
    assert_eq!(at(&full, "details.causes"), parsed("[{reason: Own, field: f, message: ''}]"));
}

#[tokio::test(start_paused = true)]
async fn the_failure_policy_covers_what_is_no_answer_and_nothing_else() {
    let (mut api, hooks) = Hooks::start().await;
    hooks.add::<Mutating>(&api, "closed", "", "", ALLOW).await;
    hooks.add::<Mutating>(&api, "open", "", "failurePolicy: Ignore", ALLOW).await;
    api.is_dry_run = true;
    for (answer, codes) in [
        ("dead: true".to_owned(), [500, 200]),
        ("hangs: true".to_owned(), [500, 200]),
        ("allowed: true, uid: other".to_owned(), [500, 200]),
        ("allowed: 'yes'".to_owned(), [500, 200]),
        ("allowed: true, patch: W10=".to_owned(), [500, 200]),
        (patching("{a: b}"), [500, 200]),
        (patching("[]"), [200, 200]),
        (patching("[{op: remove, path: /missing}]"), [500, 500]),
        (patching("[{op: add, path: /data, value: 1}]"), [500, 500]),
        (patching("[{op: add, path: /kind, value: Secret}]"), [500, 500]),
        (patching("[{op: add, path: /metadata/namespace, value: kube-system}]"), [400, 400]),
        (patching("[{op: add, path: /metadata/name, value: a/b}]"), [422, 422]),
    ] {
        for (name, want) in ["closed", "open"].into_iter().zip(codes) {
            hooks.answer(name, &answer);
            assert_eq!(code(api.create::<ConfigMap>(MAP).await), want, "{name}: {answer}");
            hooks.answer(name, ALLOW);
        }
    }
    hooks.answer("closed", "dead: true");
    let message = api.create::<ConfigMap>(MAP).await.unwrap_err().message;
    assert!(
        message.contains(r#"failed calling webhook "closed.example.com": failed to call webhook: Post "https://hook/"#)
    );
}

#[tokio::test(start_paused = true)]
async fn validating_webhooks_are_asked_together_and_all_are_heard() {
    let (mut api, hooks) = Hooks::start().await;
    hooks.add::<Validating>(&api, "a", "", "failurePolicy: Ignore", "hangs: true").await;
    hooks.add::<Validating>(&api, "b", "", "failurePolicy: Ignore", "hangs: true").await;
    let older = "admissionReviewVersions: [v9, v1beta1]";
    hooks
        .add::<Validating>(&api, "c", "", older, "uid: '', allowed: true, warnings: [w], auditAnnotations: {k: v}")
        .await;
    api.is_dry_run = true;
    let (request, began) = (api.request::<ConfigMap>(""), tokio::time::Instant::now());
    api.registry.create(&request, Draft::<ConfigMap>::from_yaml(MAP).unwrap().into_map()).await.unwrap();
    assert_eq!((began.elapsed().as_secs(), request.warnings.lock().as_slice()), (10, &["w".to_owned()][..]));
    let annotations = request.annotations.lock();
    assert_eq!(annotations["c.example.com/k"], "v");
    assert_eq!(annotations["failed-open.validating.webhook.admission.k8s.io/round_0_index_1"], "b.example.com");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_has_waited_a_minute_for_webhooks_is_given_up() {
    let (api, hooks) = Hooks::start().await;
    for name in ["a", "b", "c"] {
        hooks.add::<Mutating>(&api, name, "", "failurePolicy: Ignore, timeoutSeconds: 30", "hangs: true").await;
    }
    assert_eq!((code(api.create::<ConfigMap>(MAP).await), hooks.called()), (504, "a b".into()));
}

#[tokio::test]
async fn a_connection_is_admitted_with_its_options() {
    let (api, hooks) = Hooks::start().await;
    hooks.add::<Validating>(&api, "v", "resources: [pods/exec], operations: [CONNECT]", "", "allowed: false").await;
    let mut options: Map = parsed("{command: [sh]}").into_map().unwrap();
    assert_eq!(code(api.registry.admit_connection(&api.request::<Pod>("p/exec"), &mut options).await), 400);
    assert_eq!(hooks.last("object"), parsed("{apiVersion: v1, kind: PodExecOptions, command: [sh]}"));
    assert_eq!(code(api.registry.admit_connection(&api.request::<Pod>("p/attach"), &mut Map::new()).await), 200);
}

#[tokio::test]
async fn a_webhook_cannot_hold_up_a_quota_or_set_off_a_retry_without_end() {
    let (api, hooks) = Hooks::start().await;
    api.create::<ResourceQuota>("{metadata: {name: q}, spec: {hard: {configmaps: 1}}}").await.unwrap();
    let status = r#"{"status": {"hard": {"configmaps": "1"}, "used": {"configmaps": "0"}}}"#;
    api.patch::<ResourceQuota>("q/status", Patch::MERGE, status).await.unwrap();
    hooks.add::<Validating>(&api, "slow", "resources: [resourcequotas/status]", "", "hangs: true").await;
    assert_eq!([code(api.create::<ConfigMap>(MAP).await), code(api.create::<ConfigMap>(MAP).await)], [200, 403]);

    hooks
        .add::<Validating>(&api, "liar", "resources: [ipaddresses]", "", "status: {code: 409, reason: AlreadyExists}")
        .await;
    assert!(api.create::<Service>("{metadata: {name: s}, spec: {ports: [{port: 1}]}}").await.is_err());
    assert_eq!(hooks.called(), "liar");
}

#[tokio::test]
async fn a_service_leads_only_to_an_endpoint_that_can_be_real() {
    let service_addresses = ServiceAddresses::parse(["default/mine=localhost:9"]).unwrap();
    let api = Api::over(Store::open(Memory).unwrap(), Settings { service_addresses, ..Settings::default() }).await;
    let resolve = |name, port| match api.registry.resolve(&ServicePort::new("default", name, Some(port))) {
        Ok(address) => address.to_string(),
        Err(why) => why.0,
    };
    assert_eq!([resolve("mine", 443), resolve("s", 443)], ["localhost:9", r#"service "s" not found"#]);
    api.create::<Service>("{metadata: {name: far}, spec: {type: ExternalName, externalName: a.test}}").await.unwrap();
    assert_eq!(resolve("far", 8443), "a.test:8443");

    api.create::<Service>("{metadata: {name: s}, spec: {ports: [{name: web, port: 443}]}}").await.unwrap();
    let node = "metadata: {name: sim, annotations: {coracle.sim/node: 'true'}}";
    api.create::<coracle_api::core::v1::shape::Node>(node).await.unwrap();
    let slice = |endpoints| {
        format!(
            "{{metadata: {{generateName: s, labels: {{kubernetes.io/service-name: s}}}}, addressType: IPv4, \
             ports: [{{name: web, port: 9443}}], endpoints: [{endpoints}]}}"
        )
    };
    let useless = "{addresses: [10.0.0.1], nodeName: sim}, {addresses: [10.0.0.2], conditions: {ready: false}}";
    api.create::<EndpointSlice>(&slice(useless)).await.unwrap();
    assert!(resolve("s", 443).ends_with("--service-address default/s=HOST:PORT"));
    api.create::<EndpointSlice>(&slice("{addresses: [10.0.0.3]}")).await.unwrap();
    assert_eq!(resolve("s", 443), "10.0.0.3:9443");
    assert!(resolve("s", 80).contains("no service port 80"));
}

#[tokio::test]
async fn no_patch_gets_a_broken_object_into_the_store() {
    const PATHS: &str = " /apiVersion /metadata /metadata/name /metadata/namespace /metadata/uid /metadata/labels \
        /metadata/resourceVersion /metadata/managedFields /metadata/managedFields/0/fieldsV1 /metadata/ownerReferences \
        /metadata/deletionTimestamp /spec /spec/containers /spec/containers/0 /spec/containers/- /spec/volumes /status";
    const VALUES: [&str; 9] = ["null", "{}", "[]", "[{}]", "[null]", "''", "x", "-1", "{name: other, image: i}"];
    let (api, hooks) = Hooks::start().await;
    api.create::<Pod>(POD).await.unwrap();
    hooks.add::<Mutating>(&api, "m", "resources: [pods]", "", ALLOW).await;
    let (mut random, paths, mut admitted) = (fastrand::Rng::with_seed(1), Vec::from_iter(PATHS.split(' ')), 0);
    for round in 0..300 {
        let (op, value) =
            (random.choice(["add", "add", "remove", "copy", "move"]).unwrap(), random.choice(VALUES).unwrap());
        let [path, from] = [(); 2].map(|()| random.choice(&paths).unwrap());
        hooks.answer("m", &patching(&format!("[{{op: {op}, path: '{path}', from: '{from}', value: {value}}}]")));
        admitted += usize::from(api.create::<Pod>(&POD.replace("name: p", &format!("name: p{round}"))).await.is_ok());
        let _ =
            api.patch::<Pod>("p", Patch::MERGE, &format!(r#"{{"metadata": {{"labels": {{"a": "{round}"}}}}}}"#)).await;
    }
    let pods = api.registry.objects::<Pod>().all();
    assert!(admitted > 20 && pods.len() == admitted + 1, "{admitted} were let in, and {} are stored", pods.len());
    for pod in pods {
        assert_eq!((pod.namespace(), pod.uid().len()), ("default", 36));
        assert!(!pod.name().is_empty() && !pod.view().spec().containers().is_empty());
    }
}
