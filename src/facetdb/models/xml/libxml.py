"""XPath 1.0 on lxml. This runs in a sealed process, since it cannot be interrupted."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from lxml import etree

from facetdb.errors import QueryError
from facetdb.models.xml import parsing, paths

FILTER, VALUES, TEXTS = "filter", "values", "texts"
"""What is wanted of each document: a bool, a list of values, or those as XPath spells them."""

_STRING = etree.XPath("string($value)", smart_strings=False)


def answer(questions: list[Any]) -> list[Any]:
    return [_answer(*each) for each in questions]


def _answer(
    expression: str, namespaces: dict[str, str], variables: dict[str, Any], wanted: str, text: str
) -> Any:
    try:
        evaluate = _compiled(expression, tuple(namespaces.items()), tuple(variables), wanted)
        return evaluate(parsing.parse(text), variables)
    except parsing.Malformed as error:
        raise QueryError(f"the XML is malformed at {error}").coded(error.sqlstate) from None
    except Exception as error:  # EXSLT's functions are Python's, and raise whatever it does.
        said = f"cannot evaluate the XPath {expression!r:.200}: {error}"
        later = " (this is XPath 1.0; xquery has the functions of 3.1)"
        raise QueryError(said + later * ("Unregistered function" in said)) from None


@lru_cache(maxsize=64)
def _compiled(
    expression: str,
    namespaces: tuple[tuple[str, str], ...],
    variables: tuple[str, ...],
    wanted: str,
) -> Callable[[parsing.Tree, dict[str, Any]], Any]:
    def compiled(text: str) -> Any:
        return etree.XPath(text, namespaces=dict(namespaces), smart_strings=False)

    whole, words = compiled(expression), paths.tokens(expression)
    if missing := paths.unbound(words, dict(namespaces), variables):
        raise ValueError(f"{missing} is not given")
    if wanted == FILTER:
        truth = compiled(f"boolean({expression})")
        return lambda tree, values: truth(tree, **values)
    # lxml leaves the document itself out of the nodes that it returns.
    has_document = compiled(f"boolean(({expression})[not(..)])") if _may_climb(words) else None

    def evaluate(tree: parsing.Tree, values: dict[str, Any]) -> list[Any]:
        found = whole(tree, **values)
        if not isinstance(found, list):
            return [_STRING(tree, value=found) if wanted == TEXTS else found]
        first = [parsing.standalone(tree)] if has_document and has_document(tree, **values) else []
        return first + list(map(_text, found))

    return evaluate


def _may_climb(words: list[str]) -> bool:
    following = [*words[1:], ")"]
    is_alone = (a == "/" and b in (")", "|") for a, b in zip(words, following, strict=True))
    return any(is_alone) or not {"..", ".", "node"}.isdisjoint(words)


def _text(node: Any) -> str:
    """A namespace node comes as its prefix and its URI."""
    if isinstance(node, str | tuple):
        return node if isinstance(node, str) else str(node[1])
    return parsing.spelled(node)
