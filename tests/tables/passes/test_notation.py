import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from daskcluster import fit_table
from daskcluster.errors import InputError


@pytest.mark.parametrize("name", ["amount", "Index", "Kohlendioxid"])
def test_one_late_cell_settles_the_mark_of_every_file(name, save, load, small_parts):
    save(f"{name};share\n" + "1.234;0.5\n2.500;0.25\n" * 600, "in/1.csv")
    path = save(f"{name};share\n1.234,5;0.75\n", "in/2.csv")
    values = load(path.parent, scale="none", columns=[name]).values
    assert values.ravel().tolist() == [1234, 2500] * 600 + [1234.5]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    cents=st.lists(st.integers(-(10**5), 10**5).map(lambda n: n * 50), max_size=12),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    cut=st.integers(0, 12),
    kept=st.booleans(),
)
def test_any_spelling_in_any_files_gives_the_same_numbers(cents, marks, cut, kept, save, load):
    amounts = [*(cent / 100 for cent in cents), 1000, 12.5]
    cells = [f"{amount:,.1f}".removesuffix(".0").translate(str.maketrans(",.", marks)) for amount in amounts]
    paths = [
        save("what;amount\n" + "".join(f"a;{cell}\n" for cell in some), f"{number}.csv")
        for number, some in enumerate((cells[:cut], cells[cut:]))
        if some
    ]
    loaded = load(*paths, scale="none", columns=["amount"], kept=kept)
    assert loaded.values.ravel().tolist() == amounts


def test_a_doubt_matters_only_in_a_feature(save, load):
    path = save('x,lot\n5,"1,234"\n7,950\n2,17\n')
    assert load(path, exclude=["lot"]).features.columns == ["x"]
    with pytest.raises(InputError, match="'1,234', which may have decimals or thousands"):
        load(path)


def test_a_point_among_decimal_commas_is_named(save, load):
    with pytest.raises(InputError, match=r"'2\.5' in data row 3 .* decimal mark"):
        load(save("x;y\n1,5;2\n3,25;4\n2.5;1\n"))


def test_a_statistical_office_has_its_own_signs(save, load):
    loaded = load(save("a\tb\n: \t4.5 e\n2.5 bp\t7\n..\t1\n3.5\t: c\n"), scale="none", missing="drop")
    assert loaded.values.tolist() == [[2.5, 7]]
    assert "flag after 2 numbers in 'a', 'b'" in loaded.notes


def test_a_row_without_values_is_left_out_and_not_filled(save, load):
    notes = load(save("who,a,b\nx,1.5,\ny,,\nz,4,2.5\nw,3,1\n")).notes
    assert "mean in 'b' (1). Left out 1 row with no value" in notes


def test_durations_are_days(save, load):
    frame = pd.DataFrame({"who": "a", "idle": pd.to_timedelta([36, 0, -12, 240], unit="h")})
    for name in ("t.csv", "t.parquet"):
        assert load(save(frame, name), scale="none").values.ravel().tolist() == [1.5, 0, -0.5, 10]


def test_vectors_written_as_text(save, load, small_parts):
    vectors = np.random.default_rng(0).normal(size=(300, 3)).round(3)
    cells = [str(row.tolist()) if i % 2 else str(row) for i, row in enumerate(vectors)]
    loaded = load(save({"note": "a", "v": [None] * 400 + cells}))
    np.testing.assert_array_equal(loaded.values, vectors)
    assert loaded.data.n_rows == 700
    with pytest.raises(InputError, match=r"holds vectors, but '\[1, \.\.\., 2\]' in data row 301"):
        load(save({"note": "a", "v": [*cells, "[1, ..., 2]"]}))


def test_new_rows_have_their_own_mark(save):
    result = fit_table(save("x;y\n1,5;a\n2,5;b\n900,5;c\n901,5;d\n1.000;e\n"), 2)
    assert result.predict(pd.DataFrame({"x": ["1.000", "900.5"]})).tolist() == [1, 0]
    assert result.predict(pd.DataFrame({"x": ["1.000", "2,5"]})).tolist() == [0, 1]
    lazy = dd.from_pandas(pd.DataFrame({"x": ["1.000", "2,5"]}), npartitions=2)
    assert result.predict(lazy).compute().tolist() == [0, 1]
