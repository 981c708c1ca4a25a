"""The model of balanced clusters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskcluster.algorithms.model import Model
from daskcluster.engine.blocks import CenterIndex
from daskcluster.engine.shared import built_once
from daskcluster.storage.model_file import Record, require


@dataclass(frozen=True, eq=False, kw_only=True)
class PricedModel(Model):
    """A row belongs to the center with the least squared distance plus price."""

    KIND = "priced"

    prices: np.ndarray

    @built_once
    def index(self) -> CenterIndex:
        return CenterIndex(self.centers, self.prices)

    def reordered(self, order: np.ndarray) -> Self:
        return replace(self, centers=self.centers[order], prices=self.prices[order])

    def to_record(self) -> Record:
        return super().to_record() | {"prices": self.prices}

    @classmethod
    def from_record(cls, record: Record) -> "PricedModel":
        plain, prices = Model.from_record(record), record["prices"]
        require(prices.shape == (plain.n_clusters,) and np.isfinite(prices).all())
        return cls(plain.centers, plain.metric, prices=prices)
