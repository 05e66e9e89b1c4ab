"""Peak memory and start-up time in a large cluster, and in a tenth of it."""

import time
from dataclasses import dataclass

from bench import manifests
from bench.client import in_parallel
from bench.stage import Stage, new_stage
from bench.table import Row
from bench.usage import cpu_seconds, peak_mebibytes, program_mebibytes
from lab.process import eventually

_NAMESPACES = 100
# In each namespace. `_GUARDED` of either kind have a load balancer.
_SERVICES, _INGRESSES, _GUARDED = 100, 50, 10


@dataclass(frozen=True)
class Cost:
    mebibytes: float
    program_mebibytes: float
    cpu_seconds: float
    seconds: float


def _cost(stage: Stage, namespaces: int) -> Cost:
    guarded, others = [], []
    for namespace in (f"team-{number}" for number in range(namespaces)):
        stage.add_namespace(namespace)
        for number in range(_GUARDED):
            guarded.append(manifests.load_balancer(namespace, f"web-{number}"))
            guarded.append(manifests.ingress(namespace, f"app-{number}", "gce"))
        others += [manifests.headless_service(namespace, f"app-{n}") for n in range(_SERVICES - _GUARDED)]
        others += [manifests.ingress(namespace, f"app-{n}", "nginx") for n in range(_GUARDED, _INGRESSES)]
    in_parallel(
        stage.kube, lambda api, item: api.open("POST", manifests.collection_path(item), item).read(), others
    )
    balancers = in_parallel(stage.kube, stage.controller.provision, guarded)

    # A first install, which has every finalizer and Footprint to write.
    began = time.monotonic()
    guard, process = stage.start_guard()
    stage.wait_until_recorded(balancers)
    peak, cpu, seconds = peak_mebibytes(process), cpu_seconds(process), time.monotonic() - began
    guard.kill()
    assert stage.count_guarded() == len(balancers)

    # A restart, which has them to read, and then replaces one listing of the cloud with the next.
    listings = stage.listings()
    guard, process = stage.start_guard("--refresh=2s")
    eventually(lambda: stage.listings() >= listings + 4, "three whole listings", seconds=180)
    assert guard.metrics()['cloudhold_footprints{phase="Live"}'] == len(balancers)
    return Cost(max(peak, peak_mebibytes(process)), program_mebibytes(process), cpu, seconds)


def measure(scale: float) -> list[Row]:
    tenth = round(_NAMESPACES * scale / 10)
    with new_stage() as stage:
        small = _cost(stage, tenth)
    with new_stage() as stage:
        large = _cost(stage, tenth * 10)
    services, ingresses, guarded = (tenth * 10 * each for each in (_SERVICES, _INGRESSES, 2 * _GUARDED))
    growth = {
        f"memory (from {small.mebibytes:.0f} MiB)": large.mebibytes / small.mebibytes,
        f"CPU ({small.cpu_seconds:.2f} to {large.cpu_seconds:.2f} s)": large.cpu_seconds / small.cpu_seconds,
        f"time ({small.seconds:.1f} to {large.seconds:.1f} s)": large.seconds / small.seconds,
    }
    return [
        Row(
            f"Peak memory with {services:,} Services and {ingresses:,} Ingresses, {guarded:,} guarded",
            f"{large.mebibytes:.1f} MiB, {large.program_mebibytes:.0f} of them the binary's own pages",
            "at most 64 MiB",
            large.mebibytes <= 64,
        ),
        Row(
            "Growth from a tenth of that, until all are on record",
            ", ".join(f"{factor:.1f} times the {what}" for what, factor in growth.items()),
            "at most 10 times",
            max(growth.values()) <= 10,
        ),
    ]
