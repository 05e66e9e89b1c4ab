"""`scan` on moto. Nothing here has an API server, as a scan needs none."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import tools
from lab.aws import assets, leftovers, life
from lab.aws.cloud import REGION, AwsCluster, Network, tags
from lab.aws.proxy import CURRENT_READ_ONLY, CURRENT_REPAIR, READ_ONLY, Fault, error
from lab.process import eventually, run
from lab.scan import REPAIR_ALL, listed, row_of, scan, scan_text, states
from lab.terminal import shown_on_terminal

REGIONS = (REGION, "eu-west-1", "ap-south-1")
IN_ALL = [f"--region={region}" for region in REGIONS]
CLASSIC, NLB = 18.25, 16.43


@pytest.fixture
def reader(moto, proxy):
    moto.reset()
    proxy.regions = set(REGIONS)
    return proxy.environment(CURRENT_READ_ONLY) | {"AWS_REGION": REGION}


@pytest.fixture
def writer(reader, proxy):
    return reader | proxy.environment(CURRENT_REPAIR)


def everything(moto):
    return {identifier for region in REGIONS for _, identifier in moto.in_region(region).resources()}


def dead(moto, name):
    network = Network(moto, name)
    leftovers.mark_as_eksctls(network)
    return network, leftovers.add_classic(network)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_an_account_of_dead_and_living_clusters(moto, proxy, reader, writer, tmp_path):
    regions = [moto.in_region(region) for region in REGIONS]
    # The second ci-1 is in the first one's region, and ci-10 begins like it.
    for index, name in enumerate(["ci-1", "ci-10", "ci-2", "ci-1", *(f"e2e-{n}" for n in range(16))]):
        network, _ = dead(regions[index % 3], name)
        if index < 3:
            leftovers.add_nlb(network)
            leftovers.add_target_group(network)
    leaked = everything(moto)

    living, stopped = (AwsCluster(Network(moto, name), None, tmp_path) for name in ("ci-2", "stopped"))
    stopped.stop_machine()
    scaled_down, serverless = Network(regions[1], "scaled-down"), Network(moto, "e2e-2")
    life.add_empty_scaling_group(scaled_down)
    life.register_with_eks(serverless)
    for network in (living.network, stopped.network, scaled_down, serverless):
        leftovers.add_classic(network)
    by_hand = Network(moto, "ci-1")
    hand_made = {
        leftovers.add_nlb(by_hand, {"team": "ci-1"}),
        leftovers.add_target_group(by_hand, {"team": "ci-1"}),
    }
    before = everything(moto)

    report = scan(reader, *IN_ALL, expect=3)
    alive = sorted((name, "living") for name in ("ci-2", "e2e-2", "scaled-down", "stopped"))
    assert [row for row in states(report) if row[1] != "dead"] == alive
    rows = [row for row in report["clusters"] if row["state"] == "dead"]
    assert len(rows) == 20 and set().union(*map(listed, rows)) == leaked
    assert [row["monthlyCost"] for row in rows] == [round(CLASSIC + NLB, 2)] * 3 + [CLASSIC] * 17
    assert report["monthlyCost"] == round(20 * CLASSIC + 3 * NLB, 2)
    # Only the name e2e-2, which EKS has and no machine shows, takes calls of its own.
    assert [call.parameters["name"] for call in proxy.calls if call.action == "DescribeCluster"] == [
        "e2e-2"
    ] * 2

    text = scan_text(reader, *IN_ALL, expect=3)
    assert max(map(len, text.splitlines())) <= 100 and "about $414.29 a month: an estimate" in text
    assert "cloudhold audit" in text and not any(each in text for each in leaked | hand_made)
    wide = scan_text(reader, *IN_ALL, "-o", "wide", expect=3)
    assert all(each in wide for each in leaked) and not any(each in wide for each in hand_made)

    too_young = scan(writer, *IN_ALL, "--repair", "--yes", expect=3)
    assert "less than --older-than" in too_young["clusters"][0]["notSwept"] and proxy.writes() == []
    arguments = [tools.cloudhold(), "scan", *IN_ALL, *REPAIR_ALL]
    said = run(arguments, writer, timeout=600).stdout
    assert "Left over from ci-10 (eu-west-1" in said and everything(moto) == before - leaked


def test_a_cluster_with_no_sign_of_life_needs_a_pattern_and_the_question_is_asked(moto, proxy, writer):
    ci, other = (leftovers.add_classic(Network(moto, name)) for name in ("ci-7", "staging"))
    report = scan(writer, *REPAIR_ALL, expect=3)
    assert states(report) == [("ci-7", "noSignOfLife"), ("staging", "noSignOfLife")]
    assert "does not fit --match" in row_of(report, "ci-7")["notSwept"]
    asking = [tools.cloudhold(), "scan", "--repair", "--older-than=0s", "--match=ci-*"]
    refused = run(asking, writer, stdin="n\n", expect=1)
    assert "Delete 2 cloud resources of 1 cluster?" in refused.stderr and all(
        it in refused.stdout for it in ci
    )
    assert proxy.writes() == []
    assert scan(writer, *REPAIR_ALL, "--match=ci-*", expect=3)["sweeps"][0]["deleted"] == 2
    assert everything(moto) == other


def test_the_next_command_clears_a_target_group_that_outlasted_its_vpc(moto, proxy, reader):
    ireland = moto.in_region("eu-west-1")
    network = Network(ireland, "a-cluster-with-a-name-that-makes-its-command-wrap")
    leftovers.add_target_group(network)
    network.delete_routing()
    for subnet in network.subnets:
        ireland.ec2.delete_subnet(SubnetId=subnet)
    ireland.ec2.delete_vpc(VpcId=network.vpc)
    text = scan_text(reader, "--region=eu-west-1", expect=3)
    command = re.search(r"next: ((?:.*\\\n)+.*)", text)[1].replace(
        "cloudhold", shlex.quote(str(tools.cloudhold()))
    )
    run(["sh", "-c", f"{command} --yes --settle=1s"], proxy.environment(CURRENT_REPAIR))
    assert ireland.resources() == set()


def test_a_denied_region_hides_no_other(moto, proxy, reader):
    dead(moto, "old")
    report = scan(reader, "--all-regions", expect=4)
    assert states(report) == [("old", "dead")] and set(report["read"]) == set(REGIONS)
    assert "eu-north-1" in {failure["area"] for failure in report["failures"]}
    assert "Could not read eu-north-1" in scan_text(reader, "--region=eu-north-1,us-east-1", expect=4)


@pytest.mark.parametrize("action", ["ListClusters", "DescribeAutoScalingGroups", "DescribeInstances"])
def test_a_denied_sign_of_life_sweeps_nothing(moto, proxy, writer, action):
    dead(moto, "old")
    proxy.faults = [Fault(action, error(403, "AccessDenied"))]
    report = scan(writer, *REPAIR_ALL, "--match=*", expect=4)
    assert states(report) in ([], [("old", "unknown")]) and action in str(report) and proxy.writes() == []


def test_the_released_policy_lists_and_names_the_missing_right(moto, proxy, reader):
    dead(moto, "old")
    row = row_of(scan(reader | proxy.environment(READ_ONLY), expect=4), "old")
    assert (row["state"], row["monthlyCost"]) == ("unknown", CLASSIC) and row["next"] is None


def test_names_that_may_be_a_living_clusters(moto, proxy, writer, tmp_path):
    cluster = AwsCluster(Network(moto, "prod"), None, tmp_path)
    leftovers.add_nlb(cluster.network.named("porp"))
    leftovers.add_nlb(Network(moto, "prod"))
    report = scan(writer, *REPAIR_ALL, "--match=*", expect=4)
    assert states(report) == [("porp", "unknown"), ("prod", "unknown")] and proxy.writes() == []


@pytest.mark.parametrize("is_on_eks", [True, False])
def test_a_sweep_by_name_doubts_a_namesake_in_another_vpc_as_a_scan_does(
    moto, proxy, writer, tmp_path, is_on_eks
):
    home, peered = Network(moto, "prod"), Network(moto, "prod")
    life.register_with_eks(home) if is_on_eks else AwsCluster(home, None, tmp_path)
    flags = ["--cluster-name=prod", f"--aws-vpc-id={peered.vpc}", "--repair", "--yes", "--settle=1s"]
    sweep = [tools.cloudhold(), "sweep", *flags]
    run(sweep, writer, expect=0)
    leftovers.add_nlb(peered)
    assert "lives in another VPC" in run(sweep, writer, expect=4).stdout and proxy.writes() == []

    leftovers.add_classic(peered)
    run(sweep, writer, expect=0)
    assert everything(moto) == set()


def test_a_successor_in_the_vpc_may_have_kept_the_dead_clusters_name_for_its_controller(moto, proxy, writer):
    blue = Network(moto, "blue")
    leftovers.mark_as_eksctls(blue)
    leftovers.add_nlb(blue)
    life.add_control_plane_interface(blue.named("green"))
    of_green = assets.add_cluster_security_group(blue.named("green"))
    blue.tag(of_green)
    assert row_of(scan(writer, *REPAIR_ALL, "--match=*", expect=4), "blue")["state"] == "unknown"

    blue.tag(moto.ec2.create_security_group(GroupName="pods", Description="-", VpcId=blue.vpc)["GroupId"])
    row = row_of(scan(writer, *REPAIR_ALL, expect=3), "blue")
    assert (row["state"], proxy.writes()) == ("noSignOfLife", []) and "green" in row["evidence"]


def test_a_dead_namesake_of_a_cluster_with_a_scaling_group(moto, writer):
    living = Network(moto, "ci")
    life.add_empty_scaling_group(living)
    life.add_control_plane_interface(living)
    kept = leftovers.add_classic(living)
    dead(moto, "ci")
    assert states(scan(writer, expect=3)) == [("ci", "dead"), ("ci", "living")]
    scan(writer, *REPAIR_ALL, expect=0)
    assert everything(moto) == kept


def test_disks_machines_and_what_no_cluster_can_be_named_for(moto, writer):
    network, _ = dead(moto, "old")
    machine, group = assets.add_karpenter_machine(network), assets.add_cluster_security_group(network)
    disk, anyones = (assets.add_disk(network, f"pvc-{n}", names_cluster=n == 1) for n in (1, 2))
    hostile = leftovers.add_nlb(
        network, {"elbv2.k8s.aws/cluster": "x; rm -rf ~", "service.k8s.aws/stack": "a/b"}
    )
    ignored = Network(moto, "kept")
    leftovers.add_classic(ignored)
    moto.ec2.create_tags(Resources=[ignored.vpc], Tags=tags({"cloudhold-ignore": ""}))

    report = scan(writer, *REPAIR_ALL, "--match=*", expect=4)
    in_vpc = next(row for row in report["clusters"] if machine in listed(row))
    assert disk in listed(in_vpc)
    assert "--also machines" in in_vpc["notSwept"] and "--also machines,network" in in_vpc["next"]
    assert next(item for item in in_vpc["resources"] if item["id"] == machine)["monthlyCost"] is None
    assert (listed(row_of(report, None)), row_of(report, None)["monthlyCost"]) == ({anyones}, 40)
    assert (row_of(report, "x; rm -rf ~")["next"], row_of(report, "kept")["counts"]) == (None, False)
    moto.elbv2.delete_load_balancer(LoadBalancerArn=hostile)
    scan(writer, *REPAIR_ALL, "--also=machines,network", expect=0)
    assert assets.existing(network) & {machine, group, disk, anyones} == {disk, anyones}


def test_what_appears_after_the_plan_is_not_deleted(moto, proxy, writer):
    network, _ = dead(moto, "old")
    with ThreadPoolExecutor() as pool:
        with proxy.paused(parameter="LoadBalancerName"):
            scanning = pool.submit(scan, writer, *REPAIR_ALL, expect=3)
            eventually(proxy.writes, "the first delete")
            new = leftovers.add_nlb(network)
        assert "has appeared since the plan" in scanning.result()["sweeps"][0]["cause"]
    assert new in everything(moto)


def test_a_log_gets_the_progress_on_stderr_and_a_terminal_on_one_line(reader):
    done = run([tools.cloudhold(), "scan", *IN_ALL], reader)
    assert re.findall(r"Reading aws: (\d) of 3 done", done.stderr) == list("0123")
    assert "Reading aws" not in done.stdout

    shown = shown_on_terminal([tools.cloudhold(), "scan", *IN_ALL], reader)
    *progress, result = shown.split("\r\x1b[K")
    assert progress == ["", *(f"Reading aws: {count} of 3 done." for count in range(4))]
    assert result.splitlines() == done.stdout.splitlines()


def test_wrong_usage(reader):
    assert "one --provider" in run([tools.cloudhold(), "scan"], expect=2).stderr
    assert "use sweep" in run([tools.cloudhold(), "scan", "--aws-vpc-id=vpc-1"], reader, expect=2).stderr
    assert "cannot scan" in scan_text({}, "--provider=baidu", expect=4)
    assert "not a region" in scan_text(reader, "--region=example.com", expect=4)
