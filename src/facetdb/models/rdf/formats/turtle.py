"""Reading Turtle, TriG, N-Triples and N-Quads, which have the same tokens.

They are skimmed for two things. Nested triple terms would overflow the parser's stack, and it
forgets the case of language tags.
"""

import codecs
import re
from collections.abc import Iterator

import pyoxigraph as ox

from facetdb.models.rdf.formats import common
from facetdb.models.rdf.formats.common import MAX_TERM, TOO_LONG, Document, parse_pieces
from facetdb.models.rdf.terms import Quad

MAX_NESTING = 32

_STRING = rb"""
    | QQQ (?: [^Q\\]++ | \\. | Q(?!QQ) )*+ QQQ
    | (?!QQQ) Q (?: [^Q\\]++ | \\. )*+ Q (?=.)
"""
_SKIM = re.compile(
    rb"""(?: [^"'<\#\\@)]++ | <<(?=[^(]) | <(?!<) [^<>]*+ (?: > | (?=<) ) """
    + _STRING.replace(b"Q", b'"')
    + _STRING.replace(b"Q", b"'")
    + rb"""| \#[^\r\n]*+(?=.) | \\. | \)(?!>>)(?=..) )*+ ( @[A-Za-z0-9-]*+(?=.) | <<\( | \)>> )?""",
    re.VERBOSE | re.DOTALL,
)
"""Whole tokens, up to one that matters or that the end of the text may have cut."""


def read(document: Document, format: ox.RdfFormat) -> Iterator[Quad]:
    parsed = parse_pieces(_pieces(document), format, document.base)
    try:
        yield from document.quads(parsed, named=format.supports_datasets)
    except SyntaxError as error:
        raise document.fault(error.lineno or 1, error.offset or 1, error) from None


def _pieces(document: Document) -> Iterator[bytes]:
    """A piece ends where a language tag is first spelled in another way."""
    languages, depth, place = document.languages, 0, (1, 1)
    with document.open() as stream:
        text = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise document.fault(1, 1, "it is UTF-16, and this format is always UTF-8")
        while block := stream.read(common.BLOCK):
            text, sent, at = text + block, 0, 0
            while (found := _SKIM.match(text, at)) and (at := found.end()) and found[1]:
                if found[1].startswith(b"@"):
                    tag = found[1][1:].decode()
                    if tag != languages.get(lower := tag.lower(), lower):
                        yield text[sent : (sent := found.start(1))]
                        languages[lower] = tag
                elif (depth := depth + (1 if found[1] == b"<<(" else -1)) > MAX_NESTING:
                    said = f"triple terms are nested more than {MAX_NESTING} deep"
                    raise document.fault(*_after(place, text[: found.start(1)]), said)
            yield text[sent:at]
            place, text = _after(place, text[:at]), text[at:]
            if len(text) > MAX_TERM:
                yield text[: common.BLOCK]  # The parser may know better what is wrong with it.
                raise document.fault(*place, TOO_LONG)
        yield text


def _after(place: tuple[int, int], text: bytes) -> tuple[int, int]:
    _, newline, last = text.rpartition(b"\n")
    column = (1 if newline else place[1]) + len(last.decode(errors="replace"))
    return place[0] + text.count(b"\n"), column
