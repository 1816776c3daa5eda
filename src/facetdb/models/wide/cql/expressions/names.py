"""What a column of a result is called when it has no alias. Clients read columns by these names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from facetdb.core.columns import literal
from facetdb.models.wide.cql.expressions.overloads import STAMPS
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tree import Expression
from facetdb.models.wide.cql.types import Type
from facetdb.models.wide.cql.types.composites import Composite

if TYPE_CHECKING:
    from facetdb.models.wide.cql.expressions.selectors import Selectors


def counts_rows(node: Expression) -> bool:
    """Whether it is count(*), or the same in other words."""
    if not isinstance(node, tree.Call) or node.function.keyspace not in (None, "system"):
        return False
    if node.function.name == "count" and len(node.arguments) == 1:
        return isinstance(node.arguments[0], tree.Star | tree.Constant)
    return node.function.name == "count_rows" and not node.arguments


def name_of(node: Expression, selectors: Selectors) -> str:
    def of(part: Expression | None) -> str:
        return "" if part is None else name_of(part, selectors)

    def listed(items: Iterable[Expression]) -> str:
        return ", ".join(map(of, items))

    match node:
        case tree.Constant("string", text):
            return literal(text)
        case tree.Constant(_, text) | tree.Name(text) | tree.Null(text):
            return text
        case tree.Items(brackets, items):
            return brackets[0] + listed(items) + brackets[1]
        case tree.Pairs(pairs):
            return "{" + ", ".join(f"{of(key)}: {of(value)}" for key, value in pairs) + "}"
        case tree.Call((_, name), arguments):
            whole = name if name in STAMPS else f"system.{name}"
            return "count" if counts_rows(node) else f"{whole}({listed(arguments)})"
        case tree.Arithmetic(sign, left, right):
            return f"{of(left)} {sign} {of(right)}"
        case tree.Negation(operand):
            return f"-{of(operand)}"
        case tree.Hint(type, value):
            return f"({_hint(selectors.scope.resolve(type))}){of(value)}"
        case tree.Cast(value, type):
            target = selectors.scope.resolve(type)
            needless = selectors.known(value) is target
            return of(value) if needless else f"cast({of(value)} as {target})"
        case tree.Field(whole_value, name):
            return f"{of(whole_value)}.{name}"
        case tree.Element(collection, key):
            return f"{of(collection)}[{of(key)}]"
        case tree.Slice(collection, low, high):
            return f"{of(collection)}[{of(low)}..{of(high)}]"
    return "?"


def _hint(type: Type) -> str:
    if not isinstance(type, Composite):
        return str(type)
    members = ", ".join(map(_hint, type.members))
    bare = f"{type.keyspace}.{type.bare()}" if type.label else f"{type.name}<{members}>"
    return bare if type.multicell or type.name == "tuple" else f"frozen<{bare}>"
