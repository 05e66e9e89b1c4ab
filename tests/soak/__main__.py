"""Runs one seed with cloudhold and without it. Exits with 1 if cloudhold broke a promise."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from soak import script, table
from soak.rig import Setup
from soak.run import soak

_SIDES = ("with", "without")
_MOST_CONTROLLERS = 24


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lifetimes", type=int, default=5000)
    parser.add_argument("--only", choices=_SIDES, help="run just this side")
    options = parser.parse_args()
    if options.lifetimes < 1:
        parser.error("--lifetimes must be at least 1")

    folder = Path(tempfile.mkdtemp(prefix="cloudhold-soak-"))
    controllers = min(_MOST_CONTROLLERS, 4 + options.lifetimes // 25)
    lives = script.lives(options.seed, options.lifetimes)
    outages = script.outages(options.seed, options.lifetimes)
    results = {}
    for side in [options.only] if options.only else _SIDES:
        print(f"Seed {options.seed}, {side} cloudhold; logs in {folder / side}", flush=True)
        (folder / side).mkdir()
        results[side] = soak(Setup(lives, outages, controllers, side == "with"), folder / side)
    print(table.table({f"{side.capitalize()} cloudhold": result for side, result in results.items()}))
    print(table.outages(outages))

    if "with" in results and not results["with"].verdict.is_clean:
        for kind, cases in results["with"].verdict.violations.items():
            for case in cases:
                print(f"{kind.name}: {case}", file=sys.stderr)
        print(f"The logs stay in {folder}.", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
