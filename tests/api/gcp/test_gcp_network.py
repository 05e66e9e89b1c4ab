"""What is listed as standing in the way of deleting a network on Google Cloud."""

import uuid

import pytest

from lab.conformance.gcp import path_of
from lab.conformance.providers import open_cloud
from lab.teardown import Commands, asset_states


@pytest.fixture
def cloud(request, kube):
    with open_cloud("gcp-assets", kube, request.getfixturevalue) as cloud:
        cloud.use_current_policies()
        yield cloud


def test_what_names_only_a_subnet_is_listed(cloud, kube, tmp_path):
    compute, subnet = cloud.compute, cloud.lab.cluster.subnetwork
    made = [
        compute.add("regions/us-central1/addresses/mine", {"addressType": "INTERNAL", "subnetwork": subnet}),
        compute.add("regions/us-central1/serviceAttachments/published", {"natSubnets": [subnet]}),
    ]
    states = asset_states(Commands(kube, tmp_path, cloud.environment(), *cloud.flags).audit(expect=0))
    assert [states.get(path_of(each)) for each in made] == ["others"] * 2


def test_a_route_whose_name_does_not_tell_its_cluster_is_not_called_someone_elses(cloud, kube, tmp_path):
    def add_route(start):
        body = {"network": cloud.lab.cluster.network, "description": "k8s-node-route"}
        body["nextHopInstance"] = "zones/us-central1-a/instances/gone"
        return path_of(cloud.compute.add(f"global/routes/{start}-{uuid.uuid4()}", body))

    anyones, theirs = add_route("kubernetes"), add_route("staging")
    commands = Commands(kube, tmp_path, cloud.environment(), *cloud.flags)
    states = asset_states(commands.audit("--also=network", expect=4))
    assert (states[anyones], states[theirs]) == ("unattributed", "others")
