"""One real node for all the tests. Each test installs cloudhold, and leaves the cluster without it."""

import os
import shutil
import types

import pytest

from lab import node, tools
from lab.aws.cloud import AwsCluster, Network
from lab.aws.proxy import Proxy
from lab.control_plane import wipe_objects
from lab.guard import command
from lab.kube import SYSTEM
from lab.process import eventually, run

IMAGE = f"{node.REGISTRY}/cloudhold:test"


@pytest.fixture(scope="session")
def lab(moto, tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    moto.reset()
    cluster, aws = node.OneNodeCluster(folder), AwsCluster(Network(moto), None, folder)
    aws.admin = cluster.start_with_node(aws.provider_id)
    aws.start_controller()
    files = folder / "files"
    files.mkdir()
    shutil.copy(tools.cloudhold(), files)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", files)
    programs = [tools.program(tools.KUBERNETES, "kubectl").parent, tools.program("helm").parent]
    env = {
        **cluster.builder_environment(),
        "PATH": ":".join([*map(str, programs), os.environ["PATH"]]),
        "KUBECONFIG": str(aws.admin.kubeconfig),
        "BUILDER": "buildah",
        "BUILD_FLAGS": f"--build-context files={files}",
    }
    run(["buildah", "build", *env["BUILD_FLAGS"].split(), "--tag", IMAGE, tools.ROOT], env)
    run(["buildah", "push", IMAGE], env)
    yield types.SimpleNamespace(aws=aws, env=env, image=IMAGE)
    aws.stop_controller()
    cluster.stop()


@pytest.fixture
def proxy(moto):
    server = Proxy(moto, node.ADDRESS)
    yield server
    server.stop()


@pytest.fixture
def kube(lab):
    admin = lab.aws.admin
    yield admin
    print(admin.kubectl("get", "pods", "-n", SYSTEM).stdout)
    print(
        admin.kubectl(
            "logs", "-n", SYSTEM, "-l", "app.kubernetes.io/name=cloudhold", "--tail=60", expect=None
        ).stdout
    )
    command(admin, "uninstall", "--yes")
    wipe_objects(admin)
    admin.delete("namespaces", SYSTEM)
    eventually(lambda: not admin.find("namespaces", SYSTEM), "the namespace to go")
