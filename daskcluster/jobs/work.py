"""The two kinds of job, from the input's files to a result's files in a staging folder."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from daskcluster import __version__, tables
from daskcluster.algorithms.model import Fit, Model
from daskcluster.algorithms.monitor import Monitor
from daskcluster.engine.rows import open_rows
from daskcluster.errors import InputError
from daskcluster.jobs.drift import measure_drift
from daskcluster.jobs.fitting import Fitted, fit_rows
from daskcluster.jobs.ids import first_ids, match_ids, starting_centers
from daskcluster.jobs.output import CLUSTERS, MODEL, REPORT, Summary
from daskcluster.jobs.parsing import AUTO_K
from daskcluster.jobs.plan import Basis, Plan
from daskcluster.jobs.profile import Profile
from daskcluster.jobs.settings import FEATURES, METHOD, TUNING, Job
from daskcluster.jobs.storage import Folder
from daskcluster.jobs.summary import Labelled, Stopwatch, fit_figures, preparation, summary_of
from daskcluster.jobs.table_model import TableModel
from daskcluster.report.digest import Digest, cluster_table, make_digest
from daskcluster.report.space import Space
from daskcluster.tables.arrow import from_numpy
from daskcluster.tables.csv_output import csv_bytes
from daskcluster.tables.labels import LabelledRows, Labeller


def prepare(plan: Plan, basis: Basis | None, staging: Folder) -> Callable[[Monitor], Summary]:
    """The job's work. The model that it builds on is read now, so that a fault there shows at once."""
    old = TableModel.open(basis.output.folder.url) if basis else None
    if basis and old and plan.job.model:
        return partial(_predict, plan, basis, old, staging)
    return partial(_fit, plan, basis, old, staging)


def _fit(
    plan: Plan, basis: Basis | None, old: TableModel | None, staging: Folder, monitor: Monitor
) -> Summary:
    job, watch = _with_defaults(plan.job, old), Stopwatch(monitor)
    with watch.stage("reading"):
        asker = "--columns" if plan.job.columns else "the previous result"
        data = tables.choose_features(_open_table(job), job.options(tables.FeatureOptions), asker)
        space = _space(data.features, job.metric)
    with watch.stage("fitting"), open_rows(data.source(), job.metric) as rows:
        fitted = fit_rows(job, rows, starting_centers(old.profile, space) if old else None, monitor)
    fit, used = fitted.fit, plan.used_ids() | ({basis.summary["highest_id"]} if basis else set())
    ids = _choose_ids(plan, old, fit, space, used)
    with watch.stage("labelling"):
        written = _write_labels(job, data, fit.label, fit.model, ids, staging)
    with watch.stage("reporting"):
        drift = measure_drift(old.profile, written.digest, space, ids) if old else None
        notes = [*data.notes, *fitted.notes, *fit.notes]
        if not fit.converged:
            notes.append("The fit stopped at max_iter or max_time, before it had converged.")
        if basis and (changed := _changed_settings(plan, basis)):
            notes.append(
                f"The previous result was made with another {', '.join(changed)}; that can look like drift."
            )
        if job.fail_on_drift and not old:
            notes.append("There is no previous result, so fail_on_drift had nothing to compare with.")
        if used and not old:
            notes.append(
                "No earlier date has a result to follow, so only a cluster that matches one of the next "
                "date's shares its id."
            )
        labelled = Labelled(data, written, space, ids, drift, notes)
        _write_fit(job, fitted, labelled, staging)
    figures = fit_figures(fitted) | {"highest_id": max([*used, *ids.tolist()])}
    return summary_of(plan, basis, labelled, staging, watch, figures)


def _changed_settings(plan: Plan, basis: Basis) -> list[str]:
    """Those that a result does not pass on, and that give its clusters another meaning."""
    names = ("algorithm", "metric", "scale", "missing", "na_values", "weight_column")
    return [name for name in names if plan.settings.get(name) != basis.summary["settings"].get(name)]


def _choose_ids(plan: Plan, old: TableModel | None, fit: Fit, space: Space, used: set[int]) -> np.ndarray:
    """The previous result's ids or, for a date before all others, those of the next one."""
    if old is None and (later := plan.next_fit()):
        model = TableModel.open(later.folder.url)
        old = model if model.profile.shared_features(space).any() else None
    if old is None:
        return first_ids(fit.sizes, used)
    return match_ids(old.profile, fit.model.centers, fit.sizes, space, used)


def _predict(plan: Plan, basis: Basis, old: TableModel, staging: Folder, monitor: Monitor) -> Summary:
    watch, space, ids = Stopwatch(monitor), old.profile.space, old.profile.ids
    with watch.stage("reading"):
        data = tables.apply_features(_open_table(plan.job), old.features)
    with watch.stage("labelling"):
        written = _write_labels(plan.job, data, partial(_assign, old.model), old.model, ids, staging)
    drift = measure_drift(old.profile, written.digest, space, ids)
    return summary_of(plan, basis, Labelled(data, written, space, ids, drift, data.notes), staging, watch, {})


def _write_fit(job: Job, fitted: Fitted, labelled: Labelled, staging: Folder) -> None:
    """The model, clusters.csv and the report."""
    from daskcluster.report.page import render  # not at the top, as the workers import this module
    from daskcluster.report.result import Result

    data, written, space, ids, drift, notes = labelled
    fit, digest = fitted.fit, written.digest
    staging.write(MODEL, TableModel(fit.model, data.features, Profile.of(digest, space, ids)).to_bytes())
    columns = {name: from_numpy(column) for name, column in cluster_table(digest, space, ids).items()}
    staging.write(CLUSTERS, csv_bytes(pa.table(columns)))
    result = Result(
        _title(data.table),
        digest,
        space,
        ids,
        preparation=preparation(data.features),
        notes=notes,
        facts=_facts(job),
        history=fit.history,
        sweep=fitted.sweep,
        tree=fit.model.tree,
        drift=drift,
    )
    staging.write(REPORT, render(result).encode())


def _with_defaults(job: Job, old: TableModel | None) -> Job:
    if old and not job.columns:
        job = replace(job, columns=tuple(name for name in old.features.columns if name != job.weight_column))
    if job.n_clusters is None and job.distance_threshold is None:
        job = replace(job, n_clusters=old.model.n_clusters if old else AUTO_K)
    return job


def _open_table(job: Job) -> tables.Table:
    table = tables.open_table(job.input, job.options(tables.ReadOptions), ignore=job.output)
    job.options(tables.LabelOptions).check(table)
    return table


def _space(features: tables.Features, metric: str) -> Space:
    offset = features.to_input_units(np.zeros(features.n_features))
    scale = np.concatenate([feature.spread for feature in features.used], dtype=np.float64)
    indicators = [name for feature in features.used if feature.kind == "category" for name in feature.names]
    return Space(tuple(features.names), offset, scale, metric, frozenset(indicators))


def _write_labels(
    job: Job, data: tables.Dataset, label: Labeller, model: Model, ids: np.ndarray, staging: Folder
) -> tables.Written:
    options = job.options(tables.LabelOptions)
    digest = partial(_digest, model.centers, model.metric, ids)
    written = tables.write_labels(data, partial(_label, label, ids), staging.url, options, digest, _merge)
    # A worker that joined during the run has not been asked whether it shares our disk.
    expected = 1 if staging.has(written.name) else np.count_nonzero(data.lengths)
    if len(staging.sizes(written.name)) != expected:
        raise InputError(
            f"Labels that the workers wrote are missing from {staging}. Write to storage that this machine "
            "and all workers share, such as an s3:// URL."
        )
    return written


def _assign(model: Model, values: np.ndarray, _start: int) -> tuple[np.ndarray, np.ndarray]:
    return model.assign(values)


def _label(label: Labeller, ids: np.ndarray, values: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    clusters, distances = label(values, start)
    return ids[clusters], distances


def _digest(centers: np.ndarray, metric: str, ids: np.ndarray, rows: LabelledRows) -> Digest:
    cluster_of = np.zeros(ids.max() + 1, np.int32)
    cluster_of[ids] = np.arange(len(ids))
    return make_digest(
        rows.values,
        cluster_of[rows.labels],
        rows.distances,
        rows.numbers,
        centers=centers,
        metric=metric,
        weights=rows.weights,
        rows=rows.table,
    )


def _merge(digests: list[Digest]) -> Digest:
    return reduce(Digest.merge, digests)


def _title(table: tables.Table) -> str:
    names = [file.name for file in table.files]
    if len(names) == 1:
        return posixpath.basename(names[0])
    return f"{len(names):,} files in {posixpath.basename(posixpath.commonpath(names)) or 'several folders'}"


def _facts(job: Job) -> dict[str, object]:
    settings = job.values(METHOD, TUNING, FEATURES)
    shown = {name: value for name, value in settings.items() if not isinstance(value, tuple)}
    return shown | {"daskcluster": __version__}
