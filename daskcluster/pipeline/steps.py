"""The pipeline, which `fit_table` and jobs both run: read, prepare, fit, label, describe."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from daskcluster.algorithms.kmeans.run import sample_seed
from daskcluster.algorithms.model import Fit, Model, Step
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.algorithms.stability import cluster_stability
from daskcluster.drift.baseline import Baseline
from daskcluster.drift.coverage import Coverage
from daskcluster.drift.ids import first_ids, match_ids, starting_centers
from daskcluster.drift.records import Drift
from daskcluster.drift.verdict import measure_drift
from daskcluster.engine.inputs.checksums import Checksums
from daskcluster.engine.rows import open_rows
from daskcluster.pipeline.describing import Describer
from daskcluster.pipeline.fitting import Fitted, fit_from, fit_rows
from daskcluster.pipeline.labelling import Labelled, label_table
from daskcluster.pipeline.notes import fit_notes, repeated_keys_note
from daskcluster.pipeline.other_columns import described_columns
from daskcluster.pipeline.outcome import Outcome
from daskcluster.pipeline.own_centers import initial_centers, numbers_as_given
from daskcluster.pipeline.previous import History, KeyJoin
from daskcluster.pipeline.recipe import Recipe, init_file
from daskcluster.pipeline.summary import Stopwatch, summarize
from daskcluster.pipeline.table_model import TableModel, space_of
from daskcluster.profiles.space import Space
from daskcluster.storage.folder import Folder
from daskcluster.tables.features.choice import apply_features, choose_features
from daskcluster.tables.features.markers import every_marker
from daskcluster.tables.labels.labelling import Labeller
from daskcluster.tables.names import find_columns
from daskcluster.tables.passes.dataset import Dataset
from daskcluster.tables.sources.source import Files, Source
from daskcluster.tables.sources.table import Table, open_source
from daskcluster.wording import mention


def fit_steps(
    source: Source | Table, recipe: Recipe, history: History, folder: Folder | None, monitor: Monitor = SILENT
) -> Outcome:
    """Cluster a table. With a `folder`, the pass that labels the rows writes them there too."""
    watch, old = Stopwatch(monitor), history.old_model
    markers, seed = every_marker(recipe.features.na_values), sample_seed(recipe.settings(1).seed)
    with _opened(source, recipe, markers, watch, seed) as table:
        with watch.stage("reading", announce=False):
            join = KeyJoin.prepare(table, recipe.profile.key, history.previous)
            earlier_features = old.features if old else None
            data = choose_features(
                table, recipe.features, earlier_features, recipe.default_scale, recipe.takes_sparse
            )
            space, described = (
                space_of(data.features, recipe.fit.metric),
                described_columns(data, recipe),
            )

        with watch.stage("fitting"):
            fitted, label = _fit(data, recipe, space, old, monitor, is_written_now=folder is not None)
            fit, ids = fitted.fit, _choose_ids(history, fitted.fit, space)

        with watch.stage("labelling"):
            names = _names(history, recipe, ids)
            stop_words = recipe.features.stop_words or ()
            describer = Describer.of(data, fit.model, space, ids, fit.sizes, described, old, stop_words)
            labelled = label_table(data, label, describer, names, recipe.labels, folder)

        with watch.stage("reporting"):
            baseline = Baseline.of(labelled.digest, space, ids, _coverage(data))
            model = TableModel(fit.model, data.features, baseline, names)
            notes = [*data.notes, *fit_notes(fitted, labelled, ids, recipe, history)]
            drift = _drift(old, model, labelled) if old else None
            if drift:
                drift["relabelled"] = labelled.relabelled
            if drift and join:
                drift["moves"], unclear = join.count_moves(labelled)
                notes += repeated_keys_note(join.key, unclear)
            stability = _stability(fit, labelled, recipe)
            fitted = replace(fitted, fit=_measured(fit, labelled), stability=stability)
            summary = summarize(labelled, model, recipe, notes, fitted, drift)
            summary["highest_id"] = max([*history.all_used_ids, summary["highest_id"]])
    return Outcome(model, labelled, fitted, summary, watch)


def predict_steps(
    source: Source | Table, recipe: Recipe, model: TableModel, folder: Folder, monitor: Monitor = SILENT
) -> Outcome:
    """Label a table with a fitted model, into `folder`."""
    watch, baseline = Stopwatch(monitor), model.baseline
    with _opened(source, recipe, model.features.na_values.every, watch) as table:
        with watch.stage("reading", announce=False):
            data = apply_features(table, model.features)
        with watch.stage("labelling"):
            described = described_columns(data, recipe)
            describer = Describer.of(
                data, model.model, baseline.space, baseline.ids, baseline.sizes, described
            )
            label = partial(_assign, model.model)
            labelled = label_table(data, label, describer, model.names, recipe.labels, folder)
    summary = summarize(labelled, model, recipe, data.notes, None, _drift(model, model, labelled))
    return Outcome(model, labelled, None, summary, watch)


def estimator_steps(
    source: Source, recipe: Recipe, model: Model, columns: list[str] | None, folder: Folder, monitor: Monitor
) -> Outcome:
    """Label a table with an estimator's model, which prepares nothing and has no rows to compare with."""
    watch, ids = Stopwatch(monitor), np.arange(model.n_clusters)
    with _opened(source, recipe, (), watch) as table:
        with watch.stage("reading", announce=False):
            data = numbers_as_given(table, model, columns)
            space, described = space_of(data.features, model.metric), described_columns(data, recipe)
        with watch.stage("labelling"):
            describer = Describer.of(data, model, space, ids, np.ones(len(ids)), described)
            labelled = label_table(data, partial(_assign, model), describer, {}, recipe.labels, folder)
    as_fitted = TableModel(model, data.features, Baseline.of(labelled.digest, space, ids, _coverage(data)))
    return Outcome(
        as_fitted, labelled, None, summarize(labelled, as_fitted, recipe, data.notes, None, None), watch
    )


@contextmanager
def _opened(
    source: Source | Table, recipe: Recipe, markers: Sequence[str], watch: Stopwatch, seed: int | None = None
) -> Iterator[Table]:
    """The table, whose parsed rows are let go at the end. With a `seed`, its scan brings the fit's sample."""
    with watch.stage("reading"):
        if isinstance(source, Files):  # lest a first row of missing values be taken for a header
            source = replace(source, request=replace(source.request, markers=tuple(markers)))
        table = source if isinstance(source, Table) else open_source(source)
    table = replace(table, sample_seed=seed)
    # A mistyped column is refused now, rather than after the fit.
    find_columns(recipe.labels.keep or (), table.schema.names, mention("keep"))
    try:
        yield table
    finally:
        table.release()


def _fit(
    data: Dataset,
    recipe: Recipe,
    space: Space,
    old: TableModel | None,
    monitor: Monitor,
    is_written_now: bool,
) -> tuple[Fitted, Labeller]:
    """The fit, and what labels the fitted rows."""
    # Labels that go by position are read again later, when the rows' source may have changed.
    is_at_risk = recipe.method.settings.LABELS_BY_POSITION and not (is_written_now or data.table.in_memory)
    with open_rows(data.source(), recipe.fit.metric) as rows:
        checksums = Checksums.request(rows, data.fitted_lengths) if is_at_risk else None
        if path := init_file(recipe.options):
            fitted = fit_from(recipe, rows, initial_centers(path, space), monitor)
        else:
            fitted = fit_rows(recipe, rows, starting_centers(old.baseline, space) if old else None, monitor)
    return fitted, partial(_verified, checksums(), fitted.fit.label) if checksums else fitted.fit.label


def _choose_ids(history: History, fit: Fit, space: Space) -> np.ndarray:
    other = history.old_model or history.relative
    if other and (history.previous or other.baseline.shared_features(space).any()):
        return match_ids(other.baseline, fit.model.centers, fit.sizes, space, history.all_used_ids)
    return first_ids(fit.sizes, history.all_used_ids)


def _names(history: History, recipe: Recipe, ids: np.ndarray) -> dict[int, str]:
    other = history.old_model or history.relative
    names = {**(other.names if other else {}), **dict(recipe.profile.names)}
    return {id: names[id] for id in sorted(ids.tolist()) if names.get(id)}


def _measured(fit: Fit, labelled: Labelled) -> Fit:
    """A fit of a huge table leaves its last measurement to the labelling pass."""
    if fit.measured:
        return fit
    inertia = labelled.digest.inertia
    return replace(fit, inertia=inertia, history=[*fit.history[:-1], Step("final", inertia)], measured=True)


def _stability(fit: Fit, labelled: Labelled, recipe: Recipe) -> np.ndarray:
    sample, settings = labelled.digest.sample, recipe.settings(fit.model.n_clusters)
    return cluster_stability(sample.cells, sample.weights, sample.labels, fit, recipe.method, settings)


def _drift(old: TableModel, new: TableModel, labelled: Labelled) -> Drift:
    space, ids = new.baseline.space, new.baseline.ids
    return measure_drift(old.baseline, labelled.digest, space, ids, _coverage(labelled.data))


def _coverage(data: Dataset) -> Coverage:
    return Coverage(data.n_rows, data.missing)


def _verified(
    checksums: Checksums, label: Labeller, values: np.ndarray, start: int
) -> tuple[np.ndarray, np.ndarray]:
    checksums.verify(values, start)
    return label(values, start)


def _assign(model: Model, values: np.ndarray, _start: int) -> tuple[np.ndarray, np.ndarray]:
    return model.assign(values)
