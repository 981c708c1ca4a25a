"""Files of records that end at line breaks, read as UTF-8 in blocks of whole records."""

import codecs
import zipfile
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import IO, NamedTuple

import pyarrow as pa
from chardetng_py import EncodingDetector
from fsspec.compression import compr

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import FORMAT_OF, File
from daskcluster.wording import mention

# How far past a cut to look for the start of a record; and so the longest record of a large file.
WINDOW_BYTES = 2**20
_HEAD_BYTES, _HEAD_LINES = 2**20, 5
_TYPICAL_COMPRESSION = 5
_DETECTOR_STEP_BYTES = 2**16
# Python's names for what browsers, and so the detector, mean by these.
_CODECS = {"EUC-KR": "cp949", "Shift_JIS": "cp932", "GBK": "gb18030", "windows-874": "cp874"}

# Given bytes that begin anywhere, the offset of a record's start, or None if they show none.
FindStart = Callable[[bytes], int | None]
Span = tuple[int, int] | None  # a range of bytes, or the whole file


class Block(NamedTuple):
    text: bytes
    is_first: bool
    is_last: bool


@contextmanager
def _unpacked(file: File) -> Iterator[IO[bytes]]:
    with file.open() as stream:
        if file.compression == "zip":
            archive = zipfile.ZipFile(stream)
            members = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
            if len(members) != 1:
                raise InputError(f"{file.name} holds {len(members)} files, not one. Unpack it first.")
            yield archive.open(members[0])
        elif file.compression == "xz":
            yield compr["xz"](stream, mode="rb")
        else:
            yield pa.CompressedInputStream(stream, file.compression) if file.compression else stream


def _as_utf8(raw: IO[bytes], encoding: str) -> IO[bytes]:
    return (
        raw if encoding == "utf-8" else pa.transcoding_input_stream(pa.input_stream(raw), encoding, "utf-8")
    )


@contextmanager
def _decoding(file: File, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{file.name} is not {encoding} text throughout. Name its encoding with {mention('encoding')}. "
            f"If it is no text, the formats that are read end in {', '.join(FORMAT_OF)}."
        ) from None


def encoding_of(file: File) -> str:
    """Judged by the text around the first byte that is not ASCII, which may come late."""
    detector, steps_past_ascii = EncodingDetector(), 0
    reach = formats.PART_BYTES * file.size // max(1, decoded_size(file))
    with _unpacked(file) as stream:
        for _ in range(reach // _DETECTOR_STEP_BYTES + 2):
            step = stream.read(_DETECTOR_STEP_BYTES)
            if not steps_past_ascii and step.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                return "utf-16"
            if steps_past_ascii or not step.isascii():  # which the detector would take long to find
                detector.feed(step, last=not step)
                steps_past_ascii += 1
            if not step or steps_past_ascii == 2:
                break
    # A Western domain settles doubt for Windows-1252: a table may have no other letter than a £.
    name = detector.guess(tld=b"uk", allow_utf8=True)
    return codecs.lookup(_CODECS.get(name, name)).name


def encoding_notes(file: File, encoding: str, given: str | None) -> list[str]:
    if given or encoding.startswith("utf"):
        return []
    return [f"Read {file.name} as {encoding}; if its letters look wrong, pass {mention('encoding')}."]


def read_head(file: File, encoding: str) -> Block:
    """The file's first whole lines."""
    with _unpacked(file) as raw, _decoding(file, encoding):
        stream = _as_utf8(raw, encoding)
        head = stream.read(_HEAD_BYTES)
        while more := stream.read(len(head)):
            head += more
            if len(head.splitlines()) > _HEAD_LINES or len(head) > formats.PART_BYTES:
                head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
                break
    return Block(head.removeprefix(codecs.BOM_UTF8), True, not more)


def decoded_size(file: File) -> int:
    return file.size * (_TYPICAL_COMPRESSION if file.compression else 1)


def spans(file: File, encoding: str) -> dict[Span, int]:
    """Where to cut the file, and each span's size. Some files can only be read from their start."""
    if file.size <= formats.PART_BYTES or file.compression or not encoding.startswith(("utf-8", "cp125")):
        return {None: decoded_size(file)}
    return {(start, stop): stop - start for start, stop in formats.even_cuts(file.size, formats.PART_BYTES)}


def uncut_notes(pieces: Sequence[formats.Piece]) -> list[str]:
    return [
        f"{piece.file.name} can only be read from its start, so one worker reads it and must hold its "
        "features. Plain UTF-8 lines, several smaller files or Parquet are read in parallel."
        for piece in pieces
        if piece.size > 10 * formats.PART_BYTES
    ][:1]


def read_blocks(file: File, encoding: str, span: Span, find_start: FindStart) -> Iterator[Block]:
    with _unpacked(file) as raw, _decoding(file, encoding):
        if span is None:
            blocks = _read_ahead(_cut_stream(_as_utf8(raw, encoding), find_start))
        else:
            blocks = _cut_span(file, raw, encoding, span, find_start)
        with closing(blocks):
            for block in blocks:
                if not block.text.isascii():
                    block.text.decode()  # raises unless it is valid
                yield block


def _read_ahead(blocks: Iterator[Block]) -> Generator[Block, None, None]:
    """Unpacks the next block in a thread while the caller parses this one."""
    with ThreadPoolExecutor(1) as thread:
        ahead = thread.submit(next, blocks, None)
        while block := ahead.result():
            ahead = thread.submit(next, blocks, None)
            yield block


def _cut_span(
    file: File, raw: IO[bytes], encoding: str, span: tuple[int, int], find_start: FindStart
) -> Generator[Block, None, None]:
    lengths = formats.even_cuts(span[1] - span[0], formats.BATCH_BYTES)
    start = _next_record(file, raw, span[0], find_start)
    for _, length in lengths:
        stop = _next_record(file, raw, span[0] + length, find_start)
        if stop > start:
            raw.seek(start)
            text = raw.read(stop - start)
            text = text if encoding == "utf-8" else text.decode(encoding).encode()
            yield Block(text if start else text.removeprefix(codecs.BOM_UTF8), start == 0, stop == file.size)
            start = stop


def _cut_stream(stream: IO[bytes], find_start: FindStart) -> Iterator[Block]:
    held, is_first = [stream.read(formats.BATCH_BYTES).removeprefix(codecs.BOM_UTF8)], True
    while window := stream.read(WINDOW_BYTES):
        # The file's last rows stay with many others, from which a footer is told.
        rest = stream.read(formats.BATCH_BYTES)
        cut = find_start(window) if 4 * len(rest) >= formats.BATCH_BYTES else None
        if cut is not None:
            yield Block(b"".join([*held, window[:cut]]), is_first, False)
            held, is_first = [], False
        held += window[cut:], rest
    yield Block(b"".join(held), is_first, True)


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
