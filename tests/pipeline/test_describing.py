"""What a result says about its clusters, against pandas."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from daskcluster import InputError, fit_table, load_model, run_job
from daskcluster.cli.main import commands
from daskcluster.pipeline import describing, moves


@pytest.fixture
def people(job):
    frame, random = pd.read_csv(job["input"]), np.random.default_rng(1)
    frame["customer_id"] = np.arange(400) + 1000
    frame["spend"] = np.exp(random.normal(3, 2, 400)).round(2)
    frame["age"] = pd.Series(random.integers(18, 80, 400), dtype=float).mask(frame.index % 7 == 0)
    frame["churn"] = np.where(random.random(400) < np.where(frame.group == "tall", 0.6, 0.05), "Yes", "No")
    frame["comment"] = [f"note {number}" for number in range(400)]
    frame.to_csv(job["input"], index=False)
    return frame


def by_id(found):
    return {int(id): value for id, value in found.items()}


@pytest.mark.parametrize("split", [False, True])
def test_means_shares_and_ranges_are_those_of_pandas(job, people, split, monkeypatch):
    if split:
        monkeypatch.setattr("daskcluster.tables.sources.formats.BATCH_BYTES", 3000)
    summary = run_job(job | {"columns": ["x", "y", "spend"]})
    groups = people.groupby(pd.read_csv(job["output"] / "labels.csv").cluster)
    clusters = pd.read_csv(job["output"] / "clusters.csv", index_col="cluster")
    assert set(summary["described"]) == {"group", "age", "churn"}
    assert by_id(summary["described"]["age"]) == pytest.approx(groups.age.mean().to_dict())
    churned = groups.churn.agg(lambda own: (own == "Yes").mean())
    assert [shares["Yes"] for shares in summary["described"]["churn"].values()] == pytest.approx(
        list(churned)
    )
    np.testing.assert_allclose(clusters["churn=Yes"], churned)
    for name in ("x", "spend", "age"):
        np.testing.assert_allclose(clusters[name], groups[name].mean())
        np.testing.assert_allclose(clusters[f"{name}_median"], groups[name].median())
        high = groups[name].agg(lambda own: np.nanquantile(own, 0.95, method="averaged_inverted_cdf"))
        np.testing.assert_allclose(clusters[f"{name}_p95"], high)


def test_a_filled_gap_is_in_no_range(people):
    result = fit_table(people, 3, columns=["x", "age"])
    np.testing.assert_allclose(result.clusters.age_median, people.groupby(result.labels).age.median())


def test_a_small_cluster_of_a_large_table_has_its_exact_range(monkeypatch):
    monkeypatch.setattr(describing, "_SAMPLE_ROWS", 500)
    values = np.random.default_rng(0).normal(size=30_000)
    values[:30] += 100
    clusters = fit_table(pd.DataFrame({"x": values}), 2, scale="none").clusters
    assert clusters.x_median[1] == pytest.approx(np.median(values[:30]))
    assert clusters.x_p95[0] == pytest.approx(1.645, abs=0.2)


def test_describe_names_the_columns(people):
    summary = fit_table(people, 3, columns=["x", "y"], describe=["ch*", "comment"]).summary
    assert list(summary["described"]) == ["churn"]
    assert any("Not described" in note and "comment" in note for note in summary["notes"])
    with pytest.raises(InputError, match="Did you mean 'churn'"):
        fit_table(people, 3, describe="churm")


def test_the_terminal_shows_which_cluster_churns(job, people):
    arguments = ["fit", str(job["input"]), "-k", "3", "--columns", "x,y", "-o", str(job["output"])]
    lines = CliRunner().invoke(commands, arguments).stdout.splitlines()
    (line,) = [line for line in lines if "churn=Yes" in line]
    shares = [int(cell.rstrip("%")) for cell in line.split()[1:]]
    assert shares[1] > 45 > 15 > max(shares[0], shares[2])


def test_clear_groups_are_stable_and_slices_of_a_cloud_are_not(people):
    assert min(fit_table(people, 3, columns=["x", "y"]).summary["stability"].values()) > 0.95
    cloud = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)))
    assert np.mean(list(fit_table(cloud, 6).summary["stability"].values())) < 0.65


def test_an_outlier_is_flagged_and_in_no_profile(job, people, tmp_path):
    people.loc[9, "x"] = 666_666_666
    people.to_csv(job["input"], index=False)
    summary = run_job(job | {"columns": ["x", "y"], "outliers": 0.01})
    labels = pd.read_csv(job["output"] / "labels.csv")
    assert (
        labels.outlier[9]
        and labels.outlier.sum() == sum(each["outliers"] for each in summary["clusters"]) == 4
    )
    assert labels.groupby("group").cluster.agg(lambda ids: ids.mode()[0]).nunique() == 3
    means = labels[~labels.outlier].groupby("cluster").x.mean()
    np.testing.assert_allclose(pd.read_csv(job["output"] / "clusters.csv").x, means)
    run_job({"model": job["output"], "input": job["input"], "output": tmp_path / "new"})
    assert pd.read_csv(tmp_path / "new/labels.csv").outlier.equals(labels.outlier)


def test_territories_have_equal_revenue(people):
    people["revenue"] = np.random.default_rng(0).gamma(2, 100, 400) * np.where(people.group == "wide", 5, 1)
    result = fit_table(people, 4, columns=["x", "y"], algorithm="balanced", balance_by="revenue")
    sums = people.groupby(result.labels).revenue.sum()
    assert (abs(sums - sums.mean()) <= people.revenue.max()).all()
    np.testing.assert_allclose([each["weight"] for each in result.summary["clusters"]], sums)
    assert fit_table(people, previous=result).summary["settings"]["balance_by"] == "revenue"
    with pytest.raises(InputError, match="needs algorithm='balanced'"):
        fit_table(people, 4, balance_by="revenue")


def test_a_mixture_gives_each_rows_probability(job):
    summary = run_job(job | {"algorithm": "gaussian-mixture", "n_clusters": "2..5"})
    assert summary["n_clusters"] == 3 and "bic" in summary["choice_of_k"]["table"]
    assert pd.read_csv(job["output"] / "labels.csv").probability.between(0.5, 1).all()


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_names_are_added_without_a_refit_and_follow_their_ids(job, people, tmp_path, format):
    people.assign(comment=["=1+1", 'a "b"\nc'] * 200).to_csv(job["input"], index=False)
    job |= {"columns": ["x", "y"], "format": format, "names": {2: "Wide"}}
    read, out = getattr(pd, f"read_{format}"), job["output"]
    run_job(job)
    before = read(out / f"labels.{format}")
    assert CliRunner().invoke(commands, ["name", str(out), "0=<b>Small, new</b>", "2="]).exit_code == 0
    after = read(out / f"labels.{format}")
    pd.testing.assert_frame_equal(after.drop(columns="cluster_name"), before.drop(columns="cluster_name"))
    assert after.cluster_name.fillna("").equals(after.cluster.map({0: "<b>Small, new</b>"}).fillna(""))
    assert list(pd.read_csv(out / "clusters.csv").name.fillna("")) == ["<b>Small, new</b>", "", ""]
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;Small, new" in page and '"name">Wide' not in page
    assert run_job(job) == json.loads((out / "summary.json").read_text())
    assert load_model(out).names == {0: "<b>Small, new</b>"}

    following = fit_table(people[::-1], previous=out, names="1=Tall")
    assert following.clusters.name.fillna("").tolist() == ["<b>Small, new</b>", "Tall", ""]
    assert "no cluster 7" in CliRunner().invoke(commands, ["name", str(out), "7=a"]).output


@pytest.mark.parametrize("stored", [False, True])
def test_moves_are_the_cross_table_of_the_two_labels(job, people, stored, monkeypatch):
    monkeypatch.setattr(moves, "_BUCKET_ROWS", 150)
    first = fit_table(job["input"], 3, columns=["x", "y"], key="customer_id", keep=[], output=job["output"])
    later = people[10:].sample(frac=1, random_state=0).astype({"customer_id": float})
    later.loc[20:20, "customer_id"] += 5000
    later.loc[[30, 31, 32], ["x", "y"]] = 8000, 0
    later.loc[[40, 41], "customer_id"] = 77
    result = fit_table(later, previous=job["output"] if stored else first)
    old = pd.Series(first.labels, people.customer_id, name="old")
    new = result.labels.set_axis(later.customer_id.astype(int)).drop(77).rename("new")
    expected = pd.concat([old, new], axis=1).fillna(-9).value_counts().to_dict()
    found = {
        tuple(-9 if move[side] is None else move[side] for side in ("from", "to")): move["rows"]
        for move in result.summary["drift"]["moves"]
    }
    assert found == expected
    assert any("2 rows whose 'customer_id'" in note for note in result.summary["notes"])


def test_a_refit_on_rows_without_clear_groups_moves_few():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(3000, 4)))
    result = fit_table(rows, 6)
    for day in range(4):
        rows = pd.concat([rows[60:], pd.DataFrame(random.normal(size=(60, 4)))], ignore_index=True)
        result, earlier = fit_table(rows, previous=result, seed=day), result
        relabelled = result.summary["drift"]["relabelled"]
        assert relabelled == pytest.approx((earlier.predict(rows) != result.labels).mean())
        assert relabelled < 0.02


def test_places_are_told_and_mapped_across_the_date_line():
    random = np.random.default_rng(0)
    places = np.repeat([[-17.0, 180.0], [-37.0, 175.0]], [60, 40], axis=0) + random.normal(0, 0.5, (100, 2))
    stores = pd.DataFrame({"lat": places[:, 0], "lon": (places[:, 1] + 180) % 360 - 180})
    result = fit_table(stores, 2, coordinates=["lat", "lon"])
    assert re.fullmatch(r"around 1[67]\.\d\d°S 179\.\d\d°[EW]", result.summary["clusters"][0]["traits"])
    assert np.ptp(figure_of(result, "map")["data"][0]["x"]) < 10


def test_hours_stay_in_their_order():
    hours, peaks = np.arange(24), np.repeat([8, 20], 50)
    use = np.exp(-((hours - peaks[:, None]) ** 2) / 8) + np.random.default_rng(0).normal(0, 0.05, (100, 24))
    result = fit_table(pd.DataFrame(use).add_prefix("h"), 2)
    lines = figure_of(result, "series1")["data"]
    assert sorted(np.argmax(line["y"]) for line in lines) == [8, 20]
    assert figure_of(result, "means")["layout"]["yaxis"]["ticktext"] == [f"h{hour}" for hour in hours]


def figure_of(result, section):
    page = html.unescape(result._repr_html_())
    return json.loads(re.search(rf'id="{section}".*?application/json">(.*?)</script>', page, re.DOTALL)[1])


def test_a_few_huge_values_do_not_turn_the_traits_around():
    random = np.random.default_rng(0)
    spend = np.exp(np.repeat([3.0, 6.0], [400, 200]) + random.normal(0, 0.3, 600))
    spend[:3] = 5e7
    result = fit_table(
        pd.DataFrame({"spend": spend, "age": np.repeat([30, 60], [400, 200]) + random.normal(size=600)}), 2
    )
    assert [("high spend" in each["traits"]) for each in result.summary["clusters"]] == [False, True]


def test_codes_that_are_declared_categories_are_described_by_their_shares(people):
    people["kind"] = people.group.map({"small": 7, "tall": 8, "wide": 9})
    summary = fit_table(people, 3, columns=["x", "y"], exclude="kind", categorical="kind").summary
    assert summary["described"]["kind"]["1"] == {"7": 0, "8": 1, "9": 0}
