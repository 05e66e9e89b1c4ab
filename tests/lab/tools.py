"""Where the programs are. `make` fetches and builds them."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INSTALL_FILE = ROOT / "manifests" / "install.yaml"
KUBERNETES = "kubernetes-" + os.environ.get("CLOUDHOLD_TEST_KUBERNETES", "1.34")


def program(tool: str, name: str | None = None) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cloudhold" / "tools"
    path = Path(os.environ.get("CLOUDHOLD_TOOLS", cache)) / tool / "bin" / (name or tool)
    if not path.exists():
        raise RuntimeError(f"{path} is missing; run tests/tools.sh {tool}")
    return path


def cloudhold() -> Path:
    path = Path(os.environ.get("CLOUDHOLD_TEST_BINARY", ROOT / "target" / "debug" / "cloudhold"))
    if not path.exists():
        raise RuntimeError(f"{path} is missing; run cargo build")
    return path
