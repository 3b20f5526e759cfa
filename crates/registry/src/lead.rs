//! How far the clock has been moved. That is stored, so that no restart puts the cluster's objects in its future.

use std::time::Duration;

use coracle_object::Status;
use coracle_store::{CollectionId, Object, Write};

use crate::Registry;
use crate::shared::note;

/// Part of the data format: one object, whose body is the milliseconds as 64 bits, little end first.
const COLLECTION: &str = "coracle/clock";
const NAME: &str = "lead";

/// A hundred years.
pub const LONGEST_LEAD: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

impl Registry {
    /// Fires each timer on the way, and returns once the cluster has settled. One call may be under way at a time.
    pub async fn advance_clock(&self, by: Duration) -> Result<(), Status> {
        let lead = self.clock.lead().saturating_add(by);
        if lead > LONGEST_LEAD {
            return Err(Status::bad_request("the clock can be at most 100 years ahead of the machine's"));
        }
        self.allow_lead(lead)?;
        if let Some(record) = self.lead_record(lead).filter(|_| !by.is_zero()) {
            let write = match self.store.get(record.collection(), "", NAME) {
                Some(stored) => Write::Replace(record, stored.revision()),
                None => Write::Create(record),
            };
            self.store.write(write).await.map_err(Status::internal)?;
        }
        self.clock.advance(by).await;
        Ok(())
    }

    pub(crate) fn allow_lead(&self, lead: Duration) -> Result<(), Status> {
        if self.store.is_shared() && !lead.is_zero() {
            return Err(Status::bad_request("a clock on etcd cannot be ahead, since other servers' would not follow"));
        }
        Ok(())
    }

    pub(crate) fn resume_clock(&self) {
        let stored = self.store.get(self.lead_collection(), "", NAME);
        if let Some(milliseconds) = stored.and_then(|stored| stored.body().try_into().ok()) {
            self.clock.set_lead(Duration::from_millis(u64::from_le_bytes(milliseconds)));
        }
    }

    fn lead_collection(&self) -> CollectionId {
        self.store.collection(COLLECTION)
    }

    /// A clock that has never been moved needs none.
    pub(crate) fn lead_record(&self, lead: Duration) -> Option<Object> {
        let milliseconds = u64::try_from(lead.as_millis()).ok().filter(|count| *count > 0)?;
        Some(note(self.lead_collection(), NAME, &milliseconds.to_le_bytes()))
    }
}
