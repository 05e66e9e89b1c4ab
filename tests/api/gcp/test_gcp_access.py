"""Credentials, roles, and answers that must not pass for absence."""

from lab.gcp import permissions_used, role
from lab.guard import command, record, wait_for_phase, wait_until_gone
from lab.kube import service
from lab.process import eventually
from simulators.gcp import READ_ONLY, READ_WRITE, Failure, Fault
from simulators.gcp.names import from_service_uid


def ask(kube, env, *flags):
    """`repair` runs the preflight and one read, with the caller's credentials."""
    target = ("svc/default-http-backend", "-n", "kube-system")
    return command(kube, "repair", *target, "--provider=gcp", *flags, env=env, expect=None).stdout


def test_each_kind_of_credentials_works_and_makes_the_calls_of_the_roles(kube, gcp, tmp_path):
    compute = gcp.compute
    # This metadata server's account has no rights, so only the file can be what works.
    nobody = gcp.environment("nobody")
    files = [compute.key_file(tmp_path, READ_ONLY), compute.external_account_file(tmp_path, READ_ONLY)]
    for env in [
        gcp.environment(READ_ONLY),
        *(nobody | {"GOOGLE_APPLICATION_CREDENTIALS": str(f)} for f in files),
    ]:
        compute.clear_requests()
        assert "The cloud shows nothing left over" in ask(kube, env)
        command(kube, "audit", env=env)
        assert permissions_used(compute, READ_ONLY) == role(READ_ONLY)
    assert "HTTP 401" in ask(kube, nobody)

    deletable = {name.removesuffix(".list") for name in role(READ_ONLY)} - {
        "compute.instances",
        "compute.projects.get",
    }
    assert role(READ_WRITE) - role(READ_ONLY) == {
        *(f"{kind}.{verb}" for kind in deletable for verb in ("get", "delete")),
        *(f"compute.{scope}Operations.get" for scope in ("global", "region", "zone")),
        # Asked for besides `delete`, for an internal address and for a firewall.
        "compute.addresses.deleteInternal",
        "compute.networks.updatePolicy",
    }


def test_preflight_names_what_is_wrong(kube, gcp):
    env = gcp.environment(READ_ONLY)
    gcp.compute.add_project("empty-project")
    assert "but the Nodes are in test-project" in ask(kube, env, "--gcp-project=empty-project")
    assert "is not the Shared VPC host" in ask(kube, env, "--gcp-network-project=empty-project")
    assert f"says {gcp.cluster.uid}" in ask(kube, env, "--gcp-cluster-uid=another")
    kube.delete("nodes")
    assert "HTTP 404" in ask(kube, env, "--gcp-project=no-such-project", "--gcp-region=us-central1")
    gcp.compute.inject(Fault(Failure.FORBIDDEN, path="/(firewalls|targetPools)$"))
    said = ask(kube, env, "--gcp-project=test-project", "--gcp-region=us-central1")
    assert "lack, in test-project: compute.firewalls.list, compute.targetPools.list" in said


def test_a_partial_list_and_a_failed_operation_keep_the_hold(kube, gcp, gcp_guard):
    compute = gcp.compute
    gcp_guard("--repair")
    compute.inject(Fault(Failure.UNREACHABLES))
    web = kube.create("services", service("web"))
    # The partial list leaves it out.
    backend = f"regions/{gcp.cluster.region}/backendServices/{from_service_uid(web['metadata']['uid'])}"
    compute.add(backend)
    kube.delete("services", "web")
    assert "is unreachable" in wait_for_phase(kube, web, "Unknown")["readRetry"]["cause"]

    compute.operation_delay = 1
    compute.clear_faults()
    compute.inject(Fault(Failure.OPERATION_ERROR))
    cause = eventually(lambda: record(kube, web).get("repairRetry", {}).get("cause"))
    assert "the operation failed: INTERNAL_ERROR" in cause
    assert compute.get(backend)

    compute.clear_faults()
    wait_until_gone(kube, web)
    assert gcp.paths() == set()
