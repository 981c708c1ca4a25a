"""Column names: matching what a user typed, keeping them distinct, and telling identifiers."""

import difflib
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
)
_WORD_IN_ID = re.compile(r"(aid|oid|uid|acid|bid|[^e]rid|lid|[hu]umid|pid|ovid|\bkid|\bmid|\bgrid)$")
_GLUED_ID = re.compile(r"(user|customer|order|member|player|supplier|vendor|group|job|trip|app)id$")
_DATE = re.compile(
    r"date|time|stamp|epoch|created|updated|modified|joined|birth|born|(^|[\W_])(ts|dt|at|on|dob)$"
)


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


def names_an_identifier(name: str, whole_numbers: bool) -> bool:
    if _ROW_LABEL.fullmatch(name.lower()):
        return True
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if not words or {words[0], words[-1]} & _ID_WORDS:
        return bool(words)
    spaced = " ".join(words)
    glued = spaced.endswith("id") and (_GLUED_ID.search(spaced) or not _WORD_IN_ID.search(spaced))
    return whole_numbers and bool(glued or _CODE.fullmatch(spaced))
