use std::net::{TcpListener, UdpSocket};

use rustix::process::Signal;

use super::lab::{CORACLE, Lab, Machine, within};
use super::pod;

/// All that being a node could leave behind.
const TRACES: &str = "nft list ruleset; ip route; ip -4 -brief address; cut -d' ' -f2 /proc/mounts; ps -eo comm= | sort -u
    find /var/lib /var/log /run ! -type d; find /sys/fs/cgroup -name 'kubepods*'; ls -d /{run,var/*}/coracle-node || true";

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn a_machine_joins_only_as_invited_and_a_reset_leaves_it_as_it_was() {
    let Some(mut lab) = Lab::new() else { return };
    let second = &lab.machines[1];
    // The route is to the range that n1 will get.
    second.run("nft add table inet theirs; ip route add 10.128.1.0/24 via 10.200.0.9; echo theirs >/var/lib/theirs");
    second.run("mkdir -p /var/lib/coracle-volumes; mount -t tmpfs disk /var/lib/coracle-volumes");
    second.run("mkdir -p /var/lib/{kubelet,coracle-volumes}/lost+found; touch /var/lib/coracle-volumes/theirs");
    let traces = |lab: &Lab| {
        let own = ["bash", "ps", "sort"];
        Vec::from_iter(lab.machines[1].run(TRACES).lines().filter(|line| !own.contains(line)).map(String::from))
    };
    let before = traces(&lab);

    check_that_all_obstacles_are_listed(&lab);

    lab.up("");
    lab.machines[0].until_ready();
    let (join, expired) = (lab.join_command(""), lab.join_command("--ttl 1ms"));
    let with = |position: usize, word: &str| join.replace(join.split(' ').nth(position).unwrap(), word);
    let wrong_secret = format!("{}.{}", &join.split(' ').nth(4).unwrap()[..6], "a".repeat(16));
    for (line, why) in [
        (expired, "the token is wrong or has expired"),
        (with(4, &wrong_secret), "the token is wrong or has expired"),
        (with(6, &format!("sha256:{}", "0".repeat(64))), "does not match the pin"),
        (with(2, "https://10.200.0.1:6444"), "cannot reach https://10.200.0.1:6444"),
        (format!("{join} --node-name n1"), "already has a node n1"),
        (format!("{join} --node-ip 10.200.0.7"), "10.200.0.7 is not this machine's"),
        ("node join".to_owned(), "has joined no cluster"),
    ] {
        let said = lab.machines[1].refusal(&format!("{CORACLE} {line}"));
        assert!(said.contains(why), "{line}: {said}");
    }
    assert_eq!(traces(&lab), before);
    assert_eq!(lab.kubectl("get nodes -o jsonpath='{..metadata.name} {..podCIDR}'"), "n1 10.128.1.0/24");

    lab.machines[1].start(&format!("{join} {}", Machine::FLAGS));
    lab.machines[1].until_ready();
    check_that_the_helper_may_do_little(&lab);
    let may_have_the_apis_address = |user: &str| {
        let access = "create certificatesigningrequests --subresource controlplanenode";
        lab.kubectl(&format!("auth can-i {access} --as system:{user} --as-group system:nodes || true"))
    };
    let joiner = format!("bootstrap:{}", &wrong_secret[..6]);
    assert_eq!(["node:n1", "node:n2", &joiner].map(may_have_the_apis_address), ["yes", "no", "no"]);
    lab.apply(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}},
  spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Mi}}}}}}}}\n{}",
        pod(
            "name: keeper",
            "nodeSelector: {kubernetes.io/hostname: n2}, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]",
            "volumeMounts: [{name: data, mountPath: /data}]"
        )
    ));
    lab.until_in("keeper", "echo kept >/data/file; cat /data/file", "kept");

    let second = &mut lab.machines[1];
    assert!(second.refusal(&format!("{CORACLE} node reset")).contains("stop it first"));
    second.stop(Signal::TERM);
    let elsewhere = with(6, &format!("sha256:{}", "0".repeat(64)));
    assert!(second.refusal(&format!("{CORACLE} {elsewhere}")).contains("a node of another cluster"));
    let kubelet = within(&second.path("/proc/1/ns/net"), || TcpListener::bind("10.200.0.2:10250").unwrap());
    assert!(second.refusal(&format!("{CORACLE} node reset")).contains("another kubelet is running"));
    drop(kubelet);
    assert!(second.run(&format!("{CORACLE} node reset")).contains("Its volumes are kept"));
    second.run("cd /var/lib/coracle-volumes/pvc-*; touch lent; mount --bind /var/lib/theirs lent");
    assert!(second.refusal(&format!("{CORACLE} node reset --delete-volumes")).contains("unmount it first"));
    assert_eq!(second.run("cd /var/lib/coracle-volumes/pvc-*; umount lent; cat file"), "kept");
    assert!(!second.run(&format!("{CORACLE} node reset --delete-volumes")).contains("kept"));
    assert_eq!(second.run("ls /var/lib/coracle-volumes"), "lost+found\ntheirs");
    assert_eq!(traces(&lab), before);

    // A cluster that keeps nothing takes its node with it.
    lab.machines[1].start(&format!("up --local-node --ephemeral {}", Machine::FLAGS));
    lab.machines[1].until_ready();
    lab.machines[1].stop(Signal::INT);
    assert_eq!(traces(&lab), before);

    // One that keeps its data still has the Node after a reset, and gives it back.
    lab.machines[0].stop(Signal::TERM);
    let moved = format!("timeout 60 {CORACLE} up --local-node --data-dir data --cluster-cidr 10.244.0.0/16");
    assert!(lab.machines[0].refusal(&moved).contains("its earlier --cluster-cidr"));
    lab.machines[0].run(&format!("{CORACLE} node reset"));
    lab.up("");
    lab.until("kubectl get --raw /api/v1/nodes/n1/proxy/pods", "PodList");
}

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn a_webhook_that_is_down_does_not_keep_its_own_node_from_starting() {
    let Some(mut lab) = Lab::new() else { return };
    lab.up("");
    lab.machines[0].until_ready();
    lab.apply(
        "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: down},
  webhooks: [{name: down.example.test, admissionReviewVersions: [v1], sideEffects: None,
    clientConfig: {service: {namespace: default, name: down}},
    rules: [{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]}]}",
    );
    lab.machines[0].stop(Signal::TERM);
    let another = format!("timeout 60 {CORACLE} up --local-node --ephemeral --apply manifest.yaml");
    assert!(lab.machines[0].refusal(&another).contains("cannot make a token"));
    lab.up("");
    lab.machines[0].until_ready();
}

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn a_control_plane_need_not_be_a_node() {
    let Some(mut lab) = Lab::new() else { return };
    lab.machines[0].start("up --joinable --ephemeral --listen 10.200.0.1:7443 --kubeconfig config").after("Ctrl-C");
    let join = lab.join_command("");
    lab.machines[1].start(&format!("{join} --node-name worker {}", Machine::FLAGS));
    lab.machines[1].until_ready();
    assert_eq!(lab.kubectl("get nodes -o name"), "node/worker");
}

fn check_that_all_obstacles_are_listed(lab: &Lab) {
    let machine = &lab.machines[1];
    let _dns = within(&machine.path("/proc/1/ns/net"), || UdpSocket::bind("0.0.0.0:53").unwrap());
    // Many kernels have no IPVS, so a file stands for a table with one server.
    let ipvs = "mount -t tmpfs tmpfs /proc; mkdir /proc/net; seq 4 >/proc/net/ip_vs";
    let up = format!("PATH=/nowhere CNI_PATH=/nowhere {CORACLE} up --local-node --data-dir unused");
    let listed = machine.refusal(&format!("unshare --mount bash -ec '{ipvs}; {up}'"));
    let missing = ["containerd is", "runc is", "nft is", "kubelet is", "kube-proxy is", "containernetworking-plugins"];
    for obstacle in missing.into_iter().chain(["port 53", "IPVS"]) {
        assert!(listed.contains(obstacle), "{listed}");
    }
    assert!(!lab.home.path("unused").exists());
}

fn check_that_the_helper_may_do_little(lab: &Lab) {
    let token = lab.machines[1].run("cat /var/lib/coracle-node/helper.token");
    let volume = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: root},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1}, hostPath: {path: /}}}";
    lab.home.write("volume.yaml", volume);
    let as_helper = format!("kubectl --kubeconfig /dev/null -s https://10.200.0.1:6443 --token {token}");
    let as_helper = format!("{as_helper} --certificate-authority n2/lib/coracle-node/ca.crt");
    lab.until(&format!("{as_helper} get secrets -A"), "Forbidden");
    lab.until(&format!("{as_helper} create token default"), "forbidden");
    lab.until(&format!("{as_helper} create --dry-run=server -f volume.yaml"), "its own kind of volume");

    lab.apply(
        "---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: retained},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1}, local: {path: /var/lib/coracle-volumes/retained},
    persistentVolumeReclaimPolicy: Retain, claimRef: {namespace: default, name: gone, uid: gone},
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: Exists}]}]}}}}",
    );
    lab.until("kubectl get persistentvolume retained", "Released");
    lab.until(&format!("{as_helper} delete persistentvolume retained"), "under the policy Delete");
}
