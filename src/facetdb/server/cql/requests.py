"""The bodies of the requests that carry statements."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from facetdb.models.wide.cql.errors import BadRequest, Invalid
from facetdb.models.wide.cql.run import UNSET, Heading, Options
from facetdb.models.wide.cql.syntax.tree import BatchKind
from facetdb.server.cql.framing import Body
from facetdb.server.cql.replies import MAX_RESULT_BYTES

STARTUP, OPTIONS, QUERY, PREPARE, EXECUTE, REGISTER, BATCH = 1, 5, 7, 9, 10, 11, 13
AUTH_RESPONSE = 15
STATEMENTS = QUERY, PREPARE, EXECUTE, BATCH
OPCODES = STARTUP, OPTIONS, AUTH_RESPONSE, REGISTER, *STATEMENTS

_VALUES, _SKIP_METADATA, _PAGE_SIZE, _STATE, _SERIAL, _TIMESTAMP, _NAMES = (
    1 << n for n in range(7)
)
_LAST_CONSISTENCY = 10
_BATCH_KINDS: tuple[BatchKind, ...] = ("LOGGED", "UNLOGGED", "COUNTER")

Address = tuple[str, int]


class Call(NamedTuple):
    """One statement, and its values as they were sent."""

    statement: str | bytes
    """Its text, or the id that PREPARE gave."""
    values: list[Any]
    names: list[str] | None = None

    def bind(self, variables: Sequence[Heading]) -> list[Any]:
        values = self.values
        if self.names is not None:
            named = dict(zip(self.names, values, strict=True))
            values = [named[each.name] for each in variables if each.name in named]
        if len(values) != len(variables):
            raise Invalid(f"the statement has {len(variables)} markers, and {len(values)} values")
        bound = []
        for variable, raw in zip(variables, values, strict=True):
            try:
                bound.append(raw if raw is None or raw is UNSET else variable.type.decode(raw))
            except Invalid as error:
                raise Invalid(f"invalid value for {variable.name}: {error}") from None
        return bound


def single(body: Body, prepared: bool, address: Address) -> tuple[Call, Options]:
    """QUERY or EXECUTE."""
    statement = body.take(body.short()) if prepared else body.text()
    _consistency(body)
    flags, values, names = body.byte(), [], None
    if flags & _VALUES and flags & _NAMES:
        pairs = [(body.string(), body.value()) for _ in range(body.short())]
        names, values = [name for name, _ in pairs], [value for _, value in pairs]
    elif flags & _VALUES:
        values = [body.value() for _ in range(body.short())]
    return Call(statement, values, names), _options(body, flags, address)


def batch(body: Body, address: Address) -> tuple[BatchKind, list[Call], Options]:
    kind, calls = body.byte(), []
    if kind >= len(_BATCH_KINDS):
        raise BadRequest("this batch is of no known kind")
    for _ in range(body.short()):
        if (prepared := body.byte()) > 1:
            raise BadRequest("a statement in this batch is of no known kind")
        statement = body.take(body.short()) if prepared else body.text()
        calls.append(Call(statement, [body.value() for _ in range(body.short())]))
    _consistency(body)
    flags = body.byte()
    if flags & ~(_SERIAL | _TIMESTAMP):
        raise BadRequest("a batch takes only a serial consistency and a timestamp")
    return _BATCH_KINDS[kind], calls, _options(body, flags, address)


def _options(body: Body, flags: int, address: Address) -> Options:
    """Results always carry their metadata, even if it could be skipped: the client's may be old."""
    size = body.integer() if flags & _PAGE_SIZE else 0
    state = body.value() if flags & _STATE else None
    if flags & _SERIAL:
        _consistency(body)
    timestamp = body.long() if flags & _TIMESTAMP else None
    if timestamp == -(1 << 63) or state is UNSET:
        raise BadRequest("the timestamp or the paging state of this request is out of range")
    return Options(timestamp, size if size > 0 else None, state, address, MAX_RESULT_BYTES)


def _consistency(body: Body) -> None:
    """Every level is met, as every read is current and every write durable."""
    if (level := body.short()) > _LAST_CONSISTENCY:
        raise BadRequest(f"there is no consistency level {level}")
