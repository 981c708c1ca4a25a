"""Pieces of messages: counts, lists of names, and options spelled the way the caller gave them."""

import math
import re
from collections.abc import Collection
from typing import Literal

# How options are written: `--missing drop`, `missing: drop` or `missing="drop"`.
Spelling = Literal["command line", "job file", "python"]

# Private-use characters. `repr` escapes them, so a user's quoted text cannot pass for a mention.
_START, _VALUE, _END = "\ue000", "\ue001", "\ue002"
_MENTION = re.compile(f"{_START}(\\w+)(?:{_VALUE}(.*?))?{_END}", re.DOTALL)


def counted(number: int, noun: str) -> str:
    """As in "1 row" and "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: float, resolution: float = 0) -> str:
    """Write `value` down to the second digit of `resolution`, or to its own third."""
    last_digit = max(resolution / 10, abs(value) / 1e7) if resolution else abs(value) / 100
    if last_digit < 1e-6 or abs(value) >= 1e10:
        return f"{value:.4g}"
    decimals = max(0, -math.floor(math.log10(last_digit)))
    # A year would look odd with a separator.
    return f"{value:z{',' if abs(value) >= 1e4 else ''}.{decimals}f}"


def listing(names: Collection[str], limit: int = 12) -> str:
    shown = ", ".join(repr(name) for name in list(names)[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def free_name(name: str, taken: Collection[str]) -> str:
    """`name`, or the first of name_2, name_3... that is not taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def printable(text: str) -> str:
    """A user's text must not steer the terminal, or start a line of its own in a log."""
    return "".join(character if character.isprintable() else " " for character in text)


def mention(option: str, value: object = None) -> str:
    """A placeholder for an option in an error or a note, which `spell` fills in at the front door."""
    return f"{_START}{option}{'' if value is None else f'{_VALUE}{value}'}{_END}"


def spell(message: str, spelling: Spelling) -> str:
    """The message with each `mention` written out."""
    return _MENTION.sub(lambda match: _spelled(match[1], match[2], spelling), message)


def _spelled(option: str, value: str | None, spelling: Spelling) -> str:
    name = f"--{option.replace('_', '-')}" if spelling == "command line" else option
    if value is None:
        return name
    if spelling == "python":
        is_literal = re.fullmatch(r"-?(0|[1-9]\d*)|True|False", value)
        return f"{name}={value if is_literal else repr(value)}"
    word = value if re.fullmatch(r"-?\w[\w.=,-]*", value) else repr(value)
    if spelling == "job file":
        return f"{name}: {word.lower() if value in ('True', 'False') else word}"
    if value in ("True", "False"):
        return name if value == "True" else f"--no-{name[2:]}"
    return f"{name}{'=' if value.startswith('-') else ' '}{word}"
