//! A report as one HTML page. The page draws itself from data, a screenful at a time, and only ever sets text.

use std::cmp::Reverse;

use anyhow::Result;
use coracle_object::Value;
use itertools::Itertools;
use serde::Serialize;

use super::tally::{Cluster, Report};

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    cluster: &'a Cluster,
    causes: Vec<Cause<'a>>,
}

/// Pods that wait alike, so that their message is in the page once.
#[derive(Serialize)]
struct Cause<'a> {
    reason: &'a str,
    message: &'a str,
    requests: &'a Value,
    /// Each one's namespace, name and node.
    pods: Vec<[&'a str; 3]>,
}

pub(super) fn render(Report { cluster, pending }: &Report) -> Result<String> {
    let alike = pending.iter().into_group_map_by(|pod| (&pod.reason, &pod.message, pod.requests.to_string()));
    let causes = alike.into_values().map(|pods| Cause {
        reason: &pods[0].reason,
        message: &pods[0].message,
        requests: &pods[0].requests,
        pods: pods.iter().map(|pod| [&*pod.namespace, &*pod.name, &*pod.node]).collect(),
    });
    let causes = causes.sorted_by_key(|cause| (Reverse(cause.pods.len()), cause.pods[0])).collect();
    // Without a `<`, nothing in the data can end its element.
    let data = serde_json::to_string(&Data { cluster, causes })?.replace('<', "\\u003c");
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        data = data
    ))
}
