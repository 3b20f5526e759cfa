//! All that the rules read, fetched once.

use std::collections::{HashMap, HashSet};

use coracle_api::core::v1::Pod;
use coracle_object::Map;
use coracle_object::selector::LabelSelector;
use coracle_policy::references;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use crate::error::{Code, Result};
use crate::link::{Link, Query, selector_of};
use crate::loose::Loose;
use crate::read::events::last_seen;

const KINDS: [&str; 17] = [
    "pods",
    "events",
    "nodes",
    "namespaces",
    "services",
    "endpointslices.discovery.k8s.io",
    "persistentvolumeclaims",
    "storageclasses.storage.k8s.io",
    "deployments.apps",
    "replicasets.apps",
    "statefulsets.apps",
    "daemonsets.apps",
    "jobs.batch",
    "poddisruptionbudgets.policy",
    "validatingwebhookconfigurations.admissionregistration.k8s.io",
    "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "apiservices.apiregistration.k8s.io",
];

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) now: Timestamp,
    /// What could not be read, and why.
    pub(crate) skipped: Vec<String>,
    /// By kind. Only names and messages may be shown of them.
    objects: HashMap<String, Vec<Map>>,
    /// By the uid of their subject, newest first.
    warnings: HashMap<String, Vec<Map>>,
    /// For each Service that a webhook calls, by namespace and name, its slices. Absent if those cannot be read.
    pub(super) webhook_slices: HashMap<(String, String), Vec<Map>>,
    /// Pods by namespace, and a label's key and value.
    by_label: HashMap<[String; 3], Vec<usize>>,
}

/// What the cluster or the profile refuses is noted, but a cluster that does not answer is an error.
pub(crate) fn unless_refused<T>(result: Result<T>, what: &str, skipped: &mut Vec<String>) -> Result<Option<T>> {
    match result {
        Ok(found) => return Ok(Some(found)),
        Err(error) if error.code == Code::AuthRequired || error.status.is_none() && error.code.is_retryable() => {
            return Err(error);
        }
        Err(error) => skipped.push(format!("{} {}", what.split('.').next().unwrap_or(what), error.code)),
    }
    Ok(None)
}

impl Survey {
    /// An empty namespace stands for all.
    pub(crate) async fn of(link: &Link<'_>, namespace: &str) -> Result<Self> {
        let mut survey = Self { now: coracle_clock::wall_time(), ..Self::default() };
        link.catalog(false).await?;
        let lists = KINDS.map(async |name| {
            let listed = async {
                let mut query = Query::all(link.kind(name).await?, namespace);
                match name {
                    "events" => query.fields = "type=Warning".into(),
                    "namespaces" if !namespace.is_empty() => query.name = Some(namespace.into()),
                    _ => {}
                }
                Result::<_>::Ok((query.kind.kind.clone(), link.list_unredacted(&query).await?))
            };
            (name, listed.await)
        });
        let mut lists = stream::iter(lists).buffered(3);
        while let Some((name, listed)) = lists.next().await {
            match listed {
                Err(error) if name == "namespaces" && error.code == Code::ResourceNotFound => return Err(error),
                listed => survey.objects.extend(unless_refused(listed, name, &mut survey.skipped)?),
            }
        }
        let mut events = survey.objects.remove("Event").unwrap_or_default();
        events.sort_by_cached_key(|event| std::cmp::Reverse(last_seen(event)));
        // The cluster's clock may be ahead of this machine's.
        survey.now = events.first().map(last_seen).unwrap_or_default().max(survey.now);
        for event in events {
            survey.warnings.entry(event.text("involvedObject.uid").into()).or_default().push(event);
        }
        for (at, pod) in survey.objects.get("Pod").into_iter().flatten().enumerate() {
            for (key, value) in pod.meta().labels().iter() {
                survey.by_label.entry([pod.namespace(), key, *value].map(String::from)).or_default().push(at);
            }
        }
        survey.read_webhook_slices(link).await?;
        Ok(survey)
    }

    async fn read_webhook_slices(&mut self, link: &Link<'_>) -> Result<()> {
        let called = self.webhooks().map(|(_, webhook)| super::cluster::service_of(webhook));
        for (namespace, name) in HashSet::<_>::from_iter(called.filter(|(_, name)| !name.is_empty())) {
            let listed = async {
                let service = link.unredacted_if_any(&link.kind("services").await?.url(&namespace, &name)).await?;
                let query = Query::all(link.kind("endpointslices").await?, &namespace);
                match service.is_some_and(|service| service.text("spec.type") == "ExternalName") {
                    true => Ok(None),
                    false => link
                        .list(&Query { labels: format!("kubernetes.io/service-name={name}"), ..query })
                        .await
                        .map(Some),
                }
            };
            let slices = unless_refused(listed.await, "webhook endpoints", &mut self.skipped)?.flatten();
            self.webhook_slices.extend(slices.map(|slices| ((namespace, name), slices)));
        }
        Ok(())
    }

    /// The metadata of the kinds that most often have finalizers, which are custom ones above all.
    pub(super) async fn add_other_kinds(&mut self, link: &Link<'_>, namespace: &str) -> Result<()> {
        let mut kinds = link.kinds(false).await?;
        kinds.retain(|kind| kind.can("list") && kind.can("delete") && (kind.is_namespaced || namespace.is_empty()));
        let usual = ["ConfigMap", "Secret", "Ingress", "PersistentVolume", "CustomResourceDefinition"];
        kinds.retain(|kind| !kind.is_built_in() || usual.contains(&kind.kind.as_str()));
        let lists =
            kinds.iter().map(async |kind| (kind, link.list_metadata(&Query::all(kind.clone(), namespace)).await));
        let mut lists = stream::iter(lists).buffered(3);
        while let Some((kind, listed)) = lists.next().await {
            let listed = unless_refused(listed, &kind.plural, &mut self.skipped)?;
            self.objects.entry(String::new()).or_default().extend(listed.into_iter().flatten());
        }
        Ok(())
    }

    pub(super) fn include(&mut self, object: &Map) {
        if !self.everything().any(|known| known.uid() == object.uid()) {
            self.objects.entry(String::new()).or_default().push(object.clone());
        }
    }

    pub(crate) fn has(&self, kind: &str) -> bool {
        self.objects.contains_key(kind)
    }

    pub(crate) fn all(&self, kind: &str) -> &[Map] {
        self.objects.get(kind).map_or(&[], Vec::as_slice)
    }

    pub(super) fn everything(&self) -> impl Iterator<Item = &Map> {
        self.objects.values().flatten()
    }

    pub(super) fn webhooks(&self) -> impl Iterator<Item = (&Map, &Map)> {
        let configurations =
            self.all("ValidatingWebhookConfiguration").iter().chain(self.all("MutatingWebhookConfiguration"));
        configurations.flat_map(|all| all.items("webhooks").iter().map(move |webhook| (all, webhook.root())))
    }

    pub(super) fn warnings(&self, uid: &str) -> &[Map] {
        self.warnings.get(uid).map_or(&[], Vec::as_slice)
    }

    /// The message of the newest warning with one of these reasons.
    pub(crate) fn warning(&self, object: &Map, reasons: &[&str]) -> Option<&str> {
        let found = self.warnings(object.uid()).iter().find(|event| reasons.contains(&event.text("reason")));
        found.map(|event| event.text("message"))
    }

    pub(super) fn seconds_since(&self, time: Option<Timestamp>) -> i64 {
        time.map_or(0, |time| self.now.duration_since(time).as_secs())
    }

    pub(super) fn pods_selected_by(&self, object: &Map) -> Vec<&Map> {
        let Some(selector) = selector_of(object).and_then(|text| text.parse::<LabelSelector>().ok()) else {
            return Vec::new();
        };
        let exact = selector.requirements().iter().find_map(|it| Some((it.key(), it.allowed_values()?)));
        let pods = self.all("Pod");
        let mut candidates: Vec<&Map> = match exact {
            Some((key, values)) => {
                let places =
                    values.iter().filter_map(|it| self.by_label.get(&[object.namespace(), key, it].map(String::from)));
                places.flatten().map(|at| &pods[*at]).collect()
            }
            None => pods.iter().filter(|pod| pod.namespace() == object.namespace()).collect(),
        };
        candidates.retain(|pod| selector.matches_map(pod.entries("metadata.labels")));
        candidates
    }

    /// The uids of an object, of what it owns or selects, and of the nodes and claims that those pods use.
    pub(super) fn related_to<'a>(&'a self, target: &'a Map) -> HashSet<&'a str> {
        let mut related = HashSet::from([target.uid()]);
        related.extend(self.pods_selected_by(target).into_iter().map(Loose::uid));
        let is_on_target = |pod: &&Map| target.kind() == "Node" && pod.text("spec.nodeName") == target.name();
        related.extend(self.all("Pod").iter().filter(is_on_target).map(Loose::uid));
        for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Service", "Pod"] {
            let is_owned =
                |object: &&Map| object.meta().owner_references().iter().any(|it| related.contains(*it.uid()));
            related.extend(Vec::from_iter(self.all(kind).iter().filter(is_owned).map(Loose::uid)));
        }
        let pods = Vec::from_iter(self.all("Pod").iter().filter(|pod| related.contains(pod.uid())));
        let nodes = HashSet::<&str>::from_iter(pods.iter().map(|pod| pod.text("spec.nodeName")));
        let claims = HashSet::<_>::from_iter(pods.iter().flat_map(|pod| references::volume_claims(Pod::of(pod))));
        related.extend(self.all("Node").iter().filter(|node| nodes.contains(node.name())).map(Loose::uid));
        related
            .extend(self.all("PersistentVolumeClaim").iter().filter(|it| claims.contains(it.name())).map(Loose::uid));
        related
    }
}
