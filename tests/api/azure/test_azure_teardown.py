"""Pools that list addresses, and an address that two Services shared. All are seeded."""

import pytest

from lab.kube import service
from lab.teardown import Commands, ids
from simulators.azure import add_frontend, add_public_ip


def add_balancer(cloud, cluster, name, members):
    balancer = cluster.load_balancer.replace("/kubernetes", f"/{name}")
    frontends = {add_frontend(cloud, balancer, "a" * 32, subnet=cluster.subnet)["id"].lower()}
    addresses = [{"name": each, "properties": {"ipAddress": each}} for each in members]
    with cloud.edit(balancer) as resource:
        pool = {"name": name, "properties": {"loadBalancerBackendAddresses": addresses}}
        resource["properties"]["backendAddressPools"] = [pool]
    return frontends


@pytest.fixture
def commands(kube, sign_in, tmp_path):
    return Commands(kube, tmp_path, sign_in("writer"))


@pytest.mark.parametrize(
    ("name", "strangers", "listed_as"),
    [
        ("kubernetes", [], "orphans"),
        ("kubernetes", ["10.240.9.9"], "unattributed"),
        ("other", [], "unattributed"),
    ],
)
def test_an_address_proves_a_cluster_only_together_with_its_name(
    cloud, cluster, commands, name, strangers, listed_as
):
    address = cluster.nodes[0]["status"]["addresses"][0]["address"]
    frontends = add_balancer(cloud, cluster, name, [address, *strangers])
    assert ids(commands.audit(expect=3 if listed_as == "orphans" else 0)[listed_as]) == frontends


def test_sweep_refuses_a_successor_whose_pool_lists_addresses(kube, cloud, cluster, commands):
    # The receipt's only Node is a machine that no longer exists.
    kube.delete("nodes")
    former = cluster.nodes[0]["spec"]["providerID"] + "-former"
    kube.create("nodes", {"metadata": {"name": "former"}, "spec": {"providerID": former}})
    commands.audit(f"--receipt={commands.receipt}", expect=0)
    add_balancer(cloud, cluster, "kubernetes", ["10.240.0.4"])
    assert "signs of life" in commands.sweep(f"--receipt={commands.receipt}", "--repair", expect=1)["said"]


def test_an_address_that_passed_to_a_second_service_goes_with_that_one(kube, cloud, cluster, commands):
    first, _ = (kube.create("services", service(name)) for name in ("first", "second"))
    stem = "a" + first["metadata"]["uid"].replace("-", "")[:31]
    tags = {"k8s-azure-service": f"{kube.namespace}/second", "k8s-azure-cluster-name": "kubernetes"}
    add_public_ip(cloud, f"kubernetes-{stem}", tags=tags)
    commands.teardown("--repair", expect=0)
    assert cloud.resources("publicIPAddresses") == []
