//! `can-reach`: what NetworkPolicy and the mesh's policies say of a connection between two pods.

use coracle_api::core::v1;
use coracle_api::networking::v1::NetworkPolicy;
use coracle_object::{Map, Value};
use coracle_policy::network::{Connection, Decision, Network, Party, Pod, Policy, Protocol};
use itertools::Itertools;

use crate::answer::{Answer, Doc, record};
use crate::error::{Code, Result, usage};
use crate::link::{Link, Query};
use crate::loose::Loose;

/// Where a connection within the mesh arrives, whatever port it is for.
const TUNNEL_PORT: u16 = 15008;
const MESH_NAMESPACE: &str = "istio-system";

#[derive(clap::Args)]
pub(crate) struct CanReach {
    /// The pod that connects
    #[arg(value_name = "NAMESPACE/POD")]
    from: String,
    /// The pod that it connects to
    #[arg(value_name = "NAMESPACE/POD")]
    to: String,
    /// A number, or the name of one of the second pod's ports
    port: String,
    /// The port's protocol
    #[arg(long, default_value = "TCP", value_parser = ["TCP", "UDP", "SCTP"], ignore_case = true)]
    protocol: String,
}

struct Check {
    layer: &'static str,
    is_allowed: bool,
    /// Empty if it is the want of a policy that decides.
    rule: String,
    why: String,
}

impl CanReach {
    pub(crate) async fn run(&self, link: &Link<'_>) -> Result<Answer> {
        let pod = async |word: &str| {
            let (namespace, name) = word.split_once('/').unwrap_or((link.namespace.as_str(), word));
            if namespace.is_empty() || name.is_empty() {
                return Err(usage("a pod is NAMESPACE/POD"));
            }
            link.unredacted(&link.kind("pods").await?.url(namespace, name)).await
        };
        let (from, to) = (pod(&self.from).await?, pod(&self.to).await?);
        let [source, destination] = [&from, &to].map(|pod| Pod::of(v1::Pod::of(pod)));
        let protocol =
            Protocol::named(&self.protocol.to_uppercase()).ok_or_else(|| usage("there is no such protocol"))?;
        let port = self
            .port
            .parse::<u16>()
            .ok()
            .filter(|port| *port != 0)
            .or_else(|| destination.ports_named(&self.port, protocol).next());
        let port = port.ok_or_else(|| {
            usage(format_args!("{:?} is no port's number, nor the name of one of {}", self.port, to.title()))
        })?;

        let mesh = if protocol == Protocol::Tcp { Some(mesh_verdict(link, &from, &to, port).await?) } else { None };
        let is_tunnelled = mesh.as_ref().is_some_and(|verdict| verdict.is_tunnelled);
        let (mut policies, mut namespaces) = (Vec::new(), Vec::new());
        for namespace in [from.namespace(), to.namespace()].into_iter().dedup() {
            let listed = link
                .list_unredacted(&Query::all(link.kind("networkpolicies.networking.k8s.io").await?, namespace))
                .await?;
            policies.extend(listed.iter().map(|policy| Policy::of(NetworkPolicy::of(policy))));
            namespaces.push(link.unredacted(&link.kind("namespaces").await?.url("", namespace)).await?);
        }
        let network = Network::new(&policies, namespaces.iter().map(|it| (it.name(), it.entries("metadata.labels"))));
        let port = if is_tunnelled { TUNNEL_PORT } else { port };
        let verdict =
            network.judge(Connection { from: Party::Pod(&source), to: Party::Pod(&destination), protocol, port });

        let mut checks = vec![Check::of("egress", &verdict.egress), Check::of("ingress", &verdict.ingress)];
        let mut notes = Vec::from_iter(
            is_tunnelled.then(|| format!("the mesh tunnels it, so NetworkPolicy sees port {TUNNEL_PORT}")),
        );
        if let Some(mesh) = mesh {
            let rule = mesh.decider.map(|it| {
                let place = it.rule.map(|at| format!(" rules[{at}]")).unwrap_or_default();
                format!("{} {}/{}{place}", it.kind, it.namespace, it.name)
            });
            checks.push(Check {
                layer: "mesh",
                is_allowed: mesh.is_allowed,
                rule: rule.unwrap_or_default(),
                why: mesh.reason,
            });
            notes.extend(mesh.caveats);
        }
        let denial = checks.iter().find(|check| !check.is_allowed);
        let decider = denial.or(checks.iter().rfind(|check| !check.rule.is_empty()));
        let rule = decider
            .map_or("none, as no policy applies", |check| if check.rule.is_empty() { &check.why } else { &check.rule });
        let rows = checks
            .iter()
            .map(|it| record! { "layer": it.layer, "allowed": it.is_allowed, "rule": &it.rule, "why": &it.why });
        Ok(Answer::of(
            record! { "allowed": denial.is_none(), "rule": rule, "checks": Doc::table(rows), "notes": notes },
        ))
    }
}

impl Check {
    fn of(layer: &'static str, decision: &Decision<'_>) -> Self {
        let name = |policy: &Policy| format!("NetworkPolicy {}/{}", policy.namespace, policy.name);
        let (rule, why) = match decision {
            Decision::Open => (String::new(), "no NetworkPolicy selects the pod"),
            Decision::Local => (String::new(), "a pod cannot be kept from itself or its node"),
            Decision::Allowed { policy, rule } => (format!("{} {layer}[{rule}]", name(policy)), "this rule matches"),
            Decision::Denied { policies } => {
                (policies.iter().map(|it| name(it)).join(" and "), "it selects the pod and no rule matches")
            }
        };
        Self { layer, is_allowed: decision.is_allowed(), rule, why: why.into() }
    }
}

async fn mesh_verdict(link: &Link<'_>, from: &Map, to: &Map, port: u16) -> Result<coracle_mesh::Verdict> {
    let as_json = |object: &Map| serde_json::json!(Value::from(object.clone()));
    let mut policies: [Vec<serde_json::Value>; 2] = Default::default();
    for (found, plural) in policies.iter_mut().zip(["authorizationpolicies", "peerauthentications"]) {
        // A cluster with no mesh serves neither.
        let kind = match link.kind(&format!("{plural}.security.istio.io")).await {
            Err(error) if error.code == Code::Usage => continue,
            kind => kind?,
        };
        for namespace in [to.namespace(), MESH_NAMESPACE].into_iter().dedup() {
            found.extend(link.list_unredacted(&Query::all(kind.clone(), namespace)).await?.iter().map(as_json));
        }
    }
    let verdict = coracle_mesh::can_reach(&policies[0], &policies[1], &as_json(from), &as_json(to), port);
    verdict.map_err(|why| Code::UpstreamInvalid.says(why))
}
