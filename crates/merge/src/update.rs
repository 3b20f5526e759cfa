//! Ownership on a create, an update or a patch: the writer takes what it changed, and never meets a conflict.

use coracle_object::schema::Record;
use coracle_object::{Map, Value};

use crate::owners::{Entry, Owners, listed, strip, unlist};
use crate::versions::Changes;
use crate::walk::{Form, Keyless};
use crate::{Writer, scale};

/// Sets the managedFields of `new`, which replaces `old` or is being created. Both conform to `record`.
///
/// An object whose entries were cleared gets none until its next apply. For the `scale` subresource, `old` and `new`
/// are the object that is scaled.
pub fn record_update(record: &Record, old: Option<&Map>, new: &mut Map, writer: &Writer<'_>) {
    let sent = unlist(new).filter(|_| writer.subresource.is_empty());
    let mut owners = starting_owners(record, writer, sent.as_ref().and_then(Value::as_list), old.map_or(&[], listed));
    let outcome = match old {
        Some(_) if owners.entries.is_empty() => return,
        Some(old) if writer.subresource == scale::SUBRESOURCE => scale::update(&mut owners, record, old, new, writer),
        _ => update(&mut owners, record, old.unwrap_or(Map::empty()), new, writer),
    };
    // A write is not refused for an item without a key, but nothing can then be said of who owns what.
    if outcome.is_ok() {
        owners.list_in(new);
    }
}

/// A client may rewrite the entries, or clear them with `[]` or `[{}]`. If it sends none that can be read, the stored
/// ones stand, so that a client that knows nothing of them does no harm.
fn starting_owners(record: &Record, writer: &Writer<'_>, sent: Option<&[Value]>, stored: &[Value]) -> Owners {
    match sent {
        Some([]) => Owners::default(),
        Some([Value::Map(only)]) if only.is_empty() => Owners::default(),
        _ => {
            let sent = sent.and_then(|sent| Owners::read(record, writer, sent, stored).ok());
            sent.or_else(|| Owners::read(record, writer, stored, stored).ok()).unwrap_or_default()
        }
    }
}

pub(crate) fn update(
    owners: &mut Owners,
    record: &Record,
    old: &Map,
    new: &Map,
    writer: &Writer<'_>,
) -> Result<(), Keyless> {
    let mut changes = Changes::between([old, new], Form::Conformed, record, owners, writer)?;
    strip(&mut changes.own.written);
    strip(&mut changes.own.removed);
    let manager = writer.updater();
    for entry in &mut owners.entries {
        let (change, record) = changes.seen_by(entry);
        entry.lose(&change.removed, record);
        if entry.manager != manager {
            entry.lose(&change.written, record);
        }
    }
    let written = changes.own.written;
    if !written.is_empty() {
        let entry = match owners.take(&manager) {
            Some(mut entry) => {
                entry.gain(written, record);
                entry.time = writer.time();
                entry
            }
            None => Entry::new(manager, writer.api_version, writer.time(), written),
        };
        owners.entries.push(entry);
    }
    owners.forget_empty();
    owners.cap_updaters(record);
    Ok(())
}
