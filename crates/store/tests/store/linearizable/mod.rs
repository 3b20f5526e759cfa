//! Clients race over a few objects, each on a thread of its own, and what they saw goes to the checker.

mod checker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use checker::{Call, Deed, Event, Key, Outcome, Value};
use coracle_store::{Change, CollectionId, Object, Revision, Store, Topic, Watch, Write, WriteError};
use fastrand::Rng;
use futures_util::FutureExt;

use crate::object;

/// Returns how many writes failed for a reason other than a conflict.
pub(crate) fn assert_linearizable(store: &Store) -> usize {
    let (maps, clock) = (store.collection("maps"), AtomicU64::new(0));
    let mut everything = store.watch(maps, Topic::All, store.revision()).unwrap();
    let clients = thread::scope(|scope| {
        let threads = [1, 2, 3, 4, 5, 6].map(|seed| {
            let client = Client::new(store, maps, &clock, seed);
            scope.spawn(|| tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(client.run()))
        });
        threads.map(|thread| thread.join().unwrap())
    });
    // Writes that were given up on may still be under way.
    store.close();
    let calls = Vec::from_iter(clients.iter().flat_map(|client| client.calls.clone()));
    let log = waiting_events(&mut everything);
    assert!(log.len() > 20, "too little happened to tell");
    checker::check(&calls, &log).unwrap();
    clients.iter().map(|client| client.failures).sum()
}

struct Client<'a> {
    store: &'a Store,
    maps: CollectionId,
    clock: &'a AtomicU64,
    random: Rng,
    /// What it last read, on which it bases its writes.
    seen: BTreeMap<Key, Arc<Object>>,
    watch: Option<(Watch, Revision)>,
    calls: Vec<Call>,
    failures: usize,
}

impl<'a> Client<'a> {
    fn new(store: &'a Store, maps: CollectionId, clock: &'a AtomicU64, seed: u64) -> Self {
        let random = Rng::with_seed(seed);
        Self { store, maps, clock, random, seen: BTreeMap::new(), watch: None, calls: Vec::new(), failures: 0 }
    }

    async fn run(mut self) -> Self {
        for _ in 0..300 {
            let (key, start) = (self.random.char('w'..='z'), self.tick());
            let deeds = match self.random.u8(..8) {
                0..3 => vec![self.write(key, start).await],
                3..6 => vec![self.get(key)],
                6 => vec![self.list_and_watch()],
                _ => self.hear(),
            };
            let end = self.tick();
            self.calls.extend(deeds.into_iter().map(|deed| Call { start, end, deed }));
        }
        self
    }

    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::SeqCst)
    }

    async fn write(&mut self, key: Key, value: Value) -> Deed {
        let (old, new) = (self.seen.remove(&key), object(self.maps, &format!("a/{key}"), &value.to_le_bytes()));
        let expected = old.as_ref().map(|old| old.revision());
        let (write, value) = match old {
            None => (Write::Create(new), Some(value)),
            Some(old) if self.random.u8(..3) == 0 => (Write::Delete(old), None),
            Some(old) => (Write::Replace(new, old.revision()), Some(value)),
        };
        let (write, gives_up) = (self.store.write(write), self.random.u8(..6) == 0);
        let outcome = match if gives_up { write.now_or_never() } else { Some(write.await) } {
            Some(Ok(change)) => Outcome::Done(change.revision),
            Some(Err(WriteError::Conflict)) => Outcome::Conflict,
            failure => {
                self.failures += usize::from(failure.is_some());
                Outcome::Unknown
            }
        };
        Deed::Write { key, expected, value, outcome }
    }

    fn get(&mut self, key: Key) -> Deed {
        let found = self.store.get(self.maps, "a", &key.to_string());
        self.seen.extend(found.clone().map(|found| (key, found)));
        Deed::Get(key, found.map(|found| (found.revision(), value_of(&found))))
    }

    fn list_and_watch(&mut self) -> Deed {
        let snapshot = self.store.snapshot(self.maps);
        let revision = snapshot.revision();
        self.seen = snapshot.iter(None).map(|object| (key_of(object), object.clone())).collect();
        self.watch = Some((self.store.watch(self.maps, Topic::All, revision).unwrap(), revision));
        Deed::List(revision, self.seen.iter().map(|(key, it)| (*key, (it.revision(), value_of(it)))).collect())
    }

    fn hear(&mut self) -> Vec<Deed> {
        let Some((watch, reached)) = &mut self.watch else { return Vec::new() };
        let heard = |event: Event| Deed::Hear { after: std::mem::replace(reached, event.revision), event };
        waiting_events(watch).into_iter().map(heard).collect()
    }
}

fn waiting_events(watch: &mut Watch) -> Vec<Event> {
    let event_of = |change: &Change| Event {
        revision: change.revision,
        key: key_of(change.sides().next().unwrap()),
        value: change.new.as_deref().map(value_of),
    };
    let batch = watch.next().now_or_never().map(Result::unwrap);
    batch.iter().flat_map(|batch| &batch.deliveries).map(|delivery| event_of(&delivery.change)).collect()
}

fn key_of(object: &Object) -> Key {
    object.name().parse().unwrap()
}

fn value_of(object: &Object) -> Value {
    Value::from_le_bytes(object.body().try_into().unwrap())
}
