//! What a node needs that no stock program does. Each part follows the cluster through mirrors, and goes on with
//! what it last knew while the control plane is away.

pub(crate) mod cni;
pub mod dns;
mod facts;
mod firewall;
mod mesh;
mod mirror;
mod routes;
mod volumes;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use coracle_object::Text;
use ipnet::Ipv4Net;
use kube::Client;
use kube::config::AuthInfo;
pub(crate) use volumes::PROVISIONER;

use self::cni::{Sandbox, Sandboxes};
use self::facts::Facts;
use self::firewall::Firewall;
use crate::joining::{self, accounts};
use crate::layout;
use crate::machine::{Link, Membership};

/// Nothing tells us when someone else removes our routes, so they and the like are looked at this often.
const REPAIR_EVERY: Duration = Duration::from_secs(30);

/// How long a new pod waits for its rules. The kubelet then tries it again.
const ADMISSION_TIME: Duration = Duration::from_secs(30);

pub(crate) struct Helper {
    client: Client,
    name: Text,
    link: Link,
    /// Where all the cluster's pods have their addresses.
    pod_range: Ipv4Net,
    facts: Facts,
    sandboxes: Sandboxes,
    firewall: Firewall,
    mesh: mesh::Mesh,
}

impl Helper {
    pub(crate) fn new(membership: &Membership, link: Link) -> Result<Self> {
        let authority = std::fs::read(layout::AUTHORITY).with_context(|| format!("cannot read {}", layout::AUTHORITY));
        let account = AuthInfo { token_file: Some(layout::HELPER_TOKEN.to_owned()), ..AuthInfo::default() };
        let client = joining::client(&membership.server, &pem::parse(authority?)?, account)?;
        Ok(Self {
            name: Text::new(&membership.name),
            link,
            pod_range: membership.pod_range,
            facts: Facts::follow(&client),
            sandboxes: Sandboxes::open()?,
            firewall: Firewall::default(),
            mesh: mesh::Mesh::default(),
            client,
        })
    }

    /// Returns only if a part cannot start.
    pub(crate) async fn run(&self) -> Result<()> {
        let parts = tokio::try_join!(
            accounts::keep_fresh(&self.client),
            self.sandboxes.serve(async |sandbox| self.admit(sandbox).await),
            cni::keep_configured(self),
            firewall::keep(self),
            mesh::keep(self),
            routes::keep(self),
            dns::serve(&self.client),
            volumes::keep(&self.client, &self.name),
        );
        parts.map(drop)
    }

    /// None of a pod's containers starts until this has succeeded.
    async fn admit(&self, sandbox: &Sandbox) -> Result<()> {
        let admit = async {
            self.facts.catch_up_with(&self.client, sandbox).await?;
            firewall::install(self).await
        };
        let admitted = tokio::time::timeout(ADMISSION_TIME, admit).await;
        admitted
            .map_err(|_| anyhow!("the control plane has not yet told this node of the pod's NetworkPolicies"))??;
        mesh::admit(self, sandbox).await
    }

    pub(crate) async fn until_own_node(&self, holds: impl Fn(&facts::Node) -> bool) {
        self.facts.nodes.until(|nodes| nodes.get("", &self.name).is_some_and(&holds)).await;
    }

    /// Where this node's pods have their addresses.
    fn own_range(&self) -> Option<Ipv4Net> {
        self.facts.nodes.now().get("", &self.name)?.range
    }
}

/// Logs a failure that is tried again and again once, and not each time.
#[derive(Default)]
struct Complaint(String);

impl Complaint {
    fn note(&mut self, result: Result<()>) {
        let failure = result.err().map(|error| format!("{error:#}")).unwrap_or_default();
        if failure != self.0 && !failure.is_empty() {
            tracing::warn!("{failure}");
        }
        self.0 = failure;
    }
}

/// Taking a connection or a packet fails only for a while, as when the process is out of files.
async fn patiently<T, Attempt: Future<Output = std::io::Result<T>>>(attempt: impl Fn() -> Attempt) -> T {
    loop {
        match attempt().await {
            Ok(taken) => return taken,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
