"""The kinds of case that a row of docs/limits.md can have.

`sources` are the constants that the row's figures come from, in their order. Each is written
"core.catalog:MAX_NAME", or ":NAME" for another of the same module. An `attempt` is given a `User`
and a size.
"""

import inspect
import re
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import psycopg
import pymongo
import pytest

import facetdb
from tests.apis import Failed

KB, MB, GB = 1 << 10, 1 << 20, 1 << 30
_UNITS = {"KB": KB, "MB": MB, "GB": GB, "minutes": 60, "hours": 3600, "years": 365 * 86_400}


class Refused(Exception):
    """What a server answered on a bare socket."""


REFUSALS = facetdb.Error, psycopg.Error, pymongo.errors.PyMongoError, Failed, Refused


def figures(text):
    """The numbers in a text, in bytes or seconds where they have a unit."""
    found = re.findall(r"(?<![\w.])(\d+(?:,\d{3})*(?:\.\d+)?)(?: (\w+))?", text)
    return [float(number.replace(",", "")) * _UNITS.get(unit, 1) for number, unit in found]


def constants(sources):
    module = ""
    for source in sources.split():
        named, _, name = source.partition(":")
        yield (module := named or module), name


def value(module, name):
    """`open(timeout)` names a parameter's default. A number stands for a library's own limit."""
    if name.isdigit():
        return int(name)
    name, _, parameter = name.removesuffix(")").partition("(")
    found = resolve_name(f"facetdb.{module}:{name}")
    return inspect.signature(found).parameters[parameter].default if parameter else found


def lower(patch, module, name, low):
    """Also in the modules that have imported it."""
    usual = value(module, name)
    for called, each in list(sys.modules.items()):
        if called.startswith("facetdb.") and vars(each).get(name) is usual:
            patch.setattr(each, name, low)


class Exact(NamedTuple):
    """The first of the sources is accepted, and one more is refused."""

    sources: str
    attempt: Any
    low: float | None = None
    """What the limit is lowered to, where reaching it would take long."""
    said: str | None = None
    """What the message has in the place of the figure, where its words are another system's."""

    def sizes(self, limit):
        return limit, limit + 1

    def run(self, user):
        module, name = next(constants(self.sources))
        if self.low is not None:
            lower(user.patch, module, name, self.low)
        limit = value(module, name)
        within, past = self.sizes(limit)
        if within is not None:
            self.attempt(user, within)
        with pytest.raises(REFUSALS) as caught:
            self.attempt(user, past)
        told = str(caught.value)
        assert re.search(self.said, told) if self.said else limit in figures(told), told[:500]
        return caught.value


class Rough(Exact):
    """The limit counts overhead, or is estimated."""

    def sizes(self, limit):
        return limit // 2, limit * 2


class Past(Exact):
    """Only the refusal is cheap. For a time, the work has no end; for a frame, no body is sent."""

    def sizes(self, limit):
        return None, limit + 1


class Costly(Past):
    """The limit is a child process's, which cannot be lowered. It is tried only with --long."""

    def run(self, user):
        return super().run(user) if user.long else None


class Checked(NamedTuple):
    """What happens is no error, so `check` has assertions of its own."""

    sources: str
    check: Any

    def run(self, user):
        self.check(user)


class Shown(NamedTuple):
    """Another test shows it: the one whose name begins so."""

    sources: str
    test: str

    def run(self, user):
        file, name = self.test.split("::")
        assert f"def test_{name}" in (Path(__file__).parents[1] / file).read_text(encoding="utf-8")


def many(template, count, separator=", "):
    """With its number in the place of each #."""
    return separator.join(template.replace("#", str(n)) for n in range(count))


def nested(wrap, count, inner=1):
    for _ in range(count):
        inner = wrap.replace("#", str(inner)) if isinstance(wrap, str) else wrap(inner)
    return inner
