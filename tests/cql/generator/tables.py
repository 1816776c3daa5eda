"""Random tables, and the values and restrictions that statements about them are made of."""

from typing import NamedTuple

# Each value as CQL writes it, and as Python does for a prepared statement.
POOLS = {
    "int": [(str(n), str(n)) for n in (-1, 0, 1, 256)],
    "bigint": [(str(n), str(n)) for n in (-(2**63), -1, 3, 2**63 - 1)],
    "varint": [(str(n), str(n)) for n in (-129, 0, 128, 10**20)],
    "text": [(repr(word), repr(word)) for word in ("a", "ab", "é", "")],
    "double": [(text, text) for text in ("-2.5", "0.0", "0.25", "1024.0")],
    "decimal": [(text, f"Decimal('{text}')") for text in ("-1.5", "0", "2.25", "10")],
    "boolean": [("true", "True"), ("false", "False")],
    "blob": [(f"0x{data.hex()}", repr(data)) for data in (b"\0", b"\0\0", b"\xff", b"")],
    "timestamp": [(str(n), str(n)) for n in (-1000, 0, 1_700_000_000_123)],
    "date": [(repr(day), repr(day)) for day in ("1969-12-31", "1970-01-01", "2024-02-29")],
    "timeuuid": [
        (text, f"UUID('{text}')")
        for text in (
            "ffffffff-0000-1000-8000-000000000000",
            "00000000-0001-1000-8000-000000000000",
            "00000000-0001-1000-80ff-000000000000",
        )
    ],
    "frozen<list<int>>": [(text, text) for text in ("[1]", "[1, 0]", "[-1]", "[]")],
    "tuple<int, text>": [("(1, 'a')",) * 2, ("(1, null)", "(1, None)"), ("(-1, 'b')",) * 2],
    "frozen<pair>": [("{a: 1, b: 'x'}", "(1, 'x')"), ("{b: 'y'}", "(None, 'y')")],
}
MULTI_CELL = {
    "list<int>": [(text, text) for text in ("[1]", "[0, 1, 0]", "[256, -1]", "[]")],
    "set<text>": [("{'a'}", "['a']"), ("{'ab', 'a'}", "['a', 'ab']"), ("{'é'}", "['é']")],
    "map<int, text>": [
        (text, text) for text in ("{1: 'a'}", "{0: 'ab', 1: 'é'}", "{-1: ''}", "{}")
    ],
    "pair": [*POOLS["frozen<pair>"], ("{a: 0}", "(0, None)")],
}
VALUES = POOLS | MULTI_CELL | {"counter": POOLS["int"]}
ELEMENTS = {
    "list<int>": "int",
    "frozen<list<int>>": "int",
    "set<text>": "text",
    "map<int, text>": "text",
}
PARTITION_POOL = 3
"""A partition key takes only a pool's first values, which are never empty."""


class Column(NamedTuple):
    name: str
    type: str


class Table(NamedTuple):
    partition: list
    clustering: list
    descending: list
    static: list
    regular: list
    indexed: list
    schema: list

    @property
    def counts(self):
        return self.regular[0].type == "counter"

    @property
    def cells(self):
        return self.static + self.regular

    @property
    def columns(self):
        return self.partition + self.clustering + self.cells


def table(rng):
    def columns(prefix, counts, types):
        return [Column(f"{prefix}{n}", rng.choice(types)) for n in range(rng.choice(counts))]

    key_types = ["int", "text"] * 5 + [*POOLS]
    cell_types = ["counter"] if rng.random() < 0.1 else key_types + [*MULTI_CELL] * 4
    partition = columns("k", [1, 1, 2], key_types)
    clustering = columns("c", [0, 1, 1, 2, 2, 3], key_types)
    static = columns("s", [0, 1, 2] if clustering else [0], cell_types)
    regular = columns("v", [1, 2, 3, 4], cell_types)
    descending = [rng.random() < 0.4 for _ in clustering]
    made = Table(partition, clustering, descending, static, regular, [], [])
    made.schema.extend(["CREATE TYPE pair (a int, b text)", _definition(made)])
    if not made.counts and rng.random() < 0.4:
        _add_indexes(rng, made)
    return made


def _definition(table):
    columns = (
        f"{each.name} {each.type}{' STATIC' * (each in table.static)}" for each in table.columns
    )
    key = ", ".join([f"({names(table.partition)})", *(each.name for each in table.clustering)])
    order = ", ".join(map(direction, table.clustering, table.descending))
    options = f" WITH CLUSTERING ORDER BY ({order})" if order else ""
    return f"CREATE TABLE t ({', '.join(columns)}, PRIMARY KEY ({key})){options}"


def _add_indexes(rng, table):
    using = rng.choice(["", " USING 'sai'"])
    candidates = table.columns[len(table.partition) == 1 :]
    for column in rng.sample(candidates, min(2, len(candidates))):
        targets = {
            "map<int, text>": ["KEYS({})", "VALUES({})", "ENTRIES({})"],
            "frozen<list<int>>": ["FULL({})"],
        }
        target = rng.choice(targets.get(column.type, ["{}"])).format(column.name)
        table.schema.append(f"CREATE INDEX ON t ({target}){using}")
        table.indexed.append(column)


def names(columns):
    return ", ".join(column.name for column in columns)


def direction(column, descending):
    return f"{column.name} {'DESC' if descending else 'ASC'}"


class Draft:
    """One statement in the making. Its parts must be made in the order in which they are written,
    since some of its values become variables."""

    def __init__(self, rng, table, *, writes=False):
        self.rng, self.table, self.writes = rng, table, writes
        self.prepared, self.values = rng.random() < 0.3, []

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, items, most):
        return self.rng.sample(items, min(len(items), self.rng.randint(1, most)))

    def line(self, text):
        return f"{text} <- ({''.join(f'{v}, ' for v in self.values)})" if self.prepared else text

    def term(self, literal, python):
        if not self.prepared or self.chance(0.3):
            return literal
        self.values.append(python)
        return "?"

    def value(self, type, most=None):
        pool = VALUES[type][:most]
        if not self.writes and "USING" in self.table.schema[-1]:
            pool = [each for each in pool if each[0] not in ("''", "0x")]
        return self.term(*self.rng.choice(pool))

    def of(self, column):
        most = PARTITION_POOL if column in self.table.partition else None
        return self.value(column.type, most)

    def tuple_of(self, columns):
        return f"({', '.join(map(self.of, columns))})"

    def equal(self, column, several=0.0):
        if self.chance(several):
            count = self.rng.choice([0, 1, 2, 2, 2, 3, 3, 3, 4])
            if self.writes and column in self.table.partition:
                count = count or 1  # Cassandra fails if it must read a list from no partition.
            return f"{column.name} IN {self.tuple_of([column] * count)}"
        return f"{column.name} = {self.of(column)}"

    def operators(self):
        """Of a lower bound, an upper one or both."""
        both = [self.rng.choice([">", ">="]), self.rng.choice(["<", "<="])]
        return self.some(both, 2)

    def bounds(self, column):
        return [f"{column.name} {operator} {self.of(column)}" for operator in self.operators()]

    def partition(self, several=0.0):
        return [self.equal(column, several) for column in self.table.partition]

    def rows(self):
        """A prefix of the clustering key, and perhaps a slice of what follows."""
        clustering = self.table.clustering
        fixed = self.rng.choice([0, self.rng.randint(0, len(clustering))])
        relations, rest = [self.equal(each, 0.3) for each in clustering[:fixed]], clustering[fixed:]
        if not rest or self.chance(0.2):
            return relations
        if self.chance(0.5):
            return relations + self.bounds(rest[0])
        if self.chance(0.25):
            some = rest[: self.rng.randint(1, len(rest))]
            choices = ", ".join(self.tuple_of(some) for _ in range(3))
            return [*relations, f"({names(some)}) IN ({choices})"]
        for operator in self.operators():
            some = rest[: self.rng.randint(1, len(rest))]
            relations.append(f"({names(some)}) {operator} {self.tuple_of(some)}")
        return relations
