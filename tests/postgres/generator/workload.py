"""Random statements for the tables that the real server has at the moment.

It keeps away from what the two systems are known to do differently:
- Which fault is met first, when several rows have faults of different classes.
- Which numbers a failed statement takes from a sequence: each is set before it is drawn from.
- Rows that take each other's unique values, which only PostgreSQL refuses.
- The padding of a CHAR, where two tables of a join have columns of its name.
- Dropping one of two equal unique keys, when a foreign key could use either.
- Two foreign keys to one parent: PostgreSQL may judge one before the other has cascaded.
- DDL while a deferred check is pending, which only PostgreSQL refuses.
"""

from tests.postgres.generator import relations
from tests.postgres.generator.definitions import Definitions
from tests.postgres.generator.drawing import KINDS_OF_STATEMENT, Statement, draws
from tests.postgres.generator.terms import FAMILIES, KINDS, Terms

_ZONES = ["UTC", "America/New_York", "Asia/Kolkata"]


class Workload(Definitions):
    def __iter__(self):
        """The caller runs each statement before it asks for the next."""
        yield Statement("create_schema", "CREATE SCHEMA s")
        while True:
            status = self._reference.info.transaction_status.name
            self._has_written &= status != "IDLE"
            kind = self._next_kind(status)
            method, _, defines = KINDS_OF_STATEMENT[kind]
            self._params, self._before = [], []
            if (text := method(self)) is None:
                continue
            yield from self._before
            yield Statement(kind, text, tuple(self._params))
            self._has_written |= kind in ("insert", "insert_select", "upsert", "update", "delete")
            if defines or kind in ("finish", "savepoint"):
                self._read_catalog()

    def _next_kind(self, status):
        if status == "INERROR":
            return self.pick(["finish", "finish", "savepoint", "savepoint", "begin"])
        if len(self.tables) < 2:
            return "create_table"
        weights = {
            kind: weight
            for kind, (_, weight, defines) in KINDS_OF_STATEMENT.items()
            if not (defines and self._has_written and status != "IDLE")
        }
        if self._linked:
            weights |= {"add_foreign_key": weights.get("add_foreign_key", 0) * 2, "delete": 8}
            weights |= {kind: weights.get(kind, 0) / 4 for kind in ("drop", "truncate", "begin")}
        if status == "IDLE":
            weights |= {"finish": 0.2, "savepoint": 0.2, "set_constraints": 0}
        return self.random.choices(list(weights), list(weights.values()))[0]

    def _read_catalog(self):
        if self._reference.info.transaction_status.name != "INERROR":
            self.relations = relations.read(self._reference)

    def _target(self):
        table = self.pick(self.tables)
        for sequence in table.sequences.values():
            text = f"SELECT setval('{sequence}', {self.random.randint(1, 9)})"
            self._before.append(Statement("setval", text))
        return table

    def _returning(self, table, alias):
        name, _ = self.pick(table.columns)
        return self.maybe(0.4, f" RETURNING {self.pick([f'{alias}.*', f'{alias}.{name}'])}")

    def _parents(self, table):
        """For the columns of its foreign keys, values that some row of another table has."""
        found, kinds = {}, dict(table.columns)
        for ours, parent, theirs in table.references:
            casts = (f"{name}::{kinds[own]}" for own, name in zip(ours, theirs, strict=True))
            listed = ", ".join(f"quote_nullable({cast})" for cast in casts)
            if rows := self._ask(f"SELECT {listed} FROM {parent} ORDER BY {', '.join(theirs)}"):
                found |= zip(ours, self.pick(rows), strict=True)
        return found

    def _values(self, table, most, *, odd=True):
        columns = [
            (name, kind)
            for name, kind in table.columns
            if self.chance(0.3 if name in table.sequences else 0.93)
        ]
        if not columns:
            return "DEFAULT VALUES"
        count = self.pick([1, 1, most])
        odd = odd and count == 1 and self.chance(0.5) and self.pick(columns)[0]
        rows = []
        for _ in range(count):
            row = self._parents(table) if self.chance(0.8) and not odd else {}
            values = (row.get(name) or self.value(kind, odd=name == odd) for name, kind in columns)
            rows.append(f"({', '.join(values)})")
        overriding = self.maybe(
            1 if odd else 0.5, " OVERRIDING SYSTEM VALUE" * bool(table.sequences)
        )
        return f"({', '.join(name for name, _ in columns)}){overriding} VALUES {', '.join(rows)}"

    @draws(28)
    def insert(self):
        table = self._target()
        return (
            f"INSERT INTO {table.name} AS x {self._values(table, 3)}{self._returning(table, 'x')}"
        )

    @draws(3)
    def insert_select(self):
        table, source = self._target(), self.pick(self.relations)
        pairs = {
            name: self.pick(alike)
            for name, kind in table.columns
            if (alike := [other for other, its in source.columns if its == kind != "jsonb"])
        }
        if not pairs:
            return None
        listed = ", ".join(f"y.{name}" for name in pairs.values())
        order = ", ".join(
            f"y.{name}::text" if dict(source.columns)[name] == "interval" else f"y.{name}"
            for name in pairs.values()
        )
        return (
            f"INSERT INTO {table.name} ({', '.join(pairs)}) SELECT {listed} FROM {source.name} y"
            f" ORDER BY {order} LIMIT 4{self.maybe(0.5, ' ON CONFLICT DO NOTHING')}"
        )

    @draws(8)
    def upsert(self):
        table = self._target()
        key = self.pick(table.keys) if table.keys else [table.columns[0][0]]
        if not table.uncounted:
            return None
        name, _ = self.pick(table.uncounted)
        where = self.maybe(0.3, f" WHERE {self.terms(table.qualified('x')).condition()}")
        update = f"({', '.join(key)}) DO UPDATE SET {name} = excluded.{name}{where}"
        action = self.pick(["DO NOTHING", f"({', '.join(key)}) DO NOTHING", update, update])
        values = self._values(table, 1 if action == update else 3, odd=bool(table.keys))
        returning = self._returning(table, "x")
        return f"INSERT INTO {table.name} AS x {values} ON CONFLICT {action}{returning}"

    def _joined(self, table, word):
        """A clause that names another relation, if any, and the WHERE clause."""
        other, where = self.pick(self.relations), self.terms(table.qualified("x")).condition()
        if self.chance(0.25) and (link := self._link(table, other)):
            return f" {word} {other.name} y WHERE {link} AND {where}"
        return self.maybe(0.85, f" WHERE {where}")

    def _link(self, one, other):
        links = [
            f"x.{name} = y.{theirs}"
            for name, kind in one.columns
            for theirs, its in other.columns
            if KINDS[kind].family == KINDS[its].family != "json"
        ]
        return self.pick(links) if links else None

    @draws(13)
    def update(self):
        table = self.pick(self.tables)
        name, kind = self.pick(table.columns)
        if table.keys and self.chance(0.3):
            name = self.pick(self.pick(table.keys))
            kind = dict(table.columns)[name]
        family, terms = KINDS[kind].family, self.terms(table.qualified("x"))
        keyed = any(name in names for _, _, names in table.constraints) or table.indexes
        if family in FAMILIES and self.chance(0.4):
            value = f"x.{name} + 21" if family in ("int", "num") else "NULL"
            value = value if keyed else terms.expression(family, 1)
            taken = f"SELECT 1 FROM {table.name} x, {table.name} y WHERE y.{name} = {value}"
            tried = f"SELECT ({value})::{kind} FROM {table.name} x"
            fits = self._ask(tried) is not None
            if not fits or (keyed and self._ask(taken)):
                return None
        else:
            referred = [names for each in self.tables for _, _, names in each.references]
            is_free = name not in table.sequences and not any(name in names for names in referred)
            value = self.value(kind, odd=is_free and self.chance(0.3))
        if value == "DEFAULT" and name in table.sequences:
            return None
        rest = self._joined(table, "FROM") + self._returning(table, "x")
        return f"UPDATE {table.name} x SET {name} = {value}{rest}"

    @draws(4)
    def delete(self):
        table = self.pick(self.tables)
        rest = self._joined(table, "USING") + self._returning(table, "x")
        return f"DELETE FROM {table.name} x{rest}"

    @draws(5)
    def select(self):
        source = self.pick(self.relations)
        where = self.terms(source.columns).condition()
        return f"SELECT * FROM {source.name} WHERE {where}{self.maybe(0.3, ' FOR UPDATE')}"

    @draws(3)
    def join(self):
        one, other = self.pick(self.relations), self.pick(self.relations)
        how, link = self.pick(["", "LEFT ", "FULL "]), self._link(one, other)
        both = one.qualified("x") + other.qualified("y")
        listed = ", ".join(
            f"{name}::text" if kind.startswith("character") else name for name, kind in both
        )
        return link and f"SELECT {listed} FROM {one.name} x {how}JOIN {other.name} y ON {link}"

    @draws(4)
    def begin(self):
        return "BEGIN"

    @draws(8)
    def finish(self):
        return self.pick(["COMMIT", "COMMIT", "ROLLBACK"])

    @draws(12)
    def savepoint(self):
        failed = self._reference.info.transaction_status.name == "INERROR"
        verbs = ["ROLLBACK TO"] if failed else [*["SAVEPOINT"] * 6, "RELEASE", "ROLLBACK TO"]
        return f"{self.pick(verbs)} {self.pick('pppq')}"

    @draws(8)
    def set_constraints(self):
        return f"SET CONSTRAINTS ALL {self.pick(['DEFERRED', 'IMMEDIATE'])}"

    @draws(0.5)
    def set_zone(self):
        return f"SET TIME ZONE '{self.pick(_ZONES)}'"


def calculations(random):
    """A table of every type, and then queries of it without end."""
    columns = [(f"c{at}", kind) for at, kind in enumerate(KINDS)]
    yield Statement("create_table", f"CREATE TABLE t ({', '.join(map(' '.join, columns))})")
    yield Statement("set_zone", f"SET TIME ZONE '{random.choice(_ZONES)}'")
    for _ in range(5):
        row = (random.choice([*KINDS[kind].usual, "NULL"]) for _, kind in columns)
        yield Statement("insert", f"INSERT INTO t VALUES ({', '.join(row)})")
    # The places of a huge quotient follow those of each operand, and a column has only one scale.
    for name, kind in random.sample([each for each in columns if each[1] != "bigint"], 8):
        value = random.choice(KINDS[kind].edges)
        yield Statement("insert", f"INSERT INTO t ({name}) VALUES ({value})")
    terms = Terms(random, columns)
    while True:
        family = random.choice([*FAMILIES, "num", "num", "int"])
        one, other = terms.expression(family), terms.expression(family, 1)
        group = random.choice(terms.named(random.choice(["int", "text", "bool"])))
        combine = random.choice(["UNION", "UNION ALL"])
        queries = {
            "calculate": f"SELECT {one} FROM t",
            "aggregate": f"SELECT {group}, {terms.aggregate()} FROM t GROUP BY {group}",
            "nest": f"SELECT y.v, count(*) OVER () FROM (SELECT {one} AS v FROM t) y",
            "combine": f"SELECT {terms.leaf(family)} FROM t {combine} SELECT {other} FROM t",
            "divide": f"SELECT {terms.leaf('num')} / {random.choice(['3', '0.7', '0.09'])} FROM t"
            " WHERE c3 IS NOT NULL",
        }
        [kind] = random.choices(list(queries), [9, 3, 1, 1, 1])
        yield Statement(kind, queries[kind])
