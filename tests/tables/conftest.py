import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from daskcluster.engine.blocks.making import stack
from daskcluster.pipeline.table_model import space_of
from daskcluster.tables.features.choice import choose_features
from daskcluster.tables.features.options import FeatureOptions
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.formats import lines
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.table import open_table


class Loaded:
    """An input taken as far as the fit would take it."""

    def __init__(self, *inputs, read=None, kept=True, **options):
        self.table = open_table([str(path) for path in inputs], ReadOptions(**read or {}))
        self.data = choose_features(self.table, FeatureOptions(**options))
        self.features, self.notes = self.data.features, " ".join(self.data.notes)
        if not kept:
            self.table.release()
        self.chunks = dask.compute(*self.data.source().chunks)
        self.values = stack([values for values, _ in self.chunks])

    @property
    def raw(self):
        return space_of(self.features, "euclidean").to_input(self.values)

    @property
    def rows(self):
        batches = [batch.rows for part in self.table.parts for batch in part.read(self.table.schema)]
        return pa.concat_tables(batches).to_pydict()


@pytest.fixture
def load():
    return Loaded


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or a DataFrame under a name, in the format of its extension."""

    def save(content, name="table.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = pd.DataFrame(content)
        if not isinstance(content, pd.DataFrame):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif ".jsonl" in name:
            content.to_json(path, orient="records", lines=True, **options)
        else:
            write = {".parquet": content.to_parquet, ".xlsx": content.to_excel}.get(
                path.suffix, content.to_csv
            )
            write(path, **{"index": False, **options})
        return path

    return save


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "name": [f"Zoë {number}" for number in range(40)],
            "income": random.uniform(500, 9000, 40).round(2),
            "change": random.normal(0, 5, 40).round(1),
            "age": random.integers(18, 90, 40),
        }
    )


@pytest.fixture
def small_parts(monkeypatch):
    """Make a few kilobytes behave as gigabytes do. In this process only; workers just get more parts."""
    monkeypatch.setattr(formats, "PART_BYTES", 6000)
    monkeypatch.setattr(formats, "BATCH_BYTES", 2000)
    monkeypatch.setattr(lines, "WINDOW_BYTES", 1000)
