"""Excel and OpenDocument workbooks. A sheet is small, so it is read once, here, and its cells travel."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from daskcluster.errors import InputError
from daskcluster.tables.cells.notation import spelled_like
from daskcluster.tables.cells.spelling import looks_like_number
from daskcluster.tables.names import match_columns
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.formats import footer, grid
from daskcluster.tables.sources.source import Files, Request
from daskcluster.wording import listing, mention

_MOST_NOTES = 5
_EXACT_INTEGERS = 2**53

Cells = Sequence[Sequence[object]]


def open_files(source: Files) -> formats.Opened:
    pieces, notes, wanted = [], [], source.request.options.sheet
    for file in source.files:
        with file.open() as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
            name, cells = _choose_sheet(workbook, wanted, file.name)
        if len(workbook.sheet_names) > 1 and wanted is None:
            notes.append(f"Read the sheet {name!r} of {file.name}; {mention('sheet')} chooses another.")
        rows, header = _table(cells, source.request, file.name)
        notes += header.notes
        pieces.append(formats.Held(file, rows))
    schemas = {piece.file.name: piece.rows.schema.remove_metadata() for piece in pieces}
    return formats.Opened(pieces, schemas, notes[:_MOST_NOTES], header.row_labels)


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None, file: str) -> tuple[str, Cells]:
    """The sheet that the user named, or the only visible one with rows of numbers that is no codebook."""

    def cells_of(name: str) -> Cells:
        # With the empty rows above the table, so that a header row is counted as Excel does.
        return workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)

    if wanted is not None:
        for name in match_columns([wanted], workbook.sheet_names).values():
            return name, cells_of(name)
        raise InputError(
            f"{mention('sheet')} is {wanted!r}, but the sheets of {file} are {listing(workbook.sheet_names)}."
        )
    sheets = {
        sheet.name: cells_of(sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    }
    samples = {
        name: [list(map(_text, row)) for row in cells[: grid.SAMPLE_ROWS]] for name, cells in sheets.items()
    }
    numeric = [
        name for name, rows in samples.items() if sum(any(map(looks_like_number, row)) for row in rows) > 2
    ]
    names = {name: set(grid.find_header(samples[name], None, (), file).names) for name in numeric}
    tables = [
        name
        for name in numeric
        if not any(
            len(sheets[name]) < len(sheets[other]) and _lists(samples[name], names[other])
            for other in numeric
        )
    ]
    if len(tables) > 1:
        raise InputError(
            f"{file} has tables on the sheets {listing(tables)}. Choose one with {mention('sheet')}."
        )
    name = tables[0] if tables else max(sheets, key=lambda name: len(sheets[name]))
    return name, sheets[name]


def _lists(rows: list[list[str]], names: set[str]) -> bool:
    """Whether a column holds most of these names, as a codebook's does."""
    words = {name for name in names if not looks_like_number(name)}
    return any(2 * len(words.intersection(column)) > max(2, len(words)) for column in zip(*rows, strict=True))


def _is_number(cell: object) -> bool:
    return type(cell) in (int, float)


def _text(cell: object) -> str:
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) <= _EXACT_INTEGERS
    return str(cell).strip().removesuffix(".0" if is_whole else "")


def _table(cells: Cells, request: Request, file: str) -> tuple[pa.Table, grid.Header]:
    options = request.options
    # Dropped first, so that a table that starts at B3 names its columns as one at A1 does.
    columns = [column for column in zip(*cells, strict=True) if any(cell != "" for cell in column)]
    texts = [list(map(_text, row)) for row in zip(*columns, strict=True)]
    header = grid.find_header(
        texts[: grid.SAMPLE_ROWS + (options.header_row or 0)], options.header_row, request.markers, file
    )
    header = header._replace(
        blank=frozenset(
            n for n in header.blank if not any(columns[header.names.index(n)][header.first_row :])
        )
    )
    height, below = footer.find_footer(reversed(texts[header.first_row :]), options.footer_rows)
    body = slice(header.first_row, len(texts) - height)
    rows = grid.tidy(
        pa.table([_column(column[body], options.decimal) for column in columns], names=header.names),
        header,
        file,
    )
    if options.footer_rows is None:
        footer.refuse_totals(rows, True, below, file)
    return formats.with_skipped(rows, Counter({grid.ABOVE: header.n_skipped, footer.BELOW: below})), header


def _column(cells: Sequence[object], decimal: str | None) -> pa.Array:
    """Numbers, if the sheet holds all cells as such; else text, with one decimal mark."""
    texts = [_text(cell) or None for cell in cells]
    typed = [text for text, cell in zip(texts, cells, strict=True) if text and not _is_number(cell)]
    if any(texts) and not typed:
        is_whole = all(text is None or text.removeprefix("-").isdecimal() for text in texts)
        return pa.array(texts).cast(pa.int64() if is_whole else pa.float64())
    spell = spelled_like(pa.array(typed, pa.string()), decimal)
    texts = [
        spell(text) if text and _is_number(cell) else text for text, cell in zip(texts, cells, strict=True)
    ]
    return pa.array(texts, pa.string())
