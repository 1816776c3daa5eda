"""Which columns an expression hands on, whole or in part, as far as its tree tells.

The answers err towards too many. `outputs` puts a stored value back only where the result is the
very thing that the mirror showed for it.
"""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from facetdb.columnar.shapes import Shape
from facetdb.core.columns import fold

Path = tuple[str, ...]

_NEW_VALUES = (
    *(exp.Cast, exp.Predicate, exp.Connector, exp.Not, exp.Count, exp.Concat, exp.ConcatWs),
    *(exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Replace, exp.MD5),
    *(exp.GroupConcat, exp.ArrayToString, exp.JSONFormat, exp.Length, exp.ArraySize, exp.Typeof),
)
_ARITHMETIC = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs, exp.Paren),
    *(exp.Coalesce, exp.Case, exp.If, exp.Greatest, exp.Least, exp.Nullif, exp.Alias),
    *(exp.Literal, exp.Placeholder, exp.Null, exp.Column, exp.Dot),
)


def path_of(node: exp.Expr) -> Path | None:
    """The names of an expression that is nothing but a column, or a field within one."""
    while isinstance(node, exp.Alias | exp.Paren):
        node = node.this
    if isinstance(node, exp.Column) and not node.is_star:
        return tuple(part.name for part in node.parts)
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return (outer := path_of(node.this)) and (*outer, node.name)
    return None


def carried(node: exp.Expr) -> Iterator[exp.Expr]:
    """The nodes whose values may be in the result: not those that only choose, or are spelled."""
    if isinstance(node, _NEW_VALUES) or _joins_text(node):
        return
    yield node
    if isinstance(node, exp.Column | exp.Dot) and path_of(node):
        return
    if isinstance(node, exp.Select):
        children = node.expressions
    elif isinstance(node, exp.If | exp.Case):
        children = [child for child in node.iter_expressions() if child.arg_key != "this"]
    elif isinstance(node, exp.Window | exp.Filter | exp.Order | exp.Alias):
        children = [node.this]
    else:
        children = list(node.iter_expressions())
    for child in filter(None, children):
        yield from carried(child)


def columns(node: exp.Expr) -> Iterator[tuple[exp.Expr, Path]]:
    for each in carried(node):
        if isinstance(each, exp.Column | exp.Dot) and (path := path_of(each)):
            yield each, path


def is_arithmetic(node: exp.Expr) -> bool:
    """Whether it would make an integer of integers, were they not in a wider column."""
    return not node.find(exp.Cast) and all(isinstance(n, _ARITHMETIC) for n in carried(node))


def spans_rows(select: exp.Expr) -> bool:
    """Whether one of its own columns is an aggregate, a window function or an unnest."""
    kinds = exp.AggFunc, exp.Window, exp.Explode
    calls = (call for item in select.expressions for call in item.find_all(*kinds))
    return any(call.parent_select is select for call in calls)


def stored_field(shape: Shape, path: Path, *, lists: bool = False) -> tuple[Path, Shape] | None:
    """`Shape.find`, which also passes through the members of a mixture, and perhaps `lists`."""
    stored: list[str] = []
    for step in path:
        while lists and shape.kind == "list":
            shape = shape.parts[0][1]
        found = next((part for part in shape.parts if fold(part[0]) == fold(step)), None)
        if found is None or shape.kind not in ("object", "mixed"):
            return None
        stored += [found[0]] * (shape.kind == "object")
        shape = found[1]
    return tuple(stored), shape


def reached(shape: Shape, alias: str, path: Path) -> tuple[Path, Shape] | None:
    """The field that a name from `behind` may be. A collection's own is its whole document."""
    whole = ((), shape) if tuple(map(fold, path)) == (fold(alias),) else None
    return stored_field(shape, path, lists=True) or whole


def at_place(tree: exp.Expr, at: int) -> Iterator[Path]:
    """The columns that go into one column of a UNION or the like, or of a query in brackets."""
    tree = tree.unnest()
    if isinstance(tree, exp.SetOperation):
        for side in (tree.left, tree.right):
            yield from at_place(side, at)
    elif isinstance(tree, exp.Select):
        for item in tree.expressions if tree.is_star else tree.expressions[at : at + 1]:
            yield from (path for _, path in columns(item))


def behind(tree: exp.Expr, path: Path) -> set[Path]:
    """What a name may stand for anywhere in a query, through any aliases. Only names count."""
    aliases: dict[str, list[exp.Expr]] = {}
    blind: set[str] = set()  # Names given to columns by their places, which may be any of them.
    for alias in tree.find_all(exp.Alias):
        aliases.setdefault(fold(alias.alias), []).append(alias)
    for listed in tree.find_all(exp.TableAlias):
        if isinstance(listed.parent, exp.Unnest | exp.Lateral):
            for name in [each.name for each in listed.columns] or [listed.name, "unnest"]:
                aliases.setdefault(fold(name), []).append(listed.parent)
        selects = list(listed.parent.find_all(exp.Select)) if listed.parent else []
        if isinstance(listed.parent, exp.Table) or any(each.is_star for each in selects):
            blind.update(fold(name.name) for name in listed.columns)
        for select in selects:
            for name, item in zip(listed.columns, select.expressions, strict=False):
                aliases.setdefault(fold(name.name), []).append(item)
    for union in tree.find_all(exp.SetOperation):
        for first, other in zip(union.selects, union.right.selects, strict=False):
            aliases.setdefault(fold(first.output_name), []).append(other)
    found: set[Path] = set()
    waiting = [path]
    while waiting:
        whole = waiting.pop()
        for names in {whole, whole[1:] or whole} - found:  # The first name may be a table's.
            found |= {names, ()} if fold(names[0]) in blind else {names}
            for item in aliases.pop(fold(names[0]), ()):
                waiting += [(*inner, *names[1:]) for _, inner in columns(item)]
    return found


def kinds_in(shape: Shape) -> set[str]:
    return {shape.kind}.union(*(kinds_in(part) for _, part in shape.parts))


def _joins_text(node: exp.Expr) -> bool:
    return isinstance(node, exp.DPipe) and (node.left.is_string or node.right.is_string)
