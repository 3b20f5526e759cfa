//! Keeps the number of updaters down, so that managers with ever new names do not grow an object without end.

use std::collections::BTreeMap;

use coracle_object::Text;
use coracle_object::schema::Record;

use super::{Entry, Manager, Operation, Owners};
use crate::fields::FieldSet;

const MAX_UPDATERS: usize = 10;

impl Owners {
    /// Folds the oldest updaters of each API version into one entry, `ancient-changes`, until ten are left.
    pub(crate) fn cap_updaters(&mut self, record: &Record) {
        let is_updater = |entry: &Entry| entry.manager.operation != Operation::Apply;
        let mut excess = self.entries.iter().filter(|entry| is_updater(entry)).count().saturating_sub(MAX_UPDATERS);
        if excess == 0 {
            return;
        }
        let mut updaters: Vec<Entry> = self.entries.extract_if(.., |entry| is_updater(entry)).collect();
        updaters.sort_by(|a, b| (a.moment(), &a.manager).cmp(&(b.moment(), &b.manager)));

        // A fold that was made before takes in the next oldest. Otherwise the oldest starts one.
        let earlier = updaters.extract_if(.., |entry| entry.manager == ancient(&entry.api_version));
        let mut folds: BTreeMap<Text, Vec<Entry>> =
            earlier.map(|fold| (fold.api_version.clone(), vec![fold])).collect();
        for entry in updaters {
            if excess == 0 {
                self.entries.push(entry);
                continue;
            }
            let fold = folds.entry(entry.api_version.clone()).or_default();
            excess -= usize::from(!fold.is_empty());
            fold.push(entry);
        }
        for (api_version, mut fold) in folds {
            if let [_, .., newest] = &fold[..] {
                let time = newest.time.clone();
                let fields = FieldSet::union(fold.drain(..).map(|entry| entry.into_fields(record)));
                fold.push(Entry::new(ancient(&api_version), &api_version, time, fields));
            }
            self.entries.append(&mut fold);
        }
    }
}

fn ancient(api_version: &Text) -> Manager {
    let operation = Operation::Update(api_version.clone());
    Manager { name: Text::new_static("ancient-changes"), operation, subresource: Text::default() }
}
