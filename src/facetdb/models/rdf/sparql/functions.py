"""What the evaluator computes wrongly, as functions that a query calls. None is an error."""

from __future__ import annotations

import re

import pyoxigraph as ox

_GROUP = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|(\()(?!\?)", re.DOTALL)
_SPECIAL = re.compile(r"\\([\\$])|\$([0-9]{1,9})|[\\$]")


def replacement(*arguments: object) -> ox.Literal | None:
    """REPLACE's third argument in the evaluator's syntax, given its second, third and fourth.

    The evaluator would take $1_ for a group's name, and knows no backslashes.
    """
    texts = [each.value for each in arguments if isinstance(each, ox.Literal)]
    if len(texts) < len(arguments):
        return None
    pattern, text, flags = texts
    if "q" in flags:
        return ox.Literal(text.replace("$", "$$"))
    groups = _GROUP.findall(pattern).count("(")

    def respelled(found: re.Match[str]) -> str:
        if not (digits := found[2]):
            return found[1].replace("$", "$$")
        while int(digits) > max(groups, 9):
            digits = digits[:-1]
        return f"${{{int(digits)}}}{found[2][len(digits) :]}"

    if any(found.lastindex is None for found in _SPECIAL.finditer(text)):
        return None
    return ox.Literal(_SPECIAL.sub(respelled, text))
