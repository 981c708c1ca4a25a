"""Charts of the clusters themselves: their sizes and their means."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from daskcluster.drift.records import ClusterDrift
from daskcluster.report.content import Content
from daskcluster.report.figure import FAINT, INK, Figure, axis, color, figure, literal, rounded
from daskcluster.report.row_charts import PICTURE_HEIGHT

HEAT_MAP_FEATURES = 24
WRITTEN_CLUSTERS = 14  # Up to this many, each cell of the heat map has room for its value.
SHORTEST_SERIES, MOST_SERIES = 6, 6
DIVERGING = [[0, "#2c66b1"], [0.25, "#93b7e0"], [0.5, "#f6f7f8"], [0.75, "#f2ab7e"], [1, "#c8482b"]]


def sizes_chart(result: Content, shown: np.ndarray) -> Figure:
    ids = result.ids[shown].tolist()
    bars = {
        "type": "bar",
        "x": ids,
        "y": result.digest.sizes[shown].tolist(),
        "marker": {"color": [color(cluster) for cluster in ids]},
        "hovertemplate": "Cluster %{x}: %{y:,} rows<extra></extra>",
    }
    return figure([bars], 220, xaxis=cluster_axis(), yaxis=axis("Rows"), bargap=0.15)


def heat_map_features(result: Content, shown: np.ndarray) -> np.ndarray:
    """Those that separate the clusters most or, of documents, the most telling terms of the largest."""
    space, features = result.contrast.space, result.contrast.nameable
    if result.topics and space.of_kind("term").any():
        largest = np.sort(np.argsort(-result.digest.sizes[shown], kind="stable")[:HEAT_MAP_FEATURES])
        each, places = HEAT_MAP_FEATURES // len(largest), {name: i for i, name in enumerate(space.names)}
        terms = dict.fromkeys(
            term for cluster in shown[largest] for term in result.topics.terms[cluster][:each]
        )
        return np.array([places[term] for term in terms], int)
    features = features[~space.of_kind("depth")[features]]
    return np.sort(
        features[np.argsort(-result.contrast.separation[features], kind="stable")[:HEAT_MAP_FEATURES]]
    )


def heat_map(result: Content, shown: np.ndarray) -> Figure | None:
    if not len(features := heat_map_features(result, shown)):
        return None
    written = len(shown) <= WRITTEN_CLUSTERS
    columns = [str(cluster) for cluster in result.ids[shown]]
    scores, means = result.contrast.scores(shown, features).T, result.contrast.means(shown, features).T
    if written:
        columns.append("All rows")
        scores = np.column_stack([scores, np.zeros(len(features))])
        means = np.column_stack([means, result.contrast.overall[features]])
    cells = {
        "type": "heatmap",
        "x": columns,
        "z": scores.round(2).tolist(),
        "text": [
            [result.contrast.text(mean, f) for mean in row]
            for f, row in zip(features.tolist(), means.tolist(), strict=True)
        ],
        "texttemplate": "%{text}" if written else "",
        "textfont": {"size": 15 if max(scores.shape) <= 4 else 12},
        "hovertemplate": "%{x} · %{y}: <b>%{text}</b><br>%{z:+.2f} standard deviations<extra></extra>",
        "colorscale": DIVERGING,
        "zmin": -2.5,
        "zmax": 2.5,
        "xgap": 2 if len(shown) <= 60 else 0,
        "ygap": 2,
        "showscale": False,
    }
    # Rows are numbered and then named, as two long names may be the same once shortened.
    names = axis(
        tickvals=list(range(len(features))),
        ticktext=[literal(result.contrast.space.names[feature]) for feature in features],
        tickfont={"color": INK},
        ticks="",
        ticklabelstandoff=6,
        autorange="reversed",
        showgrid=False,
    )
    height = int(np.clip(PICTURE_HEIGHT, 70 + 24 * len(features), 70 + 180 * len(features)))
    return figure([cells], height, xaxis=cluster_axis(side="top", ticks=""), yaxis=names)


def series_charts(result: Content, shown: Sequence[int]) -> list[tuple[str, Figure]]:
    """For each run of columns whose names differ only in a number, such as hours: the means along it."""
    space, charts = result.contrast.space, []

    def stem(feature: int) -> str | None:
        return re.sub(r"\d+", "#", space.names[feature]) if space.kinds[feature] == "number" else None

    for pattern, run in groupby(result.contrast.nameable.tolist(), stem):
        if pattern is None or len(features := list(run)) < SHORTEST_SERIES:
            continue
        names = [space.names[feature] for feature in features]
        lines = [
            {
                "type": "scatter",
                "mode": "lines",
                "name": str(result.ids[cluster]),
                "x": list(map(literal, names)),
                "y": rounded(means),
                "line": {"color": color(result.ids[cluster]), "width": 2},
            }
            for cluster, means in zip(
                shown, result.contrast.means(np.array(shown), np.array(features)), strict=True
            )
        ]
        along = axis(type="category", showgrid=False)
        charts.append(
            (
                f"{names[0]} to {names[-1]}",
                figure(lines, 320, xaxis=along, yaxis=axis("Mean"), showlegend=True),
            )
        )
    return charts[:MOST_SERIES]


def shares_chart(clusters: list[ClusterDrift]) -> Figure:
    """Each cluster's share of the rows in the previous result and in this one."""
    ids = [entry["cluster"] for entry in clusters]
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": ids,
            "y": rounded(values),
            "marker": {"color": fill},
            "hovertemplate": "Cluster %{x}: %{y:.1%}",
        }
        for name, values, fill in [
            ("Before", [entry["previous_share"] for entry in clusters], FAINT),
            ("Now", [entry["share"] for entry in clusters], color(0)),
        ]
    ]
    shares = axis("Share of the rows", tickformat="~%")
    return figure(bars, 240, xaxis=cluster_axis(), yaxis=shares, showlegend=True)


def cluster_axis(**settings: Any) -> dict[str, Any]:
    return axis("Cluster", type="category", showgrid=False, tickangle=0, nticks=30, **settings)
