"""SPARQL's tokens, and a cursor over them that reads terms and says where a fault is."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import pyoxigraph as ox

from facetdb.errors import Error, QueryError, Unsupported
from facetdb.models.rdf.sparql.spelling import XSD

MAX_DEPTH = 64

_START = (
    "A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f"
    "\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_FIRST = _START + "_0-9"
_LATER = _FIRST + "\xb7\u0300-\u036f\u203f\u2040"
_REST = rf"(?:\.*+[{_LATER}-])*+"
_QUOTED = r"%[0-9A-Fa-f]{2}|\\[_~.!$&'()*+,;=/?#@%-]"
_LOCAL = rf"(?:[{_FIRST}:]|{_QUOTED})(?:\.*+(?:[{_LATER}:-]|{_QUOTED}))*+"
_KINDS = {
    "iri": r'<[^<>"{}|^`\\\x00-\x20]*+>',
    "variable": rf"[?$][{_FIRST}][{_LATER}]*+",
    "string": "|".join(
        rf"{q}{{3}}(?:{q}{{0,2}}(?:[^{q}\\]++|\\.))*+{q}{{3}}|{q}(?:[^{q}\\\n\r]++|\\.)*+{q}"
        for q in "\"'"
    ),
    "prefixed": rf"(?:[{_START}](?:\.*+[{_LATER}-]){{0,999}}+)?:(?:{_LOCAL})?",
    "blank": rf"_:[{_FIRST}]{_REST}",
    "double": r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)[eE][+-]?[0-9]++",
    "decimal": r"[+-]?[0-9]*+\.[0-9]++",
    "integer": r"[+-]?[0-9]++",
    "language": r"@[A-Za-z]++(?:-[A-Za-z0-9]++)*+(?:--(?:ltr|rtl))?",
    "word": r"[A-Za-z][A-Za-z0-9_]*+",
    "sign": r"\^\^|&&|\|\||[<>!]=|<<|[{}()\[\].,;*+/|^?!=<>-]",
    "end": r"\Z",
    "stray": ".",
}
_TOKEN = re.compile(
    r"(?:[ \t\r\n]++|#[^\r\n]*+)*+(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _KINDS.items()) + ")",
    re.DOTALL,
)
_CODE_POINT = re.compile(r"\\(?:\\|u([0-9A-Fa-f]{4})|U(00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4}))")
_ESCAPE = re.compile(r"\\(u00[0-7][0-9A-Fa-f]|U000000[0-7][0-9A-Fa-f]|.)", re.DOTALL)
_ESCAPED = dict(zip("tbnrf\"'\\", "\t\b\n\r\f\"'\\", strict=True))
_SIMPLE = re.compile(r'"[ !#-\[\]-~]*"')

NUMBERS = ("integer", "decimal", "double")
IRIS = ("iri", "prefixed")
_REFUSED = {
    "SERVICE": "SERVICE is not supported: a query reads only this database, so import that data",
    "<<": "triple terms (<<) are SPARQL 1.2, which is not supported",
    "LATERAL": "LATERAL is not supported",
}


class Token(NamedTuple):
    key: str
    """A sign, a word in capitals (but for "a"), or else the kind of token."""
    text: str
    at: int


def _decoded(escape: re.Match[str]) -> str:
    """What would end a string stays an escape, for the string to decode."""
    digits = escape[1] or escape[2]
    if not digits or 0xD800 <= (code := int(digits, 16)) < 0xE000 or chr(code) in "\"'\\\n\r":
        return escape[0]
    return chr(code)


def _tokens(text: str) -> Iterator[Token]:
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup or ""
        spelled = found[kind]
        if kind == "sign" or kind == "word":
            key = spelled if spelled == "a" else spelled.upper()
        else:
            key = kind
        yield Token(key, spelled, found.end() - len(spelled))


class Cursor:
    def __init__(self, text: str, params: Mapping[str, str]) -> None:
        self._text, self._tokens = text, _tokens(_CODE_POINT.sub(_decoded, text))
        self.depth = 0
        self._iris: dict[str, str] = {}
        self.token = next(self._tokens)
        self.params, self.unused = params, set(params)
        self.prefixes: dict[str, str] = {}
        self.base: str | None = None

    def take(self) -> Token:
        taken = self.token
        self.token = next(self._tokens, taken)
        return taken

    def accept(self, key: str) -> bool:
        if self.token.key != key:
            return False
        self.take()
        return True

    def expect(self, key: str, called: str = "") -> Token:
        if self.token.key != key:
            raise self.expected(called or key)
        return self.take()

    def expected(self, what: str) -> Error:
        token = self.token
        if token.key in _REFUSED:
            return Unsupported(f"{self._place(token)}: {_REFUSED[token.key]}")
        found = {"end": "the end"}.get(token.key, f"{token.text!r:.60}")
        if token.key == "stray" and token.text in "\"'":
            found = "a string that is not closed"
        return self.fault(f"expected {what}, but found {found}", token)

    def fault(self, said: str, token: Token) -> QueryError:
        return QueryError(f"{self._place(token)}: {said}")

    def _place(self, token: Token) -> str:
        at = token.at
        for escape in _CODE_POINT.finditer(self._text):
            if escape.start() >= at:
                break
            at += len(escape[0]) - len(_decoded(escape))
        line, column = self._text.count("\n", 0, at) + 1, at - self._text.rfind("\n", 0, at)
        return f"line {line}, column {column}"

    @contextmanager
    def inside(self, opening: str, closing: str) -> Iterator[None]:
        """All recursion passes through here."""
        token = self.expect(opening)
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.fault(f"brackets may be nested {MAX_DEPTH} deep at most", token)
        yield
        self.depth -= 1
        self.expect(closing)

    def prologue(self) -> None:
        while self.token.key in ("BASE", "PREFIX"):
            if self.take().key == "BASE":
                self.base = self._absolute(self.expect("iri", "an <IRI>"))
            elif self.token.text.partition(":")[2]:
                raise self.expected("a prefix, such as ex:")
            else:
                prefix = self.expect("prefixed", "a prefix, such as ex:").text[:-1]
                self.prefixes[prefix] = self._absolute(self.expect("iri", "an <IRI>"))
            self._iris.clear()

    def iri(self) -> str:
        """In N-Triples, as every term is. It may be a parameter."""
        token = self.token
        if token.key == "variable" and self.params.get(token.text[1:], "").startswith("<"):
            return self.variable()
        if token.key not in IRIS:
            raise self.expected("an IRI")
        if token.text not in self._iris:
            self._iris[token.text] = f"<{self._absolute(token)}>"
        return self._iris[self.take().text]

    @property
    def at_variable(self) -> bool:
        """Whether a variable is next, which is no parameter."""
        return self.token.key == "variable" and self.token.text[1:] not in self.params

    def variable_or_iri(self) -> str:
        return self.variable() if self.at_variable else self.iri()

    def variable(self) -> str:
        """With a question mark; or a parameter's term."""
        name = self.expect("variable", "a variable").text[1:]
        self.unused.discard(name)
        return self.params.get(name) or f"?{name}"

    def new_variable(self) -> str:
        """One that is being given a value."""
        token = self.token
        if (name := self.variable())[0] != "?":
            raise self.fault(f"{token.text} is a parameter, and cannot be assigned", token)
        return name

    def term(self, called: str = "a term") -> str:
        """A variable, an IRI or a literal."""
        key = self.token.key
        if key == "variable":
            return self.variable()
        if key in IRIS:
            return self.iri()
        if key in NUMBERS:
            return f'"{self.take().text}"^^<{XSD}{key}>'
        if key in ("TRUE", "FALSE"):
            return f'"{self.take().key.lower()}"^^<{XSD}boolean>'
        if key != "string":
            raise self.expected(called)
        quoted, suffix = self.string(), self.token
        try:
            if self.accept("language"):
                ox.Literal("", language=suffix.text[1:].partition("--")[0])
                return quoted + suffix.text
            if self.accept("^^") and (datatype := self.iri()) != f"<{XSD}string>":
                next(ox.parse(f'<n:> <n:> ""^^{datatype} .', ox.RdfFormat.N_TRIPLES))
                return f"{quoted}^^{datatype}"
        except (SyntaxError, ValueError):
            raise self.fault("this is not a well-formed language or datatype", suffix) from None
        return quoted

    def string(self) -> str:
        token = self.expect("string", "a string")
        if _SIMPLE.fullmatch(token.text):
            return token.text
        quotes = 3 if token.text[:3] in ('"""', "'''") else 1

        def meant(escape: re.Match[str]) -> str:
            if len(escape[1]) == 1 and escape[1] not in _ESCAPED:
                raise self.fault(f"the string has the bad escape {escape[0]}", token)
            return _ESCAPED.get(escape[1]) or chr(int(escape[1][1:], 16))

        return str(ox.Literal(_ESCAPE.sub(meant, token.text[quotes:-quotes])))

    def _absolute(self, token: Token) -> str:
        if token.key == "prefixed":
            prefix, _, local = token.text.partition(":")
            if prefix not in self.prefixes:
                raise self.fault(f"the prefix {prefix:.60}: is not declared; add a PREFIX", token)
            value = self.prefixes[prefix] + local.replace("\\", "")
        else:
            value = token.text[1:-1]
        try:
            if self.base is not None and token.key == "iri":
                triple = f"<n:> <n:> {token.text} ."
                [quad] = ox.parse(triple, ox.RdfFormat.TURTLE, base_iri=self.base)
                value = str(quad.object)[1:-1]
            return ox.NamedNode(value).value
        except (SyntaxError, ValueError):
            advice = "" if ":" in value or self.base else "; a relative one needs a BASE"
            raise self.fault(f"<{value:.200}> is not a valid IRI{advice}", token) from None
