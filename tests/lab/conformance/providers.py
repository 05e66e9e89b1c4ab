"""The clouds that the conformance suite runs on."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pytest

from lab import definitions
from lab.conformance.assets.aws import AwsAssets
from lab.conformance.assets.azure import AzureAssets
from lab.conformance.assets.gcp import GcpAssets
from lab.conformance.aws import Aws, AwsGateways
from lab.conformance.azure import Azure
from lab.conformance.baidu import Baidu
from lab.conformance.cloud import Cloud
from lab.conformance.gcp import Gcp
from lab.conformance.openstack import OpenStack
from lab.control_plane import wipe_configurations
from lab.kube import Kube
from simulators.azure import AzureSimulator
from simulators.baidu import BaiduSimulator
from simulators.gcp import Compute

Arguments = Callable[[Callable[[str], Any], Callable[[Any], Any]], tuple[Any, ...]]

#: A row for each provider: its fixtures, and how to make their arguments from pytest's and from a simulator.
PROVIDERS: dict[str, tuple[type[Cloud], Arguments]] = {
    "aws": (Aws, lambda use, start: (use("tmp_path"), use("moto"), use("proxy"))),
    "gcp": (Gcp, lambda use, start: (use("tmp_path"), start(Compute()))),
    "azure": (Azure, lambda use, start: (start(AzureSimulator()),)),
    "baidu": (Baidu, lambda use, start: (start(BaiduSimulator()),)),
    "openstack": (OpenStack, lambda use, start: ()),
}
#: A row for each further kind of object that a provider guards.
FURTHER_KINDS: dict[str, tuple[type[Cloud], Arguments]] = {
    "aws-gateways": (
        AwsGateways,
        lambda use, start: (
            *PROVIDERS["aws"][1](use, start),
            start(definitions.installed(use("kube"), *definitions.GATEWAY_API)),
        ),
    ),
}
#: A row for each provider that lists disks, machines or networks.
WITH_ASSETS: dict[str, tuple[type[Cloud], Arguments]] = {
    "aws-assets": (AwsAssets, PROVIDERS["aws"][1]),
    "gcp-assets": (GcpAssets, PROVIDERS["gcp"][1]),
    "azure-assets": (AzureAssets, PROVIDERS["azure"][1]),
}


def as_parameters(names: Iterable[str]) -> list[Any]:
    """OpenStack's tests run apart from the others."""
    return [pytest.param(name, marks=[pytest.mark.openstack] * (name == "openstack")) for name in names]


@contextlib.contextmanager
def open_cloud(provider: str, kube: Kube, use_fixture: Callable[[str], Any]) -> Iterator[Cloud]:
    fixtures, arguments = (PROVIDERS | FURTHER_KINDS | WITH_ASSETS)[provider]
    with contextlib.ExitStack() as stack:
        stack.callback(kube.delete, "clusterrolebindings", "cloudhold-patch-services")
        # The guard would refuse that delete.
        stack.callback(wipe_configurations, kube)
        yield fixtures(kube, *arguments(use_fixture, stack.enter_context))
