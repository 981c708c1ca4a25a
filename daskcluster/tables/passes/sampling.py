"""The sample that a fit starts from, drawn during the scan if the input will have to be read again."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.kernels.draws import uniforms
from daskcluster.tables.arrow import from_numpy
from daskcluster.tables.sources.table import Part, Table

# Enough for the default fit of up to 256 clusters. A fit that needs more makes a pass of its own.
_MOST_ROWS, _MOST_BYTES = 2**18, 2**25


class Drawn(NamedTuple):
    positions: np.ndarray
    rows: pa.Table


@dataclass(frozen=True)
class Draw:
    """A row is drawn by its position, so this needs a format that states each part's length."""

    seed: int
    chance: float
    starts: tuple[int, ...]  # of the parts

    @classmethod
    def of(cls, table: Table) -> "Draw | None":
        lengths = [part.n_rows if isinstance(part, Part) else None for part in table.parts]
        known = [length for length in lengths if length is not None]
        if table.sample_seed is None or len(known) < len(lengths) or not sum(known):
            return None
        chance = min(_MOST_ROWS / sum(known), _MOST_BYTES / max(sum(part.size for part in table.parts), 1))
        return cls(table.sample_seed, chance, tuple(accumulate(known, initial=0))) if chance < 1 else None

    def from_rows(self, rows: pa.Table, start: int) -> Drawn:
        chosen = np.flatnonzero(uniforms(np.arange(start, start + rows.num_rows), self.seed) < self.chance)
        return Drawn(start + chosen, rows.take(from_numpy(chosen)))
