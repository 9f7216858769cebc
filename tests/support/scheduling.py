"""Ask the real API server and scheduler."""

import time


def eventually(check, seconds=60):
    """The first true answer of a check."""
    deadline = time.monotonic() + seconds
    while not (answer := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.02)
    return answer


def decision(api, namespace, name):
    """The node that a pod is bound to, or None once the scheduler has found none."""

    def decided():
        pod = api.get(f"namespaces/{namespace}/pods/{name}")
        conditions = pod["status"].get("conditions", ())
        return (
            pod
            if pod["spec"].get("nodeName") or any(each.get("reason") == "Unschedulable" for each in conditions)
            else None
        )

    return eventually(decided)["spec"].get("nodeName")


def schedule(api, namespace, name, spec):
    """Create a pod and return its node, or None. Raises ApiError if it is rejected."""
    # No volume controller runs here, so claims would never be bound.
    volumes = [
        {"name": each["name"], "emptyDir": {}} if "persistentVolumeClaim" in each else each
        for each in spec.get("volumes", ())
    ]
    api.create(f"namespaces/{namespace}/pods", {"metadata": {"name": name}, "spec": {**spec, "volumes": volumes}})
    return decision(api, namespace, name)


def add_nodes(api, manifests):
    """Create nodes, and wait until the scheduler has seen them."""
    for manifest in manifests:
        api.create("nodes", manifest)
    if manifests:
        name = manifests[-1]["metadata"]["name"]
        probe = {
            "containers": [{"name": "probe", "image": "probe"}],
            "nodeSelector": {"kubernetes.io/hostname": name},
            "tolerations": [{"operator": "Exists"}],
        }
        api.create("namespaces/default/pods", {"metadata": {"name": "probe"}, "spec": probe})
        eventually(lambda: api.get("namespaces/default/pods/probe")["spec"].get("nodeName"))
        api.delete("namespaces/default/pods/probe")


def clear(api, namespace):
    api.delete(f"namespaces/{namespace}/pods")
    api.delete("nodes")
