"""What `--also` does in a living cluster, and where it stops. Shown on AWS."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import definitions, storage, tools
from lab.aws import assets, leftovers, life
from lab.aws.cloud import REGION, Network, tags
from lab.aws.proxy import CURRENT_REPAIR, REPAIR
from lab.aws.stacks import Nlb
from lab.control_plane import is_terminating
from lab.definitions import manifest
from lab.guard import command
from lab.process import environment, eventually
from lab.teardown import ALSO, Commands, asset_states

IGNORE = {"metadata": {"annotations": {"cloudhold.dev/ignore": "true"}}}
RETAIN = {"spec": {"persistentVolumeReclaimPolicy": "Retain"}}


@pytest.fixture
def commands(kube, aws, proxy, tmp_path):
    yield Commands(kube, tmp_path, proxy.environment(CURRENT_REPAIR) | {"AWS_REGION": REGION})
    storage.wipe(kube)


def living_claims(kube):
    return {
        item["metadata"]["name"] for item in kube.items("persistentvolumeclaims") if not is_terminating(item)
    }


def released(kube, aws, name):
    """Its claim is gone, and its driver is dead."""
    volume = assets.add_volume(kube, aws.network, name)
    storage.remove(kube, "persistentvolumeclaims", name)
    return volume


def test_without_the_flag_nothing_more_is_touched_and_the_last_line_counts_it(kube, aws, proxy, commands):
    assets.add_volume(kube, aws.network, "data")
    released(kube, aws, "old")
    assets.add_karpenter_machine(aws.network)
    assets.add_cni_interface(aws.network, "i-0123456789abcdef0")
    said = command(
        kube, *commands.teardown_arguments(), "--repair", "--yes", env=commands.env
    ).stdout.splitlines()
    assert (proxy.writes(), living_claims(kube)) == ([], {"data"})
    assert said[-2].endswith("--also volumes,machines,network.")
    assert said[-1].startswith(
        "The cloud confirms that these are gone: the cluster's load balancers. Still there:"
    )
    assert "2 disks (1000 GiB), 1 Karpenter machine," in said[-1]
    commands.audit(expect=0)
    for category in ("volumes", "network"):
        assert [item["counts"] for item in commands.audit(f"--also={category}", expect=3)[category]].count(
            True
        ) == 1


def test_which_claims_go_and_which_disks_cloudhold_deletes(kube, aws, proxy, commands):
    network, old = aws.network, released(kube, aws, "old")
    volumes = {
        name: assets.add_volume(kube, network, name) for name in ("held", "by-claim", "by-volume", "by-tag")
    }
    kube.patch("persistentvolumeclaims", "by-claim", IGNORE)
    kube.patch("persistentvolumes", volumes["by-volume"].name, IGNORE)
    aws.moto.ec2.create_tags(Resources=[volumes["by-tag"].handle], Tags=tags({"cloudhold-ignore": ""}))
    storage.provision(kube, "share", "efs.csi.aws.com", lambda *_: "fs-0123")
    unknown = assets.add_disk(network, "pvc-never-seen", names_cluster=True)

    report = commands.teardown("--repair", "--also=volumes", expect=3)
    assert living_claims(kube) == {"by-claim", "by-volume", "by-tag", "share"}
    assert proxy.writes() == ["DeleteVolume"] and old.handle not in assets.existing(network)
    blocked = {item["id"]: item["blockedBy"] for item in report["volumes"] if item["counts"]}
    assert blocked.keys() == {volumes["held"].handle, unknown} and "Retain" in blocked[unknown]
    assert "efs.csi.aws.com" in report["notListed"][0]["cause"]


def test_a_volume_that_is_changed_to_retain_in_the_middle_of_the_deletes_keeps_its_disk(
    kube, aws, proxy, commands
):
    volumes = [released(kube, aws, name) for name in "abc"]
    with ThreadPoolExecutor() as pool:
        with proxy.paused(parameter="VolumeId"):
            teardown = pool.submit(commands.teardown, "--repair", "--also=volumes", expect=0)
            eventually(proxy.writes, "the first delete")
            for volume in volumes:
                kube.patch("persistentvolumes", volume.name, RETAIN)
        assert "changed meanwhile" in teardown.result()["said"]
    assert proxy.writes() == ["DeleteVolume"]


def test_a_claim_that_the_plan_did_not_show_is_asked_about(kube, aws, commands):
    assets.add_volume(kube, aws.network, "shown")
    with subprocess.Popen(
        [tools.cloudhold(), *commands.teardown_arguments(), "--also=volumes"],
        env=environment({**commands.env, "KUBECONFIG": str(kube.kubeconfig)}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as teardown:
        assert any("DESTROYS THE DATA" in line for line in teardown.stdout)
        assets.add_volume(kube, aws.network, "later")
        said, _ = teardown.communicate("y\nn\n")
    assert (teardown.returncode, living_claims(kube)) == (1, {"later"}) and "/later" in said


def test_node_pools_stay_while_a_controller_has_work_and_their_machines_while_the_cluster_lives(
    kube, aws, proxy, commands
):
    with definitions.installed(kube, *definitions.KARPENTER):
        for name in (assets.POOL, "kept"):
            kube.create("nodepools", manifest("nodepools", name))
        kube.patch("nodepools", "kept", IGNORE)
        machine, kept = (
            assets.add_karpenter_machine(aws.network, pool=name) for name in (assets.POOL, "kept")
        )
        Nlb(aws, "web")
        assert commands.teardown("--also=machines", expect=3)["furtherUndeleted"] == [
            f"NodePool {assets.POOL}"
        ]
        states = asset_states(commands.teardown("--also=machines", "--repair", expect=3))
        assert [item["metadata"]["name"] for item in kube.items("nodepools")] == ["kept"]
        assert (states[machine], states[kept]) == (
            "leftOver",
            "kept",
        ) and "TerminateInstances" not in proxy.writes()


def test_machines_are_terminated_only_when_they_are_all_that_is_left_of_an_eks_cluster(aws, proxy, commands):
    network, machine = aws.network, assets.add_karpenter_machine(aws.network)

    def sweep(expect):
        return commands.sweep(
            "--cluster-name=c1", f"--aws-vpc-id={network.vpc}", "--also=machines", "--repair", expect=expect
        )

    assert aws.instance in sweep(expect=1)["signOfLife"]
    aws.destroy_machine()
    assert "was on EKS" in sweep(expect=3)["machines"][0]["blockedBy"]
    assets.add_cluster_security_group(network)
    for show_life in (life.add_empty_scaling_group, life.add_control_plane_interface):
        end_life = show_life(network)
        assert machine in asset_states(sweep(expect=1))
        end_life()
    commands.env |= proxy.environment(REPAIR)
    assert "cannot prove that the control plane is gone" in sweep(expect=4)["cause"]
    assert proxy.writes() == []
    commands.env |= proxy.environment(CURRENT_REPAIR)
    assert (sweep(expect=0)["deleted"], proxy.writes()) == (1, ["TerminateInstances"])


def test_the_network_lists_everything_with_who_removes_it(aws, commands):
    network, ec2 = aws.network, aws.moto.ec2
    guard_duty = ec2.create_security_group(GroupName="GuardDutyManaged", Description="-", VpcId=network.vpc)[
        "GroupId"
    ]
    ec2.create_tags(Resources=[guard_duty], Tags=tags({"GuardDutyManaged": "true"}))
    endpoint = ec2.create_vpc_endpoint(VpcId=network.vpc, ServiceName="com.amazonaws.us-east-1.s3")[
        "VpcEndpoint"
    ]
    address = ec2.allocate_address(Domain="vpc")["AllocationId"]
    network.tag(address)
    expected = {
        aws.instance: "the installer",
        aws.node_group: "the installer",
        network.subnets[0]: "the installer",
        address: "the installer",
        guard_duty: "you; GuardDuty made it for the VPC",
        endpoint["VpcEndpointId"]: "whoever made it",
        assets.add_karpenter_machine(network.named("c10")): "another cluster",
        assets.add_cluster_security_group(network): "the cloud, with the cluster",
        # The CNI may be about to attach the first.
        assets.add_cni_interface(network, aws.instance): "the installer",
        assets.add_cni_interface(network, aws.instance, made_at="2020-01-02T03:04:05Z"): "cloudhold",
    }
    listed = {item["id"]: item["removedBy"] for item in commands.audit(expect=0)["network"]}
    assert {each: listed.get(each) for each in expected} == expected


def test_it_waits_for_the_interface_of_a_deleted_load_balancer(aws, commands):
    ec2, name = aws.moto.ec2, Nlb(aws, "web").arn.partition(":loadbalancer/")[2]
    made = ec2.create_network_interface(SubnetId=aws.network.subnets[0], Description=f"ELB {name}")
    interface = made["NetworkInterface"]["NetworkInterfaceId"]
    assert (
        asset_states(commands.teardown("--repair", ALSO, "--timeout=35s", expect=3))[interface] == "leftOver"
    )
    ec2.delete_network_interface(NetworkInterfaceId=interface)
    commands.teardown(ALSO, expect=0)


def test_a_claim_stays_if_its_driver_would_delete_a_disk_that_is_to_stay(kube, aws, commands):
    source = aws.network.named("source")
    storage.provision(
        kube, "restored", assets.DRIVER, lambda name, _: assets.add_disk(source, name, names_cluster=True)
    )
    shared = assets.add_volume(kube, aws.network, "shared").handle
    storage.provision(kube, "retaining", assets.DRIVER, lambda *_: shared, "Retain")
    assets.add_volume(kube, aws.network, "of-pod")
    storage.pod(kube, "database", "of-pod")
    kube.patch("pods", "database", IGNORE)
    report = commands.teardown("--also=volumes", expect=3)
    assert living_claims(kube) == {"restored", "shared", "of-pod"} and "DESTROYS" not in report["said"]


def test_a_sweep_keeps_the_machines_of_a_pool_that_was_opted_out(kube, aws, proxy, commands):
    with definitions.installed(kube, *definitions.KARPENTER):
        kube.create(
            "nodeclaims", manifest("nodeclaims", "one", labels={"karpenter.sh/nodepool": assets.POOL})
        )
        kube.patch("nodeclaims", "one", IGNORE)
        machine = assets.add_karpenter_machine(aws.network, assets.add_cluster_security_group(aws.network))
        commands.audit(f"--receipt={commands.receipt}", expect=0)
    aws.destroy_machine()
    swept = commands.sweep(f"--receipt={commands.receipt}", "--also=machines", "--repair", expect=0)
    assert (asset_states(swept)[machine], proxy.writes()) == ("kept", [])


def test_an_interface_of_the_cni_that_names_no_cluster_is_not_called_someone_elses(aws, proxy, commands):
    ec2, description = aws.moto.ec2, "aws-K8S-i-0123456789abcdef0"
    made = ec2.create_network_interface(SubnetId=aws.network.subnets[0], Description=description)
    interface = made["NetworkInterface"]["NetworkInterfaceId"]
    commands.audit(f"--receipt={commands.receipt}", expect=0)
    aws.destroy_machine()
    sweep = [f"--receipt={commands.receipt}", "--also=network", "--repair"]
    assert asset_states(commands.sweep(*sweep, expect=4))[interface] == "unattributed"
    ec2.create_tags(Resources=[interface], Tags=tags({"cloudhold-ignore": ""}))
    assert (asset_states(commands.sweep(*sweep, expect=0))[interface], proxy.writes()) == ("kept", [])


def test_a_machine_of_an_older_karpenter_is_not_missed(aws, commands):
    machine = assets.add_karpenter_machine(aws.network)
    aws.moto.ec2.delete_tags(Resources=[machine], Tags=[{"Key": "karpenter.sh/nodepool"}])
    aws.moto.ec2.create_tags(Resources=[machine], Tags=tags({"karpenter.sh/provisioner-name": "default"}))
    assert [item["id"] for item in commands.teardown("--also=machines", expect=3)["machines"]] == [machine]
    assets.add_cluster_security_group(aws.network)
    aws.destroy_machine()
    swept = commands.sweep(f"--receipt={commands.receipt}", "--also=machines", "--repair", expect=3)
    assert "Provisioner" in swept["machines"][0]["blockedBy"]


@pytest.mark.parametrize("is_finished", [True, False])
def test_only_a_finished_teardown_rules_out_later_disks(kube, aws, commands, is_finished):
    if not is_finished:
        assets.add_volume(kube, aws.network, "held")
    commands.teardown("--also=volumes", expect=0 if is_finished else 3)
    aws.destroy_machine()
    time.sleep(1)  # moto tells a disk's age in whole seconds.
    later, sweep = assets.add_disk(aws.network, "pvc-later"), [f"--receipt={commands.receipt}", ALSO]
    commands.sweep(*sweep, "--repair", expect=0 if is_finished else 4)
    aws.moto.ec2.create_tags(Resources=[later], Tags=tags({"cloudhold-ignore": ""}))
    commands.sweep(*sweep, expect=0)


def test_an_unnamed_interface_of_a_neighbours_machine_is_the_neighbours(aws, commands):
    machine = assets.add_karpenter_machine(aws.network.named("c10"))
    interface = assets.add_cni_interface(aws.network, machine, made_at="2020-01-02T03:04:05Z")
    aws.moto.ec2.delete_tags(Resources=[interface], Tags=[{"Key": "cluster.k8s.amazonaws.com/name"}])
    assert asset_states(commands.audit("--also=network", expect=0))[interface] == "others"


def test_a_receipt_from_before_the_nodes_lifts_no_doubt_about_the_vpc(kube, aws, proxy, commands):
    kube.delete("nodes")
    commands.audit(f"--receipt={commands.receipt}", expect=4)
    peered = Network(aws.moto)
    leftovers.add_nlb(peered)
    place = [f"--receipt={commands.receipt}", "--cluster-name=c1", f"--aws-vpc-id={peered.vpc}"]
    assert "lives in another VPC" in commands.sweep(*place, "--repair", expect=4)["cause"]
    assert proxy.writes() == []
