"""Everything that the report shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskcluster.drift.records import Drift
from daskcluster.profiles.columns import ColumnProfile
from daskcluster.profiles.digest import Digest
from daskcluster.profiles.space import Space
from daskcluster.profiles.topics import Topics
from daskcluster.profiles.traits import Contrast
from daskcluster.report.overview import Overview


@dataclass(frozen=True, eq=False)
class Content:
    """A finished run. `sweep`, `tree` and `history` are read by attribute, as the algorithms return them."""

    title: str
    digest: Digest
    space: Space
    ids: np.ndarray  # The published id of each of the model's clusters.
    contrast: Contrast
    preparation: Sequence[str] = ()  # Sentences on what was done to the data.
    notes: Sequence[str] = ()  # Sentences that the reader should not miss.
    facts: Mapping[str, object] = field(default_factory=dict)  # Settings and versions, shown as a table.
    history: Sequence[Any] = ()  # Steps, with .stage and .error.
    sweep: Any = None  # With .table, .elbow, .best_k and .verdict.
    tree: Any = None  # With .linkage, and .sizes and .clusters per leaf.
    profiles: Sequence[ColumnProfile] = ()
    stability: np.ndarray | None = None
    drift: Drift | None = None
    overview: Overview | None = None  # Of a cube's map.

    @property
    def topics(self) -> Topics | None:
        return self.contrast.topics
