"""The whole command, from a file to labelled rows, beside two scripts that do the same work.

Each script reads the file, standardizes, fits, and writes every column with each row's cluster and distance.
faiss fits on a sample of 256 rows a center. Only the command chooses columns and writes a report.
"""

import contextlib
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

from benchmarks.datasets import describe, mixture
from benchmarks.harness import Table, mean_ratio, timed
from benchmarks.page import headline

COMMAND = [sys.executable, "-m", "daskcluster"]
_WITH_FAISS = """
import sys
import faiss, numpy as np, polars as pl
path, k = sys.argv[1], int(sys.argv[2])
frame = {read}
X = frame.select(((pl.all() - pl.all().mean()) / pl.all().std(ddof=0)).cast(pl.Float32)).to_numpy(order="c")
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
frame = {read}
X = StandardScaler().fit_transform(frame)
model = KMeans(k, random_state=0).fit(X)
frame["cluster"] = model.labels_
frame["distance"] = np.linalg.norm(X - model.cluster_centers_[model.labels_], axis=1)
frame.to_{output}("sklearn.{output}", index=False)
"""


class Format(NamedTuple):
    make: Callable[[pd.DataFrame, str], object]
    polars: str  # how each script reads it
    pandas: str
    output: str = "parquet"


def _array_format(make: Callable[[str, np.ndarray], object], load: str) -> Format:
    return Format(
        lambda frame, path: make(path, frame.to_numpy()),
        f"pl.DataFrame({load}, orient='row')",
        f"pd.DataFrame({load}).add_prefix('x')",
    )


_CSV = Format(
    lambda frame, path: frame.round(4).to_csv(path, index=False),
    "pl.read_csv(path)",
    "pd.read_csv(path)",
    "csv",
)
_FORMATS = {
    "parquet": Format(pd.DataFrame.to_parquet, "pl.read_parquet(path)", "pd.read_parquet(path)"),
    "csv": _CSV,
    "csv.gz": _CSV,
    "jsonl": Format(
        lambda frame, path: frame.to_json(path, orient="records", lines=True),
        "pl.read_ndjson(path)",
        "pd.read_json(path, lines=True)",
    ),
    "xlsx": Format(
        lambda frame, path: frame.to_excel(path, index=False),
        "pl.from_pandas(__import__('pandas').read_excel(path, engine='calamine'))",
        "pd.read_excel(path, engine='calamine')",
        "csv",
    ),
    "npy": _array_format(np.save, "np.load(path)"),
    "zarr": _array_format(zarr.save, "__import__('zarr').load(path)"),
}
SMALLER_CASES = [
    ("csv", 200, 4, 3, "float64"),
    ("xlsx", 20_000, 8, 6, "float64"),
    ("csv.gz", 200_000, 16, 12, "float64"),
    ("jsonl", 300_000, 16, 12, "float64"),
    ("npy", 1_000_000, 32, 24, "float32"),
    ("zarr", 1_000_000, 32, 24, "float32"),
]
LARGE_CASES = [
    ("parquet", 2_000_000, 20, 16, "float64"),
    ("csv", 2_000_000, 16, 12, "float64"),
    ("parquet", 20_000_000, 16, 32, "float32"),
]


class Seconds(NamedTuple):
    ours: float
    faiss: float
    sklearn: float


def as_frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def run(*command: object, **environment: str) -> None:
    subprocess.run(
        [str(word) for word in command], check=True, capture_output=True, env=os.environ | environment
    )


def _ours(path: str, k: int, *options: str, **environment: str) -> None:
    shutil.rmtree("ours", ignore_errors=True)
    run(*COMMAND, "fit", path, "-k", k, "-o", "ours", *options, **environment)


def _error(X: np.ndarray, path: str) -> float:
    """The written labels' sum of squared distances to their clusters' means, in standard units."""
    scan = pl.scan_csv if path.endswith(".csv") else pl.scan_parquet
    labels = scan(path).select("cluster").collect().to_series().to_numpy()
    sizes, total = np.maximum(np.bincount(labels), 1), 0.0
    for column in X.T:
        values = column.astype(np.float64)
        values = (values - values.mean()) / values.std()
        total += np.square(values - (np.bincount(labels, values) / sizes)[labels]).sum()
    return total


def _compare(table: Table, suffix: str, n: int, d: int, k: int, dtype: str) -> Seconds:
    (make, with_polars, with_pandas, output), X = _FORMATS[suffix], mixture(n, d, k, dtype)
    path, small = f"rows.{suffix}", f"small.{suffix}"
    make(as_frame(X), path)
    make(as_frame(X[: 200_000 if suffix == "parquet" else 200]), small)
    # By default an array's one column of vectors is neither scaled nor copied.
    options = ("--scale", "standard", "--keep", "x") if suffix in ("npy", "zarr") else ()
    sides: list[Callable[[str, int], None]] = [
        lambda path, k: _ours(path, k, *options),
        partial(run, sys.executable, "-c", _WITH_FAISS.format(read=with_polars, output=output)),
        partial(run, sys.executable, "-c", _WITH_SKLEARN.format(read=with_pandas, output=output)),
    ]
    warm_up = path if n < 10**7 else small
    seconds = Seconds(*(timed(partial(side, path, k), partial(side, warm_up, k), 4)[0] for side in sides))
    ours, *theirs = (_error(X, f"{name}.{output}") for name in ("ours/labels", "faiss", "sklearn"))
    cells = [
        cell
        for time, error in zip(seconds[1:], theirs, strict=True)
        for cell in (time, time / seconds.ours, f"{error / ours - 1:+.1%}")
    ]
    table.row(f"{suffix}, {describe(X, k)}", seconds.ours, *cells)
    return seconds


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
        for case in SMALLER_CASES:
            _compare(table, *case)
        large = [_compare(table, *case) for case in LARGE_CASES]
        usage = timed(partial(run, *COMMAND, "--help"))[0]
        run(*COMMAND, "example", "people.csv")
        compiled = timed(partial(_ours, "people.csv", 3))[0]
        first = timed(
            partial(_ours, "people.csv", 3, NUMBA_CACHE_DIR=str(Path("cache").resolve())), lambda: None, 0
        )[0]
        ratio = mean_ratio(each.faiss / each.ours for each in large)
        table.close(
            f"On the last three files, the mean ratio to Polars and faiss is {ratio:.2f}. --help takes "
            f"{usage:.2f} s and the example {compiled:.1f} s; compiling adds {first - compiled:.1f} s, once."
        )
        headline("File to labels, 2M rows: pandas and scikit-learn", large[0].sklearn / large[0].ours)
