import json

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.table import open_table


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl", "t.jsonl.gz", "t.xlsx", "t.csv"])
def test_every_format_and_split_gives_the_same_bits(name, people, save, load, small_parts):
    many = pd.concat([people] * 8, ignore_index=True)
    expected = load(save(many, "whole.parquet"))
    for number, (start, stop) in enumerate([(0, 7), (7, 250), (250, 320)]):
        path = save(many[start:stop], f"in/{number}{name}")
    loaded = load(path.parent)
    assert loaded.features.used == expected.features.used
    np.testing.assert_array_equal(loaded.values, expected.values)


@pytest.mark.parametrize("row_group_size", [10, 333, 5000])
def test_parquet_parts_are_bounded_whatever_the_row_groups(row_group_size, save, load, small_parts):
    x = np.random.default_rng(0).integers(0, 3, (5000, 2)).astype(float)
    loaded = load(
        save({"a": x[:, 0], "b": x[:, 1]}, "t.parquet", row_group_size=row_group_size), scale="none"
    )
    np.testing.assert_array_equal(loaded.values, x)
    assert max(values.nbytes for values, _ in loaded.chunks) <= 2 * formats.PART_BYTES


def test_a_wide_row_group_is_read_in_slices(save, load, small_parts):
    x = np.random.default_rng(0).normal(size=(20, 200)).astype(np.float32)
    loaded = load(save(pd.DataFrame(x).add_prefix("a.").loc[[*range(20)] * 2], "t.parquet"), scale="none")
    assert len(loaded.chunks) > 1
    np.testing.assert_array_equal(loaded.values, np.tile(x, (2, 1)))


def test_parquet_files_that_differ_in_order_and_width_are_one_table(save, load):
    save({"a": np.int8([5, 1]), "b": np.float32([0.5, 2])}, "in/part.2.parquet")
    save({"b": [7.25], "a": [2**40]}, "in/part.10.parquet")
    folder = save({"a": np.uint8([]), "b": []}, "in/part.11.parquet").parent
    assert load(folder, scale="none").values.tolist() == [[5, 0.5], [1, 2], [2**40, 7.25]]


def test_parquet_files_that_disagree_are_named(save, load):
    save({"a": [5.0]}, "in/1.parquet")
    path = save({"a": [[5.0]]}, "in/2.parquet")
    with pytest.raises(InputError, match=r"'a' holds double in .*1\.parquet but list"):
        load(path.parent)


def test_hive_folders_become_columns(save, load):
    save({"x": [1.5, 4]}, "in/shop=007/year=2025/a.parquet")
    save({"x": [9.0]}, "in/shop=New%20York/year=__HIVE_DEFAULT_PARTITION__/a.parquet")
    save("junk", "in/_temporary/a.parquet")
    folder = save("", "in/_SUCCESS").parent
    expected = {"x": [1.5, 4, 9], "shop": ["007", "007", "New York"], "year": [2025, 2025, None]}
    assert load(folder).rows == load(folder / "*" / "*" / "*.parquet").rows == expected
    assert load(folder, columns=["year"], scale="none").values.tolist() == [[2025]] * 3


def test_wholly_empty_parquet_rows_are_no_rows(save, load):
    path = save({"name": ["a", None, "c", None], "x": [1.0, None, None, 3.0]}, "t.parquet")
    assert load(path, columns=["x"], scale="none").values.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.float32()), pa.list_(pa.float32(), 2), "tensor"]
)
def test_a_column_of_vectors_is_used_alone_and_unscaled(kind, tmp_path, load):
    x = np.float32([[1, 2], [3, 5], [8, 9]])
    vectors = pa.FixedShapeTensorArray.from_numpy_ndarray(x) if kind == "tensor" else pa.array(list(x), kind)
    pq.write_table(pa.table({"price": [5.0, 2, 9], "v": vectors}), tmp_path / "t.parquet")
    loaded = load(tmp_path / "t.parquet")
    assert (loaded.features.names, loaded.values.dtype) == (["v[0]", "v[1]"], np.float32)
    np.testing.assert_array_equal(loaded.values, x)
    assert load(tmp_path / "t.parquet", columns=["v", "price"]).values.shape == (3, 3)


def test_vectors_may_be_missing_but_not_ragged(save, load):
    path = save({"n": list("abc"), "v": [[1.0, 2], None, [3, None]]}, "t.parquet")
    assert load(path).values.tolist() == [[1, 2], [2, 2], [3, 2]]
    assert load(path, missing="drop").values.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="another length than the rest in data row 2 "):
        load(save({"v": [[1.0, 2], [3.0]]}, "t.parquet"))


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6000, dtype=np.float32).reshape(-1, 3),
        np.asfortranarray(np.arange(6000.0).reshape(-1, 3)),
        np.arange(6000, dtype=">i4").reshape(-1, 2) + 2**24,
        np.arange(2000, dtype=np.float16),
        np.arange(6000).reshape(-1, 3) % 2 == 0,
    ],
)
@pytest.mark.parametrize("suffix", ["npy", "zarr"])
def test_arrays(array, suffix, tmp_path, load, small_parts):
    path = tmp_path / f"x.{suffix}"
    if suffix == "npy":
        np.save(path, array)
    else:
        zarr.create_array(path, data=array, chunks=(300, *array.shape[1:]))
    loaded = load(path)
    assert len(loaded.table.parts) > 1
    np.testing.assert_array_equal(loaded.values, array.reshape(len(array), -1))


@pytest.mark.parametrize(
    ("array", "message"), [(np.zeros((2, 2, 2)), "reshape"), (np.array([{}, {}]), "object, not real")]
)
def test_other_arrays_are_refused_and_never_unpickled(array, message, tmp_path, load):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "x.npy")


def test_a_zarr_group_must_have_one_array(tmp_path, load):
    group = zarr.create_group(tmp_path / "g.zarr")
    group.create_array("a", data=np.eye(3))
    assert load(tmp_path / "g.zarr").values.shape == (3, 3)
    group.create_array("b", data=np.eye(2))
    with pytest.raises(InputError, match="group of 2 arrays"):
        load(tmp_path / "g.zarr")
    assert load(tmp_path / "g.zarr" / "b").values.shape == (2, 2)


@pytest.mark.parametrize("spell", [lambda rows: "\n".join(map(json.dumps, rows)), json.dumps])
def test_json_records_may_nest_and_differ(spell, save, load, small_parts):
    rows = [{"at": "2026-01-02", "size": {"x": i % 5}} for i in range(400)]
    rows += [{"size": {"x": 1.5}, "late": 3}, {"size": {"x": "NA"}}]
    loaded = load(save(spell(rows), "t.json"))
    assert loaded.features.columns == ["size.x", "late"]
    assert loaded.rows["at"][0] == "2026-01-02"
    np.testing.assert_allclose(loaded.raw[-2:], [[1.5, 3], [801.5 / 401, 3]])


def test_json_integers_beyond_64_bits_keep_their_digits(save, load):
    assert load(save(f'{{"id": {2**64 - 1}, "x": 2}}', "t.jsonl")).rows["id"] == [str(2**64 - 1)]


def test_string_views_with_gaps(tmp_path, load):
    pq.write_table(
        pa.table({"n": pa.array(["a", None], pa.string_view()), "x": [5, None]}), tmp_path / "t.pq"
    )
    assert load(tmp_path / "t.pq").rows == {"n": ["a"], "x": [5]}


def test_a_workbook_with_a_cover_sheet_and_an_offset_table(people, tmp_path, load):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Figures for 2026"]}).to_excel(book, sheet_name="Cover", index=False)
        typed = people.assign(change=people.change.map(lambda value: str(value).replace(".", ",")))
        typed.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
    np.testing.assert_array_equal(load(path, scale="none").values, people.iloc[:, 1:])
    with pd.ExcelWriter(path, mode="a") as book:
        people[:5].to_excel(book, sheet_name="More", index=False)
    with pytest.raises(InputError, match=r"'Data', 'More'.*--sheet"):
        load(path)
    assert load(path, read={"sheet": "more"}).data.n_rows == 5


def test_any_fsspec_storage(people, load):
    people.to_parquet("memory://tables/in/a.parquet")
    people.to_csv("memory://tables/a.csv", index=False)
    try:
        assert load("memory://tables/in").data.n_rows == load("memory://tables/*.csv").data.n_rows == 40
    finally:
        fsspec.filesystem("memory").rm("/tables", recursive=True)


def test_paths(people, save, tmp_path, monkeypatch):
    path = save(people, "in [2026]/a [1].csv")
    save("Read me", "in [2026]/README.txt")
    save(people, "in [2026]/out/labels.csv")
    save(people, "in [2026]/earlier/labels.parquet/part-0.parquet")
    save("{}", "in [2026]/earlier/.daskcluster/manifest.json")
    monkeypatch.chdir(tmp_path)
    table = open_table(["in [2026]", "in [2026]/a [1].csv"], ignore="in [2026]/out")
    assert [file.path for file in table.files] == [str(path)]
    with pytest.raises(InputError, match=r"no table at nothing/\*\.csv"):
        open_table(["nothing/*.csv"])
    with pytest.raises(InputError, match="mixes formats"):
        open_table([path, save(people, "b.parquet")])
