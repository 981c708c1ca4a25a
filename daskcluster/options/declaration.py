"""An option's type, default, check and help, as one field of a dataclass.

`--help` imports every module that declares options, so those must import nothing heavy.
"""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, ClassVar, Self, TypeVar, cast, get_args

from daskcluster.errors import InputError
from daskcluster.options.parsers import Parser, one_of
from daskcluster.redaction import redact
from daskcluster.wording import mention

T = TypeVar("T")

# Options by name, as the caller gave them. One that was not given is absent.
Given = Mapping[str, object]


@dataclass(frozen=True)
class Option:
    default: object
    parse: Parser
    metavar: str
    help: str  # empty for a field that is checked, but that callers do not set by this name
    short: str | None = None
    heading: str = ""

    def read(self, name: str, value: object) -> object:
        """The value in its canonical form."""
        try:
            return self.parse(value)
        except InputError:
            raise
        except ValueError as expected:
            raise InputError(redact(f"{mention(name)} is {value!r}, but it must be {expected}.")) from None


def option(default: T, parse: Parser, metavar: str = "", help: str = "", short: str | None = None) -> T:
    """Declare a field of an `Options` class."""
    return cast(T, field(default=default, metadata={"option": Option(default, parse, metavar, help, short)}))


def choice(default: T, literal: object, help: str = "") -> T:
    """Declare a field that takes one of the words of a `Literal` type."""
    words = get_args(literal)
    return option(default, one_of(words), "WORD", help and f"{help} [{', '.join(words)}]")


@dataclass(frozen=True)
class Options:
    """Options that belong together. Making one checks each value, and puts it in its canonical form."""

    HEADING: ClassVar[str] = ""  # in `--help`

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            value = getattr(self, name)
            if value is not declared.default and not (value is None and self._may_be_none(name)):
                object.__setattr__(self, name, declared.read(name, value))

    @classmethod
    @cache
    def declared(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls) if "option" in each.metadata}

    @classmethod
    def among(cls, given: Given) -> Self:
        """This class's options among those given, with defaults for the rest."""
        own: dict[str, Any] = {name: given[name] for name in cls.declared() if name in given}
        return cls(**own)

    @classmethod
    def _may_be_none(cls, name: str) -> bool:
        return type(None) in get_args(cls.__dataclass_fields__[name].type)


def offered(*classes: type[Options]) -> dict[str, Option]:
    """The options of these classes that callers can set, by name."""
    return {
        name: replace(each, heading=kind.HEADING)
        for kind in classes
        for name, each in kind.declared().items()
        if each.help
    }


def read_given(given: Mapping[Any, object], known: Mapping[str, Option]) -> dict[str, object]:
    """Check what a caller gave, by name. None stands for an option that is not given."""
    for name in given:
        if name not in known:
            spelled = "n_clusters" if name in ("k", "K") else str(name).lower().strip("-").replace("-", "_")
            close = difflib.get_close_matches(spelled, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."
            raise InputError(f"{name} is not an option. {hint}")
    return {name: known[name].read(name, value) for name, value in given.items() if value is not None}
