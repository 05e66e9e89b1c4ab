"""What is the same on every cloud, shown on AWS."""

import hashlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from lab import tools
from lab.aws.cloud import NLB, TYPE, tags
from lab.aws.proxy import READ_ONLY, REPAIR, Fault, error
from lab.aws.stacks import Stack
from lab.control_plane import is_terminating, wipe_objects
from lab.guard import command, provision, wait_for_phase, wait_until_gone
from lab.kube import ApiError, ingress, service
from lab.process import Process, environment, eventually, run
from lab.teardown import Commands, ids

IGNORE = {"cloudhold.dev/ignore": "true"}
ALB = {"kubernetes.io/ingress.class": "alb"}


@pytest.fixture
def reader(kube, aws, proxy, tmp_path):
    return Commands(kube, tmp_path, proxy.environment(READ_ONLY))


@pytest.fixture
def writer(kube, aws, proxy, tmp_path):
    return Commands(kube, tmp_path, proxy.environment(REPAIR))


def identifiers(aws):
    return {identifier for _, identifier in aws.moto.resources()}


def publish(kube, resource, name, **address):
    kube.patch(resource, f"{name}/status", {"status": {"loadBalancer": {"ingress": [address]}}})


def test_nothing_is_deleted_without_a_context_consent_and_a_receipt(kube, aws, proxy, writer, tmp_path):
    kube.create("services", service("web"))

    def refusal(*arguments, expect, stdin=""):
        done = command(kube, *arguments, env=writer.env, stdin=stdin, expect=expect)
        assert not is_terminating(kube.get("services", "web"))
        assert not kube.find("validatingadmissionpolicies", "cloudhold-teardown")
        return done.stdout + done.stderr

    assert "never assumes the current one" in refusal("teardown", "--yes", expect=2)
    assert "pass --yes" in refusal(*writer.teardown_arguments(), expect=2)
    assert f"Service {kube.namespace}/web" in refusal(*writer.teardown_arguments(), stdin="n\n", expect=1)
    assert not writer.receipt.exists()
    nowhere = ["teardown", "--context=lab", "--yes", f"--receipt={tmp_path}/missing/receipt.json"]
    assert "cannot write the receipt" in refusal(*nowhere, expect=1)

    others = (tools.ROOT / "tests" / "stored" / "receipt.json").read_text()
    for text, cause in [
        (others, "the receipt of another cluster"),
        (others[:200], "cut short"),
        (others.replace('"c1"', '"c10"'), "does not match its checksum"),
        (others.replace('"version": 1', '"version": 3'), "use a newer cloudhold"),
    ]:
        writer.receipt.write_text(text)
        assert cause in refusal(*writer.teardown_arguments(), "--yes", expect=1)
        assert (
            text == others
            or cause in writer.sweep(f"--receipt={writer.receipt}", "--repair", expect=1)["said"]
        )
        assert writer.receipt.read_text() == text
    writer.receipt.unlink()

    proxy.faults = [Fault("DescribeSecurityGroups", cut_short=True)]
    assert "Nothing was changed" in refusal(*writer.teardown_arguments(), "--yes", "--grace=2s", expect=4)
    proxy.faults = []
    kube.delete("nodes")
    assert "no cloud was detected" in refusal("audit", expect=4)
    assert proxy.writes() == []


def test_an_object_that_is_opted_out_while_the_question_stands_stays(kube, reader):
    for name in ("goes", "stays"):
        kube.create("services", service(name))
    with subprocess.Popen(
        [tools.cloudhold(), *reader.teardown_arguments(), "--timeout=30s"],
        env=environment({**reader.env, "KUBECONFIG": str(kube.kubeconfig)}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as teardown:
        assert any("deletes 2 objects" in line for line in teardown.stdout)
        kube.patch("services", "stays", {"metadata": {"annotations": IGNORE}})
        teardown.communicate("y\n")
    assert [item["metadata"]["name"] for item in kube.items("services")] == ["stays"]


def test_sweep_cannot_tell_with_a_kubeconfig_that_does_not_work(kube, aws, proxy, writer, tmp_path):
    seed_stacks(kube, aws)
    writer.audit(f"--receipt={writer.receipt}", expect=0)
    aws.destroy_machine()
    config = yaml.safe_load(kube.kubeconfig.read_text())
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": f"{tmp_path}/missing"}
    config["users"].append({"name": "broken", "user": {"exec": plugin}})
    working = config["contexts"][0]
    broken = {"name": "broken", "context": working["context"] | {"user": "broken"}}
    arguments = ["sweep", f"--receipt={writer.receipt}", f"--kubeconfig={tmp_path}/other", "--repair", "-y"]
    for text, expect, cause in [
        ("contexts: [", 4, "cannot ask whether the cluster lives"),
        (json.dumps(config | {"contexts": [broken]}), 4, "cannot ask whether the cluster lives"),
        (json.dumps(config | {"contexts": [broken, working]}), 1, "its API server answers"),
    ]:
        (tmp_path / "other").write_text(text)
        done = command(kube, *arguments, env=writer.env, expect=expect)
        assert cause in done.stdout + done.stderr
    one_is_missing = {**writer.env, "KUBECONFIG": f"{tmp_path}/missing:{kube.kubeconfig}"}
    done = run([tools.cloudhold(), *arguments[:2], "--repair", "-y"], one_is_missing, expect=1)
    assert "its API server answers" in done.stderr
    assert proxy.writes() == []


def test_sweep_names_the_instances_that_the_receipt_left_open(aws, writer):
    writer.audit(f"--receipt={writer.receipt}", expect=0)
    receipt = json.loads(writer.receipt.read_text())
    line = {"provider": "broker", "kind": "service-instance", "evidence": ""}
    receipt["resources"] = [line | {"id": outcome, "outcome": outcome} for outcome in ("gone", "remains")]
    covered = {field: receipt[field] for field in ("cluster", "known", "resources")}
    text = json.dumps(covered, sort_keys=True, separators=(",", ":"))
    receipt["checksum"] = f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    writer.receipt.write_text(json.dumps(receipt))
    aws.destroy_machine()
    assert ids(writer.sweep(f"--receipt={writer.receipt}", expect=0)["openInstances"]) == {"remains"}


@pytest.mark.every_kubernetes
def test_a_living_controller_and_the_guard_need_only_read_rights(kube, aws, proxy, aws_guard, reader):
    aws.start_controller()
    aws_guard("--grace=5m")
    stays = provision(kube, service("stays", NLB | IGNORE))
    theirs = identifiers(aws)
    doomed = [provision(kube, service("classic")), provision(kube, service("nlb", NLB))]
    kube.create("services", service("plain", type="ClusterIP"))
    kube.create("ingresses", ingress("nginx", ingressClassName="nginx"))
    publish(kube, "ingresses", "nginx", **doomed[0]["status"]["loadBalancer"]["ingress"][0])
    made = identifiers(aws) - theirs

    reader.teardown(grace="60s", expect=0)
    assert (identifiers(aws), proxy.writes()) == (theirs, [])
    assert reader.outcomes() == dict.fromkeys(theirs, "inUse") | dict.fromkeys(made, "gone")
    assert not is_terminating(kube.get("services", stays["metadata"]["name"]))
    for item in doomed:
        wait_until_gone(kube, item)

    comebacks = [
        lambda: kube.create("services", service("classic")),
        lambda: kube.create("services", service("by-annotation", {TYPE: "nlb-ip"}, type="NodePort")),
        lambda: kube.create("ingresses", ingress("shop", ALB)),
        lambda: kube.patch("services", "plain", {"spec": {"type": "LoadBalancer"}}),
        lambda: kube.patch("ingresses", "nginx", {"metadata": {"annotations": ALB}}),
    ]
    for comeback in comebacks:
        with pytest.raises(ApiError, match="being torn down"):
            comeback()
    kube.create("services", service("another", type="ClusterIP"))
    kube.create("services", service("opted-out", IGNORE), dry_run=True)
    kube.patch("ingresses", "nginx", {"metadata": {"labels": {"still": "editable"}}})
    command(kube, "teardown", "--context=lab", "--cancel")
    for comeback in comebacks:
        comeback()


def test_an_interrupted_run_is_finished_by_the_next(kube, aws, proxy, writer, tmp_path):
    aws.start_controller()
    for name in "ab":
        provision(kube, service(name, NLB))
    aws.stop_controller()
    made = identifiers(aws)
    proxy.faults = [Fault("DeleteTargetGroup|Revoke.*", error(500, "InternalFailure"), stall=3)]
    arguments = [tools.cloudhold(), *writer.teardown_arguments(), "--yes", "--repair", "--grace=1s"]
    first = Process(arguments, tmp_path / "first.log", {**writer.env, "KUBECONFIG": str(kube.kubeconfig)})
    first.wait_until(lambda: "DeleteTargetGroup" in proxy.writes(), "the second round")
    first.stop()
    assert set(writer.outcomes()) == made
    assert {"deleted", "deleting"} <= set(writer.outcomes().values())

    # The objects and the Node go too, so that only the receipt tells where to look.
    wipe_objects(kube)
    kube.delete("nodes")
    receipt = json.loads(writer.receipt.read_text())
    resaved = json.dumps(receipt, indent="\t", sort_keys=True).replace("\n", "\r\n")
    writer.receipt.write_bytes(resaved.encode("utf-8-sig"))
    proxy.faults = []
    remaining = writer.teardown("--repair", expect=3)["remaining"]
    assert [f"sends traffic to {aws.instance}" in item["blockedBy"] for item in remaining] == [True, True]
    aws.destroy_machine()
    writer.teardown("--repair", expect=0)
    assert (identifiers(aws), writer.outcomes()) == (set(), dict.fromkeys(made, "deleted"))


def test_an_absence_that_has_not_settled_is_never_success(kube, reader):
    kube.create("services", service("web"))
    arguments = [*reader.teardown_arguments()[:-1], "--settle=1h", "--timeout=1s", "--yes"]
    said = command(kube, *arguments, env=reader.env, expect=4).stdout
    assert "Could not confirm: --timeout ended before the absence had settled" in said
    assert "could leak" in said


def test_objects_that_are_opted_out_in_the_middle_of_the_deletes_lose_nothing_more(kube, aws, proxy, writer):
    aws.start_controller()
    for name in "abc":
        provision(kube, service(name))
    aws.stop_controller()
    with ThreadPoolExecutor() as pool:
        with proxy.paused(parameter="LoadBalancerName"):
            teardown = pool.submit(writer.teardown, "--repair", expect=0)
            eventually(proxy.writes, "the first delete")
            for name in "abc":
                kube.patch("services", name, {"metadata": {"annotations": IGNORE}})
        assert ids(teardown.result()["kept"]) == identifiers(aws)
    assert (proxy.writes(), len(aws.moto.classics())) == (["DeleteLoadBalancer"], 2)


@pytest.mark.parametrize(("joined", "left"), [("shop", 2), ("another", 0)])
def test_only_an_ingress_that_joins_the_group_stops_the_deletes(kube, aws, proxy, writer, joined, left):
    of_group = {"elbv2.k8s.aws/cluster": aws.network.cluster, "ingress.k8s.aws/stack": "shop"}
    for number in range(3):
        aws.moto.ec2.create_security_group(
            GroupName=f"k8s-shop-{number}",
            Description="[k8s] Managed SecurityGroup for LoadBalancer",
            VpcId=aws.network.vpc,
            TagSpecifications=[{"ResourceType": "security-group", "Tags": tags(of_group)}],
        )
    member = ALB | IGNORE | {"alb.ingress.kubernetes.io/group.name": joined}
    with ThreadPoolExecutor() as pool:
        with proxy.paused(parameter="GroupId"):
            teardown = pool.submit(writer.teardown, "--repair", expect=0)
            eventually(proxy.writes, "the first delete")
            kube.create("ingresses", ingress("new", member))
        assert ("changed meanwhile" in teardown.result()["said"]) == bool(left)
    assert len(identifiers(aws)) == left


def test_a_load_balancer_that_no_provider_covers_cannot_be_confirmed(kube, reader):
    for name in ("vendor", "pending"):
        kube.create("services", service(name, loadBalancerClass="example.com/balancer"))
    publish(kube, "services", "vendor", ip="203.0.113.4")
    assert reader.teardown(expect=4)["uncovered"] == [f"Service {kube.namespace}/vendor"]
    kube.patch("namespaces", kube.namespace, {"metadata": {"labels": IGNORE}})
    reader.teardown(expect=0)
    assert not any(map(is_terminating, kube.items("services")))


def test_an_address_with_nothing_behind_it_suggests_a_wrong_scope(kube, reader):
    kube.create("services", service("web"))
    publish(kube, "services", "web", hostname="elsewhere.example.com")
    assert "check the scope" in reader.audit(expect=4)["cause"]
    assert "check the scope" in reader.teardown(expect=4)["cause"]
    assert not is_terminating(kube.get("services", "web"))


def test_the_way_to_the_api_server_and_what_an_opted_out_service_stranded_both_stay(
    kube, aws, aws_guard, writer
):
    aws.start_controller()
    aws_guard()
    _, former = provision(kube, service("api")), provision(kube, service("former"))
    aws.stop_controller()
    publish(kube, "services", "api", hostname=None, ip="127.0.0.1")
    kube.patch("services", "former", {"metadata": {"finalizers": None}, "spec": {"type": "ClusterIP"}})
    wait_for_phase(kube, former, "Leaked")
    kube.patch("services", "former", {"metadata": {"annotations": IGNORE}})
    wait_for_phase(kube, former, "Released")
    made = identifiers(aws)
    report = writer.teardown("--repair", expect=3)
    assert ([item["name"] for item in report["undeleted"]], len(report["kept"])) == (["api"], 3)
    assert identifiers(aws) == made


def test_what_cannot_be_deleted_on_its_tags_alone_is_listed(aws, writer):
    name = "k8s-team-web-0123456789"
    group = aws.moto.ec2.create_security_group(GroupName=name, Description="-", VpcId=aws.network.vpc)[
        "GroupId"
    ]
    aws.network.tag(group)
    assert ids(writer.teardown("--repair", expect=0)["unattributed"]) == identifiers(aws) == {group}


def seed_stacks(kube, aws):
    """An NLB, a group of two Ingresses, and the backend security group that they share."""
    web = kube.create("services", service("web", loadBalancerClass="service.k8s.aws/nlb"))
    Stack(aws, web).serve(web)
    members = [
        kube.create("ingresses", ingress(name, ALB | {"alb.ingress.kubernetes.io/group.name": "shop"}))
        for name in "ab"
    ]
    stack = Stack(aws, members[0], "shop")
    for member in members:
        stack.serve(member)
    ec2, owner = aws.moto.ec2, {"elbv2.k8s.aws/cluster": "c1", "elbv2.k8s.aws/resource": "backend-sg"}
    backend = ec2.create_security_group(GroupName="k8s-traffic-c1", Description="-", VpcId=aws.network.vpc)[
        "GroupId"
    ]
    ec2.create_tags(Resources=[backend], Tags=tags(owner))
    source = {"GroupId": backend, "Description": "elbv2.k8s.aws/targetGroupBinding=shared"}
    rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "UserIdGroupPairs": [source]}
    ec2.authorize_security_group_ingress(GroupId=aws.node_group, IpPermissions=[rule])
    aws.moto.elbv2.set_security_groups(
        LoadBalancerArn=stack.arn, SecurityGroups=[stack.security_group, backend]
    )
    return stack, backend


def test_what_no_one_object_owns_goes_last(kube, aws, writer):
    seed_stacks(kube, aws)
    assert writer.audit(expect=0)["inUse"] == len(identifiers(aws))
    assert ids(writer.teardown(expect=3)["remaining"]) == identifiers(aws)
    writer.teardown("--repair", expect=0)
    assert identifiers(aws) == set()


def test_sweep_refuses_healthy_backends_and_keeps_what_is_tagged(kube, aws, proxy, writer):
    stack, backend = seed_stacks(kube, aws)
    by_name = ["--cluster-name=c1", f"--aws-vpc-id={aws.network.vpc}", "--repair"]
    writer.env |= {"AWS_REGION": "us-east-1"}
    assert "give --receipt" in writer.sweep(expect=2)["said"]
    aws.moto.ec2.delete_tags(Resources=[aws.instance], Tags=[{"Key": "kubernetes.io/cluster/c1"}])
    assert f"sends traffic to {aws.instance}" in writer.sweep(*by_name, expect=1)["said"]
    assert proxy.writes() == []

    aws.destroy_machine()
    for group in aws.moto.elbv2.describe_target_groups()["TargetGroups"]:
        arn = group["TargetGroupArn"]
        for target in aws.moto.elbv2.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]:
            aws.moto.elbv2.deregister_targets(TargetGroupArn=arn, Targets=[target["Target"]])
    aws.moto.elbv2.add_tags(ResourceArns=[stack.arn], Tags=tags({"cloudhold-ignore": "true"}))
    swept = writer.sweep(*by_name, expect=0)
    assert (swept["deleted"], ids(swept["kept"])) == (4, identifiers(aws))
    assert {stack.arn, backend} <= identifiers(aws)


def test_the_guard_exports_the_counts_of_its_own_audits(kube, aws, proxy, aws_guard):
    aws.start_controller()
    provision(kube, service("earlier"))
    aws.stop_controller()
    wipe_objects(kube)
    guard = aws_guard("--audit-interval=1s", "--repair")
    orphans = 'cloudhold_audited_resources{state="orphan"}'
    eventually(lambda: guard.metrics().get(orphans) == 3, "the audit")
    proxy.faults = [Fault("DescribeSecurityGroups", cut_short=True)]
    eventually(lambda: guard.metrics()["cloudhold_audit_failures_total"], "an audit to fail")
    assert (guard.metrics()[orphans], proxy.writes()) == (3, [])
