//! What a kubelet may do: what every node needs, and the reading of what its own pods refer to. It is worked out from the
//! store's index of pods by node, so there is no graph to fall behind. What a node may write is for NodeRestriction.

use coracle_api::NODE_LEASE_NAMESPACE;
use coracle_api::core::v1::{PersistentVolume, Pod, shape};
use coracle_api::resource::v1::shape::ResourceSlice;
use coracle_api::storage::v1::shape::VolumeAttachment;
use coracle_kinds::MIRROR_ANNOTATION;
use coracle_object::{Text, text};
use coracle_policy::rbac::{Access, Resource, Target};
use coracle_policy::references::{self, Referent};
use coracle_policy::{User, secrets};

use super::{Decision, Verdict};
use crate::{Registry, Summary};

/// What a node must show in order to use a verb on a resource.
enum Need {
    Nothing,
    /// The object has the node's name.
    Namesake,
    OwnLease,
    /// A selector for the node's name or, failing that, the name of one of its pods.
    Selector,
    Tie,
}

fn need(verb: &str, asked: &Resource<'_>) -> Option<Need> {
    Some(match (asked.group, asked.resource, asked.subresource, verb) {
        ("", "configmaps" | "secrets", "", "get" | "list" | "watch")
        | ("", "persistentvolumeclaims" | "persistentvolumes" | "pods" | "serviceaccounts", "", "get")
        | ("", "persistentvolumeclaims", "status", "update" | "patch")
        | ("", "serviceaccounts", "token", "create")
        | ("resource.k8s.io", "resourceclaims", "", "get")
        | ("resource.k8s.io", "resourceslices", "", "get" | "update" | "patch" | "delete")
        | ("storage.k8s.io", "volumeattachments", "", "get") => Need::Tie,

        ("", "pods", "", "list" | "watch")
        | ("resource.k8s.io", "resourceslices", "", "list" | "watch" | "deletecollection") => Need::Selector,

        ("", "nodes", "", "get" | "list" | "watch")
        | ("storage.k8s.io", "csinodes", "", "get" | "update" | "patch" | "delete") => Need::Namesake,

        ("coordination.k8s.io", "leases", _, "get" | "create" | "update" | "patch" | "delete") => Need::OwnLease,

        ("", "endpoints", "", "get")
        | ("", "events" | "nodes", "", "create" | "update" | "patch")
        | ("", "nodes" | "pods", "status", "update" | "patch")
        | ("", "pods", "", "create" | "delete")
        | ("", "pods", "eviction", "create")
        | ("", "services", "", "get" | "list" | "watch")
        | ("authentication.k8s.io", "tokenreviews", "", "create")
        | ("authorization.k8s.io", "localsubjectaccessreviews" | "subjectaccessreviews", "", "create")
        | ("certificates.k8s.io", "certificatesigningrequests", "", "create" | "get" | "list" | "watch")
        | ("node.k8s.io", "runtimeclasses", "", "get" | "list" | "watch")
        | ("resource.k8s.io", "resourceslices", "", "create")
        | ("storage.k8s.io", "csidrivers", "", "get" | "list" | "watch")
        | ("storage.k8s.io", "csinodes", "", "create") => Need::Nothing,

        _ => return None,
    })
}

impl Registry {
    /// It never denies, so a role can give a node more.
    pub(super) fn decide_for_node(&self, user: &User, access: &Access<'_>) -> Decision {
        let (Some(node), Target::Resource(asked)) = (user.as_node(), &access.target) else {
            return Decision::default();
        };
        let selects_node =
            || asked.fields.iter().any(|it| it.field == "spec.nodeName" && !it.negated && it.value == node);
        let is_own_lease =
            || asked.namespace == NODE_LEASE_NAMESPACE && (access.verb == "create" || asked.name == node);
        Decision::no_opinion(match need(access.verb, asked) {
            None => return Decision::default(),
            Some(_) if node.is_empty() => text!("the user's name does not say which node it is"),
            Some(Need::Namesake) if asked.name != node => text!("node '{node}' may use only the one of its own name"),
            Some(Need::OwnLease) if !is_own_lease() => {
                text!("node '{node}' may use only the lease of its own name in {NODE_LEASE_NAMESPACE}")
            }
            Some(Need::Selector) if !(selects_node() || asked.resource == "pods" && self.is_tied(node, asked)) => {
                text!("a node must give the field selector spec.nodeName={node}")
            }
            Some(Need::Tie) if !self.is_tied(node, asked) => {
                text!("no relationship found between node '{node}' and this object")
            }
            Some(_) => return Verdict::Allow.into(),
        })
    }

    fn is_tied(&self, node: &str, asked: &Resource<'_>) -> bool {
        let Resource { namespace, name, .. } = *asked;
        let is_used = |referent| self.is_used_on(node, namespace, referent, name);
        match asked.resource {
            "pods" => self.objects::<shape::Pod>().get(namespace, name).is_some_and(|pod| pod.node() == node),
            "resourceslices" => {
                self.objects::<ResourceSlice>().get(namespace, name).is_some_and(|it| it.node() == node)
            }
            "volumeattachments" => (self.objects::<VolumeAttachment>().get(namespace, name))
                .is_some_and(|attachment| attachment.decode().view().spec().node_name() == node),
            "persistentvolumes" => (self.objects::<shape::PersistentVolume>().get(namespace, name))
                .is_some_and(|volume| self.is_mounted_on(node, volume.summary())),
            "secrets" => is_used(Referent::Secret) || self.unlocks_volume_on(node, namespace, name),
            "configmaps" => is_used(Referent::ConfigMap),
            "persistentvolumeclaims" => is_used(Referent::VolumeClaim),
            "resourceclaims" => is_used(Referent::DeviceClaim),
            "serviceaccounts" => is_used(Referent::ServiceAccount),
            _ => false,
        }
    }

    fn is_used_on(&self, node: &str, namespace: &str, referent: Referent, name: &str) -> bool {
        let (pods, wanted) = (self.objects::<shape::Pod>().on_node(node), (referent, Text::new(name)));
        pods.iter().filter(|pod| pod.namespace() == namespace).any(|pod| pod.summary::<Uses>().0.contains(&wanted))
    }

    fn is_mounted_on(&self, node: &str, volume: &VolumeTies) -> bool {
        let claim = volume.claim.as_ref();
        claim.is_some_and(|[namespace, name]| self.is_used_on(node, namespace, Referent::VolumeClaim, name))
    }

    /// A volume belongs to the claim that it names, which need not name it yet. So volumes are searched, not claims.
    fn unlocks_volume_on(&self, node: &str, namespace: &str, secret: &str) -> bool {
        self.objects::<shape::PersistentVolume>().any(|volume| {
            let ties: &VolumeTies = volume.summary();
            ties.secrets.iter().any(|named| *named == [namespace, secret]) && self.is_mounted_on(node, ties)
        })
    }
}

struct Uses(Box<[(Referent, Text)]>);

impl Summary for Uses {
    type Shape = shape::Pod;

    /// A node makes its mirror pods itself, so they open nothing to it.
    fn of(pod: Pod<'_>) -> Self {
        let is_mirror = pod.metadata().annotations().contains_key(MIRROR_ANNOTATION);
        Self(references::of_pod(pod).filter(|_| !is_mirror).collect())
    }
}

/// Each is a namespace and a name.
struct VolumeTies {
    claim: Option<[Text; 2]>,
    secrets: Box<[[Text; 2]]>,
}

impl Summary for VolumeTies {
    type Shape = shape::PersistentVolume;

    fn of(volume: PersistentVolume<'_>) -> Self {
        Self {
            claim: volume.spec().claim_ref().map(|claim| [*claim.namespace(), *claim.name()].map(Text::new)),
            secrets: secrets::to_mount(volume.spec()).map(|named| named.map(Text::new)).collect(),
        }
    }
}
