//! When etcd is not what it was, or a restore cannot be finished.

use super::*;

/// Blocks the test's one thread, so that its stores are as good as paused while `work` is done through another.
fn meanwhile<T: Send>(etcd: &Etcd, work: impl AsyncFnOnce(Store) -> T + Send) -> T {
    let run = || tokio::runtime::Runtime::new().unwrap().block_on(async { work(open(etcd).await).await });
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}

async fn recover(store: &Store) {
    for _ in 0..600 {
        if store.catch_up().await.is_ok() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    store.catch_up().await.unwrap();
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn an_etcd_that_has_used_its_revisions_again_is_read_anew() {
    let addresses = free_addresses();
    let etcd = Etcd::start_at(&addresses);
    let store = open(&etcd).await;
    let lost = put(&store, map(&store, "a/lost", b"")).await;
    let mut watch = store.watch(lost.collection(), Topic::All, lost.revision()).unwrap();

    drop(etcd);
    let etcd = Etcd::start_at(&addresses);
    meanwhile(&etcd, async |other| {
        put(&other, map(&other, "a/x", b"")).await;
        put(&other, map(&other, "a/y", b"")).await;
    });
    recover(&store).await;
    assert_eq!(maps_in(&store), ["a/x", "a/y"]);
    assert_eq!(watch.next().await.err(), Some(WatchEnded::Lagged));
}

/// Before 3.5.18, etcd forgets that deletion, and yet accepts a watch that begins with it.
#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn a_deletion_at_the_very_revision_of_a_compaction_is_not_missed() {
    let mut etcd = Etcd::start();
    let store = open(&etcd).await;
    put(&store, map(&store, "a/x", b"")).await;

    etcd.restart();
    etcd.wait();
    let deleted = meanwhile(&etcd, async |other| {
        let stored = other.get(other.collection("maps"), "a", "x").unwrap();
        other.write(Write::Delete(stored)).await.unwrap().revision
    });
    let compaction = format!(r#"{{"revision": {deleted}, "physical": true}}"#);
    assert!(etcd.http("POST", "/v3/kv/compaction", &compaction).unwrap().contains("header"));
    recover(&store).await;
    assert_eq!((maps_in(&store).len(), store.revision()), (0, deleted));
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn a_write_that_reached_a_member_of_another_etcd_is_not_acknowledged() {
    let (mut own, stranger) = (Etcd::start(), Etcd::start());
    let store = open_at(&[own.url(), stranger.url()], "/registry").await;
    put(&store, map(&store, "a/x", b"")).await;
    own.kill();
    let mut failures = String::new();
    for n in 0..20 {
        failures += &store.write(Write::Create(map(&store, &format!("a/{n}"), b""))).await.unwrap_err().to_string();
    }
    assert!(failures.contains(&format!("{} is not of the etcd cluster", stranger.url())), "{failures}");
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn a_restore_with_a_value_that_is_too_large_changes_nothing() {
    let etcd = Etcd::start();
    let store = open(&etcd).await;
    let old = put(&store, map(&store, "old/x", b"")).await;
    let objects = vec![map(&store, "new/small", b""), map(&store, "new/large", &vec![b'x'; 1_600_000])];
    let failure = store.replace_all(objects).await.unwrap_err().to_string();
    assert!(failure.contains("/registry/maps/new/large") && failure.contains("too large"), "{failure}");
    store.catch_up().await.unwrap();
    assert_eq!((maps_in(&store), store.revision()), (vec!["old/x".into()], old.revision()));
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn wherever_a_restore_is_cut_short_no_object_is_without_its_definition() {
    let etcd = Etcd::start();
    let store = open(&etcd).await;
    let [definitions, widgets] = ["definitions", "widgets"].map(|name| store.collection(name));
    let objects = (0..20).map(|n| object(widgets, &format!("a/{n}"), b""));
    store.replace_all(objects.chain([object(definitions, "a/widgets", b"")]).collect()).await.unwrap();
    store.replace_all(Vec::new()).await.unwrap();

    let mut states = Vec::new();
    for revision in 1..=store.revision() {
        let has = async |collection| store.recall(collection, revision).await.unwrap().unwrap().count(None) > 0;
        states.push([has(definitions).await, has(widgets).await]);
    }
    states.dedup();
    assert_eq!(states, [[false, false], [true, false], [true, true], [true, false], [false, false]]);
}
