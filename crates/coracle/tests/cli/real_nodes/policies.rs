use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use coracle_api::core::v1::PodList;
use coracle_api::networking::v1::NetworkPolicy;
use coracle_object::{Map, json};
use coracle_policy::network::{Connection, Network, Party, Pod, Policy, Protocol};
use fastrand::Rng;
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use super::lab::{Lab, ROUTER, eventually};
use super::pod;
use super::probe::{Cell, PORTS, Station, survey};

const SEEDS: u64 = 40;
const NAMESPACES: [&str; 2] = ["red", "blue"];
const APPS: [&str; 3] = ["a", "b", "c"];

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn connections_match_the_evaluator_under_random_policies() {
    let Some(lab) = Lab::with_cluster("") else { return };
    for namespace in NAMESPACES {
        lab.kubectl(&format!("create namespace {namespace}"));
        lab.until(&format!("kubectl get serviceaccounts -n {namespace}"), "default");
    }
    let manifests = iproduct!(NAMESPACES, APPS).enumerate().map(|(index, (namespace, app))| {
        let (named, other) = (PORTS[index % 3], PORTS[index / 2]);
        pod(
            &format!("namespace: {namespace}, name: {app}, labels: {{app: {app}}}"),
            &format!("nodeName: n{}", index % 2 + 1),
            &format!(
                "ports: [{{name: main, containerPort: {named}}}, {{name: side, containerPort: {other}, protocol: UDP}}]"
            ),
        )
    });
    lab.apply(&manifests.collect::<String>());
    lab.kubectl("wait pods --all -A --for condition=Ready --timeout 2m");

    let listed = parse(&lab.kubectl("get pods -A -o json"));
    let (mut pods, mut stations) = (Vec::new(), Vec::new());
    for pod in PodList::of(&listed).items().iter() {
        let machine = lab.machines.iter().find(|machine| machine.name == *pod.spec().node_name()).unwrap();
        stations.push(Station::open(machine.netns_of(&pod.metadata().uid()), pod.status().pod_ip().parse().unwrap()));
        pods.push(Pod::of(pod));
    }
    // Here the world outside has routes to pods, so that it can be on either end.
    for machine in &lab.machines {
        let route = lab
            .kubectl(&format!("get node {} -o jsonpath='{{..podCIDR}} via {{..addresses[0].address}}'", machine.name));
        lab.outside(&format!("ip route add {route}"));
    }
    let others = [(lab.router_netns(), ROUTER), (lab.machines[0].path("/proc/1/ns/net"), "10.200.0.1")];
    stations.extend(others.iter().map(|(netns, address)| Station::open(netns.clone(), address.parse().unwrap())));
    let others = others.iter().map(|(_, address)| Party::Address(address.parse().unwrap()));
    let parties = pods.iter().map(Party::Pod).chain(others).collect_vec();
    let cells: Vec<Cell> = iproduct!(0..parties.len(), 0..parties.len(), Protocol::ALL, PORTS).collect();

    let labels = NAMESPACES.map(|name| Map::from_iter([("kubernetes.io/metadata.name", name)]));
    let (mut round, mut allowed) = (0, 0);
    for seed in 0..SEEDS {
        let mut manifests = Dice { rng: Rng::with_seed(seed), pods: &pods }.policies();
        manifests.extend((seed == SEEDS - 1).then(|| large_policy(&pods)));
        lab.apply(&manifests.iter().join("\n"));
        let policies = manifests.iter().map(|it| Policy::of(NetworkPolicy::of(&parse(&it.to_string())))).collect_vec();
        let network = Network::new(&policies, NAMESPACES.into_iter().zip(&labels));
        let is_allowed = |&(from, to, protocol, port): &Cell| {
            network.judge(Connection { from: parties[from], to: parties[to], protocol, port }).is_allowed()
        };
        let expected: BTreeSet<Cell> = cells.iter().copied().filter(is_allowed).collect();
        allowed += expected.len();
        let mut compare = || {
            round += 1;
            let open = survey(&stations, &cells, round);
            let wrong = open.symmetric_difference(&expected).map(|cell| (cell, open.contains(cell))).collect_vec();
            wrong.is_empty().then_some(()).ok_or_else(|| format!("seed {seed}: {wrong:?}\n{}", json!(manifests)))
        };
        eventually(&mut compare);
        if seed == SEEDS - 1 {
            eventually(|| match lab.machines[0].run("nft list table inet coracle").matches("{ 11.0.0.1").count() {
                1..=256 => Ok(()),
                sets => Err(format!("the large policy to have a few sets, not {sets}")),
            });
            // The rules come back although nothing in the cluster changes.
            assert!(expected.len() < cells.len());
            lab.machines[0].run("nft flush ruleset");
            lab.machines[1].run("nft flush table inet coracle");
            eventually(compare);
        }
    }
    let share = allowed as f64 / (cells.len() as f64 * SEEDS as f64);
    assert!((0.25..0.75).contains(&share), "the policies are too one-sided to show much: {share}");

    lab.kubectl("delete networkpolicies --all -A");
    check_that_a_new_pod_is_never_open(&lab, &pods);
    let [sender, receiver, neighbour, ..] = &stations[..] else { panic!("there are too few stations") };
    assert!(!sender.reaches(receiver, neighbour) && sender.reaches(receiver, sender));
}

/// It has more rules than a node has sets for, and only the last allows anything.
fn large_policy(pods: &[Pod]) -> Value {
    let rule = |last: IpAddr| {
        let peers = [[11, 0, 0, 1].into(), [11, 0, 0, 3].into(), last];
        let peers = peers.map(|address: IpAddr| json!({"ipBlock": {"cidr": format!("{address}/32")}}));
        json!({"from": peers, "ports": [{"port": "main"}, {"port": PORTS[0], "protocol": "UDP"}]})
    };
    let mut rules = vec![rule([11, 0, 0, 5].into()); 300];
    rules.push(rule(pods[0].addresses[0]));
    let (metadata, spec) = (json!({"namespace": "red", "name": "large"}), json!({"podSelector": {}, "ingress": rules}));
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec})
}

/// The policy and the pod are made in one breath, and the pod's first act is to call out.
fn check_that_a_new_pod_is_never_open(lab: &Lab, pods: &[Pod]) {
    let target = pods[0].addresses[0];
    let caller = |name: &str| {
        let call = format!("command: [sh, -c, 'ping -c1 -W1 {target} >/dev/null && echo open || echo closed']");
        pod(&format!("name: {name}, labels: {{app: {name}}}"), "restartPolicy: Never", &call)
    };
    let closing = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closing},
  spec: {podSelector: {matchLabels: {app: held}}, policyTypes: [Egress]}}";
    lab.apply(&format!("---\n{closing}\n{}{}", caller("held"), caller("free")));
    lab.kubectl("wait pod/held pod/free --for jsonpath={.status.phase}=Succeeded --timeout 2m");
    assert_eq!([lab.kubectl("logs held"), lab.kubectl("logs free")], ["closed", "open"]);
}

fn parse(text: &str) -> Map {
    json::parse(text.as_bytes()).unwrap().as_map().unwrap().clone()
}

struct Dice<'a> {
    rng: Rng,
    pods: &'a [Pod],
}

impl Dice<'_> {
    /// Each set has the same names, and so replaces the last.
    fn policies(&mut self) -> Vec<Value> {
        let policy = |(namespace, name)| {
            let types = self.pick([json!(["Ingress"]), json!(["Egress"]), json!(["Ingress", "Egress"])]);
            let (ingress, egress) = (self.several(|it| it.rule("from")), self.several(|it| it.rule("to")));
            let spec = json!({"podSelector": self.selector("app", &APPS), "policyTypes": types, "ingress": ingress, "egress": egress});
            let metadata = json!({"namespace": namespace, "name": name});
            json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec})
        };
        iproduct!(NAMESPACES, ["one", "two"]).map(policy).collect()
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn several(&mut self, make: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.pick([0, 1, 1, 2, 3])).map(|_| make(self)).collect()
    }

    fn rule(&mut self, peers: &str) -> Value {
        json!({peers: self.several(Self::peer), "ports": self.several(Self::port)})
    }

    fn selector(&mut self, key: &str, values: &[&str]) -> Value {
        let value = self.rng.choice(values).unwrap();
        let excluding = json!({"matchExpressions": [{"key": key, "operator": "NotIn", "values": [value]}]});
        self.pick([json!({}), json!({"matchLabels": {key: value}}), excluding])
    }

    fn peer(&mut self) -> Value {
        let (pods, namespaces) =
            (self.selector("app", &APPS), self.selector("kubernetes.io/metadata.name", &NAMESPACES));
        let IpAddr::V4(one) = self.rng.choice(self.pods).unwrap().addresses[0] else { panic!("a pod has IPv6") };
        let range = format!("{}/24", Ipv4Addr::from_bits(one.to_bits() & !255));
        let block = self.pick([
            json!({"cidr": format!("{one}/32")}),
            json!({"cidr": range, "except": [format!("{one}/32")]}),
            json!({"cidr": "0.0.0.0/0", "except": [range, format!("{one}/32"), "10.200.0.0/25"]}),
            json!({"cidr": "10.200.0.0/24"}),
            json!({"cidr": "::/0"}),
        ]);
        self.pick([
            json!({"podSelector": pods}),
            json!({"namespaceSelector": namespaces}),
            json!({"podSelector": pods, "namespaceSelector": namespaces}),
            json!({"ipBlock": block}),
            json!({"ipBlock": block}),
        ])
    }

    fn port(&mut self) -> Value {
        let (protocol, port, name) = (self.pick(Protocol::ALL).name(), self.pick(PORTS), self.pick(["main", "side"]));
        self.pick([
            json!({"protocol": protocol}),
            json!({"protocol": protocol, "port": port}),
            json!({"protocol": protocol, "port": port, "endPort": port + 1}),
            json!({"protocol": protocol, "port": name}),
            json!({"port": name}),
        ])
    }
}
