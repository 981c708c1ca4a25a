"""What a user can say about the labels' file."""

from dataclasses import dataclass
from typing import Literal, get_args

from daskcluster.errors import InputError
from daskcluster.options.declaration import Options, choice, option
from daskcluster.options.parsers import flag, names
from daskcluster.wording import mention

Format = Literal["parquet", "csv"]
FORMATS: tuple[Format, ...] = get_args(Format)


@dataclass(frozen=True)
class LabelOptions(Options):
    HEADING = "Result"

    keep: tuple[str, ...] | None = option(
        None, names, "A,B", "Columns to copy into the labels. Default: all but vectors."
    )
    format: Format | None = choice(None, Format, "Of the labels. Default: CSV for text and Excel input.")
    partition_by_cluster: bool = option(
        False, flag, "", "Write Parquet with a folder per cluster, vectors included."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.partition_by_cluster and self.format == "csv":
            raise InputError(
                f"{mention('partition_by_cluster')} writes Parquet; remove {mention('format', 'csv')}."
            )

    def format_for(self, untyped: bool) -> Format:
        """By default, input whose columns have types keeps them, which CSV cannot."""
        return self.format or ("csv" if untyped and not self.partition_by_cluster else "parquet")
