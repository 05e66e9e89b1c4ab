"""Stands between cloudhold and moto. It injects faults, and is strict where AWS is and moto is not."""

import contextlib
import http.client
import json
import math
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from lab.aws import dependencies
from lab.aws.cloud import ACCOUNT, ACCOUNT_HEADER, REGION, AwsCluster, Moto
from lab.released import CURRENT_POLICIES, POLICIES, policy_files

SECRET = "lab-secret-key"
SESSION_TOKEN = "lab-session-token"
# These access keys have the rights of the released policies, which users keep when they upgrade.
READ_ONLY, REPAIR = "aws-read-only", "aws-repair"
# These have today's policies, and may assume any role. The role then has the same policy in its own account.
CURRENT_READ_ONLY, CURRENT_REPAIR = "current-read-only", "current-repair"
_INSTALLER = "installer"

_POLICIES = {
    READ_ONLY: policy_files("aws", "read-only", POLICIES),
    REPAIR: policy_files("aws", "repair", POLICIES),
    CURRENT_READ_ONLY: policy_files("aws", "read-only", CURRENT_POLICIES),
    CURRENT_REPAIR: policy_files("aws", "repair", CURRENT_POLICIES),
}

_AUTHORIZATION = re.compile(
    r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/.*SignedHeaders=([^,]+), Signature=(\w+)"
)


@dataclass
class Call:
    key: str
    service: str
    parameters: dict[str, str]
    at: float = field(default_factory=time.monotonic)

    @property
    def action(self) -> str:
        return self.parameters["Action"]

    @property
    def account(self) -> str:
        """A role's key is that of its caller, a dot, and the role's account."""
        return self.key.partition(".")[2] or ACCOUNT


@dataclass
class Reply:
    status: int
    body: str
    headers: dict[str, str] = field(default_factory=dict)


def error(status: int, code: str, message: str = "", service: str = "") -> Reply:
    if service == "eks":
        return Reply(status, json.dumps({"message": message}), {"x-amzn-errortype": code})
    detail = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    if service == "ec2":
        return Reply(status, f"<Response><Errors>{detail}</Errors></Response>")
    return Reply(status, f"<ErrorResponse>{detail}</ErrorResponse>")


@dataclass
class Fault:
    """Applies to calls whose action matches and which have `parameter`."""

    action: str
    reply: Reply | None = None
    parameter: str = "Action"
    stall: float = 0
    # Passes on only the first half of moto's answer.
    cut_short: bool = False
    # Answers from this account, as if the credentials were its.
    account: str = ""
    # It ends after this many calls.
    times: float = math.inf
    hits: int = 0

    def applies(self, call: Call) -> bool:
        fits = re.fullmatch(self.action, call.action) and self.parameter in call.parameters
        return bool(fits) and self.hits < self.times


@dataclass
class _Request:
    method: str
    path: str
    headers: dict[str, str]
    body: str

    def parameters(self) -> dict[str, str]:
        """EKS has paths where the other APIs have forms."""
        if self.method == "POST":
            return dict(parse_qsl(self.body))
        if self.path.startswith("/clusters?"):
            return {"Action": "ListClusters"}
        cluster = re.fullmatch(r"/clusters/([^/?]+)", self.path)
        return (
            {"Action": "DescribeCluster", "name": unquote(cluster[1])} if cluster else {"Action": self.path}
        )


@dataclass
class _Pause:
    begins: float
    parameter: str
    ended: threading.Event = field(default_factory=threading.Event)


class Proxy:
    def __init__(self, moto: Moto, host: str = "127.0.0.1") -> None:
        self.moto = moto
        self.calls: list[Call] = []
        self.faults: list[Fault] = []
        #: A call to any other region is refused.
        self.regions = {REGION}
        self.page_size: int | None = None
        self._pause: _Pause | None = None
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                headers = {key.lower(): value for key, value in self.headers.items()}
                reply = proxy._answer(_Request(self.command, self.path, headers, body))
                with contextlib.suppress(OSError):
                    self.send_response(reply.status)
                    for key, value in {
                        "Content-Length": str(len(reply.body.encode())),
                        **reply.headers,
                    }.items():
                        self.send_header(key, value)
                    self.end_headers()
                    self.wfile.write(reply.body.encode())

            do_GET = do_POST

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server((host, 0), Handler)
        self.url = f"http://{host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def environment(self, key: str) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": SESSION_TOKEN,
        }

    @contextlib.contextmanager
    def paused(self, after: float = 0, parameter: str = "Action") -> Iterator[None]:
        """Calls that have `parameter` and come `after` so many seconds wait until the block ends."""
        pause = self._pause = _Pause(time.monotonic() + after, parameter)
        try:
            yield
        finally:
            pause.ended.set()

    def delete_as_installer(self, cluster: AwsCluster) -> None:
        """Deletes the nodes' security group and the network, as Terraform would once the nodes are gone."""
        session = boto3.Session(_INSTALLER, SECRET, region_name=REGION)
        ec2 = session.client(
            "ec2", endpoint_url=self.url, config=Config(proxies={}, retries={"max_attempts": 0})
        )
        network = cluster.network
        within = {"Filters": [{"Name": "vpc-id", "Values": [network.vpc]}]}
        for group in ec2.describe_security_groups(**within)["SecurityGroups"]:
            if group["GroupId"] == cluster.node_group:
                ec2.delete_security_group(GroupId=cluster.node_group)
        for subnet in ec2.describe_subnets(**within)["Subnets"]:
            ec2.delete_subnet(SubnetId=subnet["SubnetId"])
        network.delete_routing()
        ec2.delete_vpc(VpcId=network.vpc)

    def writes(self) -> list[str]:
        reads = ("Describe", "Get", "List", "AssumeRole")
        return [call.action for call in self.calls if not call.action.startswith(reads)]

    def _answer(self, request: _Request) -> Reply:
        signed = _AUTHORIZATION.search(request.headers.get("authorization", ""))
        if not signed or not self._is_signed(signed, request):
            return error(403, "SignatureDoesNotMatch")
        call = Call(signed[1], signed[3], request.parameters())
        self.calls.append(call)
        if (pause := self._pause) and call.at >= pause.begins and pause.parameter in call.parameters:
            pause.ended.wait()
        fault = next((fault for fault in self.faults if fault.applies(call)), Fault(""))
        fault.hits += 1
        time.sleep(fault.stall)
        refusal = (
            fault.reply
            or _check_policy(call)
            or _check_strictly(call, self.moto.in_region(signed[2]).of_account(call.account))
        )
        if refusal:
            return refusal
        if call.action == "AssumeRole":
            return _assume_role(call)
        reply = self._forward(request, fault.account or call.account)
        if fault.cut_short:
            reply.body = reply.body[: len(reply.body) // 2]
        return reply

    def _forward(self, request: _Request, account: str) -> Reply:
        body = request.body
        if self.page_size:
            body = re.sub(r"PageSize=\d+", f"PageSize={self.page_size}", body)
        headers = {
            key: request.headers[key] for key in ("authorization", "content-type") if key in request.headers
        }
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.moto.port, timeout=60)
        ) as connection:
            connection.request(request.method, request.path, body, headers | {ACCOUNT_HEADER: account})
            response = connection.getresponse()
            text = response.read().decode()
        # Only an API that answers in JSON names its errors there.
        code = response.getheader("x-amzn-errortype") if request.method == "GET" else None
        return Reply(response.status, text, {"x-amzn-errortype": code} if code else {})

    def _is_signed(self, signed: re.Match[str], received: _Request) -> bool:
        key, region, service, names, signature = signed.groups()
        headers = {name: received.headers[name] for name in names.split(";")}
        request = AWSRequest(received.method, self.url + received.path, headers, received.body)
        request.context["timestamp"] = received.headers["x-amz-date"]
        signer = SigV4Auth(Credentials(key, SECRET), service, region)
        expected: str = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        return region in self.regions and signature == expected


def _assume_role(call: Call) -> Reply:
    """moto's own keys would have a secret and rights that this proxy does not know."""
    credentials = {
        "AccessKeyId": f"{call.key}.{call.parameters['RoleArn'].split(':')[4]}",
        "SecretAccessKey": SECRET,
        "SessionToken": SESSION_TOKEN,
        "Expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600)),
    }
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in credentials.items())
    result = f"<AssumeRoleResult><Credentials>{fields}</Credentials></AssumeRoleResult>"
    return Reply(200, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>")


def _check_strictly(call: Call, moto: Moto) -> Reply | None:
    arns = {value for key, value in call.parameters.items() if key.startswith("ResourceArns.")}
    if len(arns) > 20:
        return error(400, "ValidationError", "at most 20 resources")
    if arns and arns - {identifier for _, identifier in moto.resources()}:
        return error(400, "TargetGroupNotFound")
    if check := dependencies.CHECKS.get(call.action):
        parameter, dependants_of = check
        if dependants_of(moto, identifier := call.parameters[parameter]):
            return error(400, "DependencyViolation", f"{identifier} has a dependent object", "ec2")
    if call.action == "DeleteNetworkInterface":
        found = moto.ec2.describe_network_interfaces()["NetworkInterfaces"]
        if any(
            item["NetworkInterfaceId"] in call.parameters.values() and item["Status"] != "available"
            for item in found
        ):
            return error(400, "InvalidNetworkInterface.InUse", "it is attached", "ec2")
    if call.action == "DeleteLoadBalancer" and (arn := call.parameters.get("LoadBalancerArn")):
        attributes = moto.elbv2.describe_load_balancer_attributes(LoadBalancerArn=arn)["Attributes"]
        if {"Key": "deletion_protection.enabled", "Value": "true"} in attributes:
            return error(400, "OperationNotPermitted")
    return None


def _check_policy(call: Call) -> Reply | None:
    if call.key == _INSTALLER:
        return None
    policies = (json.loads(path.read_text()) for path in _POLICIES[call.key.partition(".")[0]])
    allowed = {
        action for policy in policies for statement in policy["Statement"] for action in statement["Action"]
    }
    if call.key in (CURRENT_READ_ONLY, CURRENT_REPAIR):
        allowed.add("sts:AssumeRole")
    if f"{call.service}:{call.action}" in allowed | {"sts:GetCallerIdentity"}:
        return None
    codes = {"ec2": "UnauthorizedOperation", "eks": "AccessDeniedException"}
    return error(403, codes.get(call.service, "AccessDenied"), service=call.service)
