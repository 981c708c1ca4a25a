"""When two runs are the same run: the options that decide a result, and the marks that stand for them."""

import hashlib
import json
from collections.abc import Mapping

from daskcluster.jobs.job import OPTIONS, Job
from daskcluster.pipeline.recipe import Recipe
from daskcluster.pipeline.records import Summary
from daskcluster.redaction import redact_all
from daskcluster.wording import mention

_FORMAT_1_DEFAULTS: dict[str, object] = {
    "exclude": [],
    "missing": "mean",
    "na_values": [],
    "algorithm": "auto",
    "metric": "euclidean",
    "seed": 0,
}


def hash_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def as_stored(options: Mapping[str, object]) -> dict[str, object]:
    """As they read back from summary.json."""
    return json.loads(json.dumps(redact_all(dict(options))), parse_constant=lambda _: None)


def decisive(settings: Mapping[str, object]) -> dict[str, object]:
    """The stored settings that a result depends on, apart from those at their defaults."""
    defaults = as_stored({name: each.default for name, each in OPTIONS.items()})
    return {
        name: value
        for name, value in settings.items()
        if name not in Job.declared() and value != defaults.get(name)
    }


def changed_option(settings: Mapping[str, object], summary: Summary) -> str | None:
    """In words, an option in which a run's settings differ from those of a result."""
    # What the result inherited, the run would inherit too, unless it says otherwise.
    unspoken = set(summary.get("inherited", ())) - set(settings)
    ours = decisive(settings)
    theirs = decisive({name: value for name, value in summary["settings"].items() if name not in unspoken})
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            return f"{mention(name)} was {theirs.get(name, 'not set')} and is now {ours.get(name, 'not set')}"
    return None


def checkpoint_keys(recipe: Recipe, rows: str, followed_run: str | None) -> dict[int, str]:
    """What a checkpoint of this very fit is marked with, in each format. `rows` is the input's mark."""
    options = as_stored(recipe.options)
    # Format 1 listed some defaults too, and left out a k that was inherited.
    listed = _FORMAT_1_DEFAULTS | options
    if "n_clusters" in recipe.inherited:
        del listed["n_clusters"]
    return {
        1: f"0.1.0 {hash_of(['fit', rows, listed])} {followed_run}",
        2: hash_of([rows, decisive(options), followed_run]),
    }
