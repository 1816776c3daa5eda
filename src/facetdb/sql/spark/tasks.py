"""What runs in an executor's Python. It and what it imports need only the standard library."""

from __future__ import annotations

import io
import json
import pickle
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from tempfile import TemporaryDirectory
from typing import Any

from facetdb.core.columns import INTEGER_BITS, ColumnType
from facetdb.errors import Error, FunctionFailed, QueryError
from facetdb.models.tables import casts

FAILURE_MARK = "facetdb failure"
"""Spark keeps only the text of an error. After this come its class and its arguments, as JSON."""
ZERO_DIVISOR = "division by zero"
PLACES = 20

_EXACT = Context(prec=200, rounding=ROUND_DOWN)


def mapped(job: Any, files: bytes, rows: Iterable[Sequence[bytes]]) -> Iterator[Any]:
    """Each row holds a piece of the input. `files` is a tar of a streaming job's, or empty."""
    with _running(job, files) as ready:
        yield from ready.mapped(pickle.loads(row[0]) for row in rows)


def reduced(job: Any, files: bytes, entries: Iterable[Any]) -> Iterator[Any]:
    with _running(job, files) as ready:
        yield from ready.reduced(entries)


def unpack(files: bytes, folder: str) -> None:
    with tarfile.open(fileobj=io.BytesIO(files)) as archive:
        archive.extractall(folder, filter="data")


@contextmanager
def _running(job: Any, files: bytes) -> Iterator[Any]:
    try:
        if not files:
            yield job
            return
        with TemporaryDirectory() as folder:
            unpack(files, folder)
            yield replace(job, folder=folder)
    except Error as error:
        raise _marked(error) from None


def quotient(one: Decimal | int | None, other: Decimal | int | None) -> str | None:
    """With the digits of `dialect.quotients`.

    It is text, and its cast is what fails: Spark calls this even for a branch that is not taken.
    """
    if one is None or other is None:
        return None
    if not other:
        return ZERO_DIVISOR
    one, other = Decimal(one), Decimal(other)
    (weight, lead), (other_weight, other_lead) = _leading_group(one), _leading_group(other)
    groups = weight - other_weight - (lead <= other_lead)
    least = max(-int(each.as_tuple().exponent) for each in (one, other))
    unit = Decimal(1).scaleb(-min(max(16 - 4 * groups, least, 0), PLACES))
    return format(_EXACT.divide(one, other).quantize(unit, ROUND_HALF_UP, _EXACT), "f")


class Call:
    """A user's function, given and giving values as it does locally."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[ColumnType],
        returns: ColumnType,
        takes_nulls: bool,
    ) -> None:
        self._name, self._function, self._takes_nulls = name, function, takes_nulls
        self._parameters, self._returns = parameters, returns

    def __call__(self, *given: Any) -> Any:
        if not self._takes_nulls and None in given:
            return None
        try:
            return self._result(list(map(self._argument, given, self._parameters)))
        except Error as error:
            raise _marked(error) from None

    def _argument(self, value: Any, kind: ColumnType) -> Any:
        if value is None or kind.name not in INTEGER_BITS:
            return _converted(value, kind, UTC)
        if isinstance(value, float | Decimal) and not str(value).lstrip("-").isdecimal():
            raise QueryError(f"{self._name} takes an integer, and was given a fraction; CAST it")
        return casts.explicit(kind)(value, UTC)

    def _result(self, arguments: Sequence[Any]) -> Any:
        def spelled() -> str:
            return f"{self._name}({', '.join(f'{each!r:.80}' for each in arguments)})"

        try:
            result = self._function(*arguments)
        except (Exception, SystemExit) as error:
            raise FunctionFailed(f"{spelled()} raised {error!r:.400}") from None
        try:  # Spark would make NULL of what does not fit.
            fitted = None if result is None else casts.assigner(self._returns)(result, UTC)
        except Error as error:
            said = f"{spelled()} returned {result!r:.80}, which is no {self._returns}: {error}"
            raise FunctionFailed(said) from None
        return _converted(fitted, self._returns, None)


def _converted(value: Any, kind: ColumnType, zone: Any) -> Any:
    """Timestamps pass to and from Spark without a zone, or it would apply the executor's own."""
    members = [member for _, member in kind.members]
    if value is None:
        return None
    if kind.name == "LIST":
        return [_converted(each, members[0], zone) for each in value]
    if kind.name == "MAP":
        key, of = members
        return {_converted(k, key, zone): _converted(v, of, zone) for k, v in value.items()}
    if kind.name == "STRUCT":
        return {name: _converted(value[name], each, zone) for name, each in kind.members}
    if kind.name == "TIMESTAMPTZ":
        return value.replace(tzinfo=zone)
    return bytes(value) if kind.name == "BLOB" else value


def _leading_group(number: Decimal) -> tuple[int, int]:
    weight = number.adjusted() // 4 if number else 0
    return weight, int(_EXACT.scaleb(number.copy_abs(), -4 * weight))


def _marked(error: Error) -> RuntimeError:
    told = json.dumps([type(error).__name__, error.sqlstate, error.args], default=str)
    return RuntimeError(f"{FAILURE_MARK} {told}")
