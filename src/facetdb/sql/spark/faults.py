"""Spark's errors as ours: the cause, without plans, stack traces or the names that we gave."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from facetdb.errors import (
    BadFile,
    Error,
    FunctionFailed,
    InvalidArgument,
    ProgramFailed,
    QueryError,
    StorageError,
    Unsupported,
)
from facetdb.sql.spark.tasks import FAILURE_MARK, ZERO_DIVISOR

SCRIPT_MARK = "facetdb script"
"""A failed script's standard error is followed by this, its number and its status."""

_MAX_CAUSE = 400
_SCRIPT = re.compile(rf"Error: (.*?)\n{SCRIPT_MARK} (\d+) status (\d+)", re.DOTALL)
_FAILURE = re.compile(rf"RuntimeError: {FAILURE_MARK} (\[[^\n]*)")
_OF_TASKS = {each.__name__: each for each in (BadFile, InvalidArgument, ProgramFailed, QueryError)}
_CLASSED = re.compile(r"\[([A-Z_]+(?:\.[A-Z_0-9]+)?)\] ([^\n]*)")
_PYTHON = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t][^\n]*\n)+([^\n]+)")
_JAVA = re.compile(r"(?:[a-z0-9]+\.)+\w+(?:Exception|Error): ([^\n]+)")
_STATE = re.compile(r"SQLSTATE: (\w{5})")
_ADVICE = re.compile(r" ?(SQLSTATE:|Use `try_|Use 'try_|If necessary set|To tolerate).*")
_WRAPPERS = ("TASK_WRITE_FAILED", "STAGE_MATERIALIZATION")
_SIGNALLED = 128


class Unreadable(StorageError):
    """Spark could not read a file that it was given."""


@contextmanager
def translated(scripts: Sequence[str] = ()) -> Iterator[None]:
    """`scripts` are the commands that have been given numbers."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in ("pyspark", "py4j"):
            if not isinstance(error, ConnectionError):
                raise
            raise StorageError(f"Spark's Java process has gone: {error}") from error
        raise ours(_told(error), scripts) from error


def ours(told: str, scripts: Sequence[str] = ()) -> Error:
    if (failed := _SCRIPT.search(told)) and int(failed[2]) < len(scripts):
        status = int(failed[3])
        status = _SIGNALLED - status if _SIGNALLED < status < _SIGNALLED + 32 else status
        return ProgramFailed(scripts[int(failed[2])], status, failed[1].strip())
    if failure := _FAILURE.search(told):
        with suppress(TypeError, ValueError):
            name, sqlstate, arguments = json.JSONDecoder().raw_decode(failure[1])[0]
            return _OF_TASKS.get(name, FunctionFailed)(*arguments).coded(sqlstate)
    kind, said = _classed(told)
    if kind in ("DIVIDE_BY_ZERO", "REMAINDER_BY_ZERO") or f"'{ZERO_DIVISOR}'" in said:
        return QueryError(ZERO_DIVISOR).coded("22012")
    if "jersey.internal.RuntimeDelegateImpl" in told:
        return Unsupported(
            "this Spark's copy of Hadoop cannot speak WebHDFS; set spark.hadoop.fs.defaultFS to "
            "the same HDFS, as hdfs://HOST:PORT"
        )
    if kind.startswith(("FAILED_READ_FILE", "PATH_NOT_FOUND")):
        return Unreadable(f"Spark cannot read its input: {said}")
    state = _STATE.search(told) if kind else None
    if kind.startswith("UNSUPPORTED") or (state and state[1] == "0A000"):
        return Unsupported(f'Spark does not run this: {said} Use engine="local".')
    return QueryError(f"on Spark: {said}").coded(state[1] if state else "38000")


def cause(error: BaseException) -> str:
    return _classed(_told(error))[1]


def _told(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # It asks Java for its text.
        return type(error).__name__


def _classed(told: str) -> tuple[str, str]:
    """Spark's name for the fault, if it has one, and its words."""
    classed = (each for each in _CLASSED.finditer(told) if not each[1].startswith(_WRAPPERS))
    if raised := _PYTHON.findall(told):
        kind, said = "", raised[-1]
    elif found := next(classed, None):
        kind, said = found[1], _ADVICE.sub("", found[2])
    else:
        kind, said = "", [told.strip().partition("\n")[0], *_JAVA.findall(told)][-1]
    return kind, said[:_MAX_CAUSE]
