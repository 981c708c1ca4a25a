"""Stores models, results and a checkpoint of every kind, for later versions to open.

Run it once with a release, from an empty folder, and commit that folder beside this file under the
release's format number. The pages are left out, as each takes 5 MB.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from daskcluster import BalancedKMeans, HierarchicalClustering, KMeans, load_model, run_job
from daskcluster.jobs.supervisor import Supervisor

RESULTS = {
    "default": {"input": "people.csv"},
    "categories": {"input": "people.csv", "n_clusters": 3, "columns": ["height", "spend", "plan", "member"]},
    "robust": {"input": "people.parquet", "n_clusters": 3, "scale": "robust", "weight_column": "visits"},
    "dropped": {"input": "people.csv", "n_clusters": 3, "missing": "drop", "na_values": ["-1"]},
    "lloyd": {"input": "people.csv", "n_clusters": 4, "algorithm": "lloyd", "seed": 5, "format": "parquet"},
    "macqueen": {"input": "people.csv", "n_clusters": 3, "algorithm": "macqueen", "scale": "none"},
    "hartigan-wong": {"input": "people.csv", "n_clusters": 3, "algorithm": "hartigan-wong"},
    "balanced": {"input": "people.csv", "n_clusters": 4, "algorithm": "balanced", "size_max": 40},
    "agglomerative": {"input": "people.csv", "n_clusters": 3, "algorithm": "agglomerative"},
    "divisive": {"input": "people.csv", "n_clusters": 4, "algorithm": "divisive", "summary_size": 20},
    "cosine": {"input": "people.csv", "n_clusters": 3, "metric": "cosine"},
    "vectors": {"input": "vectors.npy", "n_clusters": 3, "metric": "cosine"},
    "folders": {"input": "by_month", "n_clusters": 3},
    "followed": {"input": "later.csv", "previous": "results/categories"},
    "predicted": {"input": "later.csv", "model": "results/categories"},
}
INTERRUPTED = {"input": "people.csv", "n_clusters": 7, "algorithm": "lloyd", "tol": 0, "init": "first"}


def people(seed):
    random = np.random.default_rng(seed)
    group = random.choice(3, 120, p=[0.5, 0.3, 0.2])
    frame = pd.DataFrame(
        {
            "customer_id": np.arange(120) + 1000,
            "height": (160 + 14 * group + random.normal(0, 3, 120)).round(1),
            "spend": np.exp(3 + (group == 1) + random.normal(0, 1, 120)).round(2),
            "visits": random.poisson(3 + 4 * (group == 2)),
            "member": random.integers(0, 2, 120),
            "plan": np.array(["basic", "plus", "pro"])[(group + (random.random(120) < 0.2)) % 3],
        }
    )
    frame.loc[[7, 50], "height"] = np.nan
    return frame


def store_inputs():
    people(0).to_csv("people.csv", index=False)
    people(0).to_parquet("people.parquet")
    people(1).to_csv("later.csv", index=False)
    for month in (3, 4):
        Path(f"by_month/month={month}").mkdir(parents=True)
        people(month).to_csv(f"by_month/month={month}/part.csv", index=False)
    random = np.random.default_rng(2)
    vectors = 3 * np.eye(3, 5)[random.integers(3, size=90)] + random.normal(size=(90, 5))
    np.save("vectors.npy", vectors.astype(np.float32))


def store_models():
    X = np.load("vectors.npy")
    models = {
        "kmeans": KMeans(3, random_state=0).fit(X),
        "named": KMeans(3, random_state=0).fit(pd.DataFrame(X, columns=list("abcde"))),
        "cosine": KMeans(3, metric="cosine", random_state=0).fit(X),
        "seeded": KMeans(3, algorithm="lloyd", init=X[:3]).fit(X, sample_weight=np.arange(90)),
        "stream": KMeans(3, random_state=0).partial_fit(X, half_life=50),
        "balanced": BalancedKMeans(4, random_state=0).fit(X),
        "agglomerative": HierarchicalClustering(3, linkage="average").fit(X),
        "divisive": HierarchicalClustering(3, method="divisive", summary_size=12, random_state=0).fit(X),
    }
    answers = {}
    for name, model in models.items():
        model.save(f"models/{name}.npz")
        rows = pd.DataFrame(X, columns=list("abcde")) if name == "named" else X
        answers[name] = {"labels": model.predict(rows).tolist(), "inertia": model.inertia_}
        if hasattr(model, "cut"):
            answers[name]["finer"] = model.cut(6).predict(X).tolist()
        if name == "stream":
            answers[name]["continued"] = model.partial_fit(X[::-1]).cluster_centers_.tolist()
    Path("models.json").write_text(json.dumps(answers))


def store_results():
    answers = {}
    for name, job in RESULTS.items():
        run_job(job | {"output": f"results/{name}"})
        if "model" not in job:
            rows = np.load("vectors.npy") if name == "vectors" else people(1).assign(month=4)
            answers[name] = load_model(f"results/{name}").predict(rows).tolist()
    Path("results.json").write_text(json.dumps(answers))
    Path("jobs.yaml").write_text(yaml.safe_dump(RESULTS | {"interrupted": INTERRUPTED}))
    for page in Path("results").rglob("report.html"):
        page.unlink()


def store_checkpoint():
    run_job(INTERRUPTED | {"output": "unbroken"})
    shutil.move("unbroken/labels.csv", "unbroken.csv")
    shutil.rmtree("unbroken")
    report = Supervisor.report

    def interrupt(self, stage, step=0, error=None):
        if (stage, step) == ("lloyd", 2):
            raise KeyboardInterrupt
        report(self, stage, step, error)

    Supervisor.report = interrupt
    with suppress(KeyboardInterrupt):
        run_job(INTERRUPTED | {"output": "results/interrupted"})


if __name__ == "__main__":
    store_inputs()
    store_models()
    store_results()
    store_checkpoint()
