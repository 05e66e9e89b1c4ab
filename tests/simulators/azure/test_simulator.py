"""The behaviour that tests of the provider count on."""

import math
import ssl
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import pytest

from ..common.client import CallError, call
from ..common.messages import Json, Response
from . import (
    SUBSCRIPTION,
    TENANT,
    AzureCluster,
    AzureSimulator,
    add_frontend,
    add_private_link_service,
    add_public_ip,
    add_scale_set,
    add_security_rule,
    resource_id,
)

BALANCER = resource_id("loadBalancers", "kubernetes-internal")


@pytest.fixture
def cluster() -> Iterator[AzureCluster]:
    with AzureSimulator() as simulator:
        yield AzureCluster(simulator)


@pytest.fixture
def cloud(cluster: AzureCluster) -> AzureSimulator:
    """With an internal load balancer that has the frontends `a` and `b`, and a rule on `a`."""
    frontends = [{"name": name, "properties": {"subnet": {"id": cluster.subnet}}} for name in "ab"]
    rule = {"name": "a", "properties": {"frontendIPConfiguration": {"id": frontend("a")}}}
    properties = {
        "frontendIPConfigurations": frontends,
        "loadBalancingRules": [rule],
        "backendAddressPools": [{"name": "pool"}],
        "notYetInvented": [1],
    }
    cluster.cloud.put(BALANCER, {"properties": properties})
    return cluster.cloud


def frontend(name: str) -> str:
    return f"{BALANCER}/frontendIPConfigurations/{name}"


def arm(
    cloud: AzureSimulator, method: str, path: str, body: Json | None = None, who: str = "writer"
) -> Response:
    url = path if path.startswith("http") else f"{cloud.url}{path}?api-version=2025-05-01"
    headers = {"Authorization": f"Bearer {cloud.identity.token_for(who)}"}
    return call(method, url, body, headers | ({"If-Match": body["etag"]} if body else {}))


def read(cloud: AzureSimulator, path: str, who: str = "reader") -> Json:
    return arm(cloud, "GET", path, who=who).body or {}


def without_frontend(cloud: AzureSimulator, index: int) -> Json:
    balancer = read(cloud, BALANCER.upper())
    del balancer["properties"]["frontendIPConfigurations"][index]
    return balancer


def test_dropping_a_frontend_frees_its_address_and_nothing_else(cloud: AzureSimulator) -> None:
    before = cloud.private_addresses()
    arm(cloud, "PUT", BALANCER, without_frontend(cloud, 1))
    assert cloud.private_addresses() == {
        ip: holder for ip, holder in before.items() if holder != frontend("b")
    }
    assert cloud.get(BALANCER)["properties"]["notYetInvented"] == [1]


def test_a_write_that_loses_a_race_gets_412(cloud: AzureSimulator) -> None:
    cloud.faults.before(lambda _: cloud.put(BALANCER, cloud.get(BALANCER)), method="PUT", times=1)
    with pytest.raises(CallError, match="412"):
        arm(cloud, "PUT", BALANCER, without_frontend(cloud, 1))
    arm(cloud, "PUT", BALANCER, without_frontend(cloud, 1))


def test_what_is_in_use_cannot_be_removed(cloud: AzureSimulator) -> None:
    with pytest.raises(CallError, match="InvalidResourceReference"):
        arm(cloud, "PUT", BALANCER, without_frontend(cloud, 0))
    link = add_private_link_service(cloud, "link", frontend("b"), connections=["guest"])["id"]
    with pytest.raises(CallError, match="InUseByPrivateLinkService"):
        arm(cloud, "PUT", BALANCER, without_frontend(cloud, 1))
    with pytest.raises(CallError, match="WithPrivateEndpointConnections"):
        arm(cloud, "DELETE", link)
    arm(cloud, "DELETE", f"{link}/privateEndpointConnections/guest")
    arm(cloud, "DELETE", link)
    add_scale_set(cloud, "set", f"{BALANCER}/backendAddressPools/pool")
    with pytest.raises(CallError, match="InUseByVirtualMachineScaleSet"):
        arm(cloud, "DELETE", BALANCER)


def test_a_public_ip_shows_its_frontend_and_cannot_go_before_it(cloud: AzureSimulator) -> None:
    address, balancer = add_public_ip(cloud, "ip", "elsewhere")["id"], resource_id("loadBalancers", "public")
    attached = add_frontend(cloud, balancer, "web", public_ip=address, rules=["web-TCP-80"])
    assert read(cloud, address)["properties"]["ipConfiguration"] == {"id": attached["id"]}
    with pytest.raises(CallError, match="PublicIPAddressCannotBeDeleted"):
        arm(cloud, "DELETE", address)
    arm(cloud, "DELETE", balancer)
    arm(cloud, "DELETE", address)
    assert cloud.resources("publicIPAddresses") == []


def test_a_security_rule_cannot_be_left_without_a_destination(cluster: AzureCluster) -> None:
    rule = add_security_rule(cluster.cloud, cluster.security_group, "shared", ["198.18.0.1", "198.18.0.2"])
    rule["properties"]["destinationAddressPrefixes"] = []
    with pytest.raises(CallError, match="SecurityRuleParameterMissingOrInvalid"):
        arm(cluster.cloud, "PUT", rule["id"], rule)
    arm(cluster.cloud, "DELETE", rule["id"])
    assert cluster.cloud.find(rule["id"]) is None


def test_a_plain_machine_loses_its_pool_when_the_load_balancer_goes(cloud: AzureSimulator) -> None:
    interface, pool = resource_id("networkInterfaces", "node-0-nic"), f"{BALANCER}/backendAddressPools/pool"
    with cloud.edit(interface) as resource:
        resource["properties"]["ipConfigurations"][0]["properties"]["loadBalancerBackendAddressPools"] = [
            {"id": pool}
        ]
    assert cloud.get(pool)["properties"]["backendIPConfigurations"]
    arm(cloud, "DELETE", BALANCER)
    assert not cloud.get(f"{interface}/ipConfigurations/ipv4")["properties"][
        "loadBalancerBackendAddressPools"
    ]


@pytest.mark.parametrize("outcome", ["Succeeded", "Failed"])
def test_an_accepted_delete_is_not_a_finished_one(cloud: AzureSimulator, outcome: str) -> None:
    cloud.operations.seconds = math.inf
    if outcome == "Failed":
        cloud.operations.fail_next(BALANCER)
    operation = arm(cloud, "DELETE", BALANCER).headers["Azure-AsyncOperation"]
    assert read(cloud, operation)["status"] == "InProgress"
    assert read(cloud, BALANCER)["properties"]["provisioningState"] == "Deleting"
    cloud.finish_operations()
    assert read(cloud, operation)["status"] == outcome
    assert (cloud.find(BALANCER) is None) == (outcome == "Succeeded")


@pytest.mark.parametrize(
    ("path", "code"),
    [
        (resource_id("loadBalancers", "other"), "ResourceNotFound"),
        (resource_id("loadBalancers", "", "typo"), "ResourceGroupNotFound"),
        (BALANCER.replace(SUBSCRIPTION, TENANT), "SubscriptionNotFound"),
    ],
)
def test_a_404_says_what_is_missing(cloud: AzureSimulator, path: str, code: str) -> None:
    with pytest.raises(CallError, match=f"404 .*'{code}'"):
        read(cloud, path)


def test_only_the_controller_writes_in_a_locked_group(cloud: AzureSimulator) -> None:
    cloud.lock_down()
    with pytest.raises(CallError, match="'AuthorizationFailed"):
        arm(cloud, "DELETE", BALANCER, who="reader")
    with pytest.raises(CallError, match="DenyAssignmentAuthorizationFailed"):
        arm(cloud, "DELETE", BALANCER)
    arm(cloud, "DELETE", BALANCER, who="controller")


def test_a_subscription_list_pages_and_hides_what_is_denied(cloud: AzureSimulator) -> None:
    cloud.page_size, cloud.api.empty_first_page = 1, True
    for group in ("a", "b", "c"):
        add_public_ip(cloud, group, group)
    cloud.credentials["reader"].denied_groups.add("b")
    pages = [read(cloud, f"/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Network/publicIPAddresses")]
    while "nextLink" in pages[-1]:
        pages.append(read(cloud, pages[-1]["nextLink"]))
    assert [[item["name"] for item in page["value"]] for page in pages] == [[], ["a"], ["c"]]


def test_throttling_hits_one_credential_and_says_when_to_return(cloud: AzureSimulator) -> None:
    cloud.faults.fail(429, retry_after=7, credential="reader")
    read(cloud, BALANCER, who="writer")
    with pytest.raises(CallError) as refusal:
        read(cloud, BALANCER)
    assert refusal.value.response.headers["Retry-After"] == "7"


def test_each_way_of_signing_in_gives_a_token(cluster: AzureCluster) -> None:
    env = cluster.client_environment() | cluster.client_environment(method="workload-identity")
    tls = ssl.create_default_context(cafile=env["SSL_CERT_FILE"])
    url = f"{env['AZURE_AUTHORITY_HOST']}/{TENANT}/oauth2/v2.0/token"
    form = {"grant_type": "client_credentials", "client_id": env["AZURE_CLIENT_ID"], "scope": "arm/.default"}
    assertion = {
        "client_assertion": Path(env["AZURE_FEDERATED_TOKEN_FILE"]).read_text(),
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
    }
    for proof in ({"client_secret": env["AZURE_CLIENT_SECRET"]}, assertion):
        call("POST", url, urlencode(form | proof).encode(), tls=tls)
    with pytest.raises(CallError, match="invalid_client"):
        call("POST", url, urlencode(form | {"client_secret": "wrong"}).encode(), tls=tls)
    call("GET", f"{env['IDENTITY_ENDPOINT']}?api-version=2019-08-01&resource=arm", None, {"Metadata": "true"})
    methods = [method for _, method in cluster.cloud.identity.issued]
    assert methods == ["client-secret", "workload-identity", "managed-identity"]
