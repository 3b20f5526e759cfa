//! The refusal of an apply that would change what others own. kubectl and operators read its causes and its wording.

use coracle_object::{Reason, Status};
use itertools::Itertools;

use crate::fields::FieldSet;
use crate::owners::{Manager, Owners};
use crate::versions::Changes;

/// Conflicts beyond this many bytes of paths are only counted: many paths can share one long key.
const MAX_LISTED_BYTES: usize = 1 << 20;

pub(super) struct Conflicts(Vec<(Manager, FieldSet)>);

impl Conflicts {
    pub(super) fn find(owners: &mut Owners, changes: &Changes<'_>) -> Self {
        let contested = owners.entries.iter_mut().map(|entry| {
            let (change, record) = changes.seen_by(entry);
            (entry.manager.clone(), entry.fields(record).intersection(&change.written))
        });
        Self(contested.filter(|(_, fields)| !fields.is_empty()).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn excuse(&mut self, excused: &FieldSet) {
        self.0.retain_mut(|(_, fields)| {
            fields.subtract(excused);
            !fields.is_empty()
        });
    }

    pub(super) fn into_result(self) -> Result<(), Status> {
        let (mut count, mut bytes, mut listed) = (0, 0, Vec::new());
        for (manager, fields) in &self.0 {
            fields.for_each_path(&mut |steps| {
                count += 1;
                if bytes < MAX_LISTED_BYTES {
                    let path = steps.iter().join("");
                    bytes += path.len() + manager.name.len();
                    listed.push((manager, path));
                }
            });
        }
        let message = match (count, &listed[..]) {
            (0, _) => return Ok(()),
            (1, [(manager, path)]) => format!("Apply failed with 1 conflict: conflict with {manager}: {path}"),
            _ => {
                let mut by_manager = listed.chunk_by(|a, b| a.0 == b.0).map(|run| {
                    format!("conflicts with {}:\n- {}", run[0].0, run.iter().map(|(_, path)| path).join("\n- "))
                });
                format!("Apply failed with {count} conflicts: {}", by_manager.join("\n"))
            }
        };
        Err(listed.iter().fold(Status::new(Reason::Conflict, message), |status, (manager, path)| {
            status.with_cause("FieldManagerConflict", path, format_args!("conflict with {manager}"))
        }))
    }
}
