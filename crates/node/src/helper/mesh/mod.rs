//! The node's part in the ambient mesh: it puts the pods that are labelled for it behind ztunnel, and takes them out.
//!
//! The annotation tells other pods' proxies to use mutual TLS. So it is set after all else, and removed before all else.

mod capture;
mod standing;
mod zds;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use coracle_api::core::v1::shape;
use coracle_object::{Text, Value};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

pub(super) use self::standing::Standing;
use self::standing::{MODE, REDIRECTION, SYSTEM, Terms, has_mesh};
use self::zds::Proxy;
use super::cni::Sandbox;
use super::{Complaint, Helper, REPAIR_EVERY, patiently};
use crate::{api, layout, system};

/// How long a new pod waits to be enrolled. The kubelet then tries it again.
const ENROLMENT_TIME: Duration = Duration::from_secs(15);
const RETRY_EVERY: Duration = Duration::from_secs(2);
const WRITE_TIME: Duration = Duration::from_secs(10);
/// While ztunnel is upgraded there are two.
const MOST_PROXIES: usize = 4;

/// What new pods wait on.
#[derive(Default)]
pub(super) struct Mesh(watch::Sender<Progress>);

#[derive(Default)]
struct Progress {
    /// By sandbox.
    enrolled: BTreeSet<String>,
    /// Why others are not.
    obstacle: String,
}

/// A pod that may have rules. Each is also a file, so that a helper which starts again can take it out.
struct Member {
    sandbox: Sandbox,
    terms: Terms,
    has_rules: bool,
}

/// What the cluster says of a pod.
struct Order {
    terms: Option<Terms>,
    redirection: Option<Text>,
}

fn file_of(sandbox: &Sandbox) -> PathBuf {
    Path::new(layout::MESH_MEMBERS).join(format!("{}.json", sandbox.id))
}

impl Helper {
    fn has_mesh(&self) -> bool {
        self.facts.namespaces.now().get("", SYSTEM).is_some_and(has_mesh)
    }

    /// `None` if the pod is not known. One whose object has gone stays as it is, for as long as it runs.
    fn order_for(&self, Sandbox { namespace, name, uid, .. }: &Sandbox) -> Option<Order> {
        let (has_mesh, namespaces, pods) = (self.has_mesh(), self.facts.namespaces.now(), self.facts.pods.now());
        let standing = &pods.get(namespace, name).filter(|pod| pod.uid == *uid)?.mesh;
        let terms = standing.terms_in(namespaces.get("", namespace)?).filter(|_| has_mesh);
        Some(Order { terms, redirection: standing.redirection.clone() })
    }
}

/// Holds a new pod that belongs in the mesh until it is in it.
pub(super) async fn admit(helper: &Helper, sandbox: &Sandbox) -> Result<()> {
    if !helper.has_mesh() {
        return Ok(());
    }
    let mut progress = helper.mesh.0.subscribe();
    let admit = async {
        catch_up_with_namespace(helper, &sandbox.namespace).await?;
        if helper.order_for(sandbox).context("the pod has gone")?.terms.is_some() {
            progress.wait_for(|progress| progress.enrolled.contains(&sandbox.id)).await?;
        }
        Ok(())
    };
    let admitted = timeout(ENROLMENT_TIME, admit).await;
    admitted.map_err(|_| anyhow!("the pod cannot join the mesh yet: {}", helper.mesh.0.borrow().obstacle))?
}

/// Its label may have been set just before the pod was made, and have come by a slower watch.
async fn catch_up_with_namespace(helper: &Helper, name: &str) -> Result<()> {
    let (namespaces, only) = (api::objects::<shape::Namespace>(&helper.client, ""), format!("metadata.name={name}"));
    loop {
        let listed = namespaces.list(&ListParams::default().fields(&only)).await.map_err(api::plain)?;
        let mode = listed.iter().find_map(|namespace| namespace.labels().get(MODE)).map(String::as_str);
        let caught_up = helper
            .facts
            .namespaces
            .until(|known| known.get("", name).and_then(|labels| labels.get(MODE)).and_then(Value::as_str) == mode);
        if timeout(Duration::from_millis(500), caught_up).await.is_ok() {
            return Ok(());
        }
    }
}

/// Until the cluster has a mesh, it does nothing.
pub(super) async fn keep(helper: &Helper) -> Result<()> {
    let (facts, mut agent) = (&helper.facts, Agent::resume(helper));
    if agent.members.is_empty() {
        facts.namespaces.until(|all| all.get("", SYSTEM).is_some_and(has_mesh)).await;
    }
    let (listener, mut complaint) = (zds::listen()?, Complaint::default());
    let mut repair = interval(REPAIR_EVERY);
    repair.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let changes = (facts.namespaces.next_change(), facts.pods.next_change(), helper.sandboxes.next_change());
        let outcome = agent.bring_up_to_date().await;
        let (has_failed, has_members) = (outcome.is_err(), !agent.members.is_empty());
        complaint.note(outcome);
        let has_room = agent.proxies.len() < MOST_PROXIES;
        let departures = agent.proxies.iter_mut().enumerate().map(|(at, proxy)| proxy.gone().map(move |()| at));
        let mut departures = FuturesUnordered::from_iter(departures);
        let (mut arrived, mut gone) = (None, None);
        tokio::select! {
            () = changes.0 => {}
            () = changes.1 => {}
            () = changes.2 => {}
            (stream, _) = patiently(|| listener.accept()), if has_room => arrived = Some(Proxy::new(stream)),
            Some(at) = departures.next() => gone = Some(at),
            () = sleep(RETRY_EVERY), if has_failed => {}
            _ = repair.tick(), if has_members => agent.probed = None,
        }
        drop(departures);
        gone.into_iter().for_each(|at| drop(agent.proxies.remove(at)));
        agent.proxies.extend(arrived);
    }
}

struct Agent<'a> {
    helper: &'a Helper,
    /// By sandbox.
    members: BTreeMap<String, Member>,
    proxies: Vec<Proxy>,
    /// Whose probes pass, if that is known.
    probed: Option<Vec<Ipv4Addr>>,
}

impl<'a> Agent<'a> {
    fn resume(helper: &'a Helper) -> Self {
        let member = |sandbox: &Sandbox| {
            let terms = system::read_json(&file_of(sandbox)).ok()?;
            Some((sandbox.id.clone(), Member { sandbox: sandbox.clone(), terms, has_rules: false }))
        };
        Self {
            helper,
            members: helper.sandboxes.now().values().filter_map(member).collect(),
            proxies: Vec::new(),
            probed: None,
        }
    }

    /// One pod's failure holds up no other.
    async fn bring_up_to_date(&mut self) -> Result<()> {
        let sandboxes = self.helper.sandboxes.now().values().cloned().collect_vec();
        let is_gone = |id: &String, _: &mut Member| sandboxes.iter().all(|sandbox| sandbox.id != *id);
        let gone = self.members.extract_if(.., is_gone).map(|(_, member)| system::remove(file_of(&member.sandbox)));
        let mut outcomes = gone.collect_vec();
        for sandbox in &sandboxes {
            outcomes.push(self.follow_order(sandbox).await);
        }
        outcomes.push(self.let_probes_pass().await);
        outcomes.extend(self.brief_proxies().await);

        let mut enrolled = BTreeSet::new();
        for member in self.members.values_mut() {
            let is_served = self.probed.is_some() && self.proxies.iter().any(|proxy| proxy.serves(&member.sandbox));
            let outcome = member.enrol(self.helper, is_served).await;
            enrolled.extend((is_served && outcome.is_ok()).then(|| member.sandbox.id.clone()));
            outcomes.push(outcome);
        }
        let obstacle = outcomes.into_iter().filter_map(Result::err).map(|why| format!("{why:#}")).take(4).join("; ");
        self.helper.mesh.0.send_replace(Progress { enrolled, obstacle: obstacle.clone() });
        ensure!(obstacle.is_empty(), "{obstacle}");
        Ok(())
    }

    /// Makes the pod a member, or takes it out.
    async fn follow_order(&mut self, sandbox: &Sandbox) -> Result<()> {
        let Some(Order { terms, redirection }) = self.helper.order_for(sandbox) else { return Ok(()) };
        let known = self.members.get(&sandbox.id).map(|member| &member.terms);
        match terms {
            Some(terms) if known != Some(&terms) => {
                system::write(file_of(sandbox), serde_json::to_vec(&terms)?)?;
                self.members.insert(sandbox.id.clone(), Member { sandbox: sandbox.clone(), terms, has_rules: false });
            }
            None if known.is_some() => {
                annotate(self.helper, sandbox, None).await?;
                capture::remove(sandbox).await?;
                system::remove(file_of(sandbox))?;
                self.members.remove(&sandbox.id);
            }
            None if redirection.is_some() => annotate(self.helper, sandbox, None).await?,
            _ => {}
        }
        Ok(())
    }

    async fn let_probes_pass(&mut self) -> Result<()> {
        let addresses = self.members.values().map(|member| member.sandbox.address).collect_vec();
        if self.probed.take().is_none_or(|probed| probed != addresses) {
            capture::let_probes_reach(&addresses).await?;
        }
        self.probed = Some(addresses);
        Ok(())
    }

    async fn brief_proxies(&mut self) -> Vec<Result<()>> {
        let pods = self.members.values().map(|member| (&member.sandbox, member.terms.account.as_str())).collect_vec();
        let mut failures = Vec::new();
        for mut proxy in std::mem::take(&mut self.proxies) {
            match proxy.hand_over(&pods).await {
                Ok(refusals) => {
                    failures.extend(refusals.iter().map(|refusal| anyhow!("ztunnel does not serve {refusal}")));
                    self.proxies.push(proxy);
                }
                Err(why) => failures.push(why.context("a ztunnel was disconnected")),
            }
        }
        if self.proxies.is_empty() && !pods.is_empty() {
            failures.push(anyhow!("no ztunnel is connected at {}", layout::ZTUNNEL_SOCKET));
        }
        failures.into_iter().map(Err).collect()
    }
}

impl Member {
    /// It gets its rules even if no ztunnel serves it: it is then cut off, which is safer than in the clear.
    async fn enrol(&mut self, helper: &Helper, is_served: bool) -> Result<()> {
        if !self.has_rules {
            capture::install(&self.sandbox, self.terms.captures_dns).await?;
            self.has_rules = true;
        }
        let Some(Order { terms: Some(_), redirection }) = helper.order_for(&self.sandbox) else { return Ok(()) };
        match (redirection.as_deref(), is_served) {
            (Some("enabled"), _) | (Some("pending"), false) => Ok(()),
            (_, true) => annotate(helper, &self.sandbox, Some("enabled")).await,
            (_, false) => annotate(helper, &self.sandbox, Some("pending")).await,
        }
    }
}

async fn annotate(helper: &Helper, Sandbox { namespace, name, uid, .. }: &Sandbox, value: Option<&str>) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": {REDIRECTION: value}}}));
    let how = PatchParams { field_manager: Some(api::MANAGER.into()), ..PatchParams::default() };
    let pods = api::objects::<shape::Pod>(&helper.client, namespace);
    let patched = async { timeout(WRITE_TIME, pods.patch_status(name, &how, &patch)).await?.map_err(api::plain) };
    patched.await.map(drop).with_context(|| format!("cannot annotate the pod {namespace}/{name}"))
}
