"""A table written in any format, split into any files, gives one result and its kept columns back."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest

from daskcluster import fit_table

TEXTS = [
    "1E5",
    "1.10",
    "1,10",
    "007",
    "unknown",
    'a "b"',
    "two\nlines",
    "Zoë;",
    "C:\\",
    "-x",
    "2026-01-02",
    "true",
]


def write_stream(frame, path):
    rows = pa.table(frame)
    with pa.ipc.new_stream(path, rows.schema) as stream:
        stream.write_table(rows, 9)


WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path, index=False, row_group_size=20),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "txt": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: path.write_text(json.dumps(frame.to_dict("records"))),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "feather": lambda frame, path: frame.to_feather(path, chunksize=20),
    "arrows": write_stream,
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "npy": lambda frame, path: np.save(path, frame.to_records(index=False, column_dtypes={"note": "U20"})),
}


@pytest.mark.parametrize(("seed", "suffix"), list(enumerate(WRITERS)))
def test_one_result_whatever_the_format_and_the_files(seed, suffix, tmp_path, small_parts):
    random, n_rows = np.random.default_rng(seed), 300
    group = random.integers(3, size=n_rows)
    frame = pd.DataFrame(
        {
            "note": random.choice(TEXTS, n_rows),
            "width": np.where(random.random(n_rows) < 0.05, np.nan, random.normal(group * 5).round(2)),
            "count": random.poisson(10 + 30 * group),
        }
    )
    cuts = [0, *np.sort(random.choice(np.arange(1, n_rows), random.integers(4), replace=False)), n_rows]
    (tmp_path / "in").mkdir()
    for number, (start, stop) in enumerate(pairwise(cuts)):
        WRITERS[suffix](frame[start:stop].reset_index(drop=True), tmp_path / "in" / f"{number}.{suffix}")

    expected = fit_table(frame, n_clusters=3)
    result = fit_table(tmp_path / "in", n_clusters=3, format="parquet")
    result.save(tmp_path / "out")
    labels = pd.read_parquet(tmp_path / "out" / "labels.parquet")
    pd.testing.assert_frame_equal(result.clusters, expected.clusters, check_exact=True)
    assert list(labels.cluster) == list(expected.labels)
    assert list(labels.note) == list(frame.note)
    np.testing.assert_array_equal(labels[["width", "count"]], frame[["width", "count"]])
