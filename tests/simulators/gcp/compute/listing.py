"""Filters, pages and aggregated lists."""

import base64
import re
from collections.abc import Callable

from .catalog import SCOPES, Location, kind
from .faults import Failure
from .store import Store
from .wire import Json, Request, invalid

_MAX_RESULTS = 500
_TERM = re.compile(r"(\w+)(?:\s+(eq|ne)\s+|\s*(=|!=)\s*)(.+)")


def parse_filter(text: str) -> Callable[[Json], bool]:
    """Conjunctions over top-level fields. Anything else is refused rather than guessed at."""
    text = text.strip()
    parts = re.split(r"\)\s*(?:AND\s*)?\(", text[1:-1]) if text.startswith("(") else [text] if text else []
    terms: list[tuple[str, re.Pattern[str], bool]] = []
    styles = set()
    refusal = invalid("filter", text, "Invalid list filter expression.")
    for part in parts:
        match = _TERM.fullmatch(part.strip())
        if not match or re.search(r"\s(OR|AND)\s", part):
            raise refusal
        field, by_regex, by_value, value = match.groups()
        value = value.strip("\"'")
        styles.add(bool(by_regex))
        try:
            pattern = re.compile(value if by_regex else re.escape(value).replace(r"\*", ".*"))
        except re.error:
            raise refusal from None
        terms.append((field, pattern, (by_regex or by_value) in ("eq", "=")))
    if len(styles) > 1:
        raise refusal
    return lambda item: all(bool(p.fullmatch(str(item.get(f, "")))) == wanted for f, p, wanted in terms)


def _page(store: Store, found: list[Location], request: Request, size: int) -> tuple[list[Location], Json]:
    keep = parse_filter(request.query.get("filter", ""))
    asked, token = request.query.get("maxResults", "0"), request.query.get("pageToken", "")
    if not asked.isdigit() or int(asked) > _MAX_RESULTS:
        raise invalid("maxResults", asked, f"Must be between 0 and {_MAX_RESULTS}")
    try:
        after = base64.urlsafe_b64decode(token).decode()
    except ValueError:
        after = ""
    if token and not after.startswith("projects/"):
        raise invalid("pageToken", token, "Supplied restart token is not valid.")
    size = min(size, int(asked) or _MAX_RESULTS)
    rest = sorted((at for at in found if at.path > after), key=lambda at: at.path)
    more = {}
    if len(rest) > size:
        more["nextPageToken"] = base64.urlsafe_b64encode(rest[size - 1].path.encode()).decode()
    # Filtering after the cut gives the empty pages that a client must read past.
    return [at for at in rest[:size] if keep(store.get(at))], more


def scoped(store: Store, where: Location, request: Request, size: int) -> Json:
    found = [at for at in store.resources if at[:3] == where[:3]]
    page, more = _page(store, found, request, size)
    items = {"items": [store.view(at) for at in page]} if page else {}
    return {"kind": f"{kind(where.collection)}List", "id": request.path, **items, **more}


def aggregated(
    store: Store, where: Location, scopes: list[str], request: Request, size: int, failure: Failure | None
) -> Json:
    """With a failure, every region and zone is left out, and only the failure's own marker says so."""
    project, _, collection = where[:3]
    scopes = [scope for scope in scopes if scope.split("/")[0] in SCOPES[collection]]
    lost = [scope for scope in scopes if scope != "global"] if failure else []
    found = [
        at
        for at in store.resources
        if (at.project, at.collection) == (project, collection) and at.scope not in lost
    ]
    page, more = _page(store, found, request, size)
    items: Json = {}
    for scope in scopes:
        if scope in lost and failure is Failure.SCOPE_WARNING:
            items[scope] = _warning("UNREACHABLE", scope)
        elif here := [store.view(at) for at in page if at.scope == scope]:
            items[scope] = {collection: here}
        elif scope not in lost:
            items[scope] = _warning("NO_RESULTS_ON_PAGE", scope)
    body = {"kind": f"{kind(collection)}AggregatedList", "id": request.path, "items": items, **more}
    if lost and failure is Failure.UNREACHABLES:
        body["unreachables"] = lost
    if lost and failure is Failure.PARTIAL_SUCCESS:
        body |= _warning("PARTIAL_SUCCESS", lost[0])
    return body


def _warning(code: str, scope: str) -> Json:
    message = f"There are no results for scope '{scope}' on this page."
    return {"warning": {"code": code, "message": message, "data": [{"key": "scope", "value": scope}]}}
