"""The demo tells its story, and leaves nothing behind."""

import os
import signal
import sys
from pathlib import Path

from lab import tools
from lab.process import Process, eventually, run

DEMO = [sys.executable, "-m", "lab.demo"]


def environment(scratch):
    ours = {key: value for key, value in os.environ.items() if key.startswith("CLOUDHOLD_T")}
    return {
        **ours,
        "CLOUDHOLD_TOOLS": str(tools.program("etcd").parents[2]),
        "PYTHONPATH": str(tools.ROOT / "tests"),
        "TMPDIR": str(scratch),
    }


def processes_in(scratch):
    found = []
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [command_line] * (str(scratch).encode() in command_line.read_bytes())
        except OSError:
            continue
    return found


def test_the_demo_shows_the_leak_and_its_end(tmp_path):
    scanned, without, held, repaired, released = run(DEMO, environment(tmp_path)).stdout.split("\n=== ")[1:]
    assert "1 dead, 1 with no sign of life" in scanned and "$52.93 a month" in scanned
    assert "AWS has 6 resources" in without
    assert "Service default/web is Leaked" in held
    assert "AWS has 0 resources" in repaired
    assert "released by admin (DNS still points at it)" in released
    assert (processes_in(tmp_path), list(tmp_path.iterdir())) == ([], [])


def test_the_demo_cleans_up_on_ctrl_c(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    # A test runner in the background ignores SIGINT, and its children would inherit that.
    demo = Process(["env", "--default-signal=INT", *DEMO], tmp_path / "log", environment(scratch))
    eventually(lambda: len(processes_in(scratch)) >= 2, "etcd and the API server to start")
    assert demo.stop(signal.SIGINT) == 130
    assert (processes_in(scratch), list(scratch.iterdir())) == ([], [])
