"""Whole jobs with next to no settings."""

import numpy as np
import pandas as pd
import pytest

from daskcluster import InputError, run_job


@pytest.mark.parametrize(
    "table_name",
    ["AirQualityUCI", "CC GENERAL", "Mall_Customers", "body_sizes", "penguins", "winequality-white"],
)
def test_every_sample_table_fits_with_no_options(data_folder, tmp_path, table_name):
    markers = {"na_values": -200} if table_name == "AirQualityUCI" else {}
    summary = run_job({"input": data_folder / "tables" / f"{table_name}.csv", "output": tmp_path} | markers)
    labels = pd.read_csv(tmp_path / "labels.csv")
    assert len(labels) == summary["rows"]
    assert labels.cluster.nunique() == summary["n_clusters"] > 1


@pytest.mark.parametrize("k", [3, 5])
def test_body_sizes_read_as_t_shirt_sizes(data_folder, tmp_path, k):
    run_job({"input": data_folder / "tables/body_sizes.csv", "output": tmp_path, "n_clusters": k})
    sizes = pd.read_csv(tmp_path / "clusters.csv").sort_values("weight_kg")
    assert len(sizes) == k
    assert sizes.chest_cm.is_monotonic_increasing
    assert sizes.height_cm.between(150, 195).all()
    assert sizes.share.min() > 0.05


@pytest.mark.parametrize("algorithm", ["lloyd", "balanced"])
def test_a_fit_that_is_cut_short_says_so(slow_job, algorithm):
    notes = run_job(slow_job | {"algorithm": algorithm, "max_iter": 1})["notes"]
    assert sum("stopped at max_iter" in note for note in notes) == 1


def test_a_users_file_is_safe_from_the_labels_of_json_lines(tmp_path):
    pd.DataFrame({"x": [0.5, 1.5, 9.5]}).to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/labels.parquet").write_text("mine")
    with pytest.raises(InputError, match=r"labels\.parquet"):
        run_job({"input": tmp_path / "a.jsonl", "output": tmp_path / "out", "n_clusters": 2})


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("width", [1, 2, 3])
def test_values_near_the_largest_float_are_drawn(tmp_path, width):
    values = np.random.default_rng(0).uniform(1.5e308, 1.7e308, (40, width))
    values[:8] *= -1
    pd.DataFrame(values).add_prefix("x").to_csv(tmp_path / "a.csv", index=False)
    summary = run_job({"input": tmp_path / "a.csv", "output": tmp_path / "out", "n_clusters": 2})
    assert summary["sizes"] == {"0": 32, "1": 8}


@pytest.mark.parametrize(("suffix", "option"), [("csv", {"sheet": "a"}), ("parquet", {"separator": ";"})])
def test_an_option_for_another_format_is_refused(tmp_path, suffix, option):
    getattr(pd.DataFrame({"x": [0.5, 1.5, 9.5]}), f"to_{suffix}")(tmp_path / f"a.{suffix}")
    with pytest.raises(InputError, match="has no meaning for"):
        run_job({"input": tmp_path / f"a.{suffix}", "output": tmp_path / "out"} | option)


def test_inherited_columns_are_not_blamed_on_an_option(tmp_path):
    def fit(name, columns, **settings):
        pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=columns).to_csv(
            tmp_path / "a.csv"
        )
        return run_job({"input": tmp_path / "a.csv", "output": tmp_path / name, "n_clusters": 2} | settings)

    fit("first", ["height", "weight"])
    with pytest.raises(InputError, match="previous result names the column 'weight'"):
        fit("second", ["height", "age"], previous=tmp_path / "first")
