"""Fields with values of several kinds, which SQL sees as a STRUCT with a member for each kind.

Most uses of one as a plain value fail in DuckDB, and only need their message explained. A cast
would succeed, and give null or the spelling of the STRUCT, so it is refused here.
"""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from facetdb.columnar.shapes import Shape
from facetdb.errors import QueryError
from facetdb.sql.query import Query

_CONVERSIONS = (exp.Cast, exp.Concat, exp.ConcatWs, exp.DPipe)


def refuse_guesses(query: Query, shapes: Sequence[Shape]) -> None:
    if _converted not in query.plans:
        query.plans[_converted] = _converted(query)
    for advice in _advice(query.plans[_converted], shapes):
        raise QueryError(advice).coded("42804")


def explained(error: QueryError, query: Query, shapes: Sequence[Shape]) -> QueryError:
    if "STRUCT" in str(error):
        for advice in _advice(list(query.tree.find_all(exp.Column)), shapes):
            return QueryError(f"{advice}. DuckDB said: {error}").coded("42804")
    return error


def _converted(query: Query) -> list[exp.Column]:
    return [
        column
        for column in query.tree.find_all(exp.Column)
        if isinstance(column.parent, _CONVERSIONS)
        and not (
            isinstance(column.parent, exp.Cast) and column.parent.is_type("json", "jsonb", "struct")
        )
    ]


def _advice(columns: Sequence[exp.Column], shapes: Sequence[Shape]) -> Iterator[str]:
    """Columns are matched by name, so one is passed over if some table has it unmixed."""
    for column in columns:
        path = [part.name for part in column.parts]
        readings = [path, path[1:] or path]  # The first name may be a table's.
        fields = [found[1] for shape in shapes for each in readings if (found := shape.find(each))]
        if fields and all(field.kind == "mixed" for field in fields):
            name = ".".join(path)
            members = " or ".join(f"{name}.{member}" for member, _ in fields[0].parts)
            yield f"{name} has values of several kinds; say which you mean, as in {members}"
