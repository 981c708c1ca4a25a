import numpy as np
import pytest

from daskcluster import fit_table
from daskcluster.engine.inputs import matrix


@pytest.fixture(autouse=True)
def any_size_is_large(monkeypatch):
    monkeypatch.setattr(matrix, "_MOST_VALUES_CONVERTED", 0)


@pytest.mark.parametrize("dtype", ["float16", "int8", "uint8"])
def test_they_keep_their_type_unless_scaled(load, tmp_path, dtype):
    values = np.random.default_rng(0).uniform(0, 99, (50, 4)).astype(dtype)
    np.save(path := tmp_path / "x.npy", values)
    np.testing.assert_array_equal(load(path).values, values, strict=True)
    assert load(path, scale="standard").values.dtype == np.float32


def test_a_filled_value_needs_floats(load, tmp_path):
    np.save(path := tmp_path / "x.npy", np.int8([[1, 5], [2, 5], [-99, 5]]))
    assert load(path, na_values=("-99",)).values[2, 0] == 1.5


def test_the_labels_are_those_of_float32():
    values = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float16)
    narrow, wide = (fit_table(each, n_clusters=4).labels for each in (values, values.astype(np.float32)))
    np.testing.assert_array_equal(narrow, wide)
