"""What a user can say about the labels' file."""

from dataclasses import dataclass
from typing import Literal, get_args

from daskcluster.options.declaration import Options, choice, option
from daskcluster.options.parsers import names

Format = Literal["parquet", "csv"]
FORMATS: tuple[Format, ...] = get_args(Format)


@dataclass(frozen=True)
class LabelOptions(Options):
    HEADING = "Result"

    keep: tuple[str, ...] | None = option(
        None, names, "A,B", "Columns to copy into the labels. Default: all but vectors."
    )
    format: Format | None = choice(None, Format, "Of the labels. Default: CSV for text and Excel input.")

    def format_for(self, untyped: bool) -> Format:
        """By default, input whose columns have types keeps them, which CSV cannot."""
        return self.format or ("csv" if untyped else "parquet")
