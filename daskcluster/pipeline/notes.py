"""What the reader of a fit should not miss."""

from collections.abc import Iterator

import numpy as np

from daskcluster.pipeline.fitting import Fitted
from daskcluster.pipeline.labelling import Labelled
from daskcluster.pipeline.previous import History
from daskcluster.pipeline.recipe import Recipe
from daskcluster.profiles.table import listed_features
from daskcluster.tables.names import select_columns
from daskcluster.wording import counted, listing, mention

# Options whose change gives the clusters another meaning.
_MEANING = ("algorithm", "metric", "scale", "missing", "na_values", "weight_column")


def fit_notes(
    fitted: Fitted, labelled: Labelled, ids: np.ndarray, recipe: Recipe, history: History
) -> Iterator[str]:
    yield from [*fitted.notes, *fitted.fit.notes]
    if not fitted.fit.converged:
        yield f"The fit stopped at {mention('max_iter')} or {mention('max_time')}, before it had converged."
    if unknown := sorted(dict(recipe.profile.names).keys() - set(ids.tolist())):
        yield f"{mention('names')} names {', '.join(map(str, unknown))}, but no cluster has such an id."
    asked = select_columns(
        recipe.profile.describe or (), labelled.data.table.schema.names, mention("describe")
    )
    profiled = {profile.name for profile in labelled.profiles} | set(labelled.data.features.columns)
    profiled |= {labelled.topics.column} if labelled.topics else set()
    if skipped := [name for name in asked if name not in profiled]:
        yield f"Not described, as they are empty or nearly every value is different: {listing(skipped)}."
    if recipe.features.stop_words and not labelled.topics:
        yield f"{mention('stop_words')} was not used, as there are no documents. See {mention('text')}."
    space = labelled.contrast.space
    if not space.sparse and (space.of_kind("vector", "category") & ~listed_features(space, len(ids))).any():
        yield "There are too many means for clusters.csv to list. The model has the centers."
    if history.previous:
        earlier = history.previous.recipe({}, recipe.spelling).in_effect()
        earlier["scale"] = history.previous.model.features.scale
        if changed := [
            name for name in _MEANING if recipe.given.get(name, earlier.get(name)) != earlier.get(name)
        ]:
            options = ", ".join(map(mention, changed))
            yield f"The previous result was made with another {options}; that can look like drift."
    elif history.used_ids:
        yield (
            "No earlier date has a result to follow, so only a cluster that matches one of the nearest "
            "date's shares its id."
        )


def repeated_keys_note(key: str, n_rows: int) -> list[str]:
    note = f"The moves leave out {counted(n_rows, 'row')} whose {key!r} is missing or repeated."
    return [note] if n_rows else []
