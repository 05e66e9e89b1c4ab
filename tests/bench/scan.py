"""A scan of a large account. A stand-in answers, since moto takes seconds for a page."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from urllib.parse import parse_qsl

from bench.aws_account import AwsAccount
from bench.table import Row
from lab import tools
from lab.process import environment
from simulators.common.listener import Listener
from simulators.common.messages import Request, Response

REGIONS = [f"xx-region-{number}" for number in range(1, 18)]
CLUSTERS, RESOURCES_OF_EACH, BALANCERS_OF_EACH = 200, 25, 10
_EMPTY = {
    "DescribeInstances": "<reservationSet/>",
    "DescribeNetworkInterfaces": "<networkInterfaceSet/>",
    "DescribeVolumes": "<volumeSet/>",
    "DescribeSnapshots": "<snapshotSet/>",
    "DescribeAutoScalingGroups": "<{0}><AutoScalingGroups/></{0}>".format("DescribeAutoScalingGroupsResult"),
}
#: A call to a distant region takes about this long.
_LATENCY = 0.15


class _Regions:
    """An account for each region, chosen by the region in a call's signature."""

    def __init__(self, clusters: int) -> None:
        self.calls: Counter[str] = Counter()
        self.accounts = {region: AwsAccount() for region in REGIONS}
        for index in range(CLUSTERS * RESOURCES_OF_EACH):
            unit, part = divmod(index, RESOURCES_OF_EACH)
            account = self.accounts[REGIONS[unit % len(REGIONS)]]
            owner = f"ci-{unit % clusters}"
            tags = {"elbv2.k8s.aws/cluster": owner, "service.k8s.aws/stack": f"shop/web-{index}"}
            add = account.add_balancer if part < BALANCERS_OF_EACH else account.add_target_group
            add(f"k8s-shop-web-{index}", tags)
        self.listener = Listener(self._answer)

    def _answer(self, request: Request) -> Response:
        time.sleep(_LATENCY)
        action = dict(parse_qsl(request.body.decode())).get("Action", "ListClusters")
        self.calls[action] += 1
        if action == "ListClusters":
            return Response(body={"clusters": []})
        if action == "DescribeRegions":
            items = "".join(f"<item><regionName>{region}</regionName></item>" for region in REGIONS)
            return Response(text=f"<Response><regionInfo>{items}</regionInfo></Response>")
        if action in _EMPTY:
            return Response(text=f"<Response>{_EMPTY[action]}</Response>")
        signed = re.search(r"/\d{8}/([^/]+)/", request.headers["authorization"])
        assert signed
        return self.accounts[signed[1]].answer(request)


def _scan(clusters: int) -> tuple[float, float, int]:
    """The seconds, the peak memory in MiB, and the calls."""
    regions = _Regions(clusters)
    keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_REGION": REGIONS[0]}
    env, began = environment(keys | {"AWS_ENDPOINT_URL": regions.listener.url}), time.monotonic()
    arguments = [str(tools.cloudhold()), "scan", "--all-regions", "-o", "json"]
    with subprocess.Popen(arguments, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        report = json.load(process.stdout)
        *_, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    regions.listener.stop()
    assert (report["failures"], len(report["clusters"])) == ([], clusters), report["failures"]
    assert sum(len(row["resources"]) for row in report["clusters"]) == CLUSTERS * RESOURCES_OF_EACH
    return seconds, usage.ru_maxrss / 1024, regions.calls.total()


def measure(_scale: float) -> list[Row]:
    (seconds, mebibytes, calls), (*_, calls_for_few) = _scan(CLUSTERS), _scan(len(REGIONS))
    what = "Scan of 200 clusters and 5,000 resources in 17 regions"
    return [
        Row(
            what, f"{seconds:.1f} s, {mebibytes:.0f} MiB", "60 s, 128 MiB", seconds <= 60 and mebibytes <= 128
        ),
        Row(
            "Its cloud calls, and those for the same resources in 17 clusters",
            f"{calls} and {calls_for_few}",
            "the same",
            calls == calls_for_few,
        ),
    ]
