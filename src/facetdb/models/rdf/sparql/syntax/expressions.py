"""Expressions. Each is written twice: as the term that it is, and as the value to compute with.

The two differ only where a literal may be wrapped; see `spelling`. Operators keep the order and the
brackets that they came with, so but for * and / their precedence is the evaluator's business.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pyoxigraph as ox

from facetdb.errors import Unsupported
from facetdb.models.rdf import terms
from facetdb.models.rdf.sparql.functions import replacement
from facetdb.models.rdf.sparql.spelling import MARK, XSD
from facetdb.models.rdf.sparql.syntax.texts import Text, call, if_wrapped
from facetdb.models.rdf.sparql.syntax.tokens import IRIS, NUMBERS, Token
from facetdb.models.rdf.sparql.syntax.triples import Triples


class Expression(NamedTuple):
    term: Text
    value: Text


def _computed(text: Text) -> Expression:
    return Expression(text, text)


def _unwrapped(term: Text) -> Text:
    """The first is a short cut for numbers. DATATYPE fails for what is no literal."""
    datatype = call("STRAFTER", call("STR", call("DATATYPE", term)), f'"{MARK}"')
    value = call("STRDT", call("STR", term), call("IRI", datatype))
    return call("COALESCE", ("+", term), call("IF", _is_wrapped(term), value, term), term)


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
_COMPARISONS = {"=", "!=", "<", ">", "<=", ">=", "IN", "NOT"}
_OPERATORS = {"||", "&&", "+", "-", *_COMPARISONS}
_DOUBLINGS = 8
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

    def exists(self) -> Text:
        """The group after EXISTS."""
        raise NotImplementedError

    def expression(self) -> Expression:
        first = self._product()
        parts, compared = [first.value], False
        while (key := self.token.key) in _OPERATORS or (
            key in NUMBERS and self.token.text[0] in "+-"
        ):
            if compared and key in _COMPARISONS:
                raise self.fault("comparisons cannot be chained; use &&", self.token)
            compared = key in _COMPARISONS or (compared and key not in ("||", "&&"))
            if key in NUMBERS:
                parts += "+", self._product().value
            elif key in ("IN", "NOT"):
                parts += "NOT" * self.accept("NOT"), self.expect("IN").key
                parts.append(call("", *(each.value for each in self._arguments())))
            else:
                parts += self.take().key, self._product().value
        return first if len(parts) == 1 else _computed(parts)

    def _product(self) -> Expression:
        """Ours is slow, so it is called when the evaluator's fails. That doubles the text."""
        first, operators = self._unary(), ""
        operands, parts = [first.value], [first.value]
        while self.token.key in ("*", "/"):
            operators += self.take().key
            operands.append(self._unary().value)
            parts += operators[-1], operands[-1]
        if not operators:
            return first
        ours = call(f"<{MARK}product>", f'"{operators}"', *operands)
        return _computed(call("COALESCE", parts, ours) if self.depth < _DOUBLINGS else ours)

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
        if self.token.key in ("!", "+", "-"):
            return _computed((self.take().key, self.primary().value))
        return self.primary()

    def primary(self) -> Expression:
        token = self.token
        if token.key == "(":
            with self.inside("(", ")"):
                inner = self.expression()
            return Expression(call("", inner.term), call("", inner.value))
        if token.key in _ARITIES:
            return self._function()
        if token.key in _AGGREGATES:
            return self._aggregate()
        if token.key in ("EXISTS", "NOT"):
            words = "NOT" * self.accept("NOT"), self.expect("EXISTS").key
            return _computed((words, self.exists()))
        if self.accept("BOUND"):
            with self.inside("(", ")"):
                name = self.variable()
            return _computed(call("BOUND", name) if name[0] == "?" else "true")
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
        if len(arguments := self._arguments()) != 1:
            raise self.fault("a cast takes 1 argument", token)
        return _computed(call(name, arguments[0].value))

    def _function(self) -> Expression:
        token = self.take()
        name, arguments = token.key, self._arguments()
        least, most = _ARITIES[name]
        if not least <= len(arguments) <= most:
            wanted = f"{least} to {most}" if least < most else str(least)
            raise self.fault(f"{name} takes {wanted} argument{'s' * (most != 1)}", token)
        if name in _SPECIAL:
            return _SPECIAL[name](*arguments)
        if name == "BNODE" and arguments:  # The evaluator would make it the label, in every row.
            self.uses.row[:] = ["STRUUID()"]
            label = call("CONCAT", self.uses.row, call("MD5", arguments[0].value))
            return _computed(call(name, call("MD5", label)))
        as_terms = name in _OF_TERMS or name in _OF_STRINGS
        return _computed(call(name, *(each.term if as_terms else each.value for each in arguments)))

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
            return Expression(if_wrapped(_as_found(value, of.term), value), value)
        return {"COUNT": _computed(term), "SAMPLE": Expression(term, value)}.get(
            name, _computed(value)
        )


def _joined(distinct: str, text: Text, separator: str) -> Text:
    return call("GROUP_CONCAT", (distinct, text, "; SEPARATOR =", separator))


def _as_found(extreme: Text, term: Text) -> Text:
    line = call("CONCAT", call("STR", call("DATATYPE", term)), '" "', call("STR", term))
    lines = call("COALESCE", call("IF", _is_wrapped(term), line, '""'), '""')
    return call(f"<{MARK}as-found>", extreme, _joined("DISTINCT", lines, r'"\n"'))
