"""Objects of the size that `kubectl apply` leaves in a real cluster."""

import json

from lab.kube import Json


def load_balancer(namespace: str, name: str) -> Json:
    return _service(namespace, name, {"type": "LoadBalancer"})


def headless_service(namespace: str, name: str) -> Json:
    """It costs cloudhold the same as one with an address, which the API server is slow to allocate."""
    return _service(namespace, name, {"clusterIP": "None"})


def _service(namespace: str, name: str, exposure: Json) -> Json:
    spec = {
        **exposure,
        "selector": {"app.kubernetes.io/name": name},
        "ports": [{"name": "http", "port": 80, "targetPort": 8080}],
    }
    notes = {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
    return _applied("v1", "Service", namespace, name, notes, spec)


def ingress(namespace: str, name: str, ingress_class: str) -> Json:
    """It leads to the Service of the same name."""
    backend = {"service": {"name": name, "port": {"number": 80}}}
    path = {"path": "/", "pathType": "Prefix", "backend": backend}
    spec = {"rules": [{"host": f"{name}.{namespace}.example.com", "http": {"paths": [path]}}]}
    notes = {"kubernetes.io/ingress.class": ingress_class, "external-dns.alpha.kubernetes.io/ttl": "60"}
    return _applied("networking.k8s.io/v1", "Ingress", namespace, name, notes, spec)


def collection_path(item: Json) -> str:
    api, resource = {"Service": ("api", "services"), "Ingress": ("apis", "ingresses")}[item["kind"]]
    return f"/{api}/{item['apiVersion']}/namespaces/{item['metadata']['namespace']}/{resource}"


def path(item: Json) -> str:
    return f"{collection_path(item)}/{item['metadata']['name']}"


def _applied(api_version: str, kind: str, namespace: str, name: str, notes: Json, spec: Json) -> Json:
    labels = {"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": namespace}
    metadata = {"namespace": namespace, "name": name, "labels": labels, "annotations": notes}
    item = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    notes["kubectl.kubernetes.io/last-applied-configuration"] = json.dumps(item, separators=(",", ":"))
    return item
