"""What one column holds, gathered batch by batch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import from_numpy, is_text, is_vector, leading_bytes, plain_array, value_type
from daskcluster.tables.cells import reading
from daskcluster.tables.cells.problems import Cell, first_cell
from daskcluster.tables.features.statistics import Histogram, Moments

MAX_CATEGORIES = 500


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
    # The types that the text of all batches could be stored as with nothing lost: int64, double or string.
    storable: frozenset[str] = frozenset()
    # One per dimension.
    moments: list[Moments] = field(default_factory=list)
    histograms: list[Histogram | None] = field(default_factory=list)
    # The weight of each spelling; None once there are too many.
    categories: Counter[str] | None = field(default_factory=Counter)

    def extend(self, other: "ColumnProfile", offset: int) -> None:
        """Take in the profile of the rows that follow this one's `offset` rows."""
        for problem, cell in other.problems.items():
            self.problems.setdefault(problem, Cell(cell.row + offset, cell.value))
        if not self.moments:
            self.moments, self.histograms = other.moments, other.histograms
        elif len(self.moments) == len(other.moments):
            self.moments = [a + b for a, b in zip(self.moments, other.moments, strict=True)]
            pairs = zip(self.histograms, other.histograms, strict=True)
            self.histograms = [a + b if a and b else a or b for a, b in pairs]
        elif other.moments:
            start = other.problems["first vector"]
            self.problems.setdefault("length", Cell(start.row + offset, start.value))
        for name in ("numbers", "words", "missing", "no_category", "pairs", "steps", "lowest", "highest"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.whole &= other.whole
        self.codes |= other.codes
        self.units |= other.units
        self.storable |= other.storable
        if self.categories is not None and other.categories is not None:
            self.categories.update(other.categories)
        if other.categories is None or len(self.categories or ()) > MAX_CATEGORIES:
            self.categories = None


def profile_numbers(
    column: pa.ChunkedArray, weights: np.ndarray | None, markers: Sequence[str], bins: int
) -> tuple[ColumnProfile, np.ndarray | None]:
    """The profile of a column read as numbers or vectors, and its rows that have a missing value."""
    profile = ColumnProfile()
    if is_vector(column.type):
        lengths = reading.vector_lengths(column)
        width = int(lengths[(lengths > 0).argmax()])
        if (wrong := (lengths != width) & (lengths != 0)).any():
            profile.problems["length"] = first_cell(column, wrong)
            return profile, None
        if width:
            profile.problems["first vector"] = first_cell(column, lengths > 0)
        numbers = reading.read_vectors(column, width or 1, markers)
        profile.numbers = int(np.count_nonzero(lengths))
    else:
        numbers = reading.read_numbers(column, markers)
        profile.numbers = len(column) - _count(numbers.absent)
    gaps = None if numbers.absent is None else reading.rows_of(numbers.absent)
    if numbers.words is not None and gaps is not None:
        gaps = reading.either(None, gaps & ~numbers.words)
    infinite = reading.infinite(numbers)
    for problem, mask in (("word", numbers.words), ("missing", gaps), ("infinite", infinite)):
        if mask is not None:
            profile.problems[problem] = first_cell(column, mask)
    profile.words, profile.missing = _count(numbers.words), _count(gaps)
    if profile.numbers:
        profile.units = numbers.units
        _measure(profile, numbers.values, reading.either(numbers.absent, infinite), weights, bins)
    if is_text(value_type(column.type)) and (profile.numbers or profile.words):
        _note_spelling(profile, plain_array(column), numbers)
    return profile, gaps


def _count(mask: np.ndarray | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))


def _measure(
    profile: ColumnProfile,
    values: np.ndarray,
    absent: np.ndarray | None,
    weights: np.ndarray | None,
    bins: int,
) -> None:
    if values.ndim == 1:
        _describe(profile, values if absent is None else values[~absent])
    if weights is not None and not weights.all():
        weightless = (weights == 0).reshape(-1, *[1] * (values.ndim - 1))
        absent = reading.either(absent, np.broadcast_to(weightless, values.shape))
    dimensions = np.ascontiguousarray(values.reshape(len(values), -1).T)
    for index, dimension in enumerate(dimensions):
        own = weights
        if absent is not None:
            present = ~absent.reshape(len(values), -1)[:, index]
            dimension, own = dimension[present], None if weights is None else weights[present]
        profile.moments.append(Moments.of(dimension, own) if len(dimension) else Moments())
        profile.histograms.append(Histogram.of(dimension, own, bins) if bins and len(dimension) else None)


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


def _note_spelling(profile: ColumnProfile, text: pa.Array, numbers: reading.Numbers) -> None:
    """Whether the text would lose something as a number: leading zeros, a phone's plus, or digits."""
    profile.storable = frozenset({"string"})
    if profile.words > profile.numbers:
        return
    # Patterns are slow, so they see only the cells that start as such a number does.
    first, second = leading_bytes(text, 0), leading_bytes(text, 1)
    suspect = (first == ord("+")) | ((first == ord("0")) & (second != ord(".")))
    integers = numbers.values.dtype.kind == "i"
    if not integers:
        suspect |= np.abs(numbers.values) >= 2**53
    suspects = text.filter(from_numpy(suspect))
    fragile = r"^(\+|0\d)" if integers else r"^(\+|0\d|-?\d{16,}$)"
    profile.codes = bool(pc.any(pc.match_substring_regex(suspects, r"^0\d{2,}$")).as_py())
    if not (
        profile.words or profile.units - {""} or pc.any(pc.match_substring_regex(suspects, fragile)).as_py()
    ):
        profile.storable = frozenset({"int64" if integers else "double"})


def profile_categories(
    profile: ColumnProfile, column: pa.ChunkedArray, weights: np.ndarray | None, markers: Sequence[str]
) -> np.ndarray | None:
    """Add the weight of each spelling to the profile; return the rows that have none."""
    spellings, positions = reading.read_categories(column, markers)
    totals = np.bincount(positions + 1, weights, len(spellings) + 1)[1:]
    profile.categories = Counter()
    for spelling, total in zip(spellings, totals.tolist(), strict=True):
        if total:
            profile.categories[spelling] += total
    if len(profile.categories) > MAX_CATEGORIES:
        profile.categories = None
    gaps = reading.either(None, positions < 0)
    if gaps is not None:
        profile.no_category = _count(gaps)
        profile.problems["no category"] = first_cell(column, gaps)
    return gaps
