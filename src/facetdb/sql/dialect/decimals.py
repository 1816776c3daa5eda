"""Keeping decimals exact, where DuckDB would turn to floating point or drop places.

| Written | DuckDB would | Becomes |
|---|---|---|
| `price / 3`, `avg(price)` | use floating point | an exact `quotients` function |
| `x::numeric` | keep three places | `x` itself, if that is exact |
| `WITH RECURSIVE` | keep the places of the first row | a first row with enough |
| `(a / b) * (c / d)` | run out of places | a product that is rounded as a quotient is |
| `fine % coarse` | use floating point, past 38 digits | casts that overflow instead |
| `coalesce`, `UNION`, `IN (SELECT` | drop places, past 38 digits | the same |
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import deepcopy

from facetdb.core.columns import INTEGER_BITS, MAX_PRECISION, NUMERIC, ColumnType, list_of
from facetdb.errors import Unsupported
from facetdb.sql.dialect import neighbours
from facetdb.sql.dialect.idioms import spell_list
from facetdb.sql.dialect.trees import (
    HUGEINT,
    UNKNOWN,
    Node,
    Tree,
    arguments,
    become,
    function_name,
    rename,
)

_EXACT_PRODUCT_PLACES = 6
"""A quotient times a decimal of more places is rounded again, to leave room before the point."""
_INTEGER_DIGITS = {"BIGINT": 19, "HUGEINT": MAX_PRECISION}
_FLOAT_DIGITS = {"DOUBLE": 15, "FLOAT": 6}


def float_text(kind: ColumnType) -> str:
    """A template for the digits of a float that PostgreSQL keeps when it makes a decimal of it."""
    return f"printf('%.{_FLOAT_DIGITS[kind.name]}g', x)"


class Exactness:
    def __init__(self, tree: Tree, places: int) -> None:
        """`places` is the scale of a quotient."""
        self._tree, self._places = tree, places
        self.padded = ""
        """See `corrections.Corrected`."""

    def mend(self) -> None:
        while self._mend_quotients():  # One that is mended makes exact what was a float.
            pass
        self._mend_numerics()
        self._mend_numeric_lists()
        self._mend_recursions()
        if self.padded:
            self._mend_products()
        while self._mend_mixtures():
            self._mend_quotients()

    def _types(self, nodes: Sequence[Node], places: int = 0) -> list[ColumnType]:
        """With few places for what has many, so that no product has too many to be bound."""

        def stand_in(node: Node) -> str | None:
            return f"CAST(x AS DECIMAL(38,{places}))" if _is_rounded(node) else None

        return self._tree.types_of(nodes, stand_in)

    def _call(self, node: Node, function: str, one: Node, other: Node) -> None:
        template = f"facetdb_{function}_{self._places}(a, b)"
        become(node, self._tree.build(template, a=one, b=other))

    def _mend_quotients(self) -> bool:
        """Whether another round might mend more."""
        sites, sums = self._tree.calls("//", "avg", "mean"), self._tree.calls("sum")
        if not sites:
            return False
        kinds = iter(self._types([part for node in (*sums, *sites) for part in arguments(node)]))
        typed = {id(node): [next(kinds) for _ in arguments(node)] for node in (*sums, *sites)}
        big = {id(node): typed[id(node)][0].name in _INTEGER_DIGITS for node in sums}
        mended = [self._mend_quotient(node, typed[id(node)], big) for node in sites]
        return any(mended) and not all(mended)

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
            parts = [rename(deepcopy(node), name) for name in ("sum", "count")]
        if not all(map(_is_exact, kinds)):
            return False
        self._call(node, "quotient", *parts)
        self.padded = "quotient"
        return True

    def _mend_numerics(self) -> None:
        sites = [node for node in self._tree.nodes() if _is_bare_numeric(node)]
        for node, kind in zip(sites, self._types([node["child"] for node in sites]), strict=True):
            if kind.name == "DECIMAL":
                template = "x"
            elif _is_exact(kind):
                template = f"CAST(x AS DECIMAL({_whole_digits(kind)},0))"
            else:
                text = float_text(kind) if kind.name in _FLOAT_DIGITS else "CAST(x AS VARCHAR)"
                template = f"facetdb_number_{self._places}({text})"
                self.padded = self.padded or "float"
            become(node, self._tree.build(template, x=node["child"]))

    def _mend_numeric_lists(self) -> None:
        casts = [node for node in self._tree.nodes() if _holds_bare_numeric(node.get("type_expr"))]
        for node in casts:
            [element, *_] = node["type_expr"]["children"]
            if node["type_expr"]["type_name"].lower() != "list" or _holds_bare_numeric(element):
                raise Unsupported("a NUMERIC that is nested so needs its precision and scale")
            spell_list(self._tree, node["child"], list_of(NUMERIC))
        for node, kind in zip(casts, self._types([node["child"] for node in casts]), strict=True):
            of = kind.element if kind.name == "LIST" else UNKNOWN
            if of.name == "DECIMAL":
                become(node, node["child"])
            else:
                places = 0 if _is_exact(of) else self._places
                become(
                    node, self._tree.build(f"CAST(x AS DECIMAL(38,{places})[])", x=node["child"])
                )
                self.padded = self.padded or ("float" if places else "")

    def _mend_recursions(self) -> None:
        """A column whose places grow with each step is rounded as a quotient is."""
        pairs = [
            pair
            for query in self._tree.queries()
            if query["type"] == "RECURSIVE_CTE_NODE"
            for firsts in _select_lists(query["left"])
            for steps in _select_lists(query["right"])
            for pair in zip(_named(firsts), steps, strict=False)
        ]
        for last in (False, True):
            kinds = iter(self._tree.types_of([node for pair in pairs for node in pair]))
            for (first, _), had, step in list(zip(pairs, kinds, kinds, strict=True)):
                narrower = had.size < MAX_PRECISION or had.scale < step.scale
                if _is_exact(had) and step.name == "DECIMAL" and narrower:
                    scale = self._places if last else max(had.scale, step.scale)
                    self._tree.wrap(first, f"CAST(x AS DECIMAL(38,{scale}))")
                    self.padded = self.padded or "float" * last

    def _mend_products(self) -> None:
        """An operand stems from a quotient if its scale follows that of the quotients."""
        sites = self._tree.calls("*")
        operands = [part for node in sites for part in arguments(node)]
        narrow, wider = self._types(operands, 0), self._types(operands, 1)
        for at, node in enumerate(sites):
            pair = slice(2 * at, 2 * at + 2)
            own_places = sum(kind.scale for kind in narrow[pair])
            quotients = sum(kind.scale for kind in wider[pair]) - own_places
            crowded = quotients > 1 or (quotients and own_places > _EXACT_PRODUCT_PLACES)
            if crowded and all(map(_is_exact, narrow[pair])):
                self._call(node, "product", *arguments(node))

    def _mend_mixtures(self) -> bool:
        groups = [group for group in self._mixtures() if len(group) > 1]
        kinds = iter(self._tree.types_of([node for group in groups for node in group]))
        mended = False
        for group in groups:
            exact = [(node, kind) for node in group if _is_exact(kind := next(kinds))]
            scale = max((kind.scale for _, kind in exact), default=0)
            for node, kind in exact:
                if _whole_digits(kind) + scale > MAX_PRECISION:
                    self._tree.wrap(node, f"CAST(x AS DECIMAL(38,{scale}))")
                    mended = True
        return mended

    def _mixtures(self) -> Iterator[list[Node]]:
        """Each group of expressions that must come to one type."""
        yield from map(neighbours.alternatives, self._tree.nodes())
        yield from map(arguments, self._tree.calls("%", "mod"))
        for node in self._tree.nodes():
            if node["class"] == "SUBQUERY" and node.get("child"):
                items = node["subquery"]["node"].get("select_list", ())
                if len(items) == 1:
                    yield [node["child"], *items]
        for query in self._tree.queries():
            lists = _select_lists(query) if "setop_type" in query else []
            items = [item for each in lists for item in each]
            if all(item["class"] != "STAR" for item in items):
                yield from map(list, zip(*map(_named, lists), strict=False))


def _named(items: list[Node]) -> list[Node]:
    """So that a column keeps its name when it is wrapped."""
    for item in items:
        item["alias"] = item["alias"] or item.get("column_names", [""])[-1]
    return items


def _select_lists(query: Node) -> list[list[Node]]:
    if "select_list" in query or query.get("setop_type") == "UNION_BY_NAME":
        return [query.get("select_list", [])]
    return [items for child in query.get("children", ()) for items in _select_lists(child)]


def _is_exact(kind: ColumnType) -> bool:
    return kind.name in INTEGER_BITS or kind.name in ("DECIMAL", "HUGEINT")


def _whole_digits(kind: ColumnType) -> int:
    return kind.size - kind.scale if kind.name == "DECIMAL" else _INTEGER_DIGITS.get(kind.name, 10)


def _is_rounded(node: Node) -> bool:
    return function_name(node).startswith(("facetdb_quotient", "facetdb_product", "facetdb_number"))


def _is_bare_numeric(node: Node) -> bool:
    return _is_bare(node.get("type_expr") or {})


def _is_bare(kind: Node) -> bool:
    return kind.get("type_name", "").upper() in ("DECIMAL", "NUMERIC") and not kind.get("children")


def _holds_bare_numeric(kind: Node | None) -> bool:
    members = (kind or {}).get("children") or ()
    return any(_is_bare(member) or _holds_bare_numeric(member) for member in members)
