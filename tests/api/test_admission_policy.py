"""The policy that the guard keeps where the API server has MutatingAdmissionPolicy."""

import json
import random

import pytest

from lab import definitions
from lab.aws.cloud import TYPE
from lab.aws.proxy import READ_ONLY
from lab.conformance.providers import PROVIDERS, as_parameters, open_cloud
from lab.control_plane import POLICY_FLAGS, ControlPlane
from lab.guard import HeldLease, command, doctor_failures, wait_for_phase, wait_for_policy, wait_until_gone
from lab.kube import FINALIZER, POLICY_RESOURCES, SYSTEM, ApiError, finalizers, ingress, service
from lab.process import eventually, steadily

OTHER = "example.com/other"
CLASS = "kubernetes.io/ingress.class"
IGNORE, RELEASE = "cloudhold.dev/ignore", "cloudhold.dev/release"
STRIP = {"metadata": {"finalizers": None}}


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    plane = ControlPlane(tmp_path_factory.mktemp("control-plane"))
    yield plane.start("--enable-priority-and-fairness=false", *POLICY_FLAGS)
    plane.stop()


def adds_finalizer(kube):
    return FINALIZER in finalizers(kube.create("services", service("probe"), dry_run=True))


def kill_and_leave_the_policy(kube, guard):
    wait_for_policy(kube)
    guard.kill()
    eventually(lambda: adds_finalizer(kube), "the policy to be in force")


def has_policy(kube):
    return any(kube.find(resource, "cloudhold") for resource in POLICY_RESOURCES)


def test_a_dead_guard_opens_no_window_and_closes_no_exit(kube, aws_guard):
    guard = aws_guard()
    wait_for_policy(kube)
    assert "also while the pods are down" in command(kube, "doctor").stdout
    kill_and_leave_the_policy(kube, guard)
    for name in ("living", "by-command", "by-annotation", "opting-out"):
        assert finalizers(kube.create("services", service(name))) == [FINALIZER]
        if name != "living":
            kube.delete("services", name)
        for path in (name, f"{name}/status"):
            assert finalizers(kube.patch("services", path, STRIP)) == [FINALIZER]
    assert finalizers(kube.create("services", service("metal", loadBalancerClass="metallb.io/metal"))) == []
    assert finalizers(kube.create("services", service("ignored", {IGNORE: "true"}))) == []

    command(kube, "release", "svc/by-command", "--reason=test", "--yes")
    for name, key in (("by-annotation", RELEASE), ("opting-out", IGNORE)):
        kube.patch("services", name, {"metadata": {"finalizers": None, "annotations": {key: "true"}}})
    assert {item["metadata"]["name"] for item in kube.items("services")} == {"living", "metal", "ignored"}

    command(kube, "uninstall", "--yes", "--keep-chart-objects")
    assert (finalizers(kube.get("services", "living")), has_policy(kube)) == ([], False)
    assert not adds_finalizer(kube)


def test_it_guards_the_same_gateways_as_the_webhook(kube, aws_guard):
    def guarded_classes():
        made = (definitions.gateway("probe", name) for name in [*definitions.GATEWAY_CLASSES, "missing"])
        try:
            answers = [kube.create("gateways", body, dry_run=True) for body in made]
        except ApiError as error:
            # Policies learn a new CRD's schema only every 5 s, and refuse its objects until then.
            if error.status != 503 or "Kind=Gateway not found" not in str(error):
                raise
            return None
        return [answer["spec"]["gatewayClassName"] for answer in answers if finalizers(answer)]

    with definitions.installed(kube, *definitions.GATEWAY_API):
        guard = aws_guard()
        wait_for_policy(kube)
        eventually(
            lambda: '"nlb"]' in str(kube.get("mutatingadmissionpolicies", "cloudhold")),
            "the classes in the policy",
        )
        kill_and_leave_the_policy(kube, guard)
        eventually(lambda: guarded_classes() == ["alb", "nlb"], "the policy to guard them")


def test_in_a_clouds_own_namespace_it_only_puts_the_finalizer_back(kube, aws_guard):
    kube.create("namespaces", {"metadata": {"name": "aks-istio-ingress"}})
    managed, guard = kube.within("aks-istio-ingress"), aws_guard()
    managed.create("services", service("gateway"))
    eventually(lambda: finalizers(managed.get("services", "gateway")), "the loop to add it")
    kill_and_leave_the_policy(kube, guard)
    assert (adds_finalizer(managed), finalizers(managed.patch("services", "gateway", STRIP))) == (
        False,
        [FINALIZER],
    )
    (owner,) = kube.get("mutatingadmissionpolicies", "cloudhold")["metadata"]["ownerReferences"]
    assert owner["uid"] == kube.get("clusterroles", "cloudhold")["metadata"]["uid"]


def test_the_loop_lets_go_and_a_namespace_opts_out_past_the_policy(kube, aws_guard):
    guard = aws_guard()
    kill_and_leave_the_policy(kube, guard)
    gone, flipped, _ = (kube.create("services", service(name)) for name in ("gone", "flipped", "living"))
    guard.start()
    wait_for_phase(kube, flipped, "Live")
    kube.delete("services", "gone")
    kube.patch("services", "flipped", {"spec": {"type": "ClusterIP"}})
    wait_until_gone(kube, gone)
    eventually(lambda: not finalizers(kube.get("services", "flipped")), "the hold to end")
    kube.patch("namespaces", kube.namespace, {"metadata": {"labels": {IGNORE: "true"}}})
    eventually(lambda: not finalizers(kube.get("services", "living")) and not adds_finalizer(kube))


def test_a_dry_run_has_no_policy_and_a_provider_that_is_not_ready_claims_nothing(kube, aws, proxy, new_guard):
    unready = new_guard(proxy.environment(READ_ONLY), "--cluster-name=another").start()
    eventually(lambda: has_policy(kube), "the policy")
    steadily(lambda: not adds_finalizer(kube), "nothing is guarded", 2)
    unready.kill()
    kill_and_leave_the_policy(kube, new_guard(proxy.environment(READ_ONLY)).start())
    new_guard(proxy.environment(READ_ONLY), "--dry-run").start()
    eventually(lambda: not has_policy(kube) and not adds_finalizer(kube), "the policy to go")
    assert not doctor_failures(kube)


def test_the_guard_can_make_no_policy_of_another_name(kube):
    guard = kube.as_service_account(SYSTEM, "cloudhold")
    binding = {
        "apiVersion": "admissionregistration.k8s.io/v1beta1",
        "kind": "MutatingAdmissionPolicyBinding",
        "metadata": {"name": "other"},
        "spec": {"policyName": "cloudhold"},
    }
    for way in (["create"], ["apply", "--server-side"]):
        assert "forbidden" in guard.kubectl(*way, "-f-", stdin=json.dumps(binding), expect=1).stderr


INGRESS_CLASSES = {
    "alb": "ingress.k8s.aws/alb",
    "gateway": "azure/application-gateway",
    "nginx": "k8s.io/nginx",
}
SERVICE_CLASSES = ["service.k8s.aws/nlb", "networking.gke.io/l4-regional-internal", "metallb.io/metal"]
ANNOTATIONS = {
    "services": {
        TYPE: ["nlb", "external", "nlb-ip"],
        "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": ["ip", "other"],
    },
    "ingresses": {
        CLASS: ["", "alb", "gce", "gce-internal", "cce", "azure/application-gateway", "nginx"],
        "alb.ingress.kubernetes.io/group.name": ["shop", "Not valid"],
    },
}
OWN_ANNOTATIONS = {IGNORE: ["true", "false"], RELEASE: ["one", "another", " "]}


def random_manifest(dice, resource, name, held_by):
    """Every field is set, to None if need be, so that it also serves as a merge patch."""

    def maybe(choices, chance=0.5):
        return dice.choice(choices) if dice.random() < chance else None

    notes = {key: maybe(values) for key, values in ANNOTATIONS[resource].items()}
    notes |= {key: maybe(values, 0.25) for key, values in OWN_ANNOTATIONS.items()}
    if resource == "ingresses":
        body = ingress(name, ingressClassName=maybe([*INGRESS_CLASSES, "cce"]))
    elif dice.random() < 0.7:
        body = service(
            name, loadBalancerClass=maybe(SERVICE_CLASSES, 0.3), allocateLoadBalancerNodePorts=False
        )
    else:
        body = service(name, type="ClusterIP", loadBalancerClass=None, allocateLoadBalancerNodePorts=None)
    body["metadata"] |= {"annotations": notes, "finalizers": held_by}
    return body


def outcome(kube, method, resource, path, body, query="dryRun=All"):
    """Whether the object has the finalizer after the write. None if the write is not valid."""
    if method == "POST":
        notes = {key: value for key, value in body["metadata"]["annotations"].items() if value is not None}
        body = body | {"metadata": body["metadata"] | {"annotations": notes}}
    try:
        return FINALIZER in finalizers(kube.request(method, f"{kube.path(resource, path)}?{query}", body))
    except ApiError as error:
        if error.status != 422:
            raise
        return None


def store_random_objects(dice, sides, count):
    """The policy leaves writes under cloudhold's name alone. Returns each object's resource and name."""
    stored = []
    for number in range(count):
        resource, name = dice.choice(list(ANNOTATIONS)), f"old-{number}"
        body = random_manifest(dice, resource, name, dice.choice([[OTHER], [OTHER, FINALIZER]]))
        if None in [outcome(side, "POST", resource, "", body, "fieldManager=cloudhold") for side in sides]:
            continue
        stored.append((resource, name))
        if dice.random() < 0.3:
            for side in sides:
                side.delete(resource, name)
    return stored


def confine(kube, by_policy, by_webhook):
    def only(side):
        return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": side.namespace}}}

    kube.patch("mutatingadmissionpolicybindings", "cloudhold", {"spec": {"matchResources": only(by_policy)}})
    webhooks = kube.get("mutatingwebhookconfigurations", "cloudhold")["webhooks"]
    confined = [webhook | only(by_webhook) for webhook in webhooks]
    kube.patch("mutatingwebhookconfigurations", "cloudhold", {"webhooks": confined})


@pytest.mark.parametrize("provider", as_parameters(PROVIDERS))
def test_policy_and_webhook_agree_on_random_writes(request, kube, new_guard, provider):
    dice, sides = random.Random(provider), (kube, kube.within(f"{kube.namespace}-webhook"))
    kube.create("namespaces", {"metadata": {"name": sides[1].namespace}})
    for name, controller in INGRESS_CLASSES.items():
        kube.create("ingressclasses", {"metadata": {"name": name}, "spec": {"controller": controller}})
    with open_cloud(provider, kube, request.getfixturevalue) as cloud:
        guard = new_guard(cloud.environment(), *cloud.flags).start()
        kill_and_leave_the_policy(kube, guard)
        stored = store_random_objects(dice, sides, 60)
        lease = HeldLease(kube)
        guard.start()
        confine(kube, *sides)
        eventually(lambda: lease.keep() or not adds_finalizer(kube.within("default")), "both to be confined")

        outcomes = []
        for _ in range(400):
            lease.keep()
            resource, name = dice.choice(stored)
            method, path = dice.choice([("POST", ""), ("PATCH", name), ("PATCH", f"{name}/status")])
            body = random_manifest(dice, resource, name if path else "new", dice.choice([None, [OTHER]]))
            by_policy, by_webhook = (outcome(side, method, resource, path, body) for side in sides)
            assert by_policy == by_webhook, (method, path, body, kube.get(resource, name))
            outcomes.append(by_policy)
    assert min(outcomes.count(True), outcomes.count(False)) > 50
