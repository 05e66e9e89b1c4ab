import pytest

from lab.control_plane import wipe_configurations
from lab.instances.cluster import CATALOG, install_crds, register, remove_crds
from lab.instances.servers import PASSWORD, Broker


@pytest.fixture
def start(kube, new_guard):
    """Starts a guard that is told no provider. Afterwards, no credential may have got out."""
    guards = []

    def start_guard(*flags):
        guards.append(new_guard({}, "--grace=2s", *flags).start())
        return guards[-1]

    yield start_guard
    for guard in guards:
        guard.kill()
    written = [guard.log() for guard in guards], kube.items("footprints"), kube.items("events")
    wipe_configurations(kube)
    remove_crds(kube)
    assert PASSWORD not in str(written)


@pytest.fixture
def broker(kube, tmp_path):
    """A broker behind TLS, and Service Catalog's CRDs."""
    install_crds(kube, CATALOG)
    server = Broker(tmp_path)
    yield server
    server.stop()


@pytest.fixture
def guard(kube, broker, start):
    """With --repair, which must never deprovision."""
    register(kube, broker.url, certificate=broker.certificate)
    return start("--repair")
