"""What a name stands for in one statement, and the query by which DuckDB reads that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from facetdb.columnar.arrow import is_spelled
from facetdb.columnar.shapes import Shape
from facetdb.core.columns import MAX_PRECISION, Column, literal, quote
from facetdb.core.records import Source
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.names import ROW_KEY
from facetdb.sql.reading.mirror import Image
from facetdb.sql.reading.parts import KEY, Part, stored_key


class Feed(NamedTuple):
    """A query that stands for a source which has no mirror."""

    select: str
    stream: Any = None
    """Of `streams`. Its name completes the query."""
    intact: Callable[[], bool] = lambda: True


class View(NamedTuple):
    """What a name stands for in one statement."""

    source: Source
    image: Image
    now: int
    keyed: bool = False
    """Whether each record's key is a first column, `ROW_KEY`."""
    wide: bool = False
    """Whether every DECIMAL has the greatest precision."""
    feed: Feed | None = None
    """If it has one, the image has only its shape."""

    def intact(self) -> bool:
        """False if a file has gone since it was planned."""
        return self.feed.intact() if self.feed else self.image.intact()

    @property
    def failure(self) -> BaseException | None:
        """What its stream has raised."""
        return self.feed.stream.failure if self.feed and self.feed.stream is not None else None


def merged(view: View, scans: Iterable[tuple[Shape, str]], table: str, superseded: bool) -> str:
    """The parts that `scans` read, less the changed keys, plus the fresh records in `table`.

    If any are `superseded`, the table of that name with "_keys" lists them.
    """
    source, image = view.source, view.image
    selects = []
    for shape, scan in scans:
        select = f"SELECT {_columns(shape, view)} FROM {scan} part"
        if superseded:
            select += f" ANTI JOIN {table}_keys USING ({KEY})"
        if image.changed.ranges:
            ranges = (_between(source, *span) for span in image.changed.ranges)
            select += f" WHERE NOT ({' OR '.join(ranges)})"
        selects.append(select)
    if len(image.fresh) or not selects:
        selects.append(f"SELECT {_columns(image.shape, view)} FROM {table}")
    union = " UNION ALL ".join(selects)
    if source.expiry is None:
        return union
    now = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=view.now)
    return f"FROM ({union}) WHERE coalesce({quote(source.expiry)} > TIMESTAMPTZ '{now}', true)"


def with_wide_decimals(select: str, widened: Sequence[Column]) -> str:
    if not widened:
        return select
    casts = (
        f"CAST({quote(c.name)} AS {duck_type(c.type.widened())}) AS {quote(c.name)}"
        for c in widened
    )
    return f"SELECT * REPLACE ({', '.join(casts)}) FROM ({select})"


def read_parquet(parts: Sequence[Part]) -> str:
    paths = ", ".join(literal(str(part.path)) for part in parts)
    return f"read_parquet([{paths}], hive_partitioning = false)"


def _columns(stored: Shape, view: View) -> str:
    """A select list that turns columns laid out as `stored` into those of the view."""
    places = {name: (at, part) for at, (name, part) in enumerate(stored.parts)}
    selected = [f"{KEY} AS {ROW_KEY}"] if view.keyed else []
    for name, part in view.image.shape.parts:
        at, had = places.get(name, (None, None))
        column = "NULL" if had is None or had.kind == "null" else f"c{at}"
        kind = part.type.widened() if view.wide else part.type
        if part.kind == "overflow":
            said = f"the values of {name} need more than {MAX_PRECISION} digits between them"
            column = f"error({literal(f'Out of range: {said}; give it a scale')})"
        if had != part or column == "NULL" or kind != part.type or is_spelled(part):
            column = f"CAST({column} AS {duck_type(kind)})"
        if part.kind == "null":  # Without a type, it may be used as any.
            column = "NULL"
        elif part.kind == "list" and part.parts[0][1].kind == "null":
            column = f"list_transform({column}, lambda _: NULL)"
        selected.append(f"{column} AS {quote(name)}")
    return ", ".join(selected)


def _between(source: Source, start: bytes, end: bytes) -> str:
    """A condition on the key column that holds for the stored keys of a range."""
    if source.integer_keys:
        return (
            f"({KEY} >= {_first_integer(source, start)} AND {KEY} < {_first_integer(source, end)})"
        )
    low, high = (f"from_hex('{bound[len(source.prefix) :].hex()}')" for bound in (start, end))
    return f"({KEY} >= {low} AND {KEY} < {high})"


def _first_integer(source: Source, bound: bytes) -> int:
    low, high = -(1 << 63), 1 << 63
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if stored_key(source, middle) < bound else (low, middle)
    return low
