"""cloud-provider-openstack's and the ingress controller's resources, seeded in the real servers."""

import pytest

from lab.guard import command, leftovers, record, wait_for_phase, wait_until_gone
from lab.kube import FINALIZER, finalizers, ingress, service
from lab.openstack.project import name_of
from lab.process import eventually
from lab.scan import REPAIR_ALL, listed, row_of, scan, states
from lab.teardown import Commands, ids

pytestmark = [pytest.mark.openstack, pytest.mark.timeout(600)]

CLASS = "kubernetes.io/ingress.class"


def on_record(kube, item, wanted):
    """As proven, which takes the object's address."""

    def proven():
        return ids([it for it in record(kube, item).get("resources", []) if it["anchored"]])

    eventually(lambda: wanted <= proven(), "all to be on record")


def test_a_kept_or_brought_floating_ip_holds_nothing(kube, cloud, project, start_guard):
    start_guard(project.environment(), "--repair")
    kept = kube.create("services", service("kept", {"loadbalancer.openstack.org/keep-floatingip": "true"}))
    plain, brought = (kube.create("services", service(name)) for name in ("plain", "brought"))
    items = {"kept": kept, "plain": plain, "brought": brought}
    seeded = {
        name: project.seed_service(cloud.name, item, [], is_public=True) for name, item in items.items()
    }
    kube.patch("services", "brought", {"spec": {"loadBalancerIP": seeded["brought"].address}})
    for name, item in items.items():
        cloud.publish(name, seeded[name].address)
        on_record(kube, item, seeded[name].ids)
        kube.delete("services", name)
    for item in items.values():
        wait_until_gone(kube, item)
    assert project.resources() == {seeded[name].floating_ip for name in ("kept", "brought")}
    # With its Footprint gone, nothing shows that the user asked to keep it.
    command(kube, "repair", "--orphans", "--yes", env=project.environment())
    assert len(project.resources()) == 2


def test_a_shared_load_balancer_goes_with_its_last_service(kube, cloud, project, start_guard):
    start_guard(project.environment(), "--repair")
    first, second = (kube.create("services", service(name)) for name in ("first", "second"))
    seeded = project.seed_service(cloud.name, first, [cloud.machine], is_public=True)
    project.join(seeded.balancer, name_of(cloud.name, second), 81, [cloud.machine])
    for name in ("first", "second"):
        cloud.publish(name, seeded.address)
    on_record(kube, first, {seeded.security_group, f"{seeded.balancer}/{name_of(cloud.name, first)}"})
    on_record(kube, second, {f"{seeded.balancer}/{name_of(cloud.name, second)}"})
    kube.delete("services", "first")
    wait_until_gone(kube, first)
    left = project.balancer(seeded.balancer)
    assert (left["tags"], len(left["listeners"]), len(left["pools"])) == ([name_of(cloud.name, second)], 1, 1)
    assert project.resources() == seeded.ids - {seeded.security_group}
    kube.delete("services", "second")
    wait_for_phase(kube, second, "Leaked")
    command(kube, "repair", "svc/second", "--yes", env=project.environment())
    wait_until_gone(kube, second)
    assert project.resources() == set()


def test_teardown_empties_a_shared_load_balancer_and_leaves_the_users_own(kube, cloud, project, tmp_path):
    first, second, third = (kube.create("services", service(name)) for name in ("first", "second", "third"))
    shared, users = (
        project.seed_service(cloud.name, first, [], is_public=True),
        project.add_balancer("edge", []),
    )
    project.join(shared.balancer, name_of(cloud.name, second), 81, [cloud.machine])
    project.join(users.balancer, name_of(cloud.name, third), 80, [cloud.machine])
    for name, seeded in [("first", shared), ("second", shared), ("third", users)]:
        cloud.publish(name, seeded.address)
    Commands(kube, tmp_path, project.environment(), *cloud.flags).teardown("--repair", expect=0)
    left = project.balancer(users.balancer)
    assert (project.resources(), left["listeners"], left["pools"], any(left["tags"])) == (
        users.ids,
        [],
        [],
        False,
    )


def test_a_second_cluster_of_the_same_name_loses_nothing(kube, cloud, project, start_guard):
    start_guard(project.environment(), "--repair")
    web = kube.create("services", service("web"))
    twin = project.seed_service(
        cloud.name, cloud.never_created("web"), [project.add_machine()], is_public=True
    )
    own = project.seed_service(cloud.name, web, [cloud.machine])
    cloud.publish("web", own.address)
    on_record(kube, web, own.ids)
    kube.delete("services", "web")
    wait_until_gone(kube, web)
    assert project.resources() == twin.ids


def test_pending_delete_and_error_are_present(kube, cloud, project, start_guard):
    start_guard(project.environment("reader"))
    web = kube.create("services", service("web"))
    balancer = project.add_balancer(name_of(cloud.name, web), [])
    cloud.publish("web", balancer.address)
    on_record(kube, web, balancer.ids)
    hold, failure = project.switch("hold", balancer.balancer), project.switch("fail", balancer.balancer)
    project.member.call("DELETE", "octavia", f"loadbalancers/{balancer.balancer}")
    kube.delete("services", "web")
    assert ("load-balancer", balancer.balancer) in leftovers(wait_for_phase(kube, web, "Leaked"))
    assert project.balancer(balancer.balancer)["provisioning_status"] == "PENDING_DELETE"
    hold.unlink()
    eventually(lambda: project.balancer(balancer.balancer)["provisioning_status"] == "ERROR", "the failure")
    assert balancer.balancer in command(kube, "audit", env=project.environment(), expect=3).stdout
    assert FINALIZER in finalizers(kube.get("services", "web"))
    failure.unlink()
    command(kube, "repair", "svc/web", "--yes", env=project.environment())
    wait_until_gone(kube, web)


def test_an_ingress_is_withdrawn_so_that_its_controller_cleans_up(kube, cloud, project, start_guard):
    start_guard(project.environment(), "--grace=5m")
    item = kube.create("ingresses", ingress("shop", {CLASS: "openstack"}))
    seeded = project.add_balancer(name_of(cloud.name, item), [])
    project.add_floating_ip(
        seeded,
        f"Floating IP for Kubernetes ingress shop in namespace {kube.namespace} from cluster {cloud.name}",
    )
    kube.patch(
        "ingresses", "shop/status", {"status": {"loadBalancer": {"ingress": [{"ip": seeded.address}]}}}
    )
    on_record(kube, item, seeded.ids)
    kube.delete("ingresses", "shop")
    eventually(
        lambda: kube.get("ingresses", "shop")["metadata"]["annotations"][CLASS] != "openstack",
        "the withdrawal",
    )
    project.delete_balancer(seeded.balancer)
    eventually(lambda: leftovers(record(kube, item)) == {("floating-ip", seeded.floating_ip)}, "the hold")
    command(kube, "repair", "ingress/shop", "--yes", env=project.environment())
    wait_until_gone(kube, item)
    assert project.resources() == set()


def test_scan_clears_a_dead_cluster_beside_a_living_one(cloud, project):
    old = project.seed_service("old", cloud.never_created("web"), [], is_public=True)
    living = project.add_balancer(name_of("old_1", cloud.never_created("web")), [cloud.machine])
    project.switch("short-pages")
    report = scan(project.environment("reader"), expect=3)
    assert states(report) == [("old", "noSignOfLife"), ("old_1", "living")]
    assert listed(row_of(report, "old")) == old.ids - {old.port} and row_of(report, "old")["ageSeconds"] < 600
    (project.servers.folder / f"short-pages-{project.id}").unlink()
    scan(project.environment(), *REPAIR_ALL, "--match=*", expect=0)
    assert project.resources() == living.ids | {old.floating_ip}
