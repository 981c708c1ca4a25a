"""A nightly job over several dates."""

import json
import shutil

import pandas as pd
import pytest

from daskcluster import DriftError, InputError, run_job

USUAL = {"a": (0, 0, 0.3), "b": (0, 10, 0.26), "c": (10, 0, 0.24), "d": (4.5, 10, 0.2)}
MOVED = USUAL | {"c": (12, 0, 0.24)}
GROWN = MOVED | {"e": (30, 30, 0.15)}


@pytest.fixture
def run_day(tmp_path, write_people):
    """Runs the job file for a day of January, on a fresh sample if groups are given."""

    def run_day(day, groups=None, rows=1500, **settings):
        date = f"2027-01-{day:02}"
        if groups:
            write_people(tmp_path / "data" / f"{date}.csv", groups, rows, seed=day)
        settings = {"input": "data/{date}.csv", "output": "segments/{date}"} | settings
        if "model" not in settings:
            settings.setdefault("n_clusters", 4)
        (tmp_path / "job.yaml").write_text("".join(f"{key}: {value}\n" for key, value in settings.items()))
        return run_job(tmp_path / "job.yaml", date)

    return run_day


def ids_of(summary):
    labels = pd.read_csv(f"{summary['settings']['output']}/labels.csv")
    return labels.groupby("group").cluster.agg(lambda ids: ids.mode()[0]).to_dict()


def test_seven_days(run_day):
    # Day 3 is smaller, so that its shares and centers stray by chance alone.
    days = [USUAL, USUAL, USUAL, MOVED, MOVED, GROWN, GROWN]
    week = [run_day(day, groups, 800 if day == 3 else 1500) for day, groups in enumerate(days, 1)]
    assert "drift" not in week[0]
    assert [summary["drift"]["detected"] for summary in week[1:]] == [False, False, True, False, True, False]
    assert [summary["previous"][-2:] for summary in week[1:]] == ["01", "02", "03", "04", "05", "06"]

    first = ids_of(week[0])
    assert all(ids_of(summary) == first for summary in week[:5])
    assert [each["cluster"] for each in week[3]["drift"]["clusters"] if each["drifted"]] == [first["c"]]
    # With k fixed, the new group takes the place of one of two neighbours, which become one.
    assert week[5]["drift"]["new"] == [4]
    assert week[5]["drift"]["vanished"] in ([first["b"]], [first["d"]])
    for summary in week[5:]:
        assert ids_of(summary).items() >= {"a": first["a"], "c": first["c"], "e": 4}.items()
    assert week[4]["start"] == "previous"


def test_a_fresh_fit_is_taken_where_the_warm_start_is_stuck(run_day):
    run_day(1, USUAL)
    summary = run_day(2, USUAL | {"e": (10, -12, 0.3)}, algorithm="lloyd", n_init=5)
    assert summary["start"] == "fresh"
    assert summary["drift"]["new"] == [4]


def test_a_backfill_keeps_later_dates_and_their_ids(run_day):
    run_day(1, USUAL)
    third = run_day(3, GROWN, n_clusters=5)
    second = run_day(2, USUAL | {"f": (-30, -30, 0.2)}, n_clusters=5)
    assert (third["drift"]["new"], second["drift"]["new"]) == ([4], [5])
    assert run_day(3, n_clusters=5) == run_day(3, n_clusters=5, overwrite=True) == third
    assert run_day(3, n_clusters=5, seed=1, overwrite=True)["previous"].endswith("01")


def test_a_vanished_id_is_not_used_again(run_day, tmp_path):
    run_day(1, USUAL)
    run_day(2, GROWN, n_clusters=5)
    third = run_day(3, MOVED)
    for day in (1, 2):
        shutil.rmtree(tmp_path / f"segments/2027-01-0{day}")
    assert third["drift"]["vanished"] == [4]
    assert run_day(3) == third
    assert list(run_day(4, GROWN, n_clusters=5)["sizes"]) == ["0", "1", "2", "3", "5"]


def test_fail_on_drift_stops_every_run_until_the_drift_is_accepted(run_day, tmp_path):
    run_day(1, USUAL, fail_on_drift=True)
    for day, groups in [(2, MOVED), (2, None), (3, MOVED)]:
        with pytest.raises(DriftError):
            run_day(day, groups, fail_on_drift=True)
        assert (tmp_path / f"segments/2027-01-0{day}/summary.json").exists()
    with pytest.raises(InputError, match=r"fail_on_drift was True.*overwrite: true"):
        run_day(3)
    accepted = run_day(3, overwrite=True)
    assert accepted["previous"].endswith("01")
    assert run_day(3, fail_on_drift=True) == accepted
    assert run_day(4, MOVED, fail_on_drift=True)["previous"].endswith("03")


def test_fit_weekly_and_label_nightly(run_day):
    nightly = {"model": "segments/{date}", "output": "labels/{date}", "fail_on_drift": True}
    with pytest.raises(InputError, match="no complete result dated 2027-01-01 or earlier"):
        run_day(1, USUAL, **nightly)
    fitted = run_day(1)
    run_day(8, USUAL)
    labelled = run_day(5, USUAL, **nightly)
    assert labelled["model"].endswith("01")
    assert ids_of(labelled) == ids_of(fitted)
    assert run_day(8, **nightly)["model"].endswith("08")
    with pytest.raises(DriftError):
        run_day(9, GROWN, **nightly)


def test_a_previous_result_gives_its_columns_and_k(job, tmp_path):
    run_job(job | {"columns": ["y"], "n_clusters": 2})
    following = {"input": job["input"], "output": tmp_path / "next", "previous": job["output"]}
    summary = run_job(following)
    assert (summary["features"], summary["n_clusters"]) == (["y"], 2)
    run_job(job | {"overwrite": True})
    with pytest.raises(InputError, match="another previous result"):
        run_job(following)


def test_a_backfill_before_the_first_date_takes_the_next_dates_ids(run_day):
    later = ids_of(run_day(5, USUAL))
    run_day(6, GROWN, n_clusters=5)
    first = run_day(1, USUAL | {"f": (-30, -30, 0.9)}, n_clusters=5)
    assert ids_of(first) == later | {"f": 5}
    assert "drift" not in first


def test_a_backfill_on_other_columns_gets_unused_ids(run_day):
    run_day(5, USUAL, columns="x", n_clusters=2)
    assert list(run_day(1, USUAL, columns="y", n_clusters=2)["sizes"]) == ["2", "3"]


def test_a_finished_date_keeps_its_ids_once_older_dates_are_deleted(run_day, tmp_path):
    run_day(1, USUAL, overwrite=True)
    second = run_day(2, USUAL | {"d": (4.5, 10, 0.9)}, overwrite=True)
    ids = ids_of(second)
    shutil.rmtree(tmp_path / "segments/2027-01-01")
    assert run_day(2, overwrite=True) == second
    (tmp_path / "segments/2027-01-02/labels.csv").unlink()
    assert ids_of(run_day(2, overwrite=True)) == ids


@pytest.mark.parametrize("lost", [None, "daskcluster_format", "input_fingerprint", "basis_fingerprint"])
def test_a_damaged_summary_of_another_date_is_named(run_day, tmp_path, lost):
    run_day(1, USUAL)
    summary = run_day(2, GROWN, n_clusters=5)
    text = json.dumps({key: value for key, value in summary.items() if key != lost})
    (tmp_path / "segments/2027-01-02/summary.json").write_text(text if lost else text[:200])
    with pytest.raises(InputError, match=r"2027-01-02/summary\.json is damaged"):
        run_day(3, USUAL)
