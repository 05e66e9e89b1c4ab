"""teardown, audit and sweep on each cloud that has a real service controller, beside a cluster called c10."""

import json
import subprocess
import threading
import time

import pytest

from lab import tools
from lab.accounts import STRAY, AzureAccount, GcpAccount
from lab.process import environment
from lab.teardown import ids

# Both the real controllers and cloudhold limit their calls to a few each second.
pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]


def cloudhold(account, *arguments, expect):
    """Has the rights to write only with --repair. Afterwards, no bystander may have changed."""
    env = account.environment("--repair" in arguments) | {"KUBECONFIG": str(account.kube.kubeconfig)}
    done = subprocess.run(
        [
            tools.cloudhold(),
            *arguments,
            *account.flags * (arguments[0] != "sweep"),
            "--repair-limit=1000",
            "--settle=1s",
            "-o",
            "json",
        ],
        env=environment(env),
        cwd=account.folder,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == expect, done.stderr[-4000:] + done.stdout[-4000:]
    account.check_bystanders()
    return done.stderr if expect == 1 else json.loads(done.stdout)


def teardown(account, *flags, expect):
    return cloudhold(account, "teardown", "--context=lab", "--yes", *flags, expect=expect)


# Twelve have two internal load balancers, so one is left whichever the controller begins with.
@pytest.mark.parametrize("count", [12, pytest.param(50, marks=pytest.mark.large, id="fifty")])
def test_many_load_balancers_and_a_controller_that_dies_as_deletion_starts(account, count):
    account.populate(count)
    made = account.ours()
    healthy = cloudhold(account, "audit", expect=0)
    assert (healthy["inUse"], healthy["orphans"], healthy["stranded"]) == (len(made), [], [])

    def kill_once_it_has_begun():
        # Not `eventually`, whose pauses would give the controller time for several load balancers.
        while len(account.ours()) == len(made) and not has_ended.wait(0.05):
            pass
        account.kill_controller()

    has_ended, killer = threading.Event(), threading.Thread(target=kill_once_it_has_begun)
    killer.start()
    try:
        read_only = teardown(account, "--grace=15s", expect=3)
    finally:
        has_ended.set()
        killer.join()
    # cloudhold has changed nothing in the cloud, so this is what destroying the cluster would leak.
    leak = account.ours()
    print(f"{type(account).__name__}: {len(leak)} of {len(made)} resources would leak")
    assert len(made) > len(leak) > len(made) / 2
    assert ids(read_only["remaining"]) == leak
    assert [STRAY in item["id"] for item in read_only["unattributed"]] == [True]

    started, is_azure = time.monotonic(), isinstance(account, AzureAccount)
    repaired = teardown(account, "--repair", "--grace=2s", expect=3 if is_azure else 0)
    print(f"repaired in {time.monotonic() - started:.0f} s")
    assert ids(repaired["remaining"]) == account.ours()
    if is_azure:
        last = [item for item in repaired["remaining"] if item["kind"] == "frontend"]
        assert ["whose pools have machines" in item["blockedBy"] for item in last] == [True, True]
        assert {item["owner"] for item in repaired["remaining"]} == {item["owner"] for item in last}
    else:
        assert account.ours() == set()
    assert any(item["metadata"].get("finalizers") for item in account.kube.items("services"))

    receipt = json.loads((account.folder / repaired["receipt"]).read_text())
    outcomes = {line["id"]: line["outcome"] for line in receipt["resources"] if STRAY not in line["id"]}
    expected = dict.fromkeys(made, "gone") | dict.fromkeys(leak, "deleted")
    assert outcomes == expected | dict.fromkeys(account.ours(), "remains")


def test_the_whole_control_plane_is_killed(account, plane):
    kube, by_name = account.kube, ["--cluster-name=c1"]
    account.populate(0)
    cloudhold(account, "audit", "--receipt=birth.json", expect=0)
    account.provision(6)
    account.kill_controller()
    made, by_name = account.ours(), by_name + account.scope()

    # Behind the controller's back, one Service goes and another changes type.
    kube.patch("services", "web-0", {"metadata": {"finalizers": None}})
    kube.delete("services", "web-0")
    kube.patch("services", "web-3", {"metadata": {"finalizers": None}, "spec": {"type": "ClusterIP"}})
    found = cloudhold(account, "audit", expect=3)
    assert {item["owner"] for item in found["orphans"]} == {"Service default/web-0"}
    assert {item["owner"] for item in found["stranded"]} == {"Service default/web-3"}
    assert len(found["orphans"]) == len(found["stranded"]) == 3
    assert all(item["evidence"] and item["blocks"] for item in found["orphans"])
    for listing in account.broken_listings():
        assert cloudhold(account, "audit", expect=4)["cause"], listing

    sweep = ["sweep", "--receipt=birth.json"]
    assert "its API server answers" in cloudhold(account, *sweep, "--repair", "--yes", expect=1)
    kube.kubeconfig.write_text(kube.kubeconfig.read_text().replace(kube.token, "expired"))
    assert "Unauthorized" in cloudhold(account, *sweep, expect=1)
    plane.stop()
    for arguments in (sweep, ["sweep", *by_name]):
        assert "signs of life" in cloudhold(account, *arguments, "--repair", "--yes", expect=1)
    account.destroy_machines()
    for listing in account.broken_listings():
        assert cloudhold(account, *sweep, "--repair", "--yes", expect=4)["cause"], listing
    assert ids(cloudhold(account, *sweep, expect=3)["remaining"]) == account.ours() == made

    # On Google Cloud, only a Node's name ties a Service with a health check of its own to the cluster.
    swept = cloudhold(account, "sweep", *by_name, "--repair", "--yes", expect=0)
    assert {
        each for each in ids(swept["unattributed"]) - set(account.bystanders) if STRAY not in each
    } == account.ours()
    assert len(account.ours()) == (5 if isinstance(account, GcpAccount) else 0)
    swept = cloudhold(account, *sweep, "--repair", "--yes", expect=0)
    assert ([STRAY in item["id"] for item in swept["unattributed"]], account.ours()) == ([True], set())
