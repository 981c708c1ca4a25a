"""Centers that stand still, indexed so that any block can find a near one for each row."""

from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.kmeans.many.groups import Groups, bytes_suffice, probe, probe_budget, slices_for
from daskcluster.engine.blocks import Block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.engine.geometry import Geometry
from daskcluster.kernels.data import as_data
from daskcluster.kernels.frame import Clusters, Frame
from daskcluster.kernels.points import Points
from daskcluster.kernels.probes import Index


class Lookup(NamedTuple):
    frame: Frame
    pages: Index

    @classmethod
    def of(
        cls, centers: np.ndarray, geometry: Geometry, largest: float, random: np.random.Generator
    ) -> "Lookup":
        """`largest` is that of the rows' values."""
        data, d = as_data(centers[:1].copy(), None, geometry.unit_length), centers.shape[1]
        frame = Frame.around(data, centers, largest)._replace(curvature=0.0)
        clusters = Clusters(frame.as_points(centers), np.ones(len(centers)), np.zeros(len(centers)))
        points = Points.of_floats(clusters.means, d, bytes_suffice(clusters.means, d))
        return cls(frame, Groups(frame, clusters, points, 1.0, random).index(points))

    def near(self, block: Block, rows: np.ndarray) -> np.ndarray:
        """For each of some rows a center, most often the nearest. It does not depend on the other rows."""
        assert isinstance(block, DenseBlock)
        frame, budget = self.frame._replace(data=block.data), probe_budget(self.pages.centers.ids.size)

        def best_for(some: np.ndarray) -> np.ndarray:
            points = Points.of_rows(frame, some, self.pages.centers.in_bytes)
            return probe(points, np.arange(len(some)), self.pages, budget)[:, 0].copy()

        return np.concatenate(list(map(best_for, np.array_split(rows, slices_for(len(rows), self.pages)))))
