"""Calling scripts. Those of one command share their global variables, and no others see them.

    request = [global variables or null, way, source, [arguments...]]
    reply   = [0, value] or [error code, message]

A way is an entry of `WAYS` in `prelude.js`. Values are written as in `wire`.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from facetdb.core.children.pool import Pool
from facetdb.core.deadlines import Deadline, Overdue
from facetdb.core.transaction import UNBOUNDED
from facetdb.errors import QueryError
from facetdb.models.documents.errors import OperationFailure, Reason, bad_value, show
from facetdb.models.documents.javascript import wire
from facetdb.models.documents.language.scope import Run
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import type_name

MAX_SECONDS = 30.0
"""For one call, also when the command has no maxTimeMS."""
POOL = Pool(f"{__package__}.worker", "JavaScript", most=8)

_CODES = {
    code: code
    for code in (
        Reason.BadValue,
        Reason.JSInterpreterFailure,
        Reason.BSONObjectTooLarge,
        8,
        17279,
        31220,
    )
}
"""Those that `worker.py` and `prelude.js` give."""
_parse = json.JSONDecoder(parse_int=float).decode
_ENGINES: WeakValueDictionary[int, Engine] = WeakValueDictionary()
"""By the `id` of their run, which they keep alive."""


class Engine:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.variables: Document = {}
        """The global variables that a context begins with."""

    @staticmethod
    def of(run: Run) -> Engine:
        return _ENGINES.setdefault(id(run), Engine(run))

    def script(self, source: str, way: str = "call") -> Callable[..., Any]:
        """A function of arguments that `wire.write` wrote. The source is parsed when first used."""
        head = f'"{way}",{json.dumps(str(source))}'
        return lambda *arguments: _value(self._ask(f"{head},[{','.join(arguments)}]"))

    def _ask(self, call: str) -> bytes:
        run = self._run
        run.spend(UNBOUNDED)
        check = partial(run.spend, 0)
        try:
            with POOL.lend(check, self) as worker:
                fresh = worker.borrower is not self
                request = f"[{wire.write(self.variables) if fresh else 'null'},{call}]"
                reply: bytes = worker.ask(Deadline(MAX_SECONDS, check), request, fresh, by=self)
                return reply
        except Overdue:
            said = f"a script was stopped after {MAX_SECONDS:g} seconds"
            raise OperationFailure(said, Reason.ExceededTimeLimit) from None
        except OperationFailure:
            raise
        except QueryError as error:
            raise OperationFailure(str(error), Reason.JSInterpreterFailure) from None


def is_source(value: Any) -> bool:
    return type_name(value) in ("string", "javascript")


def _value(reply: bytes) -> Any:
    try:
        code, result = _parse(reply.decode())
        if not code:
            return wire.read(result)
        failure = OperationFailure(f"a script failed: {wire.read(str(result))}", _CODES[code])
    except wire.MALFORMED as error:
        failure = bad_value(f"a script's result is not BSON: {show(error)}")
    raise failure
