"""A stand-in for the AWS reads that cloudhold makes. moto takes seconds for a page of a large account."""

import random
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl

from simulators.common.listener import Listener
from simulators.common.messages import Request, Response

VPC, INSTANCE, CLUSTER = "vpc-1", "i-0a", "c1"
OWNED = {f"kubernetes.io/cluster/{CLUSTER}": "owned"}

_ARN = "arn:aws:elasticloadbalancing:us-east-1:123456789012:{}/0123456789abcdef"
_MOST_TAGGED = 20


def _xml(**children: object) -> str:
    return "".join(f"<{name}>{value}</{name}>" for name, value in children.items())


def _members(items: Iterable[str]) -> str:
    return "".join(_xml(member=item) for item in items)


_MACHINE = _xml(
    instanceId=INSTANCE,
    vpcId=VPC,
    instanceState=_xml(name="running"),
    tagSet=_xml(item=_xml(key=next(iter(OWNED)), value="owned")),
)
_EC2_ANSWERS = {
    "DescribeInstances": _xml(reservationSet=_xml(item=_xml(instancesSet=_xml(item=_MACHINE)))),
    "DescribeVpcs": _xml(vpcSet=_xml(item=_xml(vpcId=VPC))),
    "DescribeSecurityGroups": _xml(securityGroupInfo=""),
    "DescribeNetworkInterfaces": _xml(
        networkInterfaceSet=_xml(item=_xml(networkInterfaceId="eni-1", attachment=_xml(instanceId=INSTANCE)))
    ),
}
_HEALTHY = _xml(Target=_xml(Id=INSTANCE), TargetHealth=_xml(State="healthy"))
_FIXED_RESULTS = {
    "GetCallerIdentity": _xml(Account="123456789012"),
    "DescribeTargetHealth": _xml(TargetHealthDescriptions=_members([_HEALTHY])),
    "DescribeLoadBalancerAttributes": _xml(Attributes=""),
}


@dataclass(frozen=True)
class _Resource:
    description: str
    tags: dict[str, str]


class _RefusalError(Exception):
    pass


class AwsAccount:
    """It has one Node's machine, and network load balancers with their target groups."""

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        #: The share of Elastic Load Balancing's calls that it refuses.
        self.throttled_share = 0.0
        self.throttled = 0
        self._resources: dict[str, _Resource] = {}
        self._lock, self._dice = threading.Lock(), random.Random(1)
        self.listener = Listener(self.answer)

    def environment(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": self.listener.url, "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}

    @staticmethod
    def hostname(balancer: str) -> str:
        return f"{balancer}-0123456789abcdef.elb.us-east-1.amazonaws.com"

    def add_balancer(self, name: str, tags: dict[str, str]) -> str:
        arn = _ARN.format(f"loadbalancer/net/{name}")
        fields = _xml(LoadBalancerArn=arn, LoadBalancerName=name, DNSName=self.hostname(name), VpcId=VPC)
        return self._add(arn, fields, tags)

    def add_target_group(self, name: str, tags: dict[str, str], *balancers: str) -> str:
        arn = _ARN.format(f"targetgroup/{name}")
        fields = _xml(TargetGroupArn=arn, Port=80, VpcId=VPC, LoadBalancerArns=_members(balancers))
        return self._add(arn, fields, tags)

    def _add(self, arn: str, fields: str, tags: dict[str, str]) -> str:
        with self._lock:
            self._resources[arn] = _Resource(fields, tags)
        return arn

    def remove(self, arn: str) -> None:
        with self._lock:
            del self._resources[arn]

    def answer(self, request: Request) -> Response:
        call = dict(parse_qsl(request.body.decode()))
        try:
            with self._lock:
                return Response(text=_xml(Response=self._serve(call)))
        except _RefusalError as refusal:
            error = _xml(ErrorResponse=_xml(Error=_xml(Code=refusal, Message=refusal)))
            return Response(403 if str(refusal) == "AccessDenied" else 400, text=error)

    def _serve(self, call: dict[str, str]) -> str:
        action = call.get("Action", "")
        self.calls[action] += 1
        if action in _EC2_ANSWERS:
            return _EC2_ANSWERS[action]
        if action != "GetCallerIdentity" and self._dice.random() < self.throttled_share:
            self.throttled += 1
            raise _RefusalError("Throttling")
        readers: dict[str, Callable[[], str]] = {
            "DescribeLoadBalancers": lambda: self._list(call, "LoadBalancer"),
            "DescribeTargetGroups": lambda: self._list(call, "TargetGroup"),
            "DescribeTags": lambda: self._tags(call),
        }
        if call.get("Version") == "2012-06-01":
            result = _xml(LoadBalancerDescriptions="")
        elif action in readers:
            result = readers[action]()
        elif not (result := _FIXED_RESULTS.get(action, "")):
            raise _RefusalError("AccessDenied")
        return _xml(**{f"{action}Result": result})

    def _named(self, call: dict[str, str], prefix: str) -> list[str]:
        arns = [value for key, value in call.items() if key.startswith(prefix)]
        if missing := next((arn for arn in arns if arn not in self._resources), None):
            raise _RefusalError(
                "TargetGroupNotFound" if ":targetgroup/" in missing else "LoadBalancerNotFound"
            )
        return arns

    def _list(self, call: dict[str, str], kind: str) -> str:
        arns = self._named(call, f"{kind}Arns.") or [
            arn for arn in self._resources if f":{kind.lower()}/" in arn
        ]
        first = int(call.get("Marker", 0))
        end = first + min(400, int(call.get("PageSize", 400)))
        page = _members(self._resources[arn].description for arn in arns[first:end])
        return _xml(**{f"{kind}s": page}) + (_xml(NextMarker=end) if end < len(arns) else "")

    def _tags(self, call: dict[str, str]) -> str:
        def describe(arn: str) -> str:
            tags = (_xml(Key=key, Value=value) for key, value in self._resources[arn].tags.items())
            return _xml(ResourceArn=arn, Tags=_members(tags))

        arns = self._named(call, "ResourceArns.")
        if len(arns) > _MOST_TAGGED:
            raise _RefusalError("ValidationError")
        return _xml(TagDescriptions=_members(map(describe, arns)))
