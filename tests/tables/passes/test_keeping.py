import gc
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from daskcluster.tables.labels.writing import write_labels
from daskcluster.tables.passes import keeping
from daskcluster.tables.sources.formats import text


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
