"""What a living cluster on Google Cloud has stopped using."""

from lab.guard import provision
from lab.kube import service
from lab.teardown import Commands, ids
from simulators.gcp import READ_ONLY


def test_a_shared_health_check_is_listed_once_no_load_balancer_has_it(kube, gcp, tmp_path):
    compute, commands = gcp.compute, Commands(kube, tmp_path, gcp.environment(READ_ONLY))
    gcp.start_service_controller()
    provision(kube, service("web"))
    assert commands.audit(expect=0)["unused"] == []
    gcp.stop()
    (pool,) = (path for path in gcp.paths() if "/targetPools/" in path)
    (check,) = (path for path in gcp.paths() if "/httpHealthChecks/" in path)
    compute.update(pool, {"healthChecks": []})
    assert ids(commands.audit(expect=0)["unused"]) == {check}

    compute.remove(check)
    (firewall,) = (path for path in gcp.paths() if path.endswith("-node-http-hc"))
    assert ids(commands.audit(expect=0)["unused"]) == {firewall}
