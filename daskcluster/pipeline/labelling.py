"""The pass that gives every row its published id, and adds up the clusters' profiles on the way."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.model import Model
from daskcluster.errors import InputError
from daskcluster.profiles.digest import Digest, make_digest
from daskcluster.storage.folder import Folder
from daskcluster.tables.labels.labelling import Extra, LabelledRows, Labeller, digest_labels
from daskcluster.tables.labels.options import LabelOptions
from daskcluster.tables.labels.writing import Written, write_labels
from daskcluster.tables.passes.dataset import Dataset


class Labelled(NamedTuple):
    data: Dataset
    label: Labeller  # gives published ids
    digest: Digest
    written: Written | None  # if the labels went to a folder
    labels: np.ndarray | None  # if they did not, and the table is in memory
    extra: Sequence[Extra] = ()


def label_table(
    data: Dataset,
    label: Labeller,
    model: Model,
    ids: np.ndarray,
    options: LabelOptions,
    folder: Folder | None,
    extra: Sequence[Extra] = (),
) -> Labelled:
    """`label` gives the model's cluster numbers, and `ids` has the published id of each."""
    label = partial(_with_ids, label, ids)
    digest = partial(_digest, model.centers, model.metric, ids)
    if folder is None:
        whole, labels = digest_labels(data, label, digest, _merge, collect=data.table.in_memory)
        return Labelled(data, label, whole, None, labels, extra)
    written = write_labels(data, label, folder.url, options, digest, _merge, extra)
    require_arrived(written, data, folder)
    return Labelled(data, label, written.digest, written, None, extra)


def require_arrived(written: Written, data: Dataset, folder: Folder) -> None:
    """A worker that joined during the run has not been asked whether it shares our disk."""
    expected = 1 if folder.has(written.name) else np.count_nonzero(data.lengths)
    if len(folder.sizes(written.name)) != expected:
        raise InputError(
            f"Labels that the workers wrote are missing from {folder}. Write to storage that this machine "
            "and all workers share, such as an s3:// URL."
        )


def _with_ids(
    label: Labeller, ids: np.ndarray, values: np.ndarray, start: int
) -> tuple[np.ndarray, np.ndarray]:
    clusters, distances = label(values, start)
    return ids[clusters], distances


def _digest(centers: np.ndarray, metric: str, ids: np.ndarray, rows: LabelledRows) -> Digest:
    cluster_of = np.zeros(ids.max() + 1, np.int32)
    cluster_of[ids] = np.arange(len(ids))
    return make_digest(
        rows.values,
        cluster_of[rows.labels],
        rows.distances,
        rows.numbers,
        centers=centers,
        metric=metric,
        weights=rows.weights,
        rows=rows.table,
    )


def _merge(digests: list[Digest]) -> Digest:
    return reduce(Digest.merge, digests)
