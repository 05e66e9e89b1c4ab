"""What the commands for a whole cluster tell the person who runs them."""

import json
import re

import pytest

from lab import tools
from lab.aws.cloud import ACCOUNT, REGION
from lab.aws.proxy import CURRENT_REPAIR, Fault, Reply
from lab.aws.stacks import Nlb
from lab.conformance.providers import open_cloud
from lab.control_plane import is_terminating
from lab.guard import command, report
from lab.teardown import Commands
from lab.terminal import shown_on_terminal
from simulators.azure.ids import resource_id


@pytest.fixture
def commands(kube, aws, proxy, tmp_path):
    return Commands(kube, tmp_path, proxy.environment(CURRENT_REPAIR))


def test_a_dry_run_shows_the_plan_and_changes_nothing(kube, aws, proxy, commands):
    Nlb(aws, "web")
    plan = commands.teardown("--dry-run", "--repair", expect=0)
    assert ([item["name"] for item in plan["undeleted"]], plan["dryRun"]) == (["web"], True)
    assert "deletes 1 object" in plan["said"]
    assert (proxy.writes(), commands.receipt.exists(), is_terminating(kube.get("services", "web"))) == (
        [],
        False,
        False,
    )
    assert report(kube, "status")["teardown"] is False
    commands.teardown("--repair", expect=0)
    assert report(kube, "status")["teardown"] is True and "--cancel" in command(kube, "status").stdout


def test_a_terminal_sees_the_settling_count_down_and_a_log_gets_plain_lines(kube, aws, commands):
    Nlb(aws, "web")
    arguments = [*commands.teardown_arguments()[:-1], "--settle=4s", "--yes", "--repair", "--grace=2s"]
    logged = command(kube, *arguments, env=commands.env).stdout
    assert "\x1b" not in logged and logged.count("Settling for") == 1
    assert re.search(r"Waiting for 4 cloud resources \(1 load-balancer, .*\)\.\n", logged)

    env = {**commands.env, "KUBECONFIG": str(kube.kubeconfig)}
    shown = shown_on_terminal([tools.cloudhold(), *arguments], env)
    seconds = [int(each) for each in re.findall(r"\r\x1b\[KNothing is left. Settling for (\d)s more", shown)]
    assert len(set(seconds)) > 1 and seconds == sorted(seconds, reverse=True), shown


@pytest.mark.parametrize("provider", ["aws", "gcp", "azure"])
def test_a_sweep_that_finds_nothing_of_its_name_says_which_it_saw(request, kube, tmp_path, provider):
    with open_cloud(provider, kube, request.getfixturevalue) as cloud:
        cloud.provision("web")
        cloud.destroy_machines()
        right = cloud.sweep_flags()
        name = right[-1].partition("=")[2] if provider == "gcp" else right[0].partition("=")[2]
        wrong = [flag.replace(f"={name}", "=0123456789abcdef") for flag in right]
        commands = Commands(kube, tmp_path, cloud.environment())
        assert commands.sweep(*wrong, expect=0)["otherClusters"] == [name]
        assert commands.sweep(*right, expect=3)["otherClusters"] is None


def name_the_cluster(kube, folder, name):
    """A kubeconfig as the cloud's own tool writes it."""
    config = json.loads(kube.kubeconfig.read_text())
    config["clusters"][0]["name"] = config["contexts"][0]["context"]["cluster"] = name
    (folder / "named").write_text(json.dumps(config))
    return f"--kubeconfig={folder / 'named'}"


def test_a_receipt_of_an_eks_cluster_that_has_no_nodes(kube, aws, proxy, commands, tmp_path):
    kube.delete("nodes")
    receipt, vpc = f"--receipt={commands.receipt}", aws.network.vpc
    named = name_the_cluster(kube, tmp_path, f"arn:aws:eks:{REGION}:{ACCOUNT}:cluster/c1")

    def register(endpoint):
        cluster = {"endpoint": endpoint, "resourcesVpcConfig": {"vpcId": vpc}}
        proxy.faults = [Fault("DescribeCluster", Reply(200, json.dumps({"cluster": cluster})))]

    register("https://another.example.com")
    assert "EKS has no cluster c1 at" in commands.audit(named, expect=4)["cause"]
    register(kube.server)
    by_kubeconfig = commands.audit(named, expect=0)["clouds"]
    proxy.faults, commands.env = [], commands.env | {"AWS_REGION": REGION}
    scope = ["--cluster-name=c1", f"--aws-vpc-id={vpc}"]
    assert commands.audit(*scope, expect=0)["clouds"] == by_kubeconfig

    assert "names no cloud yet" in commands.audit(receipt, expect=4)["said"]
    aws.destroy_machine()
    assert "give --cluster-name" in commands.sweep(receipt, expect=1)["said"]
    assert (
        "its API server answers" in command(kube, "sweep", receipt, *scope, env=commands.env, expect=1).stderr
    )
    commands.sweep(receipt, *scope, expect=0)


@pytest.mark.parametrize("row", ["gcp-assets", "azure-assets"])
def test_a_receipt_of_a_gke_or_aks_cluster_that_has_no_nodes(request, kube, tmp_path, row):
    with open_cloud(row, kube, request.getfixturevalue) as cloud:
        cloud.use_current_policies()
        commands = Commands(kube, tmp_path, cloud.environment())
        with_nodes = commands.audit(expect=0)["clouds"]
        kube.delete("nodes")
        named = name_the_cluster(
            kube, tmp_path, "gke_test-project_us-central1-a_c1" if row == "gcp-assets" else "aks"
        )
        commands.audit(named, expect=4)
        if row == "gcp-assets":
            cloud.lab.compute.gke.add("c1").endpoint = "127.0.0.1"
        else:
            properties = {"nodeResourceGroup": cloud.cluster.group, "fqdn": "127.0.0.1"}
            cloud.cluster.cloud.put(
                resource_id("managedClusters", "aks", "clusters"), {"properties": properties}
            )
        assert commands.audit(named, f"--receipt={commands.receipt}", expect=0)["clouds"] == with_nodes
