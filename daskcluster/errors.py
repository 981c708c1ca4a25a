"""The failures that users can act on, each with the exit code of the command line."""

from daskcluster.wording import Spelling, printable, spell


class DaskClusterError(Exception):
    """A failure whose message names the cause and the remedy, so that it needs no traceback."""

    exit_code = 1
    spelling: Spelling = "python"  # of the options that the message mentions; the front door sets it

    @property
    def message(self) -> str:
        """The message with its mentions of options not yet spelled, to be quoted in another."""
        return super().__str__()

    def __str__(self) -> str:
        return printable(spell(self.message, self.spelling))


class InputError(DaskClusterError, ValueError):
    """The data or the settings are wrong; a retry will not help."""

    exit_code = 2


class DriftError(DaskClusterError):
    """The result is written, but its clusters have drifted from the previous one's."""

    exit_code = 3


class UnreachableError(DaskClusterError, ConnectionError):
    """The cluster or the storage did not answer; a retry may help."""

    exit_code = 75
