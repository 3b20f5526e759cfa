#!/usr/bin/env python3
"""Ten everyday questions, put to kubectl and to `coracle agent` on one simulated cluster.

Usage: questions.py PATH_TO_CORACLE. It needs kubectl on PATH, and `pip install bpe-openai`.
"""

import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import bpe_openai

RUNS = 15
ENCODING = bpe_openai.get_encoding("o200k_base")


class Question(NamedTuple):
    text: str
    kubectl: list[str]
    agent: list[str]
    # Patterns that both answers must match.
    facts: list[str]


class Cost(NamedTuple):
    tokens: int
    milliseconds: float
    cpu_milliseconds: float
    # Of the dearest single command.
    most_cpu_milliseconds: float


def questions(crashing: str, pending: str) -> list[Question]:
    return [
        Question("Is anything broken?", ["get nodes", "get pods -A"], [""], ["checkout-", "CrashLoop", "mailer-", "ImagePull", "reports-"]),
        Question("Which pods are there?", ["get pods"], ["get pods"], [crashing, pending, "CrashLoopBackOff", "Running"]),
        Question(
            "Why does this pod crash?",
            [f"describe pod {crashing}", f"logs {crashing}"],
            [f"diagnose {crashing}", f"logs {crashing}"],
            ["CrashLoop", r"(Exit Code: +|exited )1\b", "connection refused"],
        ),
        Question("Why is this pod pending?", [f"describe pod {pending}"], [f"diagnose {pending}"], ["3 Insufficient cpu"]),
        Question("How is this Deployment set up?", ["describe deployment web"], ["describe deployment web"], ["shop/web:2.4", "500m", "LOG_LEVEL", "/healthz"]),
        Question(
            "What warnings were there?",
            ["events --types Warning"],
            ["events --types Warning"],
            ["Back-off restarting", "FailedScheduling", "shop/mailer:2.4"],
        ),
        Question("What has this workload logged?", ["logs deployment/cart --tail 100"], ["logs deployment/cart"], ["listening on", "slow query"]),
        Question(
            "Why does this Service not answer?",
            ["describe service search"],
            ["diagnose service/search"],
            ["app=serach", r"Endpoints: +\n|NoEndpoints"],
        ),
        Question("How full is this node?", ["describe node node-1"], ["describe node node-1"], [r"cpu[= ]+\d+m? \(\d+%\)", r"memory[= ]+\d+[GM]i \(\d+%\)"]),
        Question("Which pods use most memory?", ["top pods --sort-by memory"], ["top pods --sort-by memory"], [r"search-.*2048"]),
    ]


def workload(name: str, replicas: int, cpu: str = "100m", selects: str = "") -> list[dict[str, Any]]:
    container = {
        "name": name,
        "image": f"registry.example/shop/{name}:2.4",
        "ports": [{"containerPort": 8080}],
        "env": [{"name": "LOG_LEVEL", "value": "info"}],
        "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    deployment = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    service = {"selector": {"app": selects or name}, "ports": [{"port": 80, "targetPort": 8080}]}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service},
    ]


def shop() -> list[dict[str, Any]]:
    sizes = {"catalog": 4, "payments": 3, "cart": 1, "checkout": 2, "mailer": 1}
    plain = [manifest for name, replicas in sizes.items() for manifest in workload(name, replicas)]
    return plain + workload("web", 6, "500m") + workload("search", 2, selects="serach") + workload("reports", 1, "64")


def rules() -> list[dict[str, str]]:
    """As annotations, these would swell the answers."""
    probes = ["GET /healthz 200"] * 10
    requests = [f"GET /cart/{number * 37} 200 {3 + number % 9}ms" for number in range(12)]
    return [
        {"selector": "app=cart", "logs": "\n".join(["listening on :8080", *probes, *requests, "WARN slow query", *probes])},
        {"selector": "app=search", "memory": "2Gi"},
        {"selector": "app=checkout", "exit-code": "1", "logs": "starting\nFATAL dial db:5432: connection refused"},
        {"selector": "app=mailer", "image-pull": "fail"},
    ]


def run(command: list[str]) -> tuple[str, float, float]:
    """What it printed, and the milliseconds of time and of CPU that it took."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command}: {output}"
    return output, (time.perf_counter() - began) * 1000, (usage.ru_utime + usage.ru_stime) * 1000


def measure(program: list[str], lines: list[str], facts: list[str]) -> Cost:
    samples = [[run(program + shlex.split(line)) for _ in range(RUNS)] for line in lines]
    answer = "".join(runs[-1][0] for runs in samples)
    for fact in facts:
        assert re.search(fact, answer), f"{fact!r} is not in the answer to {lines}:\n{answer}"
    times = [statistics.median(sample[1] for sample in runs) for runs in samples]
    cpus = [statistics.median(sample[2] for sample in runs) for runs in samples]
    return Cost(len(ENCODING.encode(answer)), sum(times), sum(cpus), max(cpus))


def compare(coracle: str) -> None:
    def pod(app: str) -> str:
        return run(["kubectl", "get", "pods", "-l", f"app={app}", "-o", "jsonpath={.items[0].metadata.name}"])[0]

    rows = [
        (question.text, measure(["kubectl"], question.kubectl, question.facts), measure([coracle, "agent"], question.agent, question.facts))
        for question in questions(pod("checkout"), pod("reports"))
    ]
    totals = [Cost(*map(sum, zip(*(row[side] for row in rows)))) for side in (1, 2)]
    print("| Question | kubectl tokens | Agent tokens | kubectl ms | Agent ms | kubectl CPU ms | Agent CPU ms |\n|---|--:|--:|--:|--:|--:|--:|")
    for text, theirs, ours in [*rows, ("All ten", *totals)]:
        print(f"| {text} | " + " | ".join(f"{cost[at]:,.0f}" for at in range(3) for cost in (theirs, ours)) + " |")
    shares = [f"{ours / theirs:.0%} of the {what}" for theirs, ours, what in zip(*totals, ["tokens", "time", "CPU"])]
    print(f"\nThe agent took {', '.join(shares)}. Its dearest read took {max(row[2].most_cpu_milliseconds for row in rows):.1f} ms of CPU.")


def main(coracle: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        for name in [name for name in os.environ if name.startswith(("XDG_", "CORACLE_AGENT_"))]:
            del os.environ[name]
        os.environ.update(HOME=home, KUBECONFIG=f"{home}/config")
        Path("shop.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": shop()}))
        Path("rules.json").write_text(json.dumps(rules()))
        flags = "--ephemeral --test-controls --listen 127.0.0.1:0 --kubeconfig config --simulation-rules rules.json"
        with subprocess.Popen([coracle, "up", *flags.split()], stdout=subprocess.PIPE, text=True) as cluster:
            try:
                assert cluster.stdout and any("is ready at" in line for line in cluster.stdout)
                run(["kubectl", "create", "-f", "shop.json"])
                run([coracle, "clock", "advance", "3m"])
                compare(coracle)
            finally:
                cluster.terminate()


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
