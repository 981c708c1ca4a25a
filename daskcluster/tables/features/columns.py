"""What one column holds, gathered batch by batch."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import (
    from_numpy,
    is_sparse_vector,
    is_text,
    is_vector,
    plain_array,
    to_numpy,
    value_type,
)
from daskcluster.tables.cells import reading
from daskcluster.tables.cells.lookalikes import LOOKALIKES
from daskcluster.tables.cells.problems import Cell, first_cell
from daskcluster.tables.documents.cells import as_counts
from daskcluster.tables.documents.tally import TermTally
from daskcluster.tables.features.statistics import Distribution

MAX_CATEGORIES = 100_000
# Up to this many dimensions of sparse vectors, or of categories, are clustered as dense rows.
MOST_DENSE = 500

# Sums up one dimension's values, given their weights.
Summarize = Callable[[np.ndarray, np.ndarray | None], Distribution]


@dataclass(frozen=True)
class Extreme:
    """A column's lowest value (or its highest, negated), where a marker such as -999 would show."""

    value: float
    count: int = 0
    runner_up: float = np.inf

    def __add__(self, other: "Extreme") -> "Extreme":
        low, high = sorted((self, other), key=lambda side: side.value)
        if low.value == high.value:
            return Extreme(low.value, low.count + high.count, min(low.runner_up, high.runner_up))
        return Extreme(low.value, low.count, min(low.runner_up, high.value))


@dataclass
class ColumnProfile:
    numbers: int = 0  # rows that hold a number or a vector
    words: int = 0
    missing: int = 0  # rows with a missing value
    no_category: int = 0  # the same, if the column is read as categories
    # The first cell with each problem that `BadCell` knows.
    problems: dict[str, Cell] = field(default_factory=dict)
    lowest: Extreme = Extreme(np.inf)
    highest: Extreme = Extreme(np.inf)
    whole: bool = True
    codes: bool = False  # whether some are written as 00123
    # Pairs of neighbouring rows, and those of them in which the value rises by one.
    pairs: int = 0
    steps: int = 0
    units: frozenset[str] = frozenset()
    precision: float = 0  # the relative rounding error of the values' type; 0 for integers
    width: int = 0  # of its vectors
    stored: int = 0  # the numbers that its sparse vectors list
    # Not measured for sparse vectors wider than `MOST_DENSE`, unless that is asked for.
    dimensions: list[Distribution] = field(default_factory=list)
    categorized: int = 0  # rows that `categories` and `no_category` cover
    # The weight of each spelling; None once there are too many.
    categories: Counter[str] | None = field(default_factory=Counter)
    lookalikes: frozenset[str] = frozenset()  # the spellings of `LOOKALIKES` that were taken for missing
    terms: TermTally | None = None  # if the column is read as documents

    @property
    def is_text(self) -> bool:
        """A few words among numbers are mistakes, and do not make a column text."""
        return self.words > self.numbers

    def extend(self, other: "ColumnProfile", offset: int) -> None:
        """Take in the profile of the rows that follow this one's `offset` rows."""
        for problem, cell in other.problems.items():
            self.problems.setdefault(problem, Cell(cell.row + offset, cell.value))
        if not self.dimensions:
            self.dimensions = other.dimensions
        elif len(self.dimensions) == len(other.dimensions):
            self.dimensions = [a + b for a, b in zip(self.dimensions, other.dimensions, strict=True)]
        self.width = self.width or other.width
        if other.width not in (0, self.width):
            start = other.problems["first vector"]
            self.problems.setdefault("length", Cell(start.row + offset, start.value))
        for name in ("numbers", "words", "missing", "no_category", "categorized", "pairs", "steps", "stored"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.lowest, self.highest = self.lowest + other.lowest, self.highest + other.highest
        self.precision = max(self.precision, other.precision)
        self.whole &= other.whole
        self.codes |= other.codes
        self.units |= other.units
        self.lookalikes |= other.lookalikes
        self.terms = self.terms + other.terms if self.terms and other.terms else self.terms or other.terms
        if self.categories is not None and other.categories is not None:
            self.categories.update(other.categories)
        if other.categories is None or len(self.categories or ()) > MAX_CATEGORIES:
            self.categories = None


def profile_numbers(
    column: pa.ChunkedArray,
    weights: np.ndarray | None,
    markers: Sequence[str],
    summarize: Summarize,
    as_dense: bool,
) -> ColumnProfile:
    """The profile of a column read as numbers or vectors. Wide sparse ones are measured only `as_dense`."""
    profile = ColumnProfile()
    if is_vector(column.type):
        lengths = reading.vector_lengths(column)
        width = int(lengths[(lengths > 0).argmax()])
        if (wrong := (lengths != width) & (lengths != 0)).any():
            profile.problems["length"] = first_cell(column, wrong)
            return profile
        if width:
            profile.problems["first vector"] = first_cell(column, lengths > 0)
        profile.width, profile.numbers = width, int(np.count_nonzero(lengths))
        if is_sparse_vector(column.type) and width > MOST_DENSE and not as_dense:
            return _with_sparse(profile, column, markers)
        numbers = reading.read_vectors(column, width or 1, markers)
    else:
        numbers = reading.read_numbers(column, markers)
        profile.numbers = len(column) - reading.count_true(numbers.absent)
    gaps = None if numbers.absent is None else reading.rows_of(numbers.absent)
    if numbers.words is not None and gaps is not None:
        gaps = reading.either(None, gaps & ~numbers.words)
    infinite = reading.infinite(numbers)
    for problem, mask in (("word", numbers.words), ("missing", gaps), ("infinite", infinite)):
        if mask is not None:
            profile.problems[problem] = first_cell(column, mask)
    profile.words, profile.missing = reading.count_true(numbers.words), reading.count_true(gaps)
    if profile.numbers:
        profile.units = numbers.units
        values, absent = numbers.values, reading.either(numbers.absent, infinite)
        profile.precision = float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0
        if values.ndim == 1:
            _describe(profile, values if absent is None else values[~absent])
        profile.dimensions = measure(values, absent, weights, summarize)
    if is_text(value_type(column.type)) and profile.numbers and not profile.is_text:
        profile.codes = _has_leading_zeros(plain_array(column))
    return profile


def _with_sparse(profile: ColumnProfile, column: pa.ChunkedArray, markers: Sequence[str]) -> ColumnProfile:
    numbers, unsound = reading.read_sparse(column, profile.width, markers)
    for problem, mask in (("missing", numbers.absent), ("entry", reading.either(None, unsound))):
        if mask is not None:
            profile.problems[problem] = first_cell(column, mask)
    profile.missing, profile.stored = reading.count_true(numbers.absent), numbers.values.size
    return profile


def measure(
    values: np.ndarray, absent: np.ndarray | None, weights: np.ndarray | None, summarize: Summarize
) -> list[Distribution]:
    """Each dimension's distribution, over the rows that have a value and a positive weight."""
    distributions = []
    if weights is not None and not weights.all():
        weightless = (weights == 0).reshape(-1, *[1] * (values.ndim - 1))
        absent = reading.either(absent, np.broadcast_to(weightless, values.shape))
    dimensions = np.ascontiguousarray(values.reshape(len(values), -1).T)
    for index, dimension in enumerate(dimensions):
        own = weights
        if absent is not None:
            present = ~absent.reshape(len(values), -1)[:, index]
            dimension, own = dimension[present], None if weights is None else weights[present]
        distributions.append(summarize(dimension, own))
    return distributions


def _describe(profile: ColumnProfile, values: np.ndarray) -> None:
    """The signs of an identifier, or of a marker for missing values."""
    if not len(values):
        return
    # A look at the start spares ordinary measurements the full check.
    profile.whole = values.dtype.kind != "f" or all((v == np.floor(v)).all() for v in (values[:16], values))
    if profile.whole:
        profile.pairs = len(values) - 1
        with np.errstate(over="ignore"):  # A step that overflows is not 1 either.
            profile.steps = int(np.count_nonzero(np.diff(values) == 1))
    profile.lowest = _extreme(values, values.min().item(), 1)
    profile.highest = _extreme(values, values.max().item(), -1)


def _extreme(values: np.ndarray, value: float, sign: int) -> Extreme:
    nines = set(str(abs(int(value)))) == {"9"} and abs(value) >= 99
    if value != int(value) or not (nines or (sign == 1 and value <= -9)):
        return Extreme(sign * value)
    others = values[values != value]
    runner_up = sign * (others.min() if sign == 1 else others.max()).item() if len(others) else np.inf
    return Extreme(sign * value, len(values) - len(others), runner_up)


def _has_leading_zeros(text: pa.Array) -> bool:
    return bool(pc.match_substring_regex(text, r"^0\d{2,}$").true_count)


def profile_documents(
    counted: pa.Array, written: pa.ChunkedArray, weights: np.ndarray | None, only: pa.Array | None
) -> ColumnProfile:
    """A document counts once, whatever its weight, unless that is 0. See `TermTally.of` for `only`."""
    profile = ColumnProfile(missing=counted.null_count)
    if profile.missing:
        profile.problems["missing"] = first_cell(written, to_numpy(counted.is_null()))
    if weights is not None and not weights.all():
        counted = counted.filter(from_numpy(weights > 0))
    profile.terms = TermTally.of(as_counts(counted), only)
    return profile


def profile_categories(
    profile: ColumnProfile,
    column: pa.ChunkedArray,
    weights: np.ndarray | None,
    markers: Sequence[str],
    values: Collection[str],
) -> None:
    """Add the weight of each spelling to the profile. See `read_categories` for the `values`."""
    spellings, positions = reading.read_categories(column, markers, values)
    doubtful = LOOKALIKES.difference(values, map(reading.category_key, markers))
    profile.lookalikes = frozenset(each for each in spellings if each.lower() in doubtful)
    totals = np.bincount(positions + 1, weights, len(spellings) + 1)[1:]
    profile.categories, profile.categorized = Counter(), len(column)
    for spelling, total in zip(spellings, totals.tolist(), strict=True):
        if total:
            profile.categories[spelling] += total
    if len(profile.categories) > MAX_CATEGORIES:
        profile.categories = None
    gaps = reading.either(None, positions < 0)
    if gaps is not None:
        profile.no_category = reading.count_true(gaps)
        profile.problems["no category"] = first_cell(column, gaps)
