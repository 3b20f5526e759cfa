//! What ztunnel will decide about a connection between two pods, and why.

use std::net::IpAddr;

use coracle_control::Name;
use coracle_object::Text;
use coracle_store::Header;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::matching::Connection;
use super::{Peer, Policies, Translation, translate};
use crate::kinds::Document;
use crate::kinds::security::{AuthorizationPolicy, PeerAuthentication};
use crate::names::{Identity, REDIRECTION};
use crate::wire::security::{Action, Authorization, Scope};

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub is_allowed: bool,
    /// Whether the connection is mutual TLS. NetworkPolicy then sees it arrive at port 15008.
    pub is_tunnelled: bool,
    /// One sentence.
    pub reason: String,
    /// `None` if it is the want of a policy or of a match that decides.
    pub decider: Option<Decider>,
    /// Where the destination's AuthorizationPolicies are not enforced as they were written.
    pub caveats: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decider {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// Its place in `spec.rules`. A PeerAuthentication has none.
    pub rule: Option<usize>,
}

type Pod = Document<PodSpec, PodStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    service_account_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    #[serde(rename = "podIP")]
    address: Option<IpAddr>,
}

/// Whether the pod `from` may open a TCP connection straight to `port` of the pod `to`.
///
/// All are objects as any cluster serves them. Policies of other namespaces may be among them, and those of
/// `istio-system` must be. The error names an object that cannot be read.
pub fn can_reach(
    authorization_policies: &[Value],
    peer_authentications: &[Value],
    from: &Value,
    to: &Value,
    port: u16,
) -> Result<Verdict, String> {
    let mut policies = Policies::default();
    for policy in authorization_policies {
        let policy: AuthorizationPolicy = read("AuthorizationPolicy", policy)?;
        policies.set_authorization(&policy.metadata.key(), Some(translate(&policy)));
    }
    for policy in peer_authentications {
        let policy: PeerAuthentication = read("PeerAuthentication", policy)?;
        policies.peers.set(&policy.metadata.key(), Some(Peer::of(&policy)));
    }
    let (from, to): (Pod, Pod) = (read("Pod", from)?, read("Pod", to)?);
    let is_enrolled = |pod: &Pod| pod.metadata.annotation(REDIRECTION) == Some("enabled");
    let without_policy = |is_allowed, reason: &str| {
        Ok(Verdict { is_allowed, is_tunnelled: false, reason: reason.into(), decider: None, caveats: Vec::new() })
    };
    if let Some(pod) = [&from, &to].into_iter().find(|pod| pod.metadata.annotation(REDIRECTION) == Some("pending")) {
        return without_policy(false, &format!("{} is cut off until its node's ztunnel takes it", pod.metadata.name));
    } else if !is_enrolled(&to) {
        return without_policy(true, "the destination is not in the mesh, so no mesh policy is enforced for it");
    }
    let connection = Connection {
        identity: is_enrolled(&from).then(|| Identity::new(&from.metadata.namespace, &from.spec.service_account_name)),
        source: from.status.address,
        destination: to.status.address,
        port: port.into(),
    };
    Ok(policies.decide(&connection, &to.metadata.header_with(&to.metadata.labels)))
}

fn read<T: DeserializeOwned>(kind: &str, object: &Value) -> Result<T, String> {
    T::deserialize(object).map_err(|cause| format!("the {kind} {} cannot be read: {cause}", object["metadata"]["name"]))
}

impl Policies {
    /// In the order of their names. A dry run decides nothing.
    fn enforced_for(&self, workload: &Header) -> Vec<(&Name, &Authorization, &Translation)> {
        let selecting = self.selecting(workload).collect_vec();
        let all = self.authorizations.iter().filter_map(|(name, it)| Some((name, it.sent.as_ref()?, it)));
        let applying = all.filter(|(name, sent, _)| match sent.scope() {
            _ if sent.dry_run => false,
            Scope::Global => true,
            Scope::Namespace => name.namespace == workload.namespace(),
            Scope::WorkloadSelector => selecting.contains(name),
        });
        applying.sorted_by_key(|(name, ..)| *name).collect()
    }

    fn decide(&self, connection: &Connection<'_>, destination: &Header) -> Verdict {
        let enforced = self.enforced_for(destination);
        let with = |action| enforced.iter().filter(move |(_, sent, _)| sent.action() == action);
        let first_match = |action| {
            with(action).find_map(|(name, sent, translation)| {
                let rule = *translation.origins.get(connection.rule_in(sent)?)?;
                Some(Decider::new("AuthorizationPolicy", name, Some(rule)))
            })
        };
        let guard = self.peers.guard_of(destination).filter(|guard| connection.rule_in(guard).is_some());
        let (is_allowed, reason, decider) = if guard.is_some() {
            let name = self.peers.strict_at(destination, connection.port);
            let decider = name.map(|name| Decider::new("PeerAuthentication", name, None));
            (false, "the port takes only mutual TLS, and the source is not in the mesh".into(), decider)
        } else if let Some(decider) = first_match(Action::Deny) {
            (false, "a DENY rule matches".into(), Some(decider))
        } else if let Some(decider) = first_match(Action::Allow) {
            (true, "an ALLOW rule matches, and no DENY rule does".into(), Some(decider))
        } else if with(Action::Allow).next().is_some() {
            let names = with(Action::Allow).map(|(_, sent, _)| sent.key()).join(", ");
            (false, format!("it matches no rule of the ALLOW policies that apply: {names}"), None)
        } else {
            (true, "no ALLOW policy applies, and no DENY rule matches".into(), None)
        };
        let caveats = enforced.iter().flat_map(|(_, sent, translation)| {
            translation.flaws.all().map(|flaw| format!("AuthorizationPolicy {}, {flaw}", sent.key()))
        });
        Verdict { is_allowed, is_tunnelled: connection.identity.is_some(), reason, decider, caveats: caveats.collect() }
    }
}

impl Decider {
    fn new(kind: &'static str, Name { namespace, name }: &Name, rule: Option<usize>) -> Self {
        Self { kind, namespace: namespace.to_string(), name: name.to_string(), rule }
    }
}
