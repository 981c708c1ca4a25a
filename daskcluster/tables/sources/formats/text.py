"""CSV and its relatives. Every cell is read as a string, so that 0001 stays 0001."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from daskcluster.errors import InputError
from daskcluster.tables.cells.spelling import looks_like_number, with_decimal_points
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import grid, lines
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.source import Files

# On a tie the comma loses, as it also occurs within numbers and sentences.
_SEPARATORS = "\t;|,"
_END = "end-of-block-5f0c9e7a"
_LINE_END = re.compile(rb"\r\n|\n|\r")


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    header: grid.Header
    # UTF-8 bytes before the first row of data.
    preamble: int
    # Whether spaces come before quotes, or in runs as the separator. Arrow's parser allows neither.
    padded: bool

    @property
    def columns(self) -> list[str]:
        return [name for name in self.header.names if name not in self.header.blank]

    def find_start(self, window: bytes) -> int | None:
        """The first line from which whole rows follow; a line break within quotes does not pass."""
        for end in islice(_LINE_END.finditer(window), 1000):
            records = _records(window[end.end() :].decode("latin-1"), self.separator, strict=True)
            with suppress(csv.Error):
                rows = list(islice(filter(any, records), 21))[:-1]
                whole = all(len(row) == len(self.header.names) for row in rows)
                # The tail of a quoted cell shows by its closing quote, which then pairs with nothing.
                if rows and whole and not any(cell.count('"') % 2 and cell.endswith('"') for cell in rows[0]):
                    return end.end()
        return None


@dataclass(frozen=True)
class TextPiece:
    file: File
    size: int
    options: ReadOptions
    # The first file's name and columns, which every other file must share.
    model: tuple[str, list[str]]
    # Small files are left to the task to examine, so that thousands of them do not wait for the client.
    layout: Layout | None = None
    span: tuple[int, int] | None = None

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        name = self.file.name
        layout = self.layout or _examine(self.file, self.options)
        formats.same_columns(self.model[1], layout.columns, self.model[0], name)
        for block, begins, ends in lines.read_blocks(
            self.file, layout.encoding, self.span, layout.find_start
        ):
            block, footer = block[layout.preamble if begins else 0 :], self.options.footer_rows
            if ends and footer:
                block = _without_last_lines(block, footer, layout.separator)
            rows = grid.tidy(_parse(block, layout, name), layout.header.blank, name)
            rows = with_decimal_points(rows, self.options.decimal, layout.separator, name)
            yield grid.without_footer(rows, None, name) if ends and footer is None else rows


def open_files(source: Files) -> formats.Opened:
    files, options = source.files, source.request.options
    # A job that had no rows to write often leaves an empty file among the others.
    files = [file for file in files if file.size] or files
    first = _examine(files[0], options, formats.PART_BYTES)
    model = (files[0].name, first.columns)
    pieces = []
    for file in files:
        size = lines.decoded_size(file)
        layout = first if file is files[0] else _examine(file, options) if size > formats.PART_BYTES else None
        for span in lines.byte_ranges(file, layout.encoding) if layout else [None]:
            pieces.append(TextPiece(file, span[1] - span[0] if span else size, options, model, layout, span))
    notes = [*first.header.notes, *lines.uncut_notes(pieces)]
    if first.encoding == "cp1252" and options.encoding is None:
        notes.append(f"Read {files[0].name} as Windows-1252; if its letters look wrong, pass --encoding.")
    schema = pa.schema(dict.fromkeys(first.columns, pa.string()))
    return formats.Opened(pieces, {files[0].name: schema}, notes, first.header.row_labels)


def _records(text: str | Iterator[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    source = io.StringIO(text, newline="") if isinstance(text, str) else text
    if separator == " ":
        source = (line.strip() + "\n" for line in source)
    return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)


def _sample(text: str, separator: str, size: int) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the position in the text at which each starts."""
    stream = io.StringIO(text, newline="")
    rows, starts = [], [0]
    with suppress(csv.Error):  # A cell too long for Python's parser ends the sample, not the file.
        for row in islice(_records(iter(stream.readline, ""), separator), size):
            rows.append(row)
            starts.append(stream.tell())
    return rows, starts


def _find_separator(text: str) -> str:
    if declared := re.match(r"sep=(.)\r?$", text, re.M):
        return declared[1]

    def agreement(separator: str) -> float:
        """The share of the rows that split into the usual number of cells, if that is more than one."""
        rows = [row for row in _sample(text, separator, 50)[0] if any(map(str.strip, row))]
        if separator == " " and not all(any(map(looks_like_number, row)) for row in rows[1:]):
            return 0
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0] if rows else (0, 0)
        return count / len(rows) if width > 1 else 0

    best = max((mark for mark in _SEPARATORS if mark in text), key=agreement, default=",")
    return best if agreement(best) else " " if agreement(" ") > 0.6 else ","


def _examine(file: File, options: ReadOptions, reach: int = lines.HEAD_BYTES) -> Layout:
    text, encoding = lines.read_head(file, options.encoding, reach)
    if text.count("\0") > len(text) / 20 or text.startswith(("PK\x03\x04", "\x1f")):
        raise InputError(
            f"{file.name} is not a text table. Give it its format's extension, such as .xlsx or .csv.gz; "
            "for UTF-16 without a byte-order mark, pass --encoding utf-16-le."
        )
    separator = options.separator or _find_separator(text)
    rows, starts = _sample(text, separator, grid.SAMPLE_ROWS + (options.header_row or 0))
    if options.separator is None and separator == "," and _may_be_one_column(rows):
        raise InputError(
            f"{file.name} may be one column with decimal commas, or two columns. "
            "Pass --separator ';' for the former, or --separator comma for the latter."
        )
    header = grid.find_header(rows, options.header_row, file.name)
    preamble = len(text[: starts[header.first_data_row]].encode())
    padded = separator == " " or re.search(f'{re.escape(separator)} +"[^"]', text) is not None
    return Layout(encoding, separator, header, preamble, padded)


def _may_be_one_column(rows: list[list[str]]) -> bool:
    """Whether one name stands above lines such as 1,5."""
    first, *rest = [row for row in rows if row] or [[]]
    split = [row for row in rest if len(row) > 1]
    return len(first) == 1 and bool(split) and all(re.fullmatch(r"-?\d+,\d+", ",".join(row)) for row in split)


def _without_last_lines(block: bytes, count: int, separator: str) -> bytes:
    # Before parsing, as a footer need not have the table's number of cells.
    for _ in range(count):
        block = block.rstrip(b" \t\r\n" + separator.encode())
        block = block[: max(block.rfind(b"\n"), block.rfind(b"\r")) + 1]
    return block


def _parse(block: bytes, layout: Layout, file: str) -> pa.Table:
    names, separator = layout.header.names, layout.separator
    # An unclosed quote swallows the rows after it without a sign, unless a known row must come last.
    block += f'\n"{_END}"{separator * (len(names) - 1) if separator != " " else ""}\n'.encode()
    rows = None if layout.padded else _parse_regular(block, names, separator)
    if rows is None:
        rows = _parse_irregular(block, names, separator, file)
    if not rows.num_rows or rows.column(0)[-1].as_py() != _END:
        raise _unclosed_quote(file)
    return rows.slice(0, rows.num_rows - 1)


def _parse_regular(block: bytes, names: list[str], separator: str) -> pa.Table | None:
    """Arrow's fast parser, for a block whose rows all have one cell per column."""
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None


def _parse_irregular(block: bytes, names: list[str], separator: str, file: str) -> pa.Table:
    """Python's parser, which allows padding and lets each odd row be judged."""
    rows, width = [], len(names)
    try:
        for row in _records(block.decode(), separator):
            if row[:1] == [_END]:
                row = [_END] * width
            elif _END in "".join(row[-2:]):
                raise _unclosed_quote(file)
            elif not any(map(str.strip, row)):
                continue
            if len(row) < width or any(map(str.strip, row[width:])):
                raise InputError(
                    f"The row {separator.join(row)[:80]!r} of {file} has {len(row)} cell(s), but the table "
                    f"has {width} columns. Mend the row, quoting any text that holds {separator!r}; if it is "
                    "a footer, pass --footer-rows; if the columns are wrong, --separator or --header-row."
                )
            rows.append(row[:width])
    except csv.Error:
        raise _unclosed_quote(file) from None
    return pa.table([pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)], names=names)


def _unclosed_quote(file: str) -> InputError:
    return InputError(
        f'{file} has a cell that opens with a quote (") and does not close. Close the quote or remove it.'
    )
