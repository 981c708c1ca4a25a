"""The failures that users can act on, each with the exit code of the command line."""


class DaskClusterError(Exception):
    """A failure whose message names the cause and the remedy, so that it needs no traceback."""

    exit_code = 1


class InputError(DaskClusterError, ValueError):
    """The data or the settings are wrong; a retry will not help."""

    exit_code = 2


class DriftError(DaskClusterError):
    """The result is written, but its clusters have drifted from the previous one's."""

    exit_code = 3


class UnreachableError(DaskClusterError, ConnectionError):
    """The cluster or the storage did not answer; a retry may help."""

    exit_code = 75
