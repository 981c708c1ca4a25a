import numpy as np
import pytest

from daskcluster.algorithms.kmeans.fit import fit_kmeans
from daskcluster.algorithms.kmeans.run import sample_seed
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.presample import Presample, ScannedSource
from daskcluster.engine.rows import open_rows
from daskcluster.engine.threads import InProcess
from daskcluster.kernels.draws import uniforms


@pytest.mark.parametrize("surprise", [False, True])
def test_a_presample_spares_two_passes_and_changes_no_center(blobs, monkeypatch, surprise):
    monkeypatch.setattr("daskcluster.algorithms.kmeans.auto.HUGE_VALUES", 1000)
    monkeypatch.setattr("daskcluster.algorithms.kmeans.auto._MOST_WEIGHED_ROWS", 1000)
    X, settings, seed = blobs(30_000), KMeansSettings(4, seed=3, sample_size=2000), sample_seed(3)
    draws = uniforms(np.arange(len(X)), seed)
    X[:, 2] *= 1e-9
    X[draws.argmax(), 2] = 1.0 * surprise  # far beyond this column's sampled values
    with open_rows(as_source(X)) as rows:
        expected = fit_kmeans(rows, settings)
    passes, run = [], InProcess.map_reduce
    monkeypatch.setattr(InProcess, "map_reduce", lambda *args: passes.append(1) or run(*args))
    presample = Presample(seed, 0.1, np.flatnonzero(draws < 0.1), X[draws < 0.1])
    with open_rows(ScannedSource(**vars(as_source(X)), presample=presample)) as rows:
        fit = fit_kmeans(rows, settings)
    assert (len(passes), fit.measured) == (1 + surprise, False)
    np.testing.assert_allclose(fit.model.centers, expected.model.centers, rtol=1e-14)
    assert expected.inertia <= fit.inertia <= 1.01 * expected.inertia
