"""The kinds of feature: how each turns its column into numbers, and scales them."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.arrow import is_number, is_text, is_vector, value_type
from daskcluster.tables.cells import reading
from daskcluster.tables.cells.lookalikes import LOOKALIKES
from daskcluster.tables.cells.problems import BadCell, first_cell
from daskcluster.tables.features import globe
from daskcluster.tables.features.markers import Markers
from daskcluster.tables.features.statistics import offsets
from daskcluster.wording import listing, mention

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# How a feature's center and spread were found. Of a `Scale`, "auto" stands for a choice among these.
Scaling = Literal["standard", "robust", "none", "compressed", "two-valued", "mismatch"]

FLAG_WORDS: Mapping[str, int] = {
    **dict.fromkeys(("1", "true", "yes", "t", "y"), 1),
    **dict.fromkeys(("0", "false", "no", "f", "n"), 0),
}
_NUMERAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d{1,2})?")


@dataclass(frozen=True)
class Feature(ABC):
    """Each dimension of a feature is (value - origin - center) / spread * importance."""

    kind: ClassVar[str]  # in the model file
    # Whether cells are read as words. If so, "unknown" and "?" are values, not gaps.
    reads_words: ClassVar[bool] = False

    column: str
    center: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()
    mean: tuple[float, ...] = ()  # counted from the origin; also what fills a missing value
    scaling: Scaling = "none"
    importance: float = 1.0
    # Not 0 only for integers too wide for a float, which are counted from one of their own.
    origin: int = 0
    # Not 0 only if it is read as sparse rows, whose center is 0: about how many non-zeros each has.
    stored: int = 0

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def width(self) -> int:
        return len(self.center)

    @property
    def names(self) -> list[str]:
        """One for each dimension."""
        return [self.column]

    @cached_property
    def divisors(self) -> np.ndarray:
        return np.array(self.spread) / self.importance

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, column=names[self.column])

    def unscaled(self, width: int, stored: float) -> Self:
        """As sparse rows that are used as they are, with this many non-zeros on average."""
        zeros, ones = (0.0,) * width, (1.0,) * width
        return replace(self, center=zeros, spread=ones, mean=zeros, stored=max(1, math.ceil(stored)))

    @property
    def lookalikes(self) -> frozenset[str]:
        """Its values that would otherwise stand for a missing one, such as NA, in lower case."""
        return frozenset()

    def read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers:
        """The unscaled numbers: one per row, or a row of them if there are several dimensions."""
        for column in self.columns:
            check_type(column, self.kind, cells[column].type)
        return self._read(cells, markers)

    @abstractmethod
    def _read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers: ...

    def scale(self, numbers: reading.Numbers, rows: slice) -> np.ndarray:
        values, (center, divisor) = self.filled(numbers, rows), self.terms
        if self.is_unscaled:
            return values
        scaled = np.subtract(values, center, dtype=np.float64)
        scaled /= divisor
        return scaled

    def filled(self, numbers: reading.Numbers, rows: slice) -> np.ndarray:
        """The values to which `terms` apply, with the mean for each that is missing."""
        values = self._values(numbers, rows)
        if numbers.absent is not None or self.origin:
            with np.errstate(invalid="ignore"):  # Nulls hide arbitrary bits.
                values = offsets(values, self.origin)
            if numbers.absent is not None:
                np.copyto(values, self._arrays[2], where=numbers.absent[rows])
        return values / 2 if self._may_overflow else values

    @cached_property
    def terms(self) -> np.ndarray:
        """For each dimension, what is subtracted from a value, and then what it is divided by."""
        return self._arrays[:2] / (2 if self._may_overflow else 1)

    def _values(self, numbers: reading.Numbers, rows: slice) -> np.ndarray:
        return numbers.values[rows]

    @property
    def linear(self) -> bool:
        """If not, `encode` turns the input's units into the values that are scaled, and `decode` back."""
        return True

    def encode(self, values: np.ndarray) -> np.ndarray:
        return values

    def decode(self, values: np.ndarray) -> np.ndarray:
        return values

    @cached_property
    def _arrays(self) -> np.ndarray:
        return np.array([self.center, self.divisors, self.mean])

    @cached_property
    def _may_overflow(self) -> bool:
        """Whether a finite value can be farther from the center than the largest float."""
        return max(map(abs, self.center)) > 1e290

    @cached_property
    def is_unscaled(self) -> bool:
        return not any(self.center) and set(self.divisors) == {1}


@dataclass(frozen=True)
class Number(Feature):
    """With a `knee`, the value is first compressed to asinh(value / knee), which center and mean refer to."""

    kind = "number"

    knee: float = 0.0
    unit: str = ""  # as in the cells "12 kg" and "$12"

    def _read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers:
        column = cells[self.column]
        numbers = _sound(self.column, column, self._parse(column, markers.of(self.column)))
        self.check_units(numbers.units)
        return numbers

    def _parse(self, column: pa.ChunkedArray, markers: Sequence[str]) -> reading.Numbers:
        return reading.read_numbers(column, markers)

    def check_units(self, units: Iterable[str]) -> None:
        """Bare numbers are taken to be in the model's unit."""
        for unit in sorted(units):
            if self.unit and unit and unit_key(unit) != unit_key(self.unit):
                raise InputError(
                    f"Column {self.column!r} is in {unit!r}, but the model was fitted on {self.unit!r}. "
                    f"Convert it to {self.unit!r}, or fit afresh."
                )

    def _values(self, numbers: reading.Numbers, rows: slice) -> np.ndarray:
        return self.encode(numbers.values[rows])

    @property
    def linear(self) -> bool:
        return not self.knee

    def encode(self, values: np.ndarray) -> np.ndarray:
        return compress(values, self.knee) if self.knee else values

    def decode(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.nan_to_num(np.sinh(values) * self.knee, nan=np.nan) if self.knee else values


@dataclass(frozen=True)
class Flag(Number):
    """A number that is 0 or 1, which may also be written as no and yes, or false and true."""

    kind = "flag"

    def _parse(self, column: pa.ChunkedArray, markers: Sequence[str]) -> reading.Numbers:
        numbers = reading.read_numbers(column, markers)
        if numbers.words is None or numbers.absent is None:
            return numbers
        truths, _ = _look_up(column, markers, FLAG_WORDS, numeric=False)
        known = numbers.words & (truths >= 0)
        absent, words = (reading.either(None, mask & ~known) for mask in (numbers.absent, numbers.words))
        return reading.Numbers(np.where(known, truths, numbers.values), absent, words)


@dataclass(frozen=True)
class Ordinal(Feature):
    """Ordered words, as their ranks from 1."""

    kind = "ordinal"
    reads_words = True

    levels: tuple[str, ...] = ()

    @property
    def ranks(self) -> dict[str, int]:
        return {word_key(level, numeric=True): rank for rank, level in enumerate(self.levels, 1)}

    @property
    def lookalikes(self) -> frozenset[str]:
        return LOOKALIKES.intersection(self.ranks)

    def _read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers:
        column = cells[self.column]
        ranks, absent = _look_up(column, markers.of(self.column), self.ranks, numeric=True)
        if (unknown := (ranks < 0) & ~absent).any():
            self.check_words([first_cell(column, unknown).value])
        return reading.Numbers(ranks, reading.either(None, absent))

    def check_words(self, spellings: Iterable[str]) -> None:
        ranks = self.ranks
        if unknown := sorted(text for text in spellings if word_key(text, numeric=True) not in ranks):
            raise InputError(
                f"Column {self.column!r} holds {listing(unknown, 5)}, for which the order "
                f"{'<'.join(self.levels)!r} has no place. Fit with every word in {mention('ordinal')}, or "
                f"with {mention('na_values', f'{self.column}={unknown[0]}')} if that means missing."
            )


@dataclass(frozen=True)
class Category(Feature):
    """One dimension per value, which is 1 for the rows that have it and 0 for the others."""

    kind = "category"
    reads_words = True

    categories: tuple[str, ...] = ()
    numeric: bool = False  # whether the values are numbers, so that 3 and 3.0 are one

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={category}" for category in self.categories]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {word_key(category, self.numeric): i for i, category in enumerate(self.categories)}

    @property
    def lookalikes(self) -> frozenset[str]:
        return LOOKALIKES.intersection(self.positions)

    def unknown(self, spellings: Iterable[str]) -> list[str]:
        known = self.positions
        return sorted(text for text in spellings if word_key(text, self.numeric) not in known)

    def _read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers:
        # A category that the fit never saw is none of the known ones.
        codes, absent = _look_up(cells[self.column], markers.of(self.column), self.positions, self.numeric)
        if self.stored:
            return reading.Numbers(self._sparse_rows(codes, absent), reading.either(None, absent))
        ones = codes[:, None] == np.arange(len(self.categories))
        gaps = np.broadcast_to(absent[:, None], ones.shape) if absent.any() else None
        return reading.Numbers(ones.view(np.uint8), gaps)

    def _sparse_rows(self, codes: np.ndarray, absent: np.ndarray) -> "csr_array":
        from scipy.sparse import csr_array

        known = np.flatnonzero(codes >= 0)
        ones = csr_array((np.ones(len(known)), (known, codes[known])), (len(codes), self.width))
        return ones + csr_array(absent[:, None]) @ csr_array([self.mean]) if absent.any() else ones


@dataclass(frozen=True)
class Vector(Feature):
    """A list of numbers in each row, such as an embedding."""

    kind = "vector"

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{i}]" for i in range(self.width)]

    def _read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers:
        column = cells[self.column]
        if pa.types.is_null(column.type):
            column = column.cast(pa.list_(pa.float32()))
        lengths = reading.vector_lengths(column)
        if (wrong := (lengths != self.width) & (lengths != 0)).any():
            raise BadCell("length", self.column, first_cell(column, wrong))
        if not self.stored:
            return _sound(
                self.column, column, reading.read_vectors(column, self.width, markers.of(self.column))
            )
        numbers, unsound = reading.read_sparse(column, self.width, markers.of(self.column))
        if unsound.any():
            raise BadCell("entry", self.column, first_cell(column, unsound))
        return numbers


@dataclass(frozen=True)
class Coordinates(Feature):
    """Latitude (`column`) and longitude, as a point in space in kilometres.

    The straight line between two such points rises with the distance over the ground, wherever they are.
    """

    kind = "coordinates"

    longitude: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, self.longitude)

    @property
    def names(self) -> list[str]:
        return [*self.columns, f"depth of {self.column}, {self.longitude}"]

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, column=names[self.column], longitude=names[self.longitude])

    def _read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers:
        degrees, absent = [], None
        for name, (low, high) in zip(self.columns, ((-90, 90), (-180, 360)), strict=True):
            numbers = _sound(name, cells[name], reading.read_numbers(cells[name], markers.of(name)))
            values = numbers.values if numbers.absent is None else np.where(numbers.absent, 0, numbers.values)
            degrees.append(values.astype(np.float64))
            if (outside := (degrees[-1] < low) | (degrees[-1] > high)).any():
                raise InputError(
                    f"Column {name!r} holds {first_cell(cells[name], outside).value}, but its degrees must "
                    f"lie between {low} and {high}. {mention('coordinates')} takes the latitude first; name "
                    f"a marker of missing values in {mention('na_values')}."
                )
            absent = reading.either(absent, numbers.absent)
        points = globe.to_points(degrees[0], degrees[1])
        return reading.Numbers(
            points, None if absent is None else np.broadcast_to(absent[:, None], points.shape)
        )

    @property
    def linear(self) -> bool:
        return False

    def encode(self, values: np.ndarray) -> np.ndarray:
        return globe.to_points(values[..., 0], values[..., 1], values[..., 2])

    def decode(self, values: np.ndarray) -> np.ndarray:
        return globe.to_degrees(values)


def compress(values: np.ndarray, knee: float) -> np.ndarray:
    """Nearly a straight line up to the knee, and a logarithm beyond it, on both sides of 0."""
    with np.errstate(over="ignore", invalid="ignore"):  # Nulls hide arbitrary bits.
        ratios = np.divide(values, knee, dtype=np.float64)
        return np.arcsinh(np.clip(ratios, -1e308, 1e308, out=ratios), out=ratios)


def word_key(text: str, numeric: bool) -> str:
    """What the spellings of one value have in common. Codes such as 007 are text, even if `numeric`."""
    key = reading.category_key(text)
    return format(Decimal(key).normalize(), "zf") if numeric and is_numeral(key) else key


def is_numeral(key: str) -> bool:
    return _NUMERAL.fullmatch(key) is not None


def unit_key(unit: str) -> str:
    return unit.casefold().replace("lbs", "lb")


def check_type(column: str, kind: str, arrow_type: pa.DataType) -> None:
    own = value_type(arrow_type)
    if kind == "text" and not (pa.types.is_null(own) or is_text(own)):
        raise InputError(f"Column {column!r} holds {own}, but {mention('text')} needs a column of text.")
    if not (pa.types.is_null(own) or (is_vector(own) if kind == "vector" else is_scalar(own))):
        needed = kind if kind in ("vector", "category") else "number"
        raise InputError(
            f"Column {column!r} holds {own}, but a {needed} is needed in each row. "
            f"Convert the column, or choose others with {mention('columns')}."
        )


def is_scalar(kind: pa.DataType) -> bool:
    return is_text(kind) or is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_duration(kind)


def _sound(name: str, column: pa.ChunkedArray, numbers: reading.Numbers) -> reading.Numbers:
    for problem, mask in (("word", numbers.words), ("infinite", reading.infinite(numbers))):
        if mask is not None:
            raise BadCell(problem, name, first_cell(column, mask))
    return numbers


def _look_up(
    column: pa.ChunkedArray, markers: Sequence[str], codes: Mapping[str, int], numeric: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, which is -1 for a word that has none, and whether the row is missing."""
    spellings, positions = reading.read_categories(column, markers, codes)
    found = np.array([*(codes.get(word_key(text, numeric), -1) for text in spellings), -1], np.intp)
    return found[positions], positions < 0
