"""After cloudhold, and after what an installer removes, the cloud lets the cluster's network be deleted."""

import json

import pytest
from botocore.exceptions import ClientError

from lab import definitions, storage
from lab.aws import assets, life
from lab.aws.cloud import REGION, AwsCluster, Network
from lab.aws.controllers import KARPENTER_FINALIZER, Controllers
from lab.aws.proxy import CURRENT_READ_ONLY, CURRENT_REPAIR
from lab.aws.stacks import Stack
from lab.conformance.providers import open_cloud
from lab.control_plane import service_controller
from lab.definitions import gateway, manifest, publish_gateway
from lab.gcp import INTERNAL
from lab.guard import provision
from lab.kube import ApiError, ingress, service
from lab.teardown import ALSO, Commands, asset_states
from simulators.common.messages import ApiError as AzureRefusal
from simulators.gcp.compute.wire import ApiError as GcpRefusal

pytestmark = pytest.mark.long


class Eks:
    """A cluster with all that can outlive it, and a neighbour with the same in another VPC."""

    def __init__(self, plane, moto, folder):
        kube = self.kube = plane.start()
        plane.start_controller_manager(kube, storage.CONTROLLERS)
        definitions.install(kube, *definitions.GATEWAY_API, *definitions.KARPENTER)
        moto.reset()
        self.network, self.moto = Network(moto), moto
        self.cluster = AwsCluster(self.network, kube, folder)
        self.controllers = Controllers(self.cluster)
        self.cluster.register_node()
        self.cluster.start_controller()
        self.leave_eks = [
            life.register_with_eks(self.network),
            life.add_control_plane_interface(self.network),
        ]
        self.group = assets.add_cluster_security_group(self.network)
        self._add_machines()
        self._add_load_balancers()
        self._add_volumes()
        before = self.contents()
        self._add_neighbour(folder)
        self.to_stay = (self.contents() - before) | {self.retained.handle, self.snapshot}

    def contents(self):
        return assets.existing(self.network) | {identifier for _, identifier in self.moto.resources()}

    def _add_machines(self):
        self.kube.create("nodepools", manifest("nodepools", assets.POOL))
        self.machines = [assets.add_karpenter_machine(self.network, self.group) for _ in range(2)]
        for machine in self.machines:
            interface = assets.add_cni_interface(self.network, machine, self.group)
            self.moto.ec2.attach_network_interface(
                NetworkInterfaceId=interface, InstanceId=machine, DeviceIndex=1
            )
            metadata = {"finalizers": [KARPENTER_FINALIZER], "labels": {"karpenter.sh/nodepool": assets.POOL}}
            self.kube.create("nodeclaims", manifest("nodeclaims", machine, {"machine": machine}, **metadata))
            node = {"metadata": {"name": machine}, "spec": {"providerID": f"aws:///us-east-1a/{machine}"}}
            self.kube.create("nodes", node)

    def _add_load_balancers(self):
        kube, stacks = self.kube, self.controllers.stacks
        provision(kube, service("web"))
        kube.create("gateways", gateway("mesh", "envoy"))
        self.controllers.envoy_services["mesh"] = service("envoy-mesh")
        (address,) = provision(kube, service("envoy-mesh"))["status"]["loadBalancer"]["ingress"]
        publish_gateway(kube, "mesh", address["hostname"])

        edge = kube.create("gateways", gateway("edge", "alb", finalizers=["gateway.k8s.aws/alb"]))
        stacks[stack := Stack(self.cluster, edge)] = [("gateways", "edge", "gateway.k8s.aws/alb")]
        stack.serve(edge, self.machines[0])
        notes = {"kubernetes.io/ingress.class": "alb", "alb.ingress.kubernetes.io/group.name": "shop"}
        members, finalizer = [ingress(name, notes) for name in "ab"], "group.ingress.k8s.aws/shop"
        for member in members:
            member["metadata"]["finalizers"] = [finalizer]
        members = [kube.create("ingresses", member) for member in members]
        stacks[stack := Stack(self.cluster, members[0], "shop")] = [
            ("ingresses", name, finalizer) for name in "ab"
        ]
        for member in members:
            stack.serve(member)

    def _add_volumes(self):
        self.deleted = assets.add_volume(self.kube, self.network, "scratch")
        self.retained = assets.add_volume(self.kube, self.network, "orders", "Retain")
        self.snapshot = assets.add_snapshot(self.network, self.deleted.handle)
        storage.pod(self.kube, "worker", "scratch")
        storage.pod(self.kube, "stateless")
        self.moto.ec2.attach_volume(
            VolumeId=self.deleted.handle, InstanceId=self.cluster.instance, Device="/dev/sdf"
        )
        self.controllers.attached["worker"] = self.deleted.handle

    def _add_neighbour(self, folder):
        network = Network(self.moto, "c10")
        neighbour = AwsCluster(network, self.kube, folder, "nodes-c10")
        edge = gateway("edge", "alb", namespace="default", uid="00000000-0000-4000-8000-000000000000")
        Stack(neighbour, edge).serve(edge, publish=False)
        assets.add_karpenter_machine(network, assets.add_cluster_security_group(network))
        assets.add_cni_interface(network, "i-0123456789abcdef0")
        assets.add_disk(network, "pvc-theirs", names_cluster=True)

    def delete_through_eks(self):
        self.cluster.stop_controller()
        self.cluster.destroy_machine()
        for leave in self.leave_eks:
            leave()


@pytest.fixture
def eks(plane, moto, tmp_path):
    cluster = Eks(plane, moto, tmp_path)
    yield cluster
    cluster.cluster.stop_controller()


def commands_for(eks, proxy, folder, key=CURRENT_REPAIR):
    return Commands(eks.kube, folder, proxy.environment(key) | {"AWS_REGION": REGION})


def test_aws_after_a_teardown(eks, proxy, tmp_path):
    kube, commands, left_when_drained = eks.kube, commands_for(eks, proxy, tmp_path), []
    eks.controllers.before_termination = lambda: left_when_drained.append(eks.contents())
    balancing = {identifier for _, identifier in eks.moto.resources()} - eks.to_stay - {eks.group}
    with eks.controllers:
        report = commands.teardown("--repair", ALSO, grace="60s", expect=0)
    assert left_when_drained and not left_when_drained[0] & (balancing | {eks.deleted.handle})
    assert set(proxy.writes()) == {"DeleteNetworkInterface"}, "the controllers did the rest"
    assert "DESTROYS THE DATA on 1 disk (500 GiB)" in report["said"]
    assert asset_states(report)[eks.group] == "inUse"
    assert [pod["metadata"]["name"] for pod in kube.items("pods")] == ["stateless"]
    for resource, body in [
        ("gateways", gateway("mesh", "envoy")),
        ("nodepools", manifest("nodepools", assets.POOL)),
        (
            "persistentvolumeclaims",
            {
                "metadata": {"name": "scratch"},
                "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
            },
        ),
    ]:
        with pytest.raises(ApiError, match="being torn down"):
            kube.create(resource, body)
    commands.receipt.unlink()
    commands_for(eks, proxy, tmp_path, CURRENT_READ_ONLY).teardown(ALSO, expect=0)

    eks.delete_through_eks()
    # EKS deletes its security group with the cluster, if nothing uses that.
    assert not [
        item
        for item in eks.moto.ec2.describe_network_interfaces()["NetworkInterfaces"]
        if item["VpcId"] == eks.network.vpc
    ]
    eks.moto.ec2.delete_security_group(GroupId=eks.group)
    proxy.delete_as_installer(eks.cluster)
    assert eks.to_stay <= eks.contents() and eks.deleted.handle not in eks.contents()


def test_aws_after_the_cluster_was_killed(eks, plane, proxy, tmp_path):
    commands = commands_for(eks, proxy, tmp_path)
    receipt = f"--receipt={commands.receipt}"
    commands.audit(receipt, ALSO, expect=0)
    plane.stop()
    eks.delete_through_eks()
    before = eks.contents()

    refusal = commands.sweep(receipt, "--repair", expect=1)
    assert "--also machines" in refusal["said"] and eks.contents() == before
    assert len(refusal["remaining"]) == 15 and {*eks.machines, eks.deleted.handle, eks.group} <= set(
        asset_states(refusal)
    )
    commands.sweep(receipt, "--repair", "--also=machines", expect=0)
    assert proxy.writes()[:2] == ["TerminateInstances"] * 2
    with pytest.raises(ClientError, match="DependencyViolation"):
        proxy.delete_as_installer(eks.cluster)

    commands.sweep(receipt, "--repair", ALSO, expect=0)
    proxy.delete_as_installer(eks.cluster)
    assert eks.to_stay <= eks.contents() and eks.deleted.handle not in eks.contents()


@pytest.fixture(params=["gcp-assets", "azure-assets"])
def cloud(request, kube, tmp_path):
    """The real service controller made a public and an internal load balancer there, and then died."""
    with open_cloud(request.param, kube, request.getfixturevalue) as cloud:
        cloud.use_current_policies()
        if request.param == "gcp-assets":
            cloud.lab.start_service_controller()
            stop, internal = cloud.lab.stop, INTERNAL
        else:
            (config := tmp_path / "azure.json").write_text(json.dumps(cloud.cluster.controller_json()))
            stop = service_controller(kube, "azure", config, cloud.cluster.controller_environment()).stop
            internal = {"service.beta.kubernetes.io/azure-load-balancer-internal": "true"}
        try:
            provision(kube, service("public"))
            provision(kube, service("internal", internal))
        finally:
            stop()
        yield cloud
    storage.wipe(kube)


@pytest.mark.parametrize("is_killed", [False, True])
def test_google_cloud_and_azure(cloud, kube, tmp_path, is_killed):
    commands = Commands(kube, tmp_path, cloud.environment(), *cloud.flags)
    receipt, seeded = f"--receipt={commands.receipt}", {asset.id for asset in cloud.seed_assets()}
    retained, theirs = (
        cloud.disk_of(cloud.volume("orders", "Retain")),
        cloud.add_disk("pvc-theirs", "data").lower(),
    )
    network = {item["kind"]: item for item in commands.audit(receipt, expect=0)["network"]}
    assert (network.get("instance") or network["network-interface"])["removedBy"] == "the installer"
    if not is_killed:
        # Azure lets the last frontend go only after the machines, and no controller lets the claims go.
        commands.teardown("--repair", ALSO, expect=3)
    cloud.destroy_machines()
    with pytest.raises((GcpRefusal, AzureRefusal), match="use"):
        cloud.delete_network()
    commands.sweep(receipt, "--repair", ALSO, expect=0)
    cloud.delete_network()
    assert not seeded & cloud.assets() and {retained, theirs} <= cloud.assets()
