//! What a store does, whatever its backend.

use std::collections::BTreeMap;

use coracle_store::{Header, HeaderParts, Memory, Object, Owner, Store, Topic, Watch, WatchEnded, Write, WriteError};
use futures_util::FutureExt;
use futures_util::future::join_all;

use crate::{keys, object, put};

macro_rules! contract {
    ($($case:ident,)*) => {
        mod memory {$(
            #[tokio::test]
            async fn $case() {
                super::$case(super::Store::open(super::Memory).unwrap()).await;
            }
        )*}

        mod embedded {$(
            #[tokio::test]
            async fn $case() {
                let folder = tempfile::tempdir().unwrap();
                super::$case(crate::open(folder.path()).unwrap()).await;
            }
        )*}

        mod etcd {$(
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs etcd: run `cargo xtask e2e`"]
            async fn $case() {
                let etcd = crate::etcd::Etcd::start();
                super::$case(crate::etcd::open(&etcd).await).await;
            }
        )*}
    };
}

contract! {
    a_write_needs_the_object_to_be_as_it_expects,
    writes_in_one_batch_see_each_other,
    lists_are_in_upstreams_order_and_resume_after_a_key,
    every_past_revision_reads_as_it_was,
    indexes_follow_owners_and_nodes,
    a_watch_resumes_and_hears_only_its_topic,
    history_and_slow_watchers_are_bounded_but_a_pinned_snapshot_stays,
    closing_ends_watches_and_refuses_writes,
    concurrent_reads_writes_and_watches_are_linearizable,
}

async fn a_write_needs_the_object_to_be_as_it_expects(store: Store) {
    let maps = store.collection("maps");
    let first = put(&store, object(maps, "a/x", b"1")).await;
    let second = put(&store, object(maps, "a/x", b"2")).await;
    let (again, stale) = (object(maps, "a/x", b"3"), object(maps, "a/x", b"4"));
    for refused in [Write::Create(again), Write::Replace(stale, first.revision()), Write::Delete(first)] {
        assert_eq!(store.write(refused).await.unwrap_err(), WriteError::Conflict);
    }
    assert_eq!((store.get(maps, "a", "x").unwrap().body(), store.revision()), (&b"2"[..], second.revision()));
    assert_eq!(store.write(Write::Delete(second.clone())).await.unwrap().revision, second.revision() + 1);
    assert!(store.get(maps, "a", "x").is_none());
}

async fn writes_in_one_batch_see_each_other(store: Store) {
    let maps = store.collection("maps");
    let writes = ["a/x", "a/x", "a/y"].map(|key| store.write(Write::Create(object(maps, key, b""))));
    let revisions: Vec<_> =
        join_all(writes).await.into_iter().map(|result| result.map(|change| change.revision)).collect();
    if store.is_shared() {
        // Each is a request of its own, and they arrive in any order.
        assert_eq!((revisions.iter().flatten().sum::<u64>(), revisions[2].is_ok()), (2 + 3, true));
        assert!(revisions.contains(&Err(WriteError::Conflict)));
    } else {
        assert_eq!(revisions, [Ok(2), Err(WriteError::Conflict), Ok(3)]);
    }
}

async fn lists_are_in_upstreams_order_and_resume_after_a_key(store: Store) {
    let maps = store.collection("maps");
    for key in ["a/y", "b/x", "a-b/x", "a/x"] {
        put(&store, object(maps, key, b"")).await;
    }
    let snapshot = store.snapshot(maps);
    assert_eq!(keys(snapshot.iter(None)), ["a-b/x", "a/x", "a/y", "b/x"]);
    assert_eq!(keys(snapshot.iter_after(None, Some(("a", "x")))), ["a/y", "b/x"]);
    assert_eq!(keys(snapshot.iter_after(Some("a"), Some(("a", "x")))), ["a/y"]);
    assert_eq!([None, Some("a"), Some("c")].map(|namespace| snapshot.count(namespace)), [4, 2, 0]);
}

async fn every_past_revision_reads_as_it_was(store: Store) {
    let (maps, mut random) = (store.collection("maps"), fastrand::Rng::with_seed(1));
    let (mut model, mut past) = (BTreeMap::new(), Vec::new());
    for step in 0..120_u8 {
        let (namespace, name) = (random.char('a'..='b').to_string(), random.char('x'..='z').to_string());
        let key = format!("{namespace}/{name}");
        if let Some(old) = store.get(maps, &namespace, &name).filter(|_| random.bool()) {
            store.write(Write::Delete(old)).await.unwrap();
            model.remove(&key);
        } else {
            put(&store, object(maps, &key, &[step])).await;
            model.insert(key, step);
        }
        past.push((store.revision(), model.clone()));
    }
    for (revision, want) in past {
        let snapshot = store.snapshot_at(maps, revision).unwrap();
        let bodies = snapshot.iter(None).map(|object| object.body()[0]);
        assert_eq!(keys(snapshot.iter(None)).into_iter().zip(bodies).collect::<BTreeMap<_, _>>(), want);
        assert_eq!(snapshot.count(None), want.len());
    }
}

fn pod(store: &Store, name: &str, node: &str, owner: &str) -> Object {
    let owner =
        Owner { api_version: "v1", kind: "K", name: "o", uid: owner, is_controller: true, blocks_deletion: false };
    let parts = HeaderParts { namespace: "a", name, node, owners: vec![owner], ..HeaderParts::default() };
    Object::new(store.collection("pods"), Header::new(&parts), b"")
}

async fn indexes_follow_owners_and_nodes(store: Store) {
    let pods = store.collection("pods");
    for (name, node, owner) in [("y", "", "u1"), ("x", "n1", "u1"), ("y", "n1", "u2"), ("z", "n1", "u2")] {
        put(&store, pod(&store, name, node, owner)).await;
    }
    store.write(Write::Delete(store.get(pods, "a", "z").unwrap())).await.unwrap();
    assert_eq!((keys(&store.owned_by("u1")), keys(&store.owned_by("u2"))), (vec!["a/x".into()], vec!["a/y".into()]));
    assert_eq!(keys(&store.on_node(pods, "n1").1), ["a/x", "a/y"]);
}

fn heard(watch: &mut Watch) -> Vec<u64> {
    let batch = watch.next().now_or_never().map(Result::unwrap);
    batch.into_iter().flat_map(|batch| batch.deliveries).map(|delivery| delivery.change.revision).collect()
}

async fn a_watch_resumes_and_hears_only_its_topic(store: Store) {
    let pods = store.collection("pods");
    let topics = [Topic::All, Topic::Name("x".into()), Topic::Node("n1".into()), Topic::Namespace("b".into())];
    let watch_all = |since| topics.clone().map(|topic| store.watch(pods, topic, since).unwrap());
    let (mut live, mut ahead) = (watch_all(1), store.watch(pods, Topic::All, 4).unwrap());
    for (name, node) in [("x", ""), ("y", "n1"), ("x", "n1"), ("y", "n2")] {
        put(&store, pod(&store, name, node, "u")).await;
    }
    assert_eq!(live[0].caught_up_to(), None);
    assert_eq!(live.each_mut().map(heard), [vec![2, 3, 4, 5], vec![2, 4], vec![3, 4, 5], vec![]]);
    assert_eq!(watch_all(3).each_mut().map(heard), [vec![4, 5], vec![4], vec![4, 5], vec![]]);
    assert_eq!((heard(&mut ahead), live[3].caught_up_to()), (vec![5], Some(5)));
}

async fn history_and_slow_watchers_are_bounded_but_a_pinned_snapshot_stays(store: Store) {
    let (maps, quiet) = (store.collection("maps"), store.collection("quiet"));
    let first = put(&store, object(maps, "a/x", b"first")).await.revision();
    let mut stalled = store.watch(maps, Topic::All, first).unwrap();
    store.pin(maps, &store.snapshot(maps));
    for _ in 0..40 {
        put(&store, object(maps, "a/x", &vec![0; 1 << 19])).await;
    }
    assert_eq!(stalled.next().await.err(), Some(WatchEnded::Lagged));
    assert_eq!(store.watch(maps, Topic::All, first).err().map(|expired| expired.asked), Some(first));
    assert!(store.watch(quiet, Topic::All, first).is_ok(), "one collection's churn expires no other's watch");
    assert_eq!(store.snapshot_at(maps, first).unwrap().get("a", "x").unwrap().body(), b"first");
    store.unpin(maps, first);
    assert!(store.snapshot_at(maps, first).is_err());
}

async fn closing_ends_watches_and_refuses_writes(store: Store) {
    let maps = store.collection("maps");
    let mut watch = store.watch(maps, Topic::All, 1).unwrap();
    put(&store, object(maps, "a/x", b"")).await;
    store.close();
    assert_eq!(heard(&mut watch), [2]);
    assert_eq!(watch.next().await.err(), Some(WatchEnded::Closed));
    assert_eq!(store.write(Write::Create(object(maps, "a/y", b""))).await.unwrap_err(), WriteError::Closed);
}

async fn concurrent_reads_writes_and_watches_are_linearizable(store: Store) {
    assert_eq!(crate::linearizable::assert_linearizable(&store), 0);
}
