"""`repair` and `why` for the orphans of a living cluster, on every cloud."""

import json
import shlex

import pytest

from lab.conformance.providers import FURTHER_KINDS, PROVIDERS
from lab.guard import command

ROWS = PROVIDERS | FURTHER_KINDS
CHECKS_UNMET = False


@pytest.fixture
def cloudhold(cloud, kube):
    def run(*arguments, expect=0):
        flags = [*cloud.flags, *(["--yes"] if arguments[0] == "repair" else [])]
        return command(kube, *arguments, *flags, env=cloud.environment(), expect=expect)

    return run


def test_an_orphan_with_a_healthy_backend_goes_only_when_it_is_named(cloud, cloudhold):
    cloud.provision("web")
    first, second = (cloud.seed(cloud.never_created(name)) for name in ("old", "older"))
    cloud.add_namesake(cloud.never_created("old"))
    cloud.add_users_own(cloud.never_created("old"))
    before, kind = cloud.resources(), cloud.resource

    assert "may be serving" in cloudhold("repair", "--orphans", expect=3).stdout
    assert cloud.resources() == before
    advice = json.loads(cloudhold("audit", "-o", "json", expect=3).stdout)["next"]
    assert len(advice) == 2
    (explained,) = json.loads(cloudhold("why", f"{kind}/old", "-o", "json", expect=3).stdout)["objects"]
    assert first.resources <= {item["id"] for item in explained["remaining"]}
    cloudhold("repair", f"{kind}/old")
    assert cloud.resources() == before - first.resources
    assert "no orphan of it either" in cloudhold("repair", f"{kind}/old", expect=1).stderr
    for each in advice:
        cloudhold(*shlex.split(each)[1:])
    assert cloud.resources() == before - first.resources - second.resources


def test_a_name_does_not_delete_what_a_living_object_publishes(cloud, kube, cloudhold):
    hosts = cloud.seed(cloud.never_created("web-x-virtual"))
    kube.create(cloud.resource, cloud.service("web"))
    cloud.publish("web", hosts.address)
    before = cloud.resources()
    assert (
        "virtual cluster"
        in cloudhold("repair", "--orphans", f"{cloud.resource}/web-x-virtual", expect=4).stdout
    )
    assert cloud.resources() == before
