"""A result folder: what it holds, and how a new result takes the place of an old one.

An attempt writes everything into a staging folder of its own. Writing the manifest then commits it: from
there on the publish is a list of steps that can be repeated, so that any later run can finish it. The
summary goes first and comes back last, and a result is complete exactly while it is there.
"""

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
# What other runs rely on in a summary.
ENTRIES = {"kind": str, "run": str, "files": list, "settings": dict, "highest_id": int, "fingerprint": str}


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
                f"{self.folder / SUMMARY} has format {summary['daskcluster_format']}, and this version of "
                f"daskcluster reads format {FORMAT}; upgrade daskcluster."
            )
        for name, kind in ENTRIES.items():
            if not isinstance(summary.get(name), kind):
                raise InputError(
                    f"{self.folder / SUMMARY} is damaged: it has no {name}. Restore or delete it."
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
            return {*summary["files"], SUMMARY}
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
        manifest = {"format": FORMAT, "attempt": lease.token, "files": files, "obsolete": obsolete}
        self.state.write_json(_MANIFEST, manifest)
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

    def _present(self, names: Iterable[str]) -> dict[str, int]:
        """The files that are in fact under the same entries as `names`. Only those are ever deleted."""
        entries = {name.split("/")[0] for name in names} & set(self.folder.names())
        return {name: size for entry in entries for name, size in self.folder.sizes(entry).items()}


def stopped_on_drift(summary: Summary) -> bool:
    return bool(summary["settings"]["fail_on_drift"] and summary.get("drift", {}).get("detected"))
