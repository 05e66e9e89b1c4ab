"""Orphans and unused resources in a living cluster on AWS, and what they cost."""

import json

from lab.aws import leftovers
from lab.aws.cloud import NLB
from lab.aws.proxy import READ_ONLY, REPAIR, Fault, Reply
from lab.aws.stacks import Nlb
from lab.guard import command, provision, wait_for_phase, wait_until_recorded
from lab.kube import service
from lab.process import eventually
from lab.teardown import Commands


def audit(kube, proxy, expect):
    return json.loads(
        command(kube, "audit", "-o", "json", env=proxy.environment(READ_ONLY), expect=expect).stdout
    )


def test_all_that_audit_proves_is_deleted_and_nothing_else(kube, aws, proxy):
    aws.start_controller()
    provision(kube, service("web"))
    living = aws.moto.resources()
    leftovers.add_classic(aws.network)
    leftovers.add_nlb(aws.network)
    leftovers.add_target_group(aws.network)
    assert audit(kube, proxy, 3)["monthlyCost"] == 34.68
    said = command(kube, "audit", env=proxy.environment(READ_ONLY), expect=3).stdout
    assert "about $34.68 a month" in said and said.endswith("Next: cloudhold repair --orphans\n")
    repair = ["repair", "--orphans"]
    command(kube, *repair, env=proxy.environment(REPAIR), stdin="n\n", expect=1)
    assert proxy.writes() == []
    command(kube, *repair, "--yes", env=proxy.environment(REPAIR))
    assert aws.moto.resources() == living


def test_an_orphan_whose_target_answers_with_the_wrong_code_may_be_serving(kube, aws, proxy):
    nlb = Nlb(aws, "web")
    kube.delete("services", "web")
    health = "<State>unhealthy</State><Reason>Target.ResponseCodeMismatch</Reason>"
    body = f"<member><Target><Id>{aws.instance}</Id></Target><TargetHealth>{health}</TargetHealth></member>"
    for name in ("TargetHealthDescriptions", "DescribeTargetHealthResult", "DescribeTargetHealthResponse"):
        body = f"<{name}>{body}</{name}>"
    proxy.faults = [Fault("DescribeTargetHealth", Reply(200, body))]
    repair = ["repair", "--orphans", "--yes"]
    assert "may be serving" in command(kube, *repair, env=proxy.environment(REPAIR), expect=3).stdout
    assert nlb.resources <= aws.moto.resources()


def test_a_released_leak_has_a_cost_and_goes_only_when_it_is_named(kube, aws, proxy, aws_guard):
    aws.start_controller()
    guard = aws_guard()
    web = provision(kube, service("web"))
    wait_until_recorded(kube, web)
    aws.stop_controller()
    kube.delete("services", "web")
    wait_for_phase(kube, web, "Leaked")
    assert "about $18.25 a month" in command(kube, "why", "svc/web", expect=3).stdout
    assert guard.metrics()["cloudhold_leftover_monthly_cost_dollars"] == 18.25
    command(kube, "release", "svc/web", "--reason=DNS points at it", "--yes")
    kube.patch("services", "web", {"metadata": {"finalizers": None}})
    eventually(lambda: kube.items("services") == [], "the Service to go")

    repair, env = ["repair", "--orphans", "--yes"], proxy.environment(REPAIR)
    assert "released on purpose" in command(kube, *repair, env=env, expect=3).stdout and proxy.writes() == []
    assert audit(kube, proxy, 3)["next"] == [f"cloudhold repair --orphans svc/web -n {kube.namespace}"]
    command(kube, *repair, "svc/web", env=env)
    assert aws.moto.resources() == set()


def test_a_replaced_security_group_and_a_rule_for_an_old_port_are_listed(kube, aws, proxy):
    aws.start_controller()
    provision(kube, service("web"))
    nlb = provision(kube, service("api", NLB))
    assert audit(kube, proxy, 0)["unused"] == []
    (managed,) = aws.moto.classics()[0]["SecurityGroups"]
    own = aws.moto.ec2.create_security_group(GroupName="office", Description="-", VpcId=aws.network.vpc)[
        "GroupId"
    ]
    annotations = {"service.beta.kubernetes.io/aws-load-balancer-security-groups": own}
    kube.patch("services", "web", {"metadata": {"annotations": annotations}})
    eventually(lambda: aws.moto.classics()[0]["SecurityGroups"] == [own], "the swap")
    aws.stop_controller()
    name = ("a" + nlb["metadata"]["uid"].replace("-", ""))[:32]
    source = {"CidrIp": "0.0.0.0/0", "Description": f"kubernetes.io/rule/nlb/client={name}"}
    rule = {"IpProtocol": "tcp", "FromPort": 29999, "ToPort": 29999, "IpRanges": [source]}
    aws.moto.ec2.authorize_security_group_ingress(GroupId=aws.node_group, IpPermissions=[rule])

    unused = {item["id"] for item in audit(kube, proxy, 0)["unused"]} - {f"{aws.node_group}/all/{managed}"}
    assert unused == {managed, f"{aws.node_group}/tcp:29999/0.0.0.0/0"}


def test_teardown_sweep_and_the_guards_audit_give_the_cost(kube, aws, proxy, aws_guard, tmp_path):
    leftovers.add_nlb(aws.network)
    guard = aws_guard("--audit-interval=1s")
    gauge = 'cloudhold_audited_monthly_cost_dollars{state="orphan"}'
    eventually(lambda: guard.metrics().get(gauge) == 16.43, "the audit's cost")
    commands = Commands(kube, tmp_path, proxy.environment(READ_ONLY))
    report = commands.teardown(expect=3)
    assert report["monthlyCost"] == 16.43 and "What is to go costs about $16.43" in report["said"]
    aws.destroy_machine()
    assert commands.sweep(f"--receipt={commands.receipt}", expect=3)["monthlyCost"] == 16.43
