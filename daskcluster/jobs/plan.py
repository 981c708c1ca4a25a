"""What a run is to do, settled from listings and summaries alone, before any cluster starts."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from daskcluster.errors import InputError
from daskcluster.jobs.dates import any_date, dated_outputs
from daskcluster.jobs.identity import as_stored, changed_option, decisive, hash_of
from daskcluster.jobs.job import Job
from daskcluster.jobs.job_file import DATE
from daskcluster.jobs.output import Output, stopped_on_drift
from daskcluster.pipeline.recipe import Recipe, init_file
from daskcluster.pipeline.records import CLUSTERS, MODEL, REPORT, SUMMARY, Summary
from daskcluster.storage.folder import Folder, read_file
from daskcluster.storage.paths import name_of
from daskcluster.tables.labels.options import LabelOptions
from daskcluster.tables.sources.cubes import MAP_NAMES, cube_options
from daskcluster.tables.sources.databases.query import Query
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.source import Files, find_source
from daskcluster.wording import mention

if TYPE_CHECKING:
    from daskcluster.pipeline.table_model import TableModel


class Basis(NamedTuple):
    """The result that a run builds on: the previous one of a fit, or the model of a prediction."""

    output: Output
    summary: Summary


class Plan:
    def __init__(self, job: Job, date: str) -> None:
        if not job.previous and DATE not in job.output:
            Recipe(job.given)  # checks the options; with a previous result, that waits for what it passes on
        self.date = date
        self.job = replace(
            job,
            input=tuple(path.replace(DATE, date) for path in job.input),
            output=job.output.replace(DATE, date),
            given={
                name: str(value).replace(DATE, date) if name in ("query", "init") else value
                for name, value in job.given.items()
            },
        )
        self.output = Output(self.job.output)
        self._pattern = job.output
        self.kind = "predict" if job.model else "fit"
        self.basis_key: Literal["model", "previous"] = "model" if job.model else "previous"
        self._basis_path = job.model or job.previous or (job.output if DATE in job.output else None)
        self.model_file = None  # an estimator that was saved from Python, in place of a result
        if job.model and (model := job.model.replace(DATE, date)).lower().endswith(".npz"):
            self.model_file, self._basis_path = model, None
        given = cube_options(self.job.input, self.job.given, self._earlier_settings, fitting=not job.model)
        self.job = replace(self.job, given=given)
        self.source = find_source(self.job.input, ReadOptions.among(self.job.given), self.job.output)
        self._refuse_own_results()
        self.settings = as_stored({**self.job.own_options(), **self.job.given})
        self.input_fingerprint = self.source.fingerprint()
        if own_file := self.model_file or init_file(self.job.given):
            content = hashlib.sha256(read_file(own_file)).hexdigest()
            self.input_fingerprint = hash_of([self.input_fingerprint, content])
        self.fingerprint = hash_of([self.kind, self.input_fingerprint, decisive(self.settings)])

    def close(self) -> None:
        if isinstance(self.source, Query):
            self.source.close()

    def finished_result(self) -> Summary | None:
        """The summary if the output holds this very result, and None if this run may write there."""
        summary = self.output.summary()
        difference = summary and self._difference(summary)
        if summary and not difference and self.output.is_intact(summary):
            return summary
        if difference and not self.job.overwrite:
            raise InputError(
                f"{self.output} holds a different result ({difference}). "
                f"Pass {mention('overwrite', True)} to replace it, or choose another output."
            )
        labels = [f"labels.{LabelOptions.among(self.job.given).format_for(self.source.untyped)}"]
        if isinstance(self.source, Files) and self.source.is_cube:
            labels = [MAP_NAMES[self.source.files[0].format]]
        self.output.refuse_to_clobber(
            [*labels, SUMMARY, *([] if self.job.model else [MODEL, CLUSTERS, REPORT])]
        )
        return None

    def basis(self) -> Basis | None:
        path = self._basis_path
        if path is None:
            return None
        if DATE not in path:
            # A job that follows its own last result has none the first time.
            is_first = not self.job.model and self._is_output(path) and not self.output.summary()
            return None if is_first else self._named_basis(path)
        # A model fitted this morning labels tonight's rows, but a fit cannot follow its own date.
        earlier = [
            output
            for date, output in dated_outputs(path).items()
            if date < self.date or (date == self.date and self.job.model)
        ]
        recorded = own.get(self.basis_key) if (own := self.output.summary()) else None
        for output in sorted(earlier, key=lambda output: str(output) != recorded):
            summary = output.summary()
            if summary and summary["kind"] == "fit" and not stopped_on_drift(summary):
                return Basis(output, summary)
        if self.job.model:
            raise InputError(
                f"{path} has no complete result dated {self.date} or earlier; run its fit first."
            )
        return None

    def repairs_format_1(self) -> bool:
        """Whether this run makes a damaged result of format 1 again."""
        summary = self.output.summary()
        return bool(summary and summary["daskcluster_format"] == 1 and not self._difference(summary))

    def accepts_drift(self) -> bool:
        """Whether this run redoes one that stopped on drift, so as to let it pass."""
        summary = self.output.summary()
        return bool(summary and stopped_on_drift(summary) and not self.job.fail_on_drift)

    def used_ids(self) -> set[int]:
        """The highest cluster id that each other date of the job knows of, later dates too."""
        dated = dated_outputs(self._pattern) if DATE in self._pattern else {}
        dated.pop(self.date, None)
        summaries = self.output.folder.each(Output.summary, dated.values())
        return {summary["highest_id"] for summary in summaries if summary and summary["kind"] == "fit"}

    def relative(self) -> "TableModel | None":
        """With no earlier date to follow: the model whose ids to take, this date's own or the next one's."""
        dated = dated_outputs(self._pattern) if DATE in self._pattern else {}
        for date in sorted(date for date in dated if date >= self.date):
            if (summary := dated[date].summary()) and summary["kind"] == "fit":
                if date > self.date:
                    return dated[date].model()
                with suppress(InputError):  # a damaged model may be the reason for this run
                    return dated[date].model()
        return None

    def _earlier_settings(self) -> Mapping[str, object]:
        """Those of the basis, or of this very result if the basis has been cleared away since."""
        with suppress(InputError):
            if basis := self.basis():
                return basis.summary["settings"]
        own = self.output.summary() if self._basis_path else None
        return own["settings"] if own else {}

    def _named_basis(self, path: str) -> Basis:
        output = Output(path)
        summary = output.fit_summary(self.basis_key)
        if self.job.model and self._is_output(path):
            raise InputError(f"The labels would replace the model in {output}; choose another output.")
        return Basis(output, summary)

    def _is_output(self, path: str) -> bool:
        ours, theirs = self.output.folder, Folder.at(path)
        place = os.path.realpath if ours.is_local else str
        return ours.fs.protocol == theirs.fs.protocol and place(ours.path) == place(theirs.path)

    def _difference(self, summary: Summary) -> str | None:
        """How the result that is there differs from this run's, if it does."""
        if summary["kind"] != self.kind:
            return f"it comes from {summary['kind']}"
        if changed := changed_option(self.settings, summary):
            return changed
        if summary["input_fingerprint"] != self.input_fingerprint:
            return "its input was another, or has changed since"
        # Once the drift is accepted, a scheduler that runs the date again as usual should succeed.
        drifted = "drift" in summary and summary["drift"]["detected"] and not summary.get("drift_accepted")
        if drifted and self.job.fail_on_drift != stopped_on_drift(summary):
            return f"it has drifted, and {mention('fail_on_drift')} was {not self.job.fail_on_drift}"
        if not self._has_same_basis(summary):
            return f"it was made with another {'model' if self.job.model else 'previous result'}"
        return None

    def _has_same_basis(self, summary: Summary) -> bool:
        path, recorded = self._basis_path, summary["basis_fingerprint"]
        if path is None:
            return recorded is None
        if DATE in path:
            # A retry must not fail because other dates have come, gone or been redone since.
            if recorded is None or not self.job.overwrite:
                return True
            path = next(
                (
                    each.folder.url
                    for each in dated_outputs(path).values()
                    if str(each) == summary.get(self.basis_key)
                ),
                None,
            )
        elif self._is_output(path):
            return True
        basis = Output(path).summary() if path else None
        if basis is None:  # that it has been cleared away since does not make this result another
            return recorded is not None
        return recorded == basis["fingerprint"]

    def _refuse_own_results(self) -> None:
        folder = Folder.at(self._pattern)
        if folder.has(""):
            raise InputError(f"The output {folder} is a file; name a folder, which need not exist.")
        dated = any_date(name_of(folder.fs, folder.path).rstrip("/"))
        self.output.refuse_inputs(self.source.names, dated)
