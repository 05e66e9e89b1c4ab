"""The children that the Application Gateway ingress controller derives from a set of Ingresses."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass, field

from ..common.kubernetes import annotations_of
from ..common.messages import Json

_ANNOTATION = "appgw.ingress.kubernetes.io/"
_REBUILT = (
    "backendAddressPools",
    "backendHttpSettingsCollection",
    "probes",
    "frontendPorts",
    "httpListeners",
    "requestRoutingRules",
    "urlPathMaps",
    "redirectConfigurations",
    "sslCertificates",
)


@dataclass(frozen=True)
class Listener:
    port: int
    host: str
    frontend: str

    @property
    def digest(self) -> str:
        fields = {
            "FrontendPort": self.port,
            "HostNames": [self.host, "", "", "", ""],
            "FrontendType": self.frontend,
        }
        return _md5(json.dumps(fields, separators=(",", ":")))


@dataclass
class _Routes:
    """What one listener serves. Ingresses with the same host and port share it."""

    default: Json
    certificate: Json | None = None
    paths: dict[str, Json] = field(default_factory=dict)


def shorten(name: str) -> str:
    return name if len(name) <= 80 else f"{name[:47]}-{_md5(name)}"


def frontend_for(gateway: Json, ingress: Json) -> Json | None:
    """The gateway's frontend that the Ingress asks for. Without one it is passed over."""
    return _frontends(gateway).get(_frontend_type(ingress))


class GatewayConfig:
    def __init__(
        self, gateway: Json, prefix: str, services: dict[str, Json], endpoints: dict[str, Json]
    ) -> None:
        self._gateway = gateway
        self._prefix = prefix
        self._services = services
        self._endpoints = endpoints
        self._children: dict[str, dict[str, Json]] = defaultdict(dict)
        self._routes: dict[Listener, _Routes] = {}
        # Certificates are the one thing that is carried over, so they are never removed.
        for certificate in gateway["properties"]["sslCertificates"]:
            self._children["sslCertificates"][certificate["name"]] = {
                "name": certificate["name"],
                "properties": {},
            }
        self._default_probe = self._add("probes", "defaultprobe-Http", protocol="Http", path="/")
        self._add("probes", "defaultprobe-Https", protocol="Https", path="/")
        self._default = {
            "backendAddressPool": self._add("backendAddressPools", "defaultaddresspool", backendAddresses=[]),
            "backendHttpSettings": self._add(
                "backendHttpSettingsCollection", "defaulthttpsetting", port=80, probe=self._default_probe
            ),
        }

    def build(self, ingresses: list[Json]) -> dict[str, list[Json]]:
        """The new value of each collection. Whatever else was in them is dropped."""
        for ingress in ingresses:
            self._add_ingress(ingress)
        # A gateway must have a rule, so one stays when the last Ingress has gone.
        if not self._routes:
            self._routes[self._default_listener()] = _Routes(dict(self._default))
        for index, (listener, routes) in enumerate(self._routes.items()):
            self._add_listener(listener, routes, priority=(19000 if listener.host else 19500) + 5 * index)
        return {name: [child for _, child in sorted(self._children[name].items())] for name in _REBUILT}

    def _add_ingress(self, ingress: Json) -> None:
        spec = ingress["spec"]
        fallback = (
            self._add_backend(ingress, spec["defaultBackend"], None) if "defaultBackend" in spec else None
        )
        if fallback and not spec.get("rules"):
            target = fallback | {"backendHttpSettings": self._default["backendHttpSettings"]}
            self._routes[self._default_listener()] = _Routes(target)
        for index, rule in enumerate(spec.get("rules", [])):
            if "http" in rule:
                self._add_rule(ingress, index, rule, fallback)

    def _add_rule(self, ingress: Json, index: int, rule: Json, fallback: Json | None) -> None:
        host, frontend = rule.get("host", ""), _frontend_type(ingress)
        certificate = self._add_certificate(ingress, host)
        listener = Listener(443 if certificate else 80, host, frontend)
        routes = self._routes.setdefault(listener, _Routes(dict(self._default), certificate))
        stem = f"pr-{ingress['metadata']['namespace']}-{ingress['metadata']['name']}-rule-{index}"
        for position, path in enumerate(rule["http"]["paths"]):
            target, pattern = self._add_backend(ingress, path["backend"], path), path.get("path", "")
            # A path that matches everything becomes the listener's default, and gets no rule.
            if pattern in ("", "/", "/*"):
                fallback = target
                continue
            if path["pathType"] == "Prefix":
                pattern = pattern.removesuffix("*") + "*"
            name = shorten(f"{self._prefix}{stem}-path-{position}")
            routes.paths.setdefault(pattern, {"name": name, "properties": {"paths": [pattern], **target}})
        routes.default |= {key: link for key, link in (fallback or {}).items() if link != self._default[key]}
        if certificate and annotations_of(ingress).get(f"{_ANNOTATION}ssl-redirect") == "true":
            secure = f"{self._prefix}fl-{listener.digest}"
            redirect = self._add(
                "redirectConfigurations", f"sslr-{secure}", targetListener=self._link("httpListeners", secure)
            )
            plain = self._routes.setdefault(Listener(80, host, frontend), _Routes({}))
            plain.default = {"redirectConfiguration": redirect}

    def _add_backend(self, ingress: Json, backend: Json, path: Json | None) -> Json:
        namespace, name = ingress["metadata"]["namespace"], ingress["metadata"]["name"]
        key = f"{namespace}/{backend['service']['name']}"
        port = backend["service"]["port"].get("name") or backend["service"]["port"]["number"]
        stem = f"{key.replace('/', '-')}-{port}"
        target_port = self._target_port(key, port)
        # Settings are made even for a missing Service; a probe needs the Service, a pool its Endpoints.
        probe = self._default_probe
        if path and key in self._services:
            probe = self._add("probes", f"pb-{stem}-{name}", protocol="Http", path=path.get("path") or "/")
        settings = self._add(
            "backendHttpSettingsCollection", f"bp-{stem}-{target_port}-{name}", port=target_port, probe=probe
        )
        pool = self._default["backendAddressPool"]
        for subset in self._endpoints.get(key, {}).get("subsets", []):
            if any(each["port"] == target_port for each in subset.get("ports", [])):
                members = [{"ipAddress": address["ip"]} for address in subset.get("addresses", [])]
                pool = self._add(
                    "backendAddressPools", f"pool-{stem}-bp-{target_port}", backendAddresses=members
                )
        return {"backendAddressPool": pool, "backendHttpSettings": settings}

    def _target_port(self, service: str, wanted: int | str) -> int:
        for port in self._services.get(service, {}).get("spec", {}).get("ports", []):
            if wanted in (port["port"], port.get("name"), port["targetPort"]):
                if isinstance(port["targetPort"], int):
                    return port["targetPort"]
                for subset in self._endpoints.get(service, {}).get("subsets", []):
                    for resolved in subset.get("ports", []):
                        if resolved.get("name") == port.get("name"):
                            return int(resolved["port"])
        return wanted if isinstance(wanted, int) else 80

    def _add_certificate(self, ingress: Json, host: str) -> Json | None:
        for entry in ingress["spec"].get("tls", []):
            if entry.get("secretName") and host in (entry.get("hosts") or [host]):
                # The one name that is never shortened.
                name = f"{self._prefix}cert-{ingress['metadata']['namespace']}-{entry['secretName']}"
                self._children["sslCertificates"][name] = {"name": name, "properties": {}}
                return self._link("sslCertificates", name)
        return None

    def _add_listener(self, listener: Listener, routes: _Routes, priority: int) -> None:
        link = self._add(
            "httpListeners",
            f"fl-{listener.digest}",
            frontendIPConfiguration={"id": _frontends(self._gateway)[listener.frontend]["id"]},
            frontendPort=self._add("frontendPorts", f"fp-{listener.port}", port=listener.port),
            protocol="Https" if routes.certificate else "Http",
            hostNames=[listener.host] if listener.host else [],
            **({"sslCertificate": routes.certificate} if routes.certificate else {}),
        )
        target = {"ruleType": "Basic", **routes.default}
        if routes.paths:
            parent = self._link("urlPathMaps", f"{self._prefix}url-{listener.digest}")["id"]
            rules = [rule | {"id": f"{parent}/pathRules/{rule['name']}"} for rule in routes.paths.values()]
            defaults = {f"default{key[0].upper()}{key[1:]}": value for key, value in routes.default.items()}
            path_map = self._add("urlPathMaps", f"url-{listener.digest}", pathRules=rules, **defaults)
            target = {"ruleType": "PathBasedRouting", "urlPathMap": path_map}
        self._add(
            "requestRoutingRules", f"rr-{listener.digest}", httpListener=link, priority=priority, **target
        )

    def _default_listener(self) -> Listener:
        return Listener(80, "", "Public" if "Public" in _frontends(self._gateway) else "Private")

    def _add(self, collection: str, name: str, /, **properties: object) -> Json:
        name = shorten(self._prefix + name)
        self._children[collection][name] = {"name": name, "properties": properties}
        return self._link(collection, name)

    def _link(self, collection: str, name: str) -> Json:
        return {"id": f"{self._gateway['id']}/{collection}/{name}"}


def _frontends(gateway: Json) -> dict[str, Json]:
    return {
        "Public" if "publicIPAddress" in frontend["properties"] else "Private": frontend
        for frontend in gateway["properties"]["frontendIPConfigurations"]
    }


def _frontend_type(ingress: Json) -> str:
    return "Private" if annotations_of(ingress).get(f"{_ANNOTATION}use-private-ip") == "true" else "Public"


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
