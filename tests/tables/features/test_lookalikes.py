import numpy as np
import pytest

from daskcluster.tables.features.choice import apply_features

NAMES = [f"{a}{b}mb" for a in "BCDFG" for b in "aeiou"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("word", "others", "is_value"),
    [
        ("NA", ["EU", "AS"], True),
        ("NA", ["EMEA", "APAC"], True),
        ("Na", ["K", "Fe"], True),
        ("Null", NAMES, True),
        ("NA", ["MALE", "FEMALE"], False),
        ("NA", ["YES", "NO", "MAYBE"], False),
        ("NA", NAMES, False),
        ("NULL", NAMES, False),
        ("Null", ["Male", "Female"], False),
    ],
)
def test_the_whole_column_decides(load, save, small_parts, name, word, others, is_value):
    cells = [word] * 1200 + others * 4  # so that the first batches show nothing else
    loaded = load(save({"c": cells, "x": 1.5}, name), columns=("c",), missing="drop")
    assert sorted(loaded.features.used[0].categories) == sorted(others + [word] * is_value)
    assert (len(loaded.values) == len(cells)) == is_value == ("spelled like the others" in loaded.notes)


def test_the_model_decides_for_new_rows(load, save):
    path = save("c,x\nNA,1\nEU,2\nNA,4\nEU,8\n")
    features = load(path, columns=("c",), missing="error").features
    assert apply_features(load(save("c,x\nNA,1\n", "new.csv")).table, features).n_fitted == 1
    assert load(path, columns=("c",), na_values=("c=NA",)).features.names == ["c=EU"]


def test_an_order_may_hold_it(load, save):
    loaded = load(
        save("c,x\nNA,1\ngood,2\nfair,4\n"), columns=("c",), ordinal=(("c", ("NA", "fair", "good")),)
    )
    np.testing.assert_allclose(loaded.raw.ravel(), [1, 3, 2])
