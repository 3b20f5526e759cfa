//! Shows applied workloads becoming ready.

use std::pin::pin;

use coracle_api::apps::v1::{DaemonSet, Deployment};
use coracle_api::core::v1::Pod;
use coracle_object::Map;
use coracle_registry::Registry;
use futures_util::FutureExt;
use indicatif::ProgressBar;

use super::apply::Applied;
use crate::say;

/// How many of a workload's pods are as they should be.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Progress {
    ready: u64,
    wanted: u64,
    is_done: bool,
}

/// Returns when every workload is ready, or has been deleted.
pub(crate) async fn follow(registry: &Registry, applied: &[Applied]) {
    let mut waiting: Vec<_> =
        applied.iter().filter_map(|object| Some((object, 0, progress_of(registry, object)?))).collect();
    let mut collections: Vec<_> = waiting.iter().map(|(object, ..)| object.served.collection).collect();
    collections.sort();
    collections.dedup();
    let mut changes = registry.store().follow(&collections, registry.clock());
    let bar = ProgressBar::new(waiting.iter().map(|(.., progress)| progress.wanted).sum());
    let (mut has_stalled, mut stall) = (false, pin!(registry.clock().settled().fuse()));
    loop {
        waiting.retain_mut(|(object, seen, progress)| {
            let stored = registry.store().get(object.served.collection, &object.namespace, &object.name);
            let Some(revision) = stored.map(|stored| stored.revision()) else { return false };
            if std::mem::replace(seen, revision) != revision {
                *progress = progress_of(registry, object).unwrap_or(*progress);
            }
            if progress.is_done {
                bar.suspend(|| say(format_args!("{object} is ready: {} of {}", progress.ready, progress.wanted)));
            }
            !progress.is_done
        });
        let missing = waiting.iter().map(|(.., progress)| progress.wanted.saturating_sub(progress.ready)).sum();
        bar.set_position(bar.length().unwrap_or(0).saturating_sub(missing));
        if waiting.is_empty() {
            return bar.finish_and_clear();
        }
        for (object, _, Progress { ready, wanted, .. }) in waiting.iter().filter(|_| has_stalled) {
            bar.suspend(|| {
                say(format_args!("{object} is waiting at {ready} of {wanted}: `kubectl get events -A` may say why"))
            });
        }
        has_stalled = tokio::select! {
            batch = changes.next() => match batch {
                Ok(_) => false,
                Err(_) => return,
            },
            () = &mut stall => true,
        };
    }
}

/// `None` for what is not a workload.
fn progress_of(registry: &Registry, object: &Applied) -> Option<Progress> {
    // A custom kind may have a workload's name.
    object.served.type_.message()?;
    let stored = registry.store().get(object.served.collection, &object.namespace, &object.name)?;
    progress(object.served.type_.meta().kind, &object.served.decode(&stored).ok()?)
}

/// These kinds share the names of the fields that are read, so one view serves several.
fn progress(kind: &str, object: &Map) -> Option<Progress> {
    let set = Deployment::of(object);
    let is_observed = set.status().observed_generation() >= set.metadata().generation();
    let (ready, wanted, is_current) = match kind {
        "Deployment" | "StatefulSet" => {
            let (status, wanted) = (set.status(), set.spec().replicas().unwrap_or(1));
            (
                status.ready_replicas().get().min(*status.updated_replicas()),
                wanted,
                is_observed && status.replicas() == wanted,
            )
        }
        "ReplicaSet" | "ReplicationController" => {
            (*set.status().ready_replicas(), set.spec().replicas().unwrap_or(1), is_observed)
        }
        "DaemonSet" => {
            let status = DaemonSet::of(object).status();
            (
                status.number_ready().get().min(*status.updated_number_scheduled()),
                *status.desired_number_scheduled(),
                is_observed,
            )
        }
        "Pod" | "Job" => {
            let status = Pod::of(object).status();
            let mut met = status.conditions().iter().filter(|condition| condition.status() == "True");
            let is_ready = status.phase() == "Succeeded"
                || met.any(|condition| matches!(*condition.type_(), "Ready" | "Complete"));
            (is_ready.into(), 1, true)
        }
        _ => return None,
    };
    let count = |number: i32| u64::try_from(number).unwrap_or(0);
    Some(Progress { ready: count(ready), wanted: count(wanted), is_done: is_current && ready >= wanted })
}

#[cfg(test)]
mod tests {
    use coracle_api::apps::v1::DeploymentDraft;

    use super::*;

    #[test]
    fn a_deployment_is_done_when_only_new_ready_pods_are_left() {
        for (status, ready, is_done) in [
            ("observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2", 2, false),
            ("observedGeneration: 2, replicas: 3, updatedReplicas: 1, readyReplicas: 3", 1, false),
            ("observedGeneration: 2, replicas: 3, updatedReplicas: 2, readyReplicas: 3", 2, false),
            ("observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2", 2, true),
        ] {
            let text = format!("{{metadata: {{generation: 2}}, spec: {{replicas: 2}}, status: {{{status}}}}}");
            let web = DeploymentDraft::from_yaml(&text).unwrap().into_map();
            assert_eq!(progress("Deployment", &web), Some(Progress { ready, wanted: 2, is_done }), "{status}");
        }
    }
}
