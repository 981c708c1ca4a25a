from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import RobustScaler, StandardScaler

from daskcluster.errors import InputError
from daskcluster.storage.model_file import pack, unpacked
from daskcluster.tables.features.choice import apply_features
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.statistics import Histogram
from daskcluster.tables.names import names_an_identifier
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.table import open_table
from daskcluster.wording import mention, spell


def test_mall_customers(data_folder, load):
    loaded = load(data_folder / "tables" / "Mall_Customers.csv")
    assert loaded.features.left_out["CustomerID"] == "an identifier"
    assert loaded.rows["CustomerID"][0] == "0001"


def test_penguins(data_folder, load):
    path = data_folder / "tables" / "penguins.csv"
    numbers = pd.read_csv(path).select_dtypes("number")
    loaded = load(path)
    assert loaded.features.columns == list(numbers) and "year" in numbers
    np.testing.assert_allclose(loaded.raw, numbers.fillna(numbers.mean()))


def test_air_quality(data_folder, load):
    path = data_folder / "tables" / "AirQualityUCI.csv"
    assert "--na-values=-200" in spell(load(path).notes, "command line")
    loaded = load(path, na_values=["-200"], scale="standard")
    expected = pd.read_csv(path, sep=";", decimal=",", na_values=["-200"]).iloc[:, 2:15].dropna(how="all")
    np.testing.assert_allclose(loaded.raw, expected.fillna(expected.mean()))
    assert "recurs" not in loaded.notes


def test_a_late_fraction_is_a_number(save, load):
    assert load(save("x,y\n" + "3,7\n" * 100_000 + "1.5,7\n"), scale="none").values[-1, 0] == 1.5


def test_a_stray_word_is_named_with_its_file_and_row(people, save, load, small_parts):
    many = pd.concat([people] * 20, ignore_index=True).astype({"age": object})
    save(many, "in/1.csv")
    many.loc[700, "age"] = "forty"
    folder = save(many, "in/2.csv").parent
    with pytest.raises(InputError, match=r"'age' .*'forty' in data row 701 of .*2\.csv"):
        load(folder)
    assert "age" in load(folder, na_values=["forty"]).features.columns
    assert "age" not in load(folder, exclude=["age"]).features.columns


def test_what_is_left_out_and_why(save, load):
    x = np.random.default_rng(0).integers(0, 99, 12)
    frame = pd.DataFrame(
        {
            "userId": x,
            "n": range(1, 13),
            "area": [f"{value:05}" for value in x],
            "created": 1_700_000_000 + x,
            "day": pd.Timestamp("2026-01-02"),
            "member": x > 50,
            "nothing": np.nan,
            "town": "Rome",
            "year": range(2010, 2022),
            "paid": x,
            "same": 1.0,
        },
        index=pd.Index(x, name="shopper"),
    )
    loaded = load(save(frame, "t.parquet", index=True))
    assert loaded.features.columns == ["year", "paid", "same"]
    assert not loaded.values[:, 2].any()
    assert loaded.features.left_out == {
        "userId": "an identifier",
        "n": "a running row number",
        "area": "codes with leading zeros",
        "created": "dates or times",
        "day": "dates or times",
        "member": f"true or false; {mention('include')} can add it",
        "nothing": "empty",
        "town": "text such as 'Rome'",
        "shopper": "an identifier",
    }


def test_names_of_identifiers():
    for name in [
        "id",
        "CUST_ID",
        "CustomerID",
        "customerid",
        "Order No.",
        "Unnamed: 0",
        "zip code",
        "userid",
    ]:
        assert names_an_identifier(name, whole_numbers=True), name
    for name in [
        "paid",
        "citric acid",
        "valid",
        "humid",
        "grid",
        "hybrid",
        "NO",
        "heat index",
        "width",
        "key",
    ]:
        assert not names_an_identifier(name, whole_numbers=True), name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["incme"]}, "columns names the column 'incme'.*Did you mean 'income'"),
        ({"exclude": ["zzz"]}, "exclude .*It has 'name', 'income'"),
        ({"exclude": ["income", "change", "age"]}, "no column to cluster"),
        ({"weight_column": "change"}, "weight column 'change' holds '-.*0 or more"),
        ({"weight_column": "name"}, "weight column 'name' holds 'Zoë 0' in data row 1"),
        ({"scale": "minmax"}, "one of auto, standard, robust, none"),
    ],
)
def test_wrong_options(options, message, people, save, load):
    with pytest.raises(InputError, match=message):
        load(save(people), **options)


def test_standard_and_robust_scaling_match_scikit_learn(save, load, small_parts):
    x = np.random.default_rng(0).lognormal(size=(20_001, 2)) + np.array([-2, 1e6])
    path = save(pd.DataFrame(x, columns=["a", "b"]), "t.parquet", row_group_size=5000)
    np.testing.assert_allclose(
        load(path, scale="standard").values, StandardScaler().fit_transform(x), atol=1e-7
    )
    robust = load(path, scale="robust")
    np.testing.assert_allclose(robust.values, RobustScaler().fit_transform(x), atol=2e-3, rtol=2e-3)
    np.testing.assert_allclose(robust.raw, x)


@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=60), st.data())
def test_a_histogram_does_not_depend_on_the_split(values, data):
    values, cut = np.array(values), data.draw(st.integers(1, len(values) - 1))
    whole = Histogram.of(values, None, 8)
    merged = Histogram.of(values[cut:], None, 8) + Histogram.of(values[:cut], None, 8)
    assert (merged.keys.tolist(), merged.weights.tolist()) == (whole.keys.tolist(), whole.weights.tolist())
    assert len(whole.keys) <= 8
    assert Histogram.of(values, None, 64).quantile(0.5) == pytest.approx(np.median(values))


@pytest.mark.parametrize("factor", [1e-200, 1e-6, 1e6, 1e200])
def test_scaling_holds_at_any_size(factor, save, load):
    x = np.random.default_rng(0).normal(size=50)
    values = load(save({"x": x * factor}, "t.parquet")).values
    np.testing.assert_allclose(values[:, 0], (x - x.mean()) / x.std(), atol=1e-8)


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
@pytest.mark.parametrize("scale", ["none", "auto", "standard", "robust"])
def test_wide_integers_keep_their_last_digits(name, scale, save, load):
    values = load(save({"x": 2**62 + np.array([4, 0, 1, 7])}, name), scale=scale).values[:, 0]
    np.testing.assert_allclose((values - values[1]) / (values[2] - values[1]), [4, 0, 1, 7])


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        (np.float32([1.5, 9, 4]), np.float32),
        (np.float16([60000, 9, 4]), np.float32),
        (np.uint8([255, 0, 4]), np.float64),
        (np.int32([2**24 + 1, 9, 4]), np.float64),
        (np.array([True, False, True]), np.float64),
        (pd.array([2**24 + 1, 9, 4], "Int64"), np.float64),
        ([Decimal("0.1"), Decimal("9"), Decimal("4")], np.float64),
    ],
)
def test_types_lose_nothing(column, dtype, save, load):
    values = load(save({"x": column}, "t.parquet"), scale="none").values
    assert (values.dtype, values[:, 0].tolist()) == (dtype, list(map(float, column)))


def test_missing_values(save, load):
    path = save("n,x,y,unused\na,2,5,\nb,N/A,7,\nc,4,-999,u\nd,9,3,\n")
    options = {"scale": "none", "na_values": ["-999.0"]}
    assert load(path, **options).values.tolist() == [[2, 5], [5, 7], [4, 5], [9, 3]]
    assert load(path, missing="drop", **options).values.tolist() == [[2, 5], [9, 3]]
    with pytest.raises(InputError, match="'x' has a missing value in data row 2 "):
        load(path, missing="error")
    with pytest.raises(InputError, match=r"'inf' in data row 2 .* not finite"):
        load(save({"x": [1, np.inf, 3]}, "t.parquet"))


def test_gaps_in_columns_that_turn_out_unused_drop_no_row(save, load, small_parts):
    frame = pd.DataFrame({"zip": [None, *[7] * 899], "x": [*[1.5] * 600, *[None] * 299, 2], "n": "name"})
    loaded = load(save(frame), missing="drop")
    assert (loaded.data.n_rows, loaded.data.n_fitted, len(loaded.values)) == (900, 601, 601)


@pytest.mark.parametrize("scale", ["auto", "standard", "robust"])
def test_weights_scale_as_repeated_rows_do(scale, save, load):
    x, w = np.array([1.0, 1e9, 4, 6, 13]), np.array([3, 0, 1, 2, 5])
    weighted = load(save({"x": x, "w": w}), weight_column="w", scale=scale)
    assert weighted.features.used == load(save({"x": x.repeat(w)}, "r.csv"), scale=scale).features.used
    assert weighted.chunks[0][1].tolist() == w.tolist()


def test_a_named_text_column_is_one_hot(save, load):
    path = save("sex,x\nmale,5\nfemale,2\nMale ,7\nNA,1\nmale,1\n")
    loaded = load(path, columns=["Sex", "x"], scale="standard")
    assert loaded.features.names == ["sex=female", "sex=male", "x"]
    assert loaded.values[:, :2].tolist() == [[0, 1], [1, 0], [0, 1], [0.25, 0.75], [0, 1]]
    assert len(load(path, columns=["sex"], missing="drop").values) == 4
    new = apply_features(open_table([save("x,sex\n1,other\n", "new.csv")]), loaded.features)
    assert "never saw: 'other'" in new.notes[0]
    assert new.source().chunks[0].compute()[0][0, :2].tolist() == [0, 0]


@pytest.mark.parametrize("missing", ["mean", "drop"])
def test_one_hot_chunks_are_bounded_by_their_own_size(missing, save, load, small_parts):
    codes = np.arange(400) % 50
    loaded = load(
        save({"t": [None, *(f"t{c:02}" for c in codes)], "n": "a"}),
        columns=["t"],
        missing=missing,
        scale="none",
    )
    np.testing.assert_array_equal(loaded.values[-400:], np.eye(50)[codes])
    assert [len(values) for values, _ in loaded.chunks] == loaded.data.source().lengths
    assert max(values.nbytes for values, _ in loaded.chunks) <= 3 * formats.PART_BYTES


def test_too_many_categories(save, load):
    with pytest.raises(InputError, match="more than 100,000 different values"):
        load(save({"t": [f"t{i}" for i in range(100_001)], "x": 1}), columns=["t"])


def test_stored_features_treat_raw_rows_alike(people, save, load):
    people["town"], people["w"] = pd.Categorical(["Rome", "Oslo"] * 20), 2
    people.loc[3, "income"] = np.nan
    loaded = load(save(people), columns=["income", "age", "town"], weight_column="w")
    with unpacked(pack(loaded.features.to_record()), "model") as record:
        features = Features.from_record(record)
    assert features == loaded.features

    def transform(frame):
        return features.transform(pa.Table.from_pandas(frame)).values

    shuffled = people.iloc[:, ::-1].drop(columns="w").astype({"age": "Int16"})
    np.testing.assert_array_equal(transform(shuffled), loaded.values)
    assert transform(people[:0]).shape == (0, 4)
    with pytest.raises(InputError, match="The model names the column 'age'"):
        transform(people.drop(columns="age"))
    with pytest.raises(InputError, match="'old' in row 2 is not a number"):
        transform(people[:2].assign(age=["30", "old"]))


@pytest.mark.parametrize(
    "damage", [{"used": [{"column": "x"}]}, {"dtype": "int8"}, {"spread": np.zeros(3)}, {"mean": np.ones(9)}]
)
def test_damaged_features_are_refused(damage, people, save, load):
    stored = pack(load(save(people)).features.to_record() | damage)
    with pytest.raises(InputError, match="damaged"), unpacked(stored, "model") as record:
        Features.from_record(record)
