"""Making `doc`, `collection` and their kin read stored documents.

Saxon takes no resolver from Python. So the documents are a parameter, these functions are declared
over it, and calls of the standard ones are renamed. That is no part of security: a call that stays
as it is can open nothing, and fails.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lxml import etree

from facetdb.errors import QueryError, Unsupported
from facetdb.models.xml import parsing

OURS = "urn:facetdb"
PARAMETER = "stored"
"""A map of "base", the default collection's URI; "documents" and "collections" by their URIs;
"loaded", the URIs of those collections; and "absent", those of the others that could be had."""
WANTED = "FacetDB wants the collection"
"""Precedes, in an error's text, the place in "absent" of one that was asked for."""

_XSL = "{http://www.w3.org/1999/XSL/Transform}"
_FUNCTIONS = {
    ("locate", "uri"): """
        let $whole := string(resolve-uri(iri-to-uri($uri), $it?base)),
            $at := index-of($it?absent, replace($whole, '^(facetdb:/[^/]*/).*', '$1'))
        return if ($at) then error((), 'WANTED ' || $at) else $whole""",
    ("missing", "uri"): """
        error(QName('http://www.w3.org/2005/xqt-errors', 'err:FODC0002'), 'nothing stored is named '
            || $uri || ', and files and the network cannot be read')""",
    ("doc", "uri"): """
        $uri ! (let $found := $it?documents(our:locate(.))
            return if ($found) then $found else our:missing(.))""",
    ("doc-available", "uri"): "exists($uri ! $it?documents(our:locate(.)))",
    ("document", "uri"): """
        ($uri ! our:doc(if (. instance of node() and starts-with(base-uri(.), 'facetdb:'))
            then resolve-uri(iri-to-uri(.), base-uri(.)) else string(.)))/.""",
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
_RENAMED = re.compile(
    r"(?:fn:)?(doc|doc-available|document|document-uri|collection|uri-collection)"
)
_NO_ARGUMENTS = re.compile(r"\s*\(\s*\)")

_NAME = r"[^\W\d][\w.\-]*"
_CODE = re.compile(
    rf"""\s+|"[^"]*"|'[^']*'|\(\#.*?(?:\#\)|\Z)|\(:|``\[|Q\{{[^{{}}]*\}}(?:{_NAME})?"""
    rf"|<!--.*?(?:-->|\Z)|<\?{_NAME}.*?(?:\?>|\Z)|<<|[$@]?{_NAME}(?::{_NAME})?|.",
    re.DOTALL,
)
_CALL = re.compile(r"\s*(?:\((?!:)|#)")
_OPENS_ELEMENT = re.compile(rf"<{_NAME}")
_BEFORE_OPERAND = {"return", "then", "else", "in", "satisfies", "where", "when", "by", "case"}
_BEFORE_OPERAND |= {"and", "or", "eq", "ne", "lt", "le", "gt", "ge", "is", "union", *"([{,;=<>|!+"}
_TEXT: dict[str, Mapping[str, str | None]] = {
    "comment": {"(:": "comment", ":)": ""},
    "tag": {'"': '"', "'": "'", "/>": "", ">": "=content"},
    '"': {"{{": None, "{": "code", '"': ""},
    "'": {"{{": None, "{": "code", "'": ""},
    "content": {
        "{{": None,
        "{": "code",
        "</": "=>",
        "<!--": "-->",
        "<![CDATA[": "]]>",
        "<?": "?>",
        "<": "tag",
    },
    "string": {"`{": "code", "]``": ""},
    "template": {"{{": None, "{": "code"},
    **{end: {end: ""} for end in (">", "-->", "]]>", "?>")},
}
"""For each kind of text that is not code, what its marks do: nothing (None), end it (""), open
another kind within it, or ("=") turn it into another."""
_MARKS = {kind: re.compile("|".join(map(re.escape, marks))) for kind, marks in _TEXT.items()}

_EXPRESSIONS = {"select", "test", "match", "use", "value", "count", "from", "xpath", "with-params"}
_EXPRESSIONS |= {"group-by", "group-adjacent", "group-starting-with", "group-ending-with"}
_EXPRESSIONS |= {"context-item", "initial-value", "key", "for-each-item", "for-each-source"}
_REFUSED = {"include", "import", "use-package", "import-schema", "source-document"}
_CATCHES = etree.XPath(
    "boolean(//xsl:catch | //xsl:*/@*[contains(., '[')][contains(' match count from "
    "group-starting-with group-ending-with ', concat(' ', name(), ' '))])",
    namespaces={"xsl": _XSL[1:-1]},
)
"""An error in a pattern's predicate only makes it not match."""


class Program(NamedTuple):
    text: str
    reads: bool
    """Whether it calls any of the functions."""
    catches: bool
    """Whether it might catch the error by which a collection is asked for."""


def xquery(text: str) -> Program:
    """Declarations go after the query's own, on the same line, so errors keep their lines."""
    renamed = _renamed(text, "code", elements=True)
    if renamed == text:
        return Program(text, False, False)
    words = list(_code(renamed, "code", elements=True))
    at = max((word.end() for word in words if word[0] == ";"), default=0)
    declared = f"declare variable $Q{{{OURS}}}{PARAMETER} external;" + "".join(
        f"declare function {name}({', '.join(f'${each}' for each in parameters)}) {{{body}}};"
        for name, parameters, body in _bodies()
    )
    catches = any(word[0] == "catch" for word in words)
    return Program(renamed[:at] + declared + renamed[at:], True, catches)


def xslt(text: str) -> Program:
    try:
        root = parsing.parse(text).getroot()
    except parsing.Malformed as error:
        raise QueryError(f"the stylesheet is malformed at {error}") from None
    before, lead = parsing.spelled(root), "\n" * (root.sourceline - 1)
    _rename_within(root, expands=False)
    if parsing.spelled(root) == before:
        return Program(lead + before, False, False)
    if not root.tag.startswith(_XSL):  # A simplified stylesheet is the body of one template.
        body, root = root, etree.Element(f"{_XSL}stylesheet", version="3.0")
        etree.SubElement(root, f"{_XSL}template", match="/").append(body)
    etree.SubElement(root, f"{_XSL}param", name=f"Q{{{OURS}}}{PARAMETER}")
    for name, parameters, body in _bodies():
        function = etree.SubElement(root, f"{_XSL}function", name=name, version="3.0")
        for each in parameters:
            etree.SubElement(function, f"{_XSL}param", name=each)
        etree.SubElement(function, f"{_XSL}sequence", select=body)
    return Program(lead + parsing.spelled(root), True, _CATCHES(root) is True)


def _bodies() -> Iterator[tuple[str, list[str], str]]:
    for (name, *parameters), body in _FUNCTIONS.items():
        body = " ".join(body.split())
        body = body.replace("$it?", f"$our:{PARAMETER}?").replace("WANTED", WANTED)
        yield f"Q{{{OURS}}}{name}", parameters, body.replace("our:", f"Q{{{OURS}}}")


def _rename_within(element: Any, *, expands: bool) -> None:
    is_xsl = element.tag.startswith(_XSL)
    if is_xsl and (name := element.tag.removeprefix(_XSL)) in _REFUSED:
        raise Unsupported(f"xsl:{name} is not supported, since a stylesheet can open nothing")
    if is_xsl and name == "result-document" and element.get("href"):
        raise Unsupported("xsl:result-document cannot have an href; no file is ever written")
    if (setting := element.get("expand-text" if is_xsl else f"{_XSL}expand-text")) is not None:
        expands = setting.strip() in ("yes", "true", "1")
    for key, value in element.items():
        kind = "code" if is_xsl and key in _EXPRESSIONS else "template"
        element.set(key, _renamed(value, kind, elements=False))
    for child in element.iterchildren(etree.Element):
        _rename_within(child, expands=expands)
    for node, part in [(element, "text"), *((child, "tail") for child in element)] * expands:
        if text := getattr(node, part):
            setattr(node, part, _renamed(text, "template", elements=False))


def _renamed(text: str, kind: str, *, elements: bool) -> str:
    parts: list[str] = []
    done = 0
    for word in _code(text, kind, elements=elements):
        if (found := _RENAMED.fullmatch(word[0])) and _CALL.match(text, word.end()):
            parts += text[done : word.start()], f"Q{{{OURS}}}{found[1]}"
            done = word.end()
            bare = found[1] == "document-uri" and _NO_ARGUMENTS.match(text, done)
            if bare and not parts[-2].rstrip().endswith("=>"):  # Ours is not given the context.
                parts, done = [*parts, "(.)"], bare.end()
    return "".join(parts) + text[done:]


def _code(text: str, kind: str, *, elements: bool) -> Iterator[re.Match[str]]:
    """The tokens of the code in a text of some kind. Only XQuery has `elements` in its code."""
    kinds, at, last = [kind], 0, ";"
    while kinds and at < len(text):
        if kinds[-1] != "code":
            if (mark := _MARKS[kinds[-1]].search(text, at)) is None:
                return
            at, effect = mark.end(), _TEXT[kinds[-1]][mark[0]]
            if kinds[-1] != "comment":
                last = "{" if effect == "code" else ")"
            if effect is not None:
                kinds[len(kinds) - (effect[:1] in "=") :] = filter(None, [effect.lstrip("=")])
            continue
        word = _CODE.match(text, at)
        assert word is not None
        at, token = word.end(), word[0]
        if elements and last in _BEFORE_OPERAND and _OPENS_ELEMENT.match(text, word.start()):
            kinds.append("tag")
        elif token in ("{", "(:", "``["):
            kinds.append({"{": "code", "(:": "comment", "``[": "string"}[token])
        elif token == "}":
            kinds.pop()
        else:
            yield word
        last = last if token.isspace() or token == "(:" else token
