"""A change in one column among many, which moves no cluster far."""

import numpy as np
import pandas as pd
import pytest

from daskcluster import fit_table, run_job

OPTIONS = {"ordinal": ["size=S<M<L<XL"], "include": ["plan", "late"]}


def customers(seed, n_rows=2000):
    random = np.random.default_rng(seed)
    return (
        pd.DataFrame(random.normal(size=(n_rows, 30)))
        .add_prefix("x")
        .assign(
            size=random.choice(["S", "L"], n_rows),
            plan=random.choice(list("abcd"), n_rows),
            late=random.random(n_rows) < 0.01,
            visits=random.integers(1, 4, n_rows),
        )
    )


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    fit_table(customers(0), 2, output=(folder := tmp_path_factory.mktemp("monday")), **OPTIONS)
    return folder


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("size", "XL", "'size' is 'XL' in 13% of the rows, against 0% before"),
        ("size", "M", "'size' is 'M' in 13%"),
        ("plan", "e", "'plan' is 'e' in 13%"),
        ("late", True, "in 14% of the rows, against 1% before"),
        ("visits", 4, "'visits' lies outside 0.80 to 3.20 in 13%"),
    ],
)
def test_rows_that_move_to_a_new_or_rare_value_are_drift(monday, column, value, words):
    tuesday = customers(1)
    tuesday.loc[:259, column] = value
    drift = fit_table(tuesday, previous=monday).summary["drift"]
    assert drift["detected"]
    assert words in drift["verdict"]


def test_a_category_that_the_model_lacks_is_drift_in_a_prediction(monday, tmp_path):
    tuesday = customers(1)
    tuesday.loc[:259, "plan"] = "e"
    tuesday.to_parquet(path := tmp_path / "tuesday.parquet")
    verdict = run_job({"input": path, "model": monday, "output": tmp_path / "out"})["drift"]["verdict"]
    assert "'plan' has none of the model's categories in 13% of the rows" in verdict


def test_a_few_such_rows_are_not(monday):
    tuesday = customers(2)
    tuesday.loc[:59, ["size", "plan", "visits"]] = ["XL", "e", 4]
    assert not fit_table(tuesday, previous=monday).summary["drift"]["detected"]
