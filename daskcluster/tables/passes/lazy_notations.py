"""The notations of a Dask frame's columns, for labelling its partitions one at a time."""

from typing import TYPE_CHECKING

from daskcluster.tables.cells.notation import Notation
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.questions import Questions
from daskcluster.tables.passes.chunks import numeric_columns
from daskcluster.tables.passes.scan import scan_table
from daskcluster.tables.passes.text_columns import text_names
from daskcluster.tables.sources.frames import as_arrow, open_frame
from daskcluster.tables.sources.options import ReadOptions

if TYPE_CHECKING:
    import dask.dataframe as dd


def lazy_notations(frame: "dd.DataFrame", features: Features) -> dict[str, Notation]:
    """Costs a pass only if the frame holds a feature's numbers as text."""
    own = {str(name): name for name in frame.columns}
    numeric = numeric_columns(features, list(own))
    # Dask gives text a type of its own, unlike vectors, which are Python objects.
    if not (names := text_names(as_arrow(frame._meta[[own[name] for name in numeric]]).schema)):
        return {}
    table = open_frame(frame[[own[name] for name in names]], ReadOptions())
    scan = scan_table(table, Questions(names, None, features.markers_for(names), "mean"))
    for name in names:
        scan.require_one_notation(name)
    return scan.notations
