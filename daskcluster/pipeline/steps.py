"""The pipeline, which `fit_table` and jobs both run: read, prepare, fit, label, describe."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.model import Model
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.drift.baseline import Baseline
from daskcluster.drift.coverage import Coverage
from daskcluster.drift.ids import first_ids, match_ids, starting_centers
from daskcluster.drift.verdict import measure_drift
from daskcluster.engine.rows import open_rows
from daskcluster.options.declaration import Given
from daskcluster.pipeline.fitting import Fitted, fit_rows
from daskcluster.pipeline.labelling import Labelled, label_table
from daskcluster.pipeline.outcome import Outcome
from daskcluster.pipeline.recipe import Recipe
from daskcluster.pipeline.records import Summary
from daskcluster.pipeline.summary import Stopwatch, summarize
from daskcluster.pipeline.table_model import TableModel, space_of
from daskcluster.profiles.space import Space
from daskcluster.storage.folder import Folder
from daskcluster.tables.features.choice import apply_features, choose_features
from daskcluster.tables.features.markers import every_marker
from daskcluster.tables.features.options import FeatureOptions
from daskcluster.tables.labels.options import LabelOptions
from daskcluster.tables.names import find_columns
from daskcluster.tables.passes.dataset import Dataset
from daskcluster.tables.sources.source import Files, Source
from daskcluster.tables.sources.table import Table, open_source
from daskcluster.wording import Spelling, mention

# Options whose change gives the clusters another meaning.
_MEANING = ("algorithm", "metric", "scale", "missing", "na_values", "weight_column")


class Previous(NamedTuple):
    """The result that a fit follows."""

    model: TableModel
    summary: Summary
    name: str

    def recipe(self, given: Given, spelling: Spelling) -> Recipe:
        return Recipe.following(self.summary["settings"], self.model.model.n_clusters, given, spelling)


@dataclass(frozen=True)
class History:
    """What earlier results ask of a fit's clusters and ids."""

    previous: Previous | None = None
    used_ids: Collection[int] = ()  # a new cluster gets an id above these
    relative: TableModel | None = None  # with no previous result: a model whose ids matching clusters take


def fit_steps(
    source: Source | Table, recipe: Recipe, history: History, folder: Folder | None, monitor: Monitor = SILENT
) -> Outcome:
    """Cluster a table. With a `folder`, the pass that labels the rows writes them there too."""
    old = history.previous.model if history.previous else None
    watch, metric = Stopwatch(monitor), recipe.fit.metric
    with watch.stage("reading"):
        options = FeatureOptions.among(recipe.options)
        table = _opened(source, recipe, every_marker(options.na_values))
        data = choose_features(table, options, old.features if old else None)
        space = space_of(data.features, metric)
    with watch.stage("fitting"), open_rows(data.source(), metric) as rows:
        fitted = fit_rows(recipe, rows, starting_centers(old.baseline, space) if old else None, monitor)
    used = {*history.used_ids, *([history.previous.summary["highest_id"]] if history.previous else [])}
    fit, ids = fitted.fit, _choose_ids(old or history.relative, old is not None, fitted, space, used)
    with watch.stage("labelling"):
        labelled = label_table(data, fit.label, fit.model, ids, LabelOptions.among(recipe.given), folder)
    with watch.stage("reporting"):
        model = TableModel(
            fit.model, data.features, Baseline.of(labelled.digest, space, ids, _coverage(data))
        )
        notes = [*data.notes, *fitted.notes, *fit.notes, *_notes(fitted, recipe, history)]
        summary = _describe(labelled, model, old, recipe, notes, fitted)
        summary["highest_id"] = max([*used, summary["highest_id"]])
    return Outcome(model, labelled, fitted, summary, watch)


def predict_steps(
    source: Source | Table, recipe: Recipe, model: TableModel, folder: Folder, monitor: Monitor = SILENT
) -> Outcome:
    """Label a table with a fitted model, into `folder`."""
    watch, options = Stopwatch(monitor), LabelOptions.among(recipe.given)
    with watch.stage("reading"):
        data = apply_features(_opened(source, recipe, model.features.na_values.every), model.features)
    with watch.stage("labelling"):
        label = partial(_assign, model.model)
        labelled = label_table(data, label, model.model, model.baseline.ids, options, folder)
    return Outcome(model, labelled, None, _describe(labelled, model, model, recipe, [*data.notes]), watch)


def _opened(source: Source | Table, recipe: Recipe, markers: Sequence[str]) -> Table:
    table = source if isinstance(source, Table) else open_source(_with_markers(source, markers))
    # A mistyped column is refused now, rather than after the fit.
    find_columns(LabelOptions.among(recipe.given).keep or (), table.schema.names, mention("keep"))
    return table


def _with_markers(source: Source, markers: Sequence[str]) -> Source:
    """Files need the markers of missing values, lest a first row of them be taken for a header."""
    if not isinstance(source, Files):
        return source
    return replace(source, request=replace(source.request, markers=tuple(markers)))


def _choose_ids(
    other: TableModel | None, must_match: bool, fitted: Fitted, space: Space, used: set[int]
) -> np.ndarray:
    if other and (must_match or other.baseline.shared_features(space).any()):
        return match_ids(other.baseline, fitted.fit.model.centers, fitted.fit.sizes, space, used)
    return first_ids(fitted.fit.sizes, used)


def _notes(fitted: Fitted, recipe: Recipe, history: History) -> list[str]:
    notes = []
    if not fitted.fit.converged:
        limits = f"{mention('max_iter')} or {mention('max_time')}"
        notes.append(f"The fit stopped at {limits}, before it had converged.")
    if history.previous:
        earlier = history.previous.recipe({}, recipe.spelling).in_effect()
        changed = [
            mention(name)
            for name in _MEANING
            if name in recipe.given and earlier.get(name) != recipe.given[name]
        ]
        if changed:
            notes.append(
                f"The previous result was made with another {', '.join(changed)}; that can look like drift."
            )
    elif history.used_ids:
        notes.append(
            "No earlier date has a result to follow, so only a cluster that matches one of the nearest "
            "date's shares its id."
        )
    return notes


def _describe(
    labelled: Labelled,
    model: TableModel,
    old: TableModel | None,
    recipe: Recipe,
    notes: list[str],
    fitted: Fitted | None = None,
) -> Summary:
    space, ids, data = model.baseline.space, model.baseline.ids, labelled.data
    drift = measure_drift(old.baseline, labelled.digest, space, ids, _coverage(data)) if old else None
    return summarize(labelled, space, ids, recipe, notes, fitted, drift)


def _coverage(data: Dataset) -> Coverage:
    return Coverage(data.n_rows, data.missing)


def _assign(model: Model, values: np.ndarray, _start: int) -> tuple[np.ndarray, np.ndarray]:
    return model.assign(values)
