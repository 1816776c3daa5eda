"""XQuery 3.1 and XSLT 3.0 on Saxon. This runs in a sealed process, since it cannot be interrupted.

A value passes in either direction as its kind and its content: the name of an XML Schema type with
its text, or "sequence", "array" or "map" with more such values.
"""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import unquote

import saxonche

from facetdb.errors import QueryError
from facetdb.models.xml.rewriting import ITSELF, OURS, PARAMETER, START

_FEATURES = {"allowedProtocols": "data", "allow-external-functions": "false"}
"""No URI that leads anywhere is followed, and no environment variable or property is read."""
_FEATURES["parserProperty?uri=http://javax.xml.XMLConstants/property/accessExternalDTD"] = ""
_PARSER_LIMITS = ["maxElementDepth", "elementAttributeLimit", "maxXMLNameLimit"]
_PARSER_LIMITS += ["maxGeneralEntitySizeLimit", "totalEntitySizeLimit"]
"""Java's own would refuse documents that are stored. Its limit on expansions stays."""
_FEATURES |= {f"parserProperty?uri=jdk.xml.{name}": str(2**31 - 1) for name in _PARSER_LIMITS}
_PARAMETER, _START = f"{{{OURS}}}{PARAMETER}", f"{{{OURS}}}{START}"
_STORED = """
    declare variable $base external; declare variable $documents external;
    declare variable $loaded external; declare variable $absent external;
    map {
        'base': $base, 'loaded': $loaded, 'absent': $absent,
        'documents': map:merge($documents ! map:entry(string(base-uri()), .)),
        'collections': map:merge(
            for $uri in $loaded return map:entry($uri, $documents[starts-with(base-uri(), $uri)])
        )
    }"""
_READ = """
    declare variable $given external;
    declare function local:read($pair) {
        switch ($pair?1)
        case 'sequence' return $pair?2?* ! local:read(.)
        case 'map' return map:merge($pair?2?* ! map:entry(local:read(?1), local:read(?2)))
        default return function-lookup(xs:QName('xs:' || $pair?1), 1)($pair?2)
    };
    local:read(parse-json($given))"""
_WRITE = """
    declare variable $given external;
    declare function local:write($value) {
        typeswitch ($value)
        case xs:boolean return ['boolean', string($value)]
        case xs:integer return ['integer', string($value)]
        case xs:decimal return ['decimal', string($value)]
        case xs:double | xs:float return ['double', string($value)]
        case xs:anyAtomicType | text() | attribute() | namespace-node()
            return ['string', string($value)]
        case node() return ['string', serialize($value, map {'omit-xml-declaration': true()})]
        case map(*) return ['map', array {
            map:for-each($value, function($k, $v) { [local:write($k), local:write($v)] })
        }]
        case array(*) return ['array', array:for-each($value, local:write#1)]
        case function(*) return error((), 'a function cannot be part of a result')
        default return ['sequence', array { $value ! local:write(.) }]
    };
    serialize(array { $given ! local:write(.) }, map {'method': 'json'})"""

_EMBEDDED = re.compile(
    r"(?:data:text/)?plain;name=([^;]*);(?:base64,[\w+/=]*|charset=utf-8,[\w%.~-]*)"
)
_NOISE = re.compile(
    rf"Q\{{{OURS}\}}| (?:During lazy evaluation|invoked by) .*|(?: column| at char) \d+"
    r"| (?:of|in) (?:file:///|facetdb:/[^/ ]*/)(?=[: ]|$)"
    r"|Error on line 1(?: column \d+)? of FacetDB: "
    r"""|(?<=near \{\.\.\.)\S*?(?:facetdb\}|%[0-9A-F]{2}[\w.~-]*["'];?)"""
)
"""What comes of rewriting, which keeps lines but not columns."""

_LOADED = saxonche.PySaxonProcessor(license=False)
"""Saxon starts while files can be opened, and lasts as long as one processor does."""


def answer(
    language: str,
    text: str,
    variables: dict[str, Any],
    context: tuple[str, str] | None,
    base: str,
    collections: dict[str, list[tuple[str, str]]],
    absent: list[str],
    strips: bool,
) -> str:
    """A query's items as JSON, or a stylesheet's output. A document is its URI and its text."""
    try:
        run = _Run()
        pairs = dict(each for documents in collections.values() for each in documents)
        nodes = {uri: run.document(uri, xml) for uri, xml in pairs.items()}
        values = {name: run.value(value) for name, value in variables.items()}
        sheet = run.stylesheet(text, values) if language == "XSLT" else None
        item = context and (nodes[context[0]] if context[0] in nodes else run.document(*context))
        if strips:
            nodes = run.stripped(sheet, nodes)
        stored = run.query(
            _STORED,
            base=run.value(["string", base]),
            documents=run.sequence(nodes.values()),
            loaded=run.value(["sequence", [["string", uri] for uri in collections]]),
            absent=run.value(["sequence", [["string", uri] for uri in absent]]),
        )
        if sheet is None:
            return run.xquery(text, base, item, values | {_PARAMETER: stored})
        return _transformed(sheet, item, stored, strips)
    except saxonche.PySaxonApiError as error:
        raise QueryError(f"{language}: {_said(error):.2000}") from None


def _transformed(sheet: Any, item: Any, stored: Any, strips: bool) -> str:
    sheet.set_parameter(_PARAMETER, stored)
    sheet.set_property("!encoding", "UTF-8")
    sheet.set_save_xsl_message(True)
    try:
        if item is None:
            return sheet.call_template_returning_string(None, encoding="UTF-8") or ""
        sheet.set_global_context_item(xdm_item=item)
        if strips:
            return sheet.call_template_returning_string(_START, encoding="UTF-8") or ""
        return sheet.apply_templates_returning_string(xdm_value=item, encoding="UTF-8") or ""
    except saxonche.PySaxonApiError as error:
        said = _said(error)
        if "terminated by xsl:message" in said and (messages := sheet.get_xsl_messages()):
            said += f": {messages.item_at(messages.size - 1).get_string_value(encoding='UTF-8')}"
        elif "xsl:initial-template does not exist" in said:
            said = "name a document to transform, since there is no xsl:initial-template"
        raise QueryError(f"XSLT: {said:.2000}") from None


def _said(error: Exception) -> str:
    named = _EMBEDDED.sub(lambda found: unquote(found[1]), " ".join(str(error).split()))
    return _NOISE.sub("", named)


class _Run:
    """Each has a processor of its own, so nothing is left of one user's query for the next."""

    def __init__(self) -> None:
        self._saxon = saxonche.PySaxonProcessor(license=False)
        for name, value in _FEATURES.items():
            self._saxon.set_configuration_property(f"http://saxon.sf.net/feature/{name}", value)
        self._builder = self._saxon.new_document_builder()

    def document(self, uri: str, text: str) -> Any:
        self._builder.set_base_uri(uri)
        try:
            return self._builder.parse_xml(xml_text=text, encoding="UTF-8")
        except saxonche.PySaxonApiError as error:  # Java allows fewer characters in names.
            raise QueryError(f"Saxon cannot read {uri}: {_said(error)}") from None

    def sequence(self, items: Any) -> Any:
        made = saxonche.PyXdmValue(self._saxon)
        for item in items:
            made.add_xdm_item(item)
        return made

    def value(self, pair: Any) -> Any:
        return self.query(_READ, given=self._saxon.make_string_value(json.dumps(pair)))

    def query(self, text: str, **values: Any) -> Any:
        return self._evaluate(self._saxon.new_xquery_processor(), text, values)

    def xquery(self, text: str, base: str, item: Any, values: dict[str, Any]) -> str:
        processor = self._saxon.new_xquery_processor()
        processor.set_query_base_uri(base)
        if item is not None:
            processor.set_context(xdm_item=item)
        found = self.query(_WRITE, given=self._evaluate(processor, text, values))
        return str(found.head.get_string_value(encoding="UTF-8"))

    def stylesheet(self, text: str, values: dict[str, Any]) -> Any:
        compiler = self._saxon.new_xslt30_processor()
        for name, value in values.items():
            compiler.set_parameter(name, value)
        return compiler.compile_stylesheet(stylesheet_text=text, encoding="UTF-8")

    def stripped(self, sheet: Any, nodes: dict[str, Any]) -> dict[str, Any]:
        """Saxon strips only the document that it transforms, so each is transformed to itself."""
        copy = sheet.clone()
        copy.set_initial_mode(f"{{{OURS}}}{ITSELF}")
        copy.set_result_as_raw_value(True)
        return {
            uri: copy.apply_templates_returning_value(xdm_value=node).head
            for uri, node in nodes.items()
        }

    def _evaluate(self, processor: Any, text: str, values: dict[str, Any]) -> Any:
        for name, value in values.items():
            processor.set_parameter(name, value)
        found = processor.run_query_to_value(query_text=text, encoding="UTF-8")
        return self._saxon.empty_sequence() if found is None else found
