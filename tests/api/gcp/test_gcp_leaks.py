"""The ways in which Google's controllers leak, each without cloudhold and then with it."""

import pytest

from lab.gcp import CLASS, INTERNAL, LONG_NAME, collections, provision_ingress
from lab.guard import command, leftovers, provision, record, wait_for_phase, wait_until_gone
from lab.kube import FINALIZER, finalizers, service
from lab.process import eventually
from simulators.gcp import INGRESS_CONTROLLER, READ_ONLY, READ_WRITE

both_ways = pytest.mark.parametrize("guarded", [False, True], ids=["without", "with"])


@pytest.fixture(autouse=True)
def guard(guarded, kube, gcp_guard):
    return gcp_guard() if guarded else kube.delete("mutatingwebhookconfigurations", "cloudhold")


def held_by(kube, item):
    return {path for _, path in leftovers(record(kube, item))}


def wait_until_held_by(kube, item, paths):
    eventually(lambda: held_by(kube, item) == paths, "the leftovers to be named")
    wait_for_phase(kube, item, "Leaked")


def repair(kube, gcp, target):
    """Returns the collections in the order of deletion. The simulator would refuse a wrong one."""
    assert gcp.compute.writes(READ_ONLY) == []
    command(kube, "repair", target, "-n", kube.namespace, "--yes", env=gcp.environment(READ_WRITE))
    writes = gcp.compute.writes(READ_WRITE)
    assert {write.status for write in writes} == {200}
    return [write.path.split("/")[-2] for write in writes]


@both_ways
def test_an_ingress_is_deleted_while_its_controller_is_down(kube, gcp, guarded):
    controller = gcp.ingress_controller(use_finalizers=False).start()
    provision_ingress(kube, "other")
    before = gcp.paths()
    web = provision_ingress(kube, LONG_NAME, tls=True)
    chain = {path for path in gcp.paths() - before if "/networkEndpointGroups/" not in path}
    assert len(chain) == 9
    assert all(gcp.cluster.uid[:5] not in path for path in chain if "/urlMaps/" in path)
    if guarded:
        eventually(lambda: chain <= {seen["id"] for seen in record(kube, web).get("resources", [])})
    controller.stop()
    kube.delete("ingresses", LONG_NAME)
    if guarded:
        wait_until_held_by(kube, web, chain)
    gcp.compute.clear_requests()
    controller.start()

    refused = eventually(lambda: [w for w in gcp.compute.writes(INGRESS_CONTROLLER) if w.status == 400])
    assert any("/backendServices/" in write.path and write.path in chain for write in refused)
    assert chain <= gcp.paths()
    if not guarded:
        assert not kube.find("ingresses", LONG_NAME)
        return

    why = command(kube, "why", f"ing/{LONG_NAME}", "-n", kube.namespace, "-o", "json", expect=None).stdout
    assert all(path in why for path in chain)
    order = repair(kube, gcp, f"ing/{LONG_NAME}")
    spine = ["forwardingRules", "targetHttpsProxies", "urlMaps", "backendServices", "healthChecks"]
    assert [name for name in dict.fromkeys(order) if name in spine] == spine
    wait_until_gone(kube, web)
    eventually(lambda: gcp.paths() == before, "the NEG controller to collect the rest")


@both_ways
def test_target_pools_that_lost_their_rules_fill_the_quota(kube, gcp, guarded):
    for number in range(49):
        gcp.compute.add(f"regions/{gcp.cluster.region}/targetPools/a{number:031}")
    earlier = gcp.paths()
    gcp.start_service_controller()
    web = provision(kube, service("web"))
    gcp.compute.remove(gcp.compute.paths("forwardingRules")[0])
    kube.delete("services", "web")
    leaked = {path for path in gcp.paths() - earlier if web["metadata"]["uid"][:8] in path}
    assert collections(leaked) == ["firewalls", "targetPools"]

    if not guarded:
        wait_until_gone(kube, web)
        kube.create("services", service("next"))
        eventually(
            lambda: any("'TARGET_POOLS' exceeded" in event["message"] for event in kube.items("events"))
        )
        assert leaked <= gcp.paths()
        return

    wait_until_held_by(kube, web, leaked)
    shared = gcp.paths() - leaked
    assert repair(kube, gcp, "svc/web") == ["targetPools", "firewalls"]
    wait_until_gone(kube, web)
    assert gcp.paths() == shared
    provision(kube, service("next"))


@both_ways
def test_an_internal_load_balancer_becomes_cluster_ip_and_drops_its_annotation(kube, gcp, guarded):
    gcp.start_service_controller()
    web = provision(kube, service("web", INTERNAL))
    kube.patch(
        "services",
        "web",
        {"metadata": {"annotations": dict.fromkeys(INTERNAL)}, "spec": {"type": "ClusterIP"}},
    )
    assert any("drops load-balancer-type" in warning for warning in kube.warnings) == guarded
    eventually(
        lambda: "service.kubernetes.io/load-balancer-cleanup" not in finalizers(kube.get("services", "web"))
    )
    leaked = {path for path in gcp.paths() if web["metadata"]["uid"][:8] in path}
    assert collections(leaked) == ["backendServices"]

    if guarded:
        wait_until_held_by(kube, web, leaked)
        assert repair(kube, gcp, "svc/web") == ["backendServices"]
        eventually(lambda: FINALIZER not in finalizers(kube.get("services", "web")) and not record(kube, web))


@both_ways
def test_an_ingress_changes_class_from_internal_to_global(kube, gcp, guarded):
    controller = gcp.ingress_controller().start()
    web = provision_ingress(kube, "web", {CLASS: "gce-internal"})
    regional = {path for path in gcp.paths() if "/regions/" in path}
    assert collections(regional) == [
        "backendServices",
        "forwardingRules",
        "healthChecks",
        "targetHttpProxies",
        "urlMaps",
    ]
    controller.stop()
    kube.patch("ingresses", "web", {"metadata": {"annotations": {CLASS: "gce"}}})
    kube.delete("ingresses", "web")
    controller.start()

    if guarded:
        eventually(lambda: finalizers(kube.get("ingresses", "web")) == [FINALIZER])
        wait_until_held_by(kube, web, regional)
        assert sorted(repair(kube, gcp, "ing/web")) == collections(regional)
    wait_until_gone(kube, web)
    assert regional & gcp.paths() == (set() if guarded else regional)
