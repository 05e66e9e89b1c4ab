"""The leaks of Kubernetes' own service controller, on the real Keystone, Neutron and Octavia."""

import pytest

from lab.control_plane import service_controller
from lab.guard import command, leftovers, record, wait_for_phase, wait_until_gone
from lab.kube import FINALIZER, finalizers, service
from lab.process import eventually
from lab.teardown import ids

pytestmark = [pytest.mark.openstack, pytest.mark.long, pytest.mark.timeout(600)]


@pytest.fixture
def controller(kube, cloud, project, tmp_path):
    project.route()
    project.member.create("neutron", "security-groups", name="nodes")
    process = service_controller(
        kube, "openstack", project.cloud_conf(tmp_path / "cloud.conf"), {}, *cloud.flags
    )
    yield process
    process.stop()


def provision(kube, project):
    web = kube.create("services", service("web"))
    eventually(lambda: kube.get("services", "web")["status"]["loadBalancer"], "the address", 240)
    made = project.resources()
    assert len(made) == 4
    eventually(lambda: ids(record(kube, web).get("resources", [])) == made, "all to be on record")
    return web, made


def test_a_normal_deletion_is_released_with_no_write(kube, project, controller, start_guard):
    start_guard(project.environment(), "--repair", "--grace=5m")
    web, made = provision(kube, project)
    kube.delete("services", "web")
    eventually(lambda: not project.resources(), "the controller", 180)
    wait_until_gone(kube, web)
    assert project.writes_to(made) == []


@pytest.mark.parametrize("accident", ["removed by hand", "finalizers nulled"])
def test_a_leak_is_held_by_a_reader_and_ends_with_repair(
    kube, cloud, project, controller, start_guard, accident
):
    start_guard(reader := project.environment("reader"))
    web, _ = provision(kube, project)
    if accident == "removed by hand":
        project.delete_balancer(project.member.items("octavia", "loadbalancers")[0]["id"])
    else:
        controller.stop()
        assert finalizers(kube.patch("services", "web", {"metadata": {"finalizers": None}})) == [FINALIZER]
    leaked = project.resources()
    kube.delete("services", "web")
    assert {each for _, each in leftovers(wait_for_phase(kube, web, "Leaked"))} == leaked
    assert len(leaked) == (2 if accident == "removed by hand" else 4)

    command(kube, "repair", "svc/web", "--yes", "--timeout=1s", env=reader, expect=3)
    assert project.resources() == leaked
    command(kube, "repair", "svc/web", "--yes", env=project.environment())
    wait_until_gone(kube, web)
    assert project.resources() == set()
