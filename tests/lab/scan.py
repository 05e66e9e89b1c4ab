"""`cloudhold scan`, with no kubeconfig."""

import json
from collections.abc import Mapping

from lab import tools
from lab.kube import Json
from lab.process import run

REPAIR_ALL = ("--repair", "--yes", "--older-than=0s", "--settle=1s", "--repair-limit=1000")


def scan_text(env: Mapping[str, str], *flags: str, expect: int) -> str:
    return run([tools.cloudhold(), "scan", *flags], dict(env), expect=expect, timeout=400).stdout


def scan(env: Mapping[str, str], *flags: str, expect: int) -> Json:
    return dict(json.loads(scan_text(env, *flags, "-o", "json", expect=expect)))


def states(report: Json) -> list[tuple[str, str]]:
    return sorted((row["name"] or "", row["state"]) for row in report["clusters"])


def row_of(report: Json, name: str | None) -> Json:
    (row,) = (row for row in report["clusters"] if row["name"] == name)
    return dict(row)


def listed(row: Json) -> set[str]:
    return {item["id"] for item in row["resources"]}
