//! Gives a claim a folder on the node that the scheduler chose, and deletes it when its volume is released.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_api::core::v1::{
    EventDraft, ObjectReferenceDraft, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimDraft,
    PersistentVolumeDraft, shape,
};
use coracle_api::storage::v1::{StorageClass, StorageClassDraft};
use coracle_clock::wall_time;
use coracle_object::{Text, names};
use coracle_volumes::annotations::{self, PROVISIONED_BY, SELECTED_NODE};
use kube::Client;

use super::Complaint;
use super::mirror::Mirror;
use crate::layout::{VOLUME_PREFIX, VOLUMES};
use crate::{api, mounts, system};

pub(crate) const PROVISIONER: &str = "coracle.node/local";
const HOST_LABEL: &str = "kubernetes.io/hostname";
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(super) async fn keep(client: &Client, node: &Text) -> Result<()> {
    let (for_claims, for_volumes) = (node.clone(), node.clone());
    let claims = Mirror::of(client, "", move |claim: PersistentVolumeClaim<'_>| {
        is_waiting(claim, &for_claims).then(|| claim.to_draft().into_map())
    });
    let released = Mirror::of(client, "", move |it: PersistentVolume<'_>| is_released(it, &for_volumes).then_some(()));
    let classes = Mirror::of(client, "", |class: StorageClass<'_>| {
        (class.provisioner() == PROVISIONER).then(|| class.to_draft().into_map())
    });
    let mut complaints = BTreeMap::<String, Complaint>::new();
    loop {
        let changes = (claims.next_change(), released.next_change(), classes.next_change());
        let waiting: Vec<_> = claims.now().values().cloned().map(PersistentVolumeClaimDraft::from_map).collect();
        let doomed: Vec<_> = released.now().iter().map(|(name, ())| name.to_owned()).collect();
        let mut results = Vec::new();
        for claim in &waiting {
            let class = claim.view().spec().storage_class_name().get().unwrap_or_default();
            let Some(class) = classes.now().get("", class).cloned().map(StorageClassDraft::from_map) else { continue };
            results.push((volume_name(claim.view()), provide(client, node, claim.view(), class.view()).await));
        }
        for name in doomed {
            let result = delete(client, &name).await.with_context(|| format!("cannot delete the volume {name}"));
            results.push((name, result));
        }
        let (has_failed, mut earlier) = (results.iter().any(|it| it.1.is_err()), std::mem::take(&mut complaints));
        for (name, result) in results {
            let complaint = earlier.remove(&name).unwrap_or_default();
            complaints.entry(name).or_insert(complaint).note(result);
        }
        tokio::select! {
            () = changes.0 => {}
            () = changes.1 => {}
            () = changes.2 => {}
            () = tokio::time::sleep(RETRY_AFTER), if has_failed => {}
        }
    }
}

fn volume_name(claim: PersistentVolumeClaim<'_>) -> String {
    format!("{VOLUME_PREFIX}{}", *claim.metadata().uid())
}

/// The check keeps a name from leading anywhere else.
fn folder_of(volume: &str) -> Option<String> {
    names::dns_subdomain(volume).ok().map(|()| format!("{VOLUMES}/{volume}"))
}

fn is_waiting(claim: PersistentVolumeClaim<'_>, node: &str) -> bool {
    let notes = claim.metadata().annotations();
    notes.text(annotations::PROVISIONER) == Some(PROVISIONER)
        && notes.text(SELECTED_NODE) == Some(node)
        && claim.spec().volume_name().is_empty()
        && !claim.metadata().is_being_deleted()
}

fn is_released(volume: PersistentVolume<'_>, node: &str) -> bool {
    let spec = volume.spec();
    let terms = spec.node_affinity().or_blank().required().or_blank().node_selector_terms().iter();
    volume.status().phase() == "Released"
        && spec.persistent_volume_reclaim_policy() == "Delete"
        && volume.metadata().annotations().text(PROVISIONED_BY) == Some(PROVISIONER)
        && folder_of(&volume.metadata().name()).is_some_and(|folder| folder == *spec.local().or_blank().path())
        && terms.flat_map(|term| term.match_expressions().iter()).any(|it| it.values().contains(node))
}

fn objection(claim: PersistentVolumeClaim<'_>, class: StorageClass<'_>) -> Option<&'static str> {
    let spec = claim.spec();
    [
        (spec.volume_mode() == Some("Block"), "A local volume is a folder, and cannot be a block device"),
        (spec.selector().is_some(), "A claim with a selector can only be bound to a volume that exists"),
        (spec.data_source().is_some() || spec.data_source_ref().is_some(), "A local volume starts empty"),
        (spec.volume_attributes_class_name().is_some_and(|it| !it.is_empty()), "A local volume has no attributes"),
        (!class.parameters().is_empty(), "A class of local volumes takes no parameters"),
    ]
    .into_iter()
    .find_map(|(applies, objection)| applies.then_some(objection))
}

async fn provide(client: &Client, node: &str, claim: PersistentVolumeClaim<'_>, class: StorageClass<'_>) -> Result<()> {
    let (name, metadata) = (volume_name(claim), claim.metadata());
    let reference = ObjectReferenceDraft::build(|reference| {
        reference.api_version().set("v1");
        reference.kind().set("PersistentVolumeClaim");
        reference.namespace().set(*metadata.namespace());
        reference.name().set(*metadata.name());
        reference.uid().set(*metadata.uid());
    });
    if let Some(objection) = objection(claim, class) {
        return api::create(client, &metadata.namespace(), refusal(&name, reference, objection)).await;
    }
    let folder = folder_of(&name).context("a claim's uid is not a name")?;
    system::make_folder(&folder)?;
    // A pod may run as anyone. The folder above keeps the machine's own users out.
    fs::set_permissions(&folder, Permissions::from_mode(0o777))?;

    let mut volume = PersistentVolumeDraft::new();
    volume.metadata().name().set(name.as_str());
    volume.metadata().annotations().insert(PROVISIONED_BY, PROVISIONER);
    let spec = volume.spec();
    spec.capacity().set(claim.spec().resources().requests());
    spec.access_modes().set(claim.spec().access_modes());
    spec.claim_ref().set(reference);
    spec.storage_class_name().set(*class.metadata().name());
    spec.persistent_volume_reclaim_policy().set(class.reclaim_policy());
    spec.mount_options().set(class.mount_options());
    spec.local().edit().path().set(folder.as_str());
    let here =
        spec.node_affinity().edit().required().edit().node_selector_terms().append().match_expressions().append();
    here.key().set(HOST_LABEL);
    here.operator().set("In");
    here.values().push(node);
    api::create(client, "", volume).await.with_context(|| format!("cannot make the volume {name}"))
}

/// It has the volume's name, so a claim gets only one.
fn refusal(volume: &str, claim: ObjectReferenceDraft, objection: &str) -> EventDraft {
    EventDraft::build(|event| {
        event.metadata().name().set(volume);
        event.involved_object().assign(claim.view());
        event.type_().set("Warning");
        event.reason().set("ProvisioningFailed");
        event.message().set(objection);
        event.source().component().set(PROVISIONER);
        event.first_timestamp().set(wall_time());
        event.last_timestamp().set(wall_time());
    })
}

/// The folder goes first, since nothing would lead to it afterwards.
async fn delete(client: &Client, name: &str) -> Result<()> {
    let folder = folder_of(name).context("it has no folder")?;
    tokio::task::spawn_blocking(move || mounts::remove_unless_mounted(folder)).await??;
    match api::objects::<shape::PersistentVolume>(client, "").delete(name, &Default::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        deleted => deleted.map(drop).map_err(api::plain),
    }
}
