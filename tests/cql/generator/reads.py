"""Random SELECTs. Each clause is mostly right and sometimes wrong, so some are refused."""

from tests.cql.generator.tables import ELEMENTS, MULTI_CELL, Draft, direction, names
from tests.cql.generator.writes import fill

NUMBERS = {"int", "bigint", "varint", "double", "decimal", "counter"}
SELECTORS = {
    "set<text>": ["{c}['a']", "{c}['ab'..]"],
    "map<int, text>": ["{c}[1]", "{c}[..0]"],
    "pair": ["{c}.a", "{c}.b"],
    "frozen<pair>": ["{c}.b"],
}
TOKENS = [str(n * 2**61) for n in range(-4, 4)]


def read(rng, table):
    draft = Draft(rng, table)
    distinct = draft.chance(0.1)
    groups = _groups(draft) if draft.chance(0.15) else []
    selection = _selection(draft, distinct, groups)
    keyed = draft.chance(0.6)
    relations, filters = _relations(draft, keyed, distinct)
    clauses = [f"SELECT {selection} FROM t"]
    if relations:
        clauses.append(f"WHERE {' AND '.join(relations)}")
    if groups:
        clauses.append(f"GROUP BY {names(groups)}")
    if table.clustering and draft.chance(0.35 if keyed else 0.02):
        clauses.append(f"ORDER BY {_order(draft)}")
    for limit, probability in (("PER PARTITION LIMIT", 0.15), ("LIMIT", 0.25)):
        if draft.chance(probability):
            clauses.append(f"{limit} {draft.term(*[str(rng.randint(1, 5))] * 2)}")
    if draft.chance(0.7 if filters else 0.05):
        clauses.append("ALLOW FILTERING")
    page = f"page={rng.choice([1, 2, 3, 5, 100])}: " if draft.chance(0.5) else ""
    return page + draft.line(" ".join(clauses))


def _selection(draft, distinct, groups):
    table = draft.table
    json = "JSON " if draft.chance(0.1) else ""
    if distinct:
        extra = draft.some(table.static if draft.chance(0.9) else table.columns, 2)
        return f"{json}DISTINCT {names(dict.fromkeys(table.partition + extra))}"
    if draft.chance(0.8 if groups else 0.12):
        aggregates = [_aggregate(draft, column) for column in draft.some(table.columns, 2)]
        return json + ", ".join([*(column.name for column in groups), *aggregates])
    if draft.chance(0.5):
        return json + names(table.columns) if json else "*"
    if json:
        return json + names(draft.some(table.columns, 4))
    return ", ".join(_selector(draft, column) for column in draft.some(table.columns, 4))


def _aggregate(draft, column):
    forms = ["count(*)", "count({c})", "min({c})", "max({c})"]
    return fill(draft, forms + ["sum({c})", "avg({c})"] * (column.type in NUMBERS), column)


def _selector(draft, column):
    forms = ["{c}", "{c}", "{c}", "toJson({c})", *SELECTORS.get(column.type, [])]
    if column in draft.table.cells and not draft.table.counts:
        forms += ["writetime({c})", "ttl({c})", "maxwritetime({c})"]
    if column in draft.table.partition:
        forms.append(f"token({names(draft.table.partition)})")
    return fill(draft, forms, column)


def _groups(draft):
    table = draft.table
    if draft.chance(0.15):
        return draft.some(table.partition + table.clustering, 2)
    return table.partition + table.clustering[: draft.rng.randint(0, len(table.clustering))]


def _order(draft):
    table, reverse = draft.table, draft.chance(0.6)
    order = list(map(direction, table.clustering, [each != reverse for each in table.descending]))
    if draft.chance(0.15):
        return ", ".join(direction(c, draft.chance(0.5)) for c in draft.some(table.clustering, 2))
    return ", ".join(order[: draft.rng.randint(1, len(order))])


def _relations(draft, keyed, distinct):
    """The restrictions, and whether they are likely to need filtering."""
    table = draft.table
    relations = draft.partition(0.35) if keyed else _tokens(draft) if draft.chance(0.3) else []
    rows = draft.rows() if draft.chance(0.05 if distinct else 0.6 if keyed else 0.2) else []
    filters = []
    if draft.chance(0.6 if table.indexed else 0.3):
        columns = table.cells * 2 + table.columns + table.indexed * 6
        for column in dict.fromkeys(draft.some(columns, 2)):
            filters += _filter(draft, column)
    return relations + rows + filters, bool(filters or (rows and not keyed))


def _tokens(draft):
    key = draft.table.partition

    def bound():
        if draft.chance(0.5):
            return f"token{draft.tuple_of(key)}"
        return draft.term(*[draft.rng.choice(TOKENS)] * 2)

    operators = ["="] if draft.chance(0.1) else draft.operators()
    return [f"token({names(key)}) {operator} {bound()}" for operator in operators]


def _searchable(table, column):
    if column in table.static and column.type.startswith(("set", "map")):
        return False
    if (column, True) in zip(table.clustering, table.descending, strict=True):
        return False
    return column.type in ELEMENTS


def _filter(draft, column):
    if _searchable(draft.table, column) and draft.chance(
        0.95 if column.type in MULTI_CELL else 0.4
    ):
        forms = [f"{{c}} CONTAINS {{{ELEMENTS[column.type]}}}"]
        if column.type.startswith("map"):
            forms += ["{c} CONTAINS KEY {int}", "{c}[{int}] = {text}"]
        return [fill(draft, forms, column)]
    return draft.bounds(column) if draft.chance(0.3) else [draft.equal(column, 0.15)]
