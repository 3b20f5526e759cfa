//! NodeRestriction: a kubelet writes only what is its own, and nothing that would draw pods or secrets to it.
//!
//! It runs among the mutating plugins, so that it judges what the node sent and not what others have added.

mod node;
mod pod;
mod token;

use async_trait::async_trait;
use coracle_api::certificates::v1::CertificateSigningRequest;
use coracle_api::core::v1::{Node, PersistentVolumeClaim, Pod};
use coracle_api::resource::v1::ResourceSlice;
use coracle_api::{AnyObject, NODE_LEASE_NAMESPACE, Shape, View};
use coracle_object::{Map, Status};

use super::Operation::{Create, Delete, Update};
use super::{Attempt, Plugin};
use crate::Stored;
use crate::authorize::May;

const KUBELET_SIGNERS: [&str; 2] = ["kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"];

pub(super) struct NodeRestriction;

#[async_trait]
impl Plugin for NodeRestriction {
    fn handles(&self, attempt: &Attempt<'_>) -> bool {
        attempt.request.user.as_node().is_some()
    }

    async fn mutate(&self, attempt: &Attempt<'_>, object: Option<&mut Map>) -> Result<(), Status> {
        let (user, [new, old]) = (attempt.request.user, [object.as_deref(), attempt.old].map(or_empty));
        let write = Write { attempt, node: user.as_node().unwrap_or_default(), new, old };
        attempt.registry.consult(user, |may| write.check(may)).await
    }
}

fn or_empty(side: Option<&Map>) -> &Map {
    side.unwrap_or(Map::empty())
}

/// A write by the node named `node`. An object that is missing is empty.
struct Write<'a> {
    attempt: &'a Attempt<'a>,
    node: &'a str,
    new: &'a Map,
    old: &'a Map,
}

impl Write<'_> {
    fn check(&self, may: May<'_>) -> Result<(), Status> {
        let (request, new, old) = (self.attempt.request, self.new, self.old);
        self.require(!self.node.is_empty(), "must be named by its user")?;
        match (request.served.group(), request.served.plural(), request.subresource(), self.attempt.operation) {
            ("", "pods", "", Create) => self.check_mirror_pod(Pod::of(new)),
            ("", "pods", "", Delete) => self.check_own_pod(&Pod::of(old).spec().node_name()),
            ("", "pods", "eviction", _) => self.check_own_pod(self.find_pod(request.name)?.node()),
            ("", "pods", "status", _) => self.check_pod_status(Pod::of(new), Pod::of(old)),
            ("", "pods", ..) => Err(self.refuse("may only create, delete and evict pods, and write their status")),
            ("", "nodes", ..) => self.check_namesake().and_then(|()| self.check_node(Node::of(new), Node::of(old))),
            ("", "persistentvolumeclaims", "status", Update) => self.check_claim_status(),
            ("", "persistentvolumeclaims", ..) => Err(self.refuse("may write only the status of a claim")),
            ("", "serviceaccounts", "token", _) => self.check_token_request(View::of(new), may),
            ("certificates.k8s.io", "certificatesigningrequests", _, Create) => self.check_certificate_request(),
            ("coordination.k8s.io", "leases", ..) => self.check_lease(),
            ("resource.k8s.io", "resourceslices", _, Create) => self.check_slice(ResourceSlice::of(new)),
            ("resource.k8s.io", "resourceslices", _, Delete) => self.check_slice(ResourceSlice::of(old)),
            ("storage.k8s.io", "csinodes", ..) => self.check_namesake(),
            _ => Ok(()),
        }
    }

    fn refuse(&self, rule: impl std::fmt::Display) -> Status {
        self.attempt.forbid(Some(self.new), format_args!("node {:?} {rule}", self.node))
    }

    fn require(&self, holds: bool, rule: &str) -> Result<(), Status> {
        if holds { Ok(()) } else { Err(self.refuse(rule)) }
    }

    fn find<S: Shape>(&self, namespace: &str, name: &str) -> Result<Stored<S>, Status> {
        let registry = self.attempt.registry;
        let missing = || Status::not_found(registry.built_in.of::<S>().qualified_resource(), name);
        registry.objects().get(namespace, name).ok_or_else(missing)
    }

    fn check_namesake(&self) -> Result<(), Status> {
        let name = match self.attempt.operation {
            Create => *AnyObject::of(self.new).metadata().name(),
            _ => self.attempt.request.name,
        };
        self.require(name == self.node, "may write only the one of its own name")
    }

    fn check_lease(&self) -> Result<(), Status> {
        self.require(self.attempt.request.namespace == NODE_LEASE_NAMESPACE, "may write no lease in this namespace")?;
        self.check_namesake()
    }

    fn check_slice(&self, slice: ResourceSlice<'_>) -> Result<(), Status> {
        self.require(
            slice.spec().node_name() == Some(self.node),
            "may write only slices that have it as their nodeName",
        )
    }

    /// It reports on a resize, and no more.
    fn check_claim_status(&self) -> Result<(), Status> {
        const REPORTED: [&str; 4] = ["allocatedResourceStatuses", "allocatedResources", "capacity", "conditions"];
        let [new, old] = [self.new, self.old].map(PersistentVolumeClaim::of);
        let is_report = new.spec() == old.spec()
            && new.status().differences(old.status()).all(|field| REPORTED.contains(&field))
            && new.metadata().differences(old.metadata()).all(|it| matches!(it, "managedFields" | "resourceVersion"));
        self.require(is_report, "may change only a claim's capacity, conditions and allocated resources")
    }

    fn check_certificate_request(&self) -> Result<(), Status> {
        let spec = CertificateSigningRequest::of(self.new).spec();
        if !KUBELET_SIGNERS.contains(&spec.signer_name()) {
            return Ok(());
        }
        let name = coracle_kinds::requested_common_name(&spec.request().to_vec());
        let is_own = name.is_ok_and(|name| name == self.attempt.request.user.name);
        self.require(is_own, "may ask a kubelet's signer only for a certificate in its own name")
    }
}
