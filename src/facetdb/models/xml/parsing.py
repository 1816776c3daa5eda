"""From a document's bytes to its text, and from that to a tree. Nothing else parses XML.

The parser opens nothing. An external DTD counts as empty, but for the named characters of standard
ones, and an external entity in the content is an error.
libxml2 bounds the depth, the length of a text node, and how far entities may expand a document.
"""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from html.entities import html5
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
_ALIASES = {"windows-31j": "cp932", "windows-874": "cp874", "windows-949": "cp949"}
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape"}
_CAUSES = {
    "Excessive depth": "elements may be nested 256 deep at most",
    "amplification": "its entities expand it too far",
    "entity nesting": "its entities are nested too deep",
    "XML_PARSE_HUGE": "a text or an attribute's value may have 10,000,000 bytes at most",
}
_UNDEFINED = re.compile(r"Entity '.*' not defined")
_REMEDY = "expand the document first, as xmllint --noent --loaddtd does"
_EXTERNAL = "external"
_STANDARD_DTDS = "-//W3C//", "-//OASIS//", "-//NLM//"
"""XHTML, MathML, DocBook and JATS, whose named characters are those of HTML."""
_REFERENCE = re.compile(r"&(\w+;)")
_PREDEFINED = {"amp;", "apos;", "gt;", "lt;", "quot;"}
_ID_DECLARED = re.compile(
    r"""<!ATTLIST ([\w:.-]+ [\w:.-]+ ID(?:REFS?)?) |<!--.*?-->|<\?.*?\?>|"[^"]*"|'[^']*'""", re.S
)
"""As libxml2 writes it. The other choices pass over what may only look like a declaration."""
_HARMLESS = "DTD_", "WAR_NS_URI"
"""How the errors begin that libxml2 finds in well-formed documents, such as an ID used twice."""
_LOGGED = 100
"""After so many errors libxml2 tells of no more."""


class Malformed(InvalidArgument):
    """A document is not well-formed XML, or passes a limit."""

    sqlstate = "2200M"

    def __init__(self, line: int, column: int, cause: str) -> None:
        super().__init__(line, column, cause)

    def __str__(self) -> str:
        return "line {}, column {}: {}".format(*self.args)


class _Outside(etree.Resolver):
    """Stands for all that is external. It gives declarations, which only a DTD can hold."""

    def __init__(self, text: str) -> None:
        self._text, self.last = text, ""

    def resolve(self, url: Any, public_id: Any, context: Any) -> Any:  # type: ignore[override]
        self.last, declared = url or "", '<!ENTITY amp "&#38;#38;">'
        if (public_id or "").startswith(_STANDARD_DTDS):
            text, self._text = self._text, ""  # Once is enough, however often it is asked.
            for name in (html5.keys() & _REFERENCE.findall(text)) - _PREDEFINED:
                characters = "".join(f"&#38;#{ord(each)};" for each in html5[name])
                declared += f'<!ENTITY {name[:-1]} "{characters}">'
        return self.resolve_string(declared, context, base_url=_EXTERNAL)  # type: ignore[call-arg, unused-ignore]


def decode(data: bytes) -> str:
    """The text, by the byte order mark or else the declaration. It has no such mark."""
    encoding = next((name for sign, name in _SIGNS.items() if data.startswith(sign)), "")
    head = data[:_HEAD].decode("cp037" if data.startswith(_EBCDIC) else "latin-1")
    if not encoding and (encoding := _declared(head)).lower().startswith(("utf-16", "utf-32")):
        raise Malformed(1, 1, f"it declares {encoding}, but is not; declare the encoding it has")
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
    tree = _parse(text)
    declared = tree.docinfo.internalDTD if "<!ENTITY" in text else None
    if declared and any("<" in (each.content or "") for each in declared.iterentities()):
        return _parse(etree.tostring(tree, encoding="unicode"))  # Their elements had no namespace.
    return tree


def _parse(text: str, *, lenient: bool = False) -> Tree:
    options: dict[str, Any] = {"resolve_entities": True, "attribute_defaults": True}
    parser = etree.XMLParser(encoding="utf-8", no_network=True, recover=lenient, **options)
    parser.resolvers.add(outside := _Outside(text))
    root = None
    with suppress(etree.XMLSyntaxError):  # lxml misses an error that a warning follows.
        root = etree.fromstring(text.encode(errors="surrogatepass"), parser)
    logged = [each for each in parser.error_log if each.level >= etree.ErrorLevels.ERROR]
    harmless = _HARMLESS if len(logged) < _LOGGED else ()
    faults = [each for each in logged if not each.type_name.startswith(harmless)]
    if not faults:
        if root is not None:
            return root.getroottree()
        if lenient or not logged:
            raise Malformed(1, 1, "it has no root element")
        return _parse(text, lenient=True)
    line, column, said = faults[0].line, faults[0].column, faults[0].message.strip()
    if faults[0].filename == _EXTERNAL:
        line, column = _place(text[: max(text.find(outside.last), 0)])
        said = f"the external entity {outside.last} is never read; {_REMEDY}"
    elif _UNDEFINED.match(said):
        said += f" (external DTDs are never read); declare it in the DOCTYPE, or {_REMEDY}"
    cause = next((cause for sign, cause in _CAUSES.items() if sign in said), said)
    raise Malformed(max(line, 1), max(column, 1), cause)


def spelled(node: Any) -> str:
    """An element, a comment or a processing instruction by itself."""
    return etree.tostring(node, encoding="unicode", with_tail=False)


def standalone(tree: Tree) -> str:
    """The document, with nothing for another parser to read. Of its DTD, only the ids are left."""
    root = tree.getroot()
    nodes = [*reversed(list(root.itersiblings(preceding=True))), root, *root.itersiblings()]
    found = _ID_DECLARED.findall(_prologue(tree)) if tree.docinfo.doctype else ()
    ids = "".join(f"<!ATTLIST {each} #IMPLIED>" for each in found if each)
    return f"<!DOCTYPE document [{ids}]>" * bool(ids) + "".join(map(spelled, nodes))


def _prologue(tree: Tree) -> str:
    whole = etree.tostring(tree, encoding="unicode")
    return whole[: whole.rfind("\n]>\n") + 1]


def _declared(head: str) -> str:
    found = _DECLARED.match(head)
    if found is None:
        return "utf-8"
    name = _ALIASES.get(found[1].lower(), found[1])
    try:
        if codecs.lookup(name).name not in _NOT_CHARSETS and "<".encode(name):
            return name
    except LookupError:
        pass
    raise Malformed(*_place(head[: found.start(1)]), f"the encoding {found[1]} is unknown")


def _place(before: str) -> tuple[int, int]:
    return before.count("\n") + 1, len(before) - before.rfind("\n")
