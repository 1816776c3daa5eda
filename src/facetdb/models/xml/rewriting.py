"""Making `doc`, `collection` and their kin read stored documents.

Saxon takes no resolver from Python. So the documents are a parameter, these functions are declared
over it, and calls of the standard ones are renamed. That is no part of security: a call that stays
as it is can open nothing, and fails. A file that the owner allows takes the place of its name.
"""

from __future__ import annotations

import html
import re
from collections.abc import Collection, Iterator
from typing import Any

from lxml import etree

from facetdb.errors import QueryError, Unsupported
from facetdb.models.xml import folders, lexing, parsing
from facetdb.models.xml.folders import Place
from facetdb.models.xml.lexing import CODE, TEMPLATE, Word

OURS = "urn:facetdb"
PARAMETER = "stored"
"""A map of "base", the default collection's URI; "documents" and "collections" by their URIs;
"loaded", the URIs of those collections; and "absent", those of the others that could be had."""
WANTED = "FacetDB wants the collection"
"""Precedes, in an error's text, the place in "absent" of one that was asked for."""
ITSELF = "itself"
"""The mode that gives a document back, as xsl:strip-space leaves it."""
START = "start"
"""The template that transforms the global context item. Saxon would strip a selection apart from
that, and a union would then hold the same node twice."""

_FN = "http://www.w3.org/2005/xpath-functions"
_XSL = "{http://www.w3.org/1999/XSL/Transform}"
_FUNCTIONS = {
    ("locate", "uri"): """
        let $whole := string(resolve-uri(iri-to-uri($uri), $it?base)),
            $at := index-of($it?absent, replace($whole, '^(facetdb:/[^/]*/).*', '$1'))
        return if ($at) then error((), 'WANTED ' || $at) else $whole""",
    ("missing", "uri"): """
        error(QName('http://www.w3.org/2005/xqt-errors', 'err:FODC0002'), 'nothing stored is named '
            || $uri || ', and no other file or URL can be read')""",
    ("doc", "uri"): """
        $uri ! (let $found := $it?documents(our:locate(.))
            return if ($found) then $found else our:missing(.))""",
    ("doc-available", "uri"): "exists($uri ! $it?documents(our:locate(.)))",
    ("document", "uri"): """
        ($uri ! our:doc(if (. instance of node() and starts-with(base-uri(.), 'facetdb:'))
            then resolve-uri(iri-to-uri(.), base-uri(.)) else string(.)))/.""",
    ("document", "uri", "node"): "our:document($uri ! resolve-uri(iri-to-uri(.), base-uri($node)))",
    ("document-uri", "node"): "$node ! base-uri(.)[$it?documents(.) is $node]",
    ("collection",): "our:collection(())",
    ("collection", "uri"): """
        let $folder := if (not(string($uri))) then $it?base
            else '/' || replace($uri, '^(facetdb:)?/|/$', '') || '/',
            $whole := our:locate($folder)
        return if ($it?loaded = $whole) then $it?collections($whole) else our:missing($uri)""",
    ("uri-collection",): "our:uri-collection(())",
    ("uri-collection", "uri"): "our:collection($uri) ! base-uri(.)",
}
"""In XPath, but for the shorthands that `_bodies` spells out."""
_OF_DOCUMENTS = {"doc", "doc-available", "document"}
_OF_TEXT = {"json-doc", "unparsed-text", "unparsed-text-available", "unparsed-text-lines"}
_RENAMED = {*_OF_DOCUMENTS, "document-uri", "collection", "uri-collection"}
_QUALIFIED = re.compile(r"(.*[:}]|)(.*)", re.DOTALL)

_EXPRESSIONS = {"select", "test", "match", "use", "value", "count", "from", "xpath", "with-params"}
_EXPRESSIONS |= {"group-by", "group-adjacent", "group-starting-with", "group-ending-with"}
_EXPRESSIONS |= {"context-item", "initial-value", "key", "for-each-item", "for-each-source"}
_REFUSED = {"use-package", "import-schema", "source-document"}
_CATCHES = etree.XPath(
    "boolean(//xsl:catch | //xsl:*/@*[contains(., '[')][contains(' match count from "
    "group-starting-with group-ending-with ', concat(' ', name(), ' '))])",
    namespaces={"xsl": _XSL[1:-1]},
)
"""An error in a pattern's predicate only makes it not match."""
_LINES = "facetdb-lines"

Edit = tuple[int, int, str]
"""A span of a text, and what takes its place."""


class Program:
    """Rewrites a program's modules, each keeping its lines, and learns these things of them all."""

    def __init__(self) -> None:
        self.reads = False
        """Whether it calls any of our functions."""
        self.catches = False
        """Whether it might catch the error by which a collection is asked for."""
        self.strips = False
        """Whether it has xsl:strip-space, which Saxon does not apply to a parameter."""

    def xquery(self, text: str, place: Place) -> str:
        words = list(lexing.words(text, CODE))
        self.catches |= any(word[0] == "catch" for word in words)
        start, prefixes, edits = 0, {"": _FN, "fn:": _FN}, []
        for statement in _prolog(words):
            match [word[0] for word in statement]:
                case ["xquery" | "module", *_]:
                    start = statement[-1].end()
                case ["declare", "namespace", prefix, "=", uri, ";"]:
                    prefixes[f"{prefix}:"] = uri[1:-1]
                case ["declare", "default", "function", "namespace", uri, ";"]:
                    prefixes[""] = uri[1:-1]
                case ["import", "module", *rest]:
                    hints = [word for word in statement if _is_literal(word[0])][1:]
                    edits += [self._module(word, place) for word in hints if "at" in rest]
        standard = [prefix for prefix, uri in prefixes.items() if uri == _FN]
        if calls := list(self._calls(words, standard, place, None)):
            edits += [(start, start, f'import module "{OURS}" at "{_library()}";'), *calls]
        return _edited(text, edits)

    def xslt(self, text: str, place: Place) -> str:
        root = self._stylesheet(text, place)
        if not (self.reads or self.strips):
            return _spelled(root)
        if not root.tag.startswith(_XSL):  # A simplified stylesheet is the body of one template.
            body, root = root, etree.Element(f"{_XSL}stylesheet", version="3.0")
            etree.SubElement(root, f"{_XSL}template", match="/").append(body)
        etree.SubElement(root, f"{_XSL}param", name=f"Q{{{OURS}}}{PARAMETER}")
        for name, parameters, body in _bodies():
            function = etree.SubElement(root, f"{_XSL}function", name=name, version="3.0")
            for each in parameters:
                etree.SubElement(function, f"{_XSL}param", name=each)
            etree.SubElement(function, f"{_XSL}sequence", select=body)
        if self.strips:
            rule = {"match": "/", "mode": f"Q{{{OURS}}}{ITSELF}", "priority": "1000000"}
            template = etree.SubElement(root, f"{_XSL}template", rule, version="3.0")
            etree.SubElement(template, f"{_XSL}sequence", select=".")
            start = etree.SubElement(root, f"{_XSL}template", name=f"Q{{{OURS}}}{START}")
            etree.SubElement(start, f"{_XSL}apply-templates", select=".")
        return _spelled(root)

    def _module(self, hint: Word, place: Place) -> Edit:
        found = place.module(html.unescape(hint[0][1:-1]))
        try:
            text = found.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise QueryError(f"the module {found.files[-1]} is not UTF-8") from None
        return *hint.span(), f"'{found.uri(self.xquery(text, found))}'"

    def _stylesheet(self, source: str | bytes, place: Place) -> Any:
        tree = _parsed(source, place)
        root, itself = tree.getroot(), parsing.standalone(tree)
        self.catches |= _CATCHES(root) is True
        _keep_lines(root)
        self._rewrite(root, place, itself, expands=False)
        return root

    def _rewrite(self, element: Any, place: Place, itself: str, *, expands: bool) -> None:
        def rewritten(text: str, kind: str) -> str:
            if "(" not in text and "#" not in text:
                return text
            standard = ["", *(f"{name}:" for name, uri in element.nsmap.items() if uri == _FN)]
            words = list(lexing.words(text, kind))
            return _edited(text, list(self._calls(words, standard, place, itself)))

        name = element.tag.removeprefix(_XSL) if element.tag.startswith(_XSL) else None
        if name in _REFUSED:
            raise Unsupported(f"xsl:{name} is not supported")
        if name == "result-document" and element.get("href"):
            raise Unsupported("xsl:result-document cannot have an href; no file is ever written")
        if name in ("include", "import") and (href := element.get("href")) is not None:
            found = place.module(href)
            element.set("href", found.uri(_spelled(self._stylesheet(found.read(), found))))
        self.strips |= name == "strip-space"
        if (setting := element.get("expand-text" if name else f"{_XSL}expand-text")) is not None:
            expands = setting.strip() in ("yes", "true", "1")
        for key, value in element.items():
            element.set(key, rewritten(value, CODE if name and key in _EXPRESSIONS else TEMPLATE))
        for child in element.iterchildren(etree.Element):
            self._rewrite(child, place, itself, expands=expands)
        for node, part in [(element, "text"), *((child, "tail") for child in element)] * expands:
            if text := getattr(node, part):
                setattr(node, part, rewritten(text, TEMPLATE))

    def _calls(
        self, words: list[Word], standard: Collection[str], place: Place, itself: str | None
    ) -> Iterator[Edit]:
        """`standard` has the prefixes of XPath's own functions. A stylesheet can read `itself`."""
        texts = ["", "", *(word[0] for word in words), "", "", ""]
        for at, word in enumerate(words):
            earlier, before, _, opening, first, closing = texts[at : at + 6]
            if opening not in ("(", "#") or before in ("?", "$"):
                continue
            prefix, name = _QUALIFIED.fullmatch(word[0]).groups()  # type: ignore[union-attr]
            if prefix not in (*standard, f"Q{{{_FN}}}"):
                continue
            is_arrow = earlier + before == "=>"
            ends = (")", ",") if name in _OF_TEXT else (")",) if name in _OF_DOCUMENTS else ()
            is_named = _is_literal(first) and closing in ends and not is_arrow
            if is_named and (uri := _file(name, first[1:-1], place, itself)):
                yield *words[at + 2].span(), f"'{uri}'"
            elif name in _RENAMED:
                self.reads = True
                yield *word.span(), f"Q{{{OURS}}}{name}"
                if name == "document-uri" and first == ")" and not is_arrow:
                    yield *words[at + 2].span(), ".)"  # Ours is not given the context.


def _file(function: str, href: str, place: Place, itself: str | None) -> str | None:
    if not href:
        return itself and place.uri(itself)
    if (found := place.find(href)) is None:
        return None
    data = found.read()
    return found.uri(data if function in _OF_TEXT else parsing.standalone(_parsed(data, found)))


def _parsed(source: str | bytes, place: Place) -> parsing.Tree:
    try:
        return parsing.parse(source if isinstance(source, str) else parsing.decode(source))
    except parsing.Malformed as error:
        name = place.files[-1] if place.files else "the stylesheet"
        raise QueryError(f"{name} is malformed at {error}") from None


def _keep_lines(root: Any) -> None:
    """Note the line ends that are lost before the root and within tags, for `_spelled`."""
    added, again = 0, parsing.parse(parsing.spelled(root))
    for old, new in zip(root.iter(etree.Element), again.iter(etree.Element), strict=True):
        if (lost := old.sourceline - new.sourceline - added) > 0:
            old.set(_LINES, str(lost))
            added += lost


def _spelled(root: Any) -> str:
    return re.sub(rf' {_LINES}="(\d{{1,6}})"', lambda it: "\n" * int(it[1]), parsing.spelled(root))


def _prolog(words: list[Word]) -> Iterator[list[Word]]:
    start = 0
    for at, word in enumerate(words):
        if word[0] == ";":
            yield words[start : at + 1]
            start = at + 1


def _is_literal(token: str) -> bool:
    return len(token) > 1 and token[0] in "'\""


def _edited(text: str, edits: list[Edit]) -> str:
    parts: list[str] = []
    done = 0
    for start, end, new in sorted(edits):
        parts += text[done:start], new
        done = end
    return "".join(parts) + text[done:]


def _library() -> str:
    """Our functions as a module of XQuery, on which a query's own declarations have no effect."""
    text = f'module namespace our = "{OURS}"; declare variable $our:{PARAMETER} external;'
    for name, parameters, body in _bodies():
        text += f"declare function {name}({', '.join(f'${it}' for it in parameters)}) {{{body}}};"
    return folders.data_uri("FacetDB", text)


def _bodies() -> Iterator[tuple[str, list[str], str]]:
    for (name, *parameters), body in _FUNCTIONS.items():
        body = " ".join(body.split())
        body = body.replace("$it?", f"$our:{PARAMETER}?").replace("WANTED", WANTED)
        yield f"Q{{{OURS}}}{name}", parameters, body.replace("our:", f"Q{{{OURS}}}")
