"""Excel and OpenDocument workbooks. A sheet is small, so it is read once, here, and its cells travel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from daskcluster.errors import InputError
from daskcluster.tables.cells.spelling import looks_like_number, with_decimal_points
from daskcluster.tables.names import match_columns
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import grid
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.source import Files
from daskcluster.wording import listing


@dataclass(frozen=True)
class Sheet:
    file: File
    size: int
    rows: pa.Table

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        yield self.rows


def open_files(source: Files) -> formats.Opened:
    files, options = source.files, source.request.options
    pieces, notes = [], []
    for file in files:
        with file.open() as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
            name, values = _choose_sheet(workbook, options.sheet, file.name)
        if len(workbook.sheet_names) > 1 and options.sheet is None:
            notes.append(f"Read the sheet {name!r} of {file.name}; --sheet chooses another.")
        rows, header = _table(values, options, file.name)
        notes += header.notes
        pieces.append(Sheet(file, rows.nbytes, rows))
    schemas = {piece.file.name: piece.rows.schema for piece in pieces}
    return formats.Opened(pieces, schemas, notes[:5], header.row_labels)


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None, file: str) -> tuple[str, list[list]]:
    """The sheet that the user named, or the only visible one with rows of numbers."""

    def values_of(name: str) -> list[list]:
        # With the empty rows above the table, so that --header-row counts as Excel does.
        return workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)

    if wanted is not None:
        for name in match_columns([wanted], workbook.sheet_names).values():
            return name, values_of(name)
        raise InputError(
            f"--sheet is {wanted!r}, but the sheets of {file} are {listing(workbook.sheet_names)}."
        )
    sheets = {
        sheet.name: values_of(sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }
    tables = [name for name, values in sheets.items() if _has_numbers(values)]
    if len(tables) > 1:
        raise InputError(f"{file} has tables on the sheets {listing(tables)}. Choose one with --sheet.")
    name = tables[0] if tables else max(sheets, key=lambda name: len(sheets[name]))
    return name, sheets[name]


def _has_numbers(values: list[list]) -> bool:
    return (
        sum(any(looks_like_number(_text(value)) for value in row) for row in values[: grid.SAMPLE_ROWS]) > 2
    )


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


def _table(values: list[list], options: ReadOptions, file: str) -> tuple[pa.Table, grid.Header]:
    # Dropped first, so that a table that starts at B3 names its columns as one at A1 does.
    columns = [column for column in zip(*values, strict=True) if any(value != "" for value in column)]
    cells = [[_text(value) for value in column] for column in columns]
    size = grid.SAMPLE_ROWS + (options.header_row or 0)
    sample = list(zip(*(column[:size] for column in cells), strict=True))
    header = grid.find_header(sample, options.header_row, file)
    first = header.first_data_row
    rows = pa.table([pa.array(column[first:], pa.string()) for column in cells], names=header.names)
    rows = _with_decimal_points(rows, [column[first:] for column in columns], options.decimal, file)
    rows = grid.tidy(rows, frozenset(n for n in header.blank if not any(rows[n].to_pylist())), file)
    return grid.without_footer(rows, options.footer_rows, file), header


def _with_decimal_points(rows: pa.Table, columns: list[tuple], decimal: str | None, file: str) -> pa.Table:
    """Numbers typed as text follow the typist's habits; true numbers have no say in which mark that is."""
    typed = [[value.strip() or None if isinstance(value, str) else None for value in c] for c in columns]
    text = pa.table([pa.array(column, pa.string()) for column in typed], names=rows.column_names)
    text = with_decimal_points(text, decimal, "", file)
    return pa.table(
        [new.fill_null(old) for new, old in zip(text, rows, strict=True)], names=rows.column_names
    )
