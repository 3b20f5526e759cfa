"""A kopf operator that gives each Site a Deployment, and reports how many of its pods are ready."""

from typing import Any

import kopf
from kubernetes import client, config

config.load_kube_config()


@kopf.on.create("sites")
@kopf.on.update("sites", field="spec")
def deploy(name: str, namespace: str, spec: kopf.Spec, **_: Any) -> None:
    labels = {"site": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "site", "image": spec["image"]}]}}
    deployment = {
        "metadata": {"name": name, "labels": labels},
        "spec": {"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": template},
    }
    kopf.adopt(deployment)
    apps = client.AppsV1Api()
    if apps.list_namespaced_deployment(namespace, label_selector=f"site={name}").items:
        apps.patch_namespaced_deployment(name, namespace, deployment)
    else:
        apps.create_namespaced_deployment(namespace, deployment)


@kopf.on.event("apps", "deployments", labels={"site": kopf.PRESENT})
def report(name: str, namespace: str, status: kopf.Status, event: kopf.RawEvent, **_: Any) -> None:
    if event["type"] != "DELETED":
        change = {"status": {"ready": status.get("readyReplicas", 0)}}
        objects = client.CustomObjectsApi()
        objects.patch_namespaced_custom_object_status("example.com", "v1", namespace, "sites", name, change)


@kopf.on.delete("sites")
def leave_a_mark(name: str, namespace: str, **_: Any) -> None:
    client.CoreV1Api().create_namespaced_config_map(namespace, {"metadata": {"name": f"{name}-closed"}})
