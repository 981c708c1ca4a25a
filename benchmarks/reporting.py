"""What the command spends after the fit at large k, beside one `predict` of the same rows in memory.

The fit is one round of Lloyd from given centers, as only what follows it is of interest.
"""

import contextlib
import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.command import COMMAND, run
from benchmarks.datasets import describe, mixture, shrunk, thinned
from benchmarks.harness import Table, timed
from daskcluster import KMeans, load_model

CASES = [(100_000, 768, 4000), (300_000, 64, 100_000)]
_TEXT_CLUSTERS = 4096
_FILES = "report.html", "summary.json", "clusters.csv"


def _fit(path: object, centers: np.ndarray) -> dict[str, float]:
    shutil.rmtree("out", ignore_errors=True)
    np.save("centers.npy", centers)
    run(*COMMAND, "fit", path, "--init", "centers.npy", "--algorithm", "lloyd", "--max-iter", 1, "-o", "out")
    return json.loads(Path("out/summary.json").read_text())["timings"]


def _measure(table: Table, name: str, path: object, X: np.ndarray, k: int) -> None:
    centers = X[: shrunk(k, 1100)].astype(np.float32)
    np.save("small.npy", X[:5000])
    _fit("small.npy", centers[:1100])  # which compiles
    timings = _fit(path, centers)
    model = KMeans.from_centers(load_model("out").cluster_centers_)
    predict = timed(partial(model.predict, X), partial(model.predict, X[:5000]))[0]
    after = timings["labelling"] + timings["reporting"]
    sizes = (Path("out", file).stat().st_size / 1e6 for file in _FILES)
    case = f"{name}, {describe(X, len(centers))}"
    table.row(
        case, predict, timings["reading"], timings["labelling"], timings["reporting"], after / predict, *sizes
    )


def main() -> None:
    table = Table(
        "daskcluster fit at large k: seconds after the fit, and MB written",
        ["input", "predict", "a reading", "labelling", "reporting", "the last two / predict", *_FILES],
    )
    texts = Path(os.environ.get("DASKCLUSTER_TEXTS", ""), "dictionary.parquet").resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for n, d, k in CASES:
            np.save("rows.npy", X := mixture(n, d, 1000))
            _measure(table, "mixture", "rows.npy", X, k)
        if texts.exists():
            rows = pq.read_table(texts)
            pq.write_table(
                rows := rows.take(thinned(np.arange(len(rows)))), "rows.parquet", row_group_size=50_000
            )
            X = rows["embedding"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
            _measure(table, "embeddings with text", "rows.parquet", X.astype(np.float32), _TEXT_CLUSTERS)
