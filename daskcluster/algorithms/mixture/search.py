"""A way out of poor local optima, on a sample: split every component, then merge the cheapest pairs.

EM cannot move a component from a group that has two to a pair of groups that share one, which is how k-means
leaves groups of unequal sizes. Splitting and merging can (after Ueda, Nakano, Ghahramani and Hinton, 2000).
"""

import numpy as np

from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.mixture.em import EM, LEAST_RIDGE, Components, Ridge, Round, outer, per_component
from daskcluster.algorithms.mixture.model import MixtureModel, SingularError, dense
from daskcluster.engine.blocks import Block
from daskcluster.kernels.gaussians import judge

_MOST_CYCLES = 4
_ROUNDS_WHEN_SPLIT, _MOST_ROUNDS = 8, 50
_PARTING = 0.7  # standard deviations from a component's mean to those of its halves
_MERGED_AT_ONCE = 0.5  # of the components that are still too many
_MOST_JUDGED = 2**20  # rows x components


def search(em: EM, sample: Block, best: Round, tol: float, run: Run) -> Round:
    """Improve a mixture that has settled on the sample, which `em` works on."""
    k, random = best.model.n_clusters, run.random("splits")
    for _ in range(_MOST_CYCLES):
        if run.deadline.passed:
            break
        try:
            model = em.settle(_split(best.model, random), tol, _ROUNDS_WHEN_SPLIT, run.deadline).model
            while model.n_clusters > k:
                model = _merge_some(model, sample, int(np.ceil(_MERGED_AT_ONCE * (model.n_clusters - k))))
            trial = em.settle(model, tol, _MOST_ROUNDS, run.deadline)
        except SingularError:  # with little or no ridge, a half can collapse where the whole did not
            break
        gain = trial.log_likelihood - best.log_likelihood
        best = trial if gain > 0 else best
        if gain < 10 * tol:
            break
    return best


def _as_model(components: Components, like: MixtureModel) -> MixtureModel:
    """The spreads come from a model, so they hold its ridge already, but a merged one can be far wider."""
    return components.as_model(like.covariance, Ridge(np.zeros(1), LEAST_RIDGE))


def _split(model: MixtureModel, random: np.random.Generator) -> MixtureModel:
    """Each component as two, apart along its longest axis if it has one, else along a random line."""
    spreads = model.spreads
    lines = random.normal(size=model.centers.shape)
    lines /= np.linalg.norm(lines, axis=1, keepdims=True)
    if spreads.ndim == 2:
        steps = lines * np.sqrt(spreads)
    else:
        # By way of the root, a step is one standard deviation long however unlike the features' units are.
        roots = np.linalg.cholesky(spreads)
        if model.covariance == "full":
            lines = np.linalg.eigh(roots.swapaxes(1, 2) @ roots)[1][:, :, -1]
        steps = (roots * lines[:, None]).sum(axis=2)
    means = np.concatenate([model.centers + _PARTING * steps, model.centers - _PARTING * steps])
    narrower = spreads - outer(_PARTING * steps, spreads)
    return _as_model(
        Components(np.tile(model.weights, 2), means, np.concatenate([narrower, narrower])), model
    )


def _merged(model: MixtureModel, pairs: np.ndarray) -> Components:
    """For each pair, the one component with the same weight, mean and covariance."""
    (left, right), spreads = pairs.T, model.spreads
    masses = model.weights[left] + model.weights[right]
    share, gaps = model.weights[right] / masses, model.centers[right] - model.centers[left]
    part = per_component(share, spreads)
    spreads = (1 - part) * spreads[left] + part * spreads[right] + part * (1 - part) * outer(gaps, spreads)
    return Components(masses, model.centers[left] + share[:, None] * gaps, spreads)


def _merge_some(model: MixtureModel, sample: Block, count: int) -> MixtureModel:
    """Merge up to `count` pairs: those whose merging lowers the sample's likelihood least."""
    pairs, losses = _candidates(model, sample.part(0, min(len(sample), _MOST_JUDGED // model.n_clusters)))
    chosen, alone = [], np.ones(model.n_clusters, bool)
    for pair in pairs[np.argsort(losses, kind="stable")[:count]]:
        if alone[pair].all():
            alone[pair] = False
            chosen.append(pair)
    kept = (model.weights[alone], model.centers[alone], model.spreads[alone])
    joined = map(np.concatenate, zip(kept, _merged(model, np.array(chosen)), strict=True))
    return _as_model(Components(*joined), model)


def _candidates(model: MixtureModel, rows: Block) -> tuple[np.ndarray, np.ndarray]:
    """Each component with the one that shares most of its rows, and what merging the two would lose."""
    _, log_densities, shares = judge(dense(rows), model.gaussians, every_component=True)
    overlaps = shares.T @ shares
    np.fill_diagonal(overlaps, -1)
    pairs = np.unique(np.sort(np.column_stack([np.arange(len(overlaps)), overlaps.argmax(axis=1)])), axis=0)
    merged = _merged(model, pairs)
    _, their_log_densities, theirs = judge(
        dense(rows), _as_model(merged, model).gaussians, every_component=True
    )
    theirs *= merged.masses.sum() * np.exp(np.minimum(their_log_densities - log_densities, 100))[:, None]
    ratios = np.maximum(1 - shares[:, pairs[:, 0]] - shares[:, pairs[:, 1]], 0) + theirs
    return pairs, -(np.log(ratios + 1e-300) * rows.row_weights[:, None]).sum(axis=0)
