//! A container's log. All of it counts as written at the moment when the container started.

use coracle_api::core::v1::{ContainerStatus, PodLogOptions, shape};
use coracle_object::{Status, Text};
use coracle_registry::{Log, Registry, Stored};
use coracle_store::Topic;
use futures_util::future::BoxFuture;
use jiff::Timestamp;

use crate::script::{Cues, Rules, Script};

const UNSCRIPTED: &str = "This pod is simulated. The annotation coracle.sim/logs gives it a log.";

pub(super) fn read(
    registry: &Registry,
    rules: &Rules,
    stored: &Stored<shape::Pod>,
    options: PodLogOptions<'_>,
) -> Result<Log, Status> {
    let pod = stored.decode();
    let (pod, spec) = (pod.view(), pod.view().spec());
    let name = *options.container();
    let status = pod.status().all_containers().find(|status| status.name() == name).unwrap_or(ContainerStatus::blank());
    let started = started_at(status, *options.previous()).ok_or_else(|| {
        let container = format!("container {name:?} in pod {:?}", stored.name());
        Status::bad_request(match *status.state().waiting().or_blank().reason() {
            _ if *options.previous() => format!("previous terminated {container} not found"),
            "" => format!("{container} is not available"),
            reason => format!("{container} is waiting to start: {reason}"),
        })
    })?;

    let images = spec.all_containers().map(|container| *container.image());
    let cues = Cues::gather(stored, Script::of_pod(pod.metadata(), spec), images, &registry.objects(), rules);
    let text = cues.of_container(name, |cues| cues.logs.clone()).unwrap_or(Text::new_static(UNSCRIPTED));
    let content = excerpt(&text, started, options, registry.clock().now());
    let is_full = options.limit_bytes().is_some_and(|limit| content.len() as i64 >= limit);
    let is_followed = *options.follow() && !*options.previous() && !is_full && status.state().running().is_some();
    Ok(Log { content, end: is_followed.then(|| end_of(registry, stored, status.container_id().get().into())) })
}

/// Between runs, the last one is both the present and the previous.
fn started_at(status: ContainerStatus<'_>, is_previous: bool) -> Option<Timestamp> {
    let (state, last) = (status.state(), *status.last_state().terminated().or_blank().started_at());
    let present = state.running().or_blank().started_at().or(*state.terminated().or_blank().started_at());
    present.filter(|_| !is_previous).or(last)
}

fn excerpt(text: &str, written: Timestamp, options: PodLogOptions<'_>, now: Timestamp) -> Vec<u8> {
    let since = options.since_seconds().map(|seconds| coracle_clock::after(now, seconds.saturating_neg()));
    if since.or(*options.since_time()).is_some_and(|since| written < since) {
        return Vec::new();
    }
    let count = |stated: Option<i64>| stated.and_then(|count| usize::try_from(count).ok()).unwrap_or(usize::MAX);
    let stamp = if *options.timestamps() { format!("{written:.9} ") } else { String::new() };
    let lines = text.lines().skip(text.lines().count().saturating_sub(count(*options.tail_lines())));
    lines.flat_map(|line| [&stamp, line, "\n"]).flat_map(str::bytes).take(count(*options.limit_bytes())).collect()
}

fn end_of(registry: &Registry, pod: &Stored<shape::Pod>, container_id: Text) -> BoxFuture<'static, ()> {
    let (pods, pod) = (registry.objects::<shape::Pod>(), pod.clone());
    let changes =
        registry.store().watch(pods.collection(), Topic::Name(pod.name().into()), registry.store().revision());
    let is_running = move || {
        let is_it =
            |status: ContainerStatus<'_>| status.container_id() == &*container_id && status.state().running().is_some();
        pods.get(pod.namespace(), pod.name())
            .is_some_and(|pod| pod.decode().view().status().all_containers().any(is_it))
    };
    Box::pin(async move {
        let Ok(mut changes) = changes else { return };
        while is_running() && changes.next().await.is_ok() {}
    })
}

#[cfg(test)]
mod tests {
    use coracle_api::core::v1::PodLogOptionsDraft;

    use super::*;

    #[test]
    fn options_pick_a_part_of_the_text() {
        for (options, expected) in [
            ("{}", "one\ntwo\n"),
            ("tailLines: 0", ""),
            ("{tailLines: 1, timestamps: true}", "1970-01-01T00:01:00.000000000Z two\n"),
            ("limitBytes: 5", "one\nt"),
            ("sinceSeconds: 40", "one\ntwo\n"),
            ("sinceSeconds: 39", ""),
            ("sinceTime: '1970-01-01T00:01:01Z'", ""),
        ] {
            let (options, [written, now]) = (
                PodLogOptionsDraft::from_yaml(options).unwrap(),
                [60, 100].map(|second| Timestamp::constant(second, 0)),
            );
            assert_eq!(excerpt("one\ntwo", written, options.view(), now), expected.as_bytes());
        }
    }
}
