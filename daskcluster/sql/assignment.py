"""From a row's features to its cluster, in SQL. The counterpart of `Model.assign`.

Every kind of model gives a row several costs, and the lowest settles its cluster. Of equal costs the first
wins, as in `predict`.
"""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from daskcluster.algorithms.balanced.model import PricedModel
from daskcluster.algorithms.hierarchy.model import TreeModel
from daskcluster.algorithms.mixture.model import MixtureModel
from daskcluster.algorithms.mixture.settings import has_correlations
from daskcluster.algorithms.model import Model
from daskcluster.errors import InputError
from daskcluster.sql.steps import Steps
from daskcluster.sql.syntax import Sql, call, case, chain, least, minus, number, over, whole

_LARGEST_EXPONENT = 700  # PostgreSQL stops where EXP would round to 0


def count_numbers(model: Model) -> int:
    """How many numbers the model's costs hold."""
    if type(model) not in (Model, PricedModel, TreeModel, MixtureModel):
        raise InputError(
            f"SQL cannot express a model of the kind {model.KIND!r}. Label the rows with predict."
        )
    if isinstance(model, MixtureModel) and has_correlations(model.covariance):
        return model.centers.size * (model.centers.shape[1] + 1) // 2
    return model.tree.centers.size if isinstance(model, TreeModel) else model.centers.size


def define_assignment(steps: Steps, model: Model, ids: np.ndarray, row: list[Sql]) -> dict[str, Sql]:
    """A row's cluster id and distance, and the model's `extra_columns`."""
    length = None
    if model.metric == "cosine":
        length = steps.define("length", call("SQRT", _squared_distance(row, np.zeros(len(row)))))
        steps.next()
        divisor = case([(length.eq(0), number(1))], length.copy())
        row = [steps.define("x", over(value, divisor.copy())) for value in row]
        steps.next()
    lowest = steps.define("lowest", least(_costs(model, row), steps.dialect))
    steps.next()
    owners = ids[model.tree.clusters] if isinstance(model, TreeModel) else ids
    nearest = case(zip(_costs(model, row), map(whole, owners), strict=True), of=lowest.copy())
    if length is not None:  # A row of zeros is equally far from all centers, but for rounding.
        nearest = case([(length.eq(0), whole(ids[model.predict(np.zeros((1, len(row))))[0]]))], nearest)
    cluster = steps.define("cluster", nearest)
    steps.next()
    square = lowest
    if type(model) is not Model:
        own = zip(map(whole, ids), (_squared_distance(row, center) for center in model.centers), strict=True)
        square = case(own, of=cluster.copy())
    distance = steps.define(
        "distance",
        call("SQRT", square)
        if length is None
        else case([(length.eq(0), number(1))], over(square, number(2))),
    )
    results = {"cluster": cluster, "distance": distance}
    if model.cutoff is not None:
        results["outlier"] = distance > number(model.cutoff)
    if isinstance(model, MixtureModel):
        results["probability"] = steps.define("probability", _probability(_costs(model, row), lowest))
    return results


def _costs(model: Model, row: Sequence[Sql]) -> list[Sql]:
    if isinstance(model, MixtureModel):
        return _mixture_costs(model, row)
    if isinstance(model, PricedModel):
        pairs = zip(model.centers, model.prices - model.prices.min(), strict=True)
        return [minus(_squared_distance(row, center), -price) for center, price in pairs]
    targets = model.tree.centers if isinstance(model, TreeModel) else model.centers
    return [_squared_distance(row, target) for target in targets]


def _mixture_costs(model: MixtureModel, row: Sequence[Sql]) -> list[Sql]:
    """Minus twice the logarithm of each component's weight times its density, but for a shared constant."""
    k, d = model.centers.shape
    if has_correlations(model.covariance):
        factors = list(np.broadcast_to(model.factors, (k, d, d)))
    else:
        factors = [np.diag(each) for each in np.broadcast_to(model.factors.reshape(k, -1), (k, d))]
    costs = []
    for center, factor, weight in zip(model.centers, factors, model.weights, strict=True):
        whitened = [
            chain(
                exp.Add,
                [_times(minus(row[i].copy(), center[i]), column[i]) for i in np.flatnonzero(column).tolist()],
            )
            for column in factor.T
        ]
        # A component of no weight must never be the likeliest.
        constant = 2 * (np.log(weight) + np.log(factor.diagonal()).sum()) if weight else -1e300
        costs.append(minus(_sum_of_squares(whitened), constant))
    return costs


def _probability(costs: Sequence[Sql], lowest: Sql) -> Sql:
    """Of the likeliest component."""
    odds = []
    for cost in costs:
        excess = over(exp.Sub(this=cost, expression=lowest.copy()), number(2))
        odds.append(case([(excess > _LARGEST_EXPONENT, number(0))], call("EXP", _times(excess, -1))))
    return over(number(1), exp.Paren(this=chain(exp.Add, odds)))


def _times(value: Sql, factor: float) -> Sql:
    return exp.Mul(this=number(factor), expression=exp.Paren(this=value))


def _squared_distance(row: Sequence[Sql], center: np.ndarray) -> Sql:
    pairs = zip(row, center.tolist(), strict=True)
    return _sum_of_squares([minus(exp.column(value.name), each) for value, each in pairs])


def _sum_of_squares(values: Sequence[Sql]) -> Sql:
    return chain(exp.Add, [call("POWER", value, whole(2)) for value in values])
