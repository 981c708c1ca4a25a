"""A result folder: what it holds, and how a new result takes the place of an old one.

An attempt writes everything into a staging folder of its own. Writing the manifest then commits it: from
there on the publish is a list of steps that can be repeated, so that any later run can finish it. The
summary goes first and comes back last, and a result is complete exactly while it is there.
"""

import posixpath
from collections.abc import Iterable
from typing import Any

from daskcluster.errors import InputError
from daskcluster.jobs.lease import Lease
from daskcluster.jobs.storage import Folder

FORMAT = 1
SUMMARY, MODEL, CLUSTERS, REPORT = "summary.json", "model.npz", "clusters.csv", "report.html"
STATE = ".daskcluster"
_MANIFEST = "manifest.json"

Summary = dict[str, Any]


class Output:
    def __init__(self, url: str) -> None:
        self.folder = Folder.at(url)
        self.state = self.folder / STATE

    def __str__(self) -> str:
        return str(self.folder)

    def summary(self) -> Summary | None:
        """The summary of the complete result here, if there is one."""
        summary = self.folder.read_json(SUMMARY)
        if not summary or "daskcluster_format" not in summary:
            return None
        if summary["daskcluster_format"] != FORMAT:
            raise InputError(
                f"The result in {self} has format {summary['daskcluster_format']}, and this version of "
                f"daskcluster reads format {FORMAT}; upgrade daskcluster."
            )
        return summary

    def is_tidy(self) -> bool:
        """Whether no run is at work here, or has left anything behind."""
        return set(self.state.names()) <= {_MANIFEST}

    def is_intact(self, summary: Summary) -> bool:
        """Whether nobody has deleted a part of the result since."""
        return set(summary["files"]) <= set(self._present(summary["files"]))

    def own_files(self) -> set[str]:
        """The files here that a run of ours wrote."""
        if summary := self.summary():
            return {*filter(_is_inside, summary["files"]), SUMMARY}
        # With no summary to vouch for them, a name is not enough: it may have been used again since.
        written = (self.state.read_json(_MANIFEST) or {}).get("files", {})
        return {name for name, size in self._present(written).items() if written.get(name) == size}

    def refuse_to_clobber(self, names: Iterable[str]) -> None:
        """Raise unless the entries of these names are free or ours."""
        if foreign := sorted(set(self._present(names)) - self.own_files()):
            raise InputError(
                f"{self.folder / foreign[0]} is in the way, and daskcluster did not write it. "
                "Move it, or choose another output folder."
            )

    def staging(self, token: str) -> Folder:
        return self.state / f"attempt-{token}"

    def publish(self, lease: Lease) -> None:
        """Make the lease holder's staged files the result."""
        files = self.staging(lease.token).sizes()
        self.refuse_to_clobber(files)
        obsolete = sorted(self.own_files() - set(files))
        lease.confirm()
        self.state.write_json(_MANIFEST, {"attempt": lease.token, "files": files, "obsolete": obsolete})
        self.finish_publish(lease)

    def is_publishing(self) -> bool:
        manifest = self.state.read_json(_MANIFEST)
        return bool(manifest and self.staging(manifest["attempt"]).has(SUMMARY))

    def finish_publish(self, lease: Lease) -> None:
        """Carry out the committed publish, if there is one, from wherever it stopped."""
        manifest = self.state.read_json(_MANIFEST)
        if not manifest or not self.is_publishing():
            return
        staging = self.staging(manifest["attempt"])
        self.folder.remove(SUMMARY)
        for name in filter(_is_inside, manifest["obsolete"]):
            # The labels may be one file in one result and a folder of parts in the other.
            if self.folder.has(name):
                self.folder.remove(name)
        for parent in {posixpath.dirname(name) for name in manifest["obsolete"]} - {""}:
            (self.folder / parent).remove_if_empty()
        for name in sorted(set(staging.sizes()) & set(manifest["files"]) - {SUMMARY}):
            staging.move(name, self.folder)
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

    def _present(self, names: Iterable[str]) -> dict[str, int]:
        entries = {name.split("/")[0] for name in names} & set(self.folder.names())
        return {name: size for entry in entries for name, size in self.folder.sizes(entry).items()}


def stopped_on_drift(summary: Summary) -> bool:
    return bool(summary["settings"]["fail_on_drift"] and summary.get("drift", {}).get("detected"))


def _is_inside(name: str) -> bool:
    """A damaged list of files must not lead a deletion out of the folder."""
    return not posixpath.isabs(name) and ".." not in name.split("/")
