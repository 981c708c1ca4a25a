"""clusters.csv: one row of figures for each cluster."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from daskcluster.profiles.columns import CategoryProfile, ColumnProfile
from daskcluster.profiles.digest import Digest
from daskcluster.profiles.space import Space
from daskcluster.profiles.topics import Topics
from daskcluster.wording import free_name

_DIGITS = 12  # later ones depend on where the parts were cut
_MANY_MEANS = 2**18  # from here, those of a vector have the digits of a float32
_MOST_MEANS = 2**23  # about 100 MB of text
_MOST_SPARSE_COLUMNS = 2000  # for one column of the input


def listed_features(space: Space, n_clusters: int) -> np.ndarray:
    """The features whose means are columns: never terms, nor vectors and categories past a limit."""
    listed = ~space.of_kind("depth", "term")
    if space.sparse:
        wide = {column for column, width in Counter(space.columns).items() if width > _MOST_SPARSE_COLUMNS}
        listed &= np.array([column not in wide for column in space.columns])
    if n_clusters * listed.sum() > _MOST_MEANS:
        listed &= ~space.of_kind("vector", "category")
    return listed


def cluster_table(
    digest: Digest,
    space: Space,
    ids: Sequence[int] | np.ndarray,
    profiles: Sequence[ColumnProfile] = (),
    more: Mapping[str, np.ndarray] | None = None,
    topics: Topics | None = None,
) -> dict[str, np.ndarray]:
    """The columns, with rows in the order of the ids: figures, the features' means, and `more` and profiles.

    A feature keeps its name, so another column that would share it becomes `size_2` and so on.
    """
    figures = {"cluster": np.asarray(ids), "size": digest.sizes, "share": digest.shares}
    if digest.is_weighted:
        figures["weight"] = digest.full_weights
    figures["spread"] = digest.spreads
    order = np.argsort(ids)
    means = _means(digest, space, order)
    columns = {free_name(name, means): trimmed(column[order]) for name, column in figures.items()} | means
    later = list((more or {}).items())
    if topics:
        later.append(("terms", np.array([", ".join(terms) or None for terms in topics.terms], object)))
        later.append(("typical", np.array([next(iter(each), None) for each in topics.typical], object)))
    if digest.outliers.any():
        later.append(("outliers", digest.outliers))
    for profile in profiles:
        later += _profile_columns(profile)
    for name, column in later:
        columns[free_name(name, columns)] = trimmed(column[order])
    return columns


def _means(digest: Digest, space: Space, order: np.ndarray) -> dict[str, np.ndarray]:
    listed = listed_features(space, len(order))
    (features,) = np.nonzero(listed | space.of_kind("depth"))
    means = digest.input_means(space, features)[order]
    is_short = means.size > _MANY_MEANS and abs(means).max() < np.finfo(np.float32).max
    return {
        space.names[feature]: column.astype(np.float32)
        if is_short and space.kinds[feature] == "vector"
        else trimmed(column)
        for feature, column in zip(features, means.T, strict=True)
        if listed[feature]
    }


def trimmed(values: np.ndarray) -> np.ndarray:
    """Floats without their last digits."""
    if values.dtype.kind != "f":
        return values
    # Scaled by a power of ten that a float holds exactly, so that the result prints as a short decimal.
    with np.errstate(all="ignore"):
        decimals = np.nan_to_num(_DIGITS - 1 - np.floor(np.log10(abs(values))), posinf=0, neginf=0)
        factors = 10.0 ** np.clip(decimals, 0, 22)
        return np.where((decimals >= 0) & (decimals <= 22), np.rint(values * factors) / factors, values)


def _profile_columns(profile: ColumnProfile) -> list[tuple[str, np.ndarray]]:
    name = profile.name
    if isinstance(profile, CategoryProfile):
        shares = zip(profile.categories, profile.shares[:-1].T, strict=True)
        return [] if profile.clustered else [(f"{name}={category}", column) for category, column in shares]
    low, median, high = profile.quantiles[:-1].T
    mean = [] if profile.clustered else [(name, profile.means[:-1])]
    return [*mean, (f"{name}_median", median), (f"{name}_p5", low), (f"{name}_p95", high)]
