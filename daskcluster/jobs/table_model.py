"""A result folder's model: the features, the clusters and their published ids."""

import io
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskcluster.algorithms.archive import read_model, write_model
from daskcluster.algorithms.model import Model
from daskcluster.engine.source import is_lazy
from daskcluster.errors import InputError
from daskcluster.jobs.failures import explained
from daskcluster.jobs.output import MODEL, SUMMARY, Output
from daskcluster.jobs.profile import Profile
from daskcluster.plural import counted
from daskcluster.tables.features import Features

NO_CLUSTER = -1


@dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """Labels raw rows as `daskcluster predict` does. `load_model(folder)` gives one."""

    model: Model
    features: Features
    profile: Profile

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "TableModel":
        with explained():
            output = Output(os.fspath(folder))
            data = output.folder.read(MODEL) if output.summary() else None
            if data is None:
                raise InputError(f"{output} is not a complete fit: it lacks {SUMMARY} or {MODEL}.")
            try:
                return cls._from_bytes(data)
            except InputError as error:
                raise InputError(f"{output.folder / MODEL}: {error}") from None

    @classmethod
    def _from_bytes(cls, data: bytes) -> "TableModel":
        model, header, _ = read_model(io.BytesIO(data))
        try:
            features, profile = Features.from_json(header["features"]), Profile.from_json(header["profile"])
            if model.centers.shape != (len(profile.ids), features.n_features):
                raise ValueError("its parts do not fit together")
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The model is damaged ({error!r}); restore it or fit again.") from None
        return cls(model, features, profile)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        write_model(
            file, self.model, {"features": self.features.to_json(), "profile": self.profile.to_json()}
        )
        return file.getvalue()

    def __repr__(self) -> str:
        columns = counted(len(self.features.columns), "column")
        return f"TableModel({counted(self.model.n_clusters, 'cluster')} on {columns})"

    @property
    def cluster_ids_(self) -> np.ndarray:
        """The ids, rising. They have gaps where a cluster of an earlier result has vanished."""
        return np.sort(self.profile.ids)

    @property
    def cluster_centers_(self) -> np.ndarray:
        """The centers in the input's units, in the order of `cluster_ids_`."""
        return self.profile.centers[np.argsort(self.profile.ids)]

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.features.columns, dtype=object)

    def predict(self, rows: Any) -> Any:
        """The cluster id of each raw row, or -1 for a row that `missing="drop"` leaves out.

        A pandas DataFrame or an Arrow table gives a NumPy array, and a Dask DataFrame a lazy Series on the
        same index. Columns are found by name; only a model of vectors also takes a plain array.
        """
        if is_lazy(rows) and hasattr(rows, "columns"):
            return rows.map_partitions(self._predict_series, meta=("cluster", np.int32))
        if is_lazy(rows):
            return rows.rechunk({1: -1}).map_blocks(self.predict, drop_axis=1, meta=np.empty(0, np.int32))
        if not hasattr(rows, "columns"):
            rows = self._as_table(np.asarray(rows))
        values, _, kept = self.features.transform(rows)
        labels = np.full(len(rows), NO_CLUSTER, np.int32)
        if len(values):
            labels[slice(None) if kept is None else kept] = self.profile.ids[self.model.predict(values)]
        return labels

    def _predict_series(self, frame: Any) -> Any:
        import pandas as pd

        return pd.Series(self.predict(frame), frame.index, name="cluster")

    def _as_table(self, values: np.ndarray) -> Any:
        import pyarrow as pa

        used = self.features.used
        if [feature.kind for feature in used] != ["vector"] or values.shape[1:] != (used[0].width,):
            raise InputError(
                f"An array of shape {values.shape} has no column names; give a DataFrame with the columns "
                f"{', '.join(self.features.columns)}."
            )
        return pa.table({used[0].column: pa.FixedSizeListArray.from_arrays(values.ravel(), used[0].width)})
