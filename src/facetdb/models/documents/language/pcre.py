"""Rewriting a pattern from PCRE's syntax, which is MongoDB's, to that of the `regex` library.

The same pass bounds how far a search can backtrack. Only a pattern that Python's `re` reads in the
same way is given a bound.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from facetdb.models.documents.errors import unsupported

MAX_REPEAT = 65_535
MAX_SIZE = 100_000
"""Of a pattern with its repeats written out, which is how `regex` compiles it."""
MAX_NESTING = 250

_SPACES = r"\t \xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000"
_LINE_ENDS = r"\n-\r\x85\u2028\u2029"
_CLASSES = {"d": "0-9", "w": "0-9A-Z_a-z", "s": r"\t-\r ", "h": _SPACES, "v": _LINE_ENDS}
"""In PCRE these hold no other script's digits or letters."""
_POSIX = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": _CLASSES["s"],
    "upper": "A-Z",
    "word": _CLASSES["w"],
    "xdigit": "0-9A-Fa-f",
}
_CHARACTERS = {"a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_COMMON = {
    **{f"\\{letter}": f"(?a:\\{letter})" for letter in "dDsSwW"},
    **{f"\\{letter}": f"[{_CLASSES[letter]}]" for letter in "hv"},
    **{f"\\{letter.upper()}": f"[^{_CLASSES[letter]}]" for letter in "hv"},
    r"\N": r"[^\n]",
    ".": ".",
}
_ASSERTIONS = {
    **{anchor: anchor for anchor in ("^", "$", r"\A")},
    r"\b": r"(?a:\b)",
    r"\z": r"\Z",
    r"\Z": r"(?=\n?\Z)",
}
_RARE = {
    **{escape: escape for escape in (r"\G", r"\K", r"\X")},
    **{f"(*{verb})": f"(*{verb})" for verb in ("F", "FAIL", "PRUNE", "SKIP")},
    r"\B": r"(?a:\B)",
    r"\R": rf"(?>\r\n|[{_LINE_ENDS}])",
}
_LINE_START = r"^(?!(?<=\n)\Z)"
"""In PCRE no line begins after a final newline."""

_LONGEST_RUN, _ALWAYS = 32, r"(?<!\A)"
"""`regex` ignores its time limit while it looks for a run of plain characters, so those are cut
short by a test that always holds after one."""

_ESCAPE = r"\\(?:[xopP]\{[^{}]{0,64}\}|x[0-9A-Fa-f]{0,2}|[0-7]{1,3}|[cpP].|.)"
_QUOTE = r"\\Q.*?(?:\\E|\Z)|\\E"
_NAMED_SET = r"\[:\^?[a-z]+:\]"
_QUOTED = re.compile(rf"({_QUOTE})|\\.", re.DOTALL)
_MEMBER = re.compile(rf"({_ESCAPE}|{_NAMED_SET}|.)(?:-({_ESCAPE}|{_NAMED_SET}|.))?", re.DOTALL)
_TOKEN = re.compile(
    rf"""(?P<quote>{_QUOTE})
    |(?P<comment>\(\?\#[^)]*\)|\(\*(?:UTF8?|UCP)\))
    |(?P<reference>\\[1-9](?![0-7]{{2}})\d?|\\[gk](?:\{{-?\w+\}}|<\w+>|'\w+'|-?\d+))
    |(?P<call>\(\?(?:R|[+-]?\d+|(?:&|P[>=])\w+)\))
    |(?P<flags>\(\?[a-zA-Z]*(?:-[a-zA-Z]*)?[:)])
    |(?P<set>\[\^?+\]?+(?>{_QUOTE}|{_ESCAPE}|{_NAMED_SET}|[^\]])*+\])
    |(?P<repeat>(?:[*+?]|\{{\d{{1,9}}(?:,\d{{0,9}})?\}})[?+]?)
    |(?P<open>\((?!\*)(?:\?(?:<?[=!]|[>|]|P?<\w+>|'\w+'|\(\w+\)|(?=\(\?)))?)
    |(?P<single>\(\*\w+[):=]|{_ESCAPE}|.)""",
    re.DOTALL | re.VERBOSE | re.ASCII,
)
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class Rewritten(NamedTuple):
    text: str
    weight: int | None
    degree: int
    """Searching n characters takes at most `weight * (n + 1) ** degree` steps."""


def rewrite(pattern: str, flags: int) -> Rewritten:
    """The result needs the flags `re.I`, `re.M` and `re.S` only. May raise `re.error`."""
    return _Rewriter(pattern, flags).run()


@dataclass(slots=True)
class _Group:
    extended: bool
    looks_behind: bool = False
    size: int = 1
    branches: int = 1


class _Rewriter:
    def __init__(self, pattern: str, flags: int) -> None:
        self._pattern, self._at = pattern, 0
        self._multiline = bool(flags & re.MULTILINE)
        self._caseless = bool(flags & re.IGNORECASE)
        self._unicode = False
        """Whether classes hold the letters and digits of every script, as `regex` has them."""
        self._output: list[str] = []
        self._groups = [_Group(bool(flags & re.VERBOSE))]
        self._captures = 0
        self._run = 0
        """How many plain characters came last."""
        self._last_size = 0
        """Of what a repeat would apply to, or 0 if there is nothing to repeat."""
        self._ways, self._loops, self._bounded = 1, 0, True

    def run(self) -> Rewritten:
        while token := _TOKEN.match(self._pattern, self._at):
            self._at = token.end()
            getattr(self, f"_{token.lastgroup}")(token[0])
        whole = self._groups.pop()
        if self._groups:
            raise re.error("missing closing parenthesis")
        if whole.size > MAX_SIZE:
            raise re.error(f"it is too large: its repeats make over {MAX_SIZE:,} parts")
        is_anchored = whole.branches == 1 and self._output[:1] in (["^"], [r"\A"])
        weight = self._ways * whole.branches * whole.size if self._bounded else None
        return Rewritten("".join(self._output), weight, max(1, self._loops + (not is_anchored)))

    def _emit(self, text: str, size: int = 1, *, bounded: bool = True) -> None:
        self._output.append(text)
        self._groups[-1].size += size or 1
        self._last_size, self._run = size, 0
        self._bounded &= bounded

    def _literal(self, character: str) -> None:
        run = self._run
        if run == _LONGEST_RUN:
            self._output.append(_ALWAYS)
        self._emit(re.escape(character))
        self._run = run % _LONGEST_RUN + 1

    # One method for each kind of token.

    def _comment(self, text: str) -> None:
        if text == "(*UCP)":
            self._unicode, self._bounded = True, False

    def _quote(self, text: str) -> None:
        for character in text[2:].removesuffix(r"\E"):
            self._literal(character)

    def _reference(self, text: str) -> None:
        name = text[2 if text[1].isalpha() else 1 :].strip("{}<>'")
        if name.startswith("-") and name[1:].isdigit():
            name = str(self._captures + 1 + int(name))
        if text[1] == "g" and text[2] in "<'":
            self._call(f"(?{name})" if name.isdigit() else f"(?&{name})")
        else:
            self._call(f"(?P={name})")

    def _call(self, text: str) -> None:
        self._emit(text, bounded=False)

    def _flags(self, text: str) -> None:
        on, _, off = text[2:-1].partition("-")
        if lacking := set(on + off) & set("JUn"):
            raise unsupported(f"(?{min(lacking)}) in a regular expression")
        if set(on + off) - set("imsx"):
            raise re.error(f"unknown flag in {text}")
        extended = "x" not in off and ("x" in on or self._groups[-1].extended)
        self._multiline |= "m" in on
        self._caseless |= "i" in on
        kept = f"{on}-{off}".replace("x", "").removesuffix("-")
        if text.endswith(":"):
            self._open(f"(?{kept}:")
        elif kept:
            self._emit(f"(?{kept})", 0, bounded=not self._output and not off)
        self._groups[-1].extended = extended

    def _set(self, text: str) -> None:
        if re.fullmatch(_NAMED_SET, text):
            raise re.error(f"{text} belongs within another pair of brackets")
        start = 2 if text[1] == "^" else 1
        members = "".join(
            map(self._member, _MEMBER.finditer(_QUOTED.sub(_escaped, text[start:-1])))
        )
        is_common = r"\p" not in members.lower()
        self._emit(f"{text[:start]}{members}]", 1 + len(text) // 16, bounded=is_common)

    def _member(self, member: re.Match[str]) -> str:
        text, last = member.groups()
        if last is not None:
            return f"{re.escape(_character(text))}-{re.escape(_character(last))}"
        if text.startswith((r"\p", r"\P")):
            return text
        if text.startswith("[:"):
            members, is_negated = _POSIX.get(text.strip("[:^]")), "^" in text
            if members is None:
                raise re.error(f"there is no class {text}")
        elif members := _CLASSES.get(text[1:].lower()):
            is_negated = text.isupper()
        else:
            return re.escape(_character(text))
        if self._unicode and text[1] not in "hHvV":
            return text
        return _complement(members, self._caseless) if is_negated else members

    def _repeat(self, text: str) -> None:
        least, most = _REPEATS.get(text[0]) or _counts(text)
        if not self._last_size:
            raise re.error(f"there is nothing for {text} to repeat")
        if least != most and self._groups[-1].looks_behind:
            raise re.error("a lookbehind must have a fixed length")
        self._groups[-1].size += self._last_size * max(least - 1, 0)
        is_simple = (most == 1 or self._output[-1] != ")") and not text[1:].endswith("+")
        if most is not None:
            self._ways = min(self._ways * (most - least + 1), 1 << 32)
        elif self._at < len(self._pattern):  # A repeat that ends the pattern is never tried again.
            self._loops += 1
        self._emit(text, 0, bounded=is_simple)

    def _open(self, text: str) -> None:
        if len(self._groups) > MAX_NESTING:
            raise re.error(f"its parentheses are nested more than {MAX_NESTING} deep")
        if named := re.fullmatch(r"\(\?P?[<'](\w+)[>']", text):
            text = f"(?P<{named[1]}>"
            if text in self._output:
                raise re.error(f"two groups are named {named[1]}")
        self._captures += text == "(" or named is not None
        is_common = text in ("(", "(?=", "(?!") or text.endswith(":") or named is not None
        self._emit(text, 0, bounded=is_common)
        self._groups.append(_Group(self._groups[-1].extended, text in ("(?<=", "(?<!")))

    def _close(self) -> None:
        group = self._groups.pop()
        if not self._groups:
            raise re.error("unmatched closing parenthesis")
        self._ways = min(self._ways * group.branches, 1 << 32)
        self._emit(")", group.size)

    def _single(self, text: str) -> None:
        group = self._groups[-1]
        if group.extended and text in " \t\n\v\f\r#":
            if text == "#":
                self._at = self._pattern.find("\n", self._at) + 1 or len(self._pattern)
        elif text == ")":
            self._close()
        elif text == "|":
            group.branches += 1
            self._emit(text, 0)
        elif self._unicode and text[1:].lower() in ("b", "d", "s", "w"):
            self._emit(text)
        elif text in _ASSERTIONS:
            self._emit(_LINE_START if text == "^" and self._multiline else _ASSERTIONS[text], 0)
        elif text in _COMMON:
            self._emit(_COMMON[text])
        elif text in _RARE or text.startswith((r"\p", r"\P")):
            self._emit(_RARE.get(text, f"(?-i:{text})"), bounded=False)
        elif text.startswith("(*") or text == r"\C":
            raise unsupported(f"{text} in a regular expression")
        elif text in "[\\":
            raise re.error("missing closing bracket" if text == "[" else "it ends with a backslash")
        else:
            self._literal(_character(text))


def _counts(repeat: str) -> tuple[int, int | None]:
    least, comma, most = repeat.strip("{}?+").partition(",")
    if max(int(least), int(most or 0)) > MAX_REPEAT:
        raise re.error(f"a repeat may count to {MAX_REPEAT:,}")
    if most and int(most) < int(least):
        raise re.error(f"the numbers of {repeat} are out of order")
    return int(least), int(most) if most else None if comma else int(least)


def _escaped(quote: re.Match[str]) -> str:
    return quote[0] if quote[1] is None else re.escape(quote[1][2:].removesuffix(r"\E"))


@cache
def _complement(members: str, caseless: bool) -> str:
    """The ranges outside a class, none of whose members is past U+3000."""
    if caseless and re.match(f"[{members}]", "k", re.IGNORECASE):
        members += r"\u0130\u0131\u017f\u212a"  # These would let i, s and k in as their other case.
    runs = re.finditer(f"[^{members}]+", "".join(map(chr, range(0x3002))))
    ranges = "".join(rf"\u{run.start():04x}-\u{run.end() - 1:04x}" for run in runs)
    return rf"{ranges}\u3002-\U0010ffff"


def _character(text: str) -> str:
    """The character that itself or an escape stands for."""
    if text.startswith("[:"):
        raise re.error(f"{text} cannot be an end of a range")
    if len(text) == 1 or not (text[1].isascii() and text[1].isalnum()) or text[1] in "89":
        return text[-1]
    letter, rest = text[1], text[2:].strip("{}")
    try:
        if letter in "xo":
            return chr(int(rest or "0", 16 if letter == "x" else 8))
        if letter == "c":
            return chr(ord(text[2:].upper()) ^ 64)
        return _CHARACTERS.get(letter) or chr(int(text[1:], 8))
    except (ValueError, OverflowError, TypeError):
        raise re.error(f"{text} is not a valid escape") from None
