"""Unguarded Gateways: those behind a Service, those of closed-source controllers, and unknown ones."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import definitions
from lab.aws.proxy import READ_ONLY
from lab.conformance.gcp import path_of
from lab.conformance.providers import open_cloud
from lab.control_plane import is_terminating
from lab.definitions import gateway, publish_gateway
from lab.guard import provision
from lab.kube import finalizers, service
from lab.process import eventually
from lab.teardown import Commands, asset_states
from simulators.azure.ids import resource_id

IGNORE = {"cloudhold.dev/ignore": "true"}


@pytest.fixture(autouse=True)
def gateway_api(kube):
    with definitions.installed(kube, *definitions.GATEWAY_API):
        yield


def names(kube):
    return [item["metadata"]["name"] for item in kube.items("gateways") if not is_terminating(item)]


def test_a_gateway_goes_before_its_service_unless_that_stays(kube, aws, proxy, tmp_path):
    aws.start_controller()
    for name, of_class, notes in [
        ("envoy", "envoy", None),
        ("alike", "vendor", None),
        ("kept", "envoy", IGNORE),
    ]:
        kube.create("gateways", gateway(name, of_class))
        (address,) = provision(kube, service(name, notes))["status"]["loadBalancer"]["ingress"]
        publish_gateway(kube, name, address["hostname"])
    kube.create("gateways", gateway("pending", "envoy"))
    commands = Commands(kube, tmp_path, proxy.environment(READ_ONLY))
    for _ in range(2):
        commands.teardown(grace="60s", expect=0)
        assert (names(kube), len(aws.moto.classics())) == (["kept"], 1)
        commands.receipt.unlink()


def test_a_gateway_of_an_unknown_controller_cannot_be_confirmed(kube, aws, proxy, tmp_path):
    commands = Commands(kube, tmp_path, proxy.environment(READ_ONLY))
    for name in ("vendor", "gke-l7-gxlb"):
        kube.create("gateways", gateway(name, name))
    uncovered = [f"Gateway {kube.namespace}/{name}" for name in ("gke-l7-gxlb", "vendor")]
    assert commands.teardown(expect=4)["uncovered"] == uncovered
    kube.patch("gateways", "vendor", {"metadata": {"annotations": IGNORE}})
    assert commands.teardown(expect=4)["uncovered"] == uncovered[:1]
    assert len(names(kube)) == 2


class Gke:
    gateway_class, finalizer = "gke-l7-gxlb", "gateway.finalizer.networking.gke.io"

    def __init__(self, cloud):
        self._compute, self._kube = cloud.lab.compute, cloud.kube

    def build(self, name, cluster_uid=""):
        """Returns the address, and the parts in the order in which they can be deleted."""
        add, code = self._compute.add, "zzzz" if cluster_uid else "ab12"
        uid = cluster_uid or self._kube.get("namespaces", "kube-system")["metadata"]["uid"]
        stem = f"gkegw1-{code}-{self._kube.namespace}-{name}"
        neg = add(
            f"zones/us-central1-a/networkEndpointGroups/{code}-{name}",
            {"description": f'{{"cluster-uid": "{uid}"}}'},
        )
        backend = add(f"global/backendServices/{stem}-80-7cq0brelgzex", {"backends": [{"group": neg}]})
        url_map = add(f"global/urlMaps/{stem}-94oqhkftu5yz", {"defaultService": backend})
        proxy = add(f"global/targetHttpProxies/{stem}-94oqhkftu5yz", {"urlMap": url_map})
        rule = add(f"global/forwardingRules/{stem}-laup24msshu4", {"target": proxy})
        return self._compute.get(rule)["IPAddress"], [path_of(each) for each in (rule, proxy, url_map)]

    def add_anothers(self):
        return self.build("edge", "another-cluster")[1]

    def remove(self, part):
        self._compute.remove(part)


class ContainersGateway:
    gateway_class, finalizer = "azure-alb-external", "example.com/finalizer"

    def __init__(self, cloud):
        self._cloud = cloud.cluster.cloud

    def build(self, name, parent="alb-0a1b2c3d"):
        address, parent = f"{name}.{parent}.alb.azure.com", resource_id("trafficControllers", parent)
        self._cloud.put(
            parent, {"properties": {"frontends": [{"name": name, "properties": {"fqdn": address}}]}}
        )
        return address, [f"{parent}/frontends/{name}".lower()]

    def add_anothers(self):
        return self.build("edge", "brought")[1]

    def remove(self, part):
        with self._cloud.edit(part.rsplit("/", 2)[0]) as parent:
            parent["properties"]["frontends"] = []


@pytest.mark.parametrize(("row", "controller"), [("gcp-assets", Gke), ("azure-assets", ContainersGateway)])
def test_a_closed_source_controllers_gateway_is_deleted_and_awaited_but_never_repaired(
    request, kube, new_guard, tmp_path, row, controller
):
    with open_cloud(row, kube, request.getfixturevalue) as cloud, ThreadPoolExecutor() as pool:
        cloud.use_current_policies()
        controller, commands = controller(cloud), Commands(kube, tmp_path, cloud.environment())
        guard, receipt = new_guard(cloud.environment()).start(), f"--receipt={commands.receipt}"
        made = kube.create(
            "gateways", gateway("edge", controller.gateway_class, finalizers=[controller.finalizer])
        )
        assert finalizers(made) == [controller.finalizer]
        guard.kill()
        (address, parts), anothers = controller.build("edge"), controller.add_anothers()
        publish_gateway(kube, "edge", address)
        states = asset_states(commands.audit(expect=0))
        assert {states[part] for part in parts} == {"inUse"} and not set(anothers) & set(states)

        def left_over(report):
            return {item["id"] for item in report["gateways"] if item["counts"] and item["blockedBy"]}

        assert left_over(commands.teardown("--repair", expect=3)) == set(parts)
        assert names(kube) == []
        definitions.strip_finalizers(kube, "gateways", made)
        assert left_over(commands.audit(receipt, "--also=network", expect=3)) == set(parts)
        assert asset_states(commands.audit(expect=0))[parts[0]] != "inUse"
        cloud.destroy_machines()
        assert left_over(commands.sweep(receipt, "--repair", "--also=network", expect=3)) == set(parts)

        teardown = pool.submit(commands.teardown, grace="60s", expect=0)
        for part in parts:
            controller.remove(part)
        eventually(teardown.done, "the teardown to end")
        teardown.result()


def test_a_closed_source_controller_that_has_not_let_go_is_no_confirmation(request, kube, tmp_path):
    with open_cloud("gcp-assets", kube, request.getfixturevalue) as cloud:
        kube.create("gateways", gateway("edge", Gke.gateway_class, finalizers=[Gke.finalizer]))
        kube.create("gateways", gateway("fleet", "gke-l7-gxlb-mc"))
        report = Commands(kube, tmp_path, cloud.environment()).teardown(expect=4)
        assert report["unfinished"] == [f"Gateway {kube.namespace}/edge"]
        assert (report["uncovered"], names(kube)) == ([f"Gateway {kube.namespace}/fleet"], ["fleet"])


def test_one_whose_resources_may_not_be_listed_stays_and_stops_nothing_else(request, kube, tmp_path):
    with open_cloud("azure-assets", kube, request.getfixturevalue) as cloud:
        _, balancer = cloud.provision("web")
        kube.create("gateways", gateway("edge", ContainersGateway.gateway_class))
        commands = Commands(kube, tmp_path, cloud.environment())
        assert commands.teardown("--repair", expect=4)["uncovered"] == [f"Gateway {kube.namespace}/edge"]
        assert names(kube) == ["edge"] and not balancer.resources & cloud.resources()
        kube.patch("gateways", "edge", {"metadata": {"annotations": IGNORE}})
        commands.teardown(expect=0)
