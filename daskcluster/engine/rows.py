"""Rows, wherever they are, and what an algorithm can do with them: map-reduce, stream and gather."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import NamedTuple, NoReturn, Self, TypeVar, TypeVarTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from daskcluster.engine import METRICS
from daskcluster.engine.blocks import Block
from daskcluster.engine.blocks.base import row_width
from daskcluster.engine.gather import Drawn, Picked, draw, expected, pick
from daskcluster.engine.geometry import GEOMETRIES, Geometry
from daskcluster.engine.graphs import OnGraph
from daskcluster.engine.inputs.matrix import float_type
from daskcluster.engine.inputs.source import Source
from daskcluster.engine.inputs.sparse import require_sparse_width
from daskcluster.engine.placement import place
from daskcluster.engine.presample import ScannedSource
from daskcluster.engine.selections import Selected
from daskcluster.engine.survey import Survey, survey_block
from daskcluster.engine.threads import InProcess
from daskcluster.errors import InputError
from daskcluster.wording import counted

MOST_FEATURES = 100_000
_UNEVEN = 16  # a uniform sample misses rows that weigh more than this many average ones

T = TypeVar("T")
Args = TypeVarTuple("Args")


class _Extra(NamedTuple):
    function: Callable[..., object]
    args: tuple[object, ...]
    results: list[object]  # one, after the pass


class Rows:
    """A data set in blocks. A gathered sample is one too, so each algorithm is written once."""

    def __init__(
        self,
        placing: Callable[[bool], InProcess | OnGraph],
        shape: tuple[int, int],
        dtype: DTypeLike,
        geometry: Geometry,
        n_stored: int | None,
        source: Source | None = None,
    ) -> None:
        """`placing(may_keep)` gives the blocks. After a `Presample` that waits until a pass needs them."""
        self._placing = placing
        self._names = source.names if source else None
        self._presample = source.presample if isinstance(source, ScannedSource) else None
        self._placed = None if self._presample else placing(True)
        self.measured_later = isinstance(source, ScannedSource)
        self._survey: Survey | None = None
        self._extras: list[_Extra] = []  # for the next pass
        self.n_rows, self.n_features = shape
        self.is_sparse, self.width = n_stored is not None, row_width(*shape, n_stored)
        self.dtype = float_type(np.dtype(dtype))
        self.geometry = geometry
        self.metric = geometry.name

    @classmethod
    def of(cls, block: Block) -> "Rows":
        """Rows in this process, whatever the active scheduler."""
        return cls(
            lambda _: InProcess([block]),
            (len(block), block.n_features),
            block.values.dtype,
            block.geometry,
            block.n_stored,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._placed is not None:
            self._placed.close()
        self._placing = _closed

    @property
    def _blocks(self) -> InProcess | OnGraph:
        if self._placed is None:
            self._placed = self._placing(True)
        return self._placed

    @contextmanager
    def _last_pass(self) -> Iterator[None]:
        """Rows that no pass has needed yet are not kept for this one. Any further pass reads them again."""
        if self._placed is not None:
            yield
            return
        self._placed = blocks = self._placing(False)
        try:
            yield
        finally:
            self._placed = None
            blocks.close()

    def map_reduce(self, function: Callable[[Block, *Args], T], *args: *Args) -> T:
        """One pass: `function(block, *args)` on every block, added up by `reduction.merge`.

        The function must be importable and pure, and its sum must not depend on how rows fall into blocks.
        """
        if self._survey is not None and not self._extras:
            return self._blocks.map_reduce(function, args)
        calls = [(function, args), *((extra.function, extra.args) for extra in self._extras)]
        survey, results = self._blocks.map_reduce(_survey_and, (calls,))
        survey.check_fit(self._names)
        assert results is not None
        for extra, result in zip(self._extras, results[1:], strict=True):
            extra.results.append(result)
        self._survey, self._extras = survey, []
        return cast(T, results[0])

    def with_first_pass(self, function: Callable[[Block, *Args], T], *args: *Args) -> Callable[[], T]:
        """`map_reduce` as part of the next pass. Asking for the result makes that pass, if none has run."""
        self._extras.append(extra := _Extra(function, args, []))

        def result() -> T:
            if not extra.results:
                self.map_reduce(len)
            return cast(T, extra.results[0])

        return result

    def map_selections(self, function: Callable[..., T], tasks: Sequence[Selected]) -> list[T]:
        """`function(block, *task.args)` for each task, on a block of its rows. Few are held at once."""
        return self._blocks.map_selections(function, tasks)

    def stream(
        self, function: Callable[[Block, T, int], T], state: T, start: int = 0
    ) -> Iterator[tuple[T, int]]:
        """One pass in row order: `state = function(block, state, start)`, which skips rows before `start`.

        Yields each new state, with the number of rows that it covers. Each block is one run of rows.
        """
        self.survey  # noqa: B018 (values are checked before they are used)
        return self._blocks.stream(function, state, start)

    @property
    def survey(self) -> Survey:
        if self._survey is None:
            self.map_reduce(len)
        assert self._survey is not None
        return self._survey

    @cached_property
    def grid(self) -> np.ndarray:
        return self.survey.grid(self.n_rows, self.geometry)

    def map_on_guessed_grid(
        self, sample: Block, function: Callable[[Block, np.ndarray, *Args], T], *args: *Args
    ) -> T:
        """`map_reduce(function, grid, *args)` on a grid guessed from a sample, which needs no survey first.

        The guess is used even if the survey is known, so that the sums do not depend on a `Presample`.
        It is meant for the last pass of a fit, which is its only one after a `Presample`.
        """
        if self._survey is None or self._survey.largest[-1] == self._survey.smallest[-1] == 1:  # unweighted
            guess = survey_block(sample.reweighted(None)).widened()
            with self._last_pass():
                result = self.map_reduce(function, guess.grid(self.n_rows, self.geometry), *args)
            if (self.survey.largest <= guess.largest).all():
                return result
        return self.map_reduce(function, self.grid, *args)

    def first(self, size: int) -> Picked:
        """The first `size` rows with positive weight."""
        return self.map_reduce(_pick_first, size)

    def whole(self) -> Block:
        """All rows with positive weight, in order. An array in this process is not copied."""
        array = self._blocks.whole if isinstance(self._blocks, InProcess) else None
        if array is not None and self.survey.n_weighted == self.n_rows:
            return array
        return self.first(self.n_rows).block

    def gather(self, size: int, seed: int) -> Block:
        """The rows with positive weight if they fit `size`, else a sample weighted to stand for them all.

        Unless the weights are very uneven they come shuffled, so that any first part is a sample too.
        """
        chance = 1.0 if self.n_rows <= size else expected(size) / self.n_rows
        if (known := self._presample) and known.seed == seed and chance <= known.chance < 1:
            block = known.block(self.geometry)
            if not (block.is_weighted or survey_block(block).fault) and (
                drawn := draw(block, chance, size, seed).block
            ):
                return drawn
        sample = self.map_reduce(_draw_by_weight, size, seed, chance, 0.0)
        survey = self.survey
        uneven = survey.largest[-1] * self.n_rows > _UNEVEN * survey.weight
        if chance < 1 and (uneven or survey.n_weighted <= size):
            share = 1.0 if survey.n_weighted <= size else expected(size) / 2 / survey.n_weighted
            sample = self.map_reduce(_draw_by_weight, size, seed, share, expected(size) / 2 / survey.weight)
        return sample.block if len(sample.keys) else self.first(size).block


def open_rows(source: Source, metric: str = "euclidean") -> Rows:
    """Spread a Source over the active Dask scheduler. Use the result in a `with` block, to free it again."""
    if metric not in METRICS:
        raise InputError(f"metric is {metric!r}; choose one of {', '.join(METRICS)}.")
    if source.n_stored is not None:
        require_sparse_width(source.n_features)
    if source.n_stored is None and source.n_features > MOST_FEATURES:
        raise InputError(
            f"The input has {source.n_features:,} features, above the limit of {MOST_FEATURES:,}: a sample "
            f"of 4096 rows would take {source.n_features * 8 * 4096 / 1e9:,.0f} GB. Reduce them, as by PCA. "
            "If the chunks of a Dask array are sparse, give it a sparse meta."
        )
    lengths = source.chunk_lengths()
    shape = (int(sum(lengths)), source.n_features)
    if not all(shape):
        raise InputError(
            f"The input has {counted(shape[0], 'row')} and {counted(shape[1], 'feature')}; "
            "it needs at least one of each."
        )
    geometry = GEOMETRIES[metric]
    return Rows(
        partial(place, source, lengths, geometry), shape, source.dtype, geometry, source.n_stored, source
    )


def _closed(_may_keep: bool) -> NoReturn:
    raise RuntimeError("These rows have been closed.")


def _survey_and(
    block: Block, calls: list[tuple[Callable[..., object], tuple[object, ...]]]
) -> tuple[Survey, tuple[object, ...] | None]:
    survey = survey_block(block)
    return survey, None if survey.fault else tuple(function(block, *args) for function, args in calls)


def _pick_first(block: Block, size: int) -> Picked:
    return pick(block, block.positions(), size)


def _draw_by_weight(block: Block, size: int, seed: int, per_row: float, per_weight: float) -> Drawn:
    return draw(block, per_row + per_weight * block.row_weights if per_weight else per_row, size, seed)
