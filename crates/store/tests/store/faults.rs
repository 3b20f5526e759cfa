//! Full disks, failed syncs and losses of power, all beneath the embedded engine.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use coracle_store::{
    Backend, BackendError, Encryption, Memory, Mutation, Object, Revision, Store, Table, Topic, Write, WriteError,
};
use fastrand::Rng;
use futures_util::FutureExt;

use crate::disk::{Disk, Fate, Step, after_power_cut};
use crate::{object, put};

#[derive(Clone, Debug)]
struct Contents {
    revision: Revision,
    objects: BTreeMap<String, Arc<Object>>,
}

impl Contents {
    fn are_in(&self, store: &Store) -> bool {
        let (snapshot, facts) = (store.snapshot(store.collection("maps")), |it: &Arc<Object>| {
            (it.revision(), it.name().to_owned(), it.body().to_vec())
        });
        snapshot.revision() == self.revision && snapshot.iter(None).map(facts).eq(self.objects.values().map(facts))
    }
}

/// A batch, and the steps that the disk took for it.
struct Attempt {
    steps: Range<usize>,
    contents: Contents,
    is_acknowledged: bool,
}

/// Commits seeded batches to a table, as the sequencer would, and notes what each was to leave.
struct Run {
    disk: Disk,
    table: Table,
    random: Rng,
    attempts: Vec<Attempt>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let disk = Disk::default();
        let table = Table::create(disk.clone(), Encryption::default()).unwrap();
        let contents = Contents { revision: 1, objects: BTreeMap::new() };
        let creation = Attempt { steps: 0..disk.steps(), contents, is_acknowledged: true };
        Self { disk, table, random: Rng::with_seed(seed), attempts: vec![creation] }
    }

    fn commit(&mut self, largest_body: usize) -> Result<(), BackendError> {
        let maps = Store::open(Memory).unwrap().collection("maps");
        let mut contents = self.attempts.iter().rfind(|attempt| attempt.is_acknowledged).unwrap().contents.clone();
        let changes = Vec::from_iter((0..self.random.usize(1..5)).map(|_| {
            contents.revision += 1;
            let name = self.random.char('a'..='e').to_string();
            let old = contents.objects.remove(&name);
            let new = (old.is_none() || self.random.u8(..3) > 0).then(|| {
                let body = vec![self.random.u8(1..); self.random.usize(..largest_body)];
                Arc::new(object(maps, &format!("a/{name}"), &body).with_revision(contents.revision))
            });
            contents.objects.extend(new.clone().map(|new| (name, new)));
            (contents.revision, old, new)
        }));
        let batch = Vec::from_iter(changes.iter().map(|(revision, old, new)| Mutation {
            collection: "maps",
            revision: *revision,
            supersedes: old.as_ref(),
            object: new.as_deref(),
        }));
        let (first, result) = (self.disk.steps(), self.table.commit(&batch));
        self.attempts.push(Attempt { steps: first..self.disk.steps(), contents, is_acknowledged: result.is_ok() });
        result
    }

    /// `end` gets the table, to close it or not.
    fn restarted(self, end: fn(Table)) -> Self {
        end(self.table);
        let mut table = Table::open(self.disk.clone(), Encryption::default()).unwrap();
        table.load(&mut |_| {}).unwrap();
        Self { table, ..self }
    }

    /// The store must open with all that was acknowledged by then. Of a later batch it may have all or nothing.
    fn assert_survives_cuts(&self, cuts: impl IntoIterator<Item = usize>) {
        let (trace, mut random) = (self.disk.trace(), Rng::with_seed(1));
        for cut in cuts {
            let last = self.attempts.iter().rposition(|it| it.is_acknowledged && it.steps.end <= cut).unwrap();
            for fate in [Fate::Lost, Fate::Kept, Fate::Sifted, Fate::Torn] {
                let disk = Disk::holding(after_power_cut(&trace[..cut], fate, &mut random));
                let table = Table::open(disk, Encryption::default());
                let store = Store::open(table.unwrap_or_else(|why| panic!("{fate:?} at step {cut}: {why}"))).unwrap();
                let mut possible = self.attempts[last..].iter().filter(|attempt| attempt.steps.start < cut);
                assert!(possible.any(|attempt| attempt.contents.are_in(&store)), "{fate:?} at step {cut}");
            }
        }
    }

    fn assert_survives_every_cut(&self) {
        self.assert_survives_cuts(self.attempts[0].steps.end..=self.disk.steps());
    }
}

#[test]
fn power_can_be_cut_at_every_write_and_sync() {
    let mut run = Run::new(1);
    // A clean stop trims the file, so the last batches must grow it.
    for (largest_body, end) in [(3000, std::mem::forget as fn(Table)), (3000, drop), (20_000, drop)] {
        (0..5).for_each(|_| run.commit(largest_body).unwrap());
        run = run.restarted(end);
    }
    let lengths = Vec::from_iter(run.disk.trace().into_iter().filter_map(|step| match step {
        Step::Resize(length) => Some(length),
        _ => None,
    }));
    assert!(lengths.windows(3).any(|three| three[0] > three[1] && three[1] < three[2]), "{lengths:?}");
    run.assert_survives_every_cut();
}

#[test]
fn power_can_be_cut_at_every_step_of_recovering_from_a_fault() {
    let mut run = Run::new(2);
    for delay in 0..8 {
        let start = run.disk.steps() + delay;
        run.disk.fail_during(start..start + 1 + delay % 3);
        while run.commit(3000).is_ok() {}
        while run.commit(3000).is_err() {}
    }
    run.assert_survives_every_cut();
}

#[test]
fn whichever_step_fails_its_batch_says_why_and_is_undone_by_the_next() {
    for (delay, length) in (0..24).flat_map(|delay| [(delay, 1), (delay, 4)]) {
        let mut run = Run::new(delay as u64 / 8);
        (0..3).for_each(|_| run.commit(3000).unwrap());
        let start = run.disk.steps() + delay;
        run.disk.fail_during(start..start + length);
        let mut failures = 0;
        while run.disk.steps() < start + length {
            if let Err(failure) = run.commit(3000) {
                assert!(failure.0.contains("the disk is unwell"), "{failure}");
                failures += 1;
            }
        }
        assert!(failures > 0);
        run.commit(3000).unwrap();
        run.assert_survives_cuts([run.disk.steps()]);
    }
}

#[tokio::test]
async fn reads_and_watches_go_on_while_the_disk_is_full_and_writes_work_again_after() {
    let disk = Disk::default();
    let store = Store::open(Table::create(disk.clone(), Encryption::default()).unwrap()).unwrap();
    let maps = store.collection("maps");
    let kept = put(&store, object(maps, "a/x", b"kept")).await;
    let mut watch = store.watch(maps, Topic::All, kept.revision()).unwrap();

    disk.fail_during(0..usize::MAX);
    for write in [Write::Create(object(maps, "a/y", b"")), Write::Delete(kept)] {
        let refusal = store.write(write).await.unwrap_err();
        assert!(matches!(&refusal, WriteError::Backend(cause) if cause.0.contains("the disk is unwell")), "{refusal}");
    }
    assert_eq!(store.get(maps, "a", "x").unwrap().body(), b"kept");
    assert!(!store.is_writable() && watch.next().now_or_never().is_none());

    disk.fail_during(0..0);
    let later = put(&store, object(maps, "a/z", b"")).await;
    assert_eq!(watch.next().await.unwrap().deliveries[0].change.revision, later.revision());
    assert!(store.is_writable());
}

#[test]
fn a_history_that_spans_an_outage_is_linearizable() {
    let disk = Disk::default();
    let store = Store::open(Table::create(disk.clone(), Encryption::default()).unwrap()).unwrap();
    disk.fail_during(disk.steps() + 30..disk.steps() + 40);
    assert!(crate::linearizable::assert_linearizable(&store) > 0);
}
