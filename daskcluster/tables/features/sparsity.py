"""Which features are sparse rows: wide vectors that came that way, and many one-hot dimensions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.arrow import is_sparse_vector
from daskcluster.tables.features.columns import MOST_DENSE, ColumnProfile
from daskcluster.tables.features.kinds import Category, Feature

# Each dimension has a name and a place in every center, in the model and in what describes the clusters.
MOST_SPARSE_DIMENSIONS = 2**21
_MOST_DENSITY = 0.1


def stays_sparse(column: str, kind: pa.DataType, profile: ColumnProfile) -> bool:
    """Whether a column of vectors is best left as sparse rows."""
    if profile.width > MOST_SPARSE_DIMENSIONS:
        raise InputError(
            f"The vectors in column {column!r} have {profile.width:,} dimensions, above the limit of "
            f"{MOST_SPARSE_DIMENSIONS:,}. Drop the unused ones, or hash into fewer."
        )
    is_thin = profile.stored <= _MOST_DENSITY * profile.width * profile.numbers
    return is_sparse_vector(kind) and profile.width > MOST_DENSE and is_thin


def with_sparse_categories(used: Sequence[Feature], profiles: Mapping[str, ColumnProfile]) -> list[Feature]:
    if sum(each.width for each in used if isinstance(each, Category)) <= MOST_DENSE:
        return list(used)
    return [_sparse(each, profiles[each.column]) if isinstance(each, Category) else each for each in used]


def _sparse(feature: Category, profile: ColumnProfile) -> Category:
    if feature.width > MOST_DENSE:
        # To fill a missing value with so many small shares would make its row dense, and move it little.
        return replace(feature, mean=feature.center, stored=1)
    return replace(feature, stored=1 + feature.width * profile.no_category // profile.categorized)
