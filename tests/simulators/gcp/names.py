"""The names that ingress-gce gives to cloud resources."""

import hashlib
import string
from dataclasses import dataclass

_BASE36 = string.digits + string.ascii_lowercase
_LONGEST = 63


def base36_hash(text: str, length: int) -> str:
    return "".join(_BASE36[byte % 36] for byte in hashlib.sha256(text.encode()).digest()[:length])


def hex_hash(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def trim(budget: int, *fields: str) -> str:
    """Joins the fields, each shortened in proportion so that together they fit the budget."""
    total = sum(map(len, fields))
    if total <= budget:
        return "-".join(fields)
    kept = [len(field) - len(field) * (total - budget) // total - 1 for field in fields]
    spare = budget - sum(kept)
    return "-".join(field[: kept[i] + (i < spare)] for i, field in enumerate(fields))


def cut(name: str) -> str:
    """The added digit keeps a shortened name from ending in a dash."""
    return name if len(name) < _LONGEST else name[: _LONGEST - 1] + "0"


def suffixed(name: str, suffix: str) -> str:
    return name[: _LONGEST - len(suffix)] + suffix


def from_service_uid(uid: str) -> str:
    """The service controller's name for a load balancer, which ingress-gce keeps for external rules."""
    return ("a" + uid.replace("-", ""))[:32]


@dataclass(frozen=True)
class Frontend:
    """One Ingress's names. The address that the controller reserves is named like the HTTP rule."""

    url_map: str
    redirect_map: str | None
    http_proxy: str
    https_proxy: str
    http_rule: str
    https_rule: str
    certificate_prefix: str
    certificate_suffix: str = ""

    def certificate(self, pem: str) -> str:
        return cut(self.certificate_prefix + hex_hash(pem, 16) + self.certificate_suffix)

    def owns_certificate(self, name: str) -> bool:
        return name.startswith(self.certificate_prefix) and name.endswith(self.certificate_suffix)


@dataclass(frozen=True)
class Names:
    uid: str  # From the ConfigMap `ingress-uid`.
    kube_system_uid: str

    @property
    def cluster_hash(self) -> str:
        return base36_hash(self.kube_system_uid, 8)

    @property
    def instance_group(self) -> str:
        return f"k8s-ig--{self.uid}"

    @property
    def l7_firewall(self) -> str:
        return f"k8s-fw-l7--{self.uid}"

    @property
    def l4_shared_health_check(self) -> str:
        return f"k8s2-{self.cluster_hash}-l4-shared-hc"

    def owns(self, name: str) -> bool:
        """Whether garbage collection takes a name for this cluster's. One cut too short is nobody's."""
        if name.startswith(f"k8s1-{self.uid[:8]}"):
            return True
        if not name.startswith("k8s-") or "--" not in name:
            return False
        tail = name.rpartition("--")[2]
        if tail != self.uid and len(name) == _LONGEST:
            tail = tail.removesuffix("0")
        return len(tail) > 4 and self.uid.startswith(tail)

    def v1(self, namespace: str, name: str) -> Frontend:
        return self._v1(f"{namespace}-{name}")

    def v1_of_url_map(self, url_map: str) -> Frontend:
        """Garbage collection has only the URL map to go by."""
        return self._v1(url_map.partition("--")[0].removeprefix("k8s-um-"))

    def _v1(self, key: str) -> Frontend:
        stem = cut(f"{key}--{self.uid}")
        return Frontend(
            url_map=cut(f"k8s-um-{stem}"),
            redirect_map=None,
            http_proxy=cut(f"k8s-tp-{stem}"),
            https_proxy=cut(f"k8s-tps-{stem}"),
            http_rule=cut(f"k8s-fw-{stem}"),
            https_rule=cut(f"k8s-fws-{stem}"),
            certificate_prefix=f"k8s-ssl-{hex_hash(stem, 16)}-",
            certificate_suffix=f"--{self.uid}",
        )

    def v2(self, namespace: str, name: str) -> Frontend:
        digest = base36_hash(f"{self.kube_system_uid};{namespace};{name}", 8)
        stem = f"{self.cluster_hash}-{trim(36, namespace, name)}-{digest}"
        return Frontend(
            url_map=f"k8s2-um-{stem}",
            redirect_map=f"k8s2-rm-{stem}",
            http_proxy=f"k8s2-tp-{stem}",
            https_proxy=f"k8s2-ts-{stem}",
            http_rule=f"k8s2-fr-{stem}",
            https_rule=f"k8s2-fs-{stem}",
            certificate_prefix=f"k8s2-cr-{self.cluster_hash}-{base36_hash(stem, 16)}-",
        )

    def node_port_backend(self, node_port: int) -> str:
        return cut(f"k8s-be-{node_port}--{self.uid}")

    def neg(self, namespace: str, service: str, port: int) -> str:
        return self._per_port("", namespace, service, port)

    def regional_external_backend(self, namespace: str, service: str, port: int) -> str:
        return self._per_port("e-", namespace, service, port)

    def _per_port(self, mark: str, namespace: str, service: str, port: int) -> str:
        short = self.uid[:8]
        digest = hex_hash(f"{short};{namespace};{service};{port}", 8)
        return f"k8s1-{short}-{mark}{trim(38 - len(mark), namespace, service, str(port))}-{digest}"

    def l4_backend(self, namespace: str, name: str) -> str:
        return f"k8s2-{self._l4(39, namespace, name)}"

    def l4_rule(self, namespace: str, name: str, protocol: str) -> str:
        return f"k8s2-{protocol.lower()}-{self._l4(38 - len(protocol), namespace, name)}"

    def l4_deny_firewall(self, namespace: str, name: str) -> str:
        return f"k8s2-{self._l4(34, namespace, name)}-deny"

    def _l4(self, budget: int, namespace: str, name: str) -> str:
        digest = base36_hash(f"{self.cluster_hash};{namespace};{name}", 8)
        return f"{self.cluster_hash}-{trim(budget, namespace, name)}-{digest}"
