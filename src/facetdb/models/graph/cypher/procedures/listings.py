"""What SHOW lists. `SHOW INDEXES` is a call of `show.indexes`, and so on."""

from collections.abc import Iterator

from facetdb.core.catalog import Index
from facetdb.core.columns import backticked
from facetdb.core.security import policy
from facetdb.models.graph import indexed
from facetdb.models.graph.cypher.functions.table import AGGREGATES, FUNCTIONS
from facetdb.models.graph.cypher.procedures.table import PROCEDURES, Record, procedure
from facetdb.models.graph.cypher.running.run import Run
from facetdb.models.graph.cypher.values.kinds import BOOLEAN, FLOAT, INTEGER, LIST, STRING

DATABASE = "neo4j"
"""What Neo4j's clients call the graph."""

_ON = {"entityType": STRING, "labelsOrTypes": LIST, "properties": LIST}


@procedure(
    "show.indexes",
    id=INTEGER,
    name=STRING,
    state=STRING,
    populationPercent=FLOAT,
    type=STRING,
    **_ON,
    owningConstraint=STRING,
    createStatement=STRING,
)
def _indexes(run: Run) -> Iterator[Record]:
    for index in sorted(run.graph.store.container.indexes, key=lambda index: index.name):
        own = {"type": "RANGE", "owningConstraint": index.name if index.unique else None}
        yield {**_described(index), "state": "ONLINE", "populationPercent": 100.0, **own}


@procedure(
    "show.constraints",
    id=INTEGER,
    name=STRING,
    type=STRING,
    **_ON,
    ownedIndex=STRING,
    createStatement=STRING,
)
def _constraints(run: Run) -> Iterator[Record]:
    for index in _indexes(run):
        if index["owningConstraint"]:
            type = "UNIQUENESS" if index["entityType"] == "NODE" else "RELATIONSHIP_UNIQUENESS"
            yield {**index, "type": type, "ownedIndex": index["name"]}


@procedure("show.procedures", name=STRING, description=STRING, mode=STRING, signature=STRING)
def _procedures(run: Run) -> Iterator[Record]:
    for name, each in sorted(PROCEDURES.items()):
        if not name.startswith("show."):
            signature = f"{each} :: ({', '.join(each.outputs)})"
            yield {
                "name": each.name,
                "description": each.body.__doc__,
                "mode": "READ",
                "signature": signature,
            }


@procedure("show.functions", name=STRING, signature=STRING, aggregating=BOOLEAN)
def _functions(run: Run) -> Iterator[Record]:
    for name, each in sorted((FUNCTIONS | AGGREGATES).items()):
        yield {"name": each.name, "signature": str(each), "aggregating": name in AGGREGATES}


@procedure(
    "show.databases",
    name=STRING,
    type=STRING,
    access=STRING,
    currentStatus=STRING,
    default=BOOLEAN,
    home=BOOLEAN,
)
def _databases(run: Run) -> Iterator[Record]:
    status = {"type": "standard", "access": "read-write", "currentStatus": "online"}
    yield {"name": DATABASE, **status, "default": True, "home": True}


@procedure(
    "show.user",
    user=STRING,
    roles=LIST,
    passwordChangeRequired=BOOLEAN,
    suspended=BOOLEAN,
    home=STRING,
)
def _user(run: Run) -> Iterator[Record]:
    roles = [*sorted(policy.rights(run.txn).roles), "PUBLIC"]
    status = {"passwordChangeRequired": False, "suspended": False, "home": None}
    yield {"user": run.txn.principal.user, "roles": roles, **status}


for _name in ("procedures", "functions", "databases", "user"):
    PROCEDURES[f"show.{_name}"].needs = ()


def _described(index: Index) -> Record:
    on_nodes, fields = indexed.LABEL in index.options, indexed.fields_of(index)
    owner = index.options[indexed.LABEL if on_nodes else indexed.TYPE]
    pattern = f"(e:{backticked(owner)})" if on_nodes else f"()-[e:{backticked(owner)}]-()"
    listed = ", ".join(f"e.{backticked(field)}" for field in fields)
    kind, rule = ("CONSTRAINT", "REQUIRE ({}) IS UNIQUE") if index.unique else ("INDEX", "ON ({})")
    statement = f"CREATE {kind} {backticked(index.name)} FOR {pattern} {rule.format(listed)}"
    return {
        "id": index.id,
        "name": index.name,
        "entityType": "NODE" if on_nodes else "RELATIONSHIP",
        "labelsOrTypes": [owner],
        "properties": list(fields),
        "createStatement": statement,
    }
