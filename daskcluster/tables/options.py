"""What a user can say about reading a table, choosing its features and writing its labels."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from daskcluster.errors import InputError
from daskcluster.tables.names import find_columns

if TYPE_CHECKING:
    from daskcluster.tables.table import Table

SCALES = ("standard", "robust", "none")
MISSING = ("mean", "drop", "error")
FORMATS = ("parquet", "csv")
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
        if self.sheet is not None:
            object.__setattr__(self, "sheet", str(self.sheet))  # A job file gives 2026 as a number.
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise InputError(f"--separator is {mark!r}; give one ASCII character, or tab or space.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}; choose point or comma.")
        for option, count in (("--header-row", self.header_row), ("--footer-rows", self.footer_rows)):
            if count is not None and (not isinstance(count, int) or count < 0):
                raise InputError(f"{option} is {count!r}; give a whole number, 0 or more.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)  # Refuses codecs such as hex, which are not for text.
                object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
            except LookupError:
                raise InputError(
                    f"--encoding is {self.encoding!r}; give a name such as utf-8, cp1252 or shift_jis."
                ) from None


@dataclass(frozen=True)
class FeatureOptions:
    columns: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    weight_column: str | None = None
    scale: str | None = None
    missing: str = "mean"
    na_values: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", _words(self.columns) or None)
        object.__setattr__(self, "exclude", _words(self.exclude))
        object.__setattr__(self, "na_values", _words(self.na_values))
        if self.scale is not None:
            _check_choice("--scale", self.scale, SCALES)
        _check_choice("--missing", self.missing, MISSING)


@dataclass(frozen=True)
class LabelOptions:
    keep: Sequence[str] | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if self.keep is not None:
            object.__setattr__(self, "keep", _words(self.keep))
        if self.format is not None:
            _check_choice("--format", self.format, FORMATS)

    def check(self, table: Table) -> None:
        """Refuse a mistyped column now, rather than after the fit."""
        find_columns(self.keep or (), table.schema.names, "--keep")


def _words(values: Sequence[object] | None) -> tuple[str, ...]:
    # A job file gives -200 or a column named 2024 as a number, and one name without a list.
    if isinstance(values, str | int | float):
        return (str(values),)
    return tuple(str(value) for value in values or ())


def _check_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{option} is {value!r}; choose one of {', '.join(choices)}.")
