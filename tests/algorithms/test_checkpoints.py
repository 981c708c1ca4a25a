import numpy as np

from daskcluster.algorithms.kmeans.fit import fit_kmeans
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.monitor import Monitor
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows


def test_a_fit_that_is_cut_off_again_and_again_ends_like_an_unbroken_one(algorithm, blobs, interrupted):
    X = blobs(40_000)
    settings = KMeansSettings(7, algorithm=algorithm, n_init=2, max_iter=6, tol=1e-7, sample_size=2000)

    def fit(monitor):
        with open_rows(as_source(X)) as rows:
            return fit_kmeans(rows, settings, monitor)

    expected, resumed = fit(Monitor()), interrupted(fit)
    np.testing.assert_array_equal(resumed.model.centers, expected.model.centers)
    assert (resumed.history, resumed.n_iter) == (expected.history, expected.n_iter)
