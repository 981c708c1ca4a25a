"""Files of records that end at line breaks, read as UTF-8 in blocks of whole records."""

import codecs
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, cast

import charset_normalizer
import numpy as np
import pyarrow as pa
from fsspec.compression import compr

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File

HEAD_BYTES = 2**20
# How far past a cut to look for the start of a record; and so the longest record of a large file.
WINDOW_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ENCODING_BYTES = 2**17
# Cyrillic or Chinese decode as Windows-1252 too, but no Western word has four accents in a row.
_OTHER_SCRIPT = re.compile(rb"[\x80-\x9f\xb0-\xff]{4}")
_TYPICAL_COMPRESSION = 5

# Given bytes that begin anywhere, the offset of a record's start, or None if they show none.
FindStart = Callable[[bytes], int | None]


@contextmanager
def _unpacked(file: File) -> Iterator[IO[bytes]]:
    with file.open() as stream:
        if file.compression is None:
            yield stream
        elif file.compression == "zip":
            archive = zipfile.ZipFile(stream)
            members = [
                name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
            ]
            if len(members) != 1:
                raise InputError(f"{file.name} holds {len(members)} files, not one. Unpack it first.")
            yield archive.open(members[0])
        elif file.compression in ("zstd", "lz4"):
            yield cast(IO[bytes], pa.CompressedInputStream(stream, file.compression))
        else:
            yield compr[file.compression](stream, mode="rb")


def read_head(file: File, encoding: str | None, reach: int = HEAD_BYTES) -> tuple[str, str]:
    """The file's first whole lines, and the encoding of its first `reach` bytes."""
    with _unpacked(file) as stream:
        sample = stream.read(max(reach, HEAD_BYTES))
    if encoding is None:
        encoding = "utf-8" if sample.isascii() else _encoding_of(sample, file)
    with _decoding(file, encoding):
        text = codecs.getincrementaldecoder(encoding)().decode(sample[:HEAD_BYTES]).removeprefix("\ufeff")
    if len(sample) >= HEAD_BYTES:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1] or text
    return text, encoding


def _encoding_of(sample: bytes, file: File) -> str:
    # Whole characters from around the first that is not ASCII, which may come late.
    start = max(0, int((np.frombuffer(sample, np.uint8) > 127).argmax()) - 100)
    part = sample[start : start + _ENCODING_BYTES]
    if len(part) == _ENCODING_BYTES and not part.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        part = part.rstrip(bytes(range(128, 256)))
    matches = charset_normalizer.from_bytes(part, cp_isolation=_ENCODINGS, threshold=100)
    fitting = {name for match in matches for name in match.could_be_from_charset}
    encoding = codecs.lookup(next((name for name in _ENCODINGS if name in fitting), "utf-8")).name
    if encoding == "cp1252" and _OTHER_SCRIPT.search(part):
        raise _undecodable(file, "UTF-8 or Western European")
    return encoding


@contextmanager
def _decoding(file: File, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise _undecodable(file, encoding) from None


def _undecodable(file: File, encoding: str) -> InputError:
    return InputError(
        f"{file.name} is not {encoding} text throughout. Name its encoding, as in --encoding cp1252, cp1251 "
        "or shift_jis; if it is not a text table, give it the extension of its format."
    )


def decoded_size(file: File) -> int:
    return file.size * (_TYPICAL_COMPRESSION if file.compression else 1)


def byte_ranges(file: File, encoding: str) -> list[tuple[int, int] | None]:
    """Where to cut the file. None is all of a file that is small or can only be read from its start."""
    if file.size <= formats.PART_BYTES or file.compression or encoding not in ("utf-8", "cp1252"):
        return [None]
    return list(formats.even_cuts(file.size, formats.PART_BYTES))


def uncut_notes(pieces: Sequence[formats.Piece]) -> list[str]:
    return [
        f"{piece.file.name} can only be read from its start, so one worker reads it and must hold its "
        "features. Plain UTF-8 lines, several smaller files or Parquet are read in parallel."
        for piece in pieces
        if piece.size > 10 * formats.PART_BYTES
    ][:1]


def read_blocks(
    file: File, encoding: str, span: tuple[int, int] | None, find_start: FindStart
) -> Iterator[tuple[bytes, bool, bool]]:
    """Blocks of whole records, each with whether it begins the file and whether it ends it."""
    with _unpacked(file) as stream, _decoding(file, encoding):
        begins, ends = True, True
        if span is not None:
            start, stop = (_next_record(file, stream, offset, find_start) for offset in span)
            begins, ends = start == 0, stop == file.size
            stream.seek(start)
            stream = io.BytesIO(stream.read(stop - start))
        text = io.TextIOWrapper(stream, encoding, newline="")
        block = text.read(formats.BATCH_BYTES).removeprefix("\ufeff").encode()
        while window := text.read(WINDOW_BYTES).encode():
            # The file's last rows stay with many others, which settle their decimal mark and their totals.
            rest = text.read(formats.BATCH_BYTES).encode()
            cut = find_start(window) if 4 * len(rest) >= formats.BATCH_BYTES else None
            if cut is None:
                block += window + rest
            else:
                yield block + window[:cut], begins, False
                block, begins = window[cut:] + rest, False
        yield block, begins, ends


def _next_record(file: File, stream: IO[bytes], offset: int, find_start: FindStart) -> int:
    """Neighbouring tasks both call this for the cut between them, so they agree on it."""
    if offset in (0, file.size):
        return offset
    stream.seek(offset)
    window = stream.read(WINDOW_BYTES)
    found = find_start(window)
    if found is None:
        raise InputError(
            f"Found no whole row in the {len(window):,} bytes after byte {offset:,} of {file.name}. "
            "Look there for an unclosed quote or rows of another length, or convert the file to Parquet."
        )
    return offset + found
