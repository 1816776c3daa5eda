"""Ordering and grouping by the value of JSONB, and keeping the order of rows made from JSON.

| Written | Becomes |
|---|---|
| `ORDER BY j` | `ORDER BY facetdb_json_rank(j)` |
| `SELECT j ... GROUP BY j` | `SELECT first(j) ... GROUP BY facetdb_json_same(j)` |
| `jsonb_agg(DISTINCT j)` | the same, of `j` without the zeros that end its fractions |
| `JOIN ... USING (j)` | a refusal |
| `SELECT DISTINCT j` | `SELECT DISTINCT ON (facetdb_json_same(j)) j` |
| `FROM t, jsonb_each(j)` | a subquery that numbers its rows, and an order by that number |
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from facetdb.core.columns import JSONB, fold, quote
from facetdb.errors import Unsupported
from facetdb.sql.dialect import idioms
from facetdb.sql.dialect.json_scopes import ROWS, Scopes, Source, branches, is_numbered, parts
from facetdb.sql.dialect.trees import Node, Tree, arguments, become, constant, function_name

RANK, SAME = "facetdb_json_rank(x)", "facetdb_json_same(x)"
_PLACE = "facetdb_place"
_COLLECTING = {"list", "array_agg", "string_agg", "json_agg", "jsonb_agg", "json_object_agg"}
_AGGREGATES = {*_COLLECTING, "jsonb_object_agg", "count", "count_star", "sum", "avg", "min", "max"}
_AGGREGATES |= {"first", "last", "any_value", "bool_and", "bool_or", "every", "median", "mode"}
_AGGREGATES |= {"stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp", "corr"}
_AGGREGATES |= {"arg_min", "arg_max", "min_by", "max_by", "quantile_cont", "quantile_disc"}
_AGGREGATES |= {"percentile_cont", "percentile_disc", "quantile", "product", "histogram", "mean"}
_FAMILIES = ("bit_and", "bit_or", "bit_xor", "regr_", "covar_", "approx_", "count_if")


def mend(tree: Tree, scopes: Scopes) -> None:
    for node in scopes.nodes:
        _mend_call(tree, scopes, node)
    for query in tree.queries():
        if id(query) in scopes.sources:
            _refuse_merging(scopes, query)
            _mend_select(tree, scopes, query)
        elif query["type"] == "SET_OPERATION_NODE" and id(query) in scopes.outputs:
            _mend_combined(tree, scopes, query)


def _orders(query: Node) -> list[Node]:
    return [order for each in query["modifiers"] for order in each.get("orders", ())]


def _mend_call(tree: Tree, scopes: Scopes, node: Node) -> None:
    orders = [*node.get("orders", ()), *node.get("arg_orders", ())]
    if not node.get("distinct"):
        orders += node.get("order_bys", {}).get("orders", ())
    counted = arguments(node) if node.get("distinct") and function_name(node) == "count" else []
    for order in orders:
        if scopes.kind(order["expression"]):
            order["expression"] = tree.build(RANK, x=order["expression"])
    for part in (*node.get("partitions", ()), *counted):
        if scopes.kind(part) == JSONB:
            tree.wrap(part, SAME)
    if node.get("distinct") and not counted:
        ordered = (order["expression"] for order in node.get("order_bys", {}).get("orders", ()))
        for part in (*arguments(node), *ordered):
            if scopes.kind(part) == JSONB:
                tree.wrap(part, f"CAST({SAME} AS JSONB)")


def _refuse_merging(scopes: Scopes, query: Node) -> None:
    """DuckDB would compare the texts of the columns that USING or NATURAL merges."""

    def fields(side: Node) -> dict[str, bool]:
        within = set(map(id, idioms.sources({"from_table": side})))
        found = (each for each in scopes.sources[id(query)] if id(each.node) in within)
        return {fold(name): kind == JSONB for each in found for name, kind in each.fields}

    for join in idioms.sources(query):
        if join.get("using_columns") or join.get("ref_type") == "NATURAL":
            left, right = fields(join["left"]), fields(join["right"])
            for name in map(fold, join.get("using_columns") or left.keys() & right.keys()):
                if left.get(name) or right.get(name):
                    raise Unsupported(
                        f"USING and NATURAL cannot join by {name}, which is JSONB; join ON it"
                    )


def column(tree: Tree, *names: str) -> Node:
    return {**tree.query("x")["select_list"][0], "column_names": list(filter(None, names))}


def _items(tree: Tree, scopes: Scopes, query: Node) -> list[Node]:
    """The select list with its stars spelled out, or nothing if they cannot be."""
    found = []
    for item in query["select_list"]:
        if item["class"] != "STAR":
            found.append(item)
            continue
        of = fold(item.get("relation_name", ""))
        for source in scopes.sources[id(query)]:
            if of in ("", fold(source.alias)):
                found += [column(tree, source.alias, name) for name, _ in source.fields]
    outputs = scopes.outputs[id(query)]
    joins = [each for each in parts(query["from_table"]) if each.get("type") == "JOIN"]
    merges = any(each.get("using_columns") or each["ref_type"] == "NATURAL" for each in joins)
    is_plain = len(found) == len(query["select_list"]) or not merges
    return found if is_plain and len(found) == len(outputs) and ("*", None) not in outputs else []


def _position(scopes: Scopes, query: Node, node: Node) -> int | None:
    """Of the result's column that a number or a bare name stands for."""
    names = [fold(name) for name, _ in scopes.outputs[id(query)]]
    if number := constant(node, "INTEGER"):
        return int(number) - 1 if 0 < int(number) <= len(names) else None
    written = list(map(fold, node.get("column_names", ())))
    return names.index(written[0]) if len(written) == 1 and written[0] in names else None


def _mend_select(tree: Tree, scopes: Scopes, query: Node) -> None:
    outputs = scopes.outputs[id(query)]
    items = _items(tree, scopes, query) if any(kind == JSONB for _, kind in outputs) else []
    inputs = {fold(name) for source in scopes.sources[id(query)] for name, _ in source.fields}

    def meant(node: Node, *, grouping: bool = False) -> Node | None:
        """A copy of what it stands for, if that is JSONB."""
        at = _position(scopes, query, node)
        if grouping and fold(node.get("column_names", [""])[-1]) in inputs:
            at = None
        kind = scopes.kind(node) if at is None else outputs[at][1]
        source = items[at] if items and at is not None else node
        is_known = kind == JSONB and not constant(source, "INTEGER")
        return {**deepcopy(source), "alias": ""} if is_known else None

    sites = [(order["expression"], RANK) for order in _orders(query)]
    for modifier in query["modifiers"]:
        if modifier["type"] == "DISTINCT_MODIFIER":
            if items and not modifier["distinct_on_targets"]:
                modifier["distinct_on_targets"] = [
                    tree.build(str(at + 1)) for at in range(len(items))
                ]
            sites += [(target, SAME) for target in modifier["distinct_on_targets"]]
    for node, template in sites:
        if value := meant(node):
            become(node, tree.build(template, x=value))
    for node in query["group_expressions"]:
        if value := meant(node, grouping=True):
            if any(item["class"] == "STAR" for item in query["select_list"]) and items:
                query["select_list"] = items
            if _take_first(tree, query, value):
                become(node, tree.build(SAME, x=value))
            else:
                check = "count(facetdb_json_unmistakable(x)) = 0 AND rest"
                query["having"] = tree.build(
                    check, x=value, rest=query["having"] or tree.build("true")
                )


def _take_first(tree: Tree, query: Node, grouped: Node) -> bool:
    """Let a group's first value stand for all. It cannot within a subquery, or for a star."""
    after = [query[part] for part in ("select_list", "having", "qualify", "modifiers")]
    if any(node.get("class") == "STAR" for node in parts(after)):
        return False
    inner = _names([node["subquery"] for node in parts(after) if node.get("class") == "SUBQUERY"])
    if not inner.isdisjoint(_names(grouped)):
        return False
    others = [each for each in query["group_expressions"] if not _is_same(each, grouped)]
    numbers = (constant(each, "INTEGER") for each in others)
    listed = dict(enumerate(query["select_list"], start=1))
    others += [listed[int(number)] for number in numbers if number and int(number) in listed]
    aliases = {fold(each["column_names"][0]) for each in others if "column_names" in each}
    others += [item for item in listed.values() if fold(item["alias"]) in aliases]
    others = [each for each in others if not _is_same(each, grouped)]
    asked = [node for node in parts(after) if node.get("type") == "GROUPING_FUNCTION"]
    asked = [child for node in asked for child in node["children"]]
    first = f"CASE WHEN grouping({SAME}) = 0 THEN first(x) END"
    for node in list(_uses(after, grouped, others)):
        is_item = any(node is item for item in query["select_list"])
        name = node["alias"] or node.get("column_names", [""])[-1] * is_item
        if any(node is each for each in asked):
            tree.wrap(node, SAME)
        else:
            tree.wrap(node, first if len(query["group_sets"]) > 1 else "first(x)")
        node["alias"] = name
    return True


def _names(value: Any) -> set[str]:
    """Of the columns that it mentions, in subqueries too."""
    if type(value) is dict and "column_names" in value:
        return {fold(value["column_names"][-1])}
    inner = value.values() if type(value) is dict else value if type(value) is list else ()
    return set().union(*map(_names, inner))


def _uses(value: Any, grouped: Node, others: list[Node]) -> Iterator[Node]:
    if type(value) is dict and "class" in value:
        if _is_same(value, grouped):
            yield value
            return
        if _is_aggregate(value) or any(_is_same(value, other) for other in others):
            return
    if type(value) is dict and "cte_map" in value:
        return
    for part in value.values() if type(value) is dict else value if type(value) is list else ():
        yield from _uses(part, grouped, others)


def _is_aggregate(node: Node) -> bool:
    name = function_name(node) if node.get("class") == "FUNCTION" else ""
    return name in _AGGREGATES or name.startswith(_FAMILIES)


def _is_same(one: Any, other: Any) -> bool:
    if type(one) is list and type(other) is list:
        return len(one) == len(other) and all(map(_is_same, one, other))
    if type(one) is not dict or type(other) is not dict:
        return bool(one == other)
    if "column_names" in one and "column_names" in other:
        pairs = zip(one["column_names"][::-1], other["column_names"][::-1], strict=False)
        return all(fold(a) == fold(b) for a, b in pairs)
    compared = (key for key in one if key != "alias" and "query_location" not in key)
    return all(_is_same(one[key], other.get(key)) for key in compared)


def _mend_combined(tree: Tree, scopes: Scopes, query: Node) -> None:
    """It can be ordered and made distinct by nothing but its columns, so it becomes a subquery."""
    outputs = scopes.outputs[id(query)]
    is_jsonb = [kind == JSONB for _, kind in outputs]
    if not any(is_jsonb) or ("*", None) in outputs or query["setop_type"] == "UNION_BY_NAME":
        return
    is_union = query["setop_type"] == "UNION"
    for order in _orders(query):
        if (at := _position(scopes, query, order["expression"])) is not None and is_jsonb[at]:
            order["expression"] = tree.build(f"facetdb_json_rank(#{at + 1})")
    for branch in branches(query):
        items = branch.get("select_list", ())
        for item, wanted in zip(items, is_jsonb, strict=False):
            if wanted and all(each["class"] != "STAR" for each in items):
                item["alias"] = item["alias"] or item.get("column_names", [""])[-1]
                if not scopes.kind(item):
                    tree.wrap(item, "CAST(x AS JSONB)")
                if not is_union:
                    tree.wrap(item, f"CAST({SAME} AS JSONB)")
    keys = [f"facetdb_json_same(#{n})" if its else f"#{n}" for n, its in enumerate(is_jsonb, 1)]
    distinct = f"DISTINCT ON ({', '.join(keys)})" if is_union and not query["setop_all"] else ""
    if distinct or query["modifiers"]:
        outer = tree.query(f"{distinct} * FROM (SELECT 1)")
        outer["from_table"]["subquery"]["node"] = {**query, "modifiers": []}
        outer["modifiers"] += query["modifiers"]
        query.clear()
        query.update(outer)


def mend_rows(tree: Tree, scopes: Scopes) -> None:
    """DuckDB joins a function's rows to those that it was called for in any order."""
    for query in tree.queries():
        sources = scopes.sources.get(id(query), [])
        keys: list[Node] = []
        for at, source in enumerate(sources):
            name = function_name(source.node.get("function", {}))
            if name in ROWS and len(arguments(source.node["function"])) == 1:
                before = [] if keys else [s for s in sources[:at] if s.fields[0][0] != "*"]
                keys += [column(tree, each.alias, each.fields[0][0]) for each in before]
                keys.append(column(tree, source.alias, _number(tree, query, source, name)))
        if keys:
            _keep_order(tree, query, keys)


def _number(tree: Tree, query: Node, source: Source, function: str) -> str:
    """Make the call a subquery, and give the name of the column that counts its rows."""
    node, names = source.node, [name for name, _ in source.fields]
    if len(ROWS[function]) == 1:
        node["column_name_alias"] = names
        idioms.name_column(node, function, tree.nodes(), query["select_list"])
    if not is_numbered(node):
        names = [*names, f"{_PLACE}_{fold(source.alias)}"]
        [excluding] = tree.query(f"* EXCLUDE ({quote(names[-1])})")["select_list"]
        for item in query["select_list"]:
            if item["class"] == "STAR" and fold(item["relation_name"]) in ("", fold(source.alias)):
                item["exclude_list"] += excluding["exclude_list"]
    made = tree.query("* FROM (SELECT 1)")["from_table"]
    made["subquery"]["node"]["select_list"] = [
        tree.build(
            f"unnest(facetdb_numbered(facetdb_{function}(x)), recursive := true)",
            x=arguments(node["function"])[0],
        )
    ]
    node.clear()
    node.update(made, alias=source.alias, column_name_alias=names)
    return names[-1]


def _keep_order(tree: Tree, query: Node, keys: list[Node]) -> None:
    [modifier] = tree.query("1 ORDER BY 1")["modifiers"]
    orders = [{**modifier["orders"][0], "expression": key} for key in keys]
    after = [query["select_list"], query["having"], query["modifiers"]]
    calls = [node for node in parts(after) if _is_aggregate(node)]
    for call in calls:
        if function_name(call) in _COLLECTING and not call["distinct"]:
            call["order_bys"]["orders"] += deepcopy(orders)
    kinds = [each["type"] for each in query["modifiers"]]
    is_grouped = query["group_sets"] or query["aggregate_handling"] != "STANDARD_HANDLING"
    if calls or is_grouped or "DISTINCT_MODIFIER" in kinds:
        return
    if "ORDER_MODIFIER" not in kinds:
        query["modifiers"].insert(0, {**modifier, "orders": []})
    if not any(order["expression"]["class"] == "STAR" for order in _orders(query)):
        query["modifiers"][0]["orders"] += orders
