"""What a run of the pipeline has found, and the files of a result folder that are made from it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from daskcluster import __version__
from daskcluster.algorithms.hierarchy.model import TreeModel
from daskcluster.pipeline import maps
from daskcluster.pipeline.fitting import Fitted
from daskcluster.pipeline.labelling import Labelled
from daskcluster.pipeline.recipe import FITTING
from daskcluster.pipeline.records import CLUSTERS, MODEL, REPORT, Summary
from daskcluster.pipeline.summary import Stopwatch
from daskcluster.pipeline.table_model import TableModel
from daskcluster.profiles.table import cluster_table
from daskcluster.report.names import with_names
from daskcluster.report.overview import Overview
from daskcluster.storage.folder import Folder
from daskcluster.tables.arrow import from_numpy, from_strings, null_where
from daskcluster.tables.labels.csv import csv_bytes, csv_header, csv_rows
from daskcluster.tables.labels.labelling import collect_labels
from daskcluster.tables.labels.writing import Written
from daskcluster.wording import free_name

_SMALL_CSV_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Outcome:
    model: TableModel
    labelled: Labelled
    fitted: Fitted | None  # None for a prediction
    summary: Summary
    watch: Stopwatch

    def __post_init__(self) -> None:
        self.summary["timings"] = self.watch.timings()

    def clusters(self) -> dict[str, np.ndarray]:
        """The columns of clusters.csv."""
        baseline, names, more = self.model.baseline, self.model.names, {}
        if names:
            taken = [*self.summary["features"], *self.summary["described"]]
            more[free_name("name", taken)] = np.array([names.get(id) for id in baseline.ids.tolist()], object)
        if self.fitted is not None and self.fitted.stability is not None:
            more["stability"] = self.fitted.stability
        labelled = self.labelled
        return cluster_table(
            labelled.digest, baseline.space, baseline.ids, labelled.profiles, more, labelled.topics
        )

    def page(self, overview: Overview | None = None) -> str:
        """The report. A cube is labelled again for its `overview`, unless that is given."""
        from daskcluster.report.content import Content  # not at the top: Jinja is slow to import
        from daskcluster.report.page import render

        assert self.fitted is not None
        model, baseline, settings = self.model.model, self.model.baseline, self.summary["settings"]
        facts = {name: settings[name] for name in FITTING if not isinstance(settings.get(name, []), list)}
        if overview is None and (grid := maps.grid_of(self.labelled.data.table)):
            overview = maps.overview(grid, collect_labels(self.labelled.data, self.labelled.label))
        content = Content(
            self.labelled.data.table.title,
            self.labelled.digest,
            baseline.space,
            baseline.ids,
            self.labelled.contrast,
            preparation=self.summary["preparation"],
            notes=self.summary["notes"],
            facts=facts | {"daskcluster": __version__},
            history=self.fitted.fit.history,
            sweep=self.fitted.sweep,
            tree=model.tree if isinstance(model, TreeModel) else None,
            profiles=self.labelled.profiles,
            stability=self.fitted.stability,
            drift=self.summary.get("drift"),
            overview=overview,
        )
        return with_names(render(content), self.model.names)

    def write(self, folder: Folder, written: Written) -> Summary:
        """Write a fit's files beside its labels. Returns the summary, for the caller to write last."""
        labels = {
            "file": written.name,
            "cluster": written.cluster_column,
            "distance": written.distance_column,
            **written.extra_columns,
            **({"exact": written.exact} if written.exact else {}),
        }
        overview = None
        if grid := maps.grid_of(self.labelled.data.table):
            with self.watch.stage("labelling", announce=False):
                labels, overview = maps.replace_with_map(grid, folder, written)
        if self.fitted is not None:
            with self.watch.stage("reporting", announce=False):
                folder.write(MODEL, self.model.to_bytes())
                columns = {
                    name: _texts(column) if column.dtype == object else from_numpy(column)
                    for name, column in self.clusters().items()
                }
                folder.write(CLUSTERS, _csv(pa.table(columns)))
                folder.write(REPORT, self.page(overview).encode())
        summary = self.summary.copy()
        summary["timings"] = self.watch.timings()
        summary["labels"] = labels
        summary["notes"] = list(dict.fromkeys([*summary["notes"], *written.notes]))
        return summary


def _texts(column: np.ndarray) -> pa.Array:
    return null_where(from_numpy(~column.astype(bool)), from_strings([cell or "" for cell in column]))


def _csv(table: pa.Table) -> bytes:
    if table.num_rows * table.num_columns <= _SMALL_CSV_CELLS:
        return csv_bytes(table)
    return csv_header(table.column_names).content + csv_rows(table).content
