"""Expressions. Each is written twice: as the term that it is, and as the value to compute with.

The two differ only where a literal may be wrapped; see `spelling`. Where the evaluator's
operator may fail wrongly, ours is written behind it; see `operators`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pyoxigraph as ox

from facetdb.errors import Unsupported
from facetdb.models.rdf import terms
from facetdb.models.rdf.sparql.functions import replacement
from facetdb.models.rdf.sparql.operators import TRUTH
from facetdb.models.rdf.sparql.spelling import MARK, NOW, XSD
from facetdb.models.rdf.sparql.syntax.texts import Text, call, if_huge, if_wrapped, if_zones_differ
from facetdb.models.rdf.sparql.syntax.tokens import IRIS, NUMBERS, Token
from facetdb.models.rdf.sparql.syntax.triples import Triples


class Expression(NamedTuple):
    term: Text
    value: Text


class Truth(Expression):
    """One that is a boolean or an error."""


def _computed(text: Text, kind: type[Expression] = Expression) -> Expression:
    return kind(text, text)


def ours(function: str, form: str, *operands: Text) -> Text:
    return call(f"<{MARK}{function}>", f'"{form}"', *operands)


def _unwrapped(term: Text) -> Text:
    """The first is a short cut for numbers. DATATYPE fails for what is no literal."""
    datatype = call("STRAFTER", call("STR", call("DATATYPE", term)), f'"{MARK}"')
    value = call("STRDT", call("STR", term), call("IRI", datatype))
    return call("COALESCE", ("+", term), call("IF", _is_wrapped(term), value, term), term)


def comparable(of: Expression) -> Text:
    """An xsd:dateTime without a zone is in UTC. To the evaluator it is within 14 hours of that."""
    if isinstance(of, Truth) or (isinstance(of.value, str) and "#dateTime>" not in of.value):
        return of.value
    is_moment = call("sameTerm", call("DATATYPE", of.value), _MOMENT)
    zoned = call(_MOMENT, call("CONCAT", call("STR", of.value), '"Z"'))
    either = call("COALESCE", call("IF", is_moment, zoned, "COALESCE()"), of.value)
    return if_zones_differ(either, of.value)


def _is_wrapped(term: Text) -> Text:
    return call("STRSTARTS", call("STR", call("DATATYPE", term)), f'"{MARK}"')


def _datatype(of: Expression) -> Expression:
    plain = call("DATATYPE", of.term)
    unmarked = call("IRI", call("REPLACE", call("STR", plain), f'"^{MARK}"', '""'))
    return _computed(if_wrapped(unmarked, plain))


def _language(of: Expression) -> Expression:
    return _computed(lambda facts: call(f"<{MARK}lang>" if facts.cased else "LANG", of.term))


def _if(test: Expression, *branches: Expression) -> Expression:
    return Expression(*(call("IF", test.value, *both) for both in zip(*branches, strict=True)))


def _coalesce(*choices: Expression) -> Expression:
    return Expression(*(call("COALESCE", *(each[at] for each in choices)) for at in range(2)))


def _typed(lexical: Expression, datatype: Expression) -> Expression:
    return Expression(
        *(call(f, lexical.value, datatype.value) for f in (f"<{MARK}typed>", "STRDT"))
    )


def _replace(text: Expression, *others: Expression) -> Expression:
    """Without flags it would be parsed twice at each level."""
    pattern, new, flags = [*(each.term for each in others), '""'][:3]
    made: Text = call(f"<{MARK}replacement>", pattern, new, flags)
    given = [each for each in (pattern, new, flags) if isinstance(each, str) and each[-1] == '"']
    if len(given) == 3:
        known = replacement(*(ox.Literal(terms.parts(each).value) for each in given))
        made = made if known is None else str(known)
    return _computed(call("REPLACE", text.term, pattern, made, flags))


_ARITIES = {
    name: arity
    for names, arity in [
        ("NOW RAND STRUUID UUID", (0, 0)),
        ("BNODE", (0, 1)),
        ("ABS CEIL FLOOR ROUND STRLEN UCASE LCASE ENCODE_FOR_URI IRI URI", (1, 1)),
        ("YEAR MONTH DAY HOURS MINUTES SECONDS TIMEZONE TZ MD5 SHA1 SHA256 SHA384 SHA512", (1, 1)),
        ("STR LANG DATATYPE ISIRI ISURI ISBLANK ISLITERAL ISNUMERIC", (1, 1)),
        ("LANGMATCHES CONTAINS STRSTARTS STRENDS STRBEFORE STRAFTER", (2, 2)),
        ("STRLANG STRDT SAMETERM", (2, 2)),
        ("REGEX SUBSTR", (2, 3)),
        ("IF", (3, 3)),
        ("REPLACE", (3, 4)),
        ("COALESCE CONCAT", (0, 10_000)),
    ]
    for name in names.split()
}
_OF_TERMS = {"STR", "ISIRI", "ISURI", "ISBLANK", "ISLITERAL", "SAMETERM"}
_OF_STRINGS = {"STRLEN", "UCASE", "LCASE", "CONCAT", "REGEX", "LANGMATCHES"}
_OF_STRINGS |= {"CONTAINS", "STRSTARTS", "STRENDS", "STRBEFORE", "STRAFTER"}
"""No string is wrapped, so these need no unwrapping either."""
_SPECIAL: dict[str, Callable[..., Expression]] = {
    "COALESCE": _coalesce,
    "DATATYPE": _datatype,
    "IF": _if,
    "LANG": _language,
    "REPLACE": _replace,
    "STRDT": _typed,
}
_AGGREGATES = {"COUNT", "SUM", "AVG", "MIN", "MAX", "SAMPLE", "GROUP_CONCAT"}
_CASTS = {
    f"<{XSD}{name}>"
    for names in (
        "string boolean integer decimal float double dateTime date time",
        "duration dayTimeDuration yearMonthDuration gYear gYearMonth gMonth gMonthDay gDay",
    )
    for name in names.split()
}
_TESTS = {"ISIRI", "ISURI", "ISBLANK", "ISLITERAL", "SAMETERM", "REGEX", "LANGMATCHES"}
_TESTS |= {"CONTAINS", "STRSTARTS", "STRENDS"}
_COMPARISONS = {"=", "!=", "<", ">", "<=", ">=", "IN", "NOT"}
_LOWEST = 'BNODE("00000000")'
"""It sorts before any term of the data, as no value does."""
_DOUBLINGS = 8
_MOMENT = f"<{XSD}dateTime>"
CALLS = {*_ARITIES, *_AGGREGATES, *IRIS, "BOUND", "EXISTS", "NOT"}
"""The tokens with which a call may begin."""


class Uses:
    """What the expressions of one clause have in them."""

    def __init__(self, *, may_aggregate: bool = False) -> None:
        self.may_aggregate, self.aggregates = may_aggregate, False
        self.counts_rows = False
        """COUNT(DISTINCT *)."""
        self.variables: list[Token] = []
        """Those outside any aggregate."""
        self.row: list[str] = []
        """If BNODE needs it: what tells a solution from any other. The clause may replace it."""


class Expressions(Triples):
    def __init__(self, text: str, params: Mapping[str, str]) -> None:
        super().__init__(text, params)
        self.uses = Uses()
        self._doublings: list[int] = []
        """How often the text of each expression so far has been doubled, at the most."""

    def exists(self) -> Text:
        """An EXISTS, from its group on."""
        raise NotImplementedError

    def _mended(self, at: int, form: str, *operands: Text, always: bool = True) -> Text:
        """Ours is slow, so it is called when the evaluator's fails. That doubles the text.

        `at` is how long `_doublings` was before the operands. Unless `always`, the evaluator's
        fails wrongly only on huge numbers.
        """
        first, *others = form.split("{}")
        plain = first, list(zip(operands, others, strict=True))
        self._doublings[at:] = [doublings := max(self._doublings[at:], default=0) + 1]
        careful = ours("whole", form, *operands)
        if doublings <= _DOUBLINGS:
            careful = call("COALESCE", plain, ours("mended", form, *operands))
        return careful if always else if_huge(careful, plain)

    def _truth(self, at: int, of: Expression) -> Text:
        return of.value if isinstance(of, Truth) else self._mended(at, TRUTH, of.value)

    def condition(self) -> Text:
        return self._truth(len(self._doublings), self.constraint())

    def expression(self) -> Expression:
        """The precedence of && over || is the evaluator's business."""
        at, first = len(self._doublings), self._comparison()
        if self.token.key not in ("||", "&&"):
            return first
        parts = [self._truth(at, first)]
        while self.token.key in ("||", "&&"):
            parts += self.take().key, self._truth(len(self._doublings), self._comparison())
        return _computed(parts, Truth)

    def _comparison(self) -> Expression:
        at, left = len(self._doublings), self._sum()
        if self.token.key not in _COMPARISONS:
            return left
        if self.token.key in ("IN", "NOT"):
            negation, _ = "!" * self.accept("NOT"), self.expect("IN")
            listed = list(map(comparable, self._arguments()))
            form = f"{{}} IN ({', '.join(['{}'] * len(listed))})"
            found = self._mended(at, form, comparable(left), *listed, always=False)
            text: Text = call(negation, found)
        else:
            sign, sides = self.take().key, (comparable(left), comparable(self._sum()))
            known = [each for each in sides if isinstance(each, str)]
            of_booleans = sign[0] in "<>" and all(each.endswith("#boolean>") for each in known)
            text = self._mended(at, f"{{}} {sign} {{}}", *sides, always=of_booleans)
        if self.token.key in _COMPARISONS:
            raise self.fault("comparisons cannot be chained; use &&", self.token)
        return _computed(text, Truth)

    def _sum(self) -> Expression:
        at, first = len(self._doublings), self._product()
        form, operands = "{}", [first.value]
        while (key := self.token.key) in ("+", "-", *NUMBERS) and self.token.text[0] in "+-":
            form += f" {'+' if key in NUMBERS else self.take().key} {{}}"
            operands.append(self._product().value)
        return first if form == "{}" else _computed(self._mended(at, form, *operands))

    def _product(self) -> Expression:
        at, first = len(self._doublings), self._unary()
        form, operands = "{}", [first.value]
        while self.token.key in ("*", "/"):
            form += f" {self.take().key} {{}}"
            operands.append(self._unary().value)
        return first if form == "{}" else _computed(self._mended(at, form, *operands))

    def constraint(self) -> Expression:
        """A call, or anything in brackets."""
        token = self.token
        if token.key != "(" and token.key not in CALLS:
            raise self.expected("( or a function")
        found = self.primary()
        if token.key in IRIS and isinstance(found.value, str):
            raise self.expected("(")
        return found

    def _unary(self) -> Expression:
        at = len(self._doublings)
        if self.accept("!"):
            return _computed(("!", self._truth(at, self.primary())), Truth)
        if self.token.key in ("+", "-"):
            return _computed(self._mended(at, self.take().key + "{}", self.primary().value))
        return self.primary()

    def primary(self) -> Expression:
        token = self.token
        if token.key == "(":
            with self.inside("(", ")"):
                inner = self.expression()
            return type(inner)(call("", inner.term), call("", inner.value))
        if token.key in _ARITIES:
            return self._function()
        if token.key in _AGGREGATES:
            return self._aggregate()
        if token.key in ("EXISTS", "NOT"):
            negation, _ = "!" * self.accept("NOT"), self.expect("EXISTS")
            return _computed(call(negation, self.exists()), Truth)
        if self.accept("BOUND"):
            with self.inside("(", ")"):
                name = self.variable()
            return _computed(call("BOUND", name) if name[0] == "?" else "true", Truth)
        term = self.term("an expression")
        if token.key in IRIS and self.token.key == "(":
            return self._cast(term, token)
        if term[0] == "?":
            self.uses.variables.append(token)
            return Expression(term, if_wrapped(_unwrapped(term), term))
        return Expression(self.constant(term), terms.folded(term))

    def _arguments(self) -> list[Expression]:
        with self.inside("(", ")"):
            found = [] if self.token.key == ")" else [self.expression()]
            while self.accept(","):
                found.append(self.expression())
        return found

    def _cast(self, name: str, token: Token) -> Expression:
        if name not in _CASTS:
            raise Unsupported(str(self.fault(f"the function {name} is not supported", token)))
        at = len(self._doublings)
        if len(arguments := self._arguments()) != 1:
            raise self.fault("a cast takes 1 argument", token)
        self.zones |= {True, False} if name == _MOMENT else set()
        return _computed(self._mended(at, name + "({})", arguments[0].value))

    def _function(self) -> Expression:
        at, token = len(self._doublings), self.take()
        name, arguments = token.key, self._arguments()
        least, most = _ARITIES[name]
        if not least <= len(arguments) <= most:
            wanted = f"{least} to {most}" if least < most else str(least)
            raise self.fault(f"{name} takes {wanted} argument{'s' * (most != 1)}", token)
        self.huge |= name == "STRDT"
        self.zones |= {"STRDT": {True, False}, "NOW": {True}}.get(name, set())
        if name == "NOW":
            return _computed(call("", NOW))
        if name == "IF":
            arguments[0] = _computed(self._truth(at, arguments[0]))
        if name in ("ABS", "CEIL", "FLOOR", "ROUND"):
            return _computed(self._mended(at, name + "({})", arguments[0].value))
        if name == "ISNUMERIC":
            of = arguments[0].value
            return _computed(if_huge(ours("mended", name + "({})", of), call(name, of)), Truth)
        if name in _SPECIAL:
            return _SPECIAL[name](*arguments)
        if name == "BNODE" and arguments:  # The evaluator would make it the label, in every row.
            self.uses.row[:] = ["STRUUID()"]
            label = call("CONCAT", self.uses.row, call("MD5", arguments[0].value))
            return _computed(call(name, call("MD5", label)))
        as_terms = name in _OF_TERMS or name in _OF_STRINGS
        text = call(name, *(each.term if as_terms else each.value for each in arguments))
        return _computed(text, Truth if name in _TESTS else Expression)

    def _aggregate(self) -> Expression:
        token, outer = self.take(), self.uses
        if not outer.may_aggregate:
            said = "belongs in SELECT, HAVING or ORDER BY, and not within another aggregate"
            raise self.fault(f"{token.key} {said}", token)
        name, outer.aggregates, self.uses = token.key, True, Uses()
        with self.inside("(", ")"):
            distinct, separator = "DISTINCT" * self.accept("DISTINCT"), '" "'
            of = _computed("*") if name == "COUNT" and self.accept("*") else self.expression()
            if name == "GROUP_CONCAT" and self.accept(";"):
                self.expect("SEPARATOR")
                self.expect("=")
                separator = self.string()
        self.uses = outer
        outer.counts_rows |= bool(distinct) and of.term == "*"
        if name == "GROUP_CONCAT":
            return _computed(_joined(distinct, call("STR", of.term), separator))
        term, value = (call(name, (distinct, each)) for each in of)
        if name in ("MIN", "MAX"):
            value = _extreme(name, comparable(of))
            value = if_zones_differ(_as_zoned(value, of.value), value)
            return Expression(if_wrapped(_as_found(value, of.term), value), value)
        if name in ("SUM", "AVG"):
            return _computed(_total(name, distinct, of))
        return _computed(term) if name == "COUNT" else Expression(term, value)


def _line(term: Text) -> Text:
    text = call("ENCODE_FOR_URI", call("STR", term))
    return call("CONCAT", call("STR", call("DATATYPE", term)), '" "', text)


def _total(name: str, distinct: str, of: Expression) -> Text:
    """If the evaluator's fails it may have overflowed, so the query is run again with ours."""
    plain = call(name, (distinct, of.value))
    exact = ours("aggregate", name, _joined(distinct, _line(of.term), r'"\n"'))
    either = call("COALESCE", plain, if_huge(exact, call(f"<{MARK}unsure>")))
    return if_wrapped(exact, either) if distinct else either  # 1 and 01 are distinct.


def _extreme(name: str, value: Text) -> Text:
    """The evaluator's MAX would fail on a missing value, which is only the lowest."""
    found = call(name, value)
    if name == "MAX":
        found = call(name, call("COALESCE", value, _LOWEST))
        found = call("IF", call("sameTerm", found, _LOWEST), "COALESCE()", found)
    lines = _joined("DISTINCT", call("COALESCE", _line(value), '""'), r'"\n"')
    return if_huge(ours("aggregate", name, lines, found), found)


def _joined(distinct: str, text: Text, separator: str) -> Text:
    return call("GROUP_CONCAT", (distinct, text, "; SEPARATOR =", separator))


def _as_zoned(extreme: Text, value: Text) -> Text:
    """The extreme without the Z that `comparable` gave it, if the group has it so."""
    bare = call("REPLACE", call("STR", extreme), '"Z$"', '""')
    texts = _joined("DISTINCT", call("COALESCE", call("STR", value), '""'), '" "')
    is_there = call("CONTAINS", *(call("CONCAT", '" "', each, '" "') for each in (texts, bare)))
    test = call("sameTerm", call("DATATYPE", extreme), _MOMENT), "&&", is_there
    return call("COALESCE", call("IF", test, call(_MOMENT, bare), extreme), extreme)


def _as_found(extreme: Text, term: Text) -> Text:
    line = call("CONCAT", call("STR", call("DATATYPE", term)), '" "', call("STR", term))
    lines = call("COALESCE", call("IF", _is_wrapped(term), line, '""'), '""')
    return call(f"<{MARK}as-found>", extreme, _joined("DISTINCT", lines, r'"\n"'))
