"""From a table to the vocabulary of its documents."""

from dataclasses import replace

import numpy as np

from daskcluster.errors import InputError
from daskcluster.tables.features import defaults
from daskcluster.tables.features.checks import check_cells, check_schema
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.options import FeatureOptions
from daskcluster.tables.features.questions import Questions
from daskcluster.tables.features.request import Request
from daskcluster.tables.features.text import Text
from daskcluster.tables.names import find_columns
from daskcluster.tables.passes.dataset import Dataset, assemble
from daskcluster.tables.passes.scan import scan_table
from daskcluster.tables.sources.table import Table
from daskcluster.wording import mention


def choose_text(table: Table, name: str, options: FeatureOptions) -> Dataset:
    request = Request.of(options, table.schema.names, None, "none")
    [column], weights = find_columns([name], table.schema.names, mention("text")), request.weight_column
    if reason := request.left_out.get(column):
        raise InputError(f"{column!r} is the {mention('text')} and is also {reason}; choose one.")
    check_schema(table, column, Text.kind)
    if weights:
        check_schema(table, weights, "number")
    questions = Questions([column], weights, request.markers, request.missing, documents=column)
    facts = scan_table(table, questions)
    check_cells(facts, Text(column), request.missing, fitting=True)
    if (tally := facts.profiles[column].terms) and not tally.exact:
        tally = scan_table(table, replace(questions, only_terms=tally.terms)).profiles[column].terms
    assert tally is not None
    unfit = defaults.unfit_by_name_or_type(table)
    left_out = {
        other: unfit[other] if unfit.get(other) in defaults.BOOKKEEPING else "the text is used instead"
        for other in table.schema.names
        if other != column
    }
    features = Features(
        (Text(column).fitted(tally, options.stop_words or ()),),
        left_out | request.left_out,
        "none",
        request.missing,
        request.markers,
        weights,
        np.dtype(np.float32),
    )
    return assemble(table, features, facts)
