"""The grammar of HiveQL's queries."""

from __future__ import annotations

from itertools import chain, product

from facetdb.core.columns import VARCHAR, ColumnType, fold
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.lexer import NAME, STRING, WORD
from facetdb.models.warehouse.definition import Format
from facetdb.sql.hive import lexer, types
from facetdb.sql.hive.queries import nodes
from facetdb.sql.hive.queries.nodes import Aliased, Body, Call, Expression, Query, Select, Source
from facetdb.sql.hive.queries.phrases import Phrases

MAX_GROUPING_SETS = 4096

_JOINS = {
    **dict.fromkeys(("JOIN", "INNER JOIN", "CROSS JOIN"), "INNER"),
    **{f"{side}{how} JOIN": side for side in ("LEFT", "RIGHT", "FULL") for how in ("", " OUTER")},
    **{f"{left}{kind} JOIN": kind for kind in ("SEMI", "ANTI") for left in ("", "LEFT ")},
}
_NOT_ALIASES = frozenset(
    """FROM WHERE GROUP HAVING ORDER SORT CLUSTER DISTRIBUTE LIMIT OFFSET UNION EXCEPT MINUS
    INTERSECT WINDOW LATERAL JOIN INNER CROSS LEFT RIGHT FULL SEMI ANTI NATURAL ON USING SELECT MAP
    REDUCE INSERT TABLESAMPLE PIVOT UNPIVOT QUALIFY AS ROW""".split()  # noqa: SIM905
)
_Sets = list[tuple[Expression, ...]]


class Parser:
    def __init__(self, text: str) -> None:
        self.cursor = Cursor(text, lexer.tokens(text))
        self.phrases = Phrases(self.cursor, self.query)
        self.tables: list[nodes.Table] = []
        """Those that it has passed, but for what WITH names."""
        self.has_scripts = False
        self._commons: list[str] = []

    def whole(self) -> Query:
        found = self.query()
        self.cursor.take(";")
        self.cursor.finish()
        return found

    def query(self) -> Query:
        cursor, known = self.cursor, len(self._commons)
        cursor.refuse("WITH RECURSIVE", within="HiveQL")
        commons = cursor.several(self._common) if cursor.take("WITH") else ()
        found = Query(self._combination(("UNION", "EXCEPT", "MINUS")), commons)
        if cursor.take("ORDER", "BY"):
            found = found._replace(order=cursor.several(self.phrases.order))
        elif cursor.take("CLUSTER", "BY"):
            found = found._replace(order=tuple(map(nodes.Order, self.phrases.expressions())))
        else:
            if cursor.take("DISTRIBUTE", "BY"):
                found = found._replace(spread=self.phrases.expressions())
            if cursor.take("SORT", "BY"):
                found = found._replace(order=cursor.several(self.phrases.order))
        if isinstance(found.body, Select):
            self._windows(found.body)
        if cursor.take("LIMIT") and not cursor.take("ALL"):
            first, *second = self.phrases.expressions()
            if second[1:]:
                raise cursor.unexpected("at most an offset and a count before this")
            found = found._replace(limit=[first, *second][-1], offset=first if second else None)
        if found.offset is None and cursor.take("OFFSET"):
            found = found._replace(offset=self.phrases.expression())
        del self._commons[known:]
        return found

    def _common(self) -> Aliased:
        name, columns = self.cursor.name(), self._names()
        self.cursor.take("AS")
        self.cursor.expect("(")
        found = Aliased(self.query(), name, columns)
        self.cursor.expect(")")
        self._commons.append(fold(name))
        return found

    def _combination(self, words: tuple[str, ...]) -> Body:
        def operand() -> Body:
            return self._body() if "INTERSECT" in words else self._combination(("INTERSECT",))

        found = operand()
        while word := self.cursor.take_any(*words):
            keeps_all = self.cursor.take_any("ALL", "DISTINCT") == "ALL"
            operator = word.replace("MINUS", "EXCEPT") + " ALL" * keeps_all
            found = nodes.Combination(operator, found, operand())
        return found

    def _body(self) -> Body:
        cursor = self.cursor
        if cursor.take("("):
            found = self.query()
            cursor.expect(")")
            return found
        if cursor.word == "VALUES":
            return Select((nodes.Item(nodes.Star()),), source=self._relation())
        if cursor.take("TABLE"):
            return Select((nodes.Item(nodes.Star()),), source=Aliased(self._table()))
        select = Select(source=self._from() if cursor.take("FROM") else None)
        self._selection(select)
        if select.source is None and cursor.take("FROM"):
            select.source = self._from()
        select.source = self._lateral_views(select.source)
        if cursor.take("WHERE"):
            select.where = self.phrases.expression()
        if cursor.take("GROUP", "BY"):
            self._grouping(select)
        if cursor.take("HAVING"):
            select.having = self.phrases.expression()
        self._windows(select)
        cursor.refuse("QUALIFY", within="HiveQL")
        return select

    def _windows(self, select: Select) -> None:
        def named() -> tuple[str, nodes.Window]:
            name = fold(self.cursor.name())
            self.cursor.expect("AS")
            return name, self.phrases.window()

        if self.cursor.take("WINDOW"):
            select.windows.update(self.cursor.several(named))

    def _selection(self, select: Select) -> None:
        cursor, start = self.cursor, self.cursor.at
        if cursor.expect_any("SELECT", "MAP", "REDUCE") != "SELECT":
            given = self.phrases.expressions()
        elif self._sees_script():
            cursor.advance()
            given = cursor.bracketed(self.phrases.expression)
        else:
            cursor.at = start + 1
            select.distinct = cursor.take_any("DISTINCT", "ALL") == "DISTINCT"
            select.items = cursor.several(self._item)
            return
        select.items, select.script = tuple(map(nodes.Item, given)), self._script()

    def _sees_script(self) -> bool:
        """`transform` is also a function of arrays."""
        cursor, start = self.cursor, self.cursor.at
        if not cursor.take("TRANSFORM", "("):
            return False
        cursor.until()
        after, cursor.at = cursor.peek().word, start
        return after in ("USING", "ROW", "RECORDWRITER")

    def _script(self) -> nodes.Script:
        cursor, self.has_scripts = self.cursor, True
        given = self._row_format()
        cursor.expect("USING")
        command, columns = cursor.string(), tuple[tuple[str, ColumnType], ...]()
        if cursor.take("AS"):
            columns = (cursor.bracketed if cursor.word == "(" else cursor.several)(self._output)
        return nodes.Script(command, columns, given, self._row_format())

    def _row_format(self) -> Format | None:
        cursor = self.cursor
        found = types.row_format(cursor) if cursor.sees("ROW", "FORMAT", "DELIMITED") else None
        cursor.refuse("ROW FORMAT SERDE", "RECORDWRITER", "RECORDREADER", within="TRANSFORM")
        return found

    def _output(self) -> tuple[str, ColumnType]:
        name = self.cursor.name()
        is_typed = self.cursor.token.kind == WORD and self.cursor.word not in _NOT_ALIASES - {"MAP"}
        return name, types.parse(self.cursor) if is_typed else VARCHAR

    def _item(self) -> nodes.Item:
        value = self.phrases.expression()
        if self.cursor.sees("AS", "(") and self.cursor.take("AS"):
            return nodes.Item(value, self._names())
        return nodes.Item(value, (alias,) if (alias := self._alias()) else ())

    def _alias(self) -> str:
        cursor = self.cursor
        is_name = cursor.token.kind in (WORD, NAME) and cursor.word not in _NOT_ALIASES
        return cursor.name() if cursor.take("AS") or is_name else ""

    def _names(self) -> tuple[str, ...]:
        return self.cursor.bracketed(self.cursor.name) if self.cursor.word == "(" else ()

    def _from(self) -> Source:
        found = self._joins()
        while self.cursor.take(","):
            found = nodes.Join(found, self._joins(), "INNER")
        return found

    def _joins(self) -> Source:
        cursor, found = self.cursor, self._relation()
        while True:
            found = self._lateral_views(found) or found
            natural = cursor.take("NATURAL")
            if not (words := cursor.expect_any(*_JOINS) if natural else cursor.take_any(*_JOINS)):
                return found
            found = nodes.Join(found, self._relation(), _JOINS[words], natural=natural)
            if not natural and cursor.take("ON"):
                found = found._replace(on=self.phrases.expression())
            elif not natural and cursor.take("USING"):
                found = found._replace(using=cursor.bracketed(cursor.name))

    def _lateral_views(self, source: Source | None) -> Source | None:
        cursor = self.cursor
        while cursor.take("LATERAL", "VIEW"):
            outer, call = cursor.take("OUTER"), self.phrases.call()
            alias = "" if cursor.word == "AS" else cursor.name()
            is_named = cursor.take("AS") or (
                cursor.token.kind in (WORD, NAME) and cursor.word not in _NOT_ALIASES
            )
            columns = cursor.several(cursor.name) if is_named else ()
            source = nodes.LateralView(source, call, outer, alias, columns)
        return source

    def _relation(self) -> Source:
        cursor = self.cursor
        cursor.refuse("LATERAL", within="FROM, but for LATERAL VIEW")
        found: nodes.Table | Query | Call
        if cursor.take("VALUES"):
            rows = (
                each.arguments if isinstance(each, Call) and each.name == "ROW" else (each,)
                for each in self.phrases.expressions()
            )
            found = Query(nodes.Rows(tuple(rows)))
        elif self.phrases.sees_query() or (cursor.word == "(" and self._sees_reducer()):
            cursor.advance()
            found = self.query()
            cursor.expect(")")
        elif cursor.take("("):
            inner = self._from()
            cursor.expect(")")
            if not (alias := self._alias()):
                return inner
            every = Select((nodes.Item(nodes.Star()),), source=inner)
            return Aliased(Query(every), alias, self._names())
        else:
            found = self.phrases.call() if cursor.peek().word == "(" else self._table()
        sample = self._sample() if cursor.take("TABLESAMPLE") else None
        alias = self._alias()
        source = Aliased(found, alias, self._names() if alias else (), sample)
        cursor.refuse("TABLESAMPLE", within="HiveQL after an alias; put it before")
        cursor.refuse("PIVOT", "UNPIVOT", within="HiveQL")
        return source

    def _sample(self) -> nodes.Sample:
        cursor = self.cursor
        cursor.expect("(")
        if not cursor.take("BUCKET"):
            raise Unsupported("TABLESAMPLE takes only BUCKET x OUT OF y; or use LIMIT, or rand()")
        bucket = cursor.integer()
        cursor.expect("OUT")
        cursor.expect("OF")
        if not 1 <= bucket <= (buckets := cursor.integer()) < 1 << 31:
            said = "BUCKET x OUT OF y takes an x from 1 to y, and a y that is an INT"
            raise QueryError(said).coded("2202H")
        keys = tuple(self.phrases.expressions()) if cursor.take("ON") else ()
        cursor.expect(")")
        return nodes.Sample(bucket, buckets, keys)

    def _sees_reducer(self) -> bool:
        return self.cursor.peek().word in ("MAP", "REDUCE")

    def _table(self) -> nodes.Table:
        cursor, start = self.cursor, self.cursor.token.start
        if cursor.token.kind == STRING:
            raise Unsupported("a file cannot be read by its name; CREATE EXTERNAL TABLE over it")
        found = nodes.Table(cursor.qualified(), start, cursor.tokens[cursor.at - 1].end)
        if found.name[0] or fold(found.name[1]) not in self._commons:
            self.tables.append(found)
        return found

    def _grouping(self, select: Select) -> None:
        cursor = self.cursor
        cursor.refuse("ALL", within="GROUP BY")
        parts = cursor.several(self._sets)
        select.keys = tuple(key for part in parts for each in part for key in each)
        select.has_sets = any(len(part) != 1 or len(part[0]) != 1 for part in parts)
        if word := cursor.take_any("WITH ROLLUP", "WITH CUBE"):
            parts, select.has_sets = (_expanded(word[5:], [(key,) for key in select.keys]),), True
        elif cursor.sees("GROUPING", "SETS"):
            parts, select.has_sets = (self._sets(),), True
        count = 1
        for part in parts:
            _limit(count := count * len(part))
        select.groups = tuple(tuple(chain(*each)) for each in product(*parts))

    def _sets(self) -> _Sets:
        cursor = self.cursor
        if cursor.peek().word == "(" and (word := cursor.take_any("ROLLUP", "CUBE")):
            return _expanded(word, list(cursor.bracketed(self._set)))
        if cursor.take("GROUPING", "SETS"):
            return list(cursor.bracketed(self._set))
        return [(self.phrases.expression(),)]

    def _set(self) -> tuple[Expression, ...]:
        if self.cursor.take("(", ")"):
            return ()
        found = self.phrases.expression()
        return found.arguments if isinstance(found, Call) and found.name == "ROW" else (found,)


def _expanded(word: str, units: _Sets) -> _Sets:
    """The first set has every key."""
    if word == "ROLLUP":
        return [tuple(chain(*units[:count])) for count in range(len(units), -1, -1)]
    _limit(1 << len(units))
    return [tuple(chain(*each)) for each in product(*((unit, ()) for unit in units))]


def _limit(count: int) -> None:
    if count > MAX_GROUPING_SETS:
        raise Unsupported(f"a query has {MAX_GROUPING_SETS:,} grouping sets at most")
