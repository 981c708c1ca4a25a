"""Charts of the clusters themselves: their sizes, their means, and a picture of their rows."""

from typing import Any

import numpy as np

from daskcluster.drift.records import ClusterDrift
from daskcluster.profiles.digest import sampling_keys
from daskcluster.profiles.traits import Contrast
from daskcluster.report.content import Content
from daskcluster.report.figure import FAINT, INK, Figure, axis, color, figure, literal, rounded

HEAT_MAP_FEATURES = 24
WRITTEN_CLUSTERS = 14  # Up to this many, each cell of the heat map has room for its value.
PICTURE_ROWS = 3000
PICTURE_HEIGHT = 440
NAMED_CLUSTERS = 40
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


def heat_map(result: Content, contrast: Contrast, shown: np.ndarray) -> Figure:
    features = np.argsort(-contrast.separation, kind="stable")[:HEAT_MAP_FEATURES]
    written = len(shown) <= WRITTEN_CLUSTERS
    columns = [str(cluster) for cluster in result.ids[shown]]
    scores, means = contrast.scores[np.ix_(shown, features)].T, contrast.means[np.ix_(shown, features)].T
    if written:
        columns.append("All rows")
        scores = np.column_stack([scores, np.zeros(len(features))])
        means = np.column_stack([means, contrast.overall[features]])
    cells = {
        "type": "heatmap",
        "x": columns,
        "z": scores.round(2).tolist(),
        "text": [[contrast.text(mean, f) for mean in row] for f, row in zip(features, means, strict=True)],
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
        ticktext=[literal(result.space.names[feature]) for feature in features],
        tickfont={"color": INK},
        ticks="",
        ticklabelstandoff=6,
        autorange="reversed",
        showgrid=False,
    )
    height = int(np.clip(PICTURE_HEIGHT, 70 + 24 * len(features), 70 + 180 * len(features)))
    return figure([cells], height, xaxis=cluster_axis(side="top", ticks=""), yaxis=names)


def picture(result: Content, shown: np.ndarray) -> tuple[Figure, str]:
    """A scatter plot of sampled rows, and its caption."""
    digest, space = result.digest, result.space
    chosen = np.argsort(sampling_keys(digest.sample.numbers))[:PICTURE_ROWS]
    ids = result.ids[digest.sample.labels[chosen]]
    named = shown[digest.sizes[shown] > 0] if len(shown) <= NAMED_CLUSTERS else shown[:0]
    values = space.to_input(np.vstack([digest.sample.cells[chosen], digest.means[named]]))
    total = digest.sizes.sum()
    caption = f"All {total:,} rows" if len(chosen) == total else f"A random {len(chosen):,} of the rows"

    titles = [literal(name) for name in space.names[:2]]
    if len(space.names) == 1:
        heights = np.append(np.linspace(-1, 1, len(chosen)), np.zeros(len(named)))
        plane = np.column_stack([values, heights])
        caption += ", spread out vertically at random."
    elif len(space.names) == 2:
        plane = values
        caption += "."
    else:
        points = space.to_points(values)
        if space.metric == "cosine":
            # The middle of a cloud of unit vectors lies inside the sphere, at their mean cosine.
            points[len(chosen) :] *= 1 - digest.spreads[named, None]
        plane, titles, kept = _project(points, len(chosen), space.names)
        caption += (
            f", on their two principal components, which hold {kept:.0%} of the variance. "
            "Clusters that overlap here may be apart in other directions."
        )

    x, y = (np.array(rounded(coordinates, 6)) for coordinates in plane.T)
    colors = np.array([color(cluster) for cluster in ids.tolist()])
    rows = np.column_stack([ids, digest.sample.numbers[chosen] + 1])
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": x[: len(chosen)].tolist(),
        "y": y[: len(chosen)].tolist(),
        "customdata": rows.tolist(),
        "marker": {"color": colors.tolist(), "size": 8 if len(chosen) < 500 else 5.5, "opacity": 0.65},
        "hovertemplate": "Row %{customdata[1]:,}, cluster %{customdata[0]}<extra></extra>",
    }
    named_ids = result.ids[named].tolist()
    badges = {
        "type": "scatter",
        "mode": "markers+text",
        "x": x[len(chosen) :].tolist(),
        "y": y[len(chosen) :].tolist(),
        "text": [str(cluster) for cluster in named_ids],
        "textfont": {"color": INK, "weight": 700},
        "marker": {
            "color": "white",
            "size": 24,
            "line": {"color": list(map(color, named_ids)), "width": 2.5},
        },
        "cliponaxis": False,
        "hovertemplate": "Center of cluster %{text}<extra></extra>",
    }
    vertical = axis(titles[1]) if len(titles) > 1 else axis(visible=False)
    return figure([dots, badges], PICTURE_HEIGHT, xaxis=axis(titles[0]), yaxis=vertical), caption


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


def _project(points: np.ndarray, n_rows: int, names: tuple[str, ...]) -> tuple[np.ndarray, list[str], float]:
    """Project onto the principal components of the first `n_rows` points; name them; give their variance."""
    points = points - points[:n_rows].mean(axis=0)
    rows = points[:n_rows]
    # Subspace iteration (Halko, Martinsson and Tropp, 2011): a full SVD of 2000 features takes seconds.
    basis = np.random.default_rng(0).standard_normal((len(names), min(len(names), 12)))
    for _ in range(4):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    reduced = rows @ basis
    variances, rotation = np.linalg.eigh(reduced.T @ reduced)
    components = (basis @ rotation[:, :-3:-1]).T

    titles = []
    for number, component in enumerate(components, start=1):
        leading = np.argsort(-abs(component), kind="stable")[:2]
        component *= np.sign(component[leading[0]])
        trends = (f"{'higher' if component[f] >= 0 else 'lower'} {literal(names[f], 20)}" for f in leading)
        titles.append(f"Component {number} →<br>{', '.join(trends)}")
    total = np.square(rows).sum()
    return points @ components.T, titles, float(variances[-2:].sum() / total) if total else 1.0
