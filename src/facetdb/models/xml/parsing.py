"""From a document's bytes to its text, and from that to a tree. Nothing else parses XML.

The parser opens nothing: an external DTD counts as empty, and an external entity is an error.
libxml2 bounds the depth, the length of a text node, and how far entities may expand a document.
"""

from __future__ import annotations

import codecs
import re
from typing import Any

from lxml import etree

from facetdb.errors import InvalidArgument

Tree = Any
"""An lxml `ElementTree`."""

MAX_BYTES = 128 << 20

_SIGNS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
    **{"<".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")},
}
"""The beginnings that settle the encoding, whatever is declared. Longer ones come first."""
_EBCDIC = "<?xm".encode("cp037")
_DECLARED = re.compile(r"""<\?xml\s[^>]*?encoding\s*=\s*["']([A-Za-z][\w.-]*)["']""", re.ASCII)
_HEAD = 512
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape"}
_CAUSES = {
    "Excessive depth": "elements may be nested 256 deep at most",
    "amplification": "its entities expand it too far",
    "entity nesting": "its entities are nested too deep",
    "XML_PARSE_HUGE": "a text or an attribute's value may have 10,000,000 bytes at most",
}
_UNDEFINED = re.compile(r"Entity '.*' not defined")


class Malformed(InvalidArgument):
    """A document is not well-formed XML, or passes a limit."""

    sqlstate = "2200M"

    def __init__(self, line: int, column: int, cause: str) -> None:
        super().__init__(line, column, cause)

    def __str__(self) -> str:
        return "line {}, column {}: {}".format(*self.args)


class _Nothing(etree.Resolver):
    def resolve(self, url: Any, public_id: Any, context: Any) -> Any:  # type: ignore[override]
        return self.resolve_string("", context, base_url=None)  # type: ignore[call-arg, unused-ignore]


def decode(data: bytes) -> str:
    """The text, by the byte order mark or else the declaration. It has no such mark."""
    encoding = next((name for sign, name in _SIGNS.items() if data.startswith(sign)), None)
    head = data[:_HEAD].decode("cp037" if data.startswith(_EBCDIC) else "latin-1")
    encoding = encoding or _declared(head)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        raise Malformed(
            *_place(before),
            f"the bytes here are not {encoding.removesuffix('-sig')}; begin the document with its "
            'encoding, as in <?xml version="1.0" encoding="windows-1252"?>',
        ) from None


def encode(text: str) -> bytes:
    """In the encoding that it declares, so that `decode` gives it back."""
    encoding = _declared(text[:_HEAD])
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        cause = f"{text[error.start]!r} cannot be written in {encoding}"
        raise Malformed(*_place(text[: error.start]), cause) from None


def parse(text: str) -> Tree:
    options: dict[str, Any] = {"resolve_entities": "internal", "attribute_defaults": True}
    parser = etree.XMLParser(encoding="utf-8", no_network=True, **options)
    parser.resolvers.add(_Nothing())
    try:
        return etree.fromstring(text.encode(errors="surrogatepass"), parser).getroottree()
    except etree.XMLSyntaxError as error:
        line, column = error.position  # type: ignore[attr-defined, unused-ignore]
        said = re.sub(r"\s*, line \d+, column \d+$", "", error.msg).strip()
        if _UNDEFINED.match(said):
            said += " (external DTDs, and external or parameter entities, are never read)"
        cause = next((cause for sign, cause in _CAUSES.items() if sign in said), said)
        raise Malformed(max(line, 1), max(column, 1), cause) from None


def spelled(node: Any) -> str:
    """An element, a comment or a processing instruction by itself."""
    return etree.tostring(node, encoding="unicode", with_tail=False)


def standalone(tree: Tree) -> str:
    """The document without its DTD, of which another parser then has nothing to read."""
    root = tree.getroot()
    nodes = [*reversed(list(root.itersiblings(preceding=True))), root, *root.itersiblings()]
    return "".join(map(spelled, nodes))


def _declared(head: str) -> str:
    found = _DECLARED.match(head)
    if found is None:
        return "utf-8"
    try:
        if codecs.lookup(found[1]).name not in _NOT_CHARSETS and "<".encode(found[1]):
            return found[1]
    except LookupError:
        pass
    raise Malformed(*_place(head[: found.start(1)]), f"the encoding {found[1]} is unknown")


def _place(before: str) -> tuple[int, int]:
    return before.count("\n") + 1, len(before) - before.rfind("\n")
