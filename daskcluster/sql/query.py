"""The query that gives each row of a table its cluster."""

import csv
from collections.abc import Mapping
from typing import get_args

import numpy as np
from sqlglot import ErrorLevel, exp

from daskcluster.algorithms.hierarchy.model import TreeModel
from daskcluster.algorithms.model import Model
from daskcluster.errors import InputError
from daskcluster.sql.assignment import count_numbers, define_assignment
from daskcluster.sql.dialects import Dialect
from daskcluster.sql.features import define_features
from daskcluster.sql.steps import Steps
from daskcluster.sql.syntax import case, name, text, whole
from daskcluster.tables.features.encoding import Features
from daskcluster.wording import counted, free_name, mention

# Every center is written out in full. These keep a query under PostgreSQL's 1,664 columns and, as a rule,
# under BigQuery's million characters.
MOST_FEATURES = 1000
MOST_NUMBERS = 12_000
_MOST_BIGQUERY_CHARACTERS = 1_024_000
_MOST_NUMBERS_INDENTED = 1000  # beyond which nobody reads the query, and indenting would triple its length


def labelling_query(
    model: Model,
    features: Features,
    ids: np.ndarray,
    table: str,
    dialect: Dialect,
    names: Mapping[int, str],
) -> str:
    """`ids` has the published id of each of the model's clusters."""
    if dialect not in get_args(Dialect):
        raise InputError(
            f"{mention('dialect')} is {dialect!r}, but it must be one of {', '.join(get_args(Dialect))}."
        )
    if features.text:
        raise InputError(
            "SQL cannot split documents into words as the model does. Label the rows with predict."
        )
    numbers = count_numbers(model)
    if features.n_features > MOST_FEATURES or numbers > MOST_NUMBERS:
        fewer = mention("summary_size") if isinstance(model, TreeModel) else mention("n_clusters")
        raise InputError(
            f"The model is too large for a query: it has {counted(features.n_features, 'feature')} and "
            f"{numbers:,} numbers, and the limits are {MOST_FEATURES:,} and {MOST_NUMBERS:,}. Label the rows "
            f"with predict, or fit with fewer features or a lower {fewer}."
        )
    taken = {column.lower() for column in (*features.columns, *features.left_out)}
    steps = Steps(dialect, taken)
    results = define_assignment(steps, model, ids, define_features(steps, features))
    if named := [(whole(each), text(names[each])) for each in sorted(names) if each in ids]:
        results["cluster_name"] = case(named, of=results["cluster"].copy())
    query = steps.query(_table(table, dialect), {free_name(each, taken): results[each] for each in results})
    sql = query.sql(
        dialect, copy=False, pretty=numbers <= _MOST_NUMBERS_INDENTED, unsupported_level=ErrorLevel.RAISE
    )
    if dialect == "bigquery" and len(sql) > _MOST_BIGQUERY_CHARACTERS:
        raise InputError(
            f"The query has {len(sql):,} characters, and BigQuery takes {_MOST_BIGQUERY_CHARACTERS:,}. "
            "Label the rows with predict, or fit with fewer features or clusters."
        )
    return sql


def _table(table: str, dialect: Dialect) -> exp.Table:
    """A name, perhaps after a schema and a catalog. Double quotes protect a dot within one."""
    parts = next(csv.reader([table], delimiter="."), []) if table.isprintable() else []
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise InputError(
            f"{mention('table')} is {table!r}, but it must be a name such as customers or sales.customers."
        )
    keys = ("this", "db", "catalog")
    return exp.Table(**{key: name(part, dialect) for key, part in zip(keys, reversed(parts), strict=False)})
