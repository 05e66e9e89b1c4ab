"""The Gateways of the AWS Load Balancer Controller, whose resources are seeded."""

import json
import time

import pytest
import yaml

from lab import definitions
from lab.aws.proxy import READ_ONLY, REPAIR
from lab.aws.stacks import Stack
from lab.definitions import definition_name, gateway, manifest, publish_gateway
from lab.guard import command, leftovers, record, wait_for_phase, wait_until_gone, wait_until_recorded
from lab.kube import FINALIZER, SYSTEM, finalizers, ingress
from lab.process import eventually, steadily
from lab.refusals import refusal, wait_for_refusal
from lab.released import MANIFESTS
from lab.teardown import Commands, ids

ALB = "gateway.k8s.aws/alb"
OF_CONTROLLER = ("loadbalancerconfigurations", "ingressclassparams", "targetgroupbindings")


@pytest.fixture(autouse=True)
def gateway_api(kube):
    with definitions.installed(kube, *definitions.GATEWAY_API, *OF_CONTROLLER):
        yield


def is_guarded(kube, gateway_class="alb"):
    return FINALIZER in finalizers(kube.create("gateways", gateway("probe", gateway_class), dry_run=True))


@pytest.fixture
def start(kube, aws_guard):
    def start_guard(*flags):
        guard = aws_guard(*flags)
        eventually(lambda: is_guarded(kube), "the classes to be known")
        return guard

    return start_guard


def provision(kube, aws, name="edge"):
    item = kube.create("gateways", gateway(name, "alb", finalizers=[ALB]))
    stack = Stack(aws, item)
    resources = {stack.serve(item), *stack.shared}
    return item, stack, resources


@pytest.mark.every_kubernetes
def test_it_is_held_until_the_controller_has_cleaned_up(kube, aws, proxy, start):
    start("--grace=5m")
    assert [name for name in definitions.GATEWAY_CLASSES if is_guarded(kube, name)] == ["alb", "nlb"]
    edge, stack, _ = provision(kube, aws)
    wait_until_recorded(kube, edge)
    kube.delete("gateways", "edge")
    assert finalizers(kube.patch("gateways", "edge", {"metadata": {"finalizers": None}})) == [FINALIZER]
    eventually(lambda: leftovers(record(kube, edge)), "the hold")
    assert stack.arn in command(kube, "why", "gateway/edge", expect=3).stdout
    stack.delete()
    wait_until_gone(kube, edge)
    assert proxy.writes() == []


@pytest.mark.parametrize("new_class", ["envoy", "nlb"])
def test_a_change_of_class_strands_the_load_balancer_until_it_is_repaired(kube, aws, proxy, start, new_class):
    start()
    edge, _, resources = provision(kube, aws)
    wait_until_recorded(kube, edge)
    kube.patch("gateways", "edge", {"spec": {"gatewayClassName": new_class}})
    assert "will leave the old load balancer behind" in str(kube.warnings)
    assert leftovers(wait_for_phase(kube, edge, "Leaked")) == resources
    repair = ["repair", "gtw/edge", "--yes"]
    assert (
        "still publishes its address"
        in command(kube, *repair, env=proxy.environment(REPAIR), expect=3).stdout
    )
    publish_gateway(kube, "edge", "192.0.2.9")
    command(kube, *repair, env=proxy.environment(REPAIR))
    assert aws.moto.resources() == set()
    eventually(
        lambda: (FINALIZER in finalizers(kube.get("gateways", "edge"))) == (new_class == "nlb"),
        "the end of the hold",
    )


def test_a_living_gateway_whose_class_is_gone_loses_nothing(kube, aws, proxy, tmp_path):
    _, stack, resources = provision(kube, aws)
    publish_gateway(kube, "edge", "192.0.2.9")
    kube.delete("gatewayclasses", "alb")
    report = Commands(kube, tmp_path, proxy.environment(REPAIR)).teardown("--repair", expect=3)
    assert stack.arn in ids(report["remaining"]) and aws.moto.resources() == resources


def test_what_the_controller_needs_cannot_be_deleted(kube, start):
    start()
    configurations, label = (
        "loadbalancerconfigurations",
        {"app.kubernetes.io/name": "aws-load-balancer-controller"},
    )
    for name in ("of-class", "of-gateway", "unused"):
        kube.create(configurations, manifest(configurations, name))
    reference = {"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration"}
    of_class = {"parametersRef": reference | {"name": "of-class", "namespace": kube.namespace}}
    kube.patch("gatewayclasses", "alb", {"spec": of_class})
    edge = gateway("edge", "alb")
    edge["spec"]["infrastructure"] = {"parametersRef": reference | {"name": "of-gateway"}}
    kube.create("ingressclassparams", manifest("ingressclassparams", "shared"))
    parameters = {"apiGroup": "elbv2.k8s.aws", "kind": "IngressClassParams", "name": "shared"}
    spec = {"controller": "ingress.k8s.aws/alb", "parameters": parameters}
    kube.create("ingressclasses", {"metadata": {"name": "alb"}, "spec": spec})
    kube.create("serviceaccounts", {"metadata": {"name": "aws-load-balancer-controller"}})
    kube.create("secrets", {"metadata": {"name": "aws-load-balancer-tls", "labels": label}})
    kube.create("clusterroles", {"metadata": {"name": "aws-load-balancer-controller-role", "labels": label}})
    needed = [
        ("gatewayclasses", "alb"),
        (configurations, "of-class"),
        (configurations, "of-gateway"),
        ("ingressclassparams", "shared"),
        ("serviceaccounts", "aws-load-balancer-controller"),
        ("secrets", "aws-load-balancer-tls"),
        ("clusterroles", "aws-load-balancer-controller-role"),
        *(
            ("customresourcedefinitions", definition_name(each))
            for each in (*definitions.GATEWAY_API, *OF_CONTROLLER)
        ),
    ]
    assert not any(refusal(kube, *each) for each in needed)
    items = [kube.create("gateways", edge), kube.create("ingresses", ingress("shop", ingressClassName="alb"))]
    for each in needed:
        assert "is needed to clean up after" in wait_for_refusal(kube, *each)
    assert not refusal(kube, "gatewayclasses", "nlb") and not refusal(kube, configurations, "unused")
    for resource, item in zip(("gateways", "ingresses"), items, strict=True):
        kube.delete(resource, item["metadata"]["name"])
        wait_until_gone(kube, item)
    eventually(lambda: not any(refusal(kube, *each) for each in needed), "the refusals to end")
    kube.delete("clusterroles", "aws-load-balancer-controller-role")


def test_no_gateway_is_recorded_while_an_older_replica_runs(kube, aws_guard):
    def set_replicas(updated):
        status = {"status": {"replicas": 2, "updatedReplicas": updated}}
        kube.within(SYSTEM).patch("deployments", "cloudhold/status", status)

    set_replicas(updated=1)
    try:
        guard, edge = aws_guard(), kube.create("gateways", gateway("edge", "alb"))
        eventually(lambda: "once every replica has been updated" in guard.log(), "the reason in the log")
        steadily(lambda: not is_guarded(kube) and not kube.items("footprints"), "no Gateway is guarded", 3)
        rolled_out_at = time.monotonic()
        set_replicas(updated=2)
        wait_for_phase(kube, edge, "Live")
        assert time.monotonic() - rolled_out_at > 10, "a stopping pod still answers reviews"
        guard.kill()
        set_replicas(updated=1)
        guard.start()
        kube.delete("gateways", "edge")
        wait_until_gone(kube, edge)
    finally:
        set_replicas(updated=2)


def test_with_the_released_role_gateways_are_left_out_and_all_else_works(kube, aws, proxy, aws_guard):
    released = yaml.safe_load_all((MANIFESTS / "install.yaml").read_text())
    (role,) = (item for item in released if item and item["kind"] == "ClusterRole")
    kube.patch("clusterroles", "cloudhold", {"rules": role["rules"]})
    account, env = kube.as_service_account(SYSTEM, "cloudhold"), proxy.environment(READ_ONLY)
    guard = aws_guard("--audit-interval=1s")
    command(account, "audit", env=env)
    assert "cannot list gateways" in str(
        json.loads(command(account, "status", "-o", "json").stdout)["notLookedAt"]
    )
    provision(kube, aws)
    assert "to tell whether Gateway" in command(account, "audit", env=env, expect=4).stdout
    steadily(lambda: not guard.metrics().get('cloudhold_audited_resources{state="orphan"}'), "no orphans", 3)
    assert not guard.metrics()["cloudhold_audit_failures_total"] and "audited" in guard.log()
    guard.kill()
    guard.excused_log = guard.log()
