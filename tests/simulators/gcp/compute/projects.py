"""Projects, regions and zones: the places that exist, whatever is in them."""

import zlib

from .catalog import LINK
from .listing import parse_filter
from .store import Store
from .wire import Json, not_found

REGIONS = ("us-central1", "europe-west1")
ZONES = tuple(f"{region}-{letter}" for region in REGIONS for letter in "abc")
ALL_SCOPES = ["global", *(f"regions/{name}" for name in REGIONS), *(f"zones/{name}" for name in ZONES)]


def number(project: str) -> str:
    return str(100_000_000_000 + zlib.crc32(project.encode()))


class Projects:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Each project, and its Shared VPC host if it has one.
        self.hosts: dict[str, str | None] = {}

    def resolve(self, id_or_number: str) -> str:
        for project in self.hosts:
            if id_or_number in (project, number(project)):
                return project
        raise not_found(f"projects/{id_or_number}")

    def read(self, project: str, rest: list[str], filter_text: str) -> Json | None:
        match rest:
            case []:
                return self._project(project)
            case ["getXpnHost"]:
                host = self.hosts[project]
                return self._project(host) if host else {}
            case ["regions" | "zones" as level]:
                names = REGIONS if level == "regions" else ZONES
                places = (_place(project, level, name) for name in names)
                items = list(filter(parse_filter(filter_text), places))
                return {"kind": f"compute#{level[:-1]}List", "items": items}
            case ["regions" | "zones" as level, name]:
                if f"{level}/{name}" not in ALL_SCOPES:
                    raise not_found(f"projects/{project}/{level}/{name}")
                return _place(project, level, name)
            case _:
                return None

    def _project(self, project: str) -> Json:
        quotas = [
            {"metric": metric, "limit": float(limit), "usage": float(self._store.usage(project, metric))}
            for metric, limit in self._store.quotas.items()
        ]
        is_host = project in self.hosts.values()
        return {
            "kind": "compute#project",
            # Compute's own id for a project is not the project number.
            "id": str(2**63 + int(number(project))),
            "name": project,
            "selfLink": f"{LINK}projects/{project}",
            "defaultServiceAccount": f"{number(project)}-compute@developer.gserviceaccount.com",
            "xpnProjectStatus": "HOST" if is_host else "UNSPECIFIED_XPN_PROJECT_STATUS",
            "quotas": quotas,
        }


def _place(project: str, level: str, name: str) -> Json:
    base = f"{LINK}projects/{project}"
    place = {"kind": f"compute#{level[:-1]}", "name": name, "status": "UP"}
    place["selfLink"] = f"{base}/{level}/{name}"
    if level == "zones":
        return place | {"region": f"{base}/regions/{name[:-2]}"}
    return place | {"zones": [f"{base}/zones/{zone}" for zone in ZONES if zone[:-2] == name]}
