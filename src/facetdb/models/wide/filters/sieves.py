"""What a compiled filter is, and the operators AND, OR, SKIP and WHILE.

A filter is a sieve: it takes the cells of one row, and gives those that pass, in the same order.
Under AND each operand sieves what the one before it let through. Under OR each sees the same cells.

A filter also says which rows, families and qualifiers need be read. Invariant: leaving out any of
the other cells changes neither what it passes nor when it ends a scan.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import takewhile
from operator import itemgetter
from typing import Any

from facetdb.core.keyset import Range, merge
from facetdb.models.wide import spans
from facetdb.models.wide.cells import EVERY
from facetdb.models.wide.walks import Cell

_column, _identity = itemgetter(1, 2), itemgetter(1, 2, 3)


@dataclass(slots=True)
class Run:
    """How far one scan, or one read of a row, has come. Filters keep no state of their own."""

    row: bytes = b""
    whole: Sequence[Cell] = ()
    """The row before any sieve, if the filter has probes."""
    rows_returned: int = 0
    ended: set[object] = field(default_factory=set)
    """The WHILEs that have met a cell that fails."""


Sieve = Callable[[Run, Iterable[Cell]], Iterable[Cell]]
Test = Callable[[Cell], bool]


@dataclass(frozen=True)
class Filter:
    sieve: Sieve
    """To change the value that a cell shows, it appends one. Other filters see the stored value."""
    test: Test | None = None
    """The same for one cell, if the filter does no more than test each by itself."""
    is_spent: Callable[[Run], bool] = lambda run: False
    """Whether it can pass nothing in any later row."""
    rows: Sequence[Range] = (EVERY,)
    qualifiers: Sequence[Range] = (EVERY,)
    admits_family: Callable[[bytes], bool] = lambda family: True
    probes: frozenset[tuple[bytes, bytes]] = frozenset()
    """The families and qualifiers that it looks up in `Run.whole`."""
    sees_history: bool = False
    """Whether it may tell a column's versions apart, and so must be given them all."""
    is_contextual: bool = False
    """Whether its verdict on a cell depends on which others of the row it is given."""
    is_by_row: bool = False
    """Whether it looks only at the row key."""
    remembers: bool = False
    """Whether a row that it is given can change its verdict on later rows."""

    def apply(self, run: Run, row: bytes, cells: Iterable[Cell], reverse: bool) -> Iterable[Cell]:
        """Sieve a row. Columns are always counted from the first, also if they come in reverse."""
        run.row = row
        if self.probes:
            cells = run.whole = list(cells)
        if reverse and self.is_contextual:
            return sorted(self.sieve(run, sorted(cells, key=_column)), key=_column, reverse=True)
        return self.sieve(run, cells)

    def qualifiers_needed(self, family: bytes) -> list[Range]:
        probed = spans.exactly(*(qualifier for name, qualifier in self.probes if name == family))
        return merge([*probed, *(self.qualifiers if self.admits_family(family) else ())])


def testing(test: Test, **traits: Any) -> Filter:
    return Filter(lambda run, cells: filter(test, cells), test, **traits)


def all_of(operands: Sequence[Filter]) -> Filter:
    """As in HBase, row keys are judged first, wherever their filters are written."""
    parts = sorted(operands, key=lambda part: not part.is_by_row)

    def sieve(run: Run, cells: Iterable[Cell]) -> Iterable[Cell]:
        for part in parts:
            cells = part.sieve(run, cells)
        return cells

    # An operand must not narrow the read to less than one before it takes into account.
    for_rows = _through_first(parts, lambda part: part.remembers)
    for_columns = _through_first(parts, lambda part: part.is_contextual)
    return replace(
        _joined(parts, sieve, all),
        is_spent=lambda run: any(part.is_spent(run) for part in parts),
        rows=reduce(spans.common, (part.rows for part in for_rows)),
        qualifiers=reduce(spans.common, (part.qualifiers for part in for_columns)),
        admits_family=lambda family: all(part.admits_family(family) for part in for_columns),
    )


def any_of(parts: Sequence[Filter]) -> Filter:
    def union(run: Run, cells: Iterable[Cell]) -> Iterable[Cell]:
        given = list(cells)
        passed = [cell for part in parts for cell in part.sieve(run, given)]
        # Where one operand changes the value shown and another does not, the change stands.
        found = {_identity(cell): cell for cell in sorted(passed, key=len)}
        return [found[key] for key in map(_identity, given) if key in found]

    joined = _joined(parts, union, any)
    return replace(
        joined,
        sieve=union if joined.test is None else testing(joined.test).sieve,
        is_spent=lambda run: all(part.is_spent(run) for part in parts),
        rows=merge(span for part in parts for span in part.rows),
        qualifiers=merge(span for part in parts for span in part.qualifiers),
        admits_family=lambda family: any(part.admits_family(family) for part in parts),
    )


def skip(inner: Filter) -> Filter:
    """Passes a row only if all of it passes."""

    def sieve(run: Run, cells: Iterable[Cell]) -> Iterable[Cell]:
        given = list(cells)
        passed = list(inner.sieve(run, given))
        return passed if len(passed) == len(given) else ()

    return _watching(inner, sieve)


def until_failure(inner: Filter) -> Filter:
    """WHILE: passes cells until one fails, and then never again."""

    def sieve(run: Run, cells: Iterable[Cell]) -> Iterable[Cell]:
        given = [] if sieve in run.ended else list(cells)
        passed = list(inner.sieve(run, given))
        if len(passed) < len(given):
            run.ended.add(sieve)
        pairs = zip(passed, given, strict=False)
        return [cell for cell, _ in takewhile(lambda pair: pair[0][:4] == pair[1][:4], pairs)]

    return replace(
        _watching(inner, sieve),
        is_spent=lambda run: sieve in run.ended or inner.is_spent(run),
        rows=(EVERY,),
        remembers=True,
    )


def _watching(inner: Filter, sieve: Sieve) -> Filter:
    """A filter that acts on the cells that `inner` fails, which must therefore be read."""
    return replace(
        inner,
        sieve=sieve,
        test=None,
        qualifiers=(EVERY,),
        admits_family=lambda family: True,
        sees_history=inner.sees_history or inner.is_contextual,
        is_contextual=True,
    )


def _joined(
    parts: Sequence[Filter], sieve: Sieve, enough: Callable[[Iterable[bool]], bool]
) -> Filter:
    tests = [part.test for part in parts if part.test is not None]
    return Filter(
        sieve,
        (lambda cell: enough(test(cell) for test in tests)) if len(tests) == len(parts) else None,
        probes=frozenset().union(*(part.probes for part in parts)),
        sees_history=any(part.sees_history for part in parts),
        is_contextual=any(part.is_contextual for part in parts),
        is_by_row=all(part.is_by_row for part in parts),
        remembers=any(part.remembers for part in parts),
    )


def _through_first(parts: Sequence[Filter], stops: Callable[[Filter], bool]) -> Sequence[Filter]:
    return parts[: next((at + 1 for at, part in enumerate(parts) if stops(part)), None)]
