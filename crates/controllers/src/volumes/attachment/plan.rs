//! What one node's attachments need.

use std::collections::{BTreeMap, BTreeSet};

use coracle_api::Shape;
use coracle_api::core::v1::shape::{Node, PersistentVolume, Pod};
use coracle_api::storage::v1::{VolumeAttachmentDraft, shape::VolumeAttachment};
use coracle_api::{core, storage};
use coracle_control::{Action, Notice, Plan};
use coracle_object::{Text, text};
use coracle_registry::{Stored, Summary};
use coracle_volumes::Volume;
use coracle_volumes::annotations::CONTROLLER_ATTACHES;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};

/// How long a node that is not Ready may keep a volume that none of its pods needs.
const UNMOUNT_SECONDS: i64 = 360;
/// What a node's status calls a CSI volume begins with this.
const CSI_PREFIX: &str = "kubernetes.io/csi/";

#[derive(PartialEq)]
pub(super) struct Host {
    pub(super) is_managed: bool,
    is_ready: bool,
    is_out_of_service: bool,
    /// Its `volumesInUse`, which are mounted.
    in_use: BTreeSet<Text>,
    /// The CSI volumes among its `volumesAttached`, which may be mounted.
    listed: BTreeSet<Text>,
}

impl Summary for Host {
    type Shape = Node;

    fn of(node: core::v1::Node<'_>) -> Self {
        let listed = node.status().volumes_attached().iter().map(|volume| *volume.name());
        Self {
            is_managed: node.metadata().annotations().contains_key(CONTROLLER_ATTACHES),
            is_ready: node.status().conditions().is_true("Ready"),
            is_out_of_service: node.spec().taints().iter().any(|it| it.key() == "node.kubernetes.io/out-of-service"),
            in_use: node.status().volumes_in_use().texts().map(Text::new).collect(),
            listed: listed.filter(|name| name.starts_with(CSI_PREFIX)).map(Text::new).collect(),
        }
    }
}

pub(super) struct Attachment {
    pub(super) node: Text,
    pub(super) volume: Text,
    driver: Text,
    is_attached: bool,
    error: Option<Text>,
}

impl Summary for Attachment {
    type Shape = VolumeAttachment;

    fn of(attachment: storage::v1::VolumeAttachment<'_>) -> Self {
        Self {
            node: attachment.spec().node_name().get().into(),
            volume: attachment.spec().source().persistent_volume_name().unwrap_or_default().into(),
            driver: attachment.spec().attacher().get().into(),
            is_attached: *attachment.status().attached(),
            error: attachment.status().attach_error().map(|error| error.message().get().into()),
        }
    }
}

/// Whether it is named as this controller names them. Those that others make are theirs.
pub(super) fn is_ours(attachment: &Stored<VolumeAttachment>) -> bool {
    attachment.name().strip_prefix("csi-").is_some_and(|digest| digest.len() == 64)
        && !attachment.summary::<Attachment>().volume.is_empty()
}

pub(super) struct Need {
    pub(super) volume: Stored<PersistentVolume>,
    pub(super) pods: Vec<Stored<Pod>>,
    /// Whether another node has it.
    pub(super) is_elsewhere: bool,
}

pub(super) struct Situation {
    pub(super) node: Option<Stored<Node>>,
    pub(super) needs: Vec<Need>,
    pub(super) attachments: Vec<(Stored<VolumeAttachment>, Option<Stored<PersistentVolume>>)>,
}

#[derive(Default, PartialEq)]
pub(super) struct Memory {
    /// Since when each attachment has been needed by no pod.
    idle_since: BTreeMap<Text, Timestamp>,
    /// The uid of each pod that has been told of a failure, and the message.
    told: BTreeSet<(Text, String)>,
}

/// Also returns the volumes that it attaches, in the order of its creates.
pub(super) fn plan(situation: &Situation, memory: &mut Memory, now: Timestamp) -> (Plan, Vec<Text>) {
    let (mut plan, mut attaching, before) = (Plan::default(), Vec::new(), std::mem::take(memory));
    let host = situation.node.as_ref().map(|node| node.summary::<Host>());
    let mut unneeded: BTreeMap<&str, _> = situation.attachments.iter().map(|each| (each.0.name(), each)).collect();
    let (mut listed, mut successes) = (BTreeSet::new(), Vec::new());

    for (Need { volume: stored, pods, is_elsewhere }, node) in situation.needs.iter().zip(situation.node.iter().cycle())
    {
        let Volume { csi: Some((driver, handle)), modes, .. } = stored.summary() else { continue };
        let name = attachment_name(driver, handle, node.name());
        let existing = unneeded.remove(name.as_str()).map(|(attachment, _)| attachment);
        let failure = match existing.map(|attachment| (attachment.is_being_deleted(), attachment.summary())) {
            None if *is_elsewhere && !modes.allows_many_nodes() => {
                Some(format!("Multi-Attach error for volume {:?}: another node has it", stored.name()))
            }
            None => {
                plan.actions.push(Action::create(attachment(&name, driver, stored.name(), node.name())));
                attaching.push(stored.name().into());
                None
            }
            Some((false, Attachment { is_attached: true, .. })) => {
                let unique = unique_name(driver, handle);
                if host.is_some_and(|host| !host.listed.contains(&unique)) {
                    let message = format!("AttachVolume.Attach succeeded for volume {:?}", stored.name());
                    let notice = |pod: &Stored<Pod>| Notice::normal(Pod::TYPE, pod, "SuccessfulAttachVolume", &message);
                    successes.extend(pods.iter().map(notice));
                }
                listed.insert(unique);
                None
            }
            Some((_, Attachment { error, .. })) => error
                .as_ref()
                .map(|error| format!("AttachVolume.Attach failed for volume {:?}: {error}", stored.name())),
        };
        for (message, pod) in failure.iter().flat_map(|message| pods.iter().map(move |pod| (message, pod))) {
            let telling = (pod.uid().into(), message.clone());
            if !before.told.contains(&telling) {
                plan.notices.push(Notice::warning(Pod::TYPE, pod, "FailedAttachVolume", message));
            }
            memory.told.insert(telling);
        }
    }

    for (stored, volume) in unneeded.into_values().filter(|(stored, _)| !stored.is_being_deleted()) {
        let Attachment { driver, is_attached, .. } = stored.summary();
        let handle = volume.as_ref().and_then(|volume| volume.summary::<Volume>().csi.as_ref());
        let unique = handle.map(|(_, handle)| unique_name(driver, handle)).unwrap_or_default();
        let since = before.idle_since.get(stored.name()).copied().unwrap_or(now);
        memory.idle_since.insert(stored.name().into(), since);
        let deadline = coracle_clock::after(since, UNMOUNT_SECONDS);
        match host {
            Some(host)
                if host.in_use.contains(&unique) && !host.is_out_of_service && (host.is_ready || now < deadline) =>
            {
                plan.again_at = plan.again_at.into_iter().chain((!host.is_ready).then_some(deadline)).min();
                listed.extend(is_attached.then_some(unique));
            }
            // The kubelet must first learn that it may no longer mount it.
            Some(host) if host.listed.contains(&unique) => {}
            _ => plan.actions.push(Action::delete::<VolumeAttachment>(stored)),
        }
    }

    if let Some(node) = situation.node.as_ref().filter(|node| node.summary::<Host>().listed != listed) {
        let mut node = node.decode();
        node.status().volumes_attached().retain(|volume| !volume.name().starts_with(CSI_PREFIX));
        listed.iter().for_each(|name| node.status().volumes_attached().append().name().set(name));
        let tells_of = Some(plan.actions.len());
        plan.notices.extend(successes.into_iter().map(|notice| Notice { tells_of, ..notice }));
        plan.actions.push(Action::update_status(node));
    }
    (plan, attaching)
}

/// A kubelet works this out for itself, to find the attachment.
fn attachment_name(driver: &str, handle: &str, node: &str) -> String {
    let digest = digest(&SHA256, format!("{handle}{driver}{node}").as_bytes());
    format!("csi-{}", String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}"))))
}

fn unique_name(driver: &str, handle: &str) -> Text {
    text!("{CSI_PREFIX}{driver}^{handle}")
}

fn attachment(name: &str, driver: &str, volume: &str, node: &str) -> VolumeAttachmentDraft {
    VolumeAttachmentDraft::build(|attachment| {
        attachment.metadata().name().set(name);
        attachment.spec().attacher().set(driver);
        attachment.spec().node_name().set(node);
        attachment.spec().source().persistent_volume_name().set(volume);
    })
}

#[cfg(test)]
mod tests {
    use coracle_control::testing::stored;

    use super::*;
    use crate::testing::{NOW, ago, steps};

    #[test]
    fn a_volume_is_attached_while_it_is_needed_or_mounted() {
        let name = attachment_name("d", "h", "a");
        let listed = "volumesAttached: [{name: kubernetes.io/csi/d^h}]";
        let mounted = &format!("{listed}, volumesInUse: [kubernetes.io/csi/d^h]");
        let ready = &format!("{mounted}, conditions: [{{type: Ready, status: 'True'}}]");
        let (attached, retired) = (Some("attached: true"), "taints: [{key: node.kubernetes.io/out-of-service}]");
        for (is_elsewhere, attachment, node, idle, expected) in [
            (Some(false), None, Some(("", "")), 0, "create"),
            (Some(true), None, Some(("", "")), 0, "FailedAttachVolume"),
            (Some(false), Some(""), Some(("", "")), 0, ""),
            (Some(false), Some("attachError: {message: full}"), Some(("", "")), 0, "FailedAttachVolume"),
            (Some(false), attached, Some(("", "")), 0, "update/status SuccessfulAttachVolume"),
            (Some(false), attached, Some(("", listed)), 0, ""),
            (None, attached, Some(("", ready)), 999, ""),
            (None, attached, Some(("", mounted)), 359, ""),
            (None, attached, Some(("", mounted)), 360, "update/status"),
            (None, attached, Some((retired, mounted)), 0, "update/status"),
            (None, attached, Some(("", listed)), 0, "update/status"),
            (None, attached, Some(("", "")), 0, "delete"),
            (None, attached, None, 0, "delete"),
        ] {
            let volume = stored("{metadata: {name: v}, spec: {csi: {driver: d, volumeHandle: h}}}");
            let need = |is_elsewhere| Need { volume: volume.clone(), pods: vec![stored("{}")], is_elsewhere };
            let made = |status| {
                stored(&format!("{{metadata: {{name: {name}}}, spec: {{attacher: d}}, status: {{{status}}}}}"))
            };
            let situation = Situation {
                node: node.map(|(spec, status)| {
                    stored(&format!("{{metadata: {{name: a}}, spec: {{{spec}}}, status: {{{status}}}}}"))
                }),
                needs: Vec::from_iter(is_elsewhere.map(need)),
                attachments: Vec::from_iter(attachment.map(|status| (made(status), Some(volume.clone())))),
            };
            let mut memory = Memory { idle_since: [(Text::new(&name), ago(idle))].into(), ..Memory::default() };
            let (plan, _) = plan(&situation, &mut memory, NOW);
            let steps = steps(&plan);
            let verbs = steps.iter().filter_map(|step| step.split(' ').next());
            let told = Vec::from_iter(verbs.chain(plan.notices.iter().map(|notice| notice.reason)));
            assert_eq!(told.join(" "), expected, "{is_elsewhere:?} {attachment:?} {node:?} {idle}");
        }
    }
}
