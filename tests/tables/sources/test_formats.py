import datetime
import json
import subprocess
import sys

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xarray as xr
import zarr

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.formats import jsonl
from daskcluster.tables.sources.table import open_table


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
    assert load(folder, columns=["year"], scale="none").values.tolist() == [[2025]] * 2


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_a_row_of_nulls_keeps_its_place(name, save, read):
    columns = {"name": ["a", None, "c", None], "x": [1.5, None, None, 3.0]}
    assert read(save(columns, name)) == columns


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
    assert load(path).values.tolist() == [[1, 2], [3, 2]]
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
    rows += [{"size": {"x": 1.5}, "late": 3}, {"size": {"x": "NA"}, "late": 3}]
    loaded = load(save(spell(rows), "t.json"))
    assert loaded.features.columns == ["size.x", "late"]
    assert loaded.rows["at"][0] == "2026-01-02"
    np.testing.assert_allclose(loaded.raw[-2:], [[1.5, 3], [801.5 / 401, 3]])


def test_a_dotted_key_and_a_nested_one_are_two_columns(save, read, small_parts):
    cells = read(save('{"a": {"b": 1}}\n' * 500 + '{"a.b": 2, "a": {"b": 3}}\n{"a": null}', "t.jsonl"))
    assert (cells["a.b"][-3:], cells["a.b_2"][-3:]) == ([None, 2, None], [1, 3, None])


@pytest.mark.parametrize("indent", [None, 2])
def test_json_as_python_writes_it(indent, save, read):
    rows = [{f"k{i * 7 % 40}": i / 3 for i in range(40)} | {"x": x, "s": "NaN"} for x in (0.1, np.nan)]
    cells = read(save("\n".join(json.dumps(row, indent=indent) for row in rows), "t.json"))
    assert [(key, column[0]) for key, column in cells.items()] == list(rows[0].items())
    assert cells["x"] == [0.1, None]


@pytest.mark.parametrize("held_parts", [0, 12])
def test_json_values_of_several_kinds_become_text(held_parts, save, read, monkeypatch):
    monkeypatch.setattr(jsonl, "_HELD_PARTS", held_parts)
    cells = read(save(f'{{"id": {2**64 - 1}, "x": 2.5, "y": null}}\n{{"id": 1, "x": "NA"}}', "t.jsonl"))
    assert cells == {"id": [str(2**64 - 1), "1"], "x": ["2.5", "NA"], "y": [None, None]}


def test_json_too_large_to_hold_is_parsed_again(save, read, small_parts):
    cells = read(
        save("".join(f'{{"x": {i}, "words": "{"a" * 90}"}}\n' for i in range(1000)) + '{"y": 1}', "t.jsonl")
    )
    assert not any(isinstance(piece, formats.Held) for piece in cells.opened.pieces)
    assert (cells["x"], cells["y"]) == ([*range(1000), None], [None] * 1000 + [1])


@pytest.mark.parametrize(
    "text", ['{"a": 1}\n{"a": [1]}', '{"a": 1}\n{"a":', "[1, 2]", '{"a": 1}\n3', '{"a":{"b":1}}\n{"a":2}']
)
def test_json_that_is_no_table_gets_a_message(text, save, read):
    with pytest.raises(InputError, match="one record a line"):
        read(save(text, "t.json"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_bad_line_of_json_is_quoted(line_end, save, read):
    records = [f'{{"a": {number}{"," * (number == 37)}}}' for number in range(100)]
    with pytest.raises(InputError, match=r"""at the line '\{"a": 37,\}'"""):
        read(save(line_end.join(records), "t.jsonl"))


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_rows_of_views_can_be_selected(suffix, tmp_path, read):
    kinds = {
        "text": (["a", None], pa.string_view()),
        "bytes": ([b"a", None], pa.binary_view()),
        "words": ([["a"], None], pa.list_(pa.string_view())),
        "record": ([{"s": "a"}, None], pa.struct({"s": pa.string_view()})),
    }
    rows, path = pa.table({name: pa.array(*kind) for name, kind in kinds.items()}), tmp_path / f"t.{suffix}"
    if suffix == "parquet":
        pq.write_table(rows, path)
    else:
        with pa.ipc.new_file(path, rows.schema) as file:
            file.write(rows)
    (batch,) = read(path).opened.pieces[0].read(rows.column_names)
    assert batch.filter([True, False]).to_pylist() == rows[:1].to_pylist()


def test_sparks_last_date_is_unchanged(tmp_path, read):
    columns = {"until": [datetime.datetime(9999, 12, 31, 1, 2, 3, 4)]}
    pq.write_table(
        pa.table(columns), tmp_path / "t.pq", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read(tmp_path / "t.pq") == columns


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_a_named_range_index_is_a_column(suffix, tmp_path, read, small_parts):
    frame, path = (
        pd.DataFrame({"x": np.arange(4000.0)}, pd.RangeIndex(7, 8007, 2, name="n")),
        tmp_path / f"t.{suffix}",
    )
    frame.to_parquet(path, row_group_size=3000) if suffix == "parquet" else frame.to_feather(
        path, chunksize=500
    )
    cells = read(path)
    assert len(cells.opened.pieces) > 1
    assert (cells, cells.opened.row_labels) == (frame.reset_index().to_dict("list"), ["n"])


def test_a_period_stays_one_in_a_process_that_has_not_used_pandas(save):
    path = save({"month": pd.period_range("2026-01", periods=2, freq="M")}, "t.parquet")
    code = f"from {open_table.__module__} import open_table; print(open_table([{str(path)!r}]).schema)"
    assert b"month: extension<pandas.period" in subprocess.check_output([sys.executable, "-c", code])


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("names", [["키", "größe"], [f"field_{number}" for number in range(600)]])
def test_npy_records(names, tmp_path, read):
    np.save(tmp_path / "t.npy", np.ones(2, [(name, "f8") for name in names]))
    assert read(tmp_path / "t.npy") == {name: [1, 1] for name in names}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "int16", "_FillValue": -32768, "scale_factor": 0.5, "add_offset": 10.0},
        {"_FillValue": -9.0},
        {},
    ],
)
def test_zarr_is_decoded_as_xarray_does(version, encoding, tmp_path, read):
    values, path = [[1.5, np.nan], [0, 20]], tmp_path / "t.zarr"
    cube = xr.Dataset({"v": (("row", "band"), values)}, {"band": [3, 4]})
    cube.to_zarr(path, encoding={"v": encoding}, zarr_format=version, consolidated=False)
    np.testing.assert_array_equal(read(path)["x"], values)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata(suffix, tmp_path, read, monkeypatch):
    path, day = tmp_path / f"t.{suffix}", datetime.date(2026, 1, 2)
    columns = {"agrees": [1.0, None, 2.0], "town": ["Köln", None, "b"], "day": [day, None, day]}
    write = pyreadstat.write_sav if suffix == "sav" else pyreadstat.write_dta
    write(pd.DataFrame(columns), path, variable_value_labels={"agrees": {1: "yes", 2: "no"}})
    assert read(path) == columns
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r'pip install "\.\[stats\]"'):
        read(path)


def test_a_codebook_is_not_the_table(people, tmp_path, read):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Field": list(people), "Length": [9, 4, 4, 2]}).to_excel(book, sheet_name="About")
        people.to_excel(book, sheet_name="Rows", index=False)
    cells = read(tmp_path / "book.xlsx")
    assert cells == people.to_dict("list")
    assert "the sheet 'Rows'" in cells.notes


def test_a_workbook_with_a_cover_sheet_and_an_offset_table(people, tmp_path, load):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Figures for 2026"]}).to_excel(book, sheet_name="Cover", index=False)
        typed = people.assign(change=people.change.map(lambda value: str(value).replace(".", ",")))
        typed.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=2)
    np.testing.assert_array_equal(load(path, scale="none").values, people.iloc[:, 1:])
    with pd.ExcelWriter(path, mode="a") as book:
        people[:5].to_excel(book, sheet_name="More", index=False)
    with pytest.raises(InputError, match=r"'Data', 'More'.*with sheet"):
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
