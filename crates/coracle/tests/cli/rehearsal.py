"""Fills an upstream cluster with 1,000 pods, copies it with the coracle that is named, and drains a node of each."""

import atexit
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import urllib3
from kubernetes import client, config

CORACLE = sys.argv[1]
NODES, DRAINED = 20, "n0"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
DRAIN = ["kubectl", "drain", DRAINED, "--ignore-daemonsets", "--timeout=10m"]
RAW = {"_preload_content": False}


def run(*command, text=None):
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def spawn(line):
    with open(f"{line.split()[0]}.log", "w") as log:
        atexit.register(subprocess.Popen(line.split(), stdout=log, stderr=log).kill)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def start_upstream():
    etcd, port = f"http://127.0.0.1:{free_port()}", free_port()
    spawn(f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls=http://127.0.0.1:0")
    run("openssl", "ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", "accounts.key")
    Path("tokens.csv").write_text("admin,admin,1,system:masters\n")
    spawn(f"""kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port} --cert-dir=.
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=172.20.0.0/16
        --token-auth-file=tokens.csv --disable-admission-plugins=TaintNodesByCondition --service-account-issuer=a
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key""")
    run("kubectl", "config", "set-cluster", "a", f"--server=https://127.0.0.1:{port}", "--insecure-skip-tls-verify")
    run("kubectl", "config", "set-credentials", "a", "--token=admin")
    run("kubectl", "config", "set-context", "a", "--cluster=a", "--user=a")
    run("kubectl", "config", "use-context", "a")
    ready = ["kubectl", "get", "--raw=/readyz"]
    assert any(subprocess.run(ready, capture_output=True).returncode == 0 or time.sleep(1) for _ in range(300))
    common = "--kubeconfig=config --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=1000"
    spawn(f"kube-controller-manager {common} --node-monitor-grace-period=1h")
    spawn(f"kube-scheduler {common}")
    urllib3.disable_warnings()
    config.load_kube_config()
    return client.CoreV1Api()


def pods(**query):
    return json.loads(core.list_namespaced_pod("default", **query, **RAW).data)["items"]


def node(number):
    name, room = f"n{number}", {"cpu": "16", "memory": "64Gi", "pods": "110"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"name": name, "labels": {HOST: name, ZONE: f"z{number % 3}"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


def workload(name, kind="Deployment", cpu="10m", pod=None, **spec):
    container = {"name": "c", "image": "i", "resources": {"requests": {"cpu": cpu}}}
    spec["selector"] = {"matchLabels": {"app": name}}
    spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **(pod or {})}}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def fill():
    apart = [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "apart"}}}]
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}
    items = [
        *map(node, range(NODES)),
        *(workload(f"small-{number}", replicas=46) for number in range(20)),
        workload("daemon", "DaemonSet"),
        workload("stateful", "StatefulSet", replicas=16, podManagementPolicy="Parallel"),
        workload("apart", replicas=NODES, pod=apart),
        workload("large", replicas=NODES, cpu="9"),
        workload("pinned", replicas=3, pod={"nodeSelector": {HOST: DRAINED}}),
        workload("too-large", replicas=1, cpu="17"),
    ]
    run("kubectl", "create", "--validate=false", "-f-", text="\n".join(map(json.dumps, items)))


def act_as_kubelets():
    running = {"name": "c", "image": "i", "imageID": "i", "ready": True, "restartCount": 0, "state": {"running": {}}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [running]}
    for pod in pods(field_selector="status.phase=Pending,spec.nodeName!="):
        core.patch_namespaced_pod_status(pod["metadata"]["name"], "default", {"status": status}, **RAW).read()
    for pod in pods(field_selector=f"spec.nodeName={DRAINED}"):
        if "deletionTimestamp" in pod["metadata"]:
            core.delete_namespaced_pod(pod["metadata"]["name"], "default", grace_period_seconds=0, **RAW).read()


def settle():
    """Gives the original's pods, once each runs or has been found not to fit."""
    for _ in range(600):
        act_as_kubelets()
        found = pods()
        waiting = [pod["status"].get("conditions", [{}])[0] for pod in found if pod["status"]["phase"] != "Running"]
        if len(found) == 1000 and all(condition.get("reason") == "Unschedulable" for condition in waiting):
            return found
        time.sleep(1)
    sys.exit("the original did not settle")


def places(found):
    return {pod["metadata"]["uid"]: (pod["spec"].get("nodeName"), pod["status"]["phase"]) for pod in found}


def pending(found):
    return Counter(pod["metadata"]["labels"]["app"] for pod in found if pod["status"]["phase"] == "Pending")


core = start_upstream()
fill()
before = settle()
run(CORACLE, "snapshot", "save", "copy")
record = "$0 clock advance 10m; kubectl get --raw=/api/v1/pods >"
steps = f"{record} started; {' '.join(DRAIN)}; {record} drained"
run(CORACLE, "run", "--from-snapshot", "copy", "--", "sh", "-ec", steps, CORACLE)
started, drained = (json.loads(Path(name).read_text())["items"] for name in ["started", "drained"])
assert places(started) == places(before)

with subprocess.Popen(DRAIN, stdout=subprocess.DEVNULL) as drain:
    while drain.poll() is None:
        act_as_kubelets()
        time.sleep(0.5)
assert drain.returncode == 0
assert len(drained) == 1000 and pending(drained) == pending(settle()), pending(drained)
print(sorted(pending(drained).items()))
