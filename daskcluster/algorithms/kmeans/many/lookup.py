"""Centers that stand still, indexed so that any block can find a near one for each row."""

from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.kmeans.many.groups import Groups, frame_for, probe, probe_budget, slices_for
from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.engine.geometry import Geometry
from daskcluster.kernels.frame import Clusters, Frame
from daskcluster.kernels.probes import Index


class Lookup(NamedTuple):
    frame: Frame
    pages: Index

    @classmethod
    def of(
        cls, centers: np.ndarray, geometry: Geometry, largest: float, random: np.random.Generator
    ) -> "Lookup":
        """`largest` is that of the rows' values."""
        frame = frame_for(as_block(centers[:1], None, geometry), centers, largest)._replace(curvature=0.0)
        clusters = Clusters(frame.as_points(centers), np.ones(len(centers)), np.zeros(len(centers)))
        return cls(frame, Groups(frame, clusters, 1.0, random).index())

    def near(self, block: Block, rows: np.ndarray) -> np.ndarray:
        """For each of some rows a center, most often the nearest. It does not depend on the other rows."""
        assert isinstance(block, DenseBlock)
        frame, budget = self.frame._replace(data=block.data), probe_budget(self.pages.centers.ids.size)
        slices = np.array_split(rows, slices_for(len(rows), self.pages))
        return np.concatenate([probe(frame, self.pages, some, budget)[:, 0].copy() for some in slices])
