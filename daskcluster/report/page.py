"""report.html: one page that works offline, whose size does not grow with the rows."""

import base64
import hashlib
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
from plotly.offline import get_plotlyjs

from daskcluster.drift.records import ClusterDrift, Move, relabelling
from daskcluster.profiles.digest import TYPICAL_PER_CLUSTER, Picks
from daskcluster.profiles.topics import excerpt
from daskcluster.report import cluster_charts, fit_charts, row_charts
from daskcluster.report.content import Content
from daskcluster.report.distributions import distribution_rows
from daskcluster.report.figure import color, shorten
from daskcluster.wording import number

MOST_CLUSTERS = 500
FEW_CLUSTERS = 12  # Up to this many, the table of clusters shows all their sizes at a glance.
CELL_LENGTH = 60


@dataclass(frozen=True)
class RowTable:
    """Input rows as text."""

    columns: list[str]
    numeric: list[bool]  # Told by being a feature, as a text file's cells are all strings.
    rows: list[dict[str, Any]]


def render(result: Content) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(color=color, number=number, shorten=shorten, percent=_percent)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    scripts = [get_plotlyjs(), _asset("draw.js")]
    return environment.from_string(_asset("page.html")).render(
        result=result,
        style=_asset("page.css"),
        scripts=scripts,
        script_hashes=[base64.b64encode(hashlib.sha256(code.encode()).digest()).decode() for code in scripts],
        **_content(result),
    )


def _content(result: Content) -> dict[str, Any]:
    digest, ids = result.digest, result.ids
    contrast = result.contrast
    largest = np.argsort(-digest.sizes, kind="stable")[:MOST_CLUSTERS]
    shown = largest[np.argsort(ids[largest])]
    shares, spreads = digest.shares, digest.spreads
    compared = sorted(largest[:FEW_CLUSTERS].tolist(), key=ids.__getitem__)
    few = len(ids) <= FEW_CLUSTERS
    picture, picture_caption = row_charts.picture(result, shown)
    drifts = _drifts(result)
    is_weighted, has_outliers, stability = digest.is_weighted, digest.outliers.any(), result.stability
    if stability is not None and np.isnan(stability).all():
        stability = None
    has_tree = result.tree is not None and len(result.tree.linkage) > 0
    return {
        "n_rows": int(digest.sizes.sum()),
        "explained": contrast.explained,
        "average": contrast.plain,
        "clusters": [
            {
                "id": int(ids[cluster]),
                "size": int(digest.sizes[cluster]),
                "share": shares[cluster],
                "bar": shares[cluster] / (shares.max() or 1),
                "weight": number(digest.full_weights[cluster]) if is_weighted else None,
                "outliers": int(digest.outliers[cluster]) if has_outliers else None,
                "stability": None if stability is None else _fixed(stability[cluster]),
                "spread": number(spreads[cluster], spreads.max() / 10),
                "traits": contrast.traits(cluster) if digest.sizes[cluster] else [],
                "terms": result.topics.terms[cluster] if result.topics else [],
                "typical": result.topics.typical[cluster][: None if few else 1] if result.topics else [],
            }
            for cluster in shown
        ],
        "sizes": None if few else cluster_charts.sizes_chart(result, shown),
        "heat_map": cluster_charts.heat_map(result, shown),
        "heat_map_features": cluster_charts.HEAT_MAP_FEATURES,
        "has_terms": result.space.of_kind("term").any(),
        "has_compressed": digest.compressed_sums.size > 0,
        "compared": ids[compared].tolist(),
        "clustered_rows": distribution_rows([each for each in result.profiles if each.clustered], compared),
        "described_rows": distribution_rows(
            [each for each in result.profiles if not each.clustered], compared
        ),
        "series": cluster_charts.series_charts(result, compared),
        "map": row_charts.map_chart(result, shown),
        "columns": list(dict.fromkeys(result.space.columns)),
        "relabelling": relabelling(result.drift) if result.drift else [],
        "moves": _moves(result),
        "picture": picture,
        "picture_caption": picture_caption,
        "drifts": drifts,
        "shares": cluster_charts.shares_chart(drifts) if drifts else None,
        "typical": _row_table(_typical(digest.typical, shown, TYPICAL_PER_CLUSTER if few else 1), result),
        "farthest": _row_table(_farthest(digest.farthest), result),
        "errors": fit_charts.error_chart(result.history) if len(result.history) > 1 else None,
        "criteria": fit_charts.sweep_charts(result.sweep, len(ids)) if result.sweep is not None else [],
        "dendrogram": fit_charts.dendrogram(result.tree, ids) if has_tree else None,
    }


def _drifts(result: Content) -> list[ClusterDrift]:
    """The clusters to list under drift, by id. Those that drifted are the last to be left out."""
    entries = sorted(result.drift["clusters"] if result.drift else [], key=lambda entry: not entry["drifted"])
    return sorted(entries[:MOST_CLUSTERS], key=lambda entry: entry["cluster"])


def _moves(result: Content) -> list[Move]:
    """The changes of cluster, most rows first."""
    moves = result.drift.get("moves", []) if result.drift else []
    changes = (move for move in moves if move["from"] != move["to"])
    return sorted(changes, key=lambda move: -move["rows"])[:MOST_CLUSTERS]


def _fixed(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.2f}"


def _typical(picks: Picks, shown: np.ndarray, each: int) -> Picks:
    nearest_first = np.argsort(picks.distances, kind="stable")
    labels = picks.labels[nearest_first]
    return picks.take(np.concatenate([nearest_first[labels == cluster][:each] for cluster in shown]))


def _farthest(picks: Picks) -> Picks:
    return picks.take(np.argsort(-picks.distances, kind="stable"))


def _row_table(picks: Picks, result: Content) -> RowTable:
    table: pa.Table = picks.cells
    numbers = {result.space.names[i] for i in np.flatnonzero(~result.space.of_kind("term", "vector"))}
    documents = result.topics.column if result.topics else None
    texts = [_texts(table[name], name == documents) for name in table.column_names]
    return RowTable(
        table.column_names,
        [name in numbers for name in table.column_names],
        [
            {
                "number": int(picks.numbers[row]) + 1,
                "cluster": int(result.ids[picks.labels[row]]),
                "distance": number(picks.distances[row], picks.distances.max() / 10),
                "cells": [column[row] for column in texts],
            }
            for row in range(len(picks.numbers))
        ],
    )


def _texts(column: pa.ChunkedArray, is_document: bool) -> list[str]:
    if pa.types.is_temporal(column.type) and not pa.types.is_duration(column.type):
        # Python's own types lack nanoseconds, and years past 9999.
        column = column.cast(pa.string())
    return [_text(cell, is_document) for cell in column.to_pylist()]


def _text(cell: object, is_document: bool) -> str:
    if isinstance(cell, float):
        return f"{cell:.7g}" if abs(cell) < 1e5 else f"{round(cell, 2):.15g}"
    return "" if cell is None else excerpt(str(cell)) if is_document else shorten(str(cell), CELL_LENGTH)


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")
