use coracle_api::core::v1;
use coracle_api::core::v1::shape::{PersistentVolumeClaim, Pod};
use coracle_control::{Name, has_field};
use coracle_object::{Text, text};
use coracle_registry::{Stored, Summary};

/// `spec.volumes[].persistentVolumeClaim`, or `ephemeral`.
const CLAIMED_VOLUME: &[&[u32]] = &[&[2], &[1], &[2], &[10, 29]];

/// A claim that a pod mounts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mount {
    pub claim: Name,
    /// The pod's uid, if the claim is an ephemeral volume's and so must be the pod's own.
    pub owner: Option<Text>,
}

impl Mount {
    pub fn of(volume: v1::Volume<'_>, pod: v1::Pod<'_>) -> Option<Self> {
        let metadata = pod.metadata();
        let (name, owner) = match *volume.persistent_volume_claim() {
            Some(source) => (source.claim_name().get().into(), None),
            None => {
                volume.ephemeral().get()?;
                (text!("{}-{}", metadata.name(), volume.name()), Some(metadata.uid().get().into()))
            }
        };
        Some(Self { claim: Name { namespace: metadata.namespace().get().into(), name }, owner })
    }

    /// Whether the pod may use the claim that has this name.
    pub fn accepts(&self, claim: &Stored<PersistentVolumeClaim>) -> bool {
        self.owner.as_ref().is_none_or(|pod| claim.controller().is_some_and(|owner| owner.uid == pod))
    }
}

struct Mounts(Box<[Mount]>);

impl Summary for Mounts {
    type Shape = Pod;

    fn of(pod: v1::Pod<'_>) -> Self {
        Self(pod.spec().volumes().iter().filter_map(|volume| Mount::of(volume, pod)).collect())
    }
}

/// A pod that has none is not decoded.
pub fn mounts(pod: &Stored<Pod>) -> &[Mount] {
    if has_field(pod, CLAIMED_VOLUME) { &pod.summary::<Mounts>().0 } else { &[] }
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;

    #[test]
    fn a_pod_mounts_named_claims_and_its_own() {
        for (volumes, expected) in [
            ("{name: a, emptyDir: {}}", vec![]),
            ("{name: a, emptyDir: {}}, {name: b, persistentVolumeClaim: {claimName: data}}", vec![("data", None)]),
            ("{name: b, ephemeral: {}}", vec![("p-b", Some("u"))]),
        ] {
            let pod = stored(&format!("{{metadata: {{name: p, uid: u}}, spec: {{volumes: [{volumes}]}}}}"));
            let found = mounts(&pod).iter().map(|mount| (mount.claim.name.as_str(), mount.owner.as_deref()));
            assert_eq!(Vec::from_iter(found), expected);
        }
    }
}
