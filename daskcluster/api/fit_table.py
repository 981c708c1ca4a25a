"""`fit_table`: the pipeline on a table in memory, on a Dask frame or on files."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from daskcluster.api.result import TableResult
from daskcluster.engine.inputs.source import require_fixed_order
from daskcluster.errors import InputError
from daskcluster.jobs.failures import explained
from daskcluster.jobs.job import OPTIONS, DriftOptions, RunOptions
from daskcluster.jobs.output import Output
from daskcluster.jobs.run import raise_on_drift
from daskcluster.jobs.scheduler import connect
from daskcluster.options.declaration import Given, read_given
from daskcluster.pipeline.previous import History, Previous
from daskcluster.pipeline.recipe import FITTING, LABELLING, Recipe
from daskcluster.pipeline.steps import fit_steps
from daskcluster.tables.sources.cubes import cube_options
from daskcluster.tables.sources.frames import open_frame
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.source import Source, find_source
from daskcluster.tables.sources.table import Table
from daskcluster.wording import mention

if TYPE_CHECKING:
    from daskcluster.engine import Metric

_ACCEPTED = {name: each for name, each in OPTIONS.items() if name not in ("input", "model", "previous")}


def fit_table(
    table: Any,
    n_clusters: int | str | range | None = None,
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    algorithm: str | None = None,
    metric: "Metric | None" = None,
    previous: TableResult | str | os.PathLike[str] | None = None,
    **options: object,
) -> TableResult:
    """Prepare a table's columns, cluster its rows and describe the clusters, as `daskcluster fit` does.

    Parameters
    ----------
    table
        A pandas, Polars, Arrow or Dask table; or paths, folders, globs or URLs.
    n_clusters
        A number, or a range such as "2..30" to choose from. Default: the best of 2 to 12.
    columns, exclude
        What to cluster on, and what not to. Default: every numeric column but identifiers.
    previous
        An earlier result, or its folder. Its options are inherited, its ids kept, and drift is reported.
    algorithm, metric, **options
        Any option of `daskcluster fit`, with underscores and the same default.

    Examples
    --------
    >>> people = pd.DataFrame({"height": [150.0, 152.0, 188.0, 190.0, 191.0]})
    >>> fit_table(people, 2).labels.tolist()
    [1, 1, 0, 0, 0]
    """
    named = {"n_clusters": n_clusters, "columns": columns, "exclude": exclude}
    with explained():
        given = read_given(named | {"algorithm": algorithm, "metric": metric} | options, _ACCEPTED)
        if "overwrite" in given and "output" not in given:
            raise InputError(f"{mention('overwrite')} applies to an {mention('output')}; give that too.")
        earlier = _previous(previous)
        given = cube_options(
            table, given, lambda: earlier.summary["settings"] if earlier else {}, fitting=True
        )
        own = {name: value for name, value in given.items() if name in FITTING or name in LABELLING}
        recipe = earlier.recipe(own, "python") if earlier else Recipe(own)
        if recipe.method.settings.LABELS_BY_POSITION:
            require_fixed_order(table, "the labels")
        with connect(RunOptions.among(given)) as scheduler, scheduler.active():
            outcome = fit_steps(_source(table, given), recipe, History(earlier), None)
            outcome.summary["settings"]["fail_on_drift"] = DriftOptions.among(given).fail_on_drift
            outcome.summary["previous"] = None if earlier is None else earlier.name
            result = TableResult(outcome, recipe, table)
            if "output" in given:
                result.save(str(given["output"]), overwrite=bool(given.get("overwrite")))
    raise_on_drift(result.summary)
    return result


def _previous(previous: TableResult | str | os.PathLike[str] | None) -> Previous | None:
    if previous is None:
        return None
    if isinstance(previous, TableResult):
        return Previous(previous.model, previous.summary, previous._outcome.labelled)
    if not isinstance(previous, str | os.PathLike):
        raise InputError(f"previous is a {type(previous).__name__}; give a result, or its folder.")
    output = Output(os.fspath(previous))
    return Previous(output.model(), output.fit_summary("previous"), output.folder)


def _source(table: Any, given: Given) -> Source | Table:
    paths, options = table if isinstance(table, list | tuple) else [table], ReadOptions.among(given)
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return find_source(paths, options, str(given["output"]) if "output" in given else None)
    return open_frame(table, options)
