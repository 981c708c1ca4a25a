"""What `fit_table` returns."""

import datetime
import hashlib
import html
import os
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from daskcluster.engine.inputs.lazy import label_in_order
from daskcluster.engine.inputs.source import is_lazy
from daskcluster.errors import InputError
from daskcluster.jobs.failures import explained
from daskcluster.jobs.output import Output
from daskcluster.jobs.run import holding
from daskcluster.pipeline.outcome import Outcome
from daskcluster.pipeline.recipe import Recipe
from daskcluster.pipeline.records import Summary
from daskcluster.pipeline.table_model import TableModel
from daskcluster.tables.features.encoding import FeatureRows
from daskcluster.tables.labels.labelling import NO_CLUSTER, Labeller, collect_labels
from daskcluster.tables.passes.chunks import Reading, transform
from daskcluster.tables.sources.frames import as_arrow
from daskcluster.wording import counted, printable

_FRAME_HEIGHT = 800  # pixels of the report in a notebook


class TableResult:
    """The clusters of a table. In a notebook it shows the report.

    Attributes
    ----------
    labels : each row's cluster id, or -1 for none
    clusters : the DataFrame of clusters.csv
    summary : the dict of summary.json
    model : what `load_model` gives for the saved result
    """

    def __init__(self, outcome: Outcome, recipe: Recipe, table: Any) -> None:
        self._outcome, self._recipe = outcome, recipe
        # A shallow copy is spared the caller's later edits, such as a new column for these labels.
        self._frame: Any = (
            table.copy(deep=False) if isinstance(table, pd.DataFrame) or is_lazy(table) else None
        )
        self.summary: Summary = outcome.summary
        self.model: TableModel = outcome.model

    @cached_property
    def labels(self) -> Any:
        """A Series on the index of a pandas or Dask frame, lazy for Dask; else a NumPy array."""
        labelled, frame = self._outcome.labelled, self._frame
        if is_lazy(frame):
            if not self._recipe.method.settings.LABELS_BY_POSITION:
                return self.model.predict(frame)
            reading = labelled.data.reading
            return label_in_order(
                partial(_label, reading, labelled.label), frame, partial(_is_fitted, reading)
            )
        with explained():
            ids = (
                collect_labels(labelled.data, labelled.label) if labelled.labels is None else labelled.labels
            )
        return ids if frame is None else pd.Series(ids, frame.index, name="cluster")

    @cached_property
    def clusters(self) -> pd.DataFrame:
        return pd.DataFrame(self._outcome.clusters())

    def predict(self, rows: Any) -> Any:
        """The cluster ids of new rows, in the form that `labels` has for such a table."""
        labels = self.model.predict(rows)
        return pd.Series(labels, rows.index, name="cluster") if isinstance(rows, pd.DataFrame) else labels

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a result folder, as the command does. A different result there needs `overwrite`."""
        labelled, fingerprint = self._outcome.labelled, hashlib.sha256(self.model.to_bytes()).hexdigest()
        with explained(), holding(output := Output(os.fspath(path)), attended=True) as lease:
            if (there := output.summary()) and there["fingerprint"] != fingerprint and not overwrite:
                raise InputError(
                    f"{output} holds a different result. Pass overwrite=True to replace it, or choose "
                    "another folder."
                )
            output.refuse_inputs(file.name for file in labelled.data.table.files)
            staging = output.staging(lease.token)
            summary = self._outcome.write(staging, labelled.write(staging))
            summary["date"] = datetime.date.today().isoformat()
            summary["fingerprint"] = summary["input_fingerprint"] = fingerprint
            summary["basis_fingerprint"], summary["drift_accepted"] = None, False
            self.summary = output.publish(lease, summary)

    def __repr__(self) -> str:
        summary = self.summary
        lines = [f"{counted(summary['rows'], 'row')} in {counted(summary['n_clusters'], 'cluster')}"]
        lines += [f"{c['cluster']:>4} {c['share']:>6.1%}  {c['traits']}" for c in summary["clusters"][:20]]
        lines += [*summary["notes"], *([summary["drift"]["verdict"]] if "drift" in summary else [])]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        # In a frame of its own, so that the page's styles and scripts cannot touch the notebook.
        return (
            f'<iframe sandbox="allow-scripts" title="Report" srcdoc="{html.escape(self._outcome.page())}" '
            f'style="width: 100%; height: {_FRAME_HEIGHT}px; border: 0; background: white"></iframe>'
        )


def _features(reading: Reading, partition: pd.DataFrame) -> FeatureRows:
    return transform(as_arrow(partition), reading.features, reading.notations)


def _is_fitted(reading: Reading, partition: pd.DataFrame) -> np.ndarray:
    kept = _features(reading, partition).kept
    return np.ones(len(partition), bool) if kept is None else kept


def _label(reading: Reading, label: Labeller, partition: pd.DataFrame, start: int) -> np.ndarray:
    values, _, kept = _features(reading, partition)
    ids = np.full(len(partition), NO_CLUSTER, np.int32)
    if values.shape[0]:
        ids[slice(None) if kept is None else kept] = label(values, start)[0]
    return ids
