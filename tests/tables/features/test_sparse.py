import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from daskcluster.errors import InputError
from daskcluster.tables.features.choice import apply_features, choose_features
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.options import FeatureOptions
from daskcluster.tables.sources.table import open_table

SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


def vector(size, indices, values):
    return {"type": int(size is None), "size": size, "indices": indices, "values": values}


@pytest.fixture
def spark(tmp_path):
    def write(vectors):
        pq.write_table(pa.table({"v": pa.array(vectors, SPARK)}), tmp_path / "v.parquet", row_group_size=40)
        return tmp_path / "v.parquet"

    return write


@pytest.mark.parametrize(("format", "dtype"), [("csr", "f4"), ("csc", "i8"), ("coo", "?")])
def test_npz_files_stay_sparse(load, tmp_path, small_parts, format, dtype):
    matrix = (sparse.random_array((300, 5000), density=0.001, rng=0, format="csr") * 9).astype(dtype)
    sparse.save_npz(tmp_path / "1.npz", matrix[:100].asformat(format))
    sparse.save_npz(tmp_path / "2.npz", matrix[100:].asformat(format), compressed=False)
    assert (load(tmp_path).values != matrix).nnz == 0


def test_an_npz_of_dense_arrays_is_refused_and_in_a_folder_passed_over(load, save, tmp_path, people):
    np.savez(tmp_path / "arrays.npz", X=np.ones((3, 2)))
    with pytest.raises(InputError, match="holds no sparse matrix"):
        load(tmp_path / "arrays.npz")
    assert len(load(save(people).parent).values) == len(people)


@pytest.mark.parametrize("width", [3, 600])
def test_spark_vectors_dense_and_sparse(load, spark, small_parts, width):
    dense = [1.0, 2.0, *[0.0] * (width - 2)]
    some = [vector(None, None, dense), None, *[vector(width, [2, 0], [4.0, 5]), vector(width, [], [])] * 9]
    expected = np.zeros((19, width))
    expected[0, :2], expected[1::2, :3] = [1, 2], [5, 0, 4]
    loaded = load(spark(some * 3))
    assert loaded.features.sparse == (width == 600)
    np.testing.assert_array_equal(sparse.csr_array(loaded.values).toarray(), np.tile(expected, (3, 1)))
    lists = loaded.features.transform(pa.table({"v": [None, dense]}))
    np.testing.assert_array_equal(sparse.csr_array(lists.values).toarray(), [dense])


def test_scaled_sparse_vectors_are_those_of_dense_ones(load, spark, tmp_path):
    rows = sparse.random_array((30, 501), density=0.05, rng=1, format="lil")
    np.save(tmp_path / "x.npy", rows.toarray())
    path = spark([vector(501, *each) for each in zip(rows.rows, rows.data, strict=True)])
    loaded = load(path, scale="standard")
    np.testing.assert_array_equal(loaded.values, load(tmp_path / "x.npy", scale="standard").values)
    assert apply_features(open_table([path]), loaded.features).n_fitted == 30


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (vector(600, [600], [1.0]), "beyond its size"),
        (vector(600, [1, 2], [1.0]), "an index for each value"),
        (vector(601, [1], [1.0]), "another length than the rest in data row 41"),
        (vector(600, [1], [np.nan]), "data row 41 .* missing or not finite"),
    ],
)
def test_bad_sparse_vectors(load, spark, small_parts, bad, message):
    with pytest.raises(InputError, match=message):
        load(spark([*[vector(600, [5], [1.0])] * 40, bad]))


def test_many_categories_are_sparse_with_the_numbers_of_dense_ones(load, save):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {name: [f"{name}{i % n}" for i in range(1500)] for name, n in [("a", 700), ("b", 4)]}
    )
    frame["x"] = rng.normal(size=1500)
    frame.loc[3, "a"] = frame.loc[5, "b"] = frame.loc[7, "x"] = None
    loaded = load(path := save(frame), include=("a", "b"))
    dense = choose_features(open_table([path]), FeatureOptions(include=("a", "b")), takes_sparse=False)
    expected = dense.features.transform(pa.table(frame)).values
    expected[3, :700] = 0
    np.testing.assert_array_equal(loaded.values.toarray(), expected)
    assert (
        Features.from_record(loaded.features.to_record()).transform(pa.table(frame)).values != loaded.values
    ).nnz == 0
    assert load(path).features.columns == ["x"]


def test_values_that_hardly_recur_are_no_categories(load, save):
    with pytest.raises(InputError, match=r"600 different values in 600 cells.*text='name'"):
        load(save({"name": [f"n{i}" for i in range(600)]}), columns=("name",))
