"""How columns become the numbers that are clustered. Stored with a model, so new rows are treated alike."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.storage.model_file import Record, require
from daskcluster.tables.arrow import is_number, is_text, is_vector, value_type
from daskcluster.tables.cells import reading
from daskcluster.tables.cells.problems import BadCell, first_cell
from daskcluster.tables.features.statistics import offsets
from daskcluster.tables.names import find_columns, match_columns

# Columns are turned into rows a tile at a time, which stays in the processor's cache.
_TILE_VALUES = 2**16


class FeatureRows(NamedTuple):
    """The features of the rows that `kept` marks, or of all rows if it is None."""

    values: np.ndarray
    weights: np.ndarray | None
    kept: np.ndarray | None


@dataclass(frozen=True)
class Feature:
    """One input column. Each of its dimensions is (value - origin - center) / spread."""

    column: str
    kind: str  # number, vector or category
    center: tuple[float, ...]
    spread: tuple[float, ...]
    mean: tuple[float, ...]  # counted from the origin; also what fills a missing value
    # Not 0 only for integers too wide for a float, which are counted from one of their own.
    origin: int = 0
    categories: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.center)

    @property
    def names(self) -> list[str]:
        if self.kind == "category":
            return [f"{self.column}={category}" for category in self.categories]
        return [f"{self.column}[{i}]" for i in range(self.width)] if self.kind == "vector" else [self.column]

    def unknown(self, spellings: Iterable[str]) -> list[str]:
        known = set(map(reading.category_key, self.categories))
        return sorted(text for text in spellings if reading.category_key(text) not in known)

    def read(self, column: pa.ChunkedArray, markers: Sequence[str]) -> reading.Numbers:
        """The column's unscaled numbers: one per row, or a row of them if there are several dimensions."""
        check_type(self.column, self.kind, column.type)
        if self.kind == "category":
            spellings, positions = reading.read_categories(column, markers)
            known = {reading.category_key(category): i for i, category in enumerate(self.categories)}
            # A category that the fit never saw is none of the known ones.
            codes = np.array([known.get(reading.category_key(text), -1) for text in spellings], np.intp)
            ones = codes[positions, None] == np.arange(self.width)
            absent = np.broadcast_to(positions[:, None] < 0, ones.shape)
            return reading.Numbers(ones.view(np.uint8), reading.either(None, absent))
        if self.kind == "vector":
            if pa.types.is_null(column.type):
                column = column.cast(pa.list_(pa.float32()))
            lengths = reading.vector_lengths(column)
            if (wrong := (lengths != self.width) & (lengths != 0)).any():
                raise BadCell("length", self.column, first_cell(column, wrong))
            numbers = reading.read_vectors(column, self.width, markers)
        else:
            numbers = reading.read_numbers(column, markers)
        if numbers.words is not None:
            raise BadCell("word", self.column, first_cell(column, numbers.words))
        if (infinite := reading.infinite(numbers)) is not None:
            raise BadCell("infinite", self.column, first_cell(column, infinite))
        return numbers

    def scale(self, numbers: reading.Numbers, rows: slice) -> np.ndarray:
        values = numbers.values[rows]
        center, spread, mean = self._arrays
        if self._may_overflow:
            values, center, spread, mean = values / 2, center / 2, spread / 2, mean / 2
        if numbers.absent is None and not self.origin:
            if self._unscaled:
                return values
            scaled = np.subtract(values, center, dtype=np.float64)
        else:
            with np.errstate(invalid="ignore"):  # Nulls hide arbitrary bits.
                scaled = offsets(values, self.origin)
            if numbers.absent is not None:
                np.copyto(scaled, mean, where=numbers.absent[rows])
            scaled -= center
        scaled /= spread
        return scaled

    @cached_property
    def _arrays(self) -> np.ndarray:
        return np.array([self.center, self.spread, self.mean])

    @cached_property
    def _may_overflow(self) -> bool:
        """Whether a finite value can be farther from the center than the largest float."""
        return max(map(abs, self.center)) > 1e290

    @cached_property
    def _unscaled(self) -> bool:
        return not any(self.center) and set(self.spread) == {1}


def check_type(column: str, kind: str, arrow_type: pa.DataType) -> None:
    own = value_type(arrow_type)
    scalar = is_text(own) or is_number(own) or pa.types.is_boolean(own)
    if not (pa.types.is_null(own) or (is_vector(own) if kind == "vector" else scalar)):
        raise InputError(
            f"Column {column!r} holds {own}, but a {kind} is needed in each row. "
            "Convert the column, or choose others with --columns."
        )


@dataclass(frozen=True)
class Features:
    used: tuple[Feature, ...]
    left_out: dict[str, str]
    scale: str
    missing: str
    na_values: tuple[str, ...]
    weight_column: str | None
    dtype: np.dtype

    @property
    def columns(self) -> list[str]:
        return [feature.column for feature in self.used]

    @property
    def names(self) -> list[str]:
        return [name for feature in self.used for name in feature.names]

    @property
    def n_features(self) -> int:
        return sum(feature.width for feature in self.used)

    @property
    def row_bytes(self) -> int:
        return self.n_features * self.dtype.itemsize

    def to_input_units(self, centers: np.ndarray) -> np.ndarray:
        return centers * self._joined("spread") + self._joined("center") + self._origins

    def _joined(self, field: str) -> np.ndarray:
        return np.concatenate([getattr(feature, field) for feature in self.used], dtype=np.float64)

    @property
    def _origins(self) -> np.ndarray:
        return np.concatenate([np.full(feature.width, float(feature.origin)) for feature in self.used])

    def find(self, names: Sequence[str]) -> tuple[list[str], str | None]:
        """Among `names`: the column of each feature, and of the weights, which new rows need not have."""
        weights = match_columns([self.weight_column], names) if self.weight_column else {}
        return find_columns(self.columns, names, "The model"), next(iter(weights.values()), None)

    def transform(self, rows: pa.Table) -> FeatureRows:
        """Raw rows as features. Columns are found by name, and the others are ignored."""
        columns, weight_column = self.find(rows.column_names)
        read, dropped = [], None
        for feature, name in zip(self.used, columns, strict=True):
            numbers = feature.read(rows[name], self.na_values)
            if numbers.absent is not None and self.missing == "error":
                raise BadCell("missing", name, first_cell(rows[name], numbers.absent))
            if numbers.absent is not None and self.missing == "drop":
                dropped = reading.either(dropped, reading.rows_of(numbers.absent))
            read.append(numbers)
        weights = None
        if weight_column is not None:
            weights, absent = read_weights(rows, weight_column, self.na_values, self.missing)
            dropped = reading.either(dropped, absent)
        values = self._assemble(read, rows.num_rows)
        if dropped is None:
            return FeatureRows(values, weights, None)
        return FeatureRows(values[~dropped], None if weights is None else weights[~dropped], ~dropped)

    def _assemble(self, read: list[reading.Numbers], n_rows: int) -> np.ndarray:
        width = self.n_features
        values = np.empty((n_rows, width), self.dtype)
        step = max(4096, _TILE_VALUES // width)
        tile = np.empty((width, min(step, n_rows) + 8), self.dtype)  # A power of two would thrash the cache.
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            if len(read) == 1:
                values[rows] = self.used[0].scale(read[0], rows).reshape(-1, width)
                continue
            first, count = 0, rows.stop - start
            for feature, numbers in zip(self.used, read, strict=True):
                tile[first : first + feature.width, :count] = feature.scale(numbers, rows).T
                first += feature.width
            values[rows] = tile[:, :count].T
        return values

    def to_record(self) -> Record:
        return asdict(self) | {"dtype": self.dtype.name}

    @classmethod
    def from_record(cls, record: Record) -> Features:
        used = tuple(Feature(**_with_tuples(feature)) for feature in record["used"])
        require(all(np.isfinite(each._arrays).all() and len(each.names) == each.width for each in used))
        return cls(**{**_with_tuples(record), "used": used, "dtype": np.dtype(record["dtype"])})


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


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
