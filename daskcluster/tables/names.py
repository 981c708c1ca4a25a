"""Column names: matching what a user typed, keeping them distinct, and telling identifiers."""

import difflib
import fnmatch
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from daskcluster.errors import InputError
from daskcluster.wording import free_name, listing

_ID_WORDS = {"id", "uid", "uuid", "guid", "identifier"}
_ROW_LABEL = re.compile(r"__index_level_\d+__|__null_dask_index__|unnamed: \d+")
# These name a measurement too (a heat index, nitric oxide, a musical key), so they need whole numbers.
_CODE = re.compile(
    r"index|idx|row ?(num|number|no)?|pk|.+ (no|nr|key)|(.+ )?(zip|zip ?code|post(al)? ?code|(tele)?phone)"
    r"|(customer|client|account|order|invoice|serial|phone|card|employee) ?(number|num|no|nr)"
    r"|(.+ )?((?<!of )code|(bar|product|item|stock|area)code|sku|ean|upc|isbn|fips)"
)
_WORD_IN_ID = re.compile(r"(aid|oid|uid|acid|bid|[^e]rid|lid|[hu]umid|pid|ovid|\bkid|\bmid|\bgrid)$")
_GLUED_ID = re.compile(r"(user|customer|order|member|player|supplier|vendor|group|job|trip|app)id$")
_DATE = re.compile(
    r"date|time|stamp|epoch|created|updated|modified|joined|birth|born|(^|[\W_])(ts|dt|at|on|dob)$"
)
_TIME_UNIT = re.compile(r"(.+ )?(hour|hr|minute|second|day|week|month)( of .+)?")
# The columns that a result's labels add, with the suffix that they get where the name is taken.
_LABEL = re.compile(r"(cluster_name|cluster|distance|outlier|probability)(_\d+)?", re.IGNORECASE)


def plain(name: str) -> str:
    """The name without the differences that people do not mean: letter case, spacing, accents' form."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_columns(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """For each wanted name that has one, the column of that name, or the only one spelled like it."""
    wanted, exact = list(wanted), set(names)
    found = {name: name for name in wanted if name in exact}
    if len(found) < len(wanted):
        spellings: dict[str, list[str]] = {}
        for name in exact.difference(found):
            spellings.setdefault(plain(name), []).append(name)
        for name in wanted:
            if name not in found and len(alike := spellings.get(plain(name), [])) == 1:
                found[name] = alike[0]
    return found


def find_columns(wanted: Sequence[str], names: Sequence[str], asker: str) -> list[str]:
    """The columns that `wanted` names, in its order and without repeats."""
    found = match_columns(wanted, names)
    for name in wanted:
        if name not in found:
            by_spelling = {plain(column): column for column in names}
            near = difflib.get_close_matches(plain(name), by_spelling, n=1)
            hint = f"Did you mean {by_spelling[near[0]]!r}?" if near else f"It has {listing(names)}."
            raise InputError(f"{asker} names the column {name!r}, which the input lacks. {hint}")
    return list(dict.fromkeys(found[name] for name in wanted))


def select_columns(wanted: Sequence[str], names: Sequence[str], asker: str) -> list[str]:
    """As `find_columns`, but * stands for any characters, unless a column has that very name."""
    exact = match_columns(wanted, names)
    selected: list[str] = []
    for entry in wanted:
        if entry in exact or "*" not in entry:
            selected += [exact[entry]] if entry in exact else find_columns([entry], names, asker)
            continue
        pattern = re.compile(fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", entry)), re.IGNORECASE)
        if not (matches := list(filter(pattern.match, names))):
            raise InputError(f"{asker} has the pattern {entry!r}, which fits no column of {listing(names)}.")
        selected += matches
    return list(dict.fromkeys(selected))


def distinct_names(cells: Sequence[str]) -> list[str]:
    """A header's cells as column names: trimmed, none blank and none repeated."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        names[free_name(cell.strip() or blank_name(position), names)] = None
    return list(names)


def blank_name(position: int) -> str:
    return f"column_{position}"


def names_a_date(name: str) -> bool:
    return _DATE.search(name.lower()) is not None


def names_a_unit_of_time(name: str) -> bool:
    return _TIME_UNIT.fullmatch(" ".join(_words(name))) is not None


def earlier_labels(names: Sequence[str]) -> set[str]:
    """The columns that earlier results added to a table, as opposed to a distance that was measured.

    A result writes its columns side by side, from `cluster` on. If no such run is left, the columns have
    been reordered, and the highest suffixes tell which are a result's.
    """
    roles = {name: match[1].lower() for name in names if (match := _LABEL.fullmatch(name))}
    clusters = [name for name, role in roles.items() if role == "cluster"]
    found, run = set(clusters), set()
    for name in names:
        role = roles.get(name)
        if role == "cluster":
            run = {role}
        elif role and run and role not in run:
            run.add(role)
            found.add(name)
        else:
            run = set()
    if clusters and not any(roles[name] == "distance" for name in found):
        for role in set(roles.values()):
            alike = sorted(
                (name for name in roles if roles[name] == role), key=lambda name: (len(name), name)
            )
            found.update(alike[-len(clusters) :])
    return found


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_an_identifier(name: str, whole_numbers: bool) -> bool:
    if _ROW_LABEL.fullmatch(name.lower()):
        return True
    words = _words(name)
    if not words or {words[0], words[-1]} & _ID_WORDS:
        return bool(words)
    spaced = " ".join(words)
    glued = spaced.endswith("id") and (_GLUED_ID.search(spaced) or not _WORD_IN_ID.search(spaced))
    return whole_numbers and bool(glued or _CODE.fullmatch(spaced))
