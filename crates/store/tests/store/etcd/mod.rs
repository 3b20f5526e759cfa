//! What a store on etcd does beyond the contract, since it is not alone there.

mod mishaps;
mod process;

use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use coracle_etcd::{Client, Flaw, Layout, Location, Options, Tls};
use coracle_object::Text;
use coracle_store::{Fence, Header, HeaderParts, Object, Owner, Place, Store, Topic, WatchEnded, Write, WriteError};
use futures_util::future::join_all;
pub(crate) use process::Etcd;

use crate::{keys, object, put};

/// A value is a node, an owner's uid and a body, with a line end between them.
struct Plain;

impl Layout for Plain {
    fn folder(&self, collection: &str) -> Text {
        collection.into()
    }

    fn locate<'a>(&self, path: &'a str) -> Option<Location<'a>> {
        let [collection, namespace, name] = path.split('/').collect::<Vec<_>>()[..] else { return None };
        Some(Location { collection: collection.into(), namespace, name })
    }

    fn encode(&self, _: &str, _: &[u8], object: &Object) -> Result<Vec<u8>, String> {
        let owner = object.owners().next().map_or("", |owner| owner.uid);
        Ok([object.node().as_bytes(), owner.as_bytes(), object.body()].join(&b'\n'))
    }

    fn decode(&self, _: &str, place: &Place, _: &[u8], value: &[u8]) -> Result<Object, Flaw> {
        let [node, uid, body] = value.splitn(3, |byte| *byte == b'\n').collect::<Vec<_>>()[..] else { panic!() };
        let [node, uid] = [node, uid].map(|text| str::from_utf8(text).unwrap());
        let owner = Owner { api_version: "v1", kind: "K", name: "o", uid, is_controller: true, blocks_deletion: false };
        let (namespace, name, owners) = (&*place.namespace, &*place.name, vec![owner; usize::from(!uid.is_empty())]);
        let parts = HeaderParts { namespace, name, node, owners, ..HeaderParts::default() };
        Ok(Object::new(place.collection, Header::new(&parts), body))
    }

    fn lifetime(&self, collection: &str) -> Option<Duration> {
        (collection == "brief").then_some(Duration::from_secs(2))
    }

    fn is_restored(&self, collection: &str, has: &dyn Fn(&str) -> bool) -> bool {
        collection != "widgets" || has("definitions/a/widgets")
    }
}

impl Etcd {
    pub(crate) fn start() -> Self {
        Self::start_at(&free_addresses())
    }

    /// The addresses decide the cluster's id.
    fn start_at([address, peer]: &[String; 2]) -> Self {
        let etcd = Self::spawn(Command::new("etcd"), address, peer, "");
        etcd.wait();
        etcd
    }
}

fn free_addresses() -> [String; 2] {
    let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    free.map(|listener| listener.local_addr().unwrap().to_string())
}

pub(crate) async fn open(etcd: &Etcd) -> Store {
    open_under(etcd, "/registry").await
}

async fn open_under(etcd: &Etcd, prefix: &str) -> Store {
    open_at(&[etcd.url()], prefix).await
}

async fn open_at(urls: &[String], prefix: &str) -> Store {
    let options = Options { prefix: prefix.into(), compaction_interval: Duration::ZERO };
    coracle_etcd::open(Client::new(urls, &Tls::default()).unwrap(), Plain, &options).await.unwrap()
}

fn map(store: &Store, key: &str, body: &[u8]) -> Object {
    object(store.collection("maps"), key, body)
}

fn maps_in(store: &Store) -> Vec<String> {
    keys(store.snapshot(store.collection("maps")).iter(None))
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn a_store_catches_up_even_when_the_last_write_was_not_under_its_prefix() {
    let etcd = Etcd::start();
    let [one, other, neighbour] = [open(&etcd).await, open(&etcd).await, open_under(&etcd, "registry2/").await];
    put(&one, map(&one, "a/x", b"")).await;
    let last = put(&neighbour, map(&neighbour, "a/y", b"")).await;
    other.catch_up().await.unwrap();
    assert_eq!((maps_in(&other), other.revision()), (vec!["a/x".into()], last.revision()));
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn fenced_writes_outlast_renewals_and_none_is_stored_after_the_lease_has_gone() {
    let etcd = Etcd::start();
    let (leader, rival) = (open(&etcd).await, open(&etcd).await);
    let lease = put(&leader, map(&leader, "l/lease", b"mine")).await;
    let fence = Arc::new(Fence { place: Place::of(&lease), holds: Box::new(|lease| lease.body() == b"mine") });
    let write = |n| fence.around(leader.write(Write::Create(map(&leader, &format!("a/{n}"), b""))));
    let rewrite = async |body: &[u8]| {
        rival.catch_up().await.unwrap();
        put(&rival, map(&rival, "l/lease", body)).await.revision()
    };

    let (during_renewal, _) = tokio::join!(join_all((0..300).map(write)), rewrite(b"mine"));
    assert!(during_renewal.iter().all(Result::is_ok));
    let (during_loss, lost_at) = tokio::join!(join_all((300..900).map(write)), rewrite(b"theirs"));
    assert!(during_loss.iter().flatten().all(|change| change.revision < lost_at));
    assert_eq!(write(900).await.unwrap_err(), WriteError::Fenced);
    assert_eq!(maps_in(&leader).len(), 301 + during_loss.iter().flatten().count());
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn to_another_store_a_restore_is_one_step() {
    let etcd = Etcd::start();
    let (one, other) = (open(&etcd).await, open(&etcd).await);
    let old = put(&one, map(&one, "old/x", b"")).await;
    let mut watch = other.watch(other.collection("maps"), Topic::All, old.revision()).unwrap();
    one.replace_all((0..300).map(|n| map(&one, &format!("new/{n}"), b"")).collect()).await.unwrap();
    assert_eq!(watch.next().await.err(), Some(WatchEnded::Lagged));
    assert_eq!((maps_in(&other).len(), maps_in(&other)), (300, maps_in(&one)));
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn a_later_store_recalls_what_came_before_it_and_its_history_outlives_a_restart_of_etcd() {
    let mut etcd = Etcd::start();
    let one = open(&etcd).await;
    let first = put(&one, map(&one, "a/x", b"first")).await.revision();
    let second = put(&one, map(&one, "a/x", b"second")).await.revision();
    let later = open(&etcd).await;
    let maps = later.collection("maps");
    assert!(later.snapshot_at(maps, first).is_err());
    assert_eq!(later.recall(maps, first).await.unwrap().unwrap().get("a", "x").unwrap().body(), b"first");

    etcd.restart();
    etcd.wait();
    let newest = open(&etcd).await;
    let third = put(&newest, map(&newest, "a/y", b"")).await.revision();
    while later.catch_up().await.is_err() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let mut watch = later.watch(maps, Topic::All, second).unwrap();
    assert_eq!(watch.next().await.unwrap().deliveries[0].change.revision, third);
}

#[tokio::test]
#[ignore = "needs etcd: run `cargo xtask e2e`"]
async fn objects_with_a_lifetime_go_by_themselves_and_each_deletion_is_heard() {
    let etcd = Etcd::start();
    let store = open(&etcd).await;
    let (brief, mut deleted) = (store.collection("brief"), Vec::new());
    let mut watch = store.watch(brief, Topic::All, store.revision()).unwrap();
    join_all(["a/x", "a/y"].map(|key| put(&store, object(brief, key, b"")))).await;
    while deleted.len() < 2 {
        let changes = watch.next().await.unwrap().deliveries.into_iter().map(|delivery| delivery.change.clone());
        deleted.extend(changes.filter(|change| change.new.is_none()));
    }
    assert_eq!(store.snapshot(brief).count(None), 0);
}
