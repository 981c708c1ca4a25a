"""CSV and its relatives. Every cell is read as a string, so that 0001 stays 0001."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File, unread_format
from daskcluster.tables.sources.formats import footer, grid, lines
from daskcluster.tables.sources.formats.dialect import BLANKS, Dialect, UnclosedQuote, find_dialect
from daskcluster.tables.sources.source import Files, Request
from daskcluster.wording import counted, mention


@dataclass(frozen=True)
class Layout:
    encoding: str
    dialect: Dialect
    header: grid.Header
    lines_above: int  # before the first row of data


@dataclass(frozen=True)
class TextPiece:
    file: File
    size: int
    request: Request
    # The first file's name and columns, which every other file must share.
    model: tuple[str, list[str]]
    # Small files are left to the task to examine, so that thousands of them do not wait for the client.
    layout: Layout | None = None
    span: lines.Span = None

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        name, footer_rows = self.file.name, self.request.options.footer_rows
        layout = self.layout or _examine(self.file, self.request)
        formats.same_columns(self.model[1], layout.header.columns, self.model[0], name)
        find_start = partial(layout.dialect.find_start, len(layout.header.names))
        for text, is_first, is_last in lines.read_blocks(self.file, layout.encoding, self.span, find_start):
            above = below = 0
            if is_first:
                text, above = _without_first_lines(text, layout.lines_above), layout.header.n_skipped
            if is_last:
                text, below = _without_footer(text, layout.dialect, footer_rows)
            rows = _parse(text, layout, name, is_first)
            if is_last and footer_rows is None:
                footer.refuse_totals(rows, is_first, below, name)
            yield formats.with_skipped(rows, Counter({grid.ABOVE: above, footer.BELOW: below}))


def open_files(source: Files) -> formats.Opened:
    # A job that had no rows to write often leaves an empty file among the others.
    files = [file for file in source.files if file.size] or source.files
    request = replace(source.request, inputs=())  # as it travels with every piece
    first = _examine(files[0], request)
    model = (files[0].name, first.header.columns)
    pieces = []
    for file in files:
        size = lines.decoded_size(file)
        layout = first if file is files[0] else _examine(file, request) if size > formats.PART_BYTES else None
        for span, span_size in (lines.spans(file, layout.encoding) if layout else {None: size}).items():
            pieces.append(TextPiece(file, span_size, request, model, layout, span))
    notes = [
        *first.header.notes,
        *lines.uncut_notes(pieces),
        *lines.encoding_notes(files[0], first.encoding, request.options.encoding),
    ]
    schemas = {files[0].name: pa.schema(dict.fromkeys(first.header.columns, pa.string()))}
    return formats.Opened(pieces, schemas, notes, first.header.row_labels, first.dialect.separator)


def _examine(file: File, request: Request) -> Layout:
    options = request.options
    encoding = options.encoding or lines.encoding_of(file)
    head = lines.read_head(file, encoding)
    if head.text.count(0) > len(head.text) / 20 or head.text.startswith((b"PK\x03\x04", b"\x1f")):
        raise unread_format(
            file.name, f"a binary file (or UTF-16 that needs {mention('encoding', 'utf-16-le')})"
        )
    n_rows = grid.SAMPLE_ROWS + (options.header_row or 0)
    dialect = (
        Dialect(options.separator) if options.separator else find_dialect(_first_lines(head.text, n_rows))
    )
    sample = list(islice(dialect.rows(head.text), n_rows))
    rows = [row for row, _ in sample]
    formats.refuse_too_wide(max(map(len, rows), default=0), file.name)
    if options.separator is None and dialect.separator == "," and _may_be_one_column(rows):
        raise InputError(
            f"{file.name} may be one column with decimal commas, or two columns. Pass "
            f"{mention('separator', ';')} for the former, or {mention('separator', 'comma')} for the latter."
        )
    if options.header_row is None and _starts_with_its_size(rows, head, file):
        rows[0] = ["size"]  # a title, as far as the table goes
    header = grid.find_header(rows, options.header_row, request.markers, file.name)
    return Layout(encoding, dialect, header, sample[header.first_row - 1][1] if header.first_row else 0)


def _may_be_one_column(rows: list[list[str]]) -> bool:
    """Whether one name stands above lines such as 1,5."""
    first, *rest = [row for row in rows if row] or [[]]
    split = [row for row in rest if len(row) > 1]
    return len(first) == 1 and bool(split) and all(re.fullmatch(r"-?\d+,\d+", ",".join(row)) for row in split)


def _starts_with_its_size(rows: list[list[str]], head: lines.Block, file: File) -> bool:
    """Whether the first line is "rows columns", which in a table of two columns looks like a row."""
    if len(rows) < grid.FEWEST_ROWS or rows[0][1:] != ["2"] or not rows[0][0].isdecimal():
        return False
    count, n_lines = int(rows[0][0]), len(head.text.strip().splitlines()) - 1
    if head.is_last:
        return count == n_lines
    estimate = n_lines * lines.decoded_size(file) / len(head.text)
    return 0.8 < count / estimate < 1.25 and all(row[1:] != ["2"] for row in rows[1:])


def _first_lines(text: bytes, count: int) -> bytes:
    stream = io.TextIOWrapper(io.BytesIO(text), "latin-1", newline="")
    return text[: sum(map(len, islice(stream, count)))]


def _without_first_lines(text: bytes, count: int) -> bytes:
    return text[len(_first_lines(text, count)) :]


def _without_footer(text: bytes, dialect: Dialect, footer_rows: int | None) -> tuple[bytes, int]:
    """And how many rows the footer has. It goes before parsing, as it need not have the table's width."""
    starts: list[int] = []

    def upwards() -> Iterator[list[str]]:
        end = len(text)
        line_end = b"\n" if b"\n" in text else b"\r"
        while end > 0:
            start = text.rfind(line_end, 0, end - 1) + 1
            line, end = text[start:end], start
            if footer_rows is None and line.count(b'"') % 2:  # the end of a cell of several lines
                return
            starts.append(start)
            yield next(dialect.rows(line), ([], 0))[0]

    height, n_rows = footer.find_footer(upwards(), footer_rows)
    return text[: starts[height - 1]] if height else text, n_rows


def _parse(text: bytes, layout: Layout, file: str, is_first: bool) -> pa.Table:
    names, separator = layout.header.names, layout.dialect.separator
    try:
        text = layout.dialect.standard(text) or b"\n"
    except UnclosedQuote as quote:
        line = f"Line {layout.lines_above + quote.line + 1:,}" if is_first else "A line"
        raise InputError(
            f'{line} of {file} has a cell that opens with a quote (") and does not close: {quote.text!r}. '
            "Close the quote or remove it."
        ) from None
    misfits: list[pyarrow.csv.InvalidRow] = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' \t"{separator}'):
            return "skip"
        misfits.append(row)
        return "error"

    try:
        rows = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=judge),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if not misfits:
            raise InputError(f"Cannot read {file} as a text table: {error}") from None
        if (shorter := layout.dialect.without_surplus(len(names), text)) != text:
            return _parse(shorter, layout, file, is_first)
        raise InputError(
            f"The row {misfits[0].text[:80]!r} of {file} has {counted(misfits[0].actual_columns, 'cell')}, "
            f"but the table has {len(names)} columns. Mend the row, quoting any text that holds "
            f"{separator!r}; if it is a footer, pass {mention('footer_rows')}; if the columns are wrong, "
            f"{mention('separator')} or {mention('header_row')}."
        ) from None
    may_be_padded = not text.isascii() or any(
        mark.encode() in text for mark in set(f'{BLANKS}\t"') - {separator}
    )
    return grid.tidy(grid.trimmed(rows) if may_be_padded else rows, layout.header, file)
