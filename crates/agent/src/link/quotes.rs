//! What a container prints turns up in its log, its pod's status and its events. This teaches the redactor the secrets
//! that such text may hold.

use coracle_api::core::v1::Pod;
use coracle_object::Map;
use futures_util::{StreamExt, stream};
use http::Request;

use super::{Link, encoded};
use crate::access::guard::ForRedactor;
use crate::error::Result;
use crate::loose::{Loose, object};
use crate::read::events::gist;

const READS_AT_ONCE: usize = 8;

impl Link<'_> {
    /// For objects of any kind, before they are redacted.
    pub(crate) async fn learn_secrets_behind<'o>(&self, objects: impl IntoIterator<Item = &'o Map>) -> Result<()> {
        let objects = Vec::from_iter(objects);
        let subjects = self.consult(objects.iter().filter_map(|event| quoted_pod(event)).collect()).await?;
        self.learn_secrets_of(objects.iter().copied().filter(|pod| has_last_words(pod)).chain(&subjects)).await
    }

    /// The variables of unredacted pods, and the Secrets that they are given.
    pub(crate) async fn learn_secrets_of<'p>(&self, pods: impl IntoIterator<Item = &'p Map>) -> Result<()> {
        let mut sources = Vec::new();
        for pod in pods {
            self.call.redactor.learn_from(pod);
            let secrets = coracle_policy::secrets::of_pod(Pod::of(pod).spec());
            sources.extend(secrets.map(|name| url(pod, "secrets", name)));
            sources.extend(config_maps_of_variables(pod).map(|name| url(pod, "configmaps", name)));
        }
        for source in self.consult(sources).await? {
            self.call.redactor.learn_from(&object!({ "kind": source.kind(), "data": source.find("data") }));
        }
        Ok(())
    }

    /// Those that this link has not read before, less any that are gone or forbidden.
    async fn consult(&self, mut urls: Vec<String>) -> Result<Vec<Map>> {
        urls.retain(|url| self.consulted.borrow_mut().insert(url.clone()));
        let reads = urls.into_iter().map(|url| self.exchange(Request::get(url).extension(ForRedactor), Vec::new()));
        let (mut replies, mut objects) = (stream::iter(reads).buffered(READS_AT_ONCE), Vec::new());
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(reply) => objects.push(reply.unredacted),
                // A passing fault must not lay a secret bare.
                Err(error) if error.code.is_retryable() => return Err(error.about("to learn what to redact")),
                Err(_) => {}
            }
        }
        Ok(objects)
    }
}

fn url(neighbour: &Map, plural: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{}/{plural}/{}", encoded(neighbour.namespace()), encoded(name))
}

/// The event of a probe or a hook quotes what it printed.
fn quoted_pod(event: &Map) -> Option<String> {
    let reason = event.text("reason");
    let subject =
        (matches!(reason, "Unhealthy" | "ProbeWarning") || reason.ends_with("Hook")).then(|| gist(event).0)?;
    subject.strip_prefix("pod/").filter(|name| !name.is_empty()).map(|name| url(event, "pods", name))
}

/// Whether a container has left a message, which may be the end of its log or what a hook printed.
fn has_last_words(pod: &Map) -> bool {
    let lists = ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"];
    let containers = lists.into_iter().flat_map(|list| pod.find("status").items(list));
    containers.flat_map(|container| ["state", "lastState"].map(|state| container.find(state))).any(|state| {
        !state.text("terminated.message").is_empty() || state.text("waiting.reason").ends_with("HookError")
    })
}

fn config_maps_of_variables(pod: &Map) -> impl Iterator<Item = &str> {
    let lists = ["spec.containers", "spec.initContainers", "spec.ephemeralContainers"];
    let names = lists.into_iter().flat_map(|list| pod.items(list)).flat_map(|container| {
        let whole = container.items("envFrom").iter().map(|source| source.text("configMapRef.name"));
        whole.chain(container.items("env").iter().map(|variable| variable.text("valueFrom.configMapKeyRef.name")))
    });
    names.filter(|name| !name.is_empty())
}
