"""The query that gives each row of a table its cluster. The counterpart of `Model.assign`."""

import csv
from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
from sqlglot import ErrorLevel, exp

from daskcluster.algorithms.balanced.model import PricedModel
from daskcluster.algorithms.hierarchy.model import TreeModel
from daskcluster.algorithms.model import Model
from daskcluster.errors import InputError
from daskcluster.sql.dialects import Dialect
from daskcluster.sql.features import define_features
from daskcluster.sql.steps import Steps
from daskcluster.sql.syntax import Sql, call, case, chain, least, minus, name, number, over, text, whole
from daskcluster.tables.features.encoding import Features
from daskcluster.wording import free_name, mention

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
    outlier_distance: float | None,
) -> str:
    """`ids` has the published id of each of the model's clusters."""
    if dialect not in get_args(Dialect):
        raise InputError(
            f"{mention('dialect')} is {dialect!r}, but it must be one of {', '.join(get_args(Dialect))}."
        )
    targets = _targets(model)
    if features.n_features > MOST_FEATURES or targets.size > MOST_NUMBERS:
        fewer = mention("summary_size") if isinstance(model, TreeModel) else mention("n_clusters")
        raise InputError(
            f"The model is too large for a query: it compares a row with {len(targets):,} centers of "
            f"{features.n_features:,} features, and the limits are {MOST_NUMBERS:,} numbers in all and "
            f"{MOST_FEATURES:,} features. Label the rows with predict, or fit with fewer "
            f"features or a lower {fewer}."
        )
    taken = {column.lower() for column in (*features.columns, *features.left_out)}
    steps = Steps(dialect, taken)
    cluster, distance = _define_assignment(steps, model, ids, define_features(steps, features))
    results = {"cluster": cluster, "distance": distance}
    if named := [(whole(each), text(names[each])) for each in sorted(names) if each in ids]:
        results["cluster_name"] = case(named, of=cluster.copy())
    if outlier_distance is not None:
        results["outlier"] = distance > number(outlier_distance)
    query = steps.query(_table(table, dialect), {free_name(each, taken): results[each] for each in results})
    sql = query.sql(
        dialect, copy=False, pretty=targets.size <= _MOST_NUMBERS_INDENTED, unsupported_level=ErrorLevel.RAISE
    )
    if dialect == "bigquery" and len(sql) > _MOST_BIGQUERY_CHARACTERS:
        raise InputError(
            f"The query has {len(sql):,} characters, and BigQuery takes {_MOST_BIGQUERY_CHARACTERS:,}. "
            "Label the rows with predict, or fit with fewer features or clusters."
        )
    return sql


def _targets(model: Model) -> np.ndarray:
    """The points among which a row's nearest one settles its cluster."""
    if type(model) not in (Model, PricedModel, TreeModel):
        raise InputError(
            f"SQL cannot express a model of the kind {model.KIND!r}. Label the rows with predict."
        )
    return model.tree.centers if isinstance(model, TreeModel) else model.centers


def _define_assignment(steps: Steps, model: Model, ids: np.ndarray, row: list[Sql]) -> tuple[Sql, Sql]:
    """A row's cluster id and its distance."""
    length = None
    if model.metric == "cosine":
        length = steps.define("length", call("SQRT", _squared_distance(row, np.zeros(len(row)))))
        steps.next()
        divisor = case([(length.eq(0), number(1))], length.copy())
        row = [steps.define("x", over(value, divisor.copy())) for value in row]
        steps.next()
    targets = _targets(model)
    prices = model.prices - model.prices.min() if isinstance(model, PricedModel) else np.zeros(len(targets))

    def costs() -> list[Sql]:
        return [
            minus(_squared_distance(row, each), -price) for each, price in zip(targets, prices, strict=True)
        ]

    lowest = steps.define("lowest", least(costs(), steps.dialect))
    steps.next()
    # Of equal costs the first wins, as in `predict`.
    owners = ids[model.tree.clusters] if isinstance(model, TreeModel) else ids
    nearest = case(zip(costs(), map(whole, owners), strict=True), of=lowest.copy())
    if length is not None:  # A row of zeros is equally far from all centers, but for rounding.
        nearest = case([(length.eq(0), whole(ids[model.predict(np.zeros((1, len(row))))[0]]))], nearest)
    cluster = steps.define("cluster", nearest)
    steps.next()
    square = lowest
    if type(model) is not Model:
        own = [
            (whole(each), _squared_distance(row, center))
            for each, center in zip(ids, model.centers, strict=True)
        ]
        square = case(own, of=cluster.copy())
    if length is None:
        distance = steps.define("distance", call("SQRT", square))
    else:
        distance = steps.define("distance", case([(length.eq(0), number(1))], over(square, number(2))))
    return cluster, distance


def _squared_distance(row: Sequence[Sql], center: np.ndarray) -> Sql:
    pairs = zip(row, center.tolist(), strict=True)
    return chain(
        exp.Add, [call("POWER", minus(exp.column(value.name), each), whole(2)) for value, each in pairs]
    )


def _table(table: str, dialect: Dialect) -> exp.Table:
    """A name, perhaps after a schema and a catalog. Double quotes protect a dot within one."""
    parts = next(csv.reader([table], delimiter="."), []) if table.isprintable() else []
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise InputError(
            f"{mention('table')} is {table!r}, but it must be a name such as customers or sales.customers."
        )
    keys = ("this", "db", "catalog")
    return exp.Table(**{key: name(part, dialect) for key, part in zip(keys, reversed(parts), strict=False)})
