"""Pins the stand-in's names to those that ingress-gce is known to produce."""

import pytest

from simulators.gcp.names import Names, from_service_uid, suffixed

NAMES = Names(uid="0123456789abcdef", kube_system_uid="kubesystem-uid1")


def digits(count: int) -> str:
    return ("0123456789" * 6)[:count]


LONG = (digits(60) + "abc", digits(60) + "pqr")

VECTORS = [
    (NAMES.cluster_hash, "7kpbhpki"),
    (from_service_uid("5460a388-2c1d-4be9-a258-a19ee3ad8ea0"), "a5460a3882c1d4be9a258a19ee3ad8ea"),
    (NAMES.l4_backend("namespace", "name"), "k8s2-7kpbhpki-namespace-name-956p2p7x"),
    (NAMES.l4_backend(*LONG), "k8s2-7kpbhpki-01234567890123456789-0123456789012345678-hwm400mg"),
    (NAMES.l4_rule(*LONG, "UDP"), "k8s2-udp-7kpbhpki-012345678901234567-01234567890123456-hwm400mg"),
    (
        suffixed(NAMES.l4_backend(*LONG), "-fw-ipv6"),
        "k8s2-7kpbhpki-01234567890123456789-0123456789012345678--fw-ipv6",
    ),
    (NAMES.l4_deny_firewall(*LONG), "k8s2-7kpbhpki-01234567890123456-01234567890123456-hwm400mg-deny"),
    (NAMES.v2("namespace", "name").url_map, "k8s2-um-7kpbhpki-namespace-name-uhmwf5xi"),
    (NAMES.v2("namespace", "name").certificate_prefix, "k8s2-cr-7kpbhpki-fvix6gj3ge1emsdj-"),
    (NAMES.v2(digits(50), "0").url_map, "k8s2-um-7kpbhpki-012345678901234567890123456789012345--v8ajgbg3"),
    (NAMES.neg("namespace", "name", 80), "k8s1-01234567-namespace-name-80-5104b449"),
    (
        NAMES.neg(digits(50), digits(40), 2147483647),
        "k8s1-01234567-0123456789012345678-0123456789012345-214-ed1f2a2f",
    ),
    (
        Names("179702b6ab620fd3", "").v1("e2e-tests-ingress-upgrade-9shgs", "static-ip").url_map,
        "k8s-um-e2e-tests-ingress-upgrade-9shgs-static-ip--179702b6ab620",
    ),
    (
        NAMES.v1(digits(50), digits(50)).https_rule,
        "k8s-fws-01234567890123456789012345678901234567890123456789-0120",
    ),
]


@pytest.mark.parametrize(("actual", "expected"), VECTORS, ids=[expected for _, expected in VECTORS])
def test_name_matches_upstream(actual: str, expected: str) -> None:
    assert actual == expected


@pytest.mark.parametrize(("length", "owned"), [(10, True), (45, True), (46, False), (60, False)])
def test_a_v1_name_is_collected_only_while_five_characters_of_the_uid_survive(
    length: int, owned: bool
) -> None:
    assert NAMES.owns(NAMES.v1("ns", "n" * length).url_map) is owned


def test_another_clusters_name_is_not_collected() -> None:
    assert not NAMES.owns(Names("fedcba9876543210", "").v1("ns", "web").url_map)
