"""Expressions that DuckDB would round, cut or misread without a word.

| Written | DuckDB would | Becomes |
|---|---|---|
| `price / 3`, `avg(price)` | use floating point | an exact `quotients` function |
| `x::numeric` | keep three places | `x` itself, if that is exact |
| `coalesce(fine, coarse)`, `UNION` | drop places, past 38 digits | casts that overflow instead |
| `x::varchar(3)` | ignore the length | `left(x, 3)` |
| `'1.5'::int`, `id = '1.5'` | round | an error |
| `tags = '{a,b}'`, `bytes = '\\x00ff'` | read its own spelling | the value that is meant |
| `code = 'a  '`, of a CHAR | count the spaces | `rtrim` |
| `x LIKE 'a\\_'` | have no escape | `like_escape` |
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC
from typing import NamedTuple

from facetdb.core.columns import INTEGER_BITS, MAX_PRECISION, ColumnType, fold
from facetdb.errors import Error
from facetdb.models.tables import spelling
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.lexer import Token
from facetdb.sql.dialect import conversions, idioms, neighbours
from facetdb.sql.dialect.respelling import JSON_STEP
from facetdb.sql.dialect.trees import (
    HUGEINT,
    UNKNOWN,
    Node,
    Tree,
    Unbound,
    arguments,
    become,
    constant,
    function_name,
    rename,
)
from facetdb.sql.dialect.values import duck_literal

_SUSPECT = re.compile(r"\s*(\{|\\x|[-+]?[0-9]*\.[0-9]+\s*$)")
_LIKES = {"~~": "like", "!~~": "not_like", "~~*": "ilike", "!~~*": "not_ilike"}
_ALWAYS = {"/", "//", "AVG", "MEAN", "NUMERIC", JSON_STEP.upper()}
_MIXERS = {"CASE", "COALESCE", "IFNULL", "IF", "GREATEST", "LEAST", "UNION", "EXCEPT", "INTERSECT"}
_SIGNS = {"DECIMAL": _MIXERS, "INTERVAL": {"SUM"}, "SMALLINT": {"+", "-", "*"}}
_EXACT_PRODUCT_PLACES = 6
"""A quotient times a decimal of more places is rounded again, to leave room before the point."""


class Corrected(NamedTuple):
    sql: str
    padded: str = ""
    """What gave some columns zeros that mean nothing: "quotient", "float" or nothing."""


def are_needed(tokens: Sequence[Token], decimals: bool) -> bool:
    """Whether `corrected` might change the query. `decimals` says whether its tables have any."""
    words = {token.word for token in tokens}
    if conversions.are_needed(tokens) or words >= {"SUM", "INTERVAL"}:
        return True
    if not words.isdisjoint(_ALWAYS | idioms.WORDS) or (decimals and words & _MIXERS):
        return True
    for before, token, after in zip([tokens[-1], *tokens], tokens, tokens[1:], strict=False):
        word, plain = token.word, after.kind == lexer.STRING and "\\" not in after.value
        if (
            (token.kind == lexer.STRING and _SUSPECT.match(token.value))
            or (word in ("LIKE", "ILIKE", *_LIKES) and not plain)
            or (word == "VARCHAR" and after.word == "(")
            or (word in ("::", "AS") and after.word in INTEGER_BITS and before.kind != "parameter")
        ):
            return True
    return False


def concerns(tokens: Sequence[Token]) -> tuple[str, ...]:
    """`corrected` might change the query if a type of its tables has one of these in its name."""
    if are_needed(tokens, False):
        return ("",)
    words = {token.word for token in tokens}
    return tuple(name for name, signs in _SIGNS.items() if not words.isdisjoint(signs))


def corrected(tree: Tree, places: int, chars: frozenset[str]) -> Corrected | None:
    """None if nothing needed it. `places` is the scale of a quotient; `chars` are CHAR columns."""
    before = json.dumps(tree.root)
    nameless = [
        (item, json.dumps(item))
        for query in tree.queries()
        for item in query.get("select_list", ())
        if not item["alias"] and item["class"] not in ("COLUMN_REF", "STAR")
    ]
    corrector = _Corrector(tree, places)
    idioms.mend(tree)
    conversions.mend_untyped(tree)
    corrector.mend_spellings()
    corrector.mend_padding(chars)
    with suppress(Unbound):
        corrector.mend_intervals()
        corrector.mend_strings()
        corrector.mend_numbers()
        conversions.mend_typed(tree)
    if json.dumps(tree.root) == before:
        return None
    for item, original in nameless:
        if json.dumps(item) != original and '"STAR"' not in original:
            item["alias"] = tree.spelled(json.loads(original))
    return Corrected(tree.text(), corrector.padded)


class _Corrector:
    def __init__(self, tree: Tree, places: int) -> None:
        self._tree, self._places = tree, places
        self.padded = ""

    def mend_spellings(self) -> None:
        for node in self._tree.nodes():
            name, parts = function_name(node), arguments(node)
            if node["class"] == "CAST":
                self._mend_cast(node)
            elif name in _LIKES and "\\" in (constant(parts[1], "STRING") or "\\"):
                self._put(node, f"{_LIKES[name]}_escape(a, b, '\\')", a=parts[0], b=parts[1])
            elif name == "->>" and function_name(parts[1]) == JSON_STEP:
                self._put(node, "json_extract(a, b)", a=parts[0], b=arguments(parts[1])[0])

    def mend_padding(self, chars: frozenset[str]) -> None:
        for group in map(neighbours.compared, self._tree.nodes() if chars else ()):
            if any(fold(each.get("column_names", [""])[-1]) in chars for each in group):
                for each in group:
                    if each["class"] == "PARAMETER" or constant(each, "STRING"):
                        self._put(each, "rtrim(x, ' ')", x=each.copy())

    def mend_intervals(self) -> None:
        """DuckDB has no sum of intervals; and with integer division set, `/` takes none either."""
        nodes = self._tree.nodes()
        divisions = [node for node in nodes if function_name(node) == "//"]
        sums = [node for node in nodes if function_name(node) == "sum" and arguments(node)]
        if not (divisions or sums) or "(INTERVAL" not in self._tree.complaint():
            return
        stand_ins = [(divisions, "/", "//"), (sums, "max", "sum")]
        for sites, name, _ in stand_ins:
            for node in sites:
                rename(node, name)
        try:
            kinds = self._types([arguments(node)[0] for node in (*divisions, *sums)])
        finally:
            for sites, _, name in stand_ins:
                for node in sites:
                    rename(node, name)
        for node, kind in zip((*divisions, *sums), kinds, strict=True):
            if kind.name == "INTERVAL" and function_name(node) == "//":
                rename(node, "/")
            elif kind.name == "INTERVAL":
                conversions.sum_by_parts(self._tree, node)

    def mend_strings(self) -> None:
        def is_suspect(node: Node) -> bool:
            return bool(_SUSPECT.match(constant(node, "STRING") or ""))

        if not any(map(is_suspect, self._tree.nodes())):
            return
        for node, kind in neighbours.wanted(self._tree, is_suspect):
            text = constant(node, "STRING")
            if text is not None and kind.name in (*INTEGER_BITS, "DECIMAL", "LIST", "BLOB"):
                try:
                    self._put(node, duck_literal(spelling.reader(kind)(text, UTC), kind))
                except Error:
                    if kind.name != "BLOB":  # Which has a spelling of DuckDB's own.
                        raise

    def mend_numbers(self) -> None:
        self._mend_quotients()
        self._mend_numerics()
        if self.padded:
            self._mend_products()
        while self._mend_mixtures():
            pass

    def _put(self, node: Node, template: str, **parts: Node) -> None:
        become(node, self._tree.build(template, **parts))

    def _types(self, nodes: Sequence[Node], places: int = 0) -> list[ColumnType]:
        """With few places for what has many, so that no product has too many to be bound."""

        def stand_in(node: Node) -> str | None:
            return f"CAST(x AS DECIMAL(38,{places}))" if _is_inexact(node) else None

        return self._tree.types_of(nodes, stand_in)

    def _mend_cast(self, node: Node) -> None:
        name, child = node["type_expr"]["type_name"].upper(), node["child"]
        sizes = [constant(size, "INTEGER") for size in node["type_expr"].get("children", ())]
        if name == "VARCHAR" and sizes:
            self._put(node, f"left(CAST(x AS VARCHAR), {sizes[0]})", x=child)
        elif name in INTEGER_BITS and not node.get("try_cast"):
            plain = child["class"] in ("CONSTANT", "PARAMETER") or '"STAR"' in json.dumps(child)
            if not plain:
                node["child"] = self._tree.build("facetdb_whole(x)", x=child)

    def _mend_quotients(self) -> None:
        """Again and again, since one that is mended makes exact what was a float."""
        while True:
            nodes = self._tree.nodes()
            sites = [node for node in nodes if function_name(node) in ("//", "avg", "mean")]
            sites = [node for node in sites if node["arguments"]]
            sums = [node for node in nodes if function_name(node) == "sum" and node["arguments"]]
            operands = [part for node in (*sums, *sites) for part in arguments(node)]
            kinds = iter(self._types(operands) if sites else [UNKNOWN] * len(operands))
            typed = [(node, [next(kinds) for _ in node["arguments"]]) for node in (*sums, *sites)]
            big = {
                id(node): its[0].name in ("BIGINT", "HUGEINT") for node, its in typed[: len(sums)]
            }
            mended = [self._mend_quotient(node, its, big) for node, its in typed[len(sums) :]]
            if all(mended) or not any(mended):
                return

    def _mend_quotient(self, node: Node, kinds: list[ColumnType], big: dict[int, bool]) -> bool:
        """PostgreSQL sums integers as integers, but big ones as decimals. `big` says which sums
        are of those; one that has come through a subquery is taken for one if any is.
        """
        parts = arguments(node)
        if function_name(node) == "//":
            summed = [part for part, kind in zip(parts, kinds, strict=True) if kind == HUGEINT]
            decimal = any(big.get(id(part), any(big.values())) for part in summed)
            if not (decimal or any(kind.name == "DECIMAL" for kind in kinds)):
                return False
            for at, part in enumerate(parts):
                if kinds[at] == UNKNOWN and part["class"] in ("CONSTANT", "PARAMETER"):
                    parts[at] = self._tree.build("CAST(x AS DECIMAL(38,18))", x=part)
                    kinds[at] = HUGEINT
        elif _is_exact(kinds[0]):
            parts = [rename(json.loads(json.dumps(node)), name) for name in ("sum", "count")]
        if not all(map(_is_exact, kinds)):
            return False
        self._put(node, f"facetdb_quotient_{self._places}(a, b)", a=parts[0], b=parts[1])
        self.padded = "quotient"
        return True

    def _mend_numerics(self) -> None:
        sites = [node for node in self._tree.nodes() if _is_bare_numeric(node)]
        for node, kind in zip(sites, self._types([node["child"] for node in sites]), strict=True):
            if kind.name == "DECIMAL":
                become(node, node["child"])
            elif _is_exact(kind):
                digits = 19 if kind.name == "BIGINT" else 38 if kind == HUGEINT else 10
                self._put(node, f"CAST(x AS DECIMAL({digits},0))", x=node["child"])
            else:
                digits = {"DOUBLE": 15, "FLOAT": 6}.get(kind.name, 0)
                text = f"printf('%.{digits}g', x)" if digits else "CAST(x AS VARCHAR)"
                self._put(node, f"facetdb_number_{self._places}({text})", x=node["child"])
                self.padded = self.padded or "float"

    def _mend_products(self) -> None:
        """An operand stems from a quotient if its scale follows that of the quotients."""
        sites = [node for node in self._tree.nodes() if function_name(node) == "*"]
        operands = [part for node in sites for part in arguments(node)]
        narrow, wider = self._types(operands, 0), self._types(operands, 1)
        for at, node in enumerate(sites):
            pair = slice(2 * at, 2 * at + 2)
            scales = [sum(kind.scale for kind in kinds[pair]) for kinds in (narrow, wider)]
            stems = scales[1] - scales[0]
            crowded = stems > 1 or (stems and scales[0] > _EXACT_PRODUCT_PLACES)
            if crowded and all(map(_is_exact, narrow[pair])):
                one, other = arguments(node)
                self._put(node, f"facetdb_product_{self._places}(a, b)", a=one, b=other)

    def _mend_mixtures(self) -> bool:
        groups = [group for group in self._mixtures() if len(group) > 1]
        kinds = iter(self._tree.types_of([node for group in groups for node in group]))
        mended = False
        for group in groups:
            exact = [(node, kind) for node in group if (kind := next(kinds)).name == "DECIMAL"]
            scale = max((kind.scale for _, kind in exact), default=0)
            for node, kind in exact:
                if kind.size - kind.scale + scale > MAX_PRECISION:
                    self._put(node, f"CAST(x AS DECIMAL(38,{scale}))", x=node.copy())
                    mended = True
        return mended

    def _mixtures(self) -> Iterator[list[Node]]:
        yield from map(neighbours.alternatives, self._tree.nodes())
        for query in self._tree.queries():
            lists = _select_lists(query) if "setop_type" in query else []
            if all(item["class"] != "STAR" for items in lists for item in items):
                for item in (item for items in lists for item in items):
                    item["alias"] = item["alias"] or item.get("column_names", [""])[-1]
                yield from map(list, zip(*lists, strict=False))


def _select_lists(query: Node) -> list[list[Node]]:
    if "select_list" in query or query.get("setop_type") == "UNION_BY_NAME":
        return [query.get("select_list", [])]
    return [items for child in query.get("children", ()) for items in _select_lists(child)]


def _is_exact(kind: ColumnType) -> bool:
    return kind.name in INTEGER_BITS or kind.name in ("DECIMAL", "HUGEINT")


def _is_inexact(node: Node) -> bool:
    return function_name(node).startswith(("facetdb_quotient", "facetdb_product", "facetdb_number"))


def _is_bare_numeric(node: Node) -> bool:
    kind = node.get("type_expr") or {}
    return kind.get("type_name", "").upper() in ("DECIMAL", "NUMERIC") and not kind.get("children")
