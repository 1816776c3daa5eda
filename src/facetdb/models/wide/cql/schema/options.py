"""Reading the options after WITH. As in Cassandra, '7' is as good as 7.

An option that does not exist, or a value of the wrong shape, is `BadSyntax`. A value that is out of
range is `BadConfiguration`, and so is a wrong key or value within a map.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping

from facetdb.models.wide.cql.errors import BadConfiguration, BadSyntax
from facetdb.models.wide.cql.syntax import tree

Written = str | dict[str, str]
Test = Callable[[str], object]
"""Whether a value within a map will do."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
MAX_INT = 2**31 - 1


def gather(options: tree.Options, known: Collection[str]) -> dict[str, Written]:
    found: dict[str, Written] = {}
    for name, value in options:
        if name not in known:
            raise BadSyntax(f"there is no option {name:.80}; choose from {', '.join(known)}")
        if name in found:
            raise BadSyntax(f"the option {name} is given twice")
        if isinstance(value, tree.Pairs):
            found[name] = _entries(name, value)
        else:
            found[name] = {} if isinstance(value, tree.Items) else _constant(name, value)
    return found


def text(name: str, value: Written) -> str:
    if not isinstance(value, str):
        raise BadSyntax(f"the option {name} takes a constant, not a map")
    return value


def mapping(name: str, value: Written) -> dict[str, str]:
    """A copy, which the caller may take apart."""
    if isinstance(value, str):
        raise BadSyntax(f"the option {name} takes a map, as in {{'key': 'value'}}")
    return dict(value)


def flag(name: str, value: Written) -> bool:
    return text(name, value).lower() in ("true", "yes", "1")


def integer(low: int, high: int = MAX_INT) -> Callable[[str, Written], int]:
    def read(name: str, value: Written) -> int:
        written = text(name, value)
        if not whole(-MAX_INT - 1)(written):
            raise BadSyntax(f"the option {name} takes a 32-bit integer, not {written!r:.80}")
        if not low <= int(written) <= high:
            raise BadConfiguration(f"{name} must be from {low} to {high}, not {written}")
        return int(written)

    return read


def chance(low: float) -> Callable[[str, Written], float]:
    def read(name: str, value: Written) -> float:
        written = text(name, value)
        if not _NUMBER.fullmatch(written):
            raise BadSyntax(f"the option {name} takes a number, not {written!r:.80}")
        if not low <= float(written) <= 1:
            raise BadConfiguration(f"{name} must be from {low} to 1, not {written:.80}")
        return float(written)

    return read


def whole(low: int, high: int = MAX_INT) -> Test:
    return lambda written: _INTEGER.fullmatch(written) and low <= int(written) <= high


def number(low: float, high: float = float("inf")) -> Test:
    return lambda written: _NUMBER.fullmatch(written) and low <= float(written) <= high


def like(pattern: str) -> Test:
    return lambda written: re.fullmatch(pattern, written)


BOOLEAN = like("(?i:true|false)")


def check_entries(name: str, entries: Mapping[str, str], tests: Mapping[str, Test]) -> None:
    for key, value in entries.items():
        if key not in tests:
            remedy = f"; choose from {', '.join(tests)}" if tests else ""
            raise BadConfiguration(f"{name} has no setting {key!r:.80}{remedy}")
        if not tests[key](value):
            raise BadConfiguration(f"the {key} of {name} cannot be {value!r:.80}")


def take_class(name: str, entries: dict[str, str], package: str, known: Collection[str]) -> str:
    """Remove 'class' from a map, and return it without its Java package."""
    written = entries.pop("class", None)
    chosen = (written or "").removeprefix(package)
    if chosen not in known:
        fault = "needs a 'class'" if written is None else f"has no class {written!r:.80}"
        raise BadConfiguration(f"{name} {fault}; choose from {', '.join(known)}")
    return chosen


def _entries(name: str, value: tree.Pairs) -> dict[str, str]:
    entries = {_constant(name, key): _constant(name, item) for key, item in value.pairs}
    if len(entries) < len(value.pairs):
        raise BadSyntax(f"the option {name} has a key twice")
    return entries


def _constant(name: str, value: tree.Expression) -> str:
    if not isinstance(value, tree.Constant):
        raise BadSyntax(f"the option {name} takes only constants; text goes in single quotes")
    return value.text
