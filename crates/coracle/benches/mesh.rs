//! What the mesh costs a large cluster, and how soon a pod's change reaches every proxy:
//! `cargo bench -p coracle --bench mesh [-- PODS [PROXIES]]`. `CORACLE` may name another binary to measure.
//!
//! One data folder is filled, and then opened without the mesh and with it. Memory is read from Linux's `/proc`.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coracle_mesh::Type;
use coracle_mesh::testing::{Connection, Discovery, Versions};
use coracle_mesh::wire::workload::Address;
use futures_util::future::try_join_all;
use kube::config::Kubeconfig;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

/// Of each Deployment, which has a Service, and of each node.
const PODS_EACH: usize = 100;
const CHANGES: usize = 1000;

struct Cluster {
    process: Child,
    client: kube::Client,
    mesh: Option<SocketAddr>,
}

impl Cluster {
    async fn start(folder: &Path, pods: usize, flags: &[&str]) -> Result<Self> {
        let mut command = Command::new(std::env::var_os("CORACLE").unwrap_or(env!("CARGO_BIN_EXE_coracle").into()));
        command.args(["up", "--listen=127.0.0.1:0", "--test-controls", "--data-dir"]).arg(folder).args(flags);
        let mut process =
            command.arg(format!("--nodes={}", pods.div_ceil(PODS_EACH))).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(process.stdout.take().context("it has no output")?).lines().map_while(Result::ok);
        let greeting: Vec<String> = lines.take_while(|line| !line.contains("KUBECONFIG")).collect();
        let mesh = greeting.iter().find_map(|line| line.split_once("ztunnel at https://")?.1.parse().ok());
        let kubeconfig = Kubeconfig::read_from(folder.join("kubeconfig"))?;
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        config.read_timeout = None;
        let cluster = Self { process, client: config.try_into()?, mesh };
        cluster.settle().await.map(|()| cluster)
    }

    async fn call(&self, method: &str, path: &str, body: Value) -> Result<Value> {
        let type_ = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", type_);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        Ok(self.client.request(request.body(body)?).await?)
    }

    async fn settle(&self) -> Result<()> {
        self.call("POST", "/coracle/v1/clock", json!({ "advanceSeconds": 0 })).await.map(drop)
    }

    async fn fill(&self, pods: usize) -> Result<()> {
        for name in (0..pods.div_ceil(PODS_EACH)).map(|number| format!("application-{number}")) {
            let (metadata, labels) = (json!({ "name": name }), json!({ "app": name }));
            let template = json!({
                "metadata": { "labels": labels, "annotations": { "ambient.istio.io/redirection": "enabled" } },
                "spec": { "containers": [{ "name": "c", "image": "i", "ports": [{ "name": "http", "containerPort": 8080 }] }] },
            });
            let spec = json!({ "replicas": PODS_EACH, "selector": { "matchLabels": labels }, "template": template });
            let deployment = json!({ "metadata": metadata, "spec": spec });
            self.call("POST", "/apis/apps/v1/namespaces/default/deployments", deployment).await?;
            let spec = json!({ "selector": labels, "ports": [{ "port": 80, "targetPort": "http" }] });
            self.call("POST", "/api/v1/namespaces/default/services", json!({ "metadata": metadata, "spec": spec }))
                .await?;
        }
        self.settle().await
    }

    async fn connect(&self) -> Result<Discovery> {
        let (namespace, asked) = ("/api/v1/namespaces/default", json!({ "spec": { "audiences": ["istio-ca"] } }));
        let token = self.call("POST", &format!("{namespace}/serviceaccounts/default/token"), asked).await?;
        let root = self.call("GET", &format!("{namespace}/configmaps/istio-ca-root-cert"), Value::Null).await?;
        let (root, token) =
            (root["data"]["root-cert.pem"].as_str().context("no root")?, token["status"]["token"].as_str());
        Ok(Connection::open(self.mesh.context("it has no mesh")?, root, token).await?.discover().await?)
    }

    /// Once the allocator has had time to give back what was freed.
    async fn mebibytes(&self) -> Result<f64> {
        tokio::time::sleep(Duration::from_secs(15)).await;
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
        Ok(size.context("the kernel gives no resident size")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Connects as one that holds `known`, and gives the addresses that it is sent by name, if `keeps_them`.
async fn synchronise(cluster: &Cluster, known: &Versions, keeps_them: bool) -> Result<(Discovery, Versions)> {
    let (mut stream, mut sent) = (cluster.connect().await?, Versions::default());
    stream.subscribe(known);
    for _ in Type::ALL {
        let resources = stream.accept().await?.resources.into_iter().filter(|_| keeps_them);
        sent[Type::Address as usize].extend(resources.map(|resource| (resource.name, resource.version)));
    }
    Ok((stream, sent))
}

/// Tells when each revision of a workload arrives.
async fn listen(mut stream: Discovery, arrivals: UnboundedSender<(String, Instant)>) -> Result<()> {
    loop {
        for workload in stream.accept().await?.resources.iter().filter_map(|it| it.decoded::<Address>().workload) {
            arrivals.send((workload.canonical_revision, Instant::now()))?;
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut numbers = std::env::args().filter_map(|word| word.parse::<usize>().ok());
    let (pods, proxies) = (numbers.next().unwrap_or(50_000), numbers.next().unwrap_or(100));
    let folder = tempfile::tempdir()?;
    Cluster::start(folder.path(), pods, &[]).await?.fill(pods).await?;
    let without = Cluster::start(folder.path(), pods, &[]).await?.mebibytes().await?;
    println!("{pods} pods take {without:.0} MiB without the mesh");

    let cluster = Cluster::start(folder.path(), pods, &["--mesh-listen=127.0.0.1:0"]).await?;
    println!("the mesh adds {:.0} MiB with no proxy", cluster.mebibytes().await? - without);
    let (nothing, began) = (Versions::default(), Instant::now());
    let mut first = try_join_all((0..proxies).map(|at| synchronise(&cluster, &nothing, at == 0))).await?;
    let (took, known) = (began.elapsed(), std::mem::take(&mut first[0].1));
    let added = cluster.mebibytes().await? - without;
    println!("{proxies} proxies have {} addresses each in {took:.1?}, and it adds {added:.0} MiB", known[0].len());
    drop(first);

    let began = Instant::now();
    let again = try_join_all((0..proxies).map(|_| synchronise(&cluster, &known, false))).await?;
    println!("all reconnect at once, naming what they hold, in {:.1?}", began.elapsed());
    let (sender, mut arrivals) = unbounded_channel();
    again.into_iter().for_each(|(stream, _)| drop(tokio::spawn(listen(stream, sender.clone()))));

    let names = Vec::from_iter(known[0].keys().filter_map(|uid| uid.strip_prefix("Kubernetes//Pod/default/")));
    ensure!(names.len() >= pods, "only {} pods are running", names.len());
    let mut delays = Vec::new();
    for change in 0..CHANGES {
        let (name, revision, began) = (names[change * names.len() / CHANGES], format!("v{change}"), Instant::now());
        let patch = json!({ "metadata": { "labels": { "version": revision } } });
        cluster.call("PATCH", &format!("/api/v1/namespaces/default/pods/{name}"), patch).await?;
        let mut last = began;
        for _ in 0..proxies {
            let (seen, at) =
                tokio::time::timeout(Duration::from_secs(60), arrivals.recv()).await?.context("all left")?;
            ensure!(seen == revision, "a proxy was sent {seen} in place of {revision}");
            last = last.max(at);
        }
        delays.push(last - began);
    }
    delays.sort();
    let [median, high, worst] = [CHANGES / 2, CHANGES * 99 / 100, CHANGES - 1].map(|rank| delays[rank]);
    println!(
        "from a pod's write to the last proxy: median {median:.1?}, 99th percentile {high:.1?}, worst {worst:.1?}"
    );
    println!("after that the mesh adds {:.0} MiB", cluster.mebibytes().await? - without);
    Ok(())
}
