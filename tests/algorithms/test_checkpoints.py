import numpy as np

from daskcluster.algorithms.kmeans import fit_kmeans
from daskcluster.algorithms.monitor import Monitor
from daskcluster.algorithms.settings import KMeansSettings
from daskcluster.engine.rows import open_rows
from daskcluster.engine.source import as_source


class Interrupting(Monitor):
    """Stops a fit at its next report after each new checkpoint."""

    def __init__(self):
        self.states, self.fresh = {}, False

    def save(self, name, state):
        self.states[name], self.fresh = {key: np.copy(value) for key, value in state.items()}, True

    def load(self, name):
        return self.states.get(name)

    def report(self, stage, step=0, error=None):
        if self.fresh:
            self.fresh = False
            raise KeyboardInterrupt


def test_a_fit_that_is_cut_off_again_and_again_ends_like_an_unbroken_one(algorithm, blobs):
    X = blobs(40_000)
    settings = KMeansSettings(7, algorithm, n_init=2, max_iter=6, tol=1e-7, sample_size=2000)

    def fit(monitor):
        with open_rows(as_source(X)) as rows:
            return fit_kmeans(rows, settings, monitor)

    expected, monitor, resumed, attempts = fit(Monitor()), Interrupting(), None, 0
    while resumed is None:
        attempts += 1
        try:
            resumed = fit(monitor)
        except KeyboardInterrupt:
            assert attempts < 30
    assert attempts > 2
    np.testing.assert_array_equal(resumed.model.centers, expected.model.centers)
    assert (resumed.history, resumed.n_iter) == (expected.history, expected.n_iter)
