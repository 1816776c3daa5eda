"""The grammar of HiveQL's expressions. Operators bind as in Spark."""

from __future__ import annotations

from collections.abc import Callable

from facetdb.core.columns import fold
from facetdb.errors import Unsupported
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.lexer import NAME, NUMBER, PARAMETER, STRING, WORD
from facetdb.sql.hive import types
from facetdb.sql.hive.queries import literals, nodes
from facetdb.sql.hive.queries.nodes import Call, Expression
from facetdb.sql.hive.queries.values import NULL, Value, constant

_COMPARISONS = ("=", "==", "<=>", "<>", "!=", "<", "<=", ">", ">=")
_LEVELS = (_COMPARISONS, ("|",), ("^",), ("&",), ("+", "-", "||"), ("*", "/", "%", "DIV"))
_BINDINGS = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs}
_WORDS = {"NULL": NULL, "TRUE": constant(True), "FALSE": constant(False)}
_BARE_CALLS = ("CURRENT_DATE", "CURRENT_TIMESTAMP", "CURRENT_USER")
_RESERVED = ("SELECT", "FROM", "WHERE", "THEN", "WHEN", "ELSE", "AND", "OR", "AS", "ON", "UNION")
_QUERY_STARTS = ("SELECT", "WITH", "FROM", "VALUES", "TABLE")
_TRIMS = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}


class Phrases:
    def __init__(self, cursor: Cursor, query: Callable[[], nodes.Query]) -> None:
        self._cursor, self._query = cursor, query
        self._unnumbered = 0

    def expression(self) -> Expression:
        return self._run("OR", lambda: self._run("AND", self._negation))

    def expressions(self) -> tuple[Expression, ...]:
        return self._cursor.several(self.expression)

    def order(self) -> nodes.Order:
        cursor, key = self._cursor, self.expression()
        descending = cursor.take_any("ASC", "DESC") == "DESC"
        nulls = cursor.take_any("NULLS FIRST", "NULLS LAST")
        return nodes.Order(key, descending, nulls == "NULLS FIRST" if nulls else not descending)

    def window(self) -> nodes.Window:
        cursor = self._cursor
        if not cursor.take("("):
            return nodes.Window(fold(cursor.name()))
        found = nodes.Window()
        if cursor.peek().word == ")":
            found = nodes.Window(fold(cursor.name()))
        if cursor.take_any("PARTITION BY", "DISTRIBUTE BY", "CLUSTER BY"):
            found = found._replace(partition=self.expressions())
        if cursor.take_any("ORDER BY", "SORT BY"):
            found = found._replace(order=cursor.several(self.order))
        if unit := cursor.take_any("ROWS", "RANGE"):
            is_pair, first, last = cursor.take("BETWEEN"), self._bound(), "CURRENT ROW"
            if is_pair:
                cursor.expect("AND")
                last = self._bound()
            found = found._replace(frame=f"{unit} BETWEEN {first} AND {last}")
        cursor.expect(")")
        return found

    def sees_query(self) -> bool:
        """Whether the bracket that comes next holds a query and nothing else."""
        cursor = self._cursor
        if cursor.word != "(" or cursor.peek().word != "(":
            return cursor.word == "(" and cursor.peek().word in _QUERY_STARTS
        start = cursor.at
        cursor.advance()
        if is_query := self.sees_query():
            cursor.advance()
            cursor.until()
            after = cursor.peek().word
            is_query = after in (")", "UNION", "EXCEPT", "INTERSECT", "MINUS", "ORDER", "LIMIT")
        cursor.at = start
        return is_query

    def call(self) -> Call:
        cursor = self._cursor
        name = fold(cursor.name())
        cursor.expect("(")
        distinct = cursor.take_any("DISTINCT", "ALL") == "DISTINCT"
        found = self._worded(name) or Call(name, () if cursor.word == ")" else self.expressions())
        ignores = cursor.take_any("IGNORE NULLS", "RESPECT NULLS")
        cursor.expect(")")
        cursor.refuse("WITHIN GROUP", within="HiveQL")
        if cursor.take("FILTER", "(", "WHERE"):
            found = found._replace(filter=self.expression())
            cursor.expect(")")
        ignores = ignores or cursor.take_any("IGNORE NULLS", "RESPECT NULLS")
        window = self.window() if cursor.take("OVER") else None
        return found._replace(
            distinct=distinct, ignores_nulls=ignores == "IGNORE NULLS", window=window
        )

    def _worded(self, name: str) -> Call | None:
        """The functions that have words between their arguments."""
        cursor = self._cursor
        if name == "extract":
            unit = constant(cursor.name())
            cursor.expect("FROM")
            return Call(name, (unit, self._operation()))
        if name not in ("trim", "substr", "substring", "position"):
            return None
        side = cursor.take_any(*_TRIMS) if name == "trim" and cursor.peek().word != ")" else ""
        given = [] if cursor.word == "FROM" else [self._operation()]
        while cursor.take_any(",", "FROM", "FOR", "IN"):
            given.append(self._operation())
        return Call(_TRIMS.get(side, name), tuple(given))

    def _bound(self) -> str:
        cursor = self._cursor
        if cursor.take("CURRENT", "ROW"):
            return "CURRENT ROW"
        cursor.refuse("INTERVAL", within="a window's frame")
        amount = cursor.take_any("UNBOUNDED") or cursor.integer()
        return f"{amount} {cursor.expect_any('PRECEDING', 'FOLLOWING')}"

    def _run(self, word: str, operand: Callable[[], Expression]) -> Expression:
        found = [operand()]
        while self._cursor.take(word):
            found.append(operand())
        return Call(word, tuple(found)) if found[1:] else found[0]

    def _negation(self) -> Expression:
        if self._cursor.take_any("NOT", "!"):
            return Call("NOT", (self._negation(),))
        cursor, left = self._cursor, self._operation()
        if cursor.take("IS"):
            is_negated = cursor.take("NOT")
            what = cursor.expect_any("NULL", "UNKNOWN", "TRUE", "FALSE", "DISTINCT FROM")
            if what in ("NULL", "UNKNOWN"):
                return Call("isnotnull" if is_negated else "isnull", (left,))
            found: Expression = Call("<=>", (left, _WORDS.get(what) or self._operation()))
            return Call("NOT", (found,)) if is_negated == (what in _WORDS) else found
        tests = ("BETWEEN", "IN", "LIKE", "ILIKE", "RLIKE", "REGEXP")
        is_negated = cursor.peek().word in tests and cursor.take("NOT")
        if not (test := cursor.take_any(*tests)):
            return left
        found = self._predicate(test, left)
        return Call("NOT", (found,)) if is_negated else found

    def _predicate(self, test: str, left: Expression) -> Expression:
        cursor = self._cursor
        if test == "BETWEEN":
            low = self._operation()
            cursor.expect("AND")
            return Call(test, (left, low, self._operation()))
        if test == "IN" and self.sees_query():
            is_row = isinstance(left, Call) and left.name == "ROW"
            operands = left.arguments if isinstance(left, Call) and is_row else (left,)
            return nodes.Subquery(self._bracketed_query(), test, operands)
        if test == "IN":
            return Call(test, (left, *cursor.bracketed(self.expression)))
        name = "rlike" if test == "REGEXP" else test.lower()
        if cursor.peek().word == "(" and (quantifier := cursor.take_any("ANY", "SOME", "ALL")):
            each = tuple(Call(name, (left, it)) for it in cursor.bracketed(self.expression))
            return Call("AND" if quantifier == "ALL" else "OR", each)
        pattern = self._operation()
        escape = [constant(cursor.string())] if cursor.take("ESCAPE") else []
        return Call(name, (left, pattern, *escape))

    def _operation(self, least: int = 0) -> Expression:
        cursor, found = self._cursor, self._signed()
        while (level := _BINDINGS.get(cursor.word, -1)) >= least:
            sign = cursor.advance().word
            found = Call(
                {"==": "=", "!=": "<>"}.get(sign, sign), (found, self._operation(level + 1))
            )
        return found

    def _signed(self) -> Expression:
        cursor = self._cursor
        if sign := cursor.take_any("-", "+", "~"):
            if sign == "-" and cursor.token.kind == NUMBER:
                return literals.number(cursor, sign)
            return Call({"-": "NEGATIVE", "+": "POSITIVE"}.get(sign, sign), (self._signed(),))
        found = self._primary()
        while step := cursor.take_any("[", ".", "::"):
            if step == "[":
                found = Call("[]", (found, self.expression()))
                cursor.expect("]")
            elif step == "::":
                found = nodes.Cast(found, types.parse(cursor))
            elif not isinstance(found, nodes.Reference):
                found = nodes.Member(found, cursor.name())
            elif cursor.word == "*":
                return self._star(found.parts)
            else:
                found = nodes.Reference((*found.parts, cursor.name()))
                if cursor.word == "(":
                    raise Unsupported(f"there is no function named {'.'.join(found.parts)}")
        return found

    def _primary(self) -> Expression:
        cursor = self._cursor
        token, after = cursor.token, cursor.peek()
        if token.kind == NUMBER:
            return literals.number(cursor)
        if token.kind == STRING:
            return self._string()
        if token.kind == PARAMETER:
            self._unnumbered += cursor.advance().value == "?"
            return nodes.Parameter(token.value[1:] or str(self._unnumbered))
        if token.word in ("DATE", "TIMESTAMP", "X") and after.kind == STRING:
            return literals.typed(cursor)
        if token.word == "INTERVAL" and (after.kind in (NUMBER, STRING) or after.word == "-"):
            return literals.interval(cursor)
        if token.word == "*":
            return self._star(())
        if token.word == "(":
            return self._bracketed()
        if token.word in _WORDS:
            return _WORDS[cursor.advance().word]
        if cursor.take("CASE"):
            return self._case()
        if after.word == "(" and cursor.take_any("CAST (", "TRY_CAST ("):
            operand = self.expression()
            cursor.expect("AS")
            found = nodes.Cast(operand, types.parse(cursor), token.word != "CAST")
            cursor.expect(")")
            return found
        if token.word == "EXISTS" and cursor.peek(2).word in _QUERY_STARTS:
            cursor.advance()
            return nodes.Subquery(self._bracketed_query(), "EXISTS")
        if token.kind not in (WORD, NAME) or token.word in _RESERVED:
            raise cursor.unexpected("an expression")
        if after.word == "(":
            return self.call()
        name = cursor.name()
        if cursor.take("->"):
            return nodes.Lambda((name,), self.expression())
        return Call(name.lower(), ()) if token.word in _BARE_CALLS else nodes.Reference((name,))

    def _string(self) -> Value:
        pieces = []
        while self._cursor.token.kind == STRING:
            pieces.append(self._cursor.string())
        return constant("".join(pieces))

    def _star(self, parts: tuple[str, ...]) -> nodes.Star:
        cursor = self._cursor
        cursor.advance()
        is_partial = cursor.sees("EXCEPT", "(") and cursor.take("EXCEPT")
        return nodes.Star(parts, cursor.bracketed(cursor.name) if is_partial else ())

    def _bracketed(self) -> Expression:
        cursor = self._cursor
        if self.sees_query():
            return nodes.Subquery(self._bracketed_query())
        found = cursor.bracketed(self.expression)
        names = tuple(each.parts[0] for each in found if isinstance(each, nodes.Reference))
        if len(names) == len(found) and cursor.take("->"):
            return nodes.Lambda(names, self.expression())
        return Call("ROW", found) if found[1:] else found[0]

    def _bracketed_query(self) -> nodes.Query:
        self._cursor.expect("(")
        found = self._query()
        self._cursor.expect(")")
        return found

    def _case(self) -> Call:
        cursor, parts = self._cursor, list[Expression]()
        subject = None if cursor.word == "WHEN" else self.expression()
        while not parts or cursor.word == "WHEN":
            cursor.expect("WHEN")
            test = self.expression()
            cursor.expect("THEN")
            parts += test if subject is None else Call("=", (subject, test)), self.expression()
        if cursor.take("ELSE"):
            parts.append(self.expression())
        cursor.expect("END")
        return Call("CASE", tuple(parts))
