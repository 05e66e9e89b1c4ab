import contextlib

import pytest

from lab.accounts import AwsAccount, AzureAccount, GcpAccount
from lab.aws.proxy import Proxy
from lab.control_plane import ControlPlane
from lab.gcp import permissions_used, role
from simulators.azure import AzureSimulator
from simulators.gcp import READ_ONLY, READ_WRITE, Compute


@pytest.fixture
def plane(tmp_path):
    """A control plane that the test may kill, and where cloudhold was never installed."""
    (folder := tmp_path / "plane").mkdir()
    plane = ControlPlane(folder)
    yield plane
    plane.stop()


@pytest.fixture(params=["aws", "gcp", "azure"])
def account(request, plane, tmp_path):
    kube = plane.start()
    with contextlib.ExitStack() as stack:
        if request.param == "aws":
            moto = request.getfixturevalue("moto")
            stack.callback((proxy := Proxy(moto)).stop)
            account = AwsAccount(kube, tmp_path, moto, proxy)
        elif request.param == "gcp":
            account = GcpAccount(kube, tmp_path, stack.enter_context(Compute()))
        else:
            account = AzureAccount(kube, tmp_path, stack.enter_context(AzureSimulator()))
        stack.callback(account.kill_controller)
        yield account
        if request.param == "gcp":
            for token in (READ_ONLY, READ_WRITE):
                assert permissions_used(account.compute, token) <= role(token), "a role lacks a permission"
