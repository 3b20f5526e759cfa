//! A collection's recent changes, from which watches resume and older snapshots are rebuilt.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::{Expired, Object, Revision};

/// One write. A create has no `old`, and a delete no `new`.
#[derive(Clone, Debug)]
pub struct Change {
    pub revision: Revision,
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
}

impl Change {
    /// The object before and after, as far as they exist.
    pub fn sides(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.old.iter().chain(&self.new)
    }

    /// What keeping it costs. The new object is either live, or the old one of a later change.
    fn weight(&self) -> usize {
        size_of::<Self>() + self.old.as_ref().map_or(0, |old| old.weight())
    }
}

pub(crate) struct History {
    changes: VecDeque<Change>,
    weight: usize,
    /// Every change after this revision is still here.
    floor: Revision,
}

impl History {
    /// A collection may keep this many bytes of history, and an eighth of its own size more.
    const BYTES: usize = 4 << 20;
    /// It keeps this many changes, however large they are.
    const FEWEST: usize = 32;

    pub(crate) fn starting_at(floor: Revision) -> Self {
        Self { changes: VecDeque::new(), weight: 0, floor }
    }

    pub(crate) fn push(&mut self, change: Change, live_weight: usize) {
        self.weight += change.weight();
        self.changes.push_back(change);
        while self.weight > Self::BYTES + live_weight / 8
            && self.changes.len() > Self::FEWEST
            && let Some(oldest) = self.changes.pop_front()
        {
            (self.weight, self.floor) = (self.weight - oldest.weight(), oldest.revision);
        }
    }

    pub(crate) fn after(&self, revision: Revision) -> Result<impl DoubleEndedIterator<Item = &Change>, Expired> {
        if revision < self.floor {
            return Err(Expired { asked: revision, oldest: self.floor });
        }
        Ok(self.changes.range(self.changes.partition_point(|change| change.revision <= revision)..))
    }
}
