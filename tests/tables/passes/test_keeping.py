import gc
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from daskcluster import fit_table
from daskcluster.algorithms.kmeans import auto
from daskcluster.engine import placement
from daskcluster.tables.labels.writing import write_labels
from daskcluster.tables.passes import keeping, sampling
from daskcluster.tables.sources.formats import parquet, text


@pytest.fixture
def frame():
    return pd.DataFrame({"name": "a", "x": np.random.default_rng(0).normal(size=2000).round(4)})


def label(values, start):
    return np.zeros(len(values)), values[:, 0]


@pytest.mark.parametrize(
    ("memory", "disk", "readings"), [(0.2, 0.5, 1), (0, 0.5, 1), (0, 0, 3)], ids=["memory", "disk", "neither"]
)
def test_text_is_parsed_once_if_there_is_room(
    memory, disk, readings, frame, save, load, tmp_path, small_parts, monkeypatch
):
    monkeypatch.setattr(keeping, "_MEMORY_SHARE", memory)
    monkeypatch.setattr(keeping, "_DISK_SHARE", disk)
    read, spans = text.TextPiece.read, []
    monkeypatch.setattr(text.TextPiece, "read", lambda *args: spans.append(args[0].span) or read(*args))
    data = load(save(frame, sep=";", decimal=","), scale="none").data
    for more in (0, 1):
        write_labels(data, label, tmp_path / "out")
        pd.testing.assert_frame_equal(
            pd.read_csv(tmp_path / "out/labels.csv"), frame.assign(cluster=0, distance=frame.x)
        )
        assert len(Counter(spans)) > 2
        assert set(Counter(spans).values()) == {readings + more}
        data.table.release()
    gc.collect()
    assert not keeping._Spool._open


@pytest.mark.parametrize("memory", [0.2, 0])
def test_workers_keep_parts_until_they_are_released(
    memory, client, frame, save, load, tmp_path, small_parts, monkeypatch
):
    monkeypatch.setattr(keeping, "_MEMORY_SHARE", memory)
    data = load(save(frame), scale="none").data
    write_labels(data, label, tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/labels.csv").distance.equals(frame.x)
    keys = {part.task.key for part in data.table.kept}
    assert len(keys) > 2
    assert keys <= client.who_has().keys()
    data.table.release()
    for _ in range(500):
        if not keys & client.who_has().keys():
            break
        time.sleep(0.01)
    assert not keys & client.who_has().keys()


def test_a_large_table_is_read_three_times_for_the_same_labels(save, tmp_path, small_parts, monkeypatch):
    values = np.random.default_rng(0).normal(size=(6000, 2)) + np.arange(6000)[:, None] % 3 * 4
    path = save(pd.DataFrame(values, columns=["a", "b"]), "t.parquet", row_group_size=300)
    monkeypatch.setattr(auto, "HUGE_VALUES", 1000)
    monkeypatch.setattr(auto, "_MOST_WEIGHED_ROWS", 1000)
    monkeypatch.setattr(sampling, "_MOST_ROWS", 600)
    in_memory = fit_table(path, 3, sample_size=500, seed=4)
    labels = in_memory.labels
    monkeypatch.setattr(keeping, "_MEMORY_SHARE", 0)
    monkeypatch.setattr(placement, "_MEMORY_SHARE", 0)
    read, groups = parquet.RowGroups.read, []
    monkeypatch.setattr(parquet.RowGroups, "read", lambda *args: groups.append(args[0].groups) or read(*args))
    streamed = fit_table(path, 3, sample_size=500, seed=4)
    assert set(Counter(groups).values()) == {3}
    np.testing.assert_array_equal(streamed.model.cluster_centers_, in_memory.model.cluster_centers_)
    np.testing.assert_array_equal(streamed.labels, labels)
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    centers = (streamed.model.cluster_centers_ - values.mean(axis=0)) / values.std(axis=0)
    assert streamed.summary["inertia"] == pytest.approx(np.square(standard - centers[labels]).sum())


@pytest.mark.parametrize(("algorithm", "is_kept"), [("auto", False), ("lloyd", True)])
def test_rows_are_kept_only_for_a_fit_of_several_passes(algorithm, is_kept, save, small_parts, monkeypatch):
    values = np.random.default_rng(0).normal(size=(6000, 2)) + np.arange(6000)[:, None] % 3 * 4
    path = save(pd.DataFrame(values, columns=["a", "b"]), "t.parquet", row_group_size=300)
    monkeypatch.setattr(auto, "HUGE_VALUES", 1000)
    monkeypatch.setattr(auto, "_MOST_WEIGHED_ROWS", 1000)
    monkeypatch.setattr(sampling, "_MOST_ROWS", 600)
    monkeypatch.setattr(keeping, "_MEMORY_SHARE", 0)
    hold, held = placement.InProcess, []
    monkeypatch.setattr(placement, "InProcess", lambda blocks: held.extend(blocks) or hold(blocks))
    read, groups = parquet.RowGroups.read, []
    monkeypatch.setattr(parquet.RowGroups, "read", lambda *args: groups.append(args[0].groups) or read(*args))
    fit_table(path, 3, algorithm=algorithm, sample_size=500, seed=4)
    assert set(Counter(groups).values()) == {3}
    assert sum(map(len, held)) == 6000 * is_kept
