"""What a k-means fit can be asked for."""

from dataclasses import dataclass
from typing import Literal

from daskcluster.algorithms.settings import IterativeSettings
from daskcluster.options.declaration import choice

Algorithm = Literal["auto", "lloyd", "macqueen", "hartigan-wong"]
EmptyPolicy = Literal["relocate", "drop"]


@dataclass(frozen=True)
class KMeansSettings(IterativeSettings):
    algorithm: Algorithm = choice("auto", Algorithm)
    empty: EmptyPolicy = choice("relocate", EmptyPolicy, "What becomes of a cluster with no rows.")
