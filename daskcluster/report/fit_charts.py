"""Charts of how the clusters were found: the error per step, the choice of k, and the tree."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from daskcluster.report.figure import FAINT, MUTED, Figure, axis, color, figure, literal, rounded
from daskcluster.wording import counted

MOST_STEPS = 400
FEWEST_BRANCHES, MOST_BRANCHES = 40, 400
CRITERIA = {
    "inertia": "Inertia: look for the bend",
    "silhouette": "Silhouette: higher is better",
    "calinski_harabasz": "Calinski-Harabasz: higher is better",
    "davies_bouldin": "Davies-Bouldin: lower is better",
    "bic": "BIC: lower is better",
    "aic": "AIC: lower is better",
}


def error_chart(history: Sequence[Any]) -> Figure:
    steps = np.unique(np.linspace(1, len(history), MOST_STEPS).round().astype(int)).tolist()
    stages = defaultdict(list)
    for step in steps:
        stages[history[step - 1].stage].append(step)

    def curve(steps: list[int], stroke: str) -> dict[str, Any]:
        return _curve(steps, [history[step - 1].error for step in steps], stroke, "Step")

    lines = [
        curve(steps, FAINT)
        | {"mode": "lines", "showlegend": False, "hoverinfo": "skip", "hovertemplate": None}
    ]
    for index, (stage, own) in enumerate(stages.items()):
        lines.append(curve(own, color(index)) | {"name": literal(stage), "mode": "markers"})
    return figure(
        lines, 260, xaxis=_counting_axis("Step", len(history)), yaxis=axis("Error"), showlegend=True
    )


def sweep_charts(sweep: Any, chosen: int) -> list[tuple[str, Figure]]:
    """A title and a curve for each criterion, with the chosen k marked."""
    ks = np.asarray(sweep.table["k"]).tolist()
    charts = []
    for name, values in sweep.table.items():
        if name == "k" or not np.isfinite(values).any():
            continue
        marks = {chosen: "chosen"}
        if name == "inertia" and sweep.elbow is not None:
            marks[int(sweep.elbow)] = "elbow, chosen" if sweep.elbow == chosen else "elbow"
        chart = figure(
            [_curve(ks, values, color(0), "k =")],
            230,
            xaxis=_counting_axis("Number of clusters", max(ks) - min(ks)),
            yaxis=axis(),
            shapes=[
                {"type": "line", "x0": k, "x1": k, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
                | {"line": {"color": color(1) if k == chosen else FAINT, "dash": "dot", "width": 2}}
                for k in marks
            ],
            annotations=[
                {"x": k, "yref": "paper", "y": 1, "text": text, "showarrow": False, "bgcolor": "white"}
                | {"yanchor": "bottom" if k == chosen else "top"}
                for k, text in marks.items()
            ],
        )
        charts.append((CRITERIA.get(name, name.replace("_", " ").capitalize()), chart))
    return charts


def dendrogram(tree: Any, ids: np.ndarray) -> Figure:
    """The top of the tree. A branch that lies within one cluster has its color."""
    n_leaves = len(tree.sizes)
    children = tree.linkage[:, :2].astype(int).tolist()
    heights = [0.0] * n_leaves + rounded(tree.linkage[:, 2])
    sizes = np.asarray(tree.sizes).tolist()
    owners: list[int | None] = ids[tree.clusters].tolist()
    for left, right in children:
        sizes.append(sizes[left] + sizes[right])
        owners.append(owners[left] if owners[left] == owners[right] else None)

    n_branches = min(n_leaves, max(FEWEST_BRANCHES, min(2 * len(ids), MOST_BRANCHES)))
    first_drawn = len(sizes) - n_branches + 1
    tips, pending = [], [len(sizes) - 1]
    while pending:
        node = pending.pop()
        if node < first_drawn:
            tips.append(node)
        else:
            pending.extend(reversed(children[node - n_leaves]))

    # Where each node is drawn. A tip stands for a whole branch, and rests on the axis.
    at = {node: (float(place), 0.0) for place, node in enumerate(tips)}
    strokes: dict[str, list[tuple[float | None, float | None]]] = defaultdict(list)
    for node in range(first_drawn, len(sizes)):
        left, right = children[node - n_leaves]
        at[node] = top = ((at[left][0] + at[right][0]) / 2, heights[node])
        for child in left, right:
            strokes[_branch_color(owners[child])] += [at[child], (at[child][0], top[1]), top, (None, None)]
    traces: list[dict[str, Any]] = [
        {
            "type": "scatter",
            "mode": "lines",
            "x": [x for x, _ in points],
            "y": [y for _, y in points],
            "line": {"color": stroke, "width": 1.6 if n_branches < 100 else 1},
            "hoverinfo": "skip",
        }
        for stroke, points in strokes.items()
    ]
    traces.append(_tip_markers([owners[node] for node in tips], [sizes[node] for node in tips]))
    places = defaultdict(list)
    for place, node in enumerate(tips):
        if owners[node] is not None and len(ids) <= FEWEST_BRANCHES:
            places[str(owners[node])].append(place)
    middles = [float(np.median(span)) for span in places.values()]
    clusters = axis("Cluster", tickvals=middles, ticktext=list(places), showgrid=False)
    return figure(traces, 360, xaxis=clusters, yaxis=axis("Height of the merge"))


def _tip_markers(owners: list[int | None], sizes: list[int]) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "markers",
        "y": [0] * len(sizes),
        "marker": {"color": list(map(_branch_color, owners)), "size": 7 if len(sizes) < 100 else 3},
        "text": [
            f"{counted(size, 'row')} of {'several clusters' if owner is None else f'cluster {owner}'}"
            for owner, size in zip(owners, sizes, strict=True)
        ],
        "hoverinfo": "text",
    }


def _branch_color(owner: int | None) -> str:
    return MUTED if owner is None else color(owner)


def _curve(x: list[int], y: Any, stroke: str, x_name: str) -> dict[str, Any]:
    return {
        "type": "scatter",
        "mode": "lines+markers" if len(x) <= 60 else "lines",
        "x": x,
        "y": rounded(y, 7),
        "line": {"color": stroke, "width": 2},
        "hovertemplate": x_name + " %{x}: %{y:,.6~g}<extra></extra>",
    }


def _counting_axis(title: str, extent: int) -> dict[str, Any]:
    """An axis that has no ticks between whole numbers."""
    return axis(
        title, showgrid=False, tickangle=0, **({"dtick": 1 if extent <= 6 else 2} if extent <= 16 else {})
    )
