"""Pins the signature to vectors made with Baidu's Python SDK 0.9.79."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from ..common.messages import ApiError, Request
from .signature import authorization, verify

ACCESS_KEY = "example-access-key"
SECRET = "example-secret-key"
MOMENT = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
PREFIX = "bce-auth-v1/example-access-key/2026-01-02T03:04:05Z/1800"
BLB = {"host": "blb.bj.baidubce.com", "x-bce-date": "2026-01-02T03:04:05Z"}
EIP = BLB | {"host": "eip.gz.baidubce.com", "x-bce-security-token": "tok/en+1="}
FILTERS = {
    "name": "CCE/SVC/c-abc123/default/web",
    "exactlyMatch": "true",
    "maxKeys": "1000",
    "marker": "a b+c",
}

VECTORS = [
    (
        Request("GET", "", "/v1/blb", {}, BLB, b""),
        "host;x-bce-date/e4ebb05f4c969aba6ed4c8c4f31dd9bcd0f21ea411cdadafe1e1b945827604b0",
    ),
    (
        Request("GET", "", "/v1/blb", FILTERS, BLB, b""),
        "host;x-bce-date/e78f788eff760185f3fdf6196556e7f49b77902bdf9dc439fcecc3cc366f530a",
    ),
    (
        Request("PUT", "", "/v1/eip/192.0.2.10", {"unbind": "", "clientToken": "t-1"}, EIP, b""),
        "host;x-bce-date;x-bce-security-token/63670ef1a877944c4f5b7651c8de1a8312ccf531b20c34384251229c7f381a21",
    ),
]


def signed(request: Request, signature: str) -> Request:
    return replace(request, headers=request.headers | {"authorization": f"{PREFIX}/{signature}"})


@pytest.mark.parametrize(("unsigned", "signature"), VECTORS)
def test_signs_and_accepts_what_the_sdk_signs(unsigned: Request, signature: str) -> None:
    assert authorization(unsigned, ACCESS_KEY, SECRET, MOMENT) == f"{PREFIX}/{signature}"
    verify(signed(unsigned, signature), SECRET, MOMENT)


def test_refuses_a_request_changed_after_signing() -> None:
    with pytest.raises(ApiError, match="SignatureDoesNotMatch"):
        verify(replace(signed(*VECTORS[0]), query={"name": "web"}), SECRET, MOMENT)


def test_refuses_a_signature_made_with_another_secret() -> None:
    with pytest.raises(ApiError, match="SignatureDoesNotMatch"):
        verify(signed(*VECTORS[0]), "another", MOMENT)


def test_refuses_a_signature_past_its_lifetime() -> None:
    with pytest.raises(ApiError, match="RequestExpired"):
        verify(signed(*VECTORS[0]), SECRET, MOMENT + timedelta(hours=1))
