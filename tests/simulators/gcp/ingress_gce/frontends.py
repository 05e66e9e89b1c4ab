"""One Ingress's own resources: URL map, proxies, certificates, forwarding rules and address."""

import base64
import json
from dataclasses import dataclass

from ..compute.wire import Json
from ..names import Frontend
from . import backends
from .cloud import Cloud
from .ingresses import Backend, InvalidIngressError, scheme
from .kube import Kube, KubeError, annotations, key_of

_STATUS = "ingress.kubernetes.io/"


@dataclass(frozen=True)
class LoadBalancer:
    cloud: Cloud
    scope: str
    names: Frontend

    def has_url_map(self) -> bool:
        return self.cloud.get(self._path("urlMaps", self.names.url_map)) is not None

    def ensure(self, kube: Kube, ingress: Json, routes: list[Backend]) -> None:
        notes, names = annotations(ingress), self.names
        pairs = _key_pairs(kube, ingress)
        listed = notes.get("ingress.gcp.kubernetes.io/pre-shared-cert", "").split(",")
        pre_shared = [name.strip() for name in listed if name.strip()]
        http, https = notes.get("kubernetes.io/ingress.allow-http") != "false", bool(pairs or pre_shared)
        ip = users_ip = self._users_ip(ingress)
        if not http and not https:
            raise InvalidIngressError("neither HTTP nor HTTPS is enabled")
        if http and https and not users_ip and scheme(ingress) == "INTERNAL_MANAGED":
            raise InvalidIngressError("an internal load balancer needs a static IP to serve both protocols")

        url_map = self.cloud.ensure(self._path("urlMaps", names.url_map), self._url_map(routes))
        proxy = {"urlMap": url_map["selfLink"], "description": _description(ingress)}
        status: dict[str, str | None] = {
            "url-map": names.url_map,
            "target-proxy": names.http_proxy if http else None,
            "forwarding-rule": names.http_rule if http else None,
            "https-target-proxy": names.https_proxy if https else None,
            "https-forwarding-rule": names.https_rule if https else None,
            "ssl-cert": None,
            "backends": json.dumps({route.name: "HEALTHY" for route in routes}, sort_keys=True),
        }
        if http:
            target = self.cloud.ensure(self._path("targetHttpProxies", names.http_proxy), proxy)
            ip = self._ensure_rule(ingress, names.http_rule, target, 80, ip)
        elif _STATUS + "forwarding-rule" in notes:
            self._delete_http()
        if http and https and not users_ip:
            self.cloud.ensure(self._path("addresses", names.http_rule), {"address": ip})
            status["static-ip"] = names.http_rule
        if https:
            certificates = pre_shared + [self._ensure_certificate(*pair) for pair in pairs]
            links = [self.cloud.link(self._path("sslCertificates", name)) for name in certificates]
            path = self._path("targetHttpsProxies", names.https_proxy)
            target = self.cloud.ensure(path, proxy | {"sslCertificates": links})
            ip = self._ensure_rule(ingress, names.https_rule, target, 443, ip)
            self._delete_certificates(keep=certificates)
            status["ssl-cert"] = ",".join(certificates)
        elif _STATUS + "https-forwarding-rule" in notes:
            self._delete_https()
        kube.publish_ip(ingress, ip)
        kube.annotate(ingress, {_STATUS + key: value for key, value in status.items()})

    def delete(self) -> None:
        self._delete_http()
        # Upstream looks only in the global scope, so a regional address stays behind.
        self.cloud.delete(f"global/addresses/{self.names.http_rule}")
        self._delete_https()
        for name in filter(None, (self.names.url_map, self.names.redirect_map)):
            self.cloud.delete(self._path("urlMaps", name))

    def _path(self, collection: str, name: str) -> str:
        return f"{self.scope}/{collection}/{name}"

    def _users_ip(self, ingress: Json) -> str | None:
        level = "global" if self.scope == "global" else "regional"
        name = annotations(ingress).get(f"kubernetes.io/ingress.{level}-static-ip-name")
        if not name:
            return None
        address = self.cloud.get(self._path("addresses", name))
        if address is None:
            raise InvalidIngressError(f"there is no address named {name}")
        return str(address["address"])

    def _url_map(self, routes: list[Backend]) -> Json:
        def link(route: Backend) -> str:
            return self.cloud.link(backends.path_of(self.cloud, route))

        default = next(link(route) for route in routes if route.target.host is None)
        body: Json = {"defaultService": default, "hostRules": [], "pathMatchers": []}
        for index, host in enumerate(sorted({route.target.host for route in routes if route.target.host})):
            rules = [{"paths": [r.target.path], "service": link(r)} for r in routes if r.target.host == host]
            body["hostRules"].append({"hosts": [host], "pathMatcher": f"host{index}"})
            body["pathMatchers"].append(
                {"name": f"host{index}", "defaultService": default, "pathRules": rules}
            )
        return body

    def _ensure_rule(self, ingress: Json, name: str, proxy: Json, port: int, ip: str | None) -> str:
        body = {
            "description": _description(ingress),
            "target": proxy["selfLink"],
            "portRange": f"{port}-{port}",
            "loadBalancingScheme": scheme(ingress),
        }
        if ip:
            body["IPAddress"] = ip
        if scheme(ingress) == "INTERNAL_MANAGED":
            body |= {"network": self.cloud.cluster.network, "subnetwork": self.cloud.cluster.subnetwork}
        return str(self.cloud.ensure(self._path("forwardingRules", name), body)["IPAddress"])

    def _ensure_certificate(self, certificate: str, private_key: str) -> str:
        name = self.names.certificate(certificate)
        if self.cloud.get(self._path("sslCertificates", name)) is None:
            body = {"name": name, "certificate": certificate, "privateKey": private_key}
            self.cloud.write("POST", f"{self.scope}/sslCertificates", body)
        return name

    def _delete_http(self) -> None:
        self.cloud.delete(self._path("forwardingRules", self.names.http_rule))
        self.cloud.delete(self._path("targetHttpProxies", self.names.http_proxy))

    def _delete_https(self) -> None:
        self.cloud.delete(self._path("forwardingRules", self.names.https_rule))
        self.cloud.delete(self._path("targetHttpsProxies", self.names.https_proxy))
        self._delete_certificates(keep=[])

    def _delete_certificates(self, keep: list[str]) -> None:
        for found in self.cloud.items(f"{self.scope}/sslCertificates"):
            if self.names.owns_certificate(found["name"]) and found["name"] not in keep:
                self.cloud.delete(self._path("sslCertificates", found["name"]))


def _description(ingress: Json) -> str:
    return json.dumps({"kubernetes.io/ingress-name": key_of(ingress)})


def _key_pairs(kube: Kube, ingress: Json) -> list[tuple[str, str]]:
    """A missing Secret is no error: the load balancer then serves HTTP alone."""
    pairs = []
    secrets = f"/api/v1/namespaces/{ingress['metadata']['namespace']}/secrets"
    for name in filter(None, (entry.get("secretName") for entry in ingress["spec"].get("tls", []))):
        try:
            data = kube.call("GET", f"{secrets}/{name}")["data"]
        except KubeError as error:
            if error.status != 404:
                raise
        else:
            pairs.append(
                (base64.b64decode(data["tls.crt"]).decode(), base64.b64decode(data["tls.key"]).decode())
            )
    return pairs
