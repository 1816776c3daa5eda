"""The columns that a stored expression names: a CHECK, or what an index holds."""

from collections.abc import Iterator

from facetdb.core.columns import quote
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.lexer import Token


def names(text: str) -> list[str]:
    """Every name that could be a column, case-folded."""
    return list(dict.fromkeys(token.value.casefold() for token in _candidates(text)))


def renamed(text: str, old: str, new: str) -> str:
    found = (token for token in _candidates(text) if token.value.casefold() == old.casefold())
    return lexer.edited(text, [(token.start, token.end, spelled(new)) for token in found])


def spelled(name: str) -> str:
    """A name as people write it: in quotes only where it needs them."""
    from facetdb.models.tables.language.expressions import RESERVED

    plain = name.isascii() and name.isidentifier() and name == name.lower()
    return name if plain and name.upper() not in RESERVED else quote(name)


def _candidates(text: str) -> Iterator[Token]:
    found = lexer.tokens(text)
    for at, token in enumerate(found[:-1]):
        before, after = found[at - 1], found[at + 1]
        called = after.word == "(" or after.kind == lexer.STRING or before.word in ("::", "AS", ".")
        unit = before.word == "(" and found[at - 2].word == "EXTRACT"
        if token.kind in (lexer.WORD, lexer.NAME) and not (called or unit):
            yield token
