"""ServiceInstances in a teardown, with Service Catalog dead."""

import pytest

from lab.guard import command
from lab.instances.cluster import CATALOG, PROVISIONED, Instance, create, provision, register
from lab.instances.servers import PASSWORD
from lab.kube import ApiError
from lab.teardown import Commands, ids


@pytest.mark.parametrize("has_guard", [True, False])
def test_an_instance_remains_until_a_flag_decides(kube, broker, start, has_guard, tmp_path):
    register(kube, broker.url, certificate=broker.certificate)
    if has_guard:
        start()
    commands = Commands(kube, tmp_path, {}, "--provider=broker")
    broker.states["orders"], broker.retrievable = "ready", has_guard
    references = {"clusterServiceClassRef": {"name": "class"}, "clusterServicePlanRef": {"name": "plan"}}
    instance = Instance.make(kube, CATALOG, "db", {"externalID": "orders", **references})
    instance.set_status(PROVISIONED)

    assert ids(commands.teardown("--repair", expect=3)["remaining"]) == {"orders"}
    assert ids(commands.teardown("--repair", "--instances=keep", expect=0)["kept"]) == {"orders"}
    assert "deletionTimestamp" not in kube.get("serviceinstances", "db")["metadata"]

    assert ids(commands.teardown("--instances=delete", expect=3)["remaining"]) == {"orders"}
    assert broker.deletes() == []
    commands.teardown("--instances=delete", "--repair", expect=0)
    assert (broker.states, len(broker.deletes()), commands.outcomes()) == ({}, 1, {"orders": "deleted"})
    assert PASSWORD not in commands.receipt.read_text()


def test_its_bindings_are_in_the_plan_and_go_first(kube, broker, guard, tmp_path):
    broker.states["orders"] = "ready"
    provision(kube, "db", "orders")
    for name, instance in [("app", "db"), ("of-another", "other")]:
        create(kube, CATALOG, "ServiceBinding", name, {"instanceRef": {"name": instance}})
    commands = Commands(kube, tmp_path, {}, "--provider=broker")
    said = commands.teardown("--instances=delete", "--repair", expect=0)["said"]
    assert f"ServiceBinding {kube.namespace}/app" in said and broker.states == {}
    left = kube.request("GET", f"/apis/{CATALOG}/namespaces/{kube.namespace}/servicebindings")["items"]
    assert [item["metadata"]["name"] for item in left] == ["of-another"]
    with pytest.raises(ApiError, match="being torn down"):
        create(kube, CATALOG, "ServiceBinding", "app", {"instanceRef": {"name": "db"}})


def test_a_released_instance_is_kept_and_a_confirmed_one_stays_confirmed(kube, broker, guard, tmp_path):
    broker.states.update(kept="ready", ended="ready")
    kept, ended = provision(kube, "kept", "kept"), provision(kube, "ended", "ended")
    for instance in (kept, ended):
        instance.end({})
    command(kube, "release", kept.target, "--reason=it moves", "--yes")
    commands = Commands(kube, tmp_path, {}, "--provider=broker")
    assert "ended is left over" in commands.teardown("--instances=delete", "--repair", expect=0)["said"]
    assert broker.states == {"kept": "ready"}
    ended.wait_until_let_go()
    commands.teardown("--instances=delete", expect=0)
    assert ids(commands.teardown(expect=0)["kept"]) == {"kept"}
