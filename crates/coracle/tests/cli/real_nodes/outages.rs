use rustix::process::Signal;

use super::certificates;
use super::lab::{Lab, eventually};

const CONTAINERS: &str = "kubectl get pods -o custom-columns=:..containerID,:..restartCount,:.status.podIP";

/// The machine's own view: each container, its first process, and whether it runs.
const TASKS: &str = "runc --root /run/containerd/runc/k8s.io list";

const FLAGS: &str = "--node-monitor-grace-period 20s";

#[test]
#[ignore = "needs root, containerd and a kubelet"]
fn containers_outlive_coracle_and_leave_a_node_that_is_cut_off() {
    let Some(mut lab) = Lab::with_cluster("") else { return };
    lab.deploy_web();
    let state = |lab: &Lab| (lab.outside(CONTAINERS), lab.machines[0].run(TASKS), lab.machines[1].run(TASKS));
    let before = state(&lab);
    assert_eq!(before.1.matches("running").count(), 4);
    let client = lab.kubectl("get pod client-n2 -o jsonpath={.metadata.uid}");
    let client = lab.machines[1].netns_of(&client);

    lab.machines[0].stop(Signal::KILL);
    eventually(|| match lab.machines[0].run("ps -eo comm= | grep -x -e kubelet -e kube-proxy -e containerd || true") {
        left if left.is_empty() => Ok(()),
        left => Err(format!("the end of {left}")),
    });
    // The other node still resolves the Service's name, and still reaches the pod on this one.
    let in_client = format!("nsenter --net={} busybox", client.display());
    let answer =
        lab.until(&format!("{in_client} nslookup -type=a web.default.svc.cluster.local 169.254.20.10"), "10.96.");
    lab.until(&format!("timeout 5 {in_client} wget -qO- {}", answer.split_whitespace().last().unwrap()), "web on n1");

    // A node starts again with no token, and with no control plane.
    lab.machines[1].stop(Signal::KILL);
    lab.machines.iter().for_each(|machine| certificates::age(&lab, machine));
    lab.machines[1].start("node join").after("Starting");
    lab.up(FLAGS);
    for node in ["n1", "n2"] {
        // A pod that starts shows that its kubelet has been through all the others.
        lab.apply(&super::pod("name: late", &format!("nodeName: {node}"), ""));
        lab.until_in("late", "wget -qO- web", "web on");
        lab.kubectl("delete pod late");
    }
    eventually(|| Some(state(&lab)).filter(|now| *now == before).map(drop).ok_or(format!("{before:?}")));
    lab.machines.iter().for_each(|machine| certificates::until_renewed(&lab, machine));

    // What someone else ends or removes comes back.
    lab.machines[0].run("kill $(ps -C kube-proxy -o pid=); nft flush ruleset; ip route flush proto 107");
    lab.outside("ip link set n2 nomaster");
    let ready_pods = "kubectl get endpointslices -l kubernetes.io/service-name=web \
        -o jsonpath='{.items[*].endpoints[?(@.conditions.ready==true)].nodeName}'";
    lab.until(ready_pods, "n1 n1");
    lab.outside("ip link set n2 master switch");
    lab.until_in("client-n2", "wget -qO- web", "web on n1");
    eventually(|| lab.machines[0].run("nft list tables").contains("inet coracle").then_some(()).ok_or("rules".into()));
}
