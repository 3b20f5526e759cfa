//! Server-side apply: a manager states all that it wants of an object, and the server works out the change.

mod conflict;
mod last_applied;

use coracle_object::schema::Record;
use coracle_object::{Map, Status, Value};

use self::conflict::Conflicts;
use crate::owners::{Entry, Owners, listed, strip, unlist};
use crate::update::update;
use crate::versions::{Changes, prune_across};
use crate::walk::{Form, Keyless, check, claim, json_form, overlay};
use crate::{Writer, scale, unclassified};

/// Applies `config`, a body as it was parsed, to `live`, which conforms to `record` or is `None` if this creates it.
/// The result is loose, and has its managedFields.
///
/// The caller checks the `kind` of a configuration that creates. For the `scale` subresource, `live` and the result
/// are the object that is scaled, only the `spec` of `config` is read, and the result still conforms.
pub fn apply(
    record: &Record,
    live: Option<&Map>,
    config: &Map,
    writer: &Writer<'_>,
    force: bool,
) -> Result<Map, Status> {
    let mut live = live.cloned().unwrap_or_default();
    // The writer's own entry is about to be replaced, and often need not be parsed.
    let own: Vec<Value> = listed(&live).iter().map(|it| writer.has_applied(it).then(|| it.clone()).into()).collect();
    let mut owners = Owners::read(record, writer, listed(&live), &own)
        .map_err(|why| unclassified(format_args!("failed to decode managed fields: {why}")))?;
    unlist(&mut live);
    let mut applied = if writer.subresource == scale::SUBRESOURCE {
        scale::apply(&mut owners, record, &live, config, writer, force)?
    } else {
        check_heading(&live, config, writer)?;
        let mut applied = apply_among(&mut owners, record, &live, config, writer, force)?;
        last_applied::refresh(&mut applied, config, writer);
        applied
    };
    owners.list_in(&mut applied);
    Ok(applied)
}

fn check_heading(live: &Map, config: &Map, writer: &Writer<'_>) -> Result<(), Status> {
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|name| config.get(name).and_then(Value::as_str).unwrap_or_default());
    let is_live_kind = live.get("kind").is_none_or(|live| live.as_str() == Some(kind));
    if api_version != writer.api_version || kind.is_empty() || !is_live_kind {
        let found = format!("apiVersion {api_version:?} and kind {kind:?}");
        return Err(Status::bad_request(format_args!("invalid object type: this endpoint does not take {found}")));
    }
    let entries = config.get("metadata").and_then(|metadata| metadata.get("managedFields")).and_then(Value::as_list);
    if entries.is_some_and(|entries| entries.iter().all(|entry| entry.as_map().is_some())) {
        return Err(Status::bad_request("metadata.managedFields must be nil"));
    }
    Ok(())
}

/// Changes `owners`, and returns the new object.
pub(crate) fn apply_among(
    owners: &mut Owners,
    record: &Record,
    live: &Map,
    config: &Map,
    writer: &Writer<'_>,
    force: bool,
) -> Result<Map, Status> {
    check(record, config).map_err(|why| unclassified(format_args!("failed to create typed patch object: {why}")))?;
    if owners.entries.is_empty() {
        // What is there already is somebody's, so that changing it is a conflict.
        update(owners, record, Map::empty(), live, &Writer { manager: "before-first-apply", ..*writer })?;
    }
    let (live, manager) = (json_form(record, live), writer.applier());
    let mut claimed = claim(record, config, writer.scope)?;
    strip(&mut claimed);
    let mut entry = Entry::new(manager, writer.api_version, None, claimed);
    let mut applied = overlay(record, &live, config)?;
    let mut former_time = None;
    if let Some(mut former) = owners.take(&entry.manager) {
        // Most applies change values and not which fields are stated, and so leave nothing to take out.
        if !entry.repeats(&former) {
            let stated = claim(record, config, writer.scope)?;
            applied = prune_across(record, &applied, &mut former, &stated, owners, writer)?;
        }
        former_time = former.time;
    }

    let changes = Changes::between([&live, &applied], Form::Json, record, owners, writer)?;
    if !force {
        let mut conflicts = Conflicts::find(owners, &changes);
        if !conflicts.is_empty() {
            conflicts.excuse(&last_applied::inherited(record, &live, writer).unwrap_or_default());
        }
        conflicts.into_result()?;
    }
    for entry in &mut owners.entries {
        let (change, record) = changes.seen_by(entry);
        entry.lose(&change.written, record);
        entry.lose(&change.removed, record);
    }
    entry.time = if applied == live { former_time } else { writer.time() };
    owners.entries.push(entry);
    owners.forget_empty();
    Ok(applied)
}

/// The configuration has been checked, so the item is the live object's.
impl From<Keyless> for Status {
    fn from(why: Keyless) -> Self {
        unclassified(format_args!("failed to create typed live object: {why}"))
    }
}
