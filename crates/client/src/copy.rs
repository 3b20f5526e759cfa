//! Reads any Kubernetes cluster through its API. It only ever sends GET.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_object::{Map, Value, json};
use coracle_snapshot::{Destination, Origin, Writer};
use kube::Client;

use crate::remote::{self, Refusal, items, text};
use crate::{Pages, Position};

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
/// Events are many and tell only of the past, and the others are not stored.
const NOT_WANTED: [&str; 5] =
    ["/events", "events.k8s.io/events", "/componentstatuses", "metrics.k8s.io/nodes", "metrics.k8s.io/pods"];

/// Whether an annotation of a Secret only says whose it is.
pub fn is_harmless_annotation(key: &str) -> bool {
    ["kubernetes.io/service-account.", "meta.helm.sh/", "helm.sh/"].iter().any(|prefix| key.starts_with(prefix))
}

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
    on_note: fn(&str),
    includes_secrets: bool,
    /// Every list is read at this revision, for as long as the cluster remembers it.
    revision: Option<String>,
    blanked_secrets: usize,
    has_helm_releases: bool,
}

/// `on_note` hears of each thing that is left out.
pub async fn copy(
    client: &Client,
    includes_secrets: bool,
    destination: &mut Destination,
    on_note: fn(&str),
) -> Result<()> {
    let first = remote::get(client, "/api/v1/namespaces?limit=1").await.context("cannot list namespaces")?;
    let revision = first["metadata"]["resourceVersion"].as_str().map(String::from);
    let writer = Writer::new(Origin::Copy, Duration::ZERO);
    let mut copier = Copier {
        client,
        writer,
        destination,
        on_note,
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
        let start = self.revision.clone().map_or(Position::Latest, Position::Revision);
        let mut pages = Pages::new(self.client, &resource.path).starting_at(start);
        while let Some(mut page) = pages.next().await? {
            if pages.has_slipped() && self.revision.take().is_some() {
                self.note(&format!("from {} on, this is of a later moment than the rest", resource.name));
            }
            for item in page.slot("items").make_list() {
                let Value::Map(object) = item else { continue };
                object.insert("apiVersion", resource.api_version.as_str());
                object.insert("kind", resource.kind.as_str());
                if resource.name == "secrets" && !self.includes_secrets {
                    self.blank(object);
                }
                self.writer.object(&json::to_vec(item));
            }
            self.destination.write(&self.writer.take())?;
        }
        Ok(())
    }

    /// Its keys stay, so that the pods which need them start.
    fn blank(&mut self, secret: &mut Map) {
        self.blanked_secrets += 1;
        self.has_helm_releases |= secret.get("type").and_then(Value::as_str) == Some("helm.sh/release.v1");
        if let Some(Value::Map(data)) = secret.get_mut("data") {
            data.iter_mut().for_each(|(_, value)| *value = "".into());
        }
        // Tools keep copies of the values there, in any form.
        if let Some(Value::Map(annotations)) = secret.slot("metadata").make_map().get_mut("annotations") {
            annotations.retain(|key, _| is_harmless_annotation(key));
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
        (self.on_note)(note);
        self.writer.note(note);
    }
}
