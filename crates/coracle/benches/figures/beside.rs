//! The work that upstream and coracle both do.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use http::Method;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::api::{APPLY, Api, JSON, MERGE, PROTOBUF, await_events, drain, items, text};
use crate::objects::{self, CONFIG_MAPS, DEPLOYMENTS, PODS};
use crate::plane::{Plane, Side, until};

/// What was measured, in which unit, and how much of it.
pub(crate) type Figure = (&'static str, &'static str, f64);

const PAUSE: Duration = Duration::from_millis(50);

pub(crate) async fn footprint(side: Side) -> Result<Vec<Figure>> {
    let plane = Plane::start(side, true).await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let (idle, api) = (plane.mebibytes()?, plane.connect().await?);
    for number in 0..21 {
        api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &objects::definition(number)).await?;
        until(PAUSE, async || api.get(&format!("/apis/example.com/v1/things{number}")).await).await?;
    }
    api.get("/openapi/v3").await?;
    Ok(vec![
        ("Start, until a pod can be created", "ms", plane.start_time.as_secs_f64() * 1e3),
        ("Memory when idle", "MiB", idle),
        ("Memory with 21 definitions", "MiB", plane.mebibytes()?),
    ])
}

pub(crate) async fn requests(side: Side) -> Result<Vec<Figure>> {
    let plane = Plane::start(side, false).await?;
    let api = plane.connect().await?;
    let account = json!({ "metadata": { "name": "default" } });
    until(PAUSE, async || api.create("/api/v1/namespaces/default/serviceaccounts", &account).await).await?;
    let read = async |count, clients, path: &str, media_type| {
        repeat(&plane, count, clients, async |api| drain(api.open(path, media_type).await?).await).await
    };

    let metadata = json!({ "generateName": "shop-", "labels": { "app": "shop" } });
    let pod = Bytes::from(json!({ "metadata": metadata, "spec": objects::typical_spec() }).to_string());
    let create = async |api: &Api| drain(api.send(Method::POST, PODS, JSON, pod.clone()).await?).await;
    let create = repeat(&plane, 2000, 16, create).await?;
    // Version 0 lets upstream answer from its cache.
    let first = api.get(&format!("{PODS}?limit=1")).await?;
    let one = format!("{PODS}/{}?resourceVersion=0", text(&first["items"][0]["metadata"]["name"]));
    let all = format!("{PODS}?resourceVersion=0");
    let mut figures = vec![
        ("CPU to create a pod", "µs", create),
        ("CPU to get a pod", "µs", read(16_000, 16, &one, JSON).await?),
        ("CPU to list 2,000 pods as JSON", "ms", read(32, 2, &all, JSON).await? / 1e3),
        ("CPU to list them as protobuf", "ms", read(128, 2, &all, PROTOBUF).await? / 1e3),
        ("CPU to apply a Deployment", "µs", applies(&plane, &api, 2000).await?),
    ];
    let [alone, in_burst] = fan_out(&plane, &api, 200, 250).await?;
    figures.extend([("CPU for a lone watch event", "µs", alone), ("CPU for one in a burst", "µs", in_burst)]);
    Ok(figures)
}

/// Each client has a connection of its own, and one request at a time.
async fn repeat(plane: &Plane, count: usize, clients: usize, ask: impl AsyncFn(&Api) -> Result<usize>) -> Result<f64> {
    let client = async |_| {
        let api = plane.connect().await?;
        for _ in 0..count / clients {
            ask(&api).await?;
        }
        anyhow::Ok(())
    };
    plane.cpu_for(count, async { try_join_all((0..clients).map(client)).await.map(drop) }).await
}

async fn applies(plane: &Plane, api: &Api, count: usize) -> Result<f64> {
    let path = format!("{DEPLOYMENTS}/shop?fieldManager=bench");
    let work = async {
        for replicas in 0..count {
            api.patch(&path, APPLY, &objects::deployment("shop", replicas, objects::typical_spec())).await?;
        }
        Ok(())
    };
    plane.cpu_for(count, work).await
}

/// First each write waits until all have the last, so that no two events share a packet. Then none waits.
async fn fan_out(plane: &Plane, api: &Api, watchers: usize, writes: usize) -> Result<[f64; 2]> {
    api.create(CONFIG_MAPS, &json!({ "metadata": { "name": "watched" }, "data": { "text": "x".repeat(1000) } }))
        .await?;
    let path = format!("{CONFIG_MAPS}?watch=true&resourceVersion={}", api.version_of(CONFIG_MAPS).await?);
    let mut watches = try_join_all((0..watchers).map(async |_| plane.connect().await?.open(&path, JSON).await)).await?;
    let mut deliver = async |counts: Range<usize>| {
        let events = counts.len();
        let read = try_join_all(watches.iter_mut().map(|watch| await_events(watch, events)));
        tokio::try_join!(write_counts(api, counts), read).map(drop)
    };
    let one_by_one = async {
        for count in 0..writes {
            deliver(count..count + 1).await?;
        }
        Ok(())
    };
    let alone = plane.cpu_for(watchers * writes, one_by_one).await?;
    Ok([alone, plane.cpu_for(watchers * writes, deliver(writes..2 * writes)).await?])
}

async fn write_counts(api: &Api, counts: Range<usize>) -> Result<()> {
    for count in counts {
        let patch = json!({ "data": { "count": count.to_string() } });
        api.patch(&format!("{CONFIG_MAPS}/watched"), MERGE, &patch).await?;
    }
    Ok(())
}

/// From Deployments to bound pods. Neither side has kubelets.
pub(crate) async fn rollout(side: Side) -> Result<Vec<Figure>> {
    let (nodes, deployments, replicas) = (200, 50, 100);
    let plane = Plane::start(side, true).await?;
    let api = plane.connect().await?;
    for number in 0..nodes {
        api.create("/api/v1/nodes", &objects::ready_node(&format!("node-{number}"))).await?;
    }
    until(PAUSE, async || {
        let is_untainted = items(&api.get("/api/v1/nodes").await?).iter().all(|node| node["spec"]["taints"].is_null());
        ensure!(is_untainted, "a node is not ready");
        Ok(())
    })
    .await?;

    let create = async {
        for number in 0..deployments {
            let deployment = objects::deployment(&format!("app-{number}"), replicas, objects::small_spec());
            api.create(DEPLOYMENTS, &deployment).await?;
        }
        Ok(())
    };
    let (pods, began) = (deployments * replicas, Instant::now());
    let cpu = plane.cpu_for(pods, async { tokio::try_join!(create, await_bound(&api, pods)).map(drop) }).await?;
    Ok(vec![
        ("Time to roll out 5,000 pods", "s", began.elapsed().as_secs_f64()),
        ("CPU for each of those pods", "µs", cpu),
        ("Peak memory meanwhile", "MiB", plane.peak_mebibytes()?),
    ])
}

/// Upstream ends a watch that falls behind, so this goes on from the last event, or after an error from the start.
async fn await_bound(api: &Api, pods: usize) -> Result<()> {
    let (mut bound, mut version) = (HashSet::new(), String::new());
    while bound.len() < pods {
        let path = format!("{PODS}?watch=true&fieldSelector=spec.nodeName!%3D&resourceVersion={version}");
        let mut watch = api.open(&path, "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").await?;
        let mut unread = Vec::new();
        while bound.len() < pods
            && let Some(frame) = watch.frame().await
        {
            unread.extend_from_slice(&frame?.into_data().unwrap_or_default());
            while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                let event: Value = serde_json::from_slice(unread.drain(..=end).as_slice())?;
                bound.extend(event["object"]["metadata"]["name"].as_str().map(String::from));
                version = text(&event["object"]["metadata"]["resourceVersion"]).into();
            }
        }
    }
    Ok(())
}
