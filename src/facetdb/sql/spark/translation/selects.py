"""Queries and their clauses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from facetdb.core.columns import backticked, fold
from facetdb.sql.query import table_name
from facetdb.sql.spark.translation.calls import ordering
from facetdb.sql.spark.translation.expressions import (
    ORDERED,
    compared,
    condition,
    of_kind,
    typed,
    unified,
    whole_number,
)
from facetdb.sql.spark.translation.scopes import (
    Field,
    Scope,
    Selected,
    Typed,
    only,
    refusal,
    refused,
)

Items = Sequence[tuple[str, Typed]]

_AROUND = ("with_", "order", "limit", "offset")
_CLAUSES = ("expressions", "distinct", "from_", "joins", "where", "group", "having", "windows")
_JOINS = ("", "INNER", "OUTER", "CROSS")


def query(node: exp.Expr, outer: Scope) -> Selected:
    scope, before = _with(node, outer)
    if isinstance(node, exp.Select):
        only(node, *_CLAUSES, *_AROUND)
        rows = _select(node, scope.inner())
    elif isinstance(node, exp.Values):
        only(node, "expressions", "alias")
        rows = _values(node, scope)
    elif isinstance(node, exp.SetOperation | exp.Subquery):
        only(node, "this", "expression", "distinct", "alias", *_AROUND)
        rows = query(node.this, scope) if isinstance(node, exp.Subquery) else _combined(node, scope)
        if any(map(node.args.get, _AROUND)):
            tail = _tail(node, scope.inner(), rows.columns, rows.columns)
            rows = rows._replace(sql=f"SELECT * FROM ({rows.sql}){tail}")
    else:
        raise refused(node)
    return rows._replace(sql=before + rows.sql)


def _with(node: exp.Expr, scope: Scope) -> tuple[Scope, str]:
    if (clause := node.args.get("with_")) is None:
        return scope, ""
    if clause.args.get("recursive"):
        raise refusal("WITH RECURSIVE")
    listed = []
    for cte in clause.expressions:
        only(cte, "this", "alias", "materialized")
        rows, name = query(cte.this, scope), scope.new_name("w")
        listed.append(f"{name} AS ({rows.sql})")
        named = Selected(name, _renamed(rows.columns, cte))
        scope = replace(scope, defined={**scope.defined, fold(cte.alias): named})
    return scope, f"WITH {', '.join(listed)} "


def _renamed(items: Items, node: exp.Expr) -> Items:
    names = [*map(fold, node.alias_column_names)]
    return [(names[at] if at < len(names) else n, v) for at, (n, v) in enumerate(items)]


def _combined(node: exp.SetOperation, scope: Scope) -> Selected:
    one, other = query(node.this, scope), query(node.expression, scope)
    is_plain = isinstance(node, exp.Union) and not node.args.get("distinct")
    columns = [
        (name, Typed(left.sql, (unified if is_plain else compared)(node, [left, right])[1]))
        for (name, left), (_, right) in zip(one.columns, other.columns, strict=True)
    ]
    operator = f"{node.key.upper()} {'DISTINCT' if node.args.get('distinct') else 'ALL'}"
    return Selected(f"({one.sql}) {operator} ({other.sql})", columns)


def _values(node: exp.Values, scope: Scope) -> Selected:
    given = [[typed(each, scope) for each in row.expressions] for row in node.expressions]
    columns, kinds = zip(*(unified(node, each) for each in zip(*given, strict=True)), strict=True)
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*columns, strict=True))
    made = [(f"col{at}", Typed(scope.new_name("c"), kind)) for at, kind in enumerate(kinds)]
    alias = f"{scope.new_name('t')}({', '.join(each.sql for _, each in made)})"
    return Selected(f"SELECT * FROM VALUES {rows} AS {alias}", made)


def _select(node: exp.Select, scope: Scope) -> Selected:
    clauses = f" FROM {_from(node, scope)}" if node.args.get("from_") else ""
    scope.windows = {fold(each.name): each for each in node.args.get("windows") or ()}
    items = [item for each in node.expressions for item in _items(each, scope)]
    made = [(name, Typed(scope.new_name("c"), value.kind)) for name, value in items]
    if where := node.args.get("where"):
        clauses += f" WHERE {condition(where.this, scope)}"
    if group := node.args.get("group"):
        clauses += f" GROUP BY {_grouping(group, scope, items)}"
    if having := node.args.get("having"):
        _refuse_shadowed(having, scope)
        clauses += f" HAVING {condition(having.this, scope)}"
    if distinct := node.args.get("distinct"):
        only(distinct)
        _refuse_ungroupable(distinct, [value for _, value in items])
    pairs = zip(items, made, strict=True)
    listed = ", ".join(f"{value.sql} AS {output.sql}" for (_, value), (_, output) in pairs)
    tail = _tail(node, scope, items, made)
    return Selected(f"SELECT {'DISTINCT ' * bool(distinct)}{listed}{clauses}{tail}", made)


def _items(node: exp.Expr, scope: Scope) -> Iterator[tuple[str, Typed]]:
    if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
        star, source = (node, "") if isinstance(node, exp.Star) else (node.this, fold(node.table))
        only(star, "except_")
        left_out = [(fold(each.table), fold(each.name)) for each in star.args.get("except_") or ()]
        shown = [f for f in scope.fields if (f.source == source if source else not f.is_merged)]
        if not shown:
            raise refused(node)
        for each in shown:
            if ("", each.name) not in left_out and (each.source, each.name) not in left_out:
                yield each.name, scope.taken(each)
        return
    value, inner = typed(node.unalias(), scope), node.unalias().unnest()
    value = value._replace(constant=None)
    if isinstance(node, exp.Alias):
        scope.aliases[fold(node.alias)] = value
        yield fold(node.alias), value
    else:
        yield fold(inner.name) if isinstance(inner, exp.Column | exp.Dot) else "", value


def _grouping(group: exp.Group, scope: Scope, items: Items) -> str:
    only(group, "expressions", "all")
    if group.args.get("all"):
        return "ALL"
    keys = [items[int(e.name) - 1][1] if e.is_int else typed(e, scope) for e in group.expressions]
    _refuse_ungroupable(group, keys)
    return ", ".join(each.sql for each in keys)


def _refuse_ungroupable(node: exp.Expr, values: Sequence[Typed]) -> None:
    for value in values:
        if value.kind.name not in (*ORDERED, "LIST", "STRUCT"):
            raise refused(node, value)


def _refuse_shadowed(clause: exp.Expr, scope: Scope) -> None:
    """Outside an aggregate, whether such a name is the column or the alias depends on GROUP BY."""
    for column in clause.find_all(exp.Column):
        alias = None if column.table else scope.aliases.get(fold(column.name))
        is_aggregated = isinstance(column.find_ancestor(exp.AggFunc, type(clause)), exp.AggFunc)
        if alias and not is_aggregated and typed(column, scope).sql != alias.sql:
            raise refusal(f"{column.name} in {clause.key.upper()}, being a column and an alias,")


def _tail(node: exp.Expr, scope: Scope, items: Items, made: Items) -> str:
    """ORDER BY, LIMIT and OFFSET. `made` has the names that the query gives its `items`."""
    order, limit, offset = map(node.args.get, ("order", "limit", "offset"))
    terms = [
        ordering(term, value)
        for term in (order.expressions if order else ())
        for value in _sorted_by(term, scope, items, made)
    ]
    tail = f" ORDER BY {', '.join(terms)}" if terms else ""
    for clause in filter(None, (limit, offset)):
        only(clause, "expression")
        tail += f" {clause.key.upper()} {whole_number(clause.expression, scope)}"
    return tail


def _sorted_by(term: exp.Expr, scope: Scope, items: Items, made: Items) -> list[Typed]:
    key, outputs = term.this.unnest(), [value for _, value in made]
    if key == exp.Var(this="ALL"):
        return outputs
    if key.is_int:
        return [outputs[int(key.name) - 1]]
    if isinstance(key, exp.Column) and not key.table:
        named = {v.sql: outputs[at] for at, (n, v) in enumerate(items) if n == fold(key.name)}
        if len(named) > 1:
            raise refusal(f"ORDER BY {key.name}, which several columns are named,")
        if named:
            return [*named.values()]
    _refuse_shadowed(term, scope)
    value = typed(key, scope)
    return [next((outputs[at] for at, (_, v) in enumerate(items) if v.sql == value.sql), value)]


def _from(node: exp.Select, scope: Scope) -> str:
    first = node.args["from_"].this
    sql, scope.fields = _source(first, scope, "joins")
    has_comma = False
    for join in [*(first.args.get("joins") or ()), *(node.args.get("joins") or ())]:
        only(join, "this", "on", "using", "side", "kind")
        # A comma binds more loosely than JOIN, which shows only where the right side is kept.
        if join.kind not in _JOINS or (has_comma and join.side in ("RIGHT", "FULL")):
            raise refused(join)
        has_comma |= not any(map(join.args.get, ("on", "using", "kind")))
        source, fields = _source(join.this, scope)
        tests = [_merge(join, name.name, scope, fields) for name in join.args.get("using") or ()]
        scope.fields += fields
        tests += [condition(join.args["on"], scope)] if join.args.get("on") else []
        if tests:
            sql += f" {join.side} JOIN {source} ON {' AND '.join(tests)}"
        else:
            sql += f" CROSS JOIN {source}"
    return sql


def _merge(join: exp.Join, name: str, scope: Scope, added: list[Field]) -> str:
    """Put one column in the place of the two that USING names, and give its condition."""
    sides = []
    for fields in (scope.fields, added):
        places = [at for at, f in enumerate(fields) if f.name == fold(name) and not f.is_merged]
        if len(places) != 1:
            raise refused(join)
        sides.append((places[0], scope.taken(fields[places[0]])))
        fields[places[0]] = fields[places[0]]._replace(is_merged=True)
    (one, other), kind = compared(join, [value for _, value in sides])
    merged = {"RIGHT": sides[1][1], "FULL": Typed(f"coalesce({one}, {other})", kind)}
    scope.fields.insert(sides[0][0], Field("", fold(name), merged.get(join.side, sides[0][1])))
    return f"{one} = {other}"


def _source(node: exp.Expr, scope: Scope, *besides: str) -> tuple[str, list[Field]]:
    alias, table = scope.new_name("t"), None
    known_as = fold(node.alias_or_name)
    if isinstance(node, exp.Unnest) and len(node.expressions) == 1:
        only(node, "expressions", "alias")
        listed = of_kind(node.expressions[0], scope, ["LIST"])
        if not node.alias_column_names:
            raise refusal("unnest without a name for its column")
        sql = f"{'LATERAL ' * bool(scope.fields)}explode({listed.sql}) AS {alias}(element)"
        items: Items = [("", Typed("element", listed.kind.element))]
    elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        only(node, "this", "db", "alias", *besides)
        if node.db or (rows := scope.defined.get(fold(node.name))) is None:
            view, columns = scope.surroundings.table(table := table_name(node))
            rows = Selected(view, [(c.name, Typed(backticked(c.name), c.type)) for c in columns])
        sql, items = f"{rows.sql} AS {alias}", rows.columns
    elif isinstance(node, exp.Subquery | exp.Values):
        rows = query(node, scope)
        sql, items = f"({rows.sql}) AS {alias}", rows.columns
    else:
        raise refused(node)
    return sql, [
        Field(known_as, fold(name), Typed(f"{alias}.{v.sql}", v.kind), table and (table, own))
        for (own, _), (name, v) in zip(items, _renamed(items, node), strict=True)
    ]
