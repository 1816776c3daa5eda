"""Reading RDF/XML. expat reads the XML, and pyoxigraph is given it again, plain, a tag at a time.

By itself pyoxigraph expands entities without bound, takes a truncated file for a whole one, knows
neither CDATA nor encodings, and cannot say where an error is.
"""

from collections.abc import Iterator
from typing import Any, NoReturn
from xml.parsers import expat

import pyoxigraph as ox
from lxml import etree

from facetdb.models.rdf.formats.common import MAX_TERM, TOO_LONG, Document, parse_pieces
from facetdb.models.rdf.formats.writing import RDF, xml_attribute, xml_text
from facetdb.models.rdf.terms import Quad

MAX_DEPTH = MAX_ENTITIES = 1000

_BLOCK = 1 << 16
_NO_LANGUAGE = "x-facetdb-none"
"""Stands for xml:lang="", which pyoxigraph refuses."""


def read(document: Document, format: ox.RdfFormat) -> Iterator[Quad]:
    plain = _Plain(document)
    try:
        yield from document.quads(parse_pieces(plain.pieces(), format, document.base), named=False)
    except SyntaxError as error:
        raise document.fault(plain.line, plain.column + 1, error) from None


class _Plain:
    def __init__(self, document: Document) -> None:
        self.line, self.column = 1, 0
        """Of the tag that was last handed over."""
        self._document = document
        self._ready: list[tuple[str, int, int, str | None]] = []
        self._text: list[str] = []
        self._size = self._entities = 0
        """The characters that wait in those two lists, and the entities declared."""
        self._open: list[tuple[dict[str, str], str | None]] = [({}, None)]
        """The attributes and the language of each open element."""
        self._literal = 0
        """Within an XML literal, how many were open where it began."""
        self._parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = lambda text: self._keep(xml_text(text))
        parser.CommentHandler = lambda text: self._keep(f"<!--{text}-->" if self._literal else "")
        parser.EntityDeclHandler = self._entity
        parser.NotStandaloneHandler = lambda: self._refuse("an external DTD is never read")

    def pieces(self) -> Iterator[bytes]:
        with self._document.open() as stream:
            more = True
            while more:
                more = bool(block := stream.read(_BLOCK))
                self._parse(block)
                for piece, self.line, self.column, language in self._ready:  # noqa: B020
                    if language is not None:
                        self._document.languages[language.lower() or _NO_LANGUAGE] = language
                    yield piece.encode()
                self._ready.clear()
                self._size = sum(map(len, self._text))

    def _parse(self, block: bytes) -> None:
        try:
            self._parser.Parse(block, not block)
        except expat.ExpatError as error:
            said = f"it cannot be read as XML: {expat.ErrorString(error.code)}"
            if len(self._open) == 1 and error.offset == 0 and block:
                said += "; if it is in another format, such as Turtle, pass --format"
            raise self._document.fault(error.lineno, error.offset + 1, said) from None
        except (LookupError, ValueError) as error:
            if type(error) not in (LookupError, ValueError):
                raise
            self._refuse(f"its encoding cannot be read ({error}); save it as UTF-8")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if len(self._open) == 1 and "ontologyIRI" in attributes:
            self._refuse("it is OWL/XML, which is not RDF; save the ontology as RDF/XML or Turtle")
        language = attributes.get("xml:lang", self._open[-1][1])
        self._open.append((attributes, language))
        if len(self._open) > MAX_DEPTH + 1:
            self._refuse(f"elements are nested more than {MAX_DEPTH:,} deep")
        tag, is_within = name, self._literal
        for key, value in attributes.items():
            if not is_within and key == "xml:lang":
                value = value or _NO_LANGUAGE
            elif not is_within and value == "Literal" and key.endswith(":parseType"):
                key, value = key.replace(":parseType", ":datatype"), f"{RDF}XMLLiteral"
                self._literal = len(self._open)
            tag += f' {key}="{xml_attribute(value)}"'
        self._keep(f"<{tag}>")
        if not is_within:
            self._send(language)

    def _end(self, name: str) -> None:
        if self._literal == len(self._open):
            self._text, self._literal = [xml_text(self._canonical("".join(self._text)))], 0
        self._text.append(f"</{name}>")
        _, language = self._open.pop()
        if not self._literal:
            self._send(language)

    def _canonical(self, content: str) -> str:
        """RDF/XML defines an XML literal's text as its exclusive canonical form."""
        names = {k: v for each, _ in self._open for k, v in each.items() if k.startswith("xmlns")}
        declared = "".join(f' {key}="{xml_attribute(value)}"' for key, value in names.items())
        wrapped = f'<facetdb:w xmlns:facetdb="urn:facetdb"{declared}>{content}</facetdb:w>'
        try:
            root = etree.fromstring(wrapped, etree.XMLParser(huge_tree=True))
            text = etree.tostring(root, method="c14n", exclusive=True).decode()
        except etree.LxmlError as error:
            self._refuse(f"the XML literal that ends here is malformed: {error}")
        return text[text.index(">") + 1 : text.rindex("<")]

    def _keep(self, text: str) -> None:
        self._text.append(text)
        self._size += len(text)
        if self._size > MAX_TERM:
            self._refuse(TOO_LONG + " once its entities are expanded" * bool(self._entities))

    def _send(self, language: str | None) -> None:
        line, column = self._parser.CurrentLineNumber, self._parser.CurrentColumnNumber
        self._ready.append(("".join(self._text), line, column, language))
        self._text.clear()

    def _entity(self, name: str, is_parameter: bool, value: str | None, *_: Any) -> None:
        """expat bounds how much they expand, and their number bounds its recursion."""
        self._entities += 1
        if value is None:
            self._refuse(f"the entity {name} is external, and is never read")
        if self._entities > MAX_ENTITIES:
            self._refuse(f"it declares more than {MAX_ENTITIES:,} entities")

    def _refuse(self, why: str) -> NoReturn:
        parser = self._parser
        raise self._document.fault(parser.CurrentLineNumber, parser.CurrentColumnNumber + 1, why)
