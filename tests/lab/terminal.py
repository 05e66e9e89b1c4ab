"""A command whose standard output is a terminal."""

import contextlib
import os
import pty
import subprocess
from collections.abc import Mapping

from lab.process import Arguments, environment


def shown_on_terminal(arguments: Arguments, env: Mapping[str, str]) -> str:
    """The output must fit the terminal's buffer, as it is read only at the end."""
    screen, terminal = pty.openpty()
    env = environment({**env, "TERM": "xterm"})
    subprocess.run(arguments, env=env, stdout=terminal, check=True, timeout=120)
    os.close(terminal)
    shown = b""
    # A terminal that is closed reads as an error.
    with open(screen, "rb") as reader, contextlib.suppress(OSError):
        while more := reader.read1():
            shown += more
    return shown.decode()
