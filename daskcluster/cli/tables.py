"""A result's summary as tables for the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from daskcluster.profiles.whole_numbers import whole_or_half
from daskcluster.wording import number, printable

if TYPE_CHECKING:
    from daskcluster.pipeline.records import Quantiles, Summary

SHOWN_CLUSTERS = 20
# The input's columns are compared across this many clusters at most; for more, no terminal is wide enough.
COMPARED_CLUSTERS = 8
MOST_RANGES, MOST_DESCRIBED = 8, 20
_NOTABLE_GAP = 0.1  # between two clusters' shares of a category
_NOTABLE_SHIFT = 0.1  # between two clusters' means, as a part of the widest range


def cluster_table(summary: "Summary") -> Table:
    clusters, stability = summary["clusters"], summary.get("stability", {})
    stability = stability if any(each is not None for each in stability.values()) else {}
    table = Table(box=box.SIMPLE_HEAD)
    if len(clusters) > SHOWN_CLUSTERS:
        table.caption = f"The largest {SHOWN_CLUSTERS} of {len(clusters):,} clusters"
        clusters = sorted(clusters, key=lambda cluster: -cluster["size"])[:SHOWN_CLUSTERS]
    if sum(not cluster["size"] for cluster in clusters) > 1:  # as when a few new rows are labelled
        clusters = [cluster for cluster in clusters if cluster["size"]]
        table.caption = f"The other {summary['n_clusters'] - len(clusters):,} clusters have no rows"
    columns = {
        "cluster": [f"{each['cluster']} {each.get('name', '')}".strip() for each in clusters],
        "rows": [f"{each['size']:,}" for each in clusters],
        "share": [f"{each['share']:.1%}" for each in clusters],
        "weight": [number(each["weight"]) for each in clusters if "weight" in each],
        "outliers": [f"{each['outliers']:,}" for each in clusters if "outliers" in each],
        "stability": [_fixed(stability[str(each["cluster"])]) for each in clusters if stability],
    }
    columns = {heading: cells for heading, cells in columns.items() if cells}
    for heading in columns:
        table.add_column(heading, justify="left" if heading == "cluster" else "right", no_wrap=True)
    table.add_column("telling terms, and a typical document" if "terms" in summary else "what sets it apart")
    for *cells, cluster in zip(*columns.values(), clusters, strict=True):
        documents = [
            Text(printable(f'"{document}"'), "dim", no_wrap=True, overflow="ellipsis")
            for document in cluster.get("typical", [])[:1]
        ]
        table.add_row(*map(printable, cells), Group(Text(printable(cluster["traits"])), *documents))
    return table


def column_tables(summary: "Summary") -> Iterator[Table]:
    """The clusters side by side: the ranges of the features, and the columns that were not clustered on."""
    ids = list(summary["sizes"])
    if not 1 < len(ids) <= COMPARED_CLUSTERS:
        return
    described, quantiles = summary.get("described", {}), summary.get("quantiles", {})
    ranges = [
        [name, *_ranges([*by_id.values()], summary.get("levels", {}).get(name))]
        for name, by_id in quantiles.items()
        if name not in described
    ]
    if 0 < len(ranges) <= MOST_RANGES:
        yield _side_by_side("median, 5% to 95%", ids, ranges)
    rows = [row for name in described if (row := _described_row(summary, name, ids))]
    if rows:
        table = _side_by_side("not clustered on", ids, rows[:MOST_DESCRIBED])
        if len(described) > table.row_count:
            table.caption = "The other columns differ less; clusters.csv has them all."
        yield table


def _side_by_side(title: str, ids: list[str], rows: list[list[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(title, overflow="fold")
    for id in ids:
        table.add_column(id, justify="right", overflow="fold")
    for name, *cells in rows:
        table.add_row(*("\n".join(map(printable, cell.split("\n"))) for cell in (printable(name), *cells)))
    return table


def _ranges(clusters: "list[Quantiles | None]", levels: list[str] | None) -> list[str]:
    """Each cluster's median above its range, all with the digits that the narrowest range makes worth it."""
    found = [(each["p5"], each["median"], each["p95"]) for each in clusters if each]
    resolution = min((high - low for low, _, high in found if high > low), default=0) / 3
    is_whole = all(2 * value % 1 == 0 for each in found for value in each)
    resolution = resolution or max((abs(high) for *_, high in found), default=0) / 10

    def text(value: float) -> str:
        if levels:
            return levels[min(max(round(value), 1), len(levels)) - 1]
        return whole_or_half(value) if is_whole else number(value, resolution)

    return [
        f"{text(each['median'])}\n{text(each['p5'])} to {text(each['p95'])}" if each else ""
        for each in clusters
    ]


def _described_row(summary: "Summary", name: str, ids: list[str]) -> list[str] | None:
    """The means, or the shares of the category that differs most. None if the clusters hardly differ."""
    values = [summary["described"][name][id] for id in ids]
    if shares := [each for each in values if isinstance(each, dict)]:

        def gap(category: str) -> tuple[float, float]:
            own = [each[category] for each in shares]
            return round(max(own) - min(own), 9), -sum(own)  # of two categories, the rarer

        category = max(shares[0], key=gap)
        cells = [f"{each[category]:.0%}" if isinstance(each, dict) else "" for each in values]
        return [f"{name}={category}", *cells] if gap(category)[0] >= _NOTABLE_GAP else None
    means = [each for each in values if isinstance(each, float)]
    widest = max(
        (each["p95"] - each["p5"] for each in summary["quantiles"][name].values() if each), default=0
    )
    if not means or max(means) - min(means) <= _NOTABLE_SHIFT * widest:
        return None
    return [name, *(number(each, widest / 3) if isinstance(each, float) else "" for each in values)]


def _fixed(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"
