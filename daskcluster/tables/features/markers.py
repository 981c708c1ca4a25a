"""The user's markers of a missing value: those of every column, and those of one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from daskcluster.tables.names import select_columns
from daskcluster.wording import mention

# COLUMN=MARKER. Markers such as <=5 and =NA() have no name before the sign.
_FOR_A_COLUMN = re.compile(r"(?P<column>[^=]*[\w*][^=]*)=(?P<marker>.+)")


@dataclass(frozen=True)
class Markers:
    common: tuple[str, ...] = ()
    by_column: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def resolve(cls, na_values: Sequence[str], names: Sequence[str]) -> "Markers":
        """From the option's entries, for a table with these columns."""
        common: list[str] = []
        by_column: dict[str, list[str]] = {}
        for entry in na_values:
            if match := _FOR_A_COLUMN.fullmatch(entry):
                for name in select_columns([match["column"].strip()], names, mention("na_values")):
                    by_column.setdefault(name, []).append(match["marker"].strip())
            else:
                common.append(entry)
        return cls(tuple(common), by_column)

    def renamed(self, names: Mapping[str, str]) -> "Markers":
        return Markers(
            self.common, {names.get(column, column): own for column, own in self.by_column.items()}
        )

    @property
    def every(self) -> list[str]:
        return [*self.common, *(marker for own in self.by_column.values() for marker in own)]

    def of(self, column: str) -> list[str]:
        return [*self.common, *self.by_column.get(column, ())]


def every_marker(na_values: Sequence[str]) -> list[str]:
    """The markers in the option's entries, whichever column each is for."""
    return [
        match["marker"].strip() if (match := _FOR_A_COLUMN.fullmatch(each)) else each for each in na_values
    ]
