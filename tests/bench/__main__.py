"""Measures cloudhold's speed and cost, and prints a Markdown table. A missed target is no error."""

import argparse
import sys
import time

from bench import bulk, create, holds, idle, memory, release, review, scan
from bench.table import Row, markdown

MEASURES = {
    "review": review.measure,
    "create": create.measure,
    "release": release.measure,
    "new": holds.of_a_new_service,
    "held": holds.beside_other_holds,
    "neighbours": holds.beside_other_teams,
    "bulk": bulk.measure,
    "memory": memory.measure,
    "huge": memory.at_ten_times,
    "annotations": memory.with_large_annotations,
    "idle": idle.measure,
    "scan": scan.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(MEASURES)} [default: all]")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the work, for a trial run")
    arguments = parser.parse_args()
    names = [name for row in arguments.rows for name in row.split(",")] or list(MEASURES)
    if unknown := [name for name in names if name not in MEASURES]:
        parser.error(f"no such row: {', '.join(unknown)}; there are {', '.join(MEASURES)}")
    if not 0.1 <= arguments.scale <= 1:
        parser.error("--scale must be from 0.1 to 1")

    rows: list[Row] = []
    try:
        for name in names:
            began = time.monotonic()
            print(f"Measuring {name}... ", end="", file=sys.stderr, flush=True)
            rows += MEASURES[name](arguments.scale)
            print(f"{time.monotonic() - began:.0f} s", file=sys.stderr)
    finally:
        print(f"\n{markdown(rows)}")


main()
