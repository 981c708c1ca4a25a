"""Hartigan-Wong and MacQueen beside R's `kmeans`, from the same start. Needs Rscript on the PATH."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import describe, mixture, public
from benchmarks.harness import Table, error_of, timed
from benchmarks.lloyd import start_of
from daskcluster import KMeans

_SCRIPT = """
X <- matrix(readBin("rows", "double", {n} * {d}), {n}, {d}, byrow = TRUE)
fit <- function() suppressWarnings(kmeans(X, X[1:{k}, ], iter.max = {iterations}, algorithm = "{algorithm}"))
seconds <- median(sapply(1:3, function(i) system.time(result <<- fit())[["elapsed"]]))
cat(seconds, c(result$ifault, 0)[1], sprintf("%.17g", t(result$centers)))
"""


def _in_r(X: np.ndarray, k: int, algorithm: str, iterations: int) -> tuple[float, bool, np.ndarray]:
    """Seconds, whether R gave up, and the centers."""
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(Path(folder, "rows"))
        script = _SCRIPT.format(n=len(X), d=X.shape[1], k=k, algorithm=algorithm, iterations=iterations)
        Path(folder, "fit.R").write_text(script)
        seconds, fault, *centers = map(
            float, subprocess.check_output(["Rscript", "fit.R"], cwd=folder).split()
        )
    return seconds, bool(fault), np.reshape(centers, (k, -1))


def main() -> None:
    if shutil.which("Rscript") is None:
        print("\nR is not installed, so Hartigan-Wong and MacQueen have no peer.")
        return
    cases = [
        (public("large/flights"), 20),
        (public("labelled/letter"), 26),
        (mixture(200_000, 16, 32, "float64"), 32),
    ]
    table = Table(
        "Hartigan-Wong and MacQueen: seconds", ["algorithm", "data", "ours", "R", "ratio", "R's error"]
    )
    for algorithm, iterations in [("Hartigan-Wong", 300), ("MacQueen", 1)]:
        for X, k in cases:
            if X is not None:
                X = np.concatenate([start_of(X, k), X])  # both start from the first k rows
                ours, model = timed(partial(KMeans(k, algorithm=algorithm.lower(), init="first").fit, X))
                assert model.converged_
                theirs, gave_up, centers = _in_r(X, k, algorithm, iterations)
                excess = f"{error_of(X, centers) / error_of(X, model.cluster_centers_) - 1:+.2%}"
                note = ", gave up" if gave_up and iterations > 1 else ""
                table.row(algorithm, describe(X, k), ours, theirs, theirs / ours, excess + note)
