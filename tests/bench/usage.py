"""What a process has used, as the kernel counts it."""

import time
from pathlib import Path

from lab.process import Process


def cpu_seconds(process: Process) -> float:
    """User and system time of all its threads, to the nanosecond."""
    # The id that clock_getcpuclockid(3) gives, which Python does not wrap.
    return time.clock_gettime(~process.pid << 3 | 2)


def peak_mebibytes(process: Process) -> float:
    """The largest resident set since it started, the program's own pages included."""
    return _mebibytes(process, "VmHWM")


def program_mebibytes(process: Process) -> float:
    """The part of the resident set that is mapped from files, and that the kernel can drop."""
    return _mebibytes(process, "RssFile")


def _mebibytes(process: Process, field: str) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024
