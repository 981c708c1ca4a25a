"""What a user can say about reading a table, choosing its features and writing its labels."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from daskcluster.algorithms.settings import require_choice
from daskcluster.errors import InputError
from daskcluster.tables.names import find_columns

if TYPE_CHECKING:
    from daskcluster.tables.files import File
    from daskcluster.tables.table import Table

SCALES = ("standard", "robust", "none")
MISSING = ("mean", "drop", "error")
FORMATS = ("parquet", "csv")
_READ_OPTIONS = {
    "text": ("separator", "decimal", "encoding", "header_row", "footer_rows"),
    "excel": ("decimal", "header_row", "footer_rows", "sheet"),
    "jsonl": ("encoding",),
}
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}


@dataclass(frozen=True)
class ReadOptions:
    """The way out of each ambiguity in a text file or a workbook. None means: find it from the file."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name in ("separator", "decimal"):
            value = getattr(self, name)
            object.__setattr__(self, name, _SPELLED_OUT.get(value, value))
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError(f"--separator is {mark!r}; give one ASCII character, or tab or space.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}; choose point or comma.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)  # Refuses codecs such as hex, which are not for text.
                object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
            except LookupError:
                raise InputError(
                    f"--encoding is {self.encoding!r}; give a name such as utf-8, cp1252 or shift_jis."
                ) from None

    def check(self, file: File) -> None:
        """Refuse an option that the file's format has no use for."""
        for name, value in vars(self).items():
            if value is not None and name not in _READ_OPTIONS.get(file.format, ()):
                raise InputError(f"--{name.replace('_', '-')} has no meaning for {file.name}; remove it.")


@dataclass(frozen=True)
class FeatureOptions:
    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    weight_column: str | None = None
    scale: str | None = None
    missing: str = "mean"
    na_values: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", self.columns or None)
        if self.scale is not None:
            require_choice("--scale", self.scale, SCALES)
        require_choice("--missing", self.missing, MISSING)


@dataclass(frozen=True)
class LabelOptions:
    keep: Sequence[str] | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            require_choice("--format", self.format, FORMATS)

    def format_for(self, file: File) -> str:
        """By default, input whose columns have types keeps them, which CSV cannot."""
        return self.format or ("csv" if file.untyped else "parquet")

    def check(self, table: Table) -> None:
        """Refuse a mistyped column now, rather than after the fit."""
        find_columns(self.keep or (), table.schema.names, "--keep")
