"""`bce-auth-v1`, for the simulator to check requests and for the stand-in to sign them."""

import hmac
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from ..common.messages import ApiError, Request

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
_CLOCK_SKEW = timedelta(minutes=5)
_SIGNED_BY_DEFAULT = ("host", "content-length", "content-type", "content-md5")


def timestamp(moment: datetime) -> str:
    return moment.strftime(_TIME_FORMAT)


def authorization(
    request: Request, access_key: str, secret: str, moment: datetime, lifetime: int = 1800
) -> str:
    prefix = f"bce-auth-v1/{access_key}/{timestamp(moment)}/{lifetime}"
    names = _default_headers(request)
    return f"{prefix}/{';'.join(names)}/{_signature(request, secret, prefix, names)}"


def access_key_of(request: Request) -> str:
    return _fields(request)[1]


def verify(request: Request, secret: str, now: datetime) -> None:
    fields = _fields(request)
    names = fields[4].split(";") if fields[4] else _default_headers(request)
    if "host" not in names or fields[5] != _signature(request, secret, "/".join(fields[:4]), names):
        raise ApiError(400, "SignatureDoesNotMatch", "The signature is not that of this request.")
    try:
        start = datetime.strptime(fields[2], _TIME_FORMAT).replace(tzinfo=UTC)
        end = start + timedelta(seconds=int(fields[3]))
    except ValueError:
        raise ApiError(400, "InvalidHTTPAuthHeader", "The time or the lifetime is malformed.") from None
    if not start - _CLOCK_SKEW <= now <= end + _CLOCK_SKEW:
        raise ApiError(400, "RequestExpired", "The signature is not valid at this time.")


def _fields(request: Request) -> list[str]:
    fields = request.headers.get("authorization", "").split("/")
    if len(fields) != 6 or fields[0] != "bce-auth-v1":
        raise ApiError(400, "InvalidHTTPAuthHeader", "The Authorization header is missing or malformed.")
    return fields


def _default_headers(request: Request) -> list[str]:
    return sorted(name for name in request.headers if name in _SIGNED_BY_DEFAULT or name.startswith("x-bce-"))


def _signature(request: Request, secret: str, prefix: str, names: list[str]) -> str:
    headers = {name: request.headers.get(name, "").strip() for name in names}
    lines = [
        request.method,
        quote(request.path, safe="/"),
        "&".join(sorted(f"{_encode(key)}={_encode(value)}" for key, value in request.query.items())),
        *sorted(f"{_encode(name)}:{_encode(value)}" for name, value in headers.items() if value),
    ]
    # The second key is the hexadecimal text of the first digest, not its bytes.
    return _hmac(_hmac(secret, prefix), "\n".join(lines))


def _encode(text: str) -> str:
    return quote(text, safe="")


def _hmac(key: str, text: str) -> str:
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()
