"""Claims and volumes as a CSI provisioner leaves them, and pods that hold them."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from lab.definitions import strip_finalizers
from lab.kube import ApiError, Json, Kube

SIZE_GIB = 500
PROVISIONER_FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"
#: Kubernetes' own controllers that release a volume once its claim and pods are gone.
CONTROLLERS = "--controllers=pvc-protection,pv-protection,persistentvolume-binder,garbagecollector"


@dataclass
class Volume:
    name: str
    #: `namespace/name`
    claim: str
    handle: str


def provision(
    kube: Kube, name: str, driver: str, make_disk: Callable[[str, str], str], policy: str = "Delete"
) -> Volume:
    """`make_disk` gets the volume's name and the claim's, and returns the handle."""
    size, shared = {"storage": f"{SIZE_GIB}Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": name}
    notes = {"volume.kubernetes.io/storage-provisioner": driver}
    claim = kube.create(
        "persistentvolumeclaims",
        {
            "metadata": {"name": name, "annotations": notes},
            "spec": shared | {"resources": {"requests": size}},
        },
    )
    uid = claim["metadata"]["uid"]
    volume = Volume(f"pvc-{uid}", f"{kube.namespace}/{name}", make_disk(f"pvc-{uid}", name))
    metadata = {
        "name": volume.name,
        "annotations": {"pv.kubernetes.io/provisioned-by": driver},
        "finalizers": [PROVISIONER_FINALIZER] * (policy == "Delete"),
    }
    spec = {
        "capacity": size,
        "claimRef": {"namespace": kube.namespace, "name": name, "uid": uid},
        "csi": {"driver": driver, "volumeHandle": volume.handle},
        "persistentVolumeReclaimPolicy": policy,
    }
    kube.create("persistentvolumes", {"metadata": metadata, "spec": shared | spec})
    kube.patch("persistentvolumeclaims", name, {"spec": {"volumeName": volume.name}})
    return volume


def pod(kube: Kube, name: str, claim: str = "", node: str = "n1") -> Json:
    if not kube.find("serviceaccounts", "default"):
        kube.create("serviceaccounts", {"metadata": {"name": "default"}})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else []
    spec = {"nodeName": node, "containers": [{"name": "app", "image": "app"}], "volumes": volumes}
    return kube.create("pods", {"metadata": {"name": name}, "spec": spec})


def remove(kube: Kube, resource: str, name: str) -> None:
    """Past its finalizers, for an API server on which the controllers that remove them do not run."""
    kube.delete(resource, name)
    if item := kube.find(resource, name):
        with contextlib.suppress(ApiError):
            strip_finalizers(kube, resource, item)


def wipe(kube: Kube) -> None:
    for resource in ("persistentvolumeclaims", "persistentvolumes"):
        for item in kube.items(resource):
            remove(kube, resource, item["metadata"]["name"])
