"""The shape of `drift` in summary.json."""

from typing import Literal, TypedDict

Status = Literal["kept", "new", "vanished"]


class ClusterDrift(TypedDict):
    cluster: int
    status: Status
    drifted: bool
    changes: list[str]
    share: float
    previous_share: float
    movement: float | None
    spread_ratio: float | None


class Drift(TypedDict):
    detected: bool
    verdict: str
    new: list[int]
    vanished: list[int]
    clusters: list[ClusterDrift]
