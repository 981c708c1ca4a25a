"""The files of a result folder, and the shape of summary.json."""

from typing import Any, Literal, NotRequired, TypedDict

from daskcluster.drift.records import Drift

FORMAT = 2
SUMMARY, MODEL, CLUSTERS, REPORT = "summary.json", "model.npz", "clusters.csv", "report.html"


class ClusterFigures(TypedDict):
    cluster: int
    size: int
    share: float
    spread: float | None
    traits: str
    typical: NotRequired[list[str]]  # the starts of the documents nearest to the center
    name: NotRequired[str]
    weight: NotRequired[float]
    outliers: NotRequired[int]


class Quantiles(TypedDict):
    p5: float
    median: float
    p95: float


class Summary(TypedDict):
    daskcluster_format: int
    kind: Literal["fit", "predict"]
    rows: int
    rows_labelled: int
    features: list[str]
    left_out: dict[str, str]
    n_clusters: int
    sizes: dict[str, int]
    inertia: float | None
    distortion: float | None
    clusters: list[ClusterFigures]
    preparation: list[str]
    notes: list[str]
    highest_id: int
    settings: dict[str, Any]
    inherited: NotRequired[list[str]]  # those of the settings that the previous result passed on
    versions: dict[str, str]
    timings: dict[str, float]
    finished: str
    # By column, and then by cluster id. Results of format 1 lack them.
    described: NotRequired[dict[str, dict[str, float | dict[str, float] | None]]]
    quantiles: NotRequired[dict[str, dict[str, Quantiles | None]]]
    levels: NotRequired[dict[str, list[str]]]  # of each ordinal column
    # Of clusters of documents: their column, and by cluster id the telling terms
    documents: NotRequired[str]
    terms: NotRequired[dict[str, list[str]]]
    # Of a fit
    stability: NotRequired[dict[str, float | None]]
    n_iter: NotRequired[int]
    converged: NotRequired[bool]
    choice_of_k: NotRequired[dict[str, Any]]
    # Of a run that builds on another result
    previous: NotRequired[str | None]
    model: NotRequired[str | None]
    start: NotRequired[Literal["previous", "fresh"]]
    drift: NotRequired[Drift]
    drift_accepted: NotRequired[bool]
    # Of a result in a folder
    date: NotRequired[str]
    labels: NotRequired[dict[str, str]]
    files: NotRequired[list[str]]
    file_sizes: NotRequired[dict[str, int]]
    run: NotRequired[str]
    resumed: NotRequired[bool]
    ran_on: NotRequired[dict[str, Any]]
    fingerprint: NotRequired[str]
    input_fingerprint: NotRequired[str]
    basis_fingerprint: NotRequired[str | None]
