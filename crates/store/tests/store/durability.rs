//! What shows before, during and after a sync.

use std::sync::mpsc;

use coracle_store::{Backend, BackendError, Found, Mutation, Revision, Store, Topic, Write, WriteError};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::{object, open, put};

/// Announces each batch's size, and then waits to be told how its sync went.
struct Gated {
    sizes: UnboundedSender<usize>,
    outcomes: mpsc::Receiver<Result<(), BackendError>>,
}

impl Backend for Gated {
    fn load(&mut self, _: &mut Found<'_>) -> Result<Revision, BackendError> {
        Ok(1)
    }

    fn commit(&mut self, batch: &[Mutation<'_>]) -> Result<(), BackendError> {
        self.sizes.send(batch.len()).unwrap();
        self.outcomes.recv().unwrap()
    }
}

fn gated() -> (Store, UnboundedReceiver<usize>, mpsc::Sender<Result<(), BackendError>>) {
    let ((sizes, announced), (finish, outcomes)) = (unbounded_channel(), mpsc::channel());
    (Store::open(Gated { sizes, outcomes }).unwrap(), announced, finish)
}

#[tokio::test]
async fn nothing_shows_until_it_is_synced_and_what_waits_shares_the_next_sync() {
    let (store, mut announced, finish) = gated();
    let maps = store.collection("maps");
    let mut watch = store.watch(maps, Topic::All, 1).unwrap();
    let meanwhile = async {
        assert_eq!(announced.recv().await, Some(1));
        assert!(store.get(maps, "a", "x").is_none() && store.revision() == 1 && watch.next().now_or_never().is_none());
        let later = ["a/x", "a/y", "a/z"].map(|key| store.write(Write::Create(object(maps, key, b""))));
        let (results, ()) = join(join_all(later), async { (0..2).for_each(|_| finish.send(Ok(())).unwrap()) }).await;
        assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [false, true, true]);
        assert_eq!(announced.recv().await, Some(2));
    };
    join(put(&store, object(maps, "a/x", b"")), meanwhile).await;
}

#[tokio::test]
async fn a_failed_sync_fails_its_writes_and_shows_nothing() {
    let (store, _announced, finish) = gated();
    let (maps, full) = (store.collection("maps"), BackendError("no space".into()));
    finish.send(Err(full.clone())).unwrap();
    assert_eq!(store.write(Write::Create(object(maps, "a/x", b""))).await.unwrap_err(), WriteError::Backend(full));
    assert_eq!((store.snapshot(maps).count(None), store.revision(), store.is_writable()), (0, 1, false));
}

#[tokio::test]
async fn a_reopened_store_has_its_objects_and_reuses_no_revision() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    let kept = put(&store, object(store.collection("maps"), "a/x", b"kept")).await;
    let doomed = put(&store, object(store.collection("pods"), "a/x", b"")).await;
    let last = store.write(Write::Delete(doomed)).await.unwrap().revision;
    drop(store);

    for _ in 0..2 {
        let store = open(folder.path()).unwrap();
        let (pods, maps) = (store.collection("pods"), store.collection("maps"));
        let found = store.get(maps, "a", "x").unwrap();
        assert_eq!((found.body(), found.revision(), store.revision()), (&b"kept"[..], kept.revision(), last));
        assert_eq!(store.snapshot(pods).count(None), 0);
        assert!(store.watch(pods, Topic::All, last - 1).is_err() && store.watch(pods, Topic::All, last).is_ok());
    }
}

#[tokio::test]
async fn churn_reuses_disk_space() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path()).unwrap();
    let maps = store.collection("maps");
    for round in 0..100 {
        join_all((0..20).map(|n| put(&store, object(maps, &format!("a/{n}"), &[round; 10_000])))).await;
    }
    let (written, size) = (100 * 20 * 10_000, folder.path().join("objects.redb").metadata().unwrap().len());
    assert!(size < written / 8, "{size} bytes hold 200 kB");
}
