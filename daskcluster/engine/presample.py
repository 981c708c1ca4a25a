"""Rows that an earlier reading of a table brought along, which spare a fit its own sampling pass."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.inputs.source import Source


class Presample(NamedTuple):
    """Exactly the rows, all of weight 1, for which `uniforms(position, seed) < chance`."""

    seed: int
    chance: float
    positions: np.ndarray
    values: np.ndarray

    def block(self, geometry: Geometry) -> Block:
        block = as_block(self.values, None, geometry)
        return replace(block, starts=self.positions, lengths=np.ones_like(self.positions))


@dataclass(frozen=True)
class ScannedSource(Source):
    """A table's rows. They are labelled and measured after the fit, which therefore need not measure them."""

    presample: Presample | None = None
