"""The requests that need the database, as jobs. Each answers its own stream."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from facetdb.core.access import Principal
from facetdb.core.jobs import Job, Said
from facetdb.core.runners import Runner
from facetdb.core.security import gate
from facetdb.core.transaction import TooLong, Transaction
from facetdb.models.wide.cql import statements
from facetdb.models.wide.cql.results import Outcome
from facetdb.models.wide.cql.run import Heading
from facetdb.models.wide.cql.statements import Bind, Plan, Prepared
from facetdb.server.cql import requests
from facetdb.server.cql.framing import MALFORMED, Body, Frame, malformed
from facetdb.server.cql.registry import Registry
from facetdb.server.cql.replies import Unprepared
from facetdb.server.cql.requests import BATCH, EXECUTE, PREPARE, Address, Call

_CUSTOM_PAYLOAD = 4
_LARGE_TEXT, _LARGE_VALUES = 4 << 10, 256 << 10
"""A longer request is not even decoded on the loop."""

Work = Callable[[Transaction], Any]


class Preparation:
    """What PREPARE comes to."""

    def __init__(self, who: Principal, text: str, prepared: Prepared, plan: Plan) -> None:
        self.who, self.text, self.prepared, self.plan = who, text, prepared, plan


class Request(Job):
    """`answer` is given the frame, and an `Outcome`, a `Preparation` or an exception."""

    __slots__ = (
        "_address",
        "_answer",
        "_defines",
        "_frame",
        "_keyspace",
        "_registry",
        "_text",
        "_who",
        "_work",
    )

    def __init__(
        self,
        frame: Frame,
        who: Principal,
        keyspace: str,
        address: Address,
        registry: Registry,
        answer: Callable[[Frame, Any], None],
    ) -> None:
        self._frame, self._keyspace, self._address = frame, keyspace, address
        self._who, self._registry, self._answer = who, registry, answer
        self.keys, self.writes, self._defines = (), False, False
        self._work: Work | None = None
        self._text = ""
        """Of a batch, that of its last statement."""
        has_text = frame.opcode not in (EXECUTE, BATCH)
        self.long = len(frame.body) > (_LARGE_TEXT if has_text else _LARGE_VALUES)
        try:
            self._work = None if self.long else self._decode()
        except TooLong:
            self.long = True

    def run(self, txn: Transaction) -> Any:
        assert self._work is not None
        return self._work(txn)

    def run_with(self, runner: Runner) -> Any:
        if (work := self._work) is None:
            runner.read(gate.require_login)  # Parsing a long text takes much memory.
            work = self._decode()
        return runner.write(work, long=self._defines) if self.writes else runner.read(work)

    def said(self) -> Said:
        return "cql", self._text

    def finish(self, result: Outcome | Preparation) -> None:
        self._answer(self._frame, result)

    def fail(self, error: Exception) -> None:
        self._answer(self._frame, error)

    def _decode(self) -> Work:
        flags, _, opcode, data = self._frame
        body = Body(data)
        try:
            for _ in range(body.short() if flags & _CUSTOM_PAYLOAD else 0):
                body.string(), body.value()  # It is for plug-ins, and Cassandra too passes over it.
            if opcode == PREPARE:
                return self._prepare(body.text())
            if opcode == BATCH:
                return self._batch(body)
            call, options = requests.single(body, opcode == EXECUTE, self._address)
        except MALFORMED as error:
            raise malformed(error) from None
        prepared, bind = self._resolve(call)
        self.writes = prepared.statement.writes
        self._defines = prepared.statement.defines
        self.long |= self._defines
        return lambda txn: prepared.run(txn, bind, options)

    def _prepare(self, text: str) -> Work:
        self._text = text
        prepared = statements.prepare(text, self._keyspace, lifting=False)
        return lambda txn: Preparation(self._who, text, prepared, prepared.statement.plan(txn))

    def _batch(self, body: Body) -> Work:
        kind, calls, options = requests.batch(body, self._address)
        self.writes = True
        text = sum(len(call.statement) for call in calls if isinstance(call.statement, str))
        if text > 4 * _LARGE_TEXT and not self.long:
            raise TooLong
        parts = list(map(self._resolve, calls))
        return lambda txn: statements.run_batch(txn, kind, parts, options)

    def _resolve(self, call: Call) -> tuple[Prepared, Bind]:
        if isinstance(call.statement, str):
            self._text = call.statement
            return statements.prepare(call.statement, self._keyspace), call.bind
        id = call.statement
        prepared, told, self._text = self._registry.find(self._who, id)

        def bind(variables: Sequence[Heading]) -> list[Any]:
            if variables is not told and variables != told:  # The bytes may mean something else.
                raise Unprepared(id)
            return call.bind(variables)

        return prepared, bind
