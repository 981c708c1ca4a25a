"""What a user can say about which columns are clustered, and how they are prepared."""

from dataclasses import dataclass
from typing import Literal

from daskcluster.options.declaration import Options, choice, option
from daskcluster.options.parsers import names, text

Scale = Literal["standard", "robust", "none"]
Missing = Literal["mean", "drop", "error"]


def _some_names(value: object) -> tuple[str, ...]:
    if not (found := names(value)):
        raise ValueError("the names of the columns to cluster on")
    return found


@dataclass(frozen=True)
class FeatureOptions(Options):
    HEADING = "Features"

    columns: tuple[str, ...] | None = option(
        None, _some_names, "A,B", "Columns to cluster on. Default: every numeric column but identifiers."
    )
    exclude: tuple[str, ...] = option((), names, "A,B", "Columns not to cluster on.")
    weight_column: str | None = option(None, text, "NAME", "The column of row weights.")
    scale: Scale | None = choice(None, Scale, "Default: standard, but none for arrays and vectors.")
    missing: Missing = choice("mean", Missing, "What to do about a missing value.")
    na_values: tuple[str, ...] = option((), names, "A,B", "More markers of a missing value.")
