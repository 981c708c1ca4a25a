import json
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from daskcluster import DriftError, InputError, fit_table, load_model, run_job
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.frames import open_frame
from daskcluster.tables.sources.options import ReadOptions

KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


@pytest.fixture
def people(write_people, tmp_path):
    frame = write_people(tmp_path / "plain.csv")
    frame.loc[[3, 250], "x"] = None
    frame["plan"] = pd.Categorical(np.where(frame.y > 0.3, "plus", "basic"))
    frame.to_parquet(tmp_path / "people.parquet")
    return frame.set_axis(pd.Index(frame.index * 2 + 5, name="number"))


def computed(labels):
    return np.asarray(labels.compute() if hasattr(labels, "compute") else labels)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 5, "columns": ["x", "y", "plan"]},
        {"n_clusters": 4, "algorithm": "balanced", "missing": "drop"},
    ],
    ids=["categories", "balanced"],
)
def test_any_table_gets_the_labels_of_the_command(people, tmp_path, kind, options):
    summary = run_job({"input": tmp_path / "people.parquet", "output": tmp_path / "out"} | options)
    expected = pd.read_parquet(tmp_path / "out/labels.parquet").cluster.fillna(-1)
    result = fit_table(KINDS[kind](people), **options)
    np.testing.assert_array_equal(computed(result.labels), expected)
    assert (result.summary["sizes"], result.summary["inertia"]) == (summary["sizes"], summary["inertia"])
    pd.testing.assert_frame_equal(
        result.clusters, pd.read_csv(tmp_path / "out/clusters.csv"), check_dtype=False
    )
    from_folder = load_model(tmp_path / "out").predict(people)
    np.testing.assert_array_equal(
        computed(result.predict(KINDS[kind](people[people.columns[::-1]]))), from_folder
    )


def test_labels_take_the_form_of_the_input(people, tmp_path):
    labels = fit_table(people, 3).labels
    assert labels.index.equals(people.index)
    lazy = dd.from_pandas(people, npartitions=3)
    pd.testing.assert_series_equal(lazy.assign(cluster=fit_table(lazy, 3).labels).compute().cluster, labels)
    for table in (pl.from_pandas(people), tmp_path / "people.parquet"):
        found = fit_table(table, 3).labels
        assert isinstance(found, np.ndarray)
        np.testing.assert_array_equal(found, labels)


def test_a_dask_frame_stays_on_the_workers(people, client, tmp_path):
    def only_on_a_worker(partition):
        from distributed import get_worker

        return partition if get_worker() else None

    lazy = dd.from_pandas(people, npartitions=3).map_partitions(only_on_a_worker, meta=people[:0])
    result = fit_table(lazy, 3, output=tmp_path / "out")
    labels = pd.read_parquet(tmp_path / "out/labels.parquet")
    assert len(list((tmp_path / "out/labels.parquet").iterdir())) == 3
    assert labels.set_index("number").cluster.to_dict() == result.labels.compute().to_dict()


def test_a_table_in_memory_goes_to_the_workers_once_in_parts(people, client, monkeypatch):
    monkeypatch.setattr(formats, "PART_BYTES", 1000)
    many = pd.concat([people] * 10, ignore_index=True)
    parts = open_frame(many, ReadOptions()).parts
    schema_bytes = len(pickle.dumps(open_frame(many[:1], ReadOptions()).parts[0]))
    assert len(parts) > 10
    assert all(len(pickle.dumps(part)) < 2 * part.size + schema_bytes for part in parts)
    monkeypatch.setattr(formats, "PART_BYTES", 50_000)
    on_workers = fit_table(many, 3).labels
    monkeypatch.setattr(client, "get", None)  # Dask's setting must keep the client out of it
    with dask.config.set(scheduler="threads"):
        assert fit_table(many, 3).labels.equals(on_workers)


def test_a_shuffled_frame_gets_each_rows_own_label(people):
    other = dd.from_pandas(people.reset_index()[["number"]], npartitions=2)
    merged = dd.from_pandas(people.reset_index(), npartitions=3).merge(
        other, on="number", shuffle_method="disk", broadcast=False
    )
    result = fit_table(merged, 3, columns=["x", "y"])
    rows = merged.assign(cluster=result.labels).compute()
    np.testing.assert_array_equal(rows.cluster, result.predict(rows))
    with pytest.raises(InputError, match="persist"):
        fit_table(merged, 3, algorithm="balanced")


def test_a_saved_result_is_a_result_folder(people, tmp_path):
    result = fit_table(people, 3)
    people["x"] = 0.0
    result.save(out := tmp_path / "out")
    assert result.summary == json.loads((out / "summary.json").read_text())
    labels = pd.read_parquet(out / "labels.parquet").set_index("number")
    assert labels.cluster.to_dict() == result.labels.to_dict()
    assert labels.x.max() > 0
    following = run_job({"input": tmp_path / "people.parquet", "previous": out, "output": tmp_path / "next"})
    assert (following["sizes"], following["drift"]["detected"]) == (result.summary["sizes"], False)

    result.save(out)
    other = fit_table(people, 2)
    with pytest.raises(InputError, match="overwrite=True"):
        other.save(out)
    other.save(out, overwrite=True)
    assert len(load_model(out).cluster_ids_) == 2


def test_a_result_in_memory_can_be_followed(people):
    first = fit_table(people, 3, scale="robust")
    second = fit_table(people[::-1], previous=first)
    assert second.labels.sort_index().equals(first.labels)
    with pytest.raises(DriftError):
        fit_table(people.assign(y=people.y + 0.4), previous=first, fail_on_drift=True)


def test_a_notebook_shows_the_report_with_names_as_text(people):
    result = fit_table(people.rename(columns={"x": '"><script>alert(1)</script>'}), 3)
    shown = result._repr_html_()
    assert shown.count("<") == 2 and "The clusters" in shown
    assert repr(result).startswith("400 rows in 3 clusters")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_cluster": 3}, "Did you mean n_clusters"),
        ({"missing": "error"}, "Pass missing='mean'"),
        ({"size_min": 3}, "size_min does not apply"),
        ({"sheet": "a"}, "sheet has no meaning"),
        ({"overwrite": True}, "output"),
    ],
)
def test_a_mistake_is_named_as_python_spells_it(people, options, message):
    with pytest.raises(InputError, match=message):
        fit_table(people, **options)


def test_balanced_labels_of_a_source_that_changed_are_refused(people, tmp_path):
    people = people.dropna()
    people.to_csv(tmp_path / "rows.csv", index=False)
    source = dd.from_map(pd.read_csv, [tmp_path / "rows.csv"])
    result = fit_table(source, 3, algorithm="balanced")
    people[::-1].to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="no longer holds the rows"):
        result.labels.compute()
