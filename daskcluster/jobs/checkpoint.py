"""The latest states of a running fit, kept in storage so that a rerun goes on from them."""

import io
import threading
import time
import zipfile
from collections.abc import Mapping

import numpy as np

from daskcluster.algorithms.monitor import State
from daskcluster.storage.folder import Folder

FORMAT = 2
NAME = "checkpoint.npz"
# Seconds between writes, at least. A run shorter than this writes none.
INTERVAL = 2.0
# Where writing is slow the interval grows, to keep it under this share of the run.
_MOST_TIME = 0.05


class Checkpoint:
    """One file holds all the states, so that any file that exists is a consistent set."""

    def __init__(self, folder: Folder, keys: Mapping[int, str]) -> None:
        """`keys` name the data and the settings, by format; the states of another key are ignored."""
        self._folder = folder
        # A fit goes on as it began, so one that is resumed keeps its checkpoint's format.
        self._keys, self.format = {format: f"{format} {key}" for format, key in keys.items()}, FORMAT
        self._states = self._read()
        self._changed = False
        self._due = time.monotonic() + INTERVAL
        self._lock = threading.Lock()
        self.resumed = bool(self._states)

    def save(self, name: str, state: State) -> None:
        # Copied, as the fit goes on changing its arrays while the write is put off.
        copy = {field: np.array(value) for field, value in state.items()}
        with self._lock:
            self._states[name] = copy
            self._changed = True

    def load(self, name: str) -> State | None:
        state = self._states.get(name)
        return None if state is None else {field: value.copy() for field, value in state.items()}

    def write_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        with self._lock:
            states, changed, self._changed = dict(self._states), self._changed, False
        if not changed:
            return
        started = time.monotonic()
        arrays = {f"{name}/{field}": value for name in states for field, value in states[name].items()}
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, key=np.array(self._keys[self.format]), **arrays)
        self._folder.write(NAME, buffer.getvalue())
        self._due = time.monotonic() + max(INTERVAL, (time.monotonic() - started) / _MOST_TIME)

    def _read(self) -> dict[str, State]:
        data = self._folder.read(NAME)
        states: dict[str, State] = {}
        if data is None:
            return states
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as archive:
                format = next((each for each, key in self._keys.items() if key == str(archive["key"])), None)
                if format is not None:
                    for entry in set(archive.files) - {"key"}:
                        name, _, field = entry.rpartition("/")
                        states.setdefault(name, {})[field] = archive[entry]
                    self.format = format
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return {}  # a damaged checkpoint costs only time
        return states
