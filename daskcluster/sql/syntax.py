"""Pieces of SQL, as SQLGlot's trees. A user's text enters a query only through `text` and `name`."""

import re
from collections.abc import Callable, Iterable, Sequence

from sqlglot import exp

from daskcluster.errors import InputError
from daskcluster.sql.dialects import Dialect

Sql = exp.Expression

# Control characters would steer a terminal, and Spark expands ${...} even within quotes.
_UNSAFE = re.compile(r"([\x00-\x1f\x7f-\xa0]|\$(?=\{))")
# SQLite allows few arguments to a function, and deep trees overflow the stacks of SQLGlot and databases.
_GROUP = 50


def number(value: float) -> Sql:
    """With an exponent, which makes it a double, where 0.1 would be a decimal."""
    spelled = repr(float(value))
    return exp.Literal(this=spelled if "e" in spelled else f"{spelled}e0", is_string=False)


def whole(value: int) -> Sql:
    return exp.Literal(this=str(int(value)), is_string=False)


def text(value: str) -> Sql:
    pieces: list[Sql] = [
        exp.Chr(expressions=[whole(ord(piece))]) if position % 2 else exp.Literal.string(piece)
        for position, piece in enumerate(_UNSAFE.split(value))
        if piece or not value
    ]
    return chain(exp.DPipe, pieces)


def name(identifier: str, dialect: Dialect) -> exp.Identifier:
    """Always quoted. Snowflake stores plain names in capitals, and tells those from small letters."""
    if dialect == "spark" and "${" in identifier:
        raise InputError(
            f"Spark would take part of the name {identifier!r} for a variable. Rename it, and fit again."
        )
    plain = dialect == "snowflake" and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", identifier)
    return exp.Identifier(this=identifier.upper() if plain else identifier, quoted=True)


def call(function: str, *arguments: Sql) -> Sql:
    """A function that has the same name in every dialect."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def minus(value: Sql, constant: float) -> Sql:
    if not constant:
        return value
    return (exp.Sub if constant > 0 else exp.Add)(this=value, expression=number(abs(constant)))


def over(value: Sql, divisor: Sql) -> Sql:
    """Of doubles, so SQLGlot need add no cast."""
    return exp.Div(this=exp.Paren(this=value), expression=divisor, typed=True)


def among(value: Sql, choices: Iterable[Sql]) -> Sql:
    return exp.In(this=value.copy(), expressions=list(choices))


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql | None = None, of: Sql | None = None) -> Sql:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=otherwise)


def chain(operator: type[Sql], terms: Sequence[Sql]) -> Sql:
    """The terms joined by a binary operator, in brackets."""

    def join(group: Sequence[Sql]) -> Sql:
        joined = group[0]
        for term in group[1:]:
            joined = operator(this=joined, expression=term)
        return exp.Paren(this=joined)

    return _in_groups(join, terms)


def least(terms: Sequence[Sql], dialect: Dialect) -> Sql:
    return _in_groups(lambda group: call("MIN" if dialect == "sqlite" else "LEAST", *group), terms)


def _in_groups(join: Callable[[Sequence[Sql]], Sql], terms: Sequence[Sql]) -> Sql:
    while len(terms) > 1:
        groups = [terms[start : start + _GROUP] for start in range(0, len(terms), _GROUP)]
        terms = [join(group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]
