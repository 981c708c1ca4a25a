import numpy as np
import pytest

from daskcluster.tables.features.statistics import Moments, RoundedCounts


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_summaries_equal_those_of_numpy(dtype):
    values = (1000 + np.random.default_rng(0).standard_cauchy(20_001) * 300).astype(dtype)
    exact = values.astype(np.float64)
    found = Moments.of(values, None).mean_and_deviation(0)
    np.testing.assert_allclose(found, [exact.mean(), exact.std()], rtol=1e-7)
    compiled, weighted = RoundedCounts.of(values, None), RoundedCounts.of(values, np.ones(len(values)))
    np.testing.assert_array_equal(compiled.keys, weighted.keys)
    np.testing.assert_array_equal(compiled.weights, weighted.weights)
