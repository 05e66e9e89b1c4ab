"""`scan` on our simulators of Google Cloud and Azure."""

import hashlib
import json
import shlex
import uuid

import pytest

from lab import tools
from lab.conformance.providers import open_cloud
from lab.process import run
from lab.scan import REPAIR_ALL, listed, row_of, scan, states
from simulators import azure
from simulators.azure.ids import resource_id
from simulators.gcp import Cluster

ZONE, ELSEWHERE = "us-central1-a", "europe-west1-b"


@pytest.fixture
def cloud(request, kube):
    with open_cloud(request.param, kube, request.getfixturevalue) as cloud:
        cloud.use_current_policies()
        yield cloud


def follow_advice(row, env):
    run([tools.cloudhold(), *shlex.split(row["next"])[1:], "--yes", "--settle=1s"], env)


def add_gcp_cluster(compute, name, zone=ZONE, on_gke=True, has_machine=False, is_registered=False):
    """Returns the paths of its load balancer's resources."""
    entry = compute.gke.add(name, zone) if on_gke else None
    cluster, identifier = Cluster(compute, name, (zone,), gke=entry), uuid.uuid4().hex[:16]
    before, service, region = set(compute.paths()), f"a{uuid.uuid4().hex[:31]}", f"regions/{cluster.region}"
    described = {"description": json.dumps({"kubernetes.io/service-name": "shop/web"})}
    for firewall in (f"k8s-{identifier}-node-http-hc", f"k8s-fw-{service}"):
        compute.add(f"global/firewalls/{firewall}", {"targetTags": [cluster.node_tag]})
    members = {"healthChecks": [compute.add(f"global/httpHealthChecks/k8s-{identifier}-node")]}
    pool = compute.add(f"{region}/targetPools/{service}", described | members)
    compute.add(f"{region}/forwardingRules/{service}", described | {"target": pool})
    made = set(compute.paths()) - before
    if not has_machine:
        compute.remove(cluster.instance(zone))
    if entry and not is_registered:
        compute.gke.remove(entry)
    return made


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("cloud", ["gcp"], indirect=True)
def test_google_cloud(cloud):
    compute, env = cloud.compute, cloud.environment() | {"GOOGLE_CLOUD_PROJECT": cloud.compute.project}
    first, second, longer = (add_gcp_cluster(compute, *it) for it in [["ci"], ["ci", ELSEWHERE], ["ci-2"]])
    own = add_gcp_cluster(compute, "own", on_gke=False)
    add_gcp_cluster(compute, "ci", is_registered=True)
    add_gcp_cluster(compute, "running", on_gke=False, has_machine=True)
    add_gcp_cluster(compute, "stopped", on_gke=False, has_machine=True)
    compute.update(Cluster(compute, "stopped").instance(ZONE), {"status": "TERMINATED"})
    add_gcp_cluster(compute, "idle", on_gke=False)
    # As kops names a group: the zone's letter, the role and the cluster.
    compute.add(f"zones/{ZONE}/instanceGroups/a-nodes-gke-idle")
    cloud.add_users_own(cloud.never_created("web"))
    anyones = compute.add(f"regions/us-central1/addresses/a{uuid.uuid4().hex[:31]}")
    before = cloud.resources()

    report = scan(env, expect=3)
    assert states(report) == [
        ("", "unknown"),
        *[("ci", "dead")] * 2,
        ("ci", "living"),
        ("ci-2", "dead"),
        ("gke-idle", "living"),
        ("gke-own", "noSignOfLife"),
        ("gke-running", "living"),
        ("gke-stopped", "living"),
    ]
    for made in (first, second, longer, own):
        assert made in list(map(listed, report["clusters"]))
    assert anyones.endswith(*listed(row_of(report, None))) and report["monthlyCost"] == 5 * 7.3
    assert states(scan(env, "--region=europe-west1", expect=3)) == [("ci", "dead")]
    assert scan(env, "--region=us-central", expect=4)["failures"]
    assert scan(env, "--repair", "--yes", expect=3)["sweeps"] == []

    follow_advice(row_of(report, "ci-2"), env)
    assert cloud.resources() == before - longer
    scan(env, *REPAIR_ALL, "--match=*-own", expect=0)
    assert cloud.resources() == before - first - second - longer - own


@pytest.mark.parametrize("cloud", ["gcp"], indirect=True)
def test_google_cloud_without_evidence(cloud):
    compute, env = cloud.compute, cloud.environment() | {"GOOGLE_CLOUD_PROJECT": cloud.compute.project}
    add_gcp_cluster(compute, "old")
    compute.add_project("service-project", compute.project)
    compute.add("global/firewalls/k8s-fw-l7--0123456789abcdef", {"targetTags": ["gke-theirs-0a1b2c3d-node"]})
    compute.add("global/httpHealthChecks/k8s-fedcba9876543210-node")
    assert states(scan(env, expect=4)) == [
        ("fedcba9876543210", "unknown"),
        ("old", "dead"),
        ("theirs", "unknown"),
    ]
    compute.gke.missing_zones.append("asia-east1-a")
    before = cloud.resources()
    assert {state for _, state in states(scan(env, *REPAIR_ALL, "--match=*", expect=4))} == {"unknown"}
    assert cloud.resources() == before


@pytest.mark.parametrize("cloud", ["gcp"], indirect=True)
def test_a_service_project_lists_the_hosts_firewalls_that_may_be_its_dead_clusters(cloud):
    cloud.compute.add_project("service-project", cloud.compute.project)
    name = "k8s-0123456789abcdef-node-http-hc"
    cloud.compute.add(f"global/firewalls/{name}", {"targetTags": ["gke-old-0a1b2c3d-node"]})
    row = row_of(scan(cloud.environment(), "--gcp-project=service-project", expect=0), None)
    assert any(each.endswith(name) for each in listed(row))


@pytest.mark.parametrize("cloud", ["gcp"], indirect=True)
def test_a_sweep_by_name_leaves_firewalls_that_may_be_another_projects(cloud):
    compute, before = cloud.compute, cloud.resources()
    for project in ("theirs", "neighbour"):
        compute.add_project(f"{project}-project", compute.project)
    compute.add("global/firewalls/k8s-fw-l7--0123456789abcdef", {"targetTags": ["gke-theirs-0a1b2c3d-node"]})
    sweep = [tools.cloudhold(), "sweep", "--cluster-name=theirs", "--gcp-region=us-central1"]
    sweep += ["--gcp-cluster-uid=0123456789abcdef", "--repair", "--yes", "--settle=1s"]
    for project in (compute.project, "neighbour-project"):
        said = run([*sweep, f"--gcp-project={project}"], cloud.environment(), expect=4).stdout
        assert "may live in another project" in said and cloud.resources() > before

    compute.add("global/httpHealthChecks/k8s-0123456789abcdef-node")
    run([*sweep, f"--gcp-project={compute.project}"], cloud.environment())
    assert cloud.resources() == before


@pytest.mark.parametrize("cloud", ["gcp"], indirect=True)
def test_google_cloud_with_only_the_uid_of_kube_system(cloud):
    compute, uid, before = cloud.compute, str(uuid.uuid4()), cloud.resources()
    start = "k8s2-" + "".join(
        "0123456789abcdefghijklmnopqrstuvwxyz"[byte % 36]
        for byte in hashlib.sha256(uid.encode()).digest()[:8]
    )
    compute.add(f"global/firewalls/{start}-l4-shared-hc-fw", {"targetTags": ["gke-new-0a1b2c3d-node"]})
    described = {"description": json.dumps({"cluster-uid": uid, "namespace": "shop", "service-name": "web"})}
    compute.add(f"zones/{ZONE}/networkEndpointGroups/{start}-shop-web-abcdefgh", described)
    row = row_of(scan(cloud.environment(), f"--gcp-project={compute.project}", expect=3), "new")
    assert (row["state"], len(row["resources"])) == ("dead", 2)
    follow_advice(row, cloud.environment())
    assert cloud.resources() == before


def add_azure_cluster(simulator, group, name="kubernetes", aks=""):
    """Returns the cluster, and the ids of its Service's resources."""
    simulator.add_group(
        group, tags={"aks-managed-cluster-name": aks, "aks-managed-cluster-rg": "clusters"} if aks else {}
    )
    cluster, stem = azure.AzureCluster(simulator, name, group), f"a{uuid.uuid4().hex[:31]}"
    tags = {"k8s-azure-service": "shop/web", "k8s-azure-cluster-name": name}
    address = azure.add_public_ip(simulator, f"{name}-{stem}", group, tags=tags)
    outbound = azure.add_public_ip(simulator, "outbound", group)
    azure.add_frontend(simulator, cluster.load_balancer, "outbound", public_ip=outbound["id"])
    frontend = azure.add_frontend(simulator, cluster.load_balancer, stem, public_ip=address["id"])
    rule = azure.add_security_rule(
        simulator, cluster.security_group, f"{stem}-TCP-80-Internet", [address["properties"]["ipAddress"]]
    )
    return cluster, {each["id"].lower() for each in (address, frontend, rule)}


@pytest.mark.parametrize("cloud", ["azure"], indirect=True)
def test_azure(cloud):
    simulator, env = cloud.simulator, cloud.environment()
    simulator.add_group("clusters")
    places = [
        ("mc-old", "kubernetes", "old"),
        ("ci-1",),
        ("ci-10",),
        ("mc-stopped", "kubernetes", "stopped"),
        ("idle",),
    ]
    clusters, made = zip(*(add_azure_cluster(simulator, *place) for place in places), strict=True)
    for cluster in clusters:
        cluster.destroy_machines()
    simulator.put(
        resource_id("managedClusters", "stopped", "clusters"),
        {"properties": {"nodeResourceGroup": "mc-stopped"}},
    )
    pool = azure.add_ip_pool(simulator, clusters[4].load_balancer, "kubernetes", clusters[4].network, [])
    azure.add_scale_set(simulator, "workers", pool["id"], capacity=0)
    add_azure_cluster(simulator, "running")
    cloud.add_users_own(cloud.never_created("web"))
    before = cloud.resources()

    report = scan(env, expect=3)
    assert states(report) == [
        ("ci-1", "noSignOfLife"),
        ("ci-10", "noSignOfLife"),
        ("idle", "living"),
        ("old", "dead"),
        ("running", "living"),
        ("stopped", "living"),
    ]
    assert [listed(row_of(report, name)) for name in ("old", "ci-1", "ci-10")] == list(made[:3])
    assert report["monthlyCost"] == 10.95 and scan(env, "--region=east-us", expect=4)["failures"]
    assert "--older-than 0s" in row_of(scan(env, "--repair", "--yes", expect=3), "old")["notSwept"]
    scan(env, *REPAIR_ALL, "--match=ci-1", expect=3)
    assert cloud.resources() == before - made[0] - made[1]
    follow_advice(row_of(report, "ci-10"), env)
    assert cloud.resources() == before - made[0] - made[1] - made[2]


def add_lone_azure_balancer(cloud, name, addresses):
    """Its group has no machines, and its pool is named after the cluster ci-1. Returns its frontends."""
    simulator, balancer = cloud.simulator, resource_id("loadBalancers", name, "lone")
    simulator.add_group("lone")
    public = azure.add_public_ip(simulator, "outbound", "lone")
    azure.add_frontend(simulator, balancer, "outbound", public_ip=public["id"])
    frontend = azure.add_frontend(simulator, balancer, "a" * 32, subnet=cloud.cluster.subnet)
    azure.add_ip_pool(simulator, balancer, "ci-1", cloud.cluster.network, addresses)
    return {frontend["id"].lower()}


@pytest.mark.parametrize("cloud", ["azure-assets"], indirect=True)
def test_an_azure_pool_of_addresses_may_serve_machines_in_another_group(cloud):
    add_lone_azure_balancer(cloud, "ci-1", cloud.cluster.node_addresses())
    before = cloud.resources()
    report = scan(cloud.environment(), *REPAIR_ALL, "--match=*", expect=4)
    assert (states(report), cloud.resources()) == ([("ci-1", "unknown")], before)


@pytest.mark.parametrize("cloud", ["azure-assets"], indirect=True)
def test_an_azure_cluster_is_named_by_its_pool_and_not_by_its_load_balancer(cloud):
    frontends, before = add_lone_azure_balancer(cloud, "edge", []), cloud.resources()
    follow_advice(row_of(scan(cloud.environment(), expect=3), "ci-1"), cloud.environment())
    assert frontends <= before and cloud.resources() == before - frontends
