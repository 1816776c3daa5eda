"""The server's log: events with named fields, on the logger "facetdb", in two spellings.

A field may hold what a client sent, so nothing is written raw: an event is always one line, with no
control character in it. An unexpected exception is given as its type and its stack. Its message may
quote data, and so is left out unless literals were asked for.
"""

from __future__ import annotations

import json
import logging
import re
import traceback
from datetime import UTC, datetime

from facetdb.core.access import Principal
from facetdb.errors import Error, StorageError

log = logging.getLogger("facetdb")

_BARE = re.compile(r"[!#-<>-~]+")


class _Event:
    """The message of a record. A program's own handlers get it in the readable form."""

    def __init__(self, name: str, fields: dict[str, object]) -> None:
        self.name, self.fields = name, fields

    def __str__(self) -> str:
        pairs = (f"{name}={_spelled(value)}" for name, value in self.fields.items())
        return " ".join([_printable(self.name), *pairs])


def event(level: int, name: str, cause: BaseException | None = None, /, **fields: object) -> None:
    log.log(level, _Event(name, fields), exc_info=cause, extra={"fields": fields}, stacklevel=2)


def failure(error: Exception, who: Principal) -> None:
    """An error that is the client's own doing is only for debugging, and its words are left out."""
    fields = {"protocol": who.protocol, "address": who.address, "user": who.user}
    if isinstance(error, StorageError) or not isinstance(error, Error):
        event(logging.ERROR, "request failed", error, **fields)
    else:
        event(logging.DEBUG, "request refused", **fields, error=type(error).__name__)


class Formatter(logging.Formatter):
    """For the records of any library."""

    def __init__(self, *, as_json: bool, literals: bool) -> None:
        super().__init__()
        self._as_json, self._literals = as_json, literals

    def format(self, record: logging.LogRecord) -> str:
        told = record.msg if isinstance(record.msg, _Event) else _Event(record.getMessage(), {})
        fields = dict(told.fields)
        if record.exc_info and (error := record.exc_info[1]) is not None:
            fields["error"] = type(error).__name__
            if self._literals or isinstance(error, StorageError | OSError):
                fields["reason"] = str(error)
            frames = traceback.extract_tb(error.__traceback__)
            fields["stack"] = [f"{each.filename}:{each.lineno} {each.name}" for each in frames]
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        moment, level = moment.replace("+00:00", "Z"), record.levelname.lower()
        if not self._as_json:
            return f"{moment} {level:7} {_Event(told.name, fields)}"
        whole = {"time": moment, "level": level, "event": told.name, **fields}
        return _printable(json.dumps(whole, ensure_ascii=False, default=str))


def _spelled(value: object) -> str:
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    return _printable(json.dumps(value, ensure_ascii=False, default=str))


def _printable(text: str) -> str:
    """Whatever else there is, such as an escape or a mark that reverses text, is as in JSON."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)
