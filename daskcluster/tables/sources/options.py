"""What a user can say about reading a table."""

import codecs
from dataclasses import dataclass

from daskcluster.errors import InputError
from daskcluster.options.declaration import Options, option
from daskcluster.options.parsers import names, text, whole
from daskcluster.wording import mention

_APPLICABLE = {
    "text": ("separator", "decimal", "encoding", "header_row", "footer_rows"),
    "excel": ("decimal", "header_row", "footer_rows", "sheet"),
    "jsonl": ("encoding",),
    "readstat": ("encoding",),
    "database": ("query",),
    **dict.fromkeys(("netcdf", "geotiff", "zarr"), ("dim",)),
}
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}


def _separator(value: object) -> str:
    mark = _SPELLED_OUT.get(text(value), text(value))
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise ValueError("one ASCII character, or tab or space")
    return text(value)


def _decimal(value: object) -> str:
    if _SPELLED_OUT.get(text(value), value) not in (".", ","):
        raise ValueError("point or comma")
    return text(value)


def _encoding(value: object) -> str:
    try:
        "a".encode(text(value))  # Refuses codecs such as hex, which are not for text.
    except LookupError:
        raise ValueError("a name such as utf-8, cp1252 or shift_jis") from None
    return text(value)


@dataclass(frozen=True)
class ReadOptions(Options):
    """The way out of each ambiguity in a text file or a workbook. None means: find it from the file."""

    HEADING = "Reading, where what is found is wrong"

    separator: str | None = option(None, _separator, "MARK", "One character, tab or space.")
    decimal: str | None = option(None, _decimal, "MARK", "point or comma.")
    encoding: str | None = option(None, _encoding, "NAME", "Such as utf-8 or cp1251.")
    header_row: int | None = option(
        None, whole(0), "N", "The line of the column names, from 1; 0 if there is none."
    )
    footer_rows: int | None = option(
        None, whole(0), "N", "Rows to ignore at the end of each file, such as totals."
    )
    sheet: str | None = option(None, text, "NAME", "The sheet of a workbook.")
    query: str | None = option(
        None,
        text,
        "SQL",
        "SQL whose rows are the input, which is then a database URL: postgresql://, sqlite:/// or duckdb:///.",
    )
    dim: tuple[str, ...] | None = option(
        None,
        names,
        "NAME",
        "Of a NetCDF, Zarr or GeoTIFF cube: the dimension that holds the features. The labels are a map.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("separator", "decimal"):
            value = getattr(self, name)
            object.__setattr__(self, name, _SPELLED_OUT.get(value, value))
        if self.encoding is not None:
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    def check(self, format: str, source: str) -> None:
        """Refuse an option that the format has no use for."""
        for name, value in vars(self).items():
            if value is not None and name not in _APPLICABLE.get(format, ()):
                raise InputError(f"{mention(name)} has no meaning for {source}; remove it.")
