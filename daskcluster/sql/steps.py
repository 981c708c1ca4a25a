"""Values that are computed step by step for each row, and the query that returns only the last ones."""

from collections.abc import Collection, Mapping

from sqlglot import exp

from daskcluster.sql.dialects import Dialect
from daskcluster.sql.syntax import Sql, name, whole

_ROWS = "t"


class Steps:
    """Each step is a subquery whose values can use the table's columns and those of earlier steps."""

    def __init__(self, dialect: Dialect, taken: Collection[str]) -> None:
        self.dialect = dialect
        self._steps: list[dict[str, Sql]] = [{}]
        self._prefix = "_"
        while any(column.startswith(self._prefix) for column in taken):
            self._prefix += "_"

    def column(self, column: str) -> Sql:
        # Unqualified, SQLite would take the name of a column that it lacks for text.
        return exp.Column(this=name(column, self.dialect), table=exp.to_identifier(_ROWS))

    def define(self, hint: str, value: Sql) -> Sql:
        """Add a value to this step, and return its name for later ones."""
        alias = f"{self._prefix}{hint}{sum(map(len, self._steps))}"
        self._steps[-1][alias] = value
        return exp.column(alias)

    def next(self) -> None:
        self._steps.append({})

    def query(self, table: exp.Table, results: Mapping[str, Sql]) -> exp.Select:
        """The table's own columns, and then the results."""
        if self.dialect == "postgres":
            lateral = exp.Lateral(this=self._for_one_row(results).subquery(copy=False), alias=_alias("r"))
            return _select([_all_of(_ROWS), _all_of("r")], table, _ROWS).join(
                lateral, join_type="cross", copy=False
            )
        if self.dialect == "sqlite":  # which has neither lateral joins nor a way to leave columns out of *
            each = [
                self._named(alias, self._for_one_row({alias: value}).subquery(copy=False))
                for alias, value in results.items()
            ]
            return _select([_all_of(_ROWS), *each], table, _ROWS)
        source: Sql = table
        for step in filter(None, self._steps):
            source = _select([exp.Star(), *_aliased(step)], source, _ROWS)
        own = exp.Star(except_=[exp.column(alias) for step in self._steps for alias in step])
        return _select([own, *(self._named(alias, value) for alias, value in results.items())], source, _ROWS)

    def _for_one_row(self, results: Mapping[str, Sql]) -> exp.Select:
        """A subquery that refers to a row of the outer query. Each step passes on only what is needed."""
        layers = [[self._named(alias, value) for alias, value in results.items()]]
        for step in filter(None, reversed(self._steps)):
            needed = {
                each.name for value in layers[-1] for each in value.find_all(exp.Column) if not each.table
            }
            own = {alias: value.copy() for alias, value in step.items() if alias in needed}
            layers.append([*map(exp.column, sorted(needed - own.keys())), *_aliased(own)])
        query = exp.Select(expressions=layers.pop())
        while layers:
            # An offset keeps the planner from pasting a step's values into every place that uses them.
            query.set("offset", exp.Offset(expression=whole(0)))
            query = _select(layers.pop(), query, "s")
        return query

    def _named(self, alias: str, value: Sql) -> Sql:
        return exp.Alias(this=value, alias=name(alias, self.dialect))


def _aliased(step: Mapping[str, Sql]) -> list[Sql]:
    return [exp.Alias(this=value, alias=exp.to_identifier(alias)) for alias, value in step.items()]


def _alias(alias: str) -> exp.TableAlias:
    return exp.TableAlias(this=exp.to_identifier(alias))


def _all_of(alias: str) -> Sql:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(alias))


def _select(values: list[Sql], source: Sql, alias: str) -> exp.Select:
    source = source if isinstance(source, exp.Table) else exp.Subquery(this=source)
    source.set("alias", _alias(alias))
    return exp.Select(expressions=values).from_(source, copy=False)
