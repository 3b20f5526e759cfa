//! Three members of etcd and two coracles are killed, paused and cut off in turn, while clients race over a few objects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures_util::StreamExt;
use futures_util::future::{join, join_all};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::api::{message_of, name_of, revision_of};
use super::checker::{self, Call, Deed, Event, Key, Outcome};
use super::network::{Network, address};
use super::*;

const RACED: &str = "/api/v1/namespaces/raced/configmaps";
/// Machines 1 to 3 run etcd.
const CORACLES: [usize; 2] = [4, 5];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Kill,
    Pause,
    Partition,
}

struct Lab {
    site: Site,
    network: Network,
    members: Vec<Etcd>,
    coracles: BTreeMap<usize, Server>,
}

impl Lab {
    fn new() -> Self {
        let site = Site::new();
        let network = Network::of(5, &site.0);
        let all = Vec::from_iter((1..=3).map(|n| format!("m{n}=http://{}:2380", address(n)))).join(",");
        let member = |n| {
            let [client, peer] = [2379, 2380].map(|port| format!("{}:{port}", address(n)));
            let flags = format!("--name=m{n} --initial-cluster={all} --pre-vote");
            Etcd::spawn(network.command(&site.0, n, "etcd"), &client, &peer, &flags)
        };
        let members = Vec::from_iter((1..=3).map(member));
        members.iter().for_each(Etcd::wait);
        let mut lab = Self { site, network, members, coracles: BTreeMap::new() };
        CORACLES.into_iter().for_each(|machine| lab.start_coracle(machine));
        lab
    }

    /// Each begins with another member.
    fn start_coracle(&mut self, machine: usize) {
        let urls = Vec::from_iter(self.members.iter().cycle().skip(machine).take(3).map(Etcd::url)).join(",");
        let command = self.network.command(&self.site.0, machine, env!("CARGO_BIN_EXE_coracle"));
        let flags = format!("--etcd-servers={urls} --nodes=1");
        self.coracles.insert(machine, self.site.coracle_by(command, &format!("{}:6443", address(machine)), &flags));
    }

    fn set(&mut self, machine: usize, mishap: Mishap, is_struck: bool) {
        let signal = if is_struck { Signal::STOP } else { Signal::CONT };
        match (mishap, self.members.get_mut(machine - 1)) {
            (Mishap::Partition, _) => self.network.set_cut_off(&self.site.0, machine, is_struck),
            (Mishap::Pause, Some(member)) => kill_process(Pid::from_child(&member.child), signal).unwrap(),
            (Mishap::Pause, None) => self.coracles[&machine].signal(signal),
            (Mishap::Kill, Some(member)) if is_struck => member.kill(),
            (Mishap::Kill, Some(member)) => member.restart(),
            (Mishap::Kill, None) if is_struck => drop(self.coracles.remove(&machine)),
            (Mishap::Kill, None) => self.start_coracle(machine),
        }
    }

    async fn until_each_writes(&self) {
        for server in self.coracles.values() {
            let object = json!({"metadata": {"generateName": "probe"}});
            eventually("it writes", async || server.send("POST", MAPS, &object).await.0 == 201).await;
        }
    }

    /// The machine that leads the controllers, and the other.
    async fn leader_and_standby(&self) -> [usize; 2] {
        let mut holder = String::new();
        eventually("one leads", async || {
            holder = self.coracles[&4].holder_of("kube-controller-manager").await;
            !holder.is_empty()
        })
        .await;
        if holder.contains(&address(4)) { [4, 5] } else { [5, 4] }
    }
}

/// Clients, and what they have seen.
struct Race {
    shared: Arc<Shared>,
    start: u64,
    clients: std::thread::JoinHandle<Vec<Call>>,
}

struct Shared {
    servers: [Api; 2],
    ticks: AtomicU64,
    is_over: AtomicBool,
}

impl Race {
    async fn begin(lab: &Lab) -> Self {
        let start = revision_of(&lab.coracles[&4].create("/api/v1/namespaces", &named("raced")).await);
        let servers = CORACLES.map(|machine| lab.coracles[&machine].api.clone());
        let shared = Arc::new(Shared { servers, ticks: AtomicU64::new(0), is_over: AtomicBool::new(false) });
        let (own, runtime) = (shared.clone(), tokio::runtime::Handle::current());
        let clients = std::thread::spawn(move || {
            let (raced, heard) = runtime.block_on(join(join_all((0..6).map(|seed| own.race(seed))), own.follow(start)));
            [raced.concat(), heard].concat()
        });
        Self { shared, start, clients }
    }

    /// The log comes from etcd itself, by way of no coracle's memory.
    async fn check(self, lab: &Lab) {
        self.shared.is_over.store(true, Ordering::SeqCst);
        let calls = self.clients.join().unwrap();
        lab.until_each_writes().await;
        let log = lab.members[0].log_after(self.start);
        let count = |is: fn(&Deed) -> bool| calls.iter().filter(|call| is(&call.deed)).count();
        let done = count(|deed| matches!(deed, Deed::Write { outcome: Outcome::Done(_), .. }));
        let unknown = count(|deed| matches!(deed, Deed::Write { outcome: Outcome::Unknown, .. }));
        let heard = count(|deed| matches!(deed, Deed::Hear { .. }));
        println!("{} calls: {done} writes done, {unknown} unknown, {heard} events heard", calls.len());
        assert!(done > 20 && unknown > 0 && heard > 20, "too little happened to tell");
        checker::check(&calls, &log).unwrap();
    }
}

/// An object's name is its key, and its value is in a label, between marks that find it in the stored bytes too.
fn read(object: &Value) -> Option<(Key, (u64, u64))> {
    Some((name_of(object).parse().ok()?, (revision_of(object), value_in(object["metadata"]["labels"]["v"].as_str()?))))
}

fn value_in(text: &str) -> u64 {
    text.split("mark").nth(1).unwrap().parse().unwrap()
}

impl Shared {
    fn tick(&self) -> u64 {
        self.ticks.fetch_add(1, Ordering::SeqCst)
    }

    async fn race(&self, seed: u64) -> Vec<Call> {
        let (mut random, mut seen, mut calls) = (fastrand::Rng::with_seed(seed), checker::Contents::new(), Vec::new());
        while !self.is_over.load(Ordering::SeqCst) {
            let (server, key, start) = (&self.servers[random.usize(..2)], random.char('w'..='z'), self.tick());
            let path = format!("{RACED}/{key}");
            let send = async |method: &str, path: &str, body: Value| {
                timeout(Duration::from_secs(3), server.send(method, path, &body)).await.unwrap_or_default()
            };
            let deed = match random.u8(..8) {
                0..3 => {
                    let expected: Option<u64> = seen.remove(&key).map(|(revision, _)| revision);
                    let version = expected.map(|revision| revision.to_string());
                    let labels = json!({"v": format!("mark{start}mark")});
                    let object = json!({"metadata": {"name": key, "resourceVersion": version, "labels": labels}});
                    let (method, path) = if expected.is_some() { ("PUT", &*path) } else { ("POST", RACED) };
                    let outcome = match send(method, path, object).await {
                        (200 | 201, written) => Outcome::Done(revision_of(&written)),
                        (404 | 409, _) => Outcome::Conflict,
                        _ => Outcome::Unknown,
                    };
                    Some(Deed::Write { key, expected, value: Some(start), outcome })
                }
                // The reply to a delete has no revision.
                3 if let Some((revision, _)) = seen.remove(&key) => {
                    send("DELETE", &path, json!({"preconditions": {"resourceVersion": revision.to_string()}})).await;
                    Some(Deed::Write { key, expected: Some(revision), value: None, outcome: Outcome::Unknown })
                }
                3..7 => match send("GET", &path, Value::Null).await {
                    (200, object) => {
                        Some(Deed::Get(key, read(&object).map(|(_, it)| *seen.entry(key).insert_entry(it).get())))
                    }
                    (404, _) => Some(Deed::Get(key, None)),
                    _ => None,
                },
                _ => match send("GET", RACED, Value::Null).await {
                    (200, list) => {
                        seen = list["items"].as_array().unwrap().iter().filter_map(read).collect();
                        Some(Deed::List(revision_of(&list), seen.clone()))
                    }
                    _ => None,
                },
            };
            calls.extend(deed.map(|deed| Call { start, end: self.tick(), deed }));
            sleep(Duration::from_millis(random.u64(..150))).await;
        }
        calls
    }

    /// One watch, which moves to the other server every two seconds, and begins afresh only when told to.
    async fn follow(&self, mut after: u64) -> Vec<Call> {
        let mut calls = Vec::new();
        for server in self.servers.iter().cycle().take_while(|_| !self.is_over.load(Ordering::SeqCst)) {
            let listen = async {
                let mut events = server.watch(RACED, after).await;
                while let (start, Some(event)) = (self.tick(), events.next().await) {
                    if event["type"] == "ERROR" {
                        after = Some(server.try_get(RACED).await)
                            .filter(|it| it.0 == 200)
                            .map_or(after, |it| revision_of(&it.1));
                    } else if let Some((key, (revision, value))) = read(&event["object"]) {
                        let event = Event { revision, key, value: (event["type"] != "DELETED").then_some(value) };
                        let deed = Deed::Hear { after: std::mem::replace(&mut after, revision), event };
                        calls.push(Call { start, end: self.tick(), deed });
                    }
                }
            };
            let _ = tokio::join!(timeout(Duration::from_secs(2), listen), sleep(Duration::from_millis(200)));
        }
        calls
    }
}

impl Etcd {
    /// Every change to the objects that are raced over, by a watch that a last write brings to an end.
    fn log_after(&self, revision: u64) -> Vec<Event> {
        use std::io::{BufRead, BufReader, Write};
        let folder = "/registry/configmaps/raced/";
        self.wait();
        self.put(&format!("{folder}~~"), b"");
        let [key, end] = [folder.into(), folder.to_owned() + "~~~"].map(|key: String| STANDARD.encode(key));
        let body = json!({"create_request": {"key": key, "range_end": end, "start_revision": revision}}).to_string();
        let mut socket = std::net::TcpStream::connect(&self.address).unwrap();
        write!(socket, "POST /v3/watch HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let replies =
            BufReader::new(socket).lines().filter_map(|line| serde_json::from_str::<Value>(&line.unwrap()).ok());
        let events = replies.flat_map(|reply| reply["result"]["events"].as_array().cloned().unwrap_or_default());
        let text = |bytes: &Value| Some(String::from_utf8_lossy(&STANDARD.decode(bytes.as_str()?).ok()?).into_owned());
        let named = events.map(|event| (text(&event["kv"]["key"]).unwrap().split_off(folder.len()), event));
        let read = |(name, event): (String, Value)| {
            let revision = event["kv"]["mod_revision"].as_str().unwrap().parse().unwrap();
            Some(Event {
                revision,
                key: name.parse().ok()?,
                value: text(&event["kv"]["value"]).map(|it| value_in(&it)),
            })
        };
        named.take_while(|(name, _)| name != "~~").filter_map(read).collect()
    }
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn history_is_linearizable_while_members_fail_and_all_recovers_from_a_lost_quorum() {
    isolate(async {
        let mut lab = Lab::new();
        let race = Race::begin(&lab).await;
        for mishap in [Mishap::Kill, Mishap::Pause, Mishap::Partition] {
            for member in 1..=3 {
                lab.set(member, mishap, true);
                lab.until_each_writes().await;
                sleep(Duration::from_secs(2)).await;
                lab.set(member, mishap, false);
                lab.members.iter().for_each(Etcd::wait);
                sleep(Duration::from_secs(1)).await;
            }
        }

        let api = lab.coracles[&4].api.clone();
        eventually("it is ready", async || api.is_ready().await).await;
        let watch = api.watch(MAPS, 0).await;
        lab.set(1, Mishap::Kill, true);
        lab.set(2, Mishap::Partition, true);
        for server in lab.coracles.values() {
            eventually("it is not ready", async || server.try_get("/readyz").await.0 == 500).await;
            for (method, body) in [("GET", Value::Null), ("POST", named("refused"))] {
                assert!(message_of(&server.expect(500, method, MAPS, &body).await).contains("etcd"));
            }
            assert!(!server.items(&format!("{MAPS}?resourceVersion=0")).await.is_empty());
            server.get("/apis").await;
            assert_eq!(server.try_get(&format!("{MAPS}?watch=1&resourceVersion=0")).await.0, 429);
        }
        assert!(timeout(Duration::from_secs(120), watch.count()).await.expect("the watch is ended") > 0);
        lab.set(1, Mishap::Kill, false);
        lab.set(2, Mishap::Partition, false);
        for server in lab.coracles.values() {
            eventually("it is ready", async || server.is_ready().await).await;
        }
        race.check(&lab).await;
    });
}

#[test]
#[ignore = "needs etcd and network namespaces: run `cargo xtask e2e`"]
fn history_is_linearizable_while_coracles_fail_and_only_one_ever_leads() {
    isolate(async {
        let mut lab = Lab::new();
        let race = Race::begin(&lab).await;
        for (n, mishap) in [Mishap::Pause, Mishap::Partition, Mishap::Kill].into_iter().enumerate() {
            let [leader, standby] = lab.leader_and_standby().await;
            lab.set(standby, mishap, true);
            sleep(Duration::from_secs(1)).await;
            lab.set(standby, mishap, false);
            lab.until_each_writes().await;

            let (began, api) = (Instant::now(), lab.coracles[&standby].api.clone());
            lab.set(leader, mishap, true);
            let set = api.create("/apis/apps/v1/namespaces/default/replicasets", &replica_set(&format!("s{n}"))).await;
            let running = async || api.items("/api/v1/pods?fieldSelector=status.phase=Running").await.len();
            eventually("the other acts", async || running().await == 2 * (n + 1)).await;
            println!("after a {mishap:?} of the leader, new pods ran in {:.1?}", began.elapsed());
            eventually("only the other is listed", async || api.api_servers().await == [address(standby)]).await;

            // The old leader now comes upon a ReplicaSet that lacks its pods.
            lab.set(leader, mishap, false);
            lab.until_each_writes().await;
            eventually("both are listed", async || api.api_servers().await == CORACLES.map(address)).await;
            assert_eq!(lab.leader_and_standby().await, [standby, leader]);
            let pods = api.watch("/api/v1/pods", revision_of(&set)).await.take_until(sleep(Duration::from_secs(1)));
            assert_eq!(pods.filter(|event| std::future::ready(event["type"] == "ADDED")).count().await, 2);
        }
        race.check(&lab).await;
    });
}
