"""Stand-ins for the controllers of an EKS cluster, and for its kubelets. They only clean up."""

import contextlib
import threading
from collections.abc import Callable
from typing import Self

from lab.aws import assets
from lab.aws.cloud import AwsCluster
from lab.aws.stacks import Stack
from lab.control_plane import is_terminating
from lab.kube import ApiError, Json, finalizers
from lab.storage import PROVISIONER_FINALIZER

KARPENTER_FINALIZER = "karpenter.sh/termination"


class Controllers:
    def __init__(self, cluster: AwsCluster) -> None:
        self._cluster, self._kube, self._ec2 = cluster, cluster.admin, cluster.moto.ec2
        #: Each stack, with the resource, name and finalizer of every object that it serves.
        self.stacks: dict[Stack, list[tuple[str, str, str]]] = {}
        #: For each Gateway of Envoy's, the Service that is made again while the Gateway lives.
        self.envoy_services: dict[str, Json] = {}
        #: For each pod, the disk that is attached for it.
        self.attached: dict[str, str] = {}
        #: It is called just before Karpenter terminates a machine.
        self.before_termination: Callable[[], object] = lambda: None
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._run)
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            while not self._stop.wait(0.3):
                for step in (self._balancers, self._envoy, self._kubelet, self._provisioner, self._karpenter):
                    # A conflict or a refusal is tried again.
                    with contextlib.suppress(ApiError):
                        step()
        except Exception as failure:
            self._failure = failure

    def _let_go(self, resource: str, item: Json | None, finalizer: str) -> None:
        if item and finalizer in finalizers(item):
            others = [each for each in finalizers(item) if each != finalizer]
            metadata = {"finalizers": others, "resourceVersion": item["metadata"]["resourceVersion"]}
            self._kube.patch(resource, item["metadata"]["name"], {"metadata": metadata})

    def _balancers(self) -> None:
        for stack, members in self.stacks.items():
            items = [self._kube.find(resource, name) for resource, name, _ in members]
            if all(item is None or is_terminating(item) for item in items):
                if ("load-balancer", stack.arn) in self._cluster.moto.resources():
                    stack.delete()
                for (resource, _, finalizer), item in zip(members, items, strict=True):
                    self._let_go(resource, item, finalizer)

    def _envoy(self) -> None:
        for name, service in self.envoy_services.items():
            if self._kube.find("gateways", name) and not self._kube.find(
                "services", service["metadata"]["name"]
            ):
                self._kube.create("services", service)

    def _kubelet(self) -> None:
        for pod in filter(is_terminating, self._kube.items("pods")):
            name = pod["metadata"]["name"]
            self._kube.request("DELETE", f"{self._kube.path('pods', name)}?gracePeriodSeconds=0")
            if disk := self.attached.pop(name, None):
                self._ec2.detach_volume(VolumeId=disk, InstanceId=self._cluster.instance, Device="/dev/sdf")

    def _provisioner(self) -> None:
        for volume in self._kube.items("persistentvolumes"):
            spec, disk = volume["spec"], volume["spec"]["csi"]["volumeHandle"]
            is_due = (volume["status"]["phase"], spec["persistentVolumeReclaimPolicy"]) == (
                "Released",
                "Delete",
            )
            if is_due and disk not in self.attached.values():
                if not is_terminating(volume):
                    self._ec2.delete_volume(VolumeId=disk)
                    self._kube.delete("persistentvolumes", volume["metadata"]["name"])
                self._let_go("persistentvolumes", volume, PROVISIONER_FINALIZER)

    def _karpenter(self) -> None:
        for claim in filter(is_terminating, self._kube.items("nodeclaims")):
            machine = claim["spec"]["machine"]
            if machine in assets.existing(self._cluster.network):
                self.before_termination()
                self._ec2.terminate_instances(InstanceIds=[machine])
            else:
                self._let_go("nodeclaims", claim, KARPENTER_FINALIZER)
