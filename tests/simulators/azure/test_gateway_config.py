"""The names that the stand-in gives, which are all that ties a gateway's children to an Ingress."""

from ..common.messages import Json
from . import AzureSimulator, add_application_gateway
from .gateway_config import GatewayConfig

SERVICES = {"shop/web": {"spec": {"ports": [{"port": 80, "targetPort": 8080}]}}}


def ingress(name: str, path: str) -> Json:
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    rule = {"http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}}
    return {"metadata": {"namespace": "shop", "name": name}, "spec": {"rules": [rule]}}


def configure(*ingresses: Json) -> Json:
    cloud = AzureSimulator()
    identifier = add_application_gateway(cloud)["id"]
    with cloud.edit(identifier) as gateway:
        gateway["properties"] |= GatewayConfig(gateway, "", SERVICES, {}).build(list(ingresses))
    return dict(cloud.get(identifier)["properties"])


def names(children: list[Json]) -> list[str]:
    return [child["name"] for child in children if not child["name"].startswith("default")]


def test_an_idle_gateway_keeps_the_listener_of_the_real_controller() -> None:
    assert names(configure()["httpListeners"]) == ["fl-452c578b4f742bd7a3927c3caf2b604e"]


def test_ingresses_share_a_path_map_and_a_catch_all_has_no_rule_in_it() -> None:
    gateway = configure(ingress("api", "/api"), ingress("site", "/"))
    [path_map] = gateway["urlPathMaps"]
    assert names(path_map["properties"]["pathRules"]) == ["pr-shop-api-rule-0-path-0"]
    assert names(gateway["probes"]) == ["pb-shop-web-80-api", "pb-shop-web-80-site"]
    settings = names(gateway["backendHttpSettingsCollection"])
    assert settings == ["bp-shop-web-80-8080-api", "bp-shop-web-80-8080-site"]


def test_a_long_name_loses_its_end_to_a_digest() -> None:
    [name] = names(configure(ingress("x" * 70, "/"))["probes"])
    assert (len(name), name[:48]) == (80, f"pb-shop-web-80-{'x' * 32}-")
