"""Random writes, most of them with timestamps so close that they tie and hide each other."""

from tests.cql.generator.tables import MULTI_CELL, Draft, names

# In a form, {c} is the column, and any other name is a value of that type or of the column's.
CHANGES = {
    "list<int>": ["{c} = {c} + {own}", "{c} = {own} + {c}", "{c} = {c} - {own}", "{c}[0] = {int}"],
    "set<text>": ["{c} = {c} + {own}", "{c} = {c} - {own}"],
    "map<int, text>": ["{c} = {c} + {own}", "{c}[{int}] = {text}", "{c} = {c} - {{0, 1}}"],
    "pair": ["{c}.a = {int}", "{c}.b = {text}", "{c}.a = null"],
    "counter": ["{c} = {c} + {own}", "{c} = {c} - {own}"],
}
PARTS = {
    "list<int>": ["{c}[0]", "{c}[1]"],
    "set<text>": ["{c}[{text}]"],
    "map<int, text>": ["{c}[{int}]"],
    "pair": ["{c}.a", "{c}.b"],
}
TESTS = {
    "list<int>": ["{c}[0] = {int}", "{c} CONTAINS {int}"],
    "set<text>": ["{c} CONTAINS {text}"],
    "map<int, text>": ["{c}[{int}] != {text}", "{c} CONTAINS KEY {int}"],
    "pair": ["{c}.a >= {int}", "{c}.b = null"],
}
EQUALITIES = ["{c} = {own}", "{c} != {own}", "{c} = null"]
ORDERINGS = ["{c} < {own}", "{c} >= {own}"]


def fill(draft, forms, column):
    class Blanks:
        def __getitem__(self, name):
            if name == "c":
                return column.name
            return draft.of(column) if name == "own" else draft.value(name)

    return draft.rng.choice(forms).format_map(Blanks())


class Writer:
    def __init__(self, rng, table):
        self.rng, self.table = rng, table
        self.count = 0
        self.lives = rng.sample(range(1000, 1_000_000, 1000), 999)
        """No time to live is used twice."""

    def write(self):
        self.count += 1
        draft = self._draft()
        if self.table.counts:
            return draft.line(self._update(draft, lambda expires: ""))
        kinds = {self._plain: 16, self._batch: 2, self._protocol_batch: 1, self._conditional: 2}
        return self.rng.choices(list(kinds), kinds.values())[0](draft)

    def counter_deletion(self):
        draft = self._draft()
        return draft.line(self._delete(draft, lambda expires: ""))

    def _draft(self):
        return Draft(self.rng, self.table, writes=True)

    def _timestamp(self):
        return self.count // 12 + self.rng.randint(0, 4)

    def _using(self, draft, stamped):
        def clause(expires):
            options = [("TIMESTAMP", self._timestamp())] if stamped else []
            if expires and draft.chance(0.2):
                options.append(("TTL", self.lives.pop()))
            terms = [f"{name} {draft.term(str(value), str(value))}" for name, value in options]
            return f" USING {' AND '.join(terms)}" if terms else ""

        return clause

    def _statement(self, draft, stamped=True):
        [kind] = self.rng.choices([self._insert, self._update, self._delete], [4, 4, 3])
        return kind(draft, self._using(draft, stamped))

    def _plain(self, draft):
        return draft.line(self._statement(draft))

    def _batch(self, draft):
        shared = draft.chance(0.6)
        using = f" USING TIMESTAMP {self._timestamp()}" if shared else ""
        body = "; ".join(self._statement(draft, not shared) for _ in range(3))
        return draft.line(f"BEGIN BATCH{using} {body}; APPLY BATCH")

    def _protocol_batch(self, draft):
        drafts = [draft, self._draft(), self._draft()]
        lines = [each.line(self._statement(each, each.chance(0.3))) for each in drafts]
        return f"batch=unlogged at={self._timestamp()}: {' ;; '.join(lines)}"

    def _conditional(self, draft):
        using = self._using(draft, stamped=False)
        if draft.chance(0.3):
            return draft.line(self._insert(draft, lambda expires: " IF NOT EXISTS" + using(True)))
        text = self.rng.choice([self._update, self._update, self._delete])(draft, using)
        if draft.chance(0.3):
            return draft.line(f"{text} IF EXISTS")
        tested = draft.some(self.table.cells, 2)
        tests = []
        for column in tested:
            is_ordered = len(tested) == 1 or column.type not in MULTI_CELL
            forms = EQUALITIES + ORDERINGS * is_ordered + TESTS.get(column.type, []) * 2
            tests.append(fill(draft, forms, column))
        return draft.line(f"{text} IF {' AND '.join(tests)}")

    def _clustering(self, draft, cells):
        """The clustering columns that a write of these cells names, now and then wrongly."""
        static_only = cells and all(column in self.table.static for column in cells)
        return [] if draft.chance(0.9 if static_only else 0.02) else self.table.clustering

    def _cell(self, draft, column):
        if draft.chance(0.12):
            return draft.term("null", self.rng.choice(["None", "UNSET"]))
        return draft.of(column)

    def _where(self, draft, cells):
        key = self.table.partition + self._clustering(draft, cells)
        return " AND ".join(draft.equal(column, 0.15) for column in key)

    def _insert(self, draft, using):
        cells = draft.some(self.table.cells, 5) if draft.chance(0.9) else []
        key = self.table.partition + self._clustering(draft, cells)
        values = [*map(draft.of, key), *(self._cell(draft, column) for column in cells)]
        return f"INSERT INTO t ({names(key + cells)}) VALUES ({', '.join(values)}){using(True)}"

    def _update(self, draft, using):
        cells, options = draft.some(self.table.cells, 3), using(True)
        changes = [
            fill(draft, CHANGES[column.type], column)
            if self.table.counts or (column.type in MULTI_CELL and draft.chance(0.7))
            else f"{column.name} = {self._cell(draft, column)}"
            for column in cells
        ]
        return f"UPDATE t{options} SET {', '.join(changes)} WHERE {self._where(draft, cells)}"

    def _delete(self, draft, using):
        if draft.chance(0.4):
            cells = draft.some(self.table.cells, 2)
            parts = [fill(draft, ["{c}", *PARTS.get(each.type, [])], each) for each in cells]
            return (
                f"DELETE {', '.join(parts)} FROM t{using(False)} WHERE {self._where(draft, cells)}"
            )
        options = using(False)
        if draft.chance(0.3):
            return f"DELETE FROM t{options} WHERE {self._where(draft, [])}"
        return f"DELETE FROM t{options} WHERE {' AND '.join(draft.partition(0.1) + draft.rows())}"
