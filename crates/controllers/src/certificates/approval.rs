//! Approves a kubelet's request for a certificate, if whoever made it is allowed one.
//!
//! Upstream approves no serving certificate, and neither does this until a role grants `selfnodeserver`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use coracle_api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestDraft, shape};
use coracle_api::core::v1::shape::Node;
use coracle_api::rbac::v1::shape::{ClusterRole, ClusterRoleBinding};
use coracle_control::{Action, Controller, Identity, Plan, Queue};
use coracle_object::Text;
use coracle_policy::User;
use coracle_policy::rbac::{Access, Resource, Target};
use coracle_registry::{Inquiry, Objects, Registry};
use coracle_store::{Change, CollectionId};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::add_condition;
use super::request::{Asked, KUBELET_CLIENT, KUBELET_SERVING};
use super::serving::{are_names_its_own, names_an_api_server};

const SERVING: &str = "selfnodeserver";
/// For a node on an API server's machine, whose certificate clients would take for the server's.
const CONTROL_PLANE: &str = "controlplanenode";

pub fn certificate_approval(registry: &Arc<Registry>) -> impl Controller + use<> {
    approval(registry, KUBELET_CLIENT, Vec::new())
}

/// `own_addresses` are those at which clients reach this server.
pub fn serving_certificate_approval(registry: &Arc<Registry>, own_addresses: Vec<IpAddr>) -> impl Controller + use<> {
    approval(registry, KUBELET_SERVING, own_addresses)
}

fn approval(registry: &Arc<Registry>, signer: &'static str, own_addresses: Vec<IpAddr>) -> Approval {
    let grounds = [
        registry.objects::<ClusterRole>().collection(),
        registry.objects::<ClusterRoleBinding>().collection(),
        registry.objects::<Node>().collection(),
    ];
    let (waiting, inquiries) = Default::default();
    Approval {
        registry: registry.clone(),
        signer,
        own_addresses,
        requests: registry.objects(),
        grounds,
        waiting,
        inquiries,
    }
}

struct Approval {
    registry: Arc<Registry>,
    signer: &'static str,
    own_addresses: Vec<IpAddr>,
    requests: Objects<shape::CertificateSigningRequest>,
    /// What a decision rests on.
    grounds: [CollectionId; 3],
    /// Those that lack only a role, or a Node with their addresses.
    waiting: BTreeSet<Text>,
    /// Of those whose plan is next.
    inquiries: BTreeMap<Text, Arc<Inquiry>>,
}

impl Approval {
    fn request(&self, name: &str) -> Option<CertificateSigningRequestDraft> {
        Some(self.requests.get("", name)?.decode()).filter(|request| request.view().spec().signer_name() == self.signer)
    }

    fn first_allowed(&self, inquiry: &Inquiry, request: CertificateSigningRequest<'_>) -> Option<&'static str> {
        let may = |user: &User, subresource: &str| {
            let (group, resource) = ("certificates.k8s.io", "certificatesigningrequests");
            let target =
                Target::Resource(Resource { group, version: "*", resource, subresource, ..Resource::default() });
            self.registry.decide_so_far(inquiry, user, &Access { verb: "create", target }).is_allowed()
        };
        let grounds = Some(grounds(request)).filter(|grounds| !grounds.is_empty())?;
        let (maker, asked) = (maker_of(request), Asked::read(request.spec()).ok()?);
        let could_pass_for_the_api = match self.signer {
            KUBELET_SERVING if !are_names_its_own(&self.registry, &asked) => return None,
            KUBELET_SERVING => names_an_api_server(&self.registry, &self.own_addresses, &asked),
            // Otherwise any bootstrap token could take the name of such a node, and then its address.
            _ => may(&User::authenticated(&asked.common_name, ["system:nodes"]), CONTROL_PLANE),
        };
        // A webhook gets one round of questions, so none waits for another's answer.
        let is_of_the_control_plane = may(&maker, CONTROL_PLANE);
        let allowed = grounds.iter().copied().find(|subresource| may(&maker, subresource));
        allowed.filter(|_| is_of_the_control_plane || !could_pass_for_the_api)
    }
}

impl Controller for Approval {
    type Key = Text;

    fn identity(&self) -> Identity {
        // Upstream's role for this controller lets it approve for one signer only.
        if self.signer == KUBELET_CLIENT { super::identity() } else { Identity::api_server() }
    }

    fn follows(&self) -> Vec<CollectionId> {
        self.grounds.into_iter().chain([self.requests.collection()]).collect()
    }

    fn waits_for(&self) -> Option<CollectionId> {
        Some(self.requests.collection())
    }

    fn start(&mut self, queue: &mut Queue<Text>) {
        self.waiting.clear();
        queue.extend(self.requests.all().iter().map(|request| request.name().into()));
    }

    fn observe(&mut self, change: &Change, queue: &mut Queue<Text>) {
        match change.sides().next().filter(|object| object.collection() == self.requests.collection()) {
            Some(request) => queue.add(request.name().into()),
            None => queue.extend(std::mem::take(&mut self.waiting)),
        }
    }

    fn inquire(&mut self, name: &Text) -> Option<BoxFuture<'static, ()>> {
        let request = self.request(name)?;
        let (registry, inquiry) = (self.registry.clone(), self.inquiries.entry(name.clone()).or_default().clone());
        self.first_allowed(&inquiry, request.view());
        inquiry.is_open().then(|| async move { inquiry.pursue(&registry).await }.boxed())
    }

    fn plan(&mut self, name: &Text, _: Timestamp) -> Plan {
        self.waiting.remove(name);
        let inquiry = self.inquiries.remove(name).unwrap_or_default();
        let Some(mut request) = self.request(name) else {
            return Plan::default();
        };
        let Some(subresource) = self.first_allowed(&inquiry, request.view()) else {
            self.waiting.extend((!grounds(request.view()).is_empty()).then(|| name.clone()));
            return Plan::default();
        };
        let message = format!("Whoever asked may create certificatesigningrequests/{subresource}");
        add_condition(&mut request, "Approved", "AutoApproved", &message);
        Plan::from_iter([Action::update_subresource("approval", request)])
    }
}

fn maker_of(request: CertificateSigningRequest<'_>) -> User {
    let spec = request.spec();
    User {
        name: Text::new(*spec.username()),
        uid: Text::new(*spec.uid()),
        groups: spec.groups().texts().map(Text::new).collect(),
        extra: spec.extra().iter().map(|(key, values)| (key.into(), values.texts().map(Text::new).collect())).collect(),
    }
}

/// The subresources, of which its maker must be allowed to create one.
fn grounds(request: CertificateSigningRequest<'_>) -> &'static [&'static str] {
    let (spec, status) = (request.spec(), request.status());
    let has_verdict = ["Approved", "Denied"].iter().any(|type_| status.conditions().of_type(type_).is_some());
    if has_verdict || !status.certificate().is_empty() {
        return &[];
    }
    let asked = Asked::read(spec).ok().filter(|asked| asked.check(spec).is_ok());
    match (*spec.signer_name(), asked.map(|asked| asked.common_name == *spec.username())) {
        (KUBELET_CLIENT, Some(true)) => &["selfnodeclient", "nodeclient"],
        (KUBELET_CLIENT, Some(false)) => &["nodeclient"],
        (KUBELET_SERVING, Some(true)) => &[SERVING],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{APPROVED, NODE, request};
    use super::*;

    #[test]
    fn only_a_kubelets_client_certificate_is_approved_unasked() {
        for (subject, signer, user, status, want) in [
            (NODE, KUBELET_CLIENT, "joiner", "", &["nodeclient"][..]),
            (NODE, KUBELET_CLIENT, NODE[0], "", &["selfnodeclient", "nodeclient"]),
            (NODE, KUBELET_CLIENT, "joiner", APPROVED, &[]),
            (NODE, KUBELET_CLIENT, "joiner", "conditions: [{type: Denied}]", &[]),
            (NODE, "kubernetes.io/kube-apiserver-client", "joiner", "", &[]),
            (&["ann", "system:nodes"], KUBELET_CLIENT, "ann", "", &[]),
        ] {
            let spec = format!("signerName: {signer}, username: '{user}', usages: [digital signature, client auth]");
            assert_eq!(grounds(request(subject, &[], &spec, status).decode().view()), want);
        }
    }
}
