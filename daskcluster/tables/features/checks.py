"""Refusing, after the first pass, a feature whose column has a cell that cannot be clustered."""

from daskcluster.errors import InputError
from daskcluster.tables.arrow import is_vector
from daskcluster.tables.cells.spelling import MISSING_NUMBERS
from daskcluster.tables.features.columns import MAX_CATEGORIES, MOST_DENSE
from daskcluster.tables.features.kinds import (
    FLAG_WORDS,
    Category,
    Feature,
    Flag,
    Number,
    Ordinal,
    Vector,
    check_type,
    unit_key,
    word_key,
)
from daskcluster.tables.features.options import Missing
from daskcluster.tables.passes.scan import TableFacts
from daskcluster.tables.sources.table import Table
from daskcluster.wording import listing, mention


def check_schema(table: Table, column: str, kind: str | None = None) -> None:
    """Before the pass. Which `kind` a column is of may show only then, as vectors can be written as text."""
    arrow_type = table.schema.field(column).type
    check_type(column, kind or ("vector" if is_vector(arrow_type) else "number"), arrow_type)


def check_cells(facts: TableFacts, feature: Feature, missing: Missing, fitting: bool) -> None:
    for column in feature.columns:
        if facts.profiles[column].missing < facts.rows:  # An empty column of text is of any kind.
            check_type(column, feature.kind, facts.kinds[column])
        if missing == "error":
            facts.refuse(column, "no category" if feature.reads_words else "missing")
        if feature.reads_words:
            _check_words(facts, feature, fitting)
        else:
            _check_numbers(facts, feature, column, fitting)


def _check_words(facts: TableFacts, feature: Feature, fitting: bool) -> None:
    profile = facts.profiles[feature.column]
    words, n_cells = profile.categories, profile.categorized - profile.no_category
    # A fitted model of categories can label any number of new ones.
    if words is None and (isinstance(feature, Ordinal) or fitting):
        raise InputError(
            f"Column {feature.column!r} has more than {MAX_CATEGORIES:,} different values, too many for "
            f"categories. Group them into fewer, or leave the column out with {mention('exclude')}."
        )
    if fitting and isinstance(feature, Category) and len(words or ()) > max(MOST_DENSE, n_cells / 2):
        raise InputError(
            f"Column {feature.column!r} has {len(words or ()):,} different values in {n_cells:,} cells, too "
            f"many for categories, as few recur. Group them into fewer, or leave the column out with "
            f"{mention('exclude')}; for documents, pass {mention('text', feature.column)}."
        )
    if isinstance(feature, Ordinal):
        feature.check_words(words or ())


def _check_numbers(facts: TableFacts, feature: Feature, column: str, fitting: bool) -> None:
    profile = facts.profiles[column]
    if isinstance(feature, Flag) and profile.words and profile.categories:
        keys = {word_key(text, numeric=True): text for text in profile.categories}
        if others := [keys[key] for key in sorted(keys.keys() - FLAG_WORDS.keys() - MISSING_NUMBERS)]:
            raise InputError(
                f"Column {column!r} is a flag, but holds {listing(others, 5)} beside yes and no. "
                "Correct the cells."
            )
    else:
        facts.refuse(column, "word")
    facts.refuse(column, "length", "infinite", "entry")
    if len(set(map(unit_key, profile.units))) > 1:
        raise InputError(
            f"Column {column!r} mixes units: {listing(sorted(unit or 'none' for unit in profile.units))}. "
            f"Convert them to one unit, or leave the column out with {mention('exclude')}."
        )
    if isinstance(feature, Vector) and not fitting and profile.width not in (0, feature.width):
        raise InputError(
            f"The vectors in column {column!r} have {profile.width} numbers, but the model was "
            f"fitted on {feature.width}. Label vectors of that length, or fit again."
        )
    if isinstance(feature, Number):
        feature.check_units(profile.units)
