"""The shape of `drift` in summary.json, and its figures in words."""

from typing import Literal, NotRequired, TypedDict

from daskcluster.wording import counted

_MOVES_TOLD = 5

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


# Rows by their cluster in the previous result and in this one. None stands for a key that a result lacks.
Move = TypedDict("Move", {"from": int | None, "to": int | None, "rows": int})


class Drift(TypedDict):
    detected: bool
    verdict: str
    new: list[int]
    vanished: list[int]
    clusters: list[ClusterDrift]
    relabelled: NotRequired[float | None]
    moves: NotRequired[list[Move]]


def relabelling(drift: Drift) -> list[str]:
    """Sentences on the rows that changed cluster."""
    sentences = []
    if (share := drift.get("relabelled")) is not None:
        sentences.append(f"{share:.1%} of the rows have another id than the previous model gives them.")
    if "moves" in drift:
        known = [move for move in drift["moves"] if None not in (move["from"], move["to"])]
        moved = sorted((move for move in known if move["from"] != move["to"]), key=lambda move: -move["rows"])
        joined, left = (
            sum(move["rows"] for move in drift["moves"] if move[side] is None) for side in ("from", "to")
        )
        most = ", ".join(
            f"{each['rows']:,} from {each['from']} to {each['to']}" for each in moved[:_MOVES_TOLD]
        )
        sentences.append(
            f"By their key, {counted(sum(move['rows'] for move in moved), 'row')} changed cluster"
            f"{f' ({most})' if most else ''}; {joined:,} joined and {left:,} left."
        )
    return sentences
