"""clusters.csv: one row of figures for each cluster."""

from collections.abc import Mapping, Sequence

import numpy as np

from daskcluster.profiles.columns import CategoryProfile, ColumnProfile
from daskcluster.profiles.digest import Digest
from daskcluster.profiles.space import Space
from daskcluster.wording import free_name

_DIGITS = 12  # later ones depend on where the parts were cut


def cluster_table(
    digest: Digest,
    space: Space,
    ids: Sequence[int] | np.ndarray,
    profiles: Sequence[ColumnProfile] = (),
    more: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """The columns, with rows in the order of the ids: figures, the features' means, and `more` and profiles.

    A feature keeps its name, so another column that would share it becomes `size_2` and so on.
    """
    figures = {"cluster": np.asarray(ids), "size": digest.sizes, "share": digest.shares}
    if digest.is_weighted:
        figures["weight"] = digest.full_weights
    figures["spread"] = digest.spreads
    columns = {free_name(name, space.names): column for name, column in figures.items()}
    means = zip(space.names, space.kinds, digest.input_means(space)[:-1].T, strict=True)
    columns |= {name: column for name, kind, column in means if kind != "depth"}
    later = list((more or {}).items())
    if digest.outliers.any():
        later.append(("outliers", digest.outliers))
    for profile in profiles:
        later += _profile_columns(profile)
    for name, column in later:
        columns[free_name(name, columns)] = column
    order = np.argsort(ids)
    return {name: trimmed(column[order]) for name, column in columns.items()}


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
