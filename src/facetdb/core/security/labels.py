"""Label expressions, as in Apache Accumulo.

    label      = nothing | expression
    expression = term | term "&" term ... | term "|" term ...
    term       = token | '"' any text, with \\" and \\\\ '"' | "(" expression ")"

There is no precedence, no negation and no white space. Everyone satisfies the empty label.
"""

import re
import unicodedata
from collections.abc import Container

from facetdb.errors import InvalidArgument

MAX_LENGTH = 10_000

_TERM = re.compile(r'([A-Za-z0-9_.:/-]+)|"((?:[^"\\]|\\["\\])++)"')
_ESCAPE = re.compile(r"\\(.)")


def satisfied(label: str, tokens: Container[str]) -> bool:
    """Whether someone who holds these tokens may see what has this label. A bad one raises."""
    if len(label) > MAX_LENGTH:
        raise InvalidArgument(f"a label may have {MAX_LENGTH:,} characters at most")
    if not label:
        return True
    enclosing: list[tuple[str, bool]] = []
    operator, so_far, at = "", True, 0
    while True:
        while label.startswith("(", at):
            enclosing.append((operator, so_far))
            operator, so_far, at = "", True, at + 1
        term = _TERM.match(label, at)
        if term is None:
            raise _malformed(label, at, "a token or (")
        token = term[1] or _ESCAPE.sub(r"\1", term[2])
        if not term[1]:
            check_token(token)
        so_far, at = _joined(so_far, operator, token in tokens), term.end()
        while enclosing and label.startswith(")", at):
            operator, before = enclosing.pop()
            so_far, at = _joined(before, operator, so_far), at + 1
        if at == len(label) and not enclosing:
            return so_far
        following = label[at : at + 1]
        if following not in ("&", "|"):
            raise _malformed(label, at, "&, | or )" if enclosing else "& or |")
        if operator not in ("", following):
            raise _malformed(label, at, "brackets, since & and | have no precedence,")
        operator, at = following, at + 1


def check(label: str) -> None:
    satisfied(label, ())


def both(inherited: str | None, given: str | None) -> str | None:
    """What only those satisfy who satisfy each. Repeating `given` does not make it longer."""
    if not (inherited and given) or inherited == given or inherited.endswith(f"&({given})"):
        return inherited or given
    check(joined := f"({inherited})&({given})")
    return joined


def check_token(token: str) -> None:
    odd = (c == "\ufffd" or unicodedata.category(c) in ("Cc", "Cn", "Cs") for c in token)
    if not 0 < len(token) <= MAX_LENGTH or any(odd):
        raise InvalidArgument(f"a label's token is printable text, not {token!r:.80}")


def _joined(left: bool, operator: str, right: bool) -> bool:
    return left or right if operator == "|" else left and right


def _malformed(label: str, at: int, wanted: str) -> InvalidArgument:
    return InvalidArgument(f"the label {label!r:.80} needs {wanted} at character {at + 1}")
