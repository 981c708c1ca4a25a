"""Hartigan-Wong and MacQueen beside R's `kmeans`, from the same start. Needs Rscript on the PATH."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import describe, mixture, public_cases
from benchmarks.harness import Table, above, error_of, timed
from benchmarks.lloyd import start_of
from daskcluster import KMeans

_WARM_UP_ROWS, _BUDGET = 5000, 0.5  # for both sides; the budget is in seconds
_SCRIPT = """
X <- matrix(readBin("rows", "double", {n} * {d}), {n}, {d}, byrow = TRUE)
fit <- function(X) suppressWarnings(kmeans(X, X[1:{k}, ], iter.max = {iterations}, algorithm = "{algorithm}"))
invisible(fit(head(X, {warm_up})))
times <- c()
while (length(times) < 7 && sum(times) < {budget}) times <- c(times, system.time(result <- fit(X))[[3]])
seconds <- median(times)
cat(seconds, c(result$ifault, 0)[1], sprintf("%.17g", t(result$centers)))
"""


def _in_r(X: np.ndarray, k: int, algorithm: str, iterations: int) -> tuple[float, bool, np.ndarray]:
    """Seconds, whether R gave up, and the centers."""
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(Path(folder, "rows"))
        script = _SCRIPT.format(
            n=len(X),
            d=X.shape[1],
            k=k,
            algorithm=algorithm,
            iterations=iterations,
            warm_up=_WARM_UP_ROWS,
            budget=_BUDGET,
        )
        Path(folder, "fit.R").write_text(script)
        seconds, fault, *centers = map(
            float, subprocess.check_output(["Rscript", "fit.R"], cwd=folder).split()
        )
    return seconds, bool(fault), np.reshape(centers, (k, -1))


def main() -> None:
    if shutil.which("Rscript") is None:
        return
    cases = [
        *public_cases({"large/flights": 20, "labelled/letter": 26}),
        ("mixture", mixture(200_000, 16, 32, "float64"), 32),
    ]
    table = Table(
        "Hartigan-Wong and MacQueen: seconds", ["algorithm", "data", "ours", "R", "ratio", "R's error"]
    )
    for algorithm, iterations in [("Hartigan-Wong", 300), ("MacQueen", 1)]:
        for name, rows, k in cases:
            X = np.concatenate([start_of(rows, k), rows])  # both start from the first k rows
            fit = KMeans(k, algorithm=algorithm.lower(), init="first").fit
            ours, model = timed(partial(fit, X), partial(fit, X[:_WARM_UP_ROWS]), _BUDGET)
            assert model.converged_
            theirs, gave_up, centers = _in_r(X, k, algorithm, iterations)
            excess = above(error_of(X, centers), error_of(X, model.cluster_centers_))
            note = ", gave up" if gave_up and iterations > 1 else ""
            table.row(algorithm, f"{name}, {describe(X, k)}", ours, theirs, theirs / ours, excess + note)
