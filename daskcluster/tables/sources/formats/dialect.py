"""How a text file separates and quotes its cells, and how that is brought to the standard form of CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from daskcluster.tables.cells.spelling import looks_like_number

BLANKS = " "  # as a separator: any run of spaces and tabs
# On a tie the comma loses, as it also occurs within numbers and sentences. The first is Hive's.
_SEPARATORS = "\x01\t;|,"
_VOTING_ROWS = 200
# How many whole rows must follow a line break to show that it is not within a quoted cell.
_PROOF_ROWS = 20

# What may stand between a cell's quotes: a quote is doubled or, by Spark, put after a backslash.
_DOUBLED = r'[^"]*+(?:""[^"]*+)*+'
_ESCAPED = r'(?:[^"\\]++|\\[^"])*+\\"(?:[^"\\]++|\\.)*+'
# A cell that is not quoted but starts with a quotation, as in "Ike" Jones.
_QUOTATION = r'"[^"\r\n]++"(?!")[^SEP\r\n]*+'


class UnclosedQuote(Exception):
    def __init__(self, before: bytes, after: bytes) -> None:
        self.line = before.count(b"\n")
        self.text = (before.rpartition(b"\n")[2][-40:] + after[:40]).splitlines()[0].decode(errors="ignore")


@dataclass(frozen=True)
class Dialect:
    separator: str

    def _regex(self, pattern: str) -> re.Pattern[bytes]:
        """In a pattern, SEP is the separator, PAD any padding and END the end of a cell."""
        pattern = pattern.replace("END", r"PAD(?![^SEP\r\n])")
        pattern = pattern.replace("PAD", "" if self.separator == BLANKS else " *+")
        marks = r" \t" if self.separator == BLANKS else f"\\x{ord(self.separator):02x}"
        return re.compile(pattern.replace("SEP", marks).encode(), re.DOTALL)

    def standard(self, text: bytes, strict: bool = True) -> bytes:
        """The same lines as RFC 4180 has them. If `strict`, a quote that never closes is an error."""

        def requote(cell: re.Match[bytes]) -> bytes:
            escaped, doubled, bare = cell.groups()
            if escaped or bare:
                doubled = (bare or re.sub(rb'\\(["\\])', rb"\1", escaped)).replace(b'"', b'""')
            if doubled is None and strict:
                raise UnclosedQuote(text[: cell.start()], text[cell.start() :])
            return cell[0] if doubled is None else b'"%s"' % doubled

        is_standard = self._regex(rf'(?:[^"]*+(?<![^SEP\r\n])"{_DOUBLED}"(?![^SEP\r\n]))*+[^"]*+').fullmatch
        if b'"' in text and not is_standard(text):
            kinds = rf'"({_ESCAPED})"END|"({_DOUBLED})"END|({_QUOTATION})|"'
            text = self._regex(rf"(?<![^SEP\r\n])PAD(?:{kinds})").sub(requote, text)
        if self.separator != BLANKS:
            return text
        runs = self._regex(f'("(?<![^SEP\\r\\n]"){_DOUBLED}")').split(text.strip(b" \t"))
        runs[::2] = map(_single_spaced, runs[::2])
        return b"".join(runs)

    def rows(self, text: bytes) -> Iterator[tuple[list[str], int]]:
        """Rows of any width, each with the count of lines read so far. For samples: it is slow."""
        lines = io.StringIO(self.standard(text, strict=False).decode(errors="replace"), newline="")
        reader = csv.reader(lines, delimiter=self.separator)
        with suppress(csv.Error):  # A cell that is too long for it ends the sample, not the file.
            for row in reader:
                yield [cell.strip() for cell in row], reader.line_num

    def find_start(self, width: int, window: bytes) -> int | None:
        """The first line from which whole rows of `width` cells follow."""
        if b'"' not in window:
            return window.find(b"\n") + 1 or window.find(b"\r") + 1 or None
        gap = "[SEP]++" if self.separator == BLANKS else "[SEP]"
        # The tail of a quoted cell shows by its closing quote, which then pairs with nothing.
        unquoted = r'(?! *")[^SEP\r\n]*+'
        standard = f'(?>PAD"{_DOUBLED}"END|{unquoted}(?<!"))'
        escaped = f'(?>PAD"{_ESCAPED}"END|{standard})'
        any_cell = f"(?>{escaped}|PAD{_QUOTATION}|{unquoted})"
        for cells in ((standard, standard), (escaped, any_cell)):  # for the first row, and for the later ones
            first, row = (rf" *+(?:{cell}{gap}){{{width - 1}}}{cell}[SEP ]*+[\r\n]++" for cell in cells)
            unfinished = rf'(?:[^\r\n]*+|(?:{cells[1]}{gap})*+PAD"(?:{_ESCAPED}|{_DOUBLED}))\Z'
            proof = f"{first}(?>{row}|{unfinished}){{{_PROOF_ROWS - 1}}}"
            if found := self._regex(rf"[\r\n]++(?={proof})").search(window):
                return found.end()
        return None

    def without_surplus(self, width: int, text: bytes) -> bytes:
        """Standard text without the empty cells that some rows have beyond `width`."""
        cell = rf'(?:"{_DOUBLED}"|[^SEP\r\n]*+)'
        return self._regex(
            rf"(?<![^\r\n])({cell}(?:[SEP]{cell}){{0,{width - 1}}})(?:[SEP ]*+(?![^\r\n]))?"
        ).sub(rb"\1", text)


def _single_spaced(text: bytes) -> bytes:
    text = re.sub(b"  +", b" ", text.replace(b"\t", b" "))
    for end in (b"\n", b"\r"):
        text = text.replace(b" " + end, end).replace(end + b" ", end)
    return text


def find_dialect(head: bytes) -> Dialect:
    """With the separator that splits most of the first rows into one number of cells."""
    if declared := re.match(rb"sep=([ -~\t])[\r\n]", head):
        return Dialect(declared[1].decode())

    def agreement(separator: str) -> float:
        rows = [row for row, _ in islice(Dialect(separator).rows(head), _VOTING_ROWS) if any(row)]
        if separator == BLANKS and not all(any(map(looks_like_number, row)) for row in rows[1:]):
            return 0
        width, count = Counter(map(len, reversed(rows))).most_common(1)[0] if rows else (0, 0)
        return count / len(rows) if width > 1 else 0

    shares = {mark: agreement(mark) for mark in _SEPARATORS if mark.encode() in head} or {",": 0}
    best = max(shares, key=shares.__getitem__)
    # Tabs that align columns come in runs, like spaces.
    may_be_blanks = not shares[best] or (best == "\t" and b"\t\t" in head)
    if may_be_blanks and agreement(BLANKS) > max(shares[best], 0.6):
        return Dialect(BLANKS)
    return Dialect(best if shares[best] else ",")
