"""From the controller letting go of one settled Service, with the cloud clean, to the Service being gone."""

import math
import statistics
import time
from contextlib import closing

from bench import manifests
from bench.client import Connection, watch
from bench.controller import LoadBalancer
from bench.stage import Stage, new_stage
from bench.table import Row
from lab.kube import FINALIZER, finalizers

_SAMPLES = 40
_BACK_TO_BACK = 3
# The rate limit takes 2.8 s to earn back the 14 calls of a listing, after which a deletion is on its own.
_GAP = 3


def _seconds_to_release(stage: Stage, connection: Connection, balancer: LoadBalancer) -> float:
    deleted = connection.call("DELETE", manifests.path(balancer.item))
    stage.controller.clean_cloud(balancer)
    listings = stage.listings()
    began = time.monotonic()
    assert finalizers(stage.controller.let_go(connection, balancer)) == [FINALIZER]
    events = watch(stage.kube, "services", deleted["metadata"]["resourceVersion"])
    next(item for event, item in events if event == "DELETED" and item["metadata"]["uid"] == balancer.uid)
    took = time.monotonic() - began
    assert stage.listings() > listings, "it was released without a look at the cloud"
    return took


def measure(scale: float) -> list[Row]:
    with new_stage() as stage, closing(Connection(stage.kube)) as connection:
        balancers = stage.provision_services("shop", round(_SAMPLES * scale) + _BACK_TO_BACK)
        stage.guard_until_settled(balancers)
        alone = []
        for balancer in balancers[_BACK_TO_BACK:]:
            time.sleep(_GAP)
            alone.append(_seconds_to_release(stage, connection, balancer))
        crowded = max(_seconds_to_release(stage, connection, each) for each in balancers[:_BACK_TO_BACK])
    p99 = sorted(alone)[math.ceil(0.99 * len(alone)) - 1]
    return [
        Row(
            "Controller lets go to object gone, one settled object",
            f"p99 {p99:.2f} s and median {statistics.median(alone):.2f} s of {len(alone)}; "
            f"up to {crowded:.1f} s straight after another",
            "p99 at most 2 s",
            p99 <= 2,
        )
    ]
