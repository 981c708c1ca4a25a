from collections import Counter

import pyarrow as pa
import pytest

from daskcluster.tables.sources import formats
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.source import find_source
from daskcluster.wording import spell


class Read(dict):
    """An input's cells by column, as its reader gives them."""

    def __init__(self, *inputs, markers=(), **options):
        self.opened = find_source(inputs, ReadOptions(**options), markers=markers).open()
        self.schema = next(iter(self.opened.schemas.values()))
        tables = [rows for piece in self.opened.pieces for rows in piece.read(self.schema.names)]
        skipped = sum(map(formats.skipped_in, tables), Counter())
        self.notes = spell(" ".join([*self.opened.notes, *formats.skipped_notes(skipped)]), "command line")
        super().__init__(pa.concat_tables(tables, promote_options="permissive").to_pydict())


@pytest.fixture
def read():
    return Read
