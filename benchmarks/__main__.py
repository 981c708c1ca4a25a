"""Runs the benchmarks, each in a process of its own, and prints Markdown tables."""

import argparse
import os
import subprocess
import sys
import time

from benchmarks import page

SUITES = [
    *["machine", "lloyd", "default", "large_k", "sparse", "text", "cluster", "classic", "structure"],
    *["corners", "predict", "command", "reporting", "mixture", "wide", "interfaces", "memory", "scale"],
    "workers",
]


def _run(suite: str) -> str | None:
    """What the suite printed, or None if it failed."""
    command = [sys.executable, "-c", f"import benchmarks.{suite} as suite; suite.main()"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = [print(line, end="", flush=True) or line for line in process.stdout]
    ending = "failed after" if process.returncode else "took"
    print(f"\nThe suite {suite} {ending} {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    return None if process.returncode else "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put the tables and the chart into the docs")
    mode.add_argument("--quick", action="store_true", help="shrink every input, to see that the suites run")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    os.environ["DASKCLUSTER_BENCHMARK_QUICK"] = "1" if arguments.quick else ""
    failed = []
    for suite in arguments.suites or SUITES:
        tables = _run(suite)
        if tables is None:
            failed.append(suite)
        elif arguments.write and tables.strip():
            page.replace_tables(suite, tables)
            page.draw_chart()
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
