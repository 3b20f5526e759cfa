from itertools import islice

from kubernetes import client, config, watch

config.load_kube_config()
core = client.CoreV1Api()
print(len(core.list_node().items), "nodes")

selected = {"field_selector": "metadata.name=notes"}
version = core.list_namespaced_config_map("default", **selected).metadata.resource_version
core.create_namespaced_config_map("default", {"metadata": {"name": "notes"}, "data": {"a": "1"}})
core.patch_namespaced_config_map("notes", "default", {"data": {"b": "2"}})
core.patch_namespaced_config_map("notes", "default", [{"op": "remove", "path": "/data/a"}])
core.delete_namespaced_config_map("notes", "default")

events = watch.Watch().stream(
    core.list_namespaced_config_map, "default", resource_version=version, timeout_seconds=60, **selected
)
for event in islice(events, 4):
    print(event["type"], event["object"].data)

try:
    core.read_namespaced_config_map("notes", "default")
except client.ApiException as refusal:
    print(refusal.status)
