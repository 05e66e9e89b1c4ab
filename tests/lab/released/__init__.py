"""What release f24c165 offered and stored, and the means to put that before the binary under test."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lab import tools

STORED = tools.ROOT / "tests" / "stored" / "f24c165"
MANIFESTS = STORED / "manifests"
POLICIES = MANIFESTS / "policies"
CURRENT_POLICIES = tools.ROOT / "manifests" / "policies"


def load(name: str, replacements: Mapping[str, str] | None = None) -> Any:
    """A stored JSON file, with each key of `replacements` replaced wherever it occurs."""
    text = (STORED / name).read_text()
    for old, new in (replacements or {}).items():
        text = text.replace(old, new)
    return json.loads(text)


def policy_files(cloud: str, level: str, folder: Path) -> list[Path]:
    """The policy of this level, and any in the folder that add the rights for `--also` and `scan`."""
    return [path for name in (level, f"also-{level}", "scan") for path in folder.glob(f"{cloud}-{name}.*")]
