import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from daskcluster.kernels.data import as_data
from daskcluster.kernels.transport import Costs, cheapest, transport


def least_cost(costs, masses, least, most):
    n, k = costs.shape
    sizes = np.kron(np.ones(n), np.eye(k))
    limits = np.repeat([most, -least], k)
    return linprog(
        costs.ravel(), np.vstack([sizes, -sizes]), limits, np.kron(np.eye(n), np.ones(k)), masses
    ).fun


@given(st.integers(0, 2**32), st.integers(1, 7), st.booleans(), st.sampled_from([1, 50]), st.integers(0, 4))
def test_the_flow_costs_what_a_linear_program_finds(squares, seed, k, tied, heaviest, slack):
    random = np.random.default_rng(seed)
    X, centers = random.normal(size=(40, 2)), random.normal(size=(k, 2))
    X, centers = (X.round(), centers.round()) if tied else (X, centers)
    masses, prices = (
        random.integers(1, heaviest + 1, len(X)),
        random.normal(size=k) * random.integers(2, size=k),
    )
    least, most = masses.sum() // k - slack, -(-masses.sum() // k) + slack
    labels, margins = cheapest(Costs(as_data(X), centers, np.zeros(len(X))), prices)
    order = np.lexsort((margins, labels))
    X, labels, margins, masses = X[order], labels[order], margins[order], masses[order]
    sizes = np.bincount(labels, masses, k).astype(np.int64)

    costs = Costs(as_data(X), centers, np.zeros(len(X)))
    flow = transport(costs, prices, labels, margins, masses, sizes, (least, most))

    moved = np.zeros((len(X), k))
    np.add.at(moved, (flow.pieces["row"], flow.pieces["cluster"]), flow.pieces["mass"])
    np.testing.assert_array_equal(moved.sum(axis=1), masses)
    assert least <= moved.sum(axis=0).min() <= moved.sum(axis=0).max() <= most
    assert (moved * squares(X, centers)).sum() == pytest.approx(
        least_cost(squares(X, centers), masses, least, most)
    )
    priced = squares(X, centers) + flow.prices[:k]
    assert (priced - priced.min(axis=1, keepdims=True))[moved > 0].max() < 1e-9
