"""The scenarios that every cloud provider must pass. docs/evidence.md has the rules behind them."""

import itertools

import pytest

from lab.conformance.providers import FURTHER_KINDS, PROVIDERS
from lab.control_plane import wipe_objects
from lab.guard import command, leftovers, record, wait_for_phase, wait_until_gone, wait_until_recorded
from lab.kube import FINALIZER, finalizers
from lab.process import eventually
from lab.teardown import Commands, ids

ROWS = PROVIDERS | FURTHER_KINDS


@pytest.fixture
def commands(cloud, kube, tmp_path):
    """Made anew for each use, since a scenario may change the credentials."""
    return lambda: Commands(kube, tmp_path, cloud.environment(), *cloud.flags)


@pytest.fixture
def sweep(cloud, kube, tmp_path):
    return lambda *flags, expect: Commands(kube, tmp_path, cloud.environment(), *cloud.sweep_flags()).sweep(
        "--repair", *flags, expect=expect
    )


@pytest.fixture
def start_guard(cloud, new_guard):
    return lambda *flags: new_guard(cloud.environment(), *cloud.flags, "--grace=1s", *flags).start()


def guarded(cloud, name):
    item, balancer = cloud.provision(name)

    def is_on_record():
        seen = record(cloud.kube, item).get("resources", [])
        return balancer.resources <= ids(seen) and balancer.front in ids(
            [it for it in seen if it["anchored"]]
        )

    eventually(is_on_record, "all to be on record")
    return item, balancer


def test_a_namesake_cluster_and_the_users_own_resources(cloud, kube, start_guard):
    start_guard("--repair")
    web, balancer = guarded(cloud, "web")
    cloud.add_namesake(web)
    cloud.add_users_own(web)
    others = cloud.resources() - balancer.resources
    kube.delete(cloud.resource, "web")
    wait_until_gone(kube, web)
    assert cloud.resources() == others


def test_a_living_service_publishes_the_address(cloud, kube, start_guard):
    start_guard("--repair")
    web, balancer = guarded(cloud, "web")
    kube.create(cloud.resource, cloud.service("second"))
    cloud.publish("second", balancer.address)
    kube.delete(cloud.resource, "web")
    wait_until_gone(kube, web)
    assert balancer.front in cloud.resources()


def test_it_sends_traffic_to_a_stranger(cloud, commands):
    _, balancer = cloud.provision("web")
    cloud.serve_stranger(balancer)
    remaining = commands().teardown("--repair", expect=3)["remaining"]
    assert "sends traffic to" in next(item for item in remaining if item["id"] == balancer.front)["blockedBy"]
    assert balancer.front in cloud.resources()


def test_a_virtual_cluster_shows_its_hosts_nodes(cloud, kube, commands):
    hosts = cloud.seed(cloud.never_created("web-x-team-x-virtual"))
    kube.create(cloud.resource, cloud.service("web"))
    cloud.publish("web", hosts.address)
    before = cloud.resources()
    assert "virtual cluster" in commands().teardown("--repair", expect=4)["cause"]
    assert cloud.resources() == before
    assert "deletionTimestamp" not in kube.get(cloud.resource, "web")["metadata"]


def test_an_orphan_that_nothing_knew_still_serves(cloud, commands):
    orphan = cloud.seed(cloud.never_created("hosts"))
    assert orphan.resources <= ids(commands().teardown("--repair", expect=3)["remaining"])
    assert orphan.resources <= cloud.resources()


def test_an_orphan_that_serves_has_only_a_namesake(cloud, kube, commands):
    orphan = cloud.seed(cloud.never_created("web"))
    kube.create(cloud.resource, cloud.idle_object("web"))
    commands().teardown("--repair", expect=3)
    assert orphan.resources <= cloud.resources()


def test_ignore_tag_on_every_kind(cloud, kube, start_guard):
    start_guard("--repair")
    for index in itertools.count():
        item, balancer = guarded(cloud, f"web-{index}")
        resource, tag = list(balancer.taggers.items())[index]
        tag()
        kube.delete(cloud.resource, f"web-{index}")
        wait_until_gone(kube, item)
        assert resource in cloud.resources()
        if index + 1 == len(balancer.taggers):
            break


def test_ignore_tag_on_the_container(cloud, commands):
    _, balancer = cloud.provision("web")
    cloud.ignore_container()
    assert balancer.resources <= ids(commands().teardown("--repair", expect=0)["kept"])
    assert balancer.resources <= cloud.resources()


def test_deletion_protection(cloud, commands):
    _, balancer = cloud.provision("web")
    cloud.protect(balancer)
    remaining = commands().teardown("--repair", expect=3)["remaining"]
    assert (
        "deletion protection" in next(item for item in remaining if item["id"] == balancer.front)["blockedBy"]
    )
    assert balancer.front in cloud.resources()


def test_an_address_that_no_listing_shows(cloud, kube, start_guard):
    guard = start_guard()
    web = kube.create(cloud.resource, cloud.service("web"))
    cloud.publish("web", cloud.address_elsewhere)
    eventually(lambda: guard.metrics().get("cloudhold_never_seen_objects") == 1, "the alert's gauge")
    for arguments in (["doctor"], ["status"]):
        done = command(kube, *arguments, expect=None)
        assert done.returncode != 0 and "no listing has shown its address" in done.stdout, done.stdout
    kube.delete(cloud.resource, "web")
    eventually(lambda: "drainingSince" in record(kube, web), "the hold")
    assert "another account or network" in command(kube, "why", f"{cloud.resource}/web", expect=4).stdout
    assert wait_for_phase(kube, web, "Unknown") and FINALIZER in finalizers(kube.get(cloud.resource, "web"))


def test_the_controller_has_another_name_for_the_cluster(cloud, kube, commands):
    """The resources are either deleted or reported."""
    balancer = cloud.seed_under_another_name(kube.create(cloud.resource, cloud.service("web")))
    cloud.publish("web", balancer.address)
    arguments = [*commands().teardown_arguments(), *cloud.flags, "--repair", "--yes", "--grace=2s"]
    done = command(kube, *arguments, env=cloud.environment(), expect=None)
    assert done.returncode == (3 if balancer.resources & cloud.resources() else 0), done.stderr + done.stdout


def test_the_nodes_are_gone(cloud, kube, start_guard):
    start_guard()
    web, balancer = guarded(cloud, "web")
    kube.delete("nodes")
    kube.delete(cloud.resource, "web")
    assert {each for _, each in leftovers(wait_for_phase(kube, web, "Leaked"))} == balancer.resources


def test_half_a_listing(cloud, kube, start_guard):
    start_guard()
    first, _ = cloud.provision("first")
    cloud.add_users_own(first)
    web, _ = cloud.provision("web")
    wait_until_recorded(kube, web)
    cloud.break_listing()
    kube.delete(cloud.resource, "web")
    assert wait_for_phase(kube, web, "Unknown")["readRetry"]["cause"]


def test_the_wrong_account(cloud, kube, tmp_path):
    cloud.provision("web")
    variables, flags = cloud.enter_wrong_account()
    Commands(kube, tmp_path, cloud.environment() | variables, *cloud.flags, *flags).teardown(
        "--repair", expect=4
    )
    assert "deletionTimestamp" not in kube.get(cloud.resource, "web")["metadata"]


def check_that_it_is_swept_only_once_dead(cloud, sweep, show_life):
    _, balancer = cloud.provision("web")
    cloud.destroy_machines()
    end_life = show_life()
    assert "signs of life" in sweep(expect=1)["said"]
    assert balancer.resources <= cloud.resources()
    end_life()
    swept = sweep(expect=0)
    assert not balancer.resources & cloud.resources()
    return swept


def test_no_machines_under_the_released_policy(cloud, sweep):
    assert "registry" in str(
        check_that_it_is_swept_only_once_dead(cloud, sweep, cloud.leave_traces)["notLookedAt"]
    )


def test_no_machines_and_only_the_registry_knows(cloud, sweep):
    cloud.use_current_policies()
    assert not check_that_it_is_swept_only_once_dead(cloud, sweep, cloud.register).get("notLookedAt")


def test_no_machines_and_it_is_the_current_context(cloud, kube):
    _, balancer = cloud.provision("web")
    cloud.destroy_machines()
    arguments = ["sweep", *cloud.sweep_flags(), "--repair", "--yes", "--settle=1s"]
    assert "its API server answers" in command(kube, *arguments, env=cloud.environment(), expect=1).stderr
    assert balancer.resources <= cloud.resources()
    wipe_objects(kube)
    command(kube, *arguments, env=cloud.environment())
    assert not balancer.resources & cloud.resources()


def test_one_throttled_call_ends_no_command(cloud, commands):
    cloud.provision("web")
    count_refusals = cloud.throttle_once()
    assert commands().teardown(expect=3)["remaining"]
    assert count_refusals() == 1
