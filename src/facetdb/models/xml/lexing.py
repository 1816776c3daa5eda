"""Telling the code of XQuery, XPath and XSLT's value templates from their comments and text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

Word = re.Match[str]
CODE, TEMPLATE = "code", "template"

_NAME = r"[^\W\d][\w.\-]*"
_WORD = re.compile(
    rf"""\s+|(?:"[^"]*")+|(?:'[^']*')+|\(\#.*?(?:\#\)|\Z)|\(:|``\[|Q\{{[^{{}}]*\}}(?:{_NAME})?"""
    rf"|<!--.*?(?:-->|\Z)|<\?{_NAME}.*?(?:\?>|\Z)|<<|[$@]?{_NAME}(?::{_NAME})?|.",
    re.DOTALL,
)
_OPENS_ELEMENT = re.compile(rf"<{_NAME}")
_OPENERS = {"{": CODE, "(:": "comment", "``[": "string"}
_SIGNS = {"<<", *"([{,;=<>|!+-/:"}
_KEYWORDS = {"return", "then", "else", "in", "satisfies", "where", "when", "by", "case", "and"}
_KEYWORDS |= {"or", "eq", "ne", "lt", "le", "gt", "ge", "is", "to", "div", "idiv", "mod", "union"}
_KEYWORDS |= {"intersect", "except", "*"}
"""Each is an operator after an operand, and otherwise a test for elements."""
_TEXT: dict[str, Mapping[str, str | None]] = {
    "comment": {"(:": "comment", ":)": ""},
    "tag": {'"': '"', "'": "'", "/>": "", ">": "=content"},
    '"': {"{{": None, "{": CODE, '"': ""},
    "'": {"{{": None, "{": CODE, "'": ""},
    "content": {
        "{{": None,
        "{": CODE,
        "</": "=>",
        "<!--": "-->",
        "<![CDATA[": "]]>",
        "<?": "?>",
        "<": "tag",
    },
    "string": {"`{": CODE, "]``": ""},
    TEMPLATE: {"{{": None, "{": CODE},
    **{end: {end: ""} for end in (">", "-->", "]]>", "?>")},
}
"""For each kind of text that is not code, what its marks do: nothing (None), end it (""), open
another kind within it, or ("=") turn it into another."""
_MARKS = {kind: re.compile("|".join(map(re.escape, marks))) for kind, marks in _TEXT.items()}


def words(text: str, kind: str) -> Iterator[Word]:
    """The tokens of the code in a text of some kind. Where an operand is due, `<` opens a tag."""
    kinds, at, last, due = [kind], 0, "", True
    while kinds and at < len(text):
        if kinds[-1] != CODE:
            if (mark := _MARKS[kinds[-1]].search(text, at)) is None:
                return
            at, effect = mark.end(), _TEXT[kinds[-1]][mark[0]]
            if kinds[-1] != "comment":
                last, due = "", effect == CODE
            if effect is not None:
                kinds[len(kinds) - (effect[:1] in "=") :] = filter(None, [effect.lstrip("=")])
            continue
        word = _WORD.match(text, at)
        assert word is not None
        at, token = word.end(), word[0]
        if due and _OPENS_ELEMENT.match(text, word.start()):
            kinds.append("tag")
        elif token in _OPENERS:
            kinds.append(_OPENERS[token])
        elif token == "}":
            kinds.pop()
        if not token.isspace() and token != "(:":
            yield word
            is_due = due and last not in ("*", "+")  # These also end a type: `item()* return`.
            last, due = token, token in _SIGNS or (token in _KEYWORDS and not is_due)
