"""Shows a scan of an account, a leak without cloudhold, and then the same steps with it."""

import contextlib
import json
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from lab.aws import leftovers
from lab.aws.cloud import NLB, REGION, TYPE, AwsCluster, Moto, Network, Resource
from lab.aws.proxy import CURRENT_READ_ONLY, READ_ONLY, REPAIR, Proxy
from lab.control_plane import ControlPlane, install
from lab.guard import Guard, command, provision, wait_for_phase, wait_until_gone
from lab.kube import Json, Kube, finalizers, service
from lab.process import eventually

EDIT = {"metadata": {"annotations": {TYPE: None}}, "spec": {"type": "ClusterIP"}}


def heading(text: str) -> None:
    print(f"\n=== {text}", flush=True)


def kubectl(kube: Kube, *arguments: str) -> None:
    print(f"\n$ kubectl {shlex.join(arguments)}")
    done = kube.kubectl(*arguments, expect=None)
    print(done.stderr + done.stdout, end="", flush=True)


def cloudhold(kube: Kube, *arguments: str, env: dict[str, str] | None = None, expect: int = 0) -> None:
    print(f"\n$ cloudhold {shlex.join(arguments)}", flush=True)
    print(command(kube, *arguments, env=env, expect=expect).stdout, end="", flush=True)


def show_cloud(resources: set[Resource]) -> None:
    print(f"\nAWS has {len(resources)} resources from this Service" + (":" if resources else "."))
    for kind, identifier in sorted(resources):
        print(f"  {kind:21}  {identifier}")


def change_type_and_delete(kube: Kube, name: str) -> Json:
    print(f"\nService {name} gets an NLB. Then one edit sets ClusterIP and drops its annotation.")
    item = provision(kube, service(name, NLB))
    kubectl(kube, "patch", f"svc/{name}", "--type=merge", "-p", json.dumps(EDIT))
    eventually(
        lambda: not any("kubernetes.io" in finalizer for finalizer in finalizers(kube.get("services", name)))
    )
    kubectl(kube, "delete", f"svc/{name}", "--wait=false")
    return item


def start_cluster(moto: Moto, kube: Kube, folder: Path, cleanup: contextlib.ExitStack) -> AwsCluster:
    moto.reset()
    kube.delete("nodes")
    cluster = AwsCluster(Network(moto), kube, folder)
    cluster.register_node()
    cleanup.callback(cluster.stop_controller)
    cluster.start_controller()
    return cluster


def seed_dead_clusters(moto: Moto) -> None:
    moto.reset()
    on_eks, self_managed = Network(moto, "ci-4711"), Network(moto, "staging")
    leftovers.mark_as_eksctls(on_eks)
    leftovers.add_nlb(on_eks)
    leftovers.add_target_group(on_eks)
    for network in (on_eks, self_managed):
        leftovers.add_classic(network)


def demo(cleanup: contextlib.ExitStack) -> None:
    print(
        "Starting etcd, kube-apiserver, Kubernetes' own service controller and moto, on loopback.", flush=True
    )
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cloudhold-demo-")))
    moto, plane = Moto(folder), ControlPlane(folder)
    cleanup.callback(moto.process.stop)
    cleanup.callback(plane.stop)
    kube = plane.start()
    proxy = Proxy(moto)
    cleanup.callback(proxy.stop)

    heading("A scan finds what destroyed clusters have left in an account, and needs only cloud credentials")
    seed_dead_clusters(moto)
    cloudhold(kube, "scan", env=proxy.environment(CURRENT_READ_ONLY) | {"AWS_REGION": REGION}, expect=3)

    cluster = start_cluster(moto, kube, folder, cleanup)
    heading("Without cloudhold")
    wait_until_gone(kube, change_type_and_delete(kube, "web"))
    kubectl(kube, "get", "svc/web")
    show_cloud(moto.resources())
    cluster.stop_controller()

    heading("With cloudhold, in a fresh account: read-only, and with a grace of 4 s")
    start_cluster(moto, kube, folder, cleanup)
    install(kube)
    guard = Guard(kube, folder, proxy.environment(READ_ONLY))
    cleanup.callback(guard.kill)
    guard.start()
    web = change_type_and_delete(kube, "web")
    wait_for_phase(kube, web, "Leaked")
    kubectl(kube, "get", "footprints")
    cloudhold(kube, "why", "svc/web", expect=3)

    heading("Repair deletes the leftovers, and the Service is released once the cloud confirms")
    cloudhold(kube, "repair", "svc/web", "--yes", env=proxy.environment(REPAIR))
    wait_until_gone(kube, web)
    kubectl(kube, "get", "svc/web")
    show_cloud(moto.resources())

    heading("Or keep the leftovers on purpose, which is recorded")
    wait_for_phase(kube, change_type_and_delete(kube, "api"), "Leaked")
    cloudhold(kube, "release", "svc/api", "--reason", "DNS still points at it", "--yes")
    cloudhold(kube, "status", expect=3)


def main() -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with contextlib.ExitStack() as cleanup:
            demo(cleanup)
    except KeyboardInterrupt:
        return 130
    finally:
        print("\nEverything that the demo started has stopped.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
