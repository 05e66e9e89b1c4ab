"""The commands for a whole cluster, with their JSON."""

import json
from collections.abc import Mapping
from pathlib import Path

from lab.guard import command
from lab.kube import Json, Kube

ALSO = "--also=volumes,machines,network"


class Commands:
    def __init__(self, kube: Kube, folder: Path, env: Mapping[str, str], *flags: str) -> None:
        self.kube, self.env, self.flags = kube, env, flags
        self.receipt = folder / "receipt.json"

    def _run(self, *arguments: str, expect: int) -> Json:
        done = command(self.kube, *arguments, *self.flags, "-o", "json", env=self.env, expect=expect)
        return dict(json.loads(done.stdout or "{}"), said=done.stderr)

    def audit(self, *flags: str, expect: int) -> Json:
        return self._run("audit", *flags, expect=expect)

    def teardown_arguments(self) -> list[str]:
        return ["teardown", "--context=lab", f"--receipt={self.receipt}", "--settle=1s"]

    def teardown(self, *flags: str, expect: int, grace: str = "2s") -> Json:
        return self._run(*self.teardown_arguments(), "--yes", f"--grace={grace}", *flags, expect=expect)

    def sweep(self, *flags: str, expect: int) -> Json:
        """The kubeconfig is no longer the cluster's, as after its deletion."""
        return self._run("sweep", "--kubeconfig=/dev/null", "--settle=1s", "--yes", *flags, expect=expect)

    def outcomes(self) -> dict[str, str]:
        return {line["id"]: line["outcome"] for line in json.loads(self.receipt.read_text())["resources"]}


def ids(items: list[Json]) -> set[str]:
    return {item["id"] for item in items}


def asset_states(report: Json) -> dict[str, str]:
    lists = (report[category] for category in ("gateways", "volumes", "machines", "network"))
    return {item["id"]: item["state"] for items in lists for item in items}
