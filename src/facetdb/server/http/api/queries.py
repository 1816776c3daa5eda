"""Running a script in any language. The activity shows the statement that is running.

A script has one session, which is as confined as a client of the language's own protocol. It ends
with the request, so a transaction must begin and end in one script.

Going to a thread and back costs more than most statements do, and far more beside a query that
keeps a core busy. So quick statements share a job. A slow one is always the last of its job, which
is therefore timed and logged as that statement.
"""

from __future__ import annotations

import time
from functools import partial
from itertools import islice
from typing import Any, cast

from starlette.responses import Response

from facetdb import errors
from facetdb.core import cancelling
from facetdb.core.cancelling import Cancellation
from facetdb.core.jobs import Said
from facetdb.core.runners import Autocommit, Runner
from facetdb.core.store import Store
from facetdb.languages import doubts
from facetdb.languages.contract import Answer
from facetdb.languages.scripts import COMMAND, Statement, statements
from facetdb.languages.session import Session
from facetdb.languages.table import AUTO, LANGUAGES, named
from facetdb.models.keys.replies import NULL_ARRAY, CommandError
from facetdb.server.http import failures
from facetdb.server.http.api.messages import Json, fields, number, reply, required
from facetdb.server.http.api.values import Spelling
from facetdb.server.http.visit import Visit

MAX_BODY, MAX_STATEMENTS, MAX_ROWS = 1 << 20, 1000, 10_000

_JOB_SECONDS = 0.02
"""A job begins no statement after this long."""

_MEMBERS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("text", "language", "handle"), (str,)),
    "params": (list, dict),
    "explain": (bool,),
    "limit": (int,),
}


class _Handles(dict[Cancellation, tuple[bytes, str | None]]):
    """For each script that runs, whose it is and what they call it."""

    def __init__(self, store: Store) -> None:
        super().__init__()


async def languages(visit: Visit) -> Response:
    visit.parameters()
    return reply({"languages": [{"name": n, "title": each.title} for n, each in LANGUAGES.items()]})


async def run(visit: Visit) -> Response:
    visit.parameters()
    given = await fields(visit, MAX_BODY, **_MEMBERS)
    script, handles = _Script(visit, given), visit.caller.site.store.local(_Handles)
    handles[script.cancellation] = visit.principal.proof, given.get("handle")
    try:
        return await script.run()
    finally:
        del handles[script.cancellation]


async def cancel(visit: Visit) -> Response:
    wanted = visit.principal.proof, required(visit.parameters("handle"), "handle")
    for cancellation, handle in list(visit.caller.site.store.local(_Handles).items()):
        if handle == wanted:
            cancellation.cancel()
    return Response(None, 204)


class _Script:
    def __init__(self, visit: Visit, given: Json) -> None:
        self._visit, self._given, self._text = visit, given, required(given, "text")
        self._limit = number(given, "limit", 1000, range(1, MAX_ROWS + 1))
        self._spelling, self.cancellation = Spelling(), Cancellation()
        self._job_seconds = min(_JOB_SECONDS, visit.caller.site.activity.slow_seconds)
        self._listed: list[Statement] = []
        self._results: list[Json] = []
        self._session: Session | None = None
        self._was_open = False
        self._said: Said | None = None

    async def run(self) -> Response:
        """A failure is told beside the results before it, whose writes stand."""
        visit, response = self._visit, None
        try:
            while response is None:
                self._said = self._upcoming()
                response = await visit.alone(self._proceed, lambda: self._said)
            return response
        except errors.Error as error:
            if self._session is None:
                raise
            return await self._failure(error, self._session)
        finally:
            if response is None and (session := self._session) is not None:
                await visit.alone(lambda _: session.close())

    def _upcoming(self) -> Said | None:
        if (done := len(self._results)) == len(self._listed):
            return None
        return self._listed[done].language, self._listed[done].text

    def _proceed(self, runner: Runner) -> Response | None:
        """One job. Having made the response, it has closed the session."""
        end, results = time.monotonic() + self._job_seconds, self._results
        if self._session is None:
            self._listed, self._session = self._open(runner)
            if time.monotonic() >= end:
                return None
        session = self._session
        for statement in self._listed[len(results) :]:
            self._said, self._was_open = self._upcoming(), session.in_transaction
            cancelling.settle(False)
            results.append(self._step(session, statement))
            if time.monotonic() >= end:
                return None
        self._said = None
        if session.in_transaction or session.in_multi:
            raise errors.UsageError(
                "a transaction must end in the script that begins it; add COMMIT, or EXEC"
            )
        session.close()
        return reply({"results": results})

    async def _failure(self, error: errors.Error, session: Session) -> Response:
        self._visit.caller.failed(error)
        told: Json = {"results": self._results, "rolled_back": session.in_transaction}
        if len(self._results) < len(self._listed):
            failed = self._listed[len(self._results)]
            told["rolled_back"] = self._was_open and not isinstance(error, errors.CommitUnknown)
            told["line"] = failed.line
            if isinstance(error, errors.QueryError | errors.Unsupported):
                told["error"] = failed.placed(error)
            if hint := await self._visit.alone(partial(_hint, error, failed)):
                told["hint"] = hint
        return failures.response(error, 400, **told)

    def _open(self, runner: Runner) -> tuple[list[Statement], Session]:
        language = self._given.get("language", AUTO)
        found = statements(self._text, language if language == AUTO else named(language).name)
        listed = list(islice(filter(_is_statement, found), MAX_STATEMENTS + 1))
        if not 0 < len(listed) <= MAX_STATEMENTS:
            raise errors.InvalidArgument(f"a script has 1 to {MAX_STATEMENTS:,} statements")
        if len(listed) > 1 and "params" in self._given:
            raise errors.InvalidArgument("params are for a script of one statement")
        permits = self._visit.caller.site.settings.permits
        return listed, Session(cast(Autocommit, runner), confined=True, permits=permits)

    def _step(self, session: Session, statement: Statement) -> Json:
        began, params = time.monotonic(), self._given.get("params")
        if self._visit.caller.is_gone:
            raise errors.Cancelled
        limit, explains = self._limit + 1, self._given.get("explain", False)
        answer = session.run(
            statement, params, cancellation=self.cancellation, limit=limit, explains=explains
        )
        told = {"language": statement.language, "line": statement.line, "status": answer.status}
        told |= {"seconds": round(time.monotonic() - began, 6)}
        return told | self._content(answer, statement.language)

    def _content(self, answer: Answer, language: str) -> Json:
        if (result := answer.result) is not None:
            rows, more = self._spelling.some(result.exact_rows(), self._limit)
            return {"columns": result.columns, "rows": rows, "count": result.rowcount, "more": more}
        value = _readable(answer.value) if language == "redis" else answer.value
        if not isinstance(value, list):
            return {"value": self._spelling.value(value), "more": False}
        items, more = self._spelling.some(value, self._limit)
        return {"value": items, "more": more} | ({"status": ""} if more else {})


def _hint(error: errors.Error, statement: Statement, _: Runner) -> str:
    return doubts.hint(error, statement)


def _is_statement(statement: Statement) -> bool:
    """A line that only names the language of the rest is none."""
    if statement.language == COMMAND and statement.text[1:].strip("; ") not in (*LANGUAGES, AUTO):
        raise errors.Unsupported(
            f"line {statement.line} is a command of the shell. Nothing was run."
        )
    return statement.language != COMMAND


def _readable(reply: Any) -> Any:
    """A reply of Redis, with text for whatever is UTF-8."""
    if isinstance(reply, bytes):
        try:
            return reply.decode()
        except UnicodeError:
            return reply
    if isinstance(reply, dict):
        return {_readable(name): _readable(value) for name, value in reply.items()}
    if isinstance(reply, list | tuple):
        return list(map(_readable, reply))
    if isinstance(reply, CommandError):
        return {"error": str(reply)}
    return None if reply is NULL_ARRAY else reply
