"""A result's model: the features, the clusters and their published ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from daskcluster.algorithms.methods import model_from_record
from daskcluster.algorithms.model import Model
from daskcluster.drift.baseline import Baseline
from daskcluster.engine.inputs.lazy import is_lazy, map_chunks
from daskcluster.engine.inputs.sparse import is_sparse
from daskcluster.errors import InputError
from daskcluster.profiles.space import Kind, Space
from daskcluster.sql.dialects import Dialect
from daskcluster.storage.model_file import pack, require, unpacked
from daskcluster.tables.cells.notation import Notation
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.kinds import Coordinates, Ordinal
from daskcluster.tables.labels.labelling import NO_CLUSTER
from daskcluster.tables.passes.chunks import transform
from daskcluster.tables.passes.lazy_notations import lazy_notations
from daskcluster.tables.sources.frames import as_arrow
from daskcluster.wording import counted

if TYPE_CHECKING:
    import pyarrow as pa


def space_of(features: Features, metric: str) -> Space:
    used = features.used
    columns: list[str] = []
    kinds: list[Kind] = []
    curves = []
    for feature in used:
        if not feature.linear:
            curves.append((slice(len(kinds), len(kinds) + feature.width), feature))
        if isinstance(feature, Coordinates):
            columns += [*feature.columns, feature.column]
            kinds += ["latitude", "longitude", "depth"]
        else:
            columns += [feature.column] * feature.width
            kinds += ["term" if features.text else cast(Kind, feature.kind)] * feature.width
    return Space(
        tuple(features.names),
        np.concatenate([np.add(feature.center, float(feature.origin)) for feature in used]),
        np.concatenate([feature.divisors for feature in used]),
        metric,
        columns=tuple(columns),
        kinds=tuple(kinds),
        levels={feature.column: feature.levels for feature in used if isinstance(feature, Ordinal)},
        curves=tuple(curves),
        sparse=features.sparse,
    )


@dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """Labels raw rows as `daskcluster predict` does. `load_model(folder)` gives one."""

    model: Model
    features: Features
    baseline: Baseline
    names: Mapping[int, str] = field(default_factory=dict)  # by id; a cluster need not have one

    def to_bytes(self) -> bytes:
        # The file lists the clusters by id. A row midway between two centers goes to the one that came first
        # in the fit, so the fit's order is stored beside them.
        order = np.argsort(self.baseline.ids)
        record = {
            **self.model.reordered(order).to_record(),
            "baseline": self.baseline.reordered(order).to_record(),
            "precedence": order,
            "features": self.features.to_record(),
            "names": [[int(cluster), name] for cluster, name in self.names.items()],
        }
        return pack(record)

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> "TableModel":
        with unpacked(data, name) as record:
            model, features = model_from_record(record), Features.from_record(record["features"])
            baseline = Baseline.from_record(record["baseline"], space_of(features, model.metric))
            order = np.argsort(record["precedence"])
            require(model.centers.shape == baseline.centers.shape == (len(order), features.n_features))
            names = {int(cluster): str(name) for cluster, name in record["names"]}
            return cls(model.reordered(order), features, baseline.reordered(order), names)

    def __repr__(self) -> str:
        columns = counted(len(self.features.columns), "column")
        return f"TableModel({counted(self.model.n_clusters, 'cluster')} on {columns})"

    @property
    def cluster_ids_(self) -> np.ndarray:
        """The ids, rising. They have gaps where a cluster of an earlier result has vanished."""
        return np.sort(self.baseline.ids)

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The centers that give the labels, in the input's units and in the order of `cluster_ids_`."""
        space = self.baseline.space
        centers = space.to_input(self.model.centers)[np.argsort(self.baseline.ids)]
        return centers[:, [kind != "depth" for kind in space.kinds]]

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.features.columns, dtype=object)

    def predict(self, rows: Any) -> Any:
        """The cluster id of each raw row, or -1 for a row that gets none.

        A pandas, Polars or Arrow table gives a NumPy array, and a Dask DataFrame a lazy Series on the same
        index. Columns are found by name; only a model of vectors also takes a plain array or a
        sparse matrix, and one of text a list of strings.
        """
        if is_lazy(rows):
            notations = lazy_notations(rows, self.features) if hasattr(rows, "columns") else {}
            return map_chunks(partial(TableModel._predict_chunk, self, notations), rows)
        return self._predict_chunk({}, rows)

    def _predict_chunk(self, notations: dict[str, Notation], rows: Any, _start: int = 0) -> np.ndarray:
        table = self._as_table(rows)
        values, _, kept = transform(table, self.features, notations)
        labels = np.full(table.num_rows, NO_CLUSTER, np.int32)
        if values.shape[0]:
            labels[slice(None) if kept is None else kept] = self.baseline.ids[self.model.predict(values)]
        return labels

    def to_sql(self, table: str, dialect: Dialect = "postgres") -> str:
        """One SELECT that returns the rows of `table` with the `cluster` and `distance` of `predict`.

        `dialect` is postgres, sqlite, duckdb, bigquery, snowflake or spark.
        """
        from daskcluster.sql.query import labelling_query

        return labelling_query(self.model, self.features, self.baseline.ids, table, dialect, self.names)

    def _as_table(self, rows: Any) -> "pa.Table":
        if hasattr(type(rows), "columns"):  # Of a lazy Polars frame itself, that would warn.
            return as_arrow(rows, self.features.columns)
        if self.features.text and np.ndim(documents := np.asarray(rows, object)) == 1:
            import pandas as pd

            return as_arrow(pd.DataFrame({self.features.text.column: documents}))
        values, used = rows if is_sparse(rows) else np.asarray(rows), self.features.used
        if [feature.kind for feature in used] != ["vector"] or values.shape[1:] != (used[0].width,):
            raise InputError(
                f"An array of shape {values.shape} has no column names; give a DataFrame with the columns "
                f"{', '.join(self.features.columns)}."
            )
        return as_arrow(values).rename_columns([used[0].column])
