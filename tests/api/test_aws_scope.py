"""Load balancers outside the Nodes' VPC and account: never seen until the scope is widened, then guarded."""

import pytest

from lab.aws.cloud import REGION, Network
from lab.aws.proxy import CURRENT_READ_ONLY, CURRENT_REPAIR, READ_ONLY, REPAIR, Fault, error
from lab.aws.stacks import Nlb
from lab.control_plane import is_terminating
from lab.guard import command, leftovers, record, report, wait_for_phase, wait_until_gone, wait_until_recorded
from lab.kube import FINALIZER, finalizers
from lab.process import eventually, steadily
from lab.teardown import Commands, ids

CENTRAL = "222222222222"
ROLE = f"--aws-extra-role-arn=arn:aws:iam::{CENTRAL}:role/cloudhold"
NEVER_SEEN = "cloudhold_never_seen_objects"


@pytest.fixture
def further(aws):
    """A second VPC of the Nodes' account, and a VPC of a central account."""
    return {"vpc": Network(aws.moto), "account": Network(aws.moto.of_account(CENTRAL))}


def wide_scope(further):
    return [ROLE, *(f"--aws-extra-vpc-id={network.vpc}" for network in further.values())]


def in_both_accounts(aws):
    return aws.moto.resources() | aws.moto.of_account(CENTRAL).resources()


def test_an_address_that_no_listing_shows_is_told_and_never_confirmed(kube, aws, proxy, aws_guard, further):
    guard = aws_guard("--repair")
    near, far = Nlb(aws, "near"), {name: Nlb(aws, name, network=network) for name, network in further.items()}
    eventually(lambda: guard.metrics()[NEVER_SEEN] == 2, "both addresses to be missed")
    wait_until_recorded(kube, near.service)
    causes = {item["name"]: item["cause"] for item in report(kube, "status", expect=4)["objects"]}
    assert causes["near"] is None
    assert all(
        f"no listing has shown its address {nlb.hostname}" in causes[name] for name, nlb in far.items()
    )
    table = command(kube, "status", expect=4).stdout
    assert ["svc/near" in table, "svc/vpc" in table, "svc/account" in table] == [False, True, True]
    assert "2 objects cannot be confirmed" in command(kube, "doctor", expect=1).stdout
    assert "no listing has shown" in command(kube, "audit", env=proxy.environment(READ_ONLY), expect=4).stdout

    near.delete()
    for name in (*far, "near"):
        kube.delete("services", name)
    wait_until_gone(kube, near.service)
    for name, nlb in far.items():
        wait_for_phase(kube, nlb.service, "Unknown")
        assert nlb.hostname in command(kube, "why", f"svc/{name}", expect=4).stdout
    command(kube, "repair", "svc/vpc", "--yes", env=proxy.environment(REPAIR), expect=4)
    steadily(lambda: [finalizers(item) for item in kube.items("services")] == [[FINALIZER]] * 2, "held", 2)

    for name, nlb in far.items():
        command(kube, "release", f"svc/{name}", "--reason=it is the network team's", "--yes")
        eventually(lambda name=name: not kube.find("services", name), "the release")
        assert nlb.resources <= in_both_accounts(aws)
    command(kube, "doctor")
    assert proxy.writes() == []


def test_a_wider_scope_finds_guards_and_repairs_what_was_never_seen(
    kube, aws, proxy, aws_guard, new_guard, further
):
    narrow = aws_guard()
    living = [Nlb(aws, name, network=network) for name, network in further.items()]
    held = Nlb(aws, "held", network=further["account"])
    eventually(lambda: narrow.metrics()[NEVER_SEEN] == 3, "the addresses to be missed")
    kube.delete("services", "held")
    wait_for_phase(kube, held.service, "Unknown")
    narrow.kill()

    wide = new_guard(proxy.environment(CURRENT_READ_ONLY), *wide_scope(further)).start()
    assert leftovers(wait_for_phase(kube, held.service, "Leaked")) == held.resources
    for nlb in living:
        wait_until_recorded(kube, nlb.service)
    eventually(lambda: wide.metrics()[NEVER_SEEN] == 0, "the addresses to be seen")
    command(kube, "doctor")
    # The command takes the scope from the guard.
    command(kube, "repair", "svc/held", "--yes", env=proxy.environment(CURRENT_REPAIR))
    assert in_both_accounts(aws) == living[0].resources | living[1].resources
    wide.kill()

    new_guard(proxy.environment(CURRENT_REPAIR), "--repair", *wide_scope(further)).start()
    kube.delete("services")
    for nlb in (*living, held):
        wait_until_gone(kube, nlb.service)
    assert in_both_accounts(aws) == set()


def test_a_scope_that_is_narrowed_again_lets_nothing_go(kube, aws, proxy, aws_guard, new_guard, further):
    wide = new_guard(proxy.environment(CURRENT_READ_ONLY), *wide_scope(further)).start()
    living, held = (Nlb(aws, name, network=network) for name, network in further.items())
    for nlb in (living, held):
        wait_until_recorded(kube, nlb.service)
    wide.kill()
    kube.delete("services", "account")
    narrow = aws_guard()
    wait_for_phase(kube, held.service, "Unknown")
    eventually(lambda: narrow.metrics()[NEVER_SEEN] == 1, "the living Service's address to be missed")
    kube.delete("services", "vpc")
    wait_for_phase(kube, living.service, "Unknown")
    steadily(lambda: len(kube.items("services")) == 2, "both are held", 2)


def test_an_address_that_came_and_went_between_two_listings_holds_nothing(kube, aws, proxy, aws_guard):
    aws_guard()
    wait_until_recorded(kube, Nlb(aws, "earlier").service)
    proxy.faults = [Fault("DescribeLoadBalancers", error(500, "InternalFailure"))]
    brief = Nlb(aws, "brief")
    eventually(lambda: record(kube, brief.service).get("addresses"), "the address to be on record")
    kube.delete("services", "brief")
    eventually(lambda: "current" not in record(kube, brief.service), "the deletion to be on record")
    brief.delete()
    proxy.faults = []
    wait_until_gone(kube, brief.service)


def test_teardown_needs_the_whole_scope_and_sweep_takes_it_from_the_receipt(
    kube, aws, proxy, further, tmp_path
):
    nlbs = [Nlb(aws, "near"), *(Nlb(aws, name, network=network) for name, network in further.items())]
    made = {identifier for nlb in nlbs for _, identifier in nlb.resources}
    commands = Commands(kube, tmp_path, proxy.environment(CURRENT_REPAIR) | {"AWS_REGION": REGION})
    role, second_vpc, central_vpc = wide_scope(further)
    assert nlbs[2].hostname in commands.teardown("--repair", second_vpc, expect=4)["cause"]
    assert f"{further['account'].vpc} is not in account" in commands.audit(central_vpc, expect=4)["cause"]
    released = Commands(kube, tmp_path, proxy.environment(REPAIR))
    assert "sts:AssumeRole" in released.audit(role, expect=4)["cause"]
    assert not any(map(is_terminating, kube.items("services")))

    assert ids(commands.teardown(*wide_scope(further), expect=3)["remaining"]) == made
    assert proxy.writes() == []
    aws.destroy_machine()
    for nlb in nlbs[1:]:
        nlb.deregister(nlb.target_group)
    commands.sweep(f"--receipt={commands.receipt}", "--repair", expect=0)
    assert in_both_accounts(aws) == set()


def test_fargates_nodes_do_not_hide_the_instances(kube, aws, proxy):
    for number in range(100):
        name = f"fargate-ip-192-0-2-{number}"
        spec = {"providerID": f"aws:///us-east-1a/0123456789-{number:032x}/{name}"}
        kube.create("nodes", {"metadata": {"name": name}, "spec": spec})
    assert aws.network.vpc in command(kube, "audit", env=proxy.environment(READ_ONLY)).stdout
