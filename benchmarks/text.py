"""From documents to topics: the command, beside a script with scikit-learn's TfidfVectorizer and KMeans."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
from sklearn.metrics import normalized_mutual_info_score

from benchmarks.command import COMMAND
from benchmarks.datasets import shrunk
from benchmarks.harness import Table

K, COPIES = 20, 10
_SCRIPT = """
import os, sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
frame = pd.read_parquet(sys.argv[1])
words = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=2, max_features=50_000)
frame["cluster"] = KMeans(int(sys.argv[2]), random_state=0).fit_predict(words.fit_transform(frame.text))
os.mkdir("result")
frame.to_parquet("result/labels.parquet")
"""


def _ours(path: str, *options: str) -> list[str]:
    return [*COMMAND, "fit", path, "--text", "text", "-k", str(K), "-o", "result", *options]


def _theirs(path: str) -> list[str]:
    return [sys.executable, "-c", _SCRIPT, path, str(K)]


def _run(command: list[str]) -> tuple[float, float, pd.DataFrame]:
    """The seconds, the peak MB of the process and its workers together, and the labels."""
    peak, start = 0, time.perf_counter()
    with open("log", "w") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
    seconds = time.perf_counter() - start
    assert process.returncode == 0, Path("log").read_text()
    labels = pd.read_parquet("result/labels.parquet", columns=["label", "cluster"]).fillna(-1)
    shutil.rmtree("result")
    return seconds, peak / 1e6, labels


def _compare(table: Table, path: str) -> None:
    sides = {
        "ours, threads": _ours(path),
        "ours, 2 workers": _ours(path, "--workers", "2"),
        "scikit-learn": _theirs(path),
    }
    found = []
    for name, command in sides.items():
        seconds, peak, labels = _run(command)
        largest = labels.cluster.value_counts(normalize=True).iloc[0]
        agreement = normalized_mutual_info_score(labels.label, labels.cluster)
        table.row(f"{len(labels):,}", name, seconds, f"{peak:,.0f}", agreement, f"{largest:.0%}")
        found.append(labels.cluster)
    assert found[0].equals(found[1]), "threads and workers give different labels"


def main() -> None:
    if not (texts := os.environ.get("DASKCLUSTER_TEXTS")):
        return
    glosses = pd.read_parquet(Path(texts, "glosses.parquet"))
    glosses = glosses.iloc[:: len(glosses) // shrunk(len(glosses))]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.mkdir("copies")
        for name in ("glosses", *(f"copies/{copy}" for copy in range(COPIES))):
            glosses.to_parquet(f"{name}.parquet", index=False)
        for warm_up in (_ours, _theirs):
            _run(warm_up("glosses.parquet"))
        table = Table(
            f"WordNet's glosses in {K} topics, from Parquet to labels",
            ["documents", "", "seconds", "peak MB", "NMI", "largest cluster"],
        )
        _compare(table, "glosses.parquet")
        _compare(table, "copies")
