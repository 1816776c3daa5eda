"""Grouped reads that the mirror answers for a model, which knows no SQL.

    [orders] = tallies.mirrored(txn, source)     # None: read the records instead
    status = orders.field("status")              # None: no column has exactly these values
    rows = orders.tally(Tally(keys=[status], totals=[Total("count")]))      # None again

Columns are a projection of records. A `Field` says what its values were before that, so that each
language can judge by its own rules whether the answer would be that of its plain path.

Invariant: whether the mirror is used changes no answer. It may depend on earlier requests and on
hidden writes, so nothing that is said to a veiled reader may tell of it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from facetdb.core.changelog import Position
from facetdb.core.records import Source
from facetdb.core.store import Store
from facetdb.core.transaction import UNBOUNDED, Transaction

SMALL = 10_000
"""Up to this many records, reading them is about as quick, and DuckDB is not even imported."""
BUILD_COST = 3
"""Building a mirror takes about as long as this many plain reads. So it is built by the request
that would make them as many, and a source that is read once, or rewritten often, loses little."""
AMPLE_SECONDS = 20
"""With less time than this, a request builds no more than it could read."""
SPEED_UP = 100
"""The mirror groups about this many records in the time that it takes to fetch one."""

EACH = None
"""The step of a path that leads to the elements of a list."""
SCALARS = frozenset(
    {"boolean", "integer", "float", "decimal", "text", "objectid", "timestamp", "date", "null"}
)

_RECOUNT_EVERY, _PENALTY, _MAX_REMEMBERED = 8, 10, 1000
_FETCH_COST = 4
"""To fetch one record in this many counts as much as to read them all."""

Path = tuple[str | None, ...]


class Field(NamedTuple):
    """What may be true of the values at a path. It can include what no longer is."""

    table: Table
    path: Path
    kind: str
    """That of its column, in which a missing value is null. Only `SCALARS` can be keys, or be
    compared or totalled; any field can be counted, or tested for null.

    Integers among floats come as equal floats, and among decimals as decimals. An objectid comes as
    its hexadecimal text. A field that has no value anywhere is of the kind "null".
    """
    facts: frozenset[str]
    """The kinds of its values (see `columnar.kinds`; "null" is not for missing ones), and these:

    beyond decimal    a NaN or an infinity
    negative zero     a float or a decimal that is one
    whole float       a float without a fraction
    plain integer     one whose type is `int` itself
    subclass          a text, or an integer of 32 bits, whose type is a subclass
    ragged            decimals that do not all have `scale` places
    """
    bound: int = 1 << 63
    """No finite number is further from zero."""
    scale: int = 0
    """The places of a decimal column."""


class Calculation(NamedTuple):
    """Null if an operand is. Its maker sees to it that nothing overflows 18 digits."""

    operator: Literal["+", "-", "*"]
    left: Operand
    right: Operand
    kind: str
    facts: frozenset[str]
    bound: int
    scale: int
    """These four are as for a `Field`."""


Operand = Field | Calculation | Any
"""The last is a constant: an int, a float or a Decimal."""


class Test(NamedTuple):
    """A null fails all but "null". Numbers compare exactly, text by code points, and NaN as the
    greatest number. A constant is of the field's kind, or any finite number for a numeric one."""

    field: Field
    relation: Literal["=", "<>", "<", "<=", ">", ">=", "in", "null"]
    constant: Any = None
    """For "in", a sequence of them."""


class Logic(NamedTuple):
    """Never unknown: "none" holds when each of its parts fails."""

    operator: Literal["all", "any", "none"]
    parts: Sequence[Test | Logic]


class Total(NamedTuple):
    """Each passes over nulls. A count of nothing is 0, and any other total of nothing is None.

    "distinct" counts different values, and "values" lists all in the order of their records.
    A "sum" is exact, however large. That of floats, which must be finite, is a `NearSum`.
    """

    function: Literal["count", "distinct", "sum", "min", "max", "values"]
    of: Field | Calculation | None = None
    """None counts rows."""


class NearSum(NamedTuple):
    """The sum of the floats, as real numbers, is within `doubt` of `high + low`."""

    high: float
    low: float
    doubt: float
    terms: int
    largest: float
    """The greatest magnitude among them."""


class Order(NamedTuple):
    column: int
    """Its place among the keys and then the totals."""
    descending: bool = False
    nulls_first: bool = False


class Tally(NamedTuple):
    """A row for each group: its keys, then its totals. Without keys there is always one row.

    All NaNs are one key, and so are the two zeros.
    """

    keys: Sequence[Field] = ()
    totals: Sequence[Total] = ()
    where: Sequence[Test | Logic] = ()
    unnest: Sequence[Field] = ()
    """Up to two lists, the outer first. Each element gives a row, and is at a path with `EACH`."""
    joins: Sequence[tuple[Field, Field]] = ()
    """Inner joins, each on a field of an earlier table being equal to one of a further table."""
    order: Sequence[Order] = ()
    as_met: bool = False
    """Whether groups that `order` leaves tied come in the order of their first records."""
    places: Sequence[Field] = ()
    """If there are any, rows are met in the order of these, and not in that of the records."""
    limit: int | None = None
    most: int = 1_000_000
    """With more rows than this, there is no answer."""


class Table(Protocol):
    """A source as one transaction saw it when it was `mirrored`, which counted as reading it."""

    size: int
    """About how many records it has."""

    def field(self, *path: str | None) -> Field | None:
        """By exact names. None if it has no column, or a step meets values of another kind."""

    def tally(self, tally: Tally) -> list[tuple[Any, ...]] | None:
        """None if it cannot be had exactly, or within its limits of memory and time."""


class Port(Protocol):
    """`sql.reading.tallying` is the one."""

    def tables(
        self, txn: Transaction, sources: Sequence[Source], share: float, seconds: float | None
    ) -> Sequence[Table] | None:
        """None if more than this share of a source's mirror would have to be written first.

        Writing gets half of the `seconds`, which leaves the plain path time to answer instead.
        """


class Reach:
    """How many records a plain read would meet through an index, counted only as far as asked."""

    def __init__(self, counts: Iterable[int]) -> None:
        self._counts, self._found = iter(counts), 0

    def up_to(self, most: int) -> int:
        while self._found < most and (count := next(self._counts, None)) is not None:
            self._found += count
        return min(self._found, most)

    def exceeds(self, most: int) -> bool:
        return self.up_to(most + 1) > most

    @property
    def is_wide(self) -> bool:
        """If not, the plain path is the one to take, and nothing else need be asked."""
        return self.exceeds(SMALL)


class _Demand:
    """What this process has learned of one sight of one source."""

    counted = 0
    """Its records, as far as it takes to tell that it is large."""
    counted_at: Position | None = None
    recount_in = 0
    """While it is small: after how many requests it is counted again."""
    size = 0
    """All of its records, if they have been counted since its mirror served."""
    spent = 0.0
    """The effort of the requests that have found its mirror too far behind since it served."""


def mirrored(
    txn: Transaction,
    *sources: Source,
    seconds: float | None = None,
    effort: float = 1,
    reach: Reach | None = None,
    asking: bool = False,
) -> Sequence[Table] | None:
    """A table for each source, if the first is large and their mirrors are worth their cost.

    When `seconds` have passed, every answer is None, and the plain path has the last word. `effort`
    is what that path costs, where 1 is to decode and group every record of the first source. If it
    reads only some, `reach` counts those, and is wide. A request that is only `asking` brings no
    build nearer.
    """
    source = sources[0]
    if not is_large(txn, source):
        return None
    txn.spend(UNBOUNDED)
    demand = _demand(txn, source)
    hurried = seconds is not None and seconds < AMPLE_SECONDS
    share = ((0 if hurried else demand.spent) + (0 if reach else effort)) / BUILD_COST
    if share >= 1 or _may_have_mirror(txn.store, source):
        if tables := txn.store.tallies().tables(txn, sources, share, seconds):
            demand.spent = demand.size = 0
            return None if reach and not reach.exceeds(tables[0].size // SPEED_UP) else tables
        if share >= 1:  # It took too long, or cannot be written.
            demand.spent = -_PENALTY * BUILD_COST
            return None
    if asking:
        return None
    if reach is None:
        demand.spent += effort
    elif not hurried:  # Only then is there time to count.
        demand.size = demand.size or txn.on_snapshot(source.count)
        as_all = demand.size // _FETCH_COST + 1
        demand.spent += effort * reach.up_to(as_all) / as_all
    return None


def is_large(txn: Transaction, source: Source) -> bool:
    """By what is shown of it. One that has grown may seem small for a few more requests."""

    def count(bare: Transaction) -> int:
        return Reach(len(keys) for keys, _ in source.scan(bare, *source.span)).up_to(SMALL + 1)

    demand = _demand(txn, source)
    if demand.counted <= SMALL:
        demand.recount_in -= 1
        if demand.recount_in <= 0 and (here := txn.position()) != demand.counted_at:
            demand.counted, demand.counted_at = txn.on_snapshot(count), here
            demand.recount_in = _RECOUNT_EVERY
    return demand.counted > SMALL


def _demand(txn: Transaction, source: Source) -> _Demand:
    demands, veil = txn.store.local(_demands), source.container.veil
    if len(demands) > _MAX_REMEMBERED:
        demands.clear()
    return demands.setdefault((source.prefix, source.name, veil and veil.sight.stamp), _Demand())


def _demands(store: Store) -> dict[object, _Demand]:
    return {}


def _may_have_mirror(store: Store, source: Source) -> bool:
    return store.key is not None or store.cache_of(source.container.id).exists()
