//! Reads any Kubernetes cluster through its API. It only ever sends GET.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_snapshot::{Destination, Origin, Writer};
use kube::Client;
use serde_json::Value;

use crate::remote::{self, Refusal, items, text};
use crate::warn;

const PAGE: &str = "500";
const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
/// Events are many and tell only of the past, and component statuses are not stored.
const NOT_WANTED: [&str; 3] = ["/events", "events.k8s.io/events", "/componentstatuses"];
/// How those of a Secret begin that say whose it is.
const HARMLESS_ANNOTATIONS: [&str; 3] = ["kubernetes.io/service-account.", "meta.helm.sh/", "helm.sh/"];

struct Resource {
    api_version: String,
    kind: String,
    path: String,
    /// As kubectl spells it.
    name: String,
}

struct Copier<'a> {
    client: &'a Client,
    writer: Writer,
    destination: &'a mut Destination,
    includes_secrets: bool,
    /// Every list is read at this revision, for as long as the cluster remembers it.
    revision: Option<String>,
    blanked_secrets: usize,
    has_helm_releases: bool,
}

pub(super) async fn copy(client: &Client, includes_secrets: bool, destination: &mut Destination) -> Result<()> {
    let first = remote::get(client, "/api/v1/namespaces?limit=1").await.context("cannot list namespaces")?;
    let revision = first["metadata"]["resourceVersion"].as_str().map(String::from);
    let writer = Writer::new(Origin::Copy, Duration::ZERO);
    let mut copier = Copier {
        client,
        writer,
        destination,
        includes_secrets,
        revision,
        blanked_secrets: 0,
        has_helm_releases: false,
    };

    let mut resources = copier.discover().await?;
    resources.sort_by_key(|resource| resource.api_version != "apiextensions.k8s.io/v1");
    for resource in &resources {
        let copied = copier.copy_all(resource).await;
        copier.tolerate(&resource.name, copied)?;
    }
    if copier.blanked_secrets > 0 {
        let (count, helm) = (copier.blanked_secrets, copier.has_helm_releases);
        let needed_by = if helm { ", which Helm needs to find its releases" } else { "" };
        copier.note(&format!("left out the values of {count} Secrets{needed_by}: --include-secrets copies them"));
    }
    Ok(copier.destination.write(&copier.writer.finish())?)
}

impl Copier<'_> {
    /// Each kind once, in the most preferred version that has it.
    async fn discover(&mut self) -> Result<Vec<Resource>> {
        // If these cannot be read, that is noted when their turn comes.
        let services = remote::get(self.client, API_SERVICES).await.unwrap_or_default();
        let specs = items(&services["items"]).iter().map(|service| &service["spec"]);
        let aggregated: HashSet<_> = specs
            .filter(|spec| spec["service"].is_object())
            .map(|it| (text(&it["group"]), text(&it["version"])))
            .collect();

        let groups = remote::get(self.client, "/apis").await?;
        let versions = items(&groups["groups"]).iter().flat_map(|group| {
            items(&group["versions"]).iter().map(|version| (text(&group["name"]), text(&version["version"])))
        });
        let (mut seen, mut resources) = (HashSet::from(NOT_WANTED.map(String::from)), Vec::new());
        for (group, version) in [("", "v1")].into_iter().chain(versions).filter(|it| !aggregated.contains(it)) {
            let (root, api_version) =
                if group.is_empty() { ("api", version.to_owned()) } else { ("apis", format!("{group}/{version}")) };
            let listed = remote::get(self.client, &format!("/{root}/{api_version}")).await;
            let listed = self.tolerate(&api_version, listed)?.unwrap_or_default();
            for each in items(&listed["resources"]) {
                let plural = text(&each["name"]);
                if items(&each["verbs"]).contains(&"list".into()) && seen.insert(format!("{group}/{plural}")) {
                    resources.push(Resource {
                        api_version: api_version.clone(),
                        kind: text(&each["kind"]).into(),
                        path: format!("/{root}/{api_version}/{plural}"),
                        name: format!("{plural}.{group}").trim_end_matches('.').into(),
                    });
                }
            }
        }
        Ok(resources)
    }

    async fn copy_all(&mut self, resource: &Resource) -> Result<()> {
        let mut token = String::new();
        loop {
            let mut page = match remote::get(self.client, &self.url(resource, &token)).await {
                Ok(page) => page,
                Err(error) => {
                    let Some(expired) = error.downcast_ref::<Refusal>().filter(|refusal| refusal.code == 410) else {
                        return Err(error);
                    };
                    match &expired.continue_token {
                        Some(newer) if !token.is_empty() && token != *newer => token = newer.clone(),
                        _ if token.is_empty() && self.revision.is_some() => {}
                        _ => return Err(error),
                    }
                    if self.revision.take().is_some() {
                        self.note(&format!("from {} on, this is of a later moment than the rest", resource.name));
                    }
                    continue;
                }
            };
            token = text(&page["metadata"]["continue"]).into();
            let objects = page.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
            for object in objects.filter(|object| object.is_object()) {
                object["apiVersion"] = resource.api_version.as_str().into();
                object["kind"] = resource.kind.as_str().into();
                if resource.name == "secrets" && !self.includes_secrets {
                    self.blank(object);
                }
                self.writer.object(&serde_json::to_vec(object)?);
            }
            self.destination.write(&self.writer.take())?;
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    fn url(&self, resource: &Resource, token: &str) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        match &self.revision {
            _ if !token.is_empty() => query.append_pair("continue", token),
            Some(revision) => query.extend_pairs([("resourceVersion", &**revision), ("resourceVersionMatch", "Exact")]),
            None => &mut query,
        };
        format!("{}?{}", resource.path, query.append_pair("limit", PAGE).finish())
    }

    /// Its keys stay, so that the pods which need them start.
    fn blank(&mut self, secret: &mut Value) {
        self.blanked_secrets += 1;
        self.has_helm_releases |= secret["type"] == "helm.sh/release.v1";
        let data = secret.get_mut("data").and_then(Value::as_object_mut);
        data.into_iter().flatten().for_each(|(_, value)| *value = "".into());
        // Tools keep copies of the values there, in any form.
        if let Some(annotations) = secret.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            annotations.retain(|key, _| HARMLESS_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)));
        }
    }

    /// What the cluster refuses is noted, but a cluster that does not answer ends the copy.
    fn tolerate<T>(&mut self, what: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.is::<Refusal>() => self.note(&format!("could not read {what}: {error}")),
            other => return other.map(Some).with_context(|| format!("cannot read {what}")),
        }
        Ok(None)
    }

    fn note(&mut self, note: &str) {
        warn(note);
        self.writer.note(note);
    }
}
