"""Runs the benchmarks, each in a process of its own, and prints Markdown tables."""

import argparse
import subprocess
import sys

SUITES = [
    "lloyd",
    "default",
    "cluster",
    "classic",
    "structure",
    "predict",
    "command",
    "memory",
    "wide",
    "scale",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; default: all"
    )
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    commands = [
        [sys.executable, "-c", f"import benchmarks.{suite} as suite; suite.main()"] for suite in suites
    ]
    sys.exit(max(subprocess.run(command).returncode for command in commands))


if __name__ == "__main__":
    main()
