"""How a table becomes the numbers that are clustered. Stored with a model, to treat new rows alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import pyarrow as pa

from daskcluster.engine.inputs.sparse import as_csr
from daskcluster.kernels.tabular import scale_into_rows
from daskcluster.storage.model_file import Record, require
from daskcluster.tables.cells import reading
from daskcluster.tables.cells.problems import BadCell, first_cell
from daskcluster.tables.features.columns import ColumnProfile
from daskcluster.tables.features.kinds import (
    Category,
    Coordinates,
    Feature,
    Flag,
    Number,
    Ordinal,
    Vector,
    check_type,
)
from daskcluster.tables.features.markers import Markers
from daskcluster.tables.features.options import Missing, Scale
from daskcluster.tables.features.text import Text
from daskcluster.tables.names import find_columns, match_columns

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Columns are turned into rows a tile at a time, which stays in the processor's cache.
_TILE_VALUES = 2**17
_INDEX_BYTES = 4
_PER_DIMENSION = ("center", "spread", "mean")
_KINDS: Mapping[str, type[Feature]] = {
    each.kind: each for each in (Number, Flag, Ordinal, Category, Vector, Coordinates, Text)
}


class FeatureRows(NamedTuple):
    """The features of the rows that `kept` marks, or of all rows if it is None."""

    values: np.ndarray  # or a CSR array, if the features are sparse
    weights: np.ndarray | None
    kept: np.ndarray | None


@dataclass(frozen=True)
class Features:
    used: tuple[Feature, ...]
    left_out: dict[str, str]  # with the reason
    scale: Scale
    missing: Missing
    na_values: Markers
    weight_column: str | None
    dtype: np.dtype

    @property
    def columns(self) -> list[str]:
        return [column for feature in self.used for column in feature.columns]

    @property
    def numeric_columns(self) -> list[str]:
        """Those whose cells are read as numbers or vectors, the weights among them."""
        used = () if self.text else self.used
        numeric = [column for feature in used if not feature.reads_words for column in feature.columns]
        return [*numeric, *filter(None, [self.weight_column])]

    @property
    def names(self) -> list[str]:
        return [name for feature in self.used for name in feature.names]

    @property
    def n_features(self) -> int:
        return sum(feature.width for feature in self.used)

    @property
    def text(self) -> Text | None:
        """The documents, which are the only feature if they are one."""
        return self.used[0] if isinstance(self.used[0], Text) else None

    @property
    def sparse(self) -> bool:
        return any(feature.stored for feature in self.used)

    @property
    def stored(self) -> int:
        """About how many numbers a row holds."""
        return sum(feature.stored or feature.width for feature in self.used)

    @property
    def row_bytes(self) -> int:
        return self.stored * (self.dtype.itemsize + _INDEX_BYTES * self.sparse)

    def find(self, names: Sequence[str]) -> tuple[list[str], str | None]:
        """Among `names`: each of `columns`, and the column of weights, which new rows need not have."""
        weights = match_columns([self.weight_column], names) if self.weight_column else {}
        return find_columns(self.columns, names, "The model"), next(iter(weights.values()), None)

    def own_names(self, names: Sequence[str]) -> dict[str, str]:
        """What a table with these columns calls each of ours."""
        columns, weight_column = self.find(names)
        weights = {self.weight_column: weight_column} if self.weight_column and weight_column else {}
        return dict(zip(self.columns, columns, strict=True)) | weights

    def markers_for(self, names: Sequence[str]) -> Markers:
        """By the names of a table with these columns."""
        return self.na_values.renamed(match_columns(self.na_values.by_column, names))

    def gaps(self, profiles: Mapping[str, ColumnProfile]) -> dict[str, int]:
        """For each of `columns`, the rows with a missing value."""
        own = self.own_names(list(profiles))
        return {
            column: profiles[own[column]].no_category
            if feature.reads_words
            else profiles[own[column]].missing
            for feature in self.used
            for column in feature.columns
        }

    def may_drop(self, with_gaps: Collection[str]) -> bool:
        """Whether a row may get no label, if only these of our columns have missing values."""
        if self.text:  # A document may have words, but none of the vocabulary.
            return True
        if self.missing == "drop":
            return bool(with_gaps)
        return all(any(column in with_gaps for column in feature.columns) for feature in self.used)

    def kept(self, rows: pa.Table) -> np.ndarray | None:
        """The rows that get a label, or None if all do."""
        return self._read(rows)[2]

    def transform(self, rows: pa.Table, room: np.ndarray | None = None) -> FeatureRows:
        """Raw rows as features. Columns are found by name, and the others are ignored.

        If all rows get a label and fit into `room`, dense values are written at its start.
        """
        read, weights, kept = self._read(rows)
        if self.sparse:
            values = self._assemble_sparse(read, rows.num_rows)
        else:
            if room is None or kept is not None or len(room) < rows.num_rows:
                room = np.empty((rows.num_rows, self.n_features), self.dtype)
            self._assemble(read, values := room[: rows.num_rows])
        if kept is None:
            return FeatureRows(values, weights, None)
        return FeatureRows(values[kept], None if weights is None else weights[kept], kept)

    def _read(self, rows: pa.Table) -> tuple[list[reading.Numbers], np.ndarray | None, np.ndarray | None]:
        """Each feature's unscaled numbers, the weights, and the rows that get a label."""
        names, weight_column = self.find(rows.column_names)
        cells = {column: rows[name] for column, name in zip(self.columns, names, strict=True)}
        read = [feature.read(cells, self.na_values) for feature in self.used]
        gaps = [(each, numbers.absent) for each, numbers in zip(self.used, read, strict=True)]
        masks = [absent for _, absent in gaps if absent is not None]
        dropped: np.ndarray | None = None
        for feature, absent in gaps:
            if absent is not None and self.missing == "error":
                raise BadCell("missing", feature.column, first_cell(cells[feature.column], absent))
            if absent is not None and self.missing == "drop":
                dropped = reading.either(dropped, reading.rows_of(absent))
        if len(masks) == len(read):
            # Filling would make up the whole of a row that has no value at all.
            empty = reduce(np.logical_and, (mask if mask.ndim == 1 else mask.all(axis=1) for mask in masks))
            dropped = reading.either(dropped, np.asarray(empty))
        if self.text:
            dropped = reading.either(dropped, cast("csr_array", read[0].values).count_nonzero(axis=1) == 0)
        weights = None
        if weight_column is not None:
            markers = self.na_values.of(self.weight_column or "")
            weights, absent = read_weights(rows, weight_column, markers, self.missing)
            dropped = reading.either(dropped, absent)
        return read, weights, None if dropped is None else ~dropped

    def _assemble(self, read: list[reading.Numbers], values: np.ndarray) -> None:
        n_rows, width = values.shape
        step = max(4096, _TILE_VALUES // width)
        tiles = [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
        if len(read) == 1:
            for rows in tiles:
                values[rows] = self.used[0].scale(read[0], rows).reshape(-1, width)
            return
        tile = np.empty((width, min(step, n_rows) + 8))  # A power of two would thrash the cache.
        centers, divisors = np.concatenate([feature.terms for feature in self.used], axis=1)
        places = np.split(tile, np.cumsum([feature.width for feature in self.used[:-1]]))
        for rows in tiles:
            for feature, numbers, place in zip(self.used, read, places, strict=True):
                place[:, : rows.stop - rows.start] = feature.filled(numbers, rows).T
            scale_into_rows(tile, centers, divisors, values[rows])

    def _assemble_sparse(self, read: list[reading.Numbers], n_rows: int) -> "csr_array":
        from scipy.sparse import csr_array, hstack

        blocks = []
        for feature, numbers in zip(self.used, read, strict=True):
            if feature.stored:
                blocks.append(block := csr_array(numbers.values))
                block.data = block.data / feature.divisors[0]  # its dimensions share a scale
            else:
                scaled = feature.scale(numbers, slice(None)).reshape(n_rows, feature.width)
                blocks.append(csr_array(scaled.astype(self.dtype)))
        return as_csr(hstack(blocks, format="csr") if len(blocks) > 1 else blocks[0], self.dtype)

    def to_record(self) -> Record:
        """What each dimension has is stored as one array for all features."""
        arrays = {
            name: np.concatenate([getattr(each, name) for each in self.used]) for name in _PER_DIMENSION
        }
        used = [
            {"kind": feature.kind, "width": feature.width}
            | {each.name: getattr(feature, each.name) for each in fields(feature) if each.name not in arrays}
            for feature in self.used
        ]
        rest = {name: getattr(self, name) for name in ("left_out", "scale", "missing", "weight_column")}
        return arrays | rest | {"used": used, "na_values": asdict(self.na_values), "dtype": self.dtype.name}

    @classmethod
    def from_record(cls, record: Record) -> "Features":
        used, start = [], 0
        for stored in record["used"]:
            own: Record = {
                name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()
            }
            kind, stop = _KINDS[own.pop("kind")], start + own.pop("width")
            own |= {name: tuple(record[name][start:stop].tolist()) for name in _PER_DIMENSION}
            used.append(feature := kind(**own))
            require(len(feature.names) == stop - start and feature.importance > 0)
            start = stop
        require(
            all(record[name].shape == (start,) and np.isfinite(record[name]).all() for name in _PER_DIMENSION)
        )
        require((record["spread"] > 0).all() and record["dtype"] in ("float32", "float64"))
        rest = {name: record[name] for name in ("left_out", "scale", "missing", "weight_column")}
        markers = Markers(tuple(record["na_values"]["common"]), record["na_values"]["by_column"])
        return cls(tuple(used), **rest, na_values=markers, dtype=np.dtype(record["dtype"]))


def read_weights(
    rows: pa.Table, column: str, markers: Sequence[str], missing: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """The weights, with 0 for a missing one, and which are missing."""
    check_type(column, "number", rows[column].type)
    numbers = reading.read_numbers(rows[column], markers)
    present = numbers.values if numbers.absent is None else np.where(numbers.absent, 0, numbers.values)
    weights = present.astype(np.float64)
    wrong = reading.either(numbers.words if missing == "drop" else numbers.absent, weights < 0)
    if (wrong := reading.either(wrong, np.isinf(weights))) is not None:
        raise BadCell("weight", column, first_cell(rows[column], wrong))
    return weights, numbers.absent
