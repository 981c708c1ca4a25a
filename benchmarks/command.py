"""The whole command, from a file to labelled rows, beside a script of pandas and scikit-learn."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import zarr

from benchmarks.datasets import describe, mixture
from benchmarks.harness import Table, timed
from benchmarks.page import headline

COMMAND = [sys.executable, "-m", "daskcluster"]
_SCRIPT = """
import sys
import numpy as np, pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
path, k = sys.argv[1], int(sys.argv[2])
frame = {read}
frame["cluster"] = KMeans(k, random_state=0).fit_predict(StandardScaler().fit_transform(frame))
frame.{write}
"""
_AS_PARQUET, _AS_CSV = "to_parquet('theirs.parquet')", "to_csv('theirs.csv', index=False)"
# Per format: how to make the file, and how the script reads it and writes the labels
_FORMATS = {
    "parquet": (lambda frame, path: frame.to_parquet(path), "pd.read_parquet(path)", _AS_PARQUET),
    "csv": (lambda frame, path: frame.round(4).to_csv(path, index=False), "pd.read_csv(path)", _AS_CSV),
    "csv.gz": (lambda frame, path: frame.round(4).to_csv(path, index=False), "pd.read_csv(path)", _AS_CSV),
    "jsonl": (
        lambda frame, path: frame.to_json(path, orient="records", lines=True),
        "pd.read_json(path, lines=True)",
        _AS_PARQUET,
    ),
    "xlsx": (lambda frame, path: frame.to_excel(path, index=False), "pd.read_excel(path)", _AS_CSV),
    "npy": (
        lambda frame, path: np.save(path, frame),
        "pd.DataFrame(np.load(path)).add_prefix('x')",
        _AS_PARQUET,
    ),
    "zarr": (
        lambda frame, path: zarr.save(path, frame.to_numpy()),
        "pd.DataFrame(__import__('zarr').load(path)).add_prefix('x')",
        _AS_PARQUET,
    ),
}
CASES = [
    ("csv", 200, 4, 3, "float64"),
    ("xlsx", 20_000, 8, 6, "float64"),
    ("csv", 500_000, 16, 12, "float64"),
    ("csv.gz", 200_000, 16, 12, "float64"),
    ("jsonl", 300_000, 16, 12, "float64"),
    ("npy", 1_000_000, 32, 24, "float32"),
    ("zarr", 1_000_000, 32, 24, "float32"),
    ("parquet", 2_000_000, 16, 32, "float64"),
    ("parquet", 20_000_000, 16, 32, "float32"),
]


def as_frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def run(*command: object, **environment: str) -> None:
    subprocess.run(
        [str(word) for word in command], check=True, capture_output=True, env=os.environ | environment
    )


def _ours(path: str, k: int, **environment: str) -> None:
    shutil.rmtree("ours", ignore_errors=True)
    run(*COMMAND, "fit", path, "-k", k, "-o", "ours", **environment)


def _compare(table: Table, suffix: str, n: int, d: int, k: int, dtype: str) -> tuple[float, float]:
    (make, read, write), X = _FORMATS[suffix], mixture(n, d, k, dtype)
    path, small = f"rows.{suffix}", f"small.{suffix}"
    make(as_frame(X), path)
    make(as_frame(X[: 200_000 if suffix == "parquet" else 200]), small)
    script = partial(run, sys.executable, "-c", _SCRIPT.format(read=read, write=write))
    ours = timed(partial(_ours, path, k), None if n < 10**7 else partial(_ours, small, k), budget=4)[0]
    theirs = timed(partial(script, path, k), partial(script, small, 2), budget=4)[0]
    table.row(f"{suffix}, {describe(X, k)}", ours, theirs, theirs / ours)
    return ours, theirs


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        table = Table(
            "daskcluster fit, the whole process with its report: seconds",
            ["input", "ours", "script", "ratio"],
        )
        (_, smallest), *_, (ours, theirs), _ = [_compare(table, *case) for case in CASES]
        usage = timed(partial(run, *COMMAND, "--help"))[0]
        table.row("--help, beside the script on 200 rows", usage, smallest, smallest / usage)
        run(*COMMAND, "example", "people.csv")
        compiled = timed(partial(_ours, "people.csv", 3))[0]
        first = timed(
            partial(_ours, "people.csv", 3, NUMBA_CACHE_DIR=str(Path("cache").resolve())), lambda: None, 0
        )[0]
        table.close(f"The example takes {compiled:.1f} s; compiling adds {first - compiled:.1f} s, once.")
        headline("File to labels, 2M rows: pandas and scikit-learn", theirs / ours)
