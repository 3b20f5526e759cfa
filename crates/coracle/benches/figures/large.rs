//! Coracle alone, with simulated nodes: 30 pods for each, in Deployments of 300.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::api::{Api, JSON, MERGE, await_events, drain, items, text};
use crate::objects::{self, CONFIG_MAPS, DEPLOYMENTS, PODS};
use crate::plane::{Plane, until};

const REPLICAS: usize = 300;

struct Large {
    plane: Plane,
    api: Api,
    nodes: usize,
    deployments: usize,
}

impl Large {
    /// Starts it, and rolls out its pods.
    async fn fill(pods: usize, flags: &str, spec: fn(&str) -> Value) -> Result<Self> {
        let (nodes, deployments) = (pods.div_ceil(30), pods.div_ceil(REPLICAS));
        let plane = Plane::coracle(&format!("--nodes={nodes} {flags}")).await?;
        let large = Self { api: plane.connect().await?, plane, nodes, deployments };
        let (began, before, is_done) = (Instant::now(), large.plane.cpu_seconds()?, Cell::new(false));
        let roll_out = async {
            for name in (0..deployments).map(|number| format!("app-{number}")) {
                large.api.create(DEPLOYMENTS, &objects::deployment(&name, REPLICAS, spec(&name))).await?;
            }
            large.await_ready(DEPLOYMENTS).await.inspect(|()| is_done.set(true))
        };
        let ((), [read, write]) = tokio::try_join!(roll_out, large.probe(&is_done))?;
        let (took, cpu, peak) = (began.elapsed(), large.plane.cpu_seconds()? - before, large.plane.peak_mebibytes()?);
        println!(
            "{pods} pods on {nodes} nodes are Ready in {took:.1?}, for {cpu:.1} s of CPU and {peak:.0} MiB at most"
        );
        println!("  meanwhile, at the 99th percentile, a read takes {read:.0?} and a write {write:.0?}");
        Ok(large)
    }

    async fn await_ready(&self, list: &str) -> Result<()> {
        until(Duration::from_millis(500), async || {
            let is_ready = |it: &Value| {
                it["status"]["observedGeneration"] == it["metadata"]["generation"]
                    && ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|key| it["status"][key] == REPLICAS)
            };
            ensure!(items(&self.api.get(list).await?).iter().all(is_ready), "a Deployment is not ready");
            Ok(())
        })
        .await
    }

    /// The 99th percentiles of single reads and of single writes, on a connection of their own.
    async fn probe(&self, is_done: &Cell<bool>) -> Result<[Duration; 2]> {
        let (api, path) = (self.plane.connect().await?, format!("{CONFIG_MAPS}/probe"));
        api.create(CONFIG_MAPS, &json!({ "metadata": { "name": "probe" } })).await?;
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        while !is_done.get() || reads.is_empty() {
            sleep(Duration::from_millis(20)).await;
            let began = Instant::now();
            api.get(&path).await?;
            reads.push(began.elapsed());
            let began = Instant::now();
            api.patch(&path, MERGE, &json!({ "data": { "count": writes.len().to_string() } })).await?;
            writes.push(began.elapsed());
        }
        Ok([reads, writes].map(|mut times| {
            times.sort();
            times[times.len() * 99 / 100]
        }))
    }

    async fn list_all(&self) -> Result<()> {
        let (before, began) = (self.plane.mebibytes()?, Instant::now());
        let (mut listing, mut most) = (Box::pin(drain(self.api.open(PODS, JSON).await?)), before);
        let length = loop {
            tokio::select! {
                length = &mut listing => break length? >> 20,
                () = sleep(Duration::from_millis(20)) => most = most.max(self.plane.mebibytes()?),
            }
        };
        println!(
            "  a full list of {length} MiB takes {:.1?}, and {:.0} MiB more memory",
            began.elapsed(),
            most - before
        );
        Ok(())
    }

    /// Changes the same pods with no watch, and then with one for each node, as its kubelet would keep.
    async fn watch_by_node(&self) -> Result<()> {
        let some = self.api.get(&format!("{PODS}?limit=3000")).await?;
        let change = |mark: &'static str| {
            let one = move |pod: &Value| {
                let path = format!("{PODS}/{}", text(&pod["metadata"]["name"]));
                async move { self.api.patch(&path, MERGE, &json!({ "metadata": { "annotations": { mark: "" } } })).await }
            };
            stream::iter(items(&some)).map(one).buffer_unordered(16).try_for_each(async |_| Ok(()))
        };
        let unwatched = self.plane.cpu_for(items(&some).len(), change("first")).await?;

        let (version, mut watches) = (self.api.version_of(PODS).await?, Vec::new());
        for group in Vec::from_iter(1..=self.nodes).chunks(50) {
            let api = self.plane.connect().await?;
            for node in group.iter().map(|number| format!("node-{number}")) {
                let path =
                    format!("/api/v1/pods?watch=true&fieldSelector=spec.nodeName%3D{node}&resourceVersion={version}");
                let own = items(&some).iter().filter(|pod| pod["spec"]["nodeName"] == *node).count();
                watches.push((api.open(&path, JSON).await?, own));
            }
        }
        let hear = try_join_all(watches.iter_mut().map(|(watch, own)| await_events(watch, *own)));
        let work = async { tokio::try_join!(change("second"), hear).map(drop) };
        let watched = self.plane.cpu_for(items(&some).len(), work).await?;
        let has_more = watches.iter_mut().any(|(watch, _)| await_events(watch, 1).now_or_never().is_some());
        ensure!(!has_more, "a watch was sent another node's pod");
        println!("  a pod's change costs {unwatched:.0} µs, and {watched:.0} µs with a watch for each node");
        Ok(())
    }
}

pub(crate) async fn scale(pods: usize) -> Result<()> {
    let mut large = Large::fill(pods, "", |_| objects::small_spec()).await?;
    large.list_all().await?;
    large.watch_by_node().await?;
    large.plane.kill_and_start(&format!("--nodes={}", large.nodes)).await?;
    println!("  after a kill it is ready in {:.1?}", large.plane.start_time);
    Ok(())
}

pub(crate) async fn spread(pods: usize) -> Result<()> {
    println!("With anti-affinity and topology spread on every pod:");
    Large::fill(pods, "", objects::spread_spec).await.map(drop)
}

/// Replaces the pods of one Deployment after another, at most one Deployment in five seconds. The clock moves on two
/// minutes each time, since Events would otherwise pile up for the whole first hour.
pub(crate) async fn churn(pods: usize, minutes: u32) -> Result<()> {
    let large = Large::fill(pods, "--test-controls", |_| objects::small_spec()).await?;
    let (began, mut pace, mut count) = (Instant::now(), tokio::time::interval(Duration::from_secs(5)), 0);
    for twelfth in 1..=12 {
        while began.elapsed() < Duration::from_secs(5) * minutes * twelfth {
            pace.tick().await;
            let (name, marks) = (format!("app-{}", count % large.deployments), json!({ "round": count.to_string() }));
            let patch = json!({ "spec": { "template": { "metadata": { "annotations": marks } } } });
            large.api.patch(&format!("{DEPLOYMENTS}/{name}"), MERGE, &patch).await?;
            large.await_ready(&format!("{DEPLOYMENTS}?fieldSelector=metadata.name%3D{name}")).await?;
            large.api.create("/coracle/v1/clock", &json!({ "advanceSeconds": 120 })).await?;
            count += 1;
        }
        let (memory, disk) = (large.plane.mebibytes()?, large.plane.disk_mebibytes()?);
        let (passed, replaced) = (began.elapsed(), count * REPLICAS);
        println!("  after {passed:.0?} and {replaced} pods replaced: {memory:.0} MiB of memory, {disk:.0} MiB of disk");
    }
    Ok(())
}

pub(crate) async fn idle() -> Result<()> {
    let (plane, seconds) = (Plane::coracle("").await?, 120);
    sleep(Duration::from_secs(5)).await;
    let cpu = plane.cpu_for(seconds, sleep(Duration::from_secs(seconds as u64)).map(Ok)).await?;
    println!("An idle default cluster uses {:.3}% of a core", cpu / 1e4);
    Ok(())
}
