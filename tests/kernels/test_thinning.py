import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from daskcluster.kernels.thinning import thin


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([1, 1000]))
def test_thinned_rows_carry_every_load_and_begin_with_the_nearest(seed, singly, heaviest):
    random = np.random.default_rng(seed)
    labels, loads = random.integers(4, size=500, dtype=np.int32), random.integers(1, heaviest + 1, 500)
    margins = 1.01 ** random.permutation(500)
    few = thin(labels, margins, loads, 5, singly)
    np.testing.assert_array_equal(few.totals, np.bincount(labels, loads, 5))
    np.testing.assert_array_equal(few.totals, np.bincount(few.labels, few.masses, 5))
    np.testing.assert_array_equal(few.labels, labels[few.rows])
    assert len(few.rows) < 250
    for j in range(4):
        nearest = np.argsort(np.where(labels == j, margins, np.inf))[:singly]
        np.testing.assert_array_equal(few.rows[few.labels == j][:singly], nearest)
