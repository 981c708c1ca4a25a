"""Arrow IPC: files, which are Feather and are cut at their batches, and streams."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import typed
from daskcluster.tables.sources.source import Files


@dataclass(frozen=True)
class Batches:
    file: File
    size: int
    numbers: range | None  # None is all of a stream
    first_row: int = 0
    index: tuple[str, range] | None = None

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        position = self.first_row
        with _open(self.file) as reader:
            for batch in reader if self.numbers is None else map(reader.get_batch, self.numbers):
                step = len(batch) * formats.BATCH_BYTES // max(1, batch.get_total_buffer_size())
                for start, stop in formats.even_cuts(len(batch), step):
                    rows = typed.plain(pa.Table.from_batches([batch[start:stop]]))
                    yield typed.with_index(rows, self.index, position + start)
                position += len(batch)


def open_files(source: Files) -> formats.Opened:
    pieces, schemas = [], {}
    for file in source.files:
        with _open(file) as reader:
            stored, index = reader.schema, None
            if isinstance(reader, pa.ipc.RecordBatchStreamReader):
                pieces.append(Batches(file, file.size, None))
            elif count := reader.num_record_batches:
                # The footer does not tell the batches' sizes, so the first stands for all.
                size = max(reader.get_batch(0).get_total_buffer_size(), file.size // count, 1)
                lengths = [0] * count
                if not set(typed.row_labels(stored)) <= set(stored.names):
                    lengths = [len(reader.get_batch(number)) for number in range(count)]
                    index = typed.range_index(stored, sum(lengths))
                for start, stop in formats.even_cuts(count, formats.PART_BYTES // size):
                    pieces.append(
                        Batches(file, size * (stop - start), range(start, stop), sum(lengths[:start]), index)
                    )
        empty = typed.plain_schema(stored, file.name).empty_table()
        schemas[file.name] = typed.with_index(empty, index, 0).schema
    labels = [name for name in typed.row_labels(stored) if name in schemas[file.name].names]
    return formats.Opened(pieces, schemas, row_labels=labels)


@contextmanager
def _open(file: File) -> Iterator[pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader]:
    with file.open() as stream:
        is_file = stream.read(6) == b"ARROW1"
        stream.seek(0)
        with (pa.ipc.open_file if is_file else pa.ipc.open_stream)(
            pa.OSFile(file.path) if file.is_local else stream
        ) as reader:
            yield reader
