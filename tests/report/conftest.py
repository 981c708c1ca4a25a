from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist

from daskcluster.drift.baseline import Baseline
from daskcluster.drift.coverage import Coverage
from daskcluster.drift.ids import first_ids
from daskcluster.drift.verdict import measure_drift
from daskcluster.profiles.digest import make_digest
from daskcluster.profiles.space import Space
from daskcluster.profiles.traits import Contrast
from daskcluster.report.content import Content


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
    coverage = Coverage(n_rows, {})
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
        "drift": measure_drift(Baseline.of(digest_of(1), space, ids, coverage), digest, space, ids, coverage),
    }
    return Content(text, digest, space, ids, Contrast.of(digest, space), **parts)


@pytest.fixture
def make_result():
    return _make_result
