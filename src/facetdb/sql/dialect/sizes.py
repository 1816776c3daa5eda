"""A guard on the calls that build a value of any size that they are asked for.

DuckDB's limit of memory does not cover such a value, and the call cannot be interrupted. So the
size passes through a check first, whether it is a constant, a parameter or computed.
"""

from __future__ import annotations

from copy import deepcopy

from facetdb.errors import QueryError
from facetdb.sql.dialect.idioms import sources
from facetdb.sql.dialect.trees import Node, Tree, arguments, become, constant, function_name, rename
from facetdb.sql.system.routines import MACROS, hosted

MAX_BUILT_BYTES = 1 << 30
"""PostgreSQL's limit for a value."""

_SIZED = {"lpad": 1, "rpad": 1, "bitstring": 1, "list_resize": 8, "array_resize": 8}
"""The functions whose second argument is a length, with the bytes of each element."""
_SERIES = ("range", "generate_series")
_SMALL_DIGITS = 4
WORDS = {name.upper() for name in ("repeat", *_SIZED, *_SERIES)}

MACROS.update(
    facetdb_fitting=f"""(x, size) AS CASE WHEN
        CASE WHEN size > {MAX_BUILT_BYTES} THEN facetdb_too_large(size) END THEN NULL ELSE x END""",
    facetdb_amount="""(a) AS coalesce(TRY_CAST(a AS DOUBLE), epoch(TRY_CAST(a AS TIMESTAMP)),
        epoch(TRY_CAST(a AS INTERVAL)))""",
    facetdb_series_size="""(a, b, c) AS
        8 * (facetdb_amount(b) - facetdb_amount(a)) * pow(nullif(facetdb_amount(c), 0), -1)""",
    # The list has the text computed once, as it may draw from a sequence.
    facetdb_repeat="""(a, b) AS list_transform([struct_pack(part := a, times := b)],
        lambda facetdb_v: repeat(facetdb_v.part, facetdb_fitting(CAST(facetdb_v.times AS BIGINT),
            CAST(facetdb_v.times AS DOUBLE) * strlen(CAST(facetdb_v.part AS VARCHAR)))))[1]""",
)


@hosted("facetdb_too_large", returns="BOOLEAN")
def _too_large(_: object, size: str) -> bool:
    if float(size) > MAX_BUILT_BYTES:
        raise QueryError(
            f"repeat, a padding or a series would build a value of more than "
            f"{MAX_BUILT_BYTES >> 20:,} MB. A series in FROM has no limit"
        ).coded("54000")
    return False


def mend(tree: Tree) -> None:
    streamed = {id(each.get("function")) for query in tree.queries() for each in sources(query)}
    for node in tree.calls("repeat", *_SIZED, *_SERIES):
        name, parts = function_name(node), arguments(node)
        if id(node) in streamed or all(map(_is_small, parts[1:2] if name in _SIZED else parts)):
            continue
        if name == "repeat":
            if len(parts) == 2:
                rename(node, "facetdb_repeat")
        elif name in _SIZED:
            tree.wrap(parts[1], f"facetdb_fitting(x, facetdb_amount(x) * {_SIZED[name]})")
        elif len(parts) <= 3:
            ends = ("0, a, 1", "a, b, 1", "a, b, c")[len(parts) - 1]
            size = tree.build(
                f"facetdb_series_size({ends})", **dict(zip("abc", deepcopy(parts), strict=False))
            )
            # A string must stay as it is written, to take the type of the others.
            guarded = next((each for each in parts if constant(each, "STRING") is None), parts[0])
            become(guarded, tree.build("facetdb_fitting(x, size)", x={**guarded}, size=size))


def _is_small(node: Node) -> bool:
    return 0 < len(constant(node, "INTEGER", "STRING") or "") <= _SMALL_DIGITS
