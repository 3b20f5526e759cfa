//! The metadata that the server looks after, whatever a client sends.

use coracle_api::meta::v1::ObjectMeta;
use coracle_api::{AnyObject, AnyObjectDraft, Trail};
use coracle_kinds::{Problems, validate_any_metadata, validate_metadata_update};
use coracle_object::{Map, Status, Text, Value, text};
use foldhash::{HashSet, HashSetExt};
use jiff::Timestamp;

use crate::Request;
use crate::catalog::Handler;

/// `prefix` and five random characters, in at most 63 bytes. With no vowels, they spell no words.
pub fn generate_name(prefix: &str) -> Text {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix: String = (0..5).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect();
    text!("{}{suffix}", &prefix[..prefix.floor_char_boundary(58)])
}

/// Gives the object the namespace of the URL, and checks that its name is the URL's, if that has one.
pub(crate) fn place(request: &Request<'_>, object: &mut Map) -> Result<(), Status> {
    place_in_namespace(request, object)?;
    let name = *AnyObject::of(object).metadata().name();
    if !request.name.is_empty() && matches!(request.endpoint.handler, Handler::Pipeline) && name != request.name {
        let message = format!("the name of the object ({name}) does not match the name on the URL ({})", request.name);
        return Err(Status::bad_request(message));
    }
    Ok(())
}

pub(crate) fn place_in_namespace(request: &Request<'_>, object: &mut Map) -> Result<(), Status> {
    let namespace = *AnyObject::of(object).metadata().namespace();
    if !request.namespace.is_empty() && !namespace.is_empty() && namespace != request.namespace {
        return Err(Status::bad_request(
            "the namespace of the provided object does not match the namespace sent on the request",
        ));
    }
    if namespace != request.namespace {
        AnyObjectDraft::over(object).metadata().namespace().set(request.namespace);
    }
    Ok(())
}

pub(crate) fn drop_repeated_owners(request: &Request<'_>, object: &mut Map) {
    if AnyObject::of(object).metadata().owner_references().len() < 2 {
        return;
    }
    let mut seen = HashSet::new();
    AnyObjectDraft::over(object).metadata().owner_references().retain(|owner| {
        let is_first = seen.insert(Value::from(owner).to_string());
        if !is_first {
            request.warn(format_args!(
                "metadata.ownerReferences lists {} more than once; one entry was kept",
                owner.uid()
            ));
        }
        is_first
    });
}

pub(super) fn clear_system_fields(object: &mut Map) {
    let metadata = AnyObjectDraft::over(object).metadata();
    metadata.uid().clear();
    metadata.creation_timestamp().clear();
    metadata.deletion_timestamp().clear();
    metadata.deletion_grace_period_seconds().clear();
}

pub(super) fn stamp_new(object: &mut Map, now: Timestamp) {
    let metadata = AnyObjectDraft::over(object).metadata();
    metadata.uid().set(&*uuid::Uuid::new_v4().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
    metadata.creation_timestamp().set(now);
    metadata.self_link().clear();
    if metadata.view().name().is_empty() && !metadata.view().generate_name().is_empty() {
        let name = generate_name(&metadata.view().generate_name());
        metadata.name().set(name);
    }
}

/// Puts back what an update may leave out, or cannot change.
pub(super) fn carry_over(object: &mut Map, old: ObjectMeta<'_>) {
    let metadata = AnyObjectDraft::over(object).metadata();
    metadata.uid().or(old.uid());
    metadata.creation_timestamp().set(old.creation_timestamp());
    metadata.self_link().clear();
    if old.is_being_deleted() {
        metadata.deletion_timestamp().set(old.deletion_timestamp());
    }
    metadata.deletion_grace_period_seconds().or(old.deletion_grace_period_seconds());
}

pub(super) fn validate(object: &Map, old: Option<&Map>, namespaced: bool, problems: &mut Problems) {
    let trail = Trail::default();
    let metadata = AnyObject::on_trail(object, &trail).metadata();
    validate_any_metadata(metadata, namespaced, problems);
    if let Some(old) = old {
        validate_metadata_update(metadata, AnyObject::of(old).metadata(), problems);
    }
}
