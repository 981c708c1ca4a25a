"""Runs the benchmarks, each in a process of its own, and prints Markdown tables."""

import argparse
import subprocess
import sys

from benchmarks import page

SUITES = "lloyd default cluster classic structure predict command memory mixture wide interfaces scale"


def _run(suite: str) -> str:
    command = [sys.executable, "-c", f"import benchmarks.{suite} as suite; suite.main()"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = [print(line, end="", flush=True) or line for line in process.stdout]
    if process.returncode:
        sys.exit(f"The suite {suite} failed.")
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {SUITES} (default: all)")
    parser.add_argument("--write", action="store_true", help="put the tables and the chart into the docs")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES.split()):
        parser.error(f"there is no suite {unknown.pop()!r}")
    for suite in arguments.suites or SUITES.split():
        tables = _run(suite)
        if arguments.write:
            page.replace_tables(suite, tables)
    if arguments.write:
        page.draw_chart()


if __name__ == "__main__":
    main()
