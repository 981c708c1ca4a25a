"""What a run is to do, settled from listings and summaries alone, before any cluster starts."""

import hashlib
import json
import os
import re
from dataclasses import replace
from typing import NamedTuple

from daskcluster.errors import InputError
from daskcluster.jobs.dates import any_date, dated_outputs
from daskcluster.jobs.fitting import check_method
from daskcluster.jobs.job_file import DATE
from daskcluster.jobs.output import CLUSTERS, MODEL, REPORT, SUMMARY, Output, Summary, stopped_on_drift
from daskcluster.jobs.settings import RUNNING, SPECS, Job
from daskcluster.jobs.storage import Folder
from daskcluster.redaction import redact_all
from daskcluster.tables.files import File, list_files
from daskcluster.tables.options import FORMATS, FeatureOptions, LabelOptions, ReadOptions
from daskcluster.tables.storage import name_of

# Up to this size, local input is known by its content, so that a copy or a second export is the same input.
HASHED_BYTES = 2**26
# Like the settings of RUNNING, these change nothing in the labels.
_INCIDENTAL = ("input", "output", "previous", "model", "overwrite", "fail_on_drift")
_LABELS = [f"labels.{format}" for format in FORMATS]


class Basis(NamedTuple):
    """The result that a run builds on: the previous one of a fit, or the model of a prediction."""

    output: Output
    summary: Summary


class Plan:
    def __init__(self, job: Job, date: str) -> None:
        check_method(job)
        for options in (ReadOptions, FeatureOptions):
            job.options(options)  # they check themselves
        self.date = date
        self.job = replace(
            job,
            input=tuple(path.replace(DATE, date) for path in job.input),
            output=job.output.replace(DATE, date),
        )
        self.output = Output(self.job.output)
        self._pattern = job.output
        self.kind = "predict" if job.model else "fit"
        self.basis_key = "model" if job.model else "previous"
        self._basis_path = job.model or job.previous or (job.output if DATE in job.output else None)
        self.files = list_files(self.job.input, ignore=self.job.output)
        self._refuse_own_results()
        self.settings = json.loads(json.dumps(redact_all(self.job.values())))
        self.input_fingerprint = _fingerprint_input(self.files)
        self.fingerprint = hash_of([self.kind, self.input_fingerprint, _decisive(self.settings)])

    def finished_result(self) -> Summary | None:
        """The summary if the output holds this very result, and None if this run may write there."""
        summary = self.output.summary()
        difference = summary and self._difference(summary)
        if summary and not difference and self.output.is_intact(summary):
            return summary
        if difference and not self.job.overwrite:
            raise InputError(
                f"{self.output} holds a different result ({difference}). "
                "Pass --overwrite to replace it, or choose another output."
            )
        labels = [f"labels.{self.job.options(LabelOptions).format_for(self.files[0])}"]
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
        recorded = (self.output.summary() or {}).get(self.basis_key)
        for output in sorted(earlier, key=lambda output: str(output) != recorded):
            summary = output.summary()
            if summary and summary["kind"] == "fit" and not stopped_on_drift(summary):
                return Basis(output, summary)
        if self.job.model:
            raise InputError(
                f"{path} has no complete result dated {self.date} or earlier; run its fit first."
            )
        return None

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

    def next_fit(self) -> Output | None:
        """The job's nearest later result, whose ids a date before all others takes over."""
        dated = dated_outputs(self._pattern) if DATE in self._pattern else {}
        later = (dated[date] for date in sorted(dated) if date > self.date)
        return next((output for output in later if (output.summary() or {}).get("kind") == "fit"), None)

    def require_same_input(self) -> None:
        before = {(file.name, file.size, file.version) for file in self.files}
        files = list_files(self.job.input, ignore=self.job.output)
        if changes := before ^ {(file.name, file.size, file.version) for file in files}:
            raise InputError(
                f"The input changed during the run ({min(changes)[0]}). Run again once nothing writes to it."
            )

    def _named_basis(self, path: str) -> Basis:
        output = Output(path)
        summary = output.summary()
        if not summary or summary["kind"] != "fit":
            found = "only labels, and no model" if summary else f"no complete result, as it has no {SUMMARY}"
            raise InputError(
                f"{self.basis_key} is {output}, which holds {found}. Give a folder that `fit` wrote."
            )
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
        ours, theirs = _decisive(self.settings), _decisive(summary["settings"])
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                return f"{name} was {theirs.get(name, 'not set')} and is now {ours.get(name, 'not set')}"
        if summary["input_fingerprint"] != self.input_fingerprint:
            return "its input was another, or has changed since"
        # Once the drift is accepted, a scheduler that runs the date again as usual should succeed.
        drifted = summary.get("drift", {}).get("detected") and not summary["drift_accepted"]
        if drifted and self.job.fail_on_drift != stopped_on_drift(summary):
            return f"it has drifted, and fail_on_drift was {not self.job.fail_on_drift}"
        if not self._has_same_basis(summary):
            return f"it was made with another {'model' if self.job.model else 'previous result'}"
        return None

    def _has_same_basis(self, summary: Summary) -> bool:
        path, recorded = self._basis_path, summary["basis_fingerprint"]
        if path and DATE in path:
            # A retry must not fail because other dates have come, gone or been redone since.
            if recorded is None or not self.job.overwrite:
                return True
        elif path and self._is_output(path):
            return True
        basis = self.basis()
        return recorded == (basis and basis.summary["fingerprint"])

    def _refuse_own_results(self) -> None:
        folder = Folder.at(self._pattern)
        if folder.has(""):
            raise InputError(f"The output {folder} is a file; name a folder, which need not exist.")
        entries = "|".join(map(re.escape, [*_LABELS, CLUSTERS, SUMMARY]))
        shape = re.compile(f"{any_date(name_of(folder.fs, folder.path).rstrip('/'))}/({entries})(/|$)")
        for file in self.files:
            if shape.match(file.name):
                raise InputError(
                    f"The input {file.name} lies where this job writes its results. "
                    "Choose an output folder outside the input."
                )


def _decisive(settings: dict) -> dict:
    """The settings that the result depends on."""
    unimportant = {*_INCIDENTAL, *(name for name, spec in SPECS.items() if spec.group == RUNNING)}
    return {name: value for name, value in settings.items() if name not in unimportant}


def _fingerprint_input(files: list[File]) -> str:
    small = sum(file.size for file in files) <= HASHED_BYTES

    def stamp(file: File) -> tuple:
        if not small or "local" not in file.fs.protocol or file.format == "zarr":
            return file.name, file.size, file.version
        with file.open() as stream:
            return file.partition, hashlib.sha256(stream.read()).hexdigest()

    return hash_of([stamp(file) for file in files])


def hash_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
