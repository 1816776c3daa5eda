"""Checked expressions and patterns as text, for EXPLAIN."""

from facetdb.models.graph.cypher.checking import bound
from facetdb.models.graph.cypher.checking.bound import Symbol
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.tree import Constant, Expr, Operation

_FORMS = {"[]": "{}[{}]", "[..]": "{}[{}..{}]", "{.}": "{0} {2}", "neg": "-{}", "pos": "+{}"}
_FORMS |= {"NOT": "NOT {}", "IS NULL": "{} IS NULL", "IS NOT NULL": "{} IS NOT NULL"}
_MAX_LENGTH = 120


def spell(*exprs: Expr) -> str:
    text = ", ".join(map(_spell, exprs))
    return text if len(text) <= _MAX_LENGTH else text[: _MAX_LENGTH - 3] + "..."


def spell_hop(hop: bound.Hop, backward: bool = False) -> str:
    """From the end at which the search begins."""
    types = f":{'|'.join(hop.types)}" if hop.types else ""
    span = "*{}..{}".format(*hop.span).removesuffix("inf") if hop.span else ""
    edge = f"-[{hop.symbol.name}{types}{span}]-"
    if hop.direction != "both":
        edge = f"{edge}>" if (hop.direction == "out") != backward else f"<{edge}"
    start, end = (hop.right, hop.left) if backward else (hop.left, hop.right)
    return f"({_spell(start)}){edge}({_spell(end)})"


def _spell(expr: Expr) -> str:
    match expr:
        case Symbol():
            return expr.name or f"_{expr.slot}"
        case Constant(value):
            return repr(value) if type(value) is str else str(value).lower().replace("none", "null")
        case tree.Parameter(name):
            return f"${name}"
        case tree.Property(of, name):
            return f"{_spell(of)}.{name}"
        case Operation(":", (of, Constant(label))):
            return f"{_spell(of)}:{label}"
        case Operation("...", (first, *_)):
            return f"{_spell(first)} ..."
        case Operation("[,]", items):
            return f"[{spell(*items[:20])}]"
        case Operation(operator, operands):
            parts = [f"({_spell(e)})" if _is_compound(e) else _spell(e) for e in operands]
            return (
                _FORMS[operator].format(*parts)
                if operator in _FORMS
                else f" {operator} ".join(parts)
            )
        case tree.Call(name, arguments, distinct):
            return f"{name}({'DISTINCT ' * distinct}{spell(*arguments) or '*' * (name == 'count')})"
        case tree.Loop(kind, variable, source):
            return f"{kind.lower()}({_spell(variable)} IN {_spell(source)} ...)"
        case bound.Asked(kind):
            return f"{kind} {{...}}"
    return "{...}" if isinstance(expr, tree.MapOf) else "CASE ... END"


def _is_compound(expr: Expr) -> bool:
    return isinstance(expr, Operation) and expr.operator not in ("[,]", "[]", "[..]", ":")
