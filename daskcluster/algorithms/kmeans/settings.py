"""What a k-means fit can be asked for."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from daskcluster.algorithms.settings import IterativeSettings
from daskcluster.options.declaration import choice, option
from daskcluster.options.parsers import amount

Algorithm = Literal["auto", "lloyd", "macqueen", "hartigan-wong"]
EmptyPolicy = Literal["relocate", "drop"]


def _minority(value: object) -> float:
    with suppress(ValueError):
        if (share := amount(value)) <= 0.5:
            return share
    raise ValueError("a share from 0 to 0.5, such as 0.01")


@dataclass(frozen=True)
class KMeansSettings(IterativeSettings):
    algorithm: Algorithm = choice("auto", Algorithm)
    empty: EmptyPolicy = choice("relocate", EmptyPolicy, "What becomes of a cluster with no rows.")
    outliers: float = option(
        0.0, _minority, "SHARE", "This share of the rows, the farthest, moves no center and is flagged."
    )
