from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist

from daskcluster.jobs.drift import measure_drift
from daskcluster.jobs.ids import first_ids
from daskcluster.jobs.profile import Profile
from daskcluster.report.digest import make_digest
from daskcluster.report.result import Result
from daskcluster.report.space import Space


def _make_result(n_rows=600, n_features=4, n_clusters=3, names=None, text="plain"):
    """A result with every optional part, from a mixture labelled by its true centers."""
    rng = np.random.default_rng(0)
    names = tuple(names or (f"feature {number}" for number in range(n_features)))
    centers = rng.normal(0, 2, (n_clusters, len(names)))
    space = Space(names, np.full(len(names), 100.0), np.full(len(names), 10.0))

    def digest_of(shift):
        values = centers[np.arange(n_rows) % n_clusters] + rng.normal(size=(n_rows, len(names)))
        values[::n_clusters] += shift
        distances = cdist(values, centers)
        rows = pa.table({text: [text] * n_rows} | dict(zip(names, space.to_input(values).T, strict=True)))
        labels = distances.argmin(axis=1)
        return make_digest(
            values, labels, distances.min(axis=1), np.arange(n_rows), centers=centers, rows=rows
        )

    digest = digest_of(0)
    ids = first_ids(digest.sizes)
    leaves = np.repeat(centers, 3, axis=0) + rng.normal(0, 0.01, (3 * n_clusters, len(names)))
    ks = np.arange(2, 9)
    parts = {
        "preparation": [text],
        "notes": [text],
        "facts": {text: text},
        "history": [SimpleNamespace(stage=text, error=100 + 50 / step) for step in range(1, 9)],
        "sweep": SimpleNamespace(
            table={"k": ks, "inertia": 100 / ks, "silhouette": np.where(ks > 2, 1 / ks, np.nan)},
            elbow=4,
            verdict=text,
        ),
        "tree": SimpleNamespace(
            linkage=linkage(leaves, "ward"),
            sizes=np.ones(len(leaves), int),
            clusters=np.repeat(np.arange(n_clusters), 3),
        ),
        "drift": measure_drift(Profile.of(digest_of(1), space, ids), digest, space, ids),
    }
    return Result(text, digest, space, ids, **parts)


@pytest.fixture
def make_result():
    return _make_result
