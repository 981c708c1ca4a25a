"""The pass that gives every row its published id, and adds up the clusters' profiles on the way."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.algorithms.model import Model
from daskcluster.errors import InputError
from daskcluster.pipeline.describing import Describer, Totals, cluster_numbers
from daskcluster.profiles.columns import ColumnProfile
from daskcluster.profiles.digest import Digest
from daskcluster.profiles.topics import Topics
from daskcluster.profiles.traits import Contrast
from daskcluster.storage.folder import Folder
from daskcluster.tables.labels.labelling import NO_CLUSTER, Extra, Labeller, digest_labels
from daskcluster.tables.labels.options import LabelOptions
from daskcluster.tables.labels.writing import Written, write_labels
from daskcluster.tables.passes.dataset import Dataset

NAME_COLUMN = "cluster_name"


class Labelled(NamedTuple):
    data: Dataset
    label: Labeller  # gives published ids
    extra: Sequence[Extra]
    options: LabelOptions
    digest: Digest
    profiles: list[ColumnProfile]
    contrast: Contrast
    relabelled: float | None  # the share of the rows to which the previous model gives another id
    written: Written | None  # if the labels went to a folder
    sizes: dict[int, int]  # by id
    labels: np.ndarray | None  # if they did not, and the table is in memory

    @property
    def topics(self) -> Topics | None:
        return self.contrast.topics

    def write(self, folder: Folder) -> Written:
        """Write the labels, in a pass of their own."""
        written = write_labels(self.data, self.label, folder.url, self.options, extra=self.extra)
        return _finished(written, self.data, folder, self.options, self.sizes)


def label_table(
    data: Dataset,
    label: Labeller,
    describer: Describer,
    names: Mapping[int, str],
    options: LabelOptions,
    folder: Folder | None,
) -> Labelled:
    """`label` gives the model's cluster numbers, for which the describer has the published ids."""
    label, extra = partial(_with_ids, label, describer.ids), _extra_columns(describer, names, data)
    written, labels = None, None
    totals: Totals
    if folder is None:
        totals, labels = digest_labels(data, label, describer, describer.merge, collect=data.table.in_memory)
    else:
        written = write_labels(data, label, folder.url, options, describer, describer.merge, extra)
        totals = written.digest
    sizes = dict(zip(describer.ids.tolist(), totals.digest.sizes.tolist(), strict=True))
    if written and folder:
        _finished(written, data, folder, options, sizes)
    relabelled = totals.relabelled / data.n_fitted if describer.previous and totals.relabelled >= 0 else None
    digest, profiles, topics = describer.finish(totals)
    contrast = Contrast.of(digest, describer.space, topics)
    return Labelled(
        data, label, extra, options, digest, profiles, contrast, relabelled, written, sizes, labels
    )


def names_of(names: Mapping[int, str], ids: pa.Array) -> pa.Array:
    """Each id's name; null where it has none."""
    import pyarrow.compute as pc

    known = pc.index_in(ids.cast(pa.int64()), pa.array(list(names), pa.int64()))
    return pa.array(list(names.values()), pa.string()).take(known)


def _extra_columns(describer: Describer, names: Mapping[int, str], data: Dataset) -> list[Extra]:
    model, no_rows = describer.model, np.empty((0, data.features.n_features), data.features.dtype)
    extra = [Extra(NAME_COLUMN, pa.string(), partial(_named, names))] if names else []
    return extra + [
        Extra(name, pa.from_numpy_dtype(empty.dtype), partial(_models_own, model, describer.ids, name))
        for name, empty in model.extra_columns(no_rows, np.empty(0, np.int32)).items()
    ]


def _named(names: Mapping[int, str], values: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> pa.Array:
    return names_of(names, pa.array(ids))


def _models_own(
    model: Model, all_ids: np.ndarray, name: str, values: np.ndarray, ids: np.ndarray, distances: np.ndarray
) -> np.ndarray:
    return model.extra_columns(values, cluster_numbers(all_ids, ids))[name]


def _finished(
    written: Written, data: Dataset, folder: Folder, options: LabelOptions, sizes: dict[int, int]
) -> Written:
    """Check that the labels have arrived, and regroup them if that is asked for."""
    # A worker that joined during the run has not been asked whether it shares our disk.
    expected = 1 if folder.has(written.name) else np.count_nonzero(data.lengths)
    if len(folder.sizes(written.name)) != expected:
        raise InputError(
            f"Labels that the workers wrote are missing from {folder}. Write to storage that this machine "
            "and all workers share, such as an s3:// URL."
        )
    if options.partition_by_cluster:
        from daskcluster.tables.labels.partitions import partition_by_cluster

        sizes = {NO_CLUSTER: data.n_rows - data.n_fitted, **sizes}
        partition_by_cluster(folder, written.name, written.cluster_column, sizes)
    return written


def _with_ids(
    label: Labeller, ids: np.ndarray, values: np.ndarray, start: int
) -> tuple[np.ndarray, np.ndarray]:
    clusters, distances = label(values, start)
    return ids[clusters], distances
