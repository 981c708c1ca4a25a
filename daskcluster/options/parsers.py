"""Readers of one option's value, as text from the command line or a job file, or typed in Python.

Each returns the value in its one canonical form, accepts that form again, and otherwise raises a ValueError
that completes the sentence "it must be ...".
"""

import csv
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Real

Parser = Callable[[object], object]

AUTO_K = "2..12"


def text(value: object) -> str:
    if isinstance(value, list | tuple | dict):
        raise ValueError("one value or a plain list, with no settings or lists of its own")
    if isinstance(value, bool) or not isinstance(value, str | Real | os.PathLike) or value == "":
        raise ValueError("text")
    return str(value)


def texts(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        return (text(value),)
    if not value:
        raise ValueError("a list that is not empty")
    return tuple(text(item) for item in value)


def names(value: object) -> tuple[str, ...]:
    """A list, or names between commas. Quotes protect a comma within a name, as in CSV."""
    if isinstance(value, str):
        lines = csv.reader(value.splitlines(), skipinitialspace=True)
        value = [name.strip() for line in lines for name in line if name.strip()]
    elif isinstance(value, Iterable) and not isinstance(value, dict):
        value = list(value)  # also a frame's columns
    return () if value == [] else texts(value)


def named_values(value: object, expected: str) -> dict[str, object]:
    """A dict, a list of pairs, or entries of the form NAME=VALUE."""
    if isinstance(value, Mapping):
        value = list(value.items())
    entries = value if isinstance(value, list | tuple) else names(value)
    pairs = [entry.split("=", 1) if isinstance(entry, str) else entry for entry in entries]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 and pair[0] != "" for pair in pairs):
        raise ValueError(expected)
    return {str(name).strip(): own for name, own in pairs}


def flag(value: object) -> bool:
    spelled = str(value).lower()
    if spelled not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("true or false")
    return spelled in ("true", "yes", "on")


def whole(least: int) -> Parser:
    def parse(value: object) -> int:
        if not re.fullmatch(r"\d+(_\d+)*", str(value).strip()) or int(str(value)) < least:
            raise ValueError(f"a whole number, {least} or more")
        return int(str(value))

    return parse


def amount(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not number >= 0:
        raise ValueError("a number, 0 or more")
    return number


def or_auto(parse: Parser) -> Parser:
    def parse_or_auto(value: object) -> object:
        try:
            return "auto" if str(value).lower() == "auto" else parse(value)
        except ValueError as error:
            raise ValueError(f"auto or {error}") from None

    return parse_or_auto


def one_of(choices: tuple[str, ...]) -> Parser:
    def parse(value: object) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return str(value).lower()

    return parse


def cluster_count(value: object) -> int | str:
    """A number, or a range as "low..high"."""
    if isinstance(value, range) and value.step == 1:
        value = f"{value.start}..{value.stop - 1}"
    spelled = str(value).strip().lower()
    match = re.fullmatch(r"(\d+)(?:\s*\.\.\s*(\d+))?", AUTO_K if spelled == "auto" else spelled)
    low, high = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not 1 <= low <= high:
        raise ValueError("a whole number from 1, a rising range such as 2..30, or auto")
    return low if low == high else f"{low}..{high}"


def memory(value: object) -> str:
    from dask.utils import parse_bytes

    try:
        size = parse_bytes(str(value))
    except ValueError:
        size = 0
    # A worker that holds no rows yet takes about this much, and a lower limit restarts it for ever.
    if size < 300_000_000:
        raise ValueError("a size of 300MB or more, such as 4GB")
    return str(value)
