"""Running what was typed or piped: statement after statement, until one fails.

A statement runs on a thread, so that the main one is free to take Ctrl-C. That raises nothing
anywhere: it sets a flag, at which the statement is cancelled and the printer gives up.
"""

from __future__ import annotations

import codecs
import re
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Self

import facetdb
from facetdb.cli.shell import Format, commands
from facetdb.cli.shell.printing import Printer
from facetdb.core.cancelling import Cancellation
from facetdb.errors import Cancelled, CommitUnknown, Conflict, Error, InvalidArgument, UsageError
from facetdb.languages import doubts
from facetdb.languages.contract import Answer
from facetdb.languages.scripts import COMMAND, Statement, statements
from facetdb.languages.session import Session
from facetdb.languages.table import LANGUAGES

_MAX_NESTING = 20
_LOOK_SECONDS = 0.05
"""A signal that comes just before a wait, or to another thread, does not end that wait."""


class Stop(Exception):
    """Nothing more of this entry or script is to run. The cause has been told."""

    def __init__(self, status: int) -> None:
        self.status = status


class Shell:
    def __init__(
        self,
        db: facetdb.Database,
        language: str,
        format: Format,
        user: str | None,
        *,
        interactive: bool,
    ) -> None:
        self.db, self.language, self.interactive = db, language, interactive
        self.user = user or ""
        self.runner = (db.as_user(user) if user else db)._runner
        """It is outside any transaction."""
        self.session = Session(self.runner)
        self.printer = Printer(format, interactive=interactive, private=self.is_encrypted)
        self.timing = interactive
        self.has_quit = False
        self._thread = ThreadPoolExecutor(1, "facetdb-shell")
        self._cancellation, self._interrupted, self._nesting = Cancellation(), False, 0

    def __enter__(self) -> Self:
        self._handler = signal.signal(signal.SIGINT, self._interrupt)
        return self

    def __exit__(self, *exception: object) -> None:
        self._cancellation.cancel()
        self._thread.shutdown()
        if self.session.in_transaction:
            self.printer.warn("The open transaction was rolled back.")
        self.session.close()
        signal.signal(signal.SIGINT, self._handler)

    @property
    def is_encrypted(self) -> bool:
        return self.runner.store.key is not None

    def run_script(self, text: str, name: str) -> int:
        """The exit status."""
        status = self.run_entry(text, name)
        if not status and (self.session.in_transaction or self.session.in_multi):
            lacking = "EXEC" if self.session.in_multi else "COMMIT"
            self.printer.complain(f"facetdb: the script ended without {lacking}")
            return 1
        return status

    def run_entry(self, text: str, name: str = "") -> int:
        self._interrupted = False
        try:
            self._run(text, name)
        except Stop as stop:
            return stop.status
        return 0

    def include(self, file: str) -> None:
        """Its language ends with it."""
        if self._nesting == _MAX_NESTING:
            raise InvalidArgument(f"scripts include each other more than {_MAX_NESTING} deep")
        text, before = read_script(file), self.language
        self.language, self._nesting = language_of(file, before), self._nesting + 1
        try:
            self._run(text, file)
        finally:
            self.language, self._nesting = before, self._nesting - 1

    def become(self, user: str) -> None:
        if self.session.in_transaction or self.session.in_multi:
            raise UsageError("a transaction has one user; end this one first")
        self.runner, self.user = (self.db.as_user(user) if user else self.db)._runner, user
        self.session.close()
        self.session = Session(self.runner, namespace=self.session.namespace)

    def show(
        self, language: str, work: Callable[[Cancellation], Answer], *, timed: bool = False
    ) -> None:
        cancellation = self._cancellation = Cancellation()
        if self._interrupted:
            raise Cancelled
        began, answer = time.perf_counter(), self._thread.submit(work, cancellation)
        while wait([answer], _LOOK_SECONDS).not_done:
            if self._interrupted:
                cancellation.cancel()
        seconds = time.perf_counter() - began if timed and self.timing else None
        self.printer.answer(language, answer.result(), seconds, lambda: self._interrupted)

    def _run(self, text: str, name: str) -> None:
        for statement in statements(text, self.language, is_typed=self.interactive and not name):
            was_open = self.session.in_transaction
            try:
                self._one(statement)
            except Error as error:
                self._complain(error, statement, name, is_alone="\n" not in text.strip())
                if was_open and not (
                    self.session.in_transaction or isinstance(error, CommitUnknown)
                ):
                    self.printer.warn("The transaction has been rolled back, from BEGIN on.")
                raise Stop(130 if self._interrupted else 1) from None
            if self.has_quit:
                return
        if self._interrupted:
            raise Stop(130)

    def _one(self, statement: Statement) -> None:
        if statement.language == COMMAND or statement.text.lower() in commands.BARE:
            return commands.run(self, statement.text)
        run = self.session.run
        return self.show(statement.language, lambda it: run(statement, cancellation=it), timed=True)

    def _interrupt(self, number: int, frame: object) -> None:
        self._interrupted = True

    def _complain(self, error: Error, statement: Statement, name: str, *, is_alone: bool) -> None:
        said, session = [statement.placed(error)], self.session
        if self._interrupted and error.sqlstate == "57014":
            said = ["cancelled"]
            self.printer.say("", "")  # The terminal has echoed ^C.
        if isinstance(error, Conflict):
            said = [f"conflict: {error}"]
        said.append(doubts.hint(error, statement))
        if self.interactive and session.is_lost:
            said.append("The transaction is lost. ROLLBACK, and run it again from BEGIN.")
        elif self.interactive and session.in_transaction:
            said.append("The transaction is still open.")
        place = f"{name}, line {statement.line}: ".lstrip(", ")
        if self.interactive:
            self.printer.complain(f"Error: {place * bool(name or not is_alone)}", *said)
        else:
            self.printer.complain(f"facetdb: {place}", *said)


def language_of(file: str, otherwise: str) -> str:
    suffix = Path(file).suffix.lower()
    return next((each.name for each in LANGUAGES.values() if suffix in each.suffixes), otherwise)


def read_script(file: str) -> str:
    """All of it, so that none is run of one that cannot be read. "-" is standard input."""
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).expanduser().read_bytes()
    except OSError as error:
        raise InvalidArgument(f"cannot read {file}: {error.strerror}") from None
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
    else:
        if "\0" not in text:
            return re.sub(r"(?<!\r)\r++\n|\r", "\n", text)
        line = text.count("\n", 0, text.index("\0")) + 1
    raise InvalidArgument(f"line {line} of the script is not UTF-8 text; save it as UTF-8")
