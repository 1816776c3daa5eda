"""What a job's `source` means, and the records of a container or a query as pieces."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from facetdb.core import catalog, records
from facetdb.core.access import OWNER, SELECT
from facetdb.core.batches import batched
from facetdb.core.catalog import Container
from facetdb.core.columns import quote
from facetdb.core.runners import Within
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, NotFound, QueryError
from facetdb.sql import evaluation
from facetdb.sql.context import Context
from facetdb.sql.lowering import lowered
from facetdb.sql.mapreduce import files
from facetdb.sql.mapreduce.pieces import Piece, Records, ramped
from facetdb.sql.mapreduce.progress import Meter
from facetdb.sql.mapreduce.work import dumps
from facetdb.sql.mapreduce.worker import MAP
from facetdb.sql.syntax import parse
from facetdb.sql.syntax.common import SQL
from facetdb.sql.syntax.selects import Select

Path = str | os.PathLike[str]
Input = Path | Sequence[Path]

CONTAINER, QUERY, FILES = "a container", "a query", "files"

_QUERY = re.compile(
    r"\s*(\(|--|/\*\s|(select|with|from|values|table|(un)?pivot|insert|update|delete)[\s(*])",
    re.IGNORECASE,
)
_PIECE_BYTES = 1 << 20
_APPLIES_TO = {"params": QUERY, "dialect": QUERY}
_APPLIES_TO |= dict.fromkeys(("format", "encoding", "delimiter"), FILES)


@dataclass(frozen=True)
class Reading:
    """A source, with the options that say how to read it. None is an option's default."""

    source: Input
    params: Sequence[Any] | Mapping[str, Any] | None = None
    dialect: str | None = None
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    as_lines: bool = False
    """Whether files of any kind of text give their lines."""
    counters: dict[str, int] = field(default_factory=dict)
    """Of what was amiss in the last reading."""

    def pieces(self, context: Context, meter: Meter) -> Generator[Piece, None, None]:
        kind = self._kind(context.txn)
        for option, needed in _APPLIES_TO.items():
            if getattr(self, option) is not None and kind != needed:
                raise InvalidArgument(f"{option} applies to {needed}, and the source is {kind}")
        self.counters.clear()
        if kind == FILES:
            options = files.Options(self.format, self.encoding, self.delimiter, self.as_lines)
            yield from files.pieces(context, self._paths(), options, meter, self.counters)
        elif kind == QUERY:
            text = self._query(context)
            yield from _metered(_queried(context, text), False, meter)
        else:
            yield from _metered(*_named(context, str(self.source)), meter)
        self.counters.update(context.counters())

    def may_read(self, txn: Transaction, into: str) -> bool:
        """Whether the records may depend on a container's."""
        if (kind := self._kind(txn)) != CONTAINER:
            return kind == QUERY
        source = records.find_source(txn, *records.place_of(txn, str(self.source)))
        if source is None:  # A view.
            return True
        own = source.container.namespace, source.name
        return list(map(str.casefold, own)) == list(map(str.casefold, records.place_of(txn, into)))

    def _kind(self, txn: Transaction) -> str:
        """Text that names a container means it. Otherwise its spelling decides, not the disk."""
        source = self.source
        if not isinstance(source, str):
            return FILES
        is_query, is_path = _QUERY.match(source), files.looks_like_path(source)
        if not (is_query or is_path) or _entry(txn, source) is not None:
            return CONTAINER
        return QUERY if is_query else FILES

    def _paths(self) -> list[str]:
        given: Any = self.source if isinstance(self.source, list | tuple) else [self.source]
        if not given or not all(isinstance(each, str | os.PathLike) for each in given):
            said = "a source is a container's name, a query, a path or a list of paths"
            raise InvalidArgument(f"{said}, not {self.source!r:.80}")
        return list(map(os.fspath, given))

    def _query(self, context: Context) -> str:
        statements, constants = parse(str(self.source), dialect=self.dialect or SQL)
        match statements:
            case [Select(writes=False) as query]:
                if constants is not None and self.params:
                    raise InvalidArgument("params were given, and the query has no parameters")
                context.params = query.check(self.params) if constants is None else constants
                return lowered(context, query.text, query.dialect)
        raise QueryError("a job's source is one query, which cannot write")


def _entry(txn: Transaction, name: str) -> Container | None:
    """It refuses nothing, and finds only what the principal may know of."""
    if len(name) > 2 * catalog.MAX_NAME or "\0" in name:
        return None
    place = records.place_of(txn, name)
    return catalog.entry(txn, *place) if all(place) and gate.knows(txn, *place) else None


def _named(context: Context, name: str) -> tuple[Iterable[list[Any]], bool]:
    """The batches of its records, and whether it is schemaless."""
    txn = context.txn
    place = records.place_of(txn, name)
    if (source := records.find_source(txn, *place)) is not None:
        if not source.outside:
            return source.live(txn), source.schemaless
    elif (found := _entry(txn, name)) is None:
        error = records.missing_source(txn, catalog.MAIN, name)
        if txn.principal.user == OWNER.user and os.path.exists(name):
            raise NotFound(f"{error}. To read the files of that name, write ./{name}")
        raise error
    elif found.model == "documents":
        from facetdb.models.documents.client.collection import Collection

        gate.require(txn, SELECT, *place)
        viewed = Collection(Within(txn), found.namespace, found.name).find()
        return batched(viewed, 1000), True
    return _queried(context, f"SELECT * FROM {'.'.join(map(quote, place))}"), False


def _queried(context: Context, text: str) -> Iterator[list[Any]]:
    with closing(evaluation.answers(context, text)) as parts:
        for part in parts:
            names = part.names()
            for name in (name for at, name in enumerate(names) if name in names[:at]):
                raise QueryError(f"two columns of the query are named {name}; rename one with AS")
            yield [dict(zip(names, row, strict=True)) for row in part.rows()]


def _metered(batches: Iterable[list[Any]], schemaless: bool, meter: Meter) -> Iterator[Piece]:
    done = 0
    for batch in chain([[]], batches):
        most = _PIECE_BYTES // len(dumps(batch[-1:]))
        yield from (Records(some, schemaless) for some in ramped(batch, done, most))
        meter.report(MAP, done := done + len(batch), None, "records")
