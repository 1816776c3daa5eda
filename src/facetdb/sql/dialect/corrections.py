"""Mending a query that DuckDB would round, cut or misread without a word, and knowing when to.

`idioms`, `conversions` and `decimals` each do a part. This module does that of strings:

| Written | DuckDB would | Becomes |
|---|---|---|
| `x::varchar(3)` | ignore the length | `left(x, 3)` |
| `'1.5'::int`, `id = '1.5'` | round | an error |
| `price + '5'` | use floating point | a decimal |
| `tags = '{a,b}'`, `bytes = '\\x00ff'` | read its own spelling | the value that is meant |
| `moment > '2024-01-31 1:00 PM'` | pass over the PM | 13:00 |
| `day = '24-01-02'` | take it for the year 24 | an error |
| `x LIKE 'a\\_'` | have no escape | `like_escape` |
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from itertools import pairwise
from typing import NamedTuple

from facetdb.core.columns import INTEGER_BITS, NUMERIC, fold
from facetdb.errors import Error
from facetdb.models.tables import spelling
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.expressions import COMPARISONS
from facetdb.models.tables.language.lexer import Token
from facetdb.models.tables.spelling.times import HALF_DAY, in_24_hours
from facetdb.sql.dialect import (
    capitals,
    composites,
    conversions,
    idioms,
    json_operators,
    json_values,
    namesakes,
    neighbours,
    padding,
    sizes,
)
from facetdb.sql.dialect.decimals import Exactness
from facetdb.sql.dialect.json_scopes import Field, Tables
from facetdb.sql.dialect.respelling import JSON_STEP
from facetdb.sql.dialect.trees import (
    Node,
    Tree,
    Unbound,
    arguments,
    become,
    constant,
    function_name,
)
from facetdb.sql.dialect.values import duck_literal

_MISREAD = re.compile(rf"\s*(\{{|\\x|[-+]?[0-9]*\.[0-9]+\s*$|{conversions.SHORT_YEAR})")
WHOLE = re.compile(r"\s*[-+]?[0-9]+\s*")
_FLOAT_DIGITS = 15
_LIKES = {"~~": "like", "!~~": "not_like", "~~*": "ilike", "!~~*": "not_ilike"}
_ARITHMETIC = {"+", "-", "*", "/", "//", "%"}
_MIXERS = {"CASE", "COALESCE", "IFNULL", "IF", "GREATEST", "LEAST", "UNION", "EXCEPT", "INTERSECT"}
_SUBQUERY = "IN (SELECT"
_JOINERS = {"||", "CONCAT", "CONCAT_WS"}
_ALWAYS = {"/", "//", "AVG", "MEAN", "NUMERIC", "DECIMAL", JSON_STEP.upper(), *json_operators.WORDS}
_CASTS = {*INTEGER_BITS, "VARCHAR", "BLOB", "BOOLEAN", "DATE", *conversions.CLOCKS}
_SIGNS = {
    "BOOLEAN": {"CONCAT", "CONCAT_WS"},
    "DECIMAL": _MIXERS | {"%", "MOD", _SUBQUERY},
    "DOUBLE": _JOINERS,
    "FLOAT": _JOINERS | _ARITHMETIC | {*COMPARISONS, "!="},
    "INTERVAL": _JOINERS | {"SUM", "GREATEST", "LEAST"},
    "JSON": json_operators.SIGNS,
    "LIST": _JOINERS,
    "SMALLINT": _ARITHMETIC,
}
"""For a type, the words that need mending only if they meet it."""


class Corrected(NamedTuple):
    sql: str
    padded: str = ""
    """What gave some columns zeros that mean nothing: "quotient", "float" or nothing."""
    fields: Sequence[Field] = ()
    """The result's columns, if some may be JSONB."""


def concerns(tokens: Sequence[Token]) -> tuple[str, ...]:
    """`corrected` might change the query if a type of its tables has one of these in its name."""
    words = {token.word for token in tokens}
    for token, after in zip(tokens, tokens[2:], strict=False):
        if token.word in ("IN", "ANY", "ALL") and after.word == "SELECT":
            words.add(_SUBQUERY)
    names = tuple(name for name, signs in _SIGNS.items() if not words.isdisjoint(signs))
    always = not words.isdisjoint(
        {*_ALWAYS, *idioms.WORDS, *namesakes.WORDS, *conversions.WORDS, *sizes.WORDS, *names}
    )
    always |= not words.isdisjoint(("@>", "<@")) or _tests_a_row(tokens)
    always |= words >= {"[", "||"} or "RECURSIVE" in words
    if always or any(map(_is_suspect, [tokens[-1], *tokens], tokens, tokens[1:])):
        return ("",)
    return names


def corrected(
    tree: Tree, places: int, chars: padding.Widths, tables: Tables | None
) -> Corrected | None:
    """None if nothing needed it. `places` is the scale of a quotient."""
    _pin_mentioned_names(tree)
    before = json.dumps(tree.root)
    nameless = [(item, json.dumps(item)) for item in _nameless(tree)]
    exactness = Exactness(tree, places)
    if tables is not None:
        json_values.mend(tree, tables)
    padding.mend(tree, chars)
    idioms.mend(tree)
    namesakes.mend(tree)
    composites.mend_rows(tree)
    composites.mend_row_texts(tree)
    conversions.mend_untyped(tree)
    _mend_spellings(tree)
    json_operators.mend(tree)
    composites.mend_lists(tree)
    padding.mend_comparisons(tree, chars)
    with suppress(Unbound):
        conversions.mend_intervals(tree)
        _mend_strings(tree)
        exactness.mend()
        conversions.mend_typed(tree)
    composites.mend_nulls(tree)
    sizes.mend(tree)
    if json.dumps(tree.root) == before:
        return None
    for item, original in nameless:
        if json.dumps(item) != original:
            item["alias"] = tree.spelled(json.loads(original))
    return Corrected(capitals.text(tree), exactness.padded)


def _tests_a_row(tokens: Sequence[Token]) -> bool:
    """Whether IS may follow a row, or the name of a table."""
    tables = {fold(name.value) for name, after in pairwise(tokens) if after.word == "."}
    tested = (each for each, after in pairwise(tokens) if after.word == "IS")
    return any(each.word == ")" or fold(each.value) in tables for each in tested)


def _is_suspect(before: Token, token: Token, after: Token) -> bool:
    if token.kind == lexer.STRING:
        calculated = before.word in _ARITHMETIC or after.word in _ARITHMETIC
        is_misread = _MISREAD.match(token.value) or re.search(HALF_DAY, token.value)
        return bool(is_misread or (calculated and WHOLE.fullmatch(token.value)))
    if token.word in ("ANY", "SOME", "ALL") and before.word in (*COMPARISONS, "!="):
        return True
    if before.word == ")" and after.word in ("(", "ROW", "IN"):
        return token.word in (*COMPARISONS, "!=", "IN", "NOT")
    if token.kind == lexer.NUMBER:
        return "e" in token.value.lower()
    if token.word in ("LIKE", "ILIKE", *_LIKES):
        return after.kind != lexer.STRING or "\\" in after.value
    if token.word in ("::", "AS"):
        return after.word in _CASTS and before.kind != lexer.PARAMETER
    return token.word == "VARCHAR" and after.word == "("


def _nameless(tree: Tree) -> list[Node]:
    """The items of select lists that DuckDB names by their text, which mending changes."""
    items = (item for query in tree.queries() for item in query.get("select_list", ()))
    return [
        item
        for item in items
        if not item["alias"] and item["class"] != "COLUMN_REF" and '"STAR"' not in json.dumps(item)
    ]


def _pin_mentioned_names(tree: Tree) -> None:
    """An outer query may use such a name, as that of a view does. It must then last throughout."""
    mentioned = {node["column_names"][-1] for node in tree.nodes() if "column_names" in node}
    if not all(name.isidentifier() for name in mentioned):
        for item in _nameless(tree):
            item["alias"] = tree.spelled(item)


def _mend_spellings(tree: Tree) -> None:
    for node in tree.nodes():
        name, parts = function_name(node), arguments(node)
        if node["class"] == "CAST":
            _mend_cast(tree, node)
        elif name in _LIKES and "\\" in (constant(parts[1], "STRING") or "\\"):
            become(node, tree.build(f"{_LIKES[name]}_escape(a, b, '\\')", a=parts[0], b=parts[1]))
        elif name == "->>" and function_name(parts[1]) == JSON_STEP:
            become(node, tree.build("json_extract(a, b)", a=parts[0], b=arguments(parts[1])[0]))


def _mend_cast(tree: Tree, node: Node) -> None:
    name, child = node["type_expr"]["type_name"].upper(), node["child"]
    widths = [constant(size, "INTEGER") for size in node["type_expr"].get("children", ())]
    if name == "VARCHAR" and widths:
        become(node, tree.build(f"left(CAST(x AS VARCHAR), {widths[0]})", x=child))
    elif name in INTEGER_BITS and not node.get("try_cast"):
        plain = child["class"] in ("CONSTANT", "PARAMETER") or '"STAR"' in json.dumps(child)
        if not plain:
            tree.wrap(child, "facetdb_whole(x)")


def _mend_strings(tree: Tree) -> None:
    def is_misread(node: Node) -> bool:
        text = constant(node, "STRING") or ""
        return bool(_MISREAD.match(text) or WHOLE.fullmatch(text) or re.search(HALF_DAY, text))

    if not any(map(is_misread, tree.nodes())):
        return
    for node, kind in neighbours.wanted(tree, is_misread):
        text = constant(node, "STRING")
        if kind.name == "DOUBLE" and len(text or "") <= _FLOAT_DIGITS:
            kind = NUMERIC  # Its neighbour may be a quotient, which is yet to be made exact.
        if text and kind.name in conversions.CALENDARS and re.match(conversions.SHORT_YEAR, text):
            become(node, tree.build(duck_literal(spelling.reader(kind)(text, UTC), kind)))
        elif text is not None and kind.name in conversions.CLOCKS:
            node["literal"]["text"] = in_24_hours(text)
        elif text is not None and kind.name in (
            *INTEGER_BITS,
            "DECIMAL",
            "NUMERIC",
            "LIST",
            "BLOB",
        ):
            try:
                become(node, tree.build(duck_literal(spelling.reader(kind)(text, UTC), kind)))
            except Error:
                if kind.name != "BLOB":  # Which has a spelling of DuckDB's own.
                    raise
