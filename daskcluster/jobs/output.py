"""A result folder: what it holds, and how a new result takes the place of an old one.

An attempt writes everything into a staging folder of its own. Writing the manifest then commits it: from
there on the publish is a list of steps that can be repeated, so that any later run can finish it. The
summary goes first and comes back last, and a result is complete exactly while it is there.
"""

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from daskcluster.errors import InputError
from daskcluster.jobs.lease import Lease
from daskcluster.pipeline.records import CLUSTERS, FORMAT, MODEL, SUMMARY, Summary
from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import name_of
from daskcluster.tables.labels.options import FORMATS

if TYPE_CHECKING:
    from daskcluster.pipeline.table_model import TableModel

STATE = ".daskcluster"
_MANIFEST, _MANIFEST_FORMAT = "manifest.json", 1

# What other runs rely on in a summary. Formats 1 and 2 both have these.
ENTRIES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("kind", "run", "fingerprint", "input_fingerprint"), str),
    **dict.fromkeys(("files", "clusters", "preparation", "notes"), list),
    **dict.fromkeys(("rows", "n_clusters", "highest_id"), int),
    "settings": dict,
    "basis_fingerprint": (str, type(None)),
}


class Output:
    def __init__(self, url: str) -> None:
        self.folder = Folder.at(url)
        self.state = self.folder / STATE

    def __str__(self) -> str:
        return str(self.folder)

    def summary(self) -> Summary | None:
        """The summary of the complete result here, if there is one."""
        data = self.folder.read(SUMMARY)
        if data is None:
            return None
        try:
            summary = json.loads(data)
        except ValueError:
            raise self._damaged("it is cut short, or is not JSON") from None
        if not isinstance(summary, dict) or "daskcluster_format" not in summary:
            if SUMMARY in self._published():
                raise self._damaged("it has no daskcluster_format")
            return None  # a file of the user's
        if summary["daskcluster_format"] not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.folder / SUMMARY} has format {summary['daskcluster_format']}, and this version of "
                f"daskcluster reads formats up to {FORMAT}; upgrade daskcluster."
            )
        for name, kind in ENTRIES.items():
            if not isinstance(summary.get(name, ...), kind):
                raise self._damaged(f"it has no {name}")
        if "drift" in summary and not {"detected", "verdict"} <= set(summary["drift"] or ()):
            raise self._damaged("its drift is incomplete")
        return cast(Summary, summary)

    def fit_summary(self, option: str) -> Summary:
        """The summary of the complete fit that an option says is here."""
        summary = self.summary()
        if not summary or summary["kind"] != "fit":
            found = "only labels, and no model" if summary else f"no complete result, as it has no {SUMMARY}"
            raise InputError(f"{option} is {self}, which holds {found}. Give a folder that `fit` wrote.")
        return summary

    def model(self) -> "TableModel":
        from daskcluster.pipeline.table_model import TableModel  # slow to import

        data = self.folder.read(MODEL) if self.summary() else None
        if data is None:
            raise InputError(f"{self} is not a complete fit: it lacks {SUMMARY} or {MODEL}.")
        return TableModel.from_bytes(data, str(self.folder / MODEL))

    def is_tidy(self) -> bool:
        """Whether no run is at work here, or has left anything behind."""
        return set(self.state.names()) <= {_MANIFEST}

    def is_intact(self, summary: Summary) -> bool:
        """Whether no file of the result has been deleted or cut short since."""
        manifest = self.state.read_json(_MANIFEST) or {}
        # Format 1 has the sizes in its manifest only.
        sizes = summary.get(
            "file_sizes", manifest["files"] if manifest.get("attempt") == summary["run"] else {}
        )
        present = self._present(summary["files"])
        return all(present.get(name, -1) >= sizes.get(name, 0) for name in set(summary["files"]) - {SUMMARY})

    def own_files(self) -> set[str]:
        """The files here that a run of ours wrote."""
        if summary := self.summary():
            return {*summary["files"], SUMMARY}
        # With no summary to vouch for them, a name is not enough: it may have been used again since.
        written = self._published()
        return {name for name, size in self._present(written).items() if written.get(name) == size}

    def refuse_to_clobber(self, names: Iterable[str]) -> None:
        """Raise unless the entries of these names are free or ours."""
        if foreign := sorted(set(self._present(names)) - self.own_files()):
            raise InputError(
                f"{self.folder / foreign[0]} is in the way, and daskcluster did not write it. "
                "Move it, or choose another output folder."
            )

    def refuse_inputs(self, names: Iterable[str], folder_pattern: str | None = None) -> None:
        """Raise if an input file lies where results are written: here, or in folders that match a regex."""
        here = re.escape(name_of(self.folder.fs, self.folder.path).rstrip("/"))
        entries = "|".join(map(re.escape, [*(f"labels.{each}" for each in FORMATS), CLUSTERS, SUMMARY]))
        shape = re.compile(f"{folder_pattern or here}/({entries})(/|$)")
        for name in filter(shape.match, names):
            raise InputError(
                f"The input {name} lies where this job writes its results. "
                "Choose an output folder outside the input."
            )

    def staging(self, token: str) -> Folder:
        return self.state / f"attempt-{token}"

    def publish(self, lease: Lease, summary: Summary) -> Summary:
        """Make the lease holder's staged files the result. Returns the summary, which now lists them."""
        staging = self.staging(lease.token)
        summary["run"], summary["file_sizes"] = lease.token, staging.sizes()
        summary["files"] = [*summary["file_sizes"], SUMMARY]
        staging.write_json(SUMMARY, dict(summary))
        files = summary["file_sizes"] | staging.sizes(SUMMARY)
        self.refuse_to_clobber(files)
        obsolete = sorted(self.own_files() - set(files))
        lease.confirm()
        manifest = {"format": _MANIFEST_FORMAT, "attempt": lease.token, "files": files, "obsolete": obsolete}
        self.state.write_json(_MANIFEST, manifest)
        self.finish_publish(lease)
        return summary

    def is_publishing(self) -> bool:
        manifest = self.state.read_json(_MANIFEST)
        return bool(manifest and self.staging(manifest["attempt"]).has(SUMMARY))

    def finish_publish(self, lease: Lease) -> None:
        """Carry out the committed publish, if there is one, from wherever it stopped."""
        manifest = self.state.read_json(_MANIFEST)
        if not manifest or not self.is_publishing():
            return
        staging = self.staging(manifest["attempt"])
        lease.confirm()
        self.folder.remove(SUMMARY)
        # By listing, as the labels may be one file in one result and a folder of parts in the other.
        obsolete = set(manifest["obsolete"]) & set(self._present(manifest["obsolete"]))
        self.folder.each(self.folder.remove, sorted(obsolete))
        for parent in {name.split("/")[0] for name in manifest["obsolete"]} & set(self.folder.names()):
            (self.folder / parent).remove_if_empty()
        left = set(staging.sizes()) & set(manifest["files"]) - {SUMMARY}
        staging.each(lambda name: staging.move(name, self.folder), sorted(left))
        lease.confirm()
        staging.move(SUMMARY, self.folder)

    def discard_attempts(self, lease: Lease) -> None:
        """Remove what the attempts so far have staged, unless one of them has committed it."""
        # Listed before the lease is confirmed, so that a successor's attempt cannot be among them.
        attempts = [name for name in self.state.names() if name.startswith("attempt-")]
        if attempts and not self.is_publishing():
            lease.check()
            for name in attempts:
                (self.state / name).remove_all()

    def _published(self) -> dict[str, int]:
        """The sizes of the files that the last publish moved here."""
        return (self.state.read_json(_MANIFEST) or {}).get("files", {})

    def _damaged(self, reason: str) -> InputError:
        return InputError(
            f"{self.folder / SUMMARY} is damaged: {reason}. Restore it, or delete it and run its job again."
        )

    def _present(self, names: Iterable[str]) -> dict[str, int]:
        """The files that are in fact under the same entries as `names`. Only those are ever deleted."""
        entries = {name.split("/")[0] for name in names} & set(self.folder.names())
        return {name: size for entry in entries for name, size in self.folder.sizes(entry).items()}


def stopped_on_drift(summary: Summary) -> bool:
    return bool(
        summary["settings"].get("fail_on_drift") and "drift" in summary and summary["drift"]["detected"]
    )
