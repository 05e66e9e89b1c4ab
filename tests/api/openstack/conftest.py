import pytest

from lab.conformance.openstack import OpenStack


@pytest.fixture
def cloud(kube):
    return OpenStack(kube)


@pytest.fixture
def project(cloud):
    return cloud.project


@pytest.fixture
def start_guard(cloud, new_guard):
    return lambda env, *flags: new_guard(env, *cloud.flags, *flags).start()
