"""The whole command, from a file to labelled rows, beside two scripts that do the same work.

Each script reads the file, standardizes, fits, and writes what the command writes: each row's cluster and
distance, after every column of a table. faiss fits on a sample of 256 rows a center. Only the command chooses
columns and writes a report.
"""

import contextlib
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import zarr

from benchmarks.datasets import describe, mixture, public_cases, skewed
from benchmarks.harness import Table, error_of_labels, mean_ratio, once, timed
from benchmarks.page import headline

COMMAND = [sys.executable, "-m", "daskcluster"]
_WITH_FAISS = """
import sys
import faiss, numpy as np, polars as pl
path, k = sys.argv[1], int(sys.argv[2])
{read}
model = faiss.Kmeans(X.shape[1], k, seed=0)
model.train(X)
squares, labels = model.index.search(X, 1)
frame = frame.with_columns(cluster=labels[:, 0].astype("int32"), distance=np.sqrt(squares[:, 0]))
frame.write_{output}("faiss.{output}")
"""
_WITH_SKLEARN = """
import sys
import numpy as np, pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
path, k = sys.argv[1], int(sys.argv[2])
{read}
X = StandardScaler().fit_transform(X)
model = KMeans(k, random_state=0).fit(X)
frame["cluster"] = model.labels_
frame["distance"] = np.linalg.norm(X - model.cluster_centers_[model.labels_], axis=1)
frame.to_{output}("sklearn.{output}", index=False)
"""
_STANDARDIZED = "((pl.all() - pl.all().mean()) / pl.all().std(ddof=0)).cast(pl.Float32)"
_STANDARD = ("--scale", "standard")
_WARM_UP_PART = 20  # each side first runs on a file of one row in so many
_MOST_SKLEARN_ROWS = 10**7  # beyond it, that script takes minutes


class Format(NamedTuple):
    make: Callable[[np.ndarray, str], object]
    polars: str  # how each script gets X, and the frame that it adds the labels to
    pandas: str
    output: str
    options: tuple[str, ...] = ()


def _table_format(make: Callable[[np.ndarray, str], object], polars: str, pandas: str, output: str) -> Format:
    with_polars = f"frame = {polars}\nX = frame.select({_STANDARDIZED}).to_numpy(order='c')"
    return Format(make, with_polars, f"X = frame = {pandas}", output)


def _array_format(save: Callable[[str, np.ndarray], object], load: str) -> Format:
    """The command does not copy an array into its labels, so the scripts do not."""
    return Format(
        lambda X, path: save(path, X),
        f"X = {load}\nframe = pl.DataFrame(height=len(X))\nX -= X.mean(axis=0)\nX /= X.std(axis=0)",
        f"X, frame = {load}, pd.DataFrame()",
        "parquet",
        _STANDARD,
    )


def _write_csv(X: np.ndarray, path: str) -> None:
    with gzip.open(path, "wb", 1) if path.endswith(".gz") else open(path, "wb") as file:
        file.write(as_polars(X).write_csv(float_precision=4).encode())


_CSV = _table_format(_write_csv, "pl.read_csv(path)", "pd.read_csv(path, engine='pyarrow')", "csv")
_FORMATS = {
    "parquet": _table_format(
        lambda X, path: as_frame(X).to_parquet(path),
        "pl.read_parquet(path)",
        "pd.read_parquet(path)",
        "parquet",
    ),
    "csv": _CSV,
    "csv.gz": _CSV,
    "jsonl": _table_format(
        lambda X, path: as_polars(X.round(10)).write_ndjson(path),
        "pl.read_ndjson(path)",
        "pd.read_json(path, lines=True, engine='pyarrow')",
        "parquet",
    ),
    "xlsx": _table_format(
        lambda X, path: as_frame(X).to_excel(path, index=False),
        "pl.from_pandas(__import__('pandas').read_excel(path, engine='calamine'))",
        "pd.read_excel(path, engine='calamine')",
        "csv",
    ),
    "npy": _array_format(np.save, "np.load(path)"),
    "zarr": _array_format(zarr.save, "__import__('zarr').load(path)"),
}
SMALLER_CASES = [
    ("csv", mixture, 200, 4, 3, "float64"),
    ("xlsx", mixture, 20_000, 8, 6, "float64"),
    ("csv.gz", mixture, 200_000, 16, 12, "float64"),
    ("jsonl", skewed, 300_000, 16, 12, "float64"),
    ("npy", mixture, 1_000_000, 32, 24, "float32"),
    ("zarr", mixture, 1_000_000, 32, 24, "float32"),
]
LARGE_CASES = [
    ("parquet", 2_000_000, 20, 16, "float64"),
    ("csv", 2_000_000, 16, 12, "float64"),
    ("parquet", 20_000_000, 16, 32, "float32"),
]


def as_frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def as_polars(X: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(X, [f"x{j}" for j in range(X.shape[1])], orient="row")


def run(*command: object, **environment: str) -> None:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | environment
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")


def _ours(path: str, k: int, *options: str, **environment: str) -> None:
    shutil.rmtree("ours", ignore_errors=True)
    run(*COMMAND, "fit", path, "-k", k, "-o", "ours", *options, **environment)


def _error(X: np.ndarray, path: str) -> float:
    scan = pl.scan_csv if path.endswith(".csv") else pl.scan_parquet
    return error_of_labels(X, scan(path).select("cluster").collect().to_series().to_numpy(), standardize=True)


def _compare(table: Table, suffix: str, name: str, X: np.ndarray, k: int) -> list[float]:
    """Adds a row, and returns each script's time over ours."""
    make, with_polars, with_pandas, output, options = _FORMATS[suffix]
    if name != "mixture":  # the default would compress long tails, and so minimize another error
        options = _STANDARD
    path, small = f"rows.{suffix}", f"small.{suffix}"
    make(X, path)
    make(X[: max(200, len(X) // _WARM_UP_PART)], small)
    script = partial(run, sys.executable, "-c")
    sides: dict[str, Callable[[str, int], None]] = {
        "ours/labels": lambda path, k: _ours(path, k, *options),
        "faiss": partial(script, _WITH_FAISS.format(read=with_polars, output=output)),
    }
    if len(X) <= _MOST_SKLEARN_ROWS:
        sides["sklearn"] = partial(script, _WITH_SKLEARN.format(read=with_pandas, output=output))
    (ours, our_error), *theirs = (
        (timed(partial(side, path, k), partial(side, small, k), 2.5)[0], _error(X, f"{stem}.{output}"))
        for stem, side in sides.items()
    )
    cells = [cell for time, error in theirs for cell in (time, time / ours, f"{error / our_error - 1:+.1%}")]
    table.row(f"{suffix}, {name}, {describe(X, k)}", ours, *[*cells, "not run", None, None][:6])
    return [time / ours for time, _ in theirs]


def _start_up() -> None:
    table = Table("The command's fixed costs", ["", "seconds"])
    table.row("`daskcluster --help`", timed(partial(run, *COMMAND, "--help"), budget=1)[0])
    run(*COMMAND, "example", "people.csv")
    example = partial(_ours, "people.csv", 3)
    table.row("Fitting the file of `daskcluster example`", timed(example)[0])
    compiling = partial(example, NUMBA_CACHE_DIR=str(Path("cache").resolve()))
    table.row("The same for the first time on a machine, which compiles", once(compiling)[0])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table = Table(
            "daskcluster fit, the whole process with its report: seconds, and each script's error above ours",
            [
                "input",
                "ours",
                "Polars and faiss",
                "ratio",
                "error",
                "pandas and scikit-learn",
                "ratio",
                "error",
            ],
        )
        for suffix, make, n, d, k, dtype in SMALLER_CASES:
            _compare(table, suffix, make.__name__, make(n, d, k, dtype), k)
        for case in public_cases({"large/flights": 20}):
            _compare(table, "parquet", *case)
        large = [
            _compare(table, suffix, "mixture", mixture(n, d, k, dtype), k)
            for suffix, n, d, k, dtype in LARGE_CASES
        ]
        ratio = mean_ratio(ratios[0] for ratios in large)
        table.close(f"On the last three files, the mean ratio to Polars and faiss is {ratio:.2f}.")
        headline("File to labels, 2M to 20M rows: Polars and faiss", ratio)
        headline(
            "File to labels, 2M rows: pandas and scikit-learn", mean_ratio(each[1] for each in large[:2])
        )
        _start_up()
