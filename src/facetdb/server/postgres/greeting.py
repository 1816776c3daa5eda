"""Logging a client in, by SCRAM-SHA-256 or by Kerberos.

The server chooses the way before anything is proven. So it goes by the form of the name alone, and
shows nothing of who exists: given a keytab, a name with @ in it is Kerberos's.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from facetdb.core.access import Principal
from facetdb.core.security import logins
from facetdb.core.security.passwords import MECHANISM
from facetdb.core.transaction import Transaction
from facetdb.server.kerberos import Acceptor
from facetdb.server.logins import Login
from facetdb.server.postgres import codec, replies
from facetdb.server.postgres.codec import Fields, Framer
from facetdb.server.postgres.tasks import WAIT, Task, looked_up
from facetdb.server.settings import Settings

T = TypeVar("T")

_GSS, _GSS_CONTINUE, _SASL, _SASL_CONTINUE, _SASL_FINAL = 7, 8, 10, 11, 12
_BOUND = f"{MECHANISM}-PLUS"


class Greeting:
    def __init__(self, name: str, settings: Settings, framer: Framer, output: list[bytes]) -> None:
        self._name, self._settings, self._framer, self._output = name, settings, framer, output

    def log_in(self) -> Task[Principal | None]:
        """None while there are no users. Raises `LoginFailed`."""
        if not (yield from looked_up(logins.are_needed)):
            return None
        if self._settings.keytab is not None and "@" in self._name:
            return (yield from self._by_kerberos(Acceptor(self._settings.keytab, self._name)))
        return (yield from self._by_scram())

    def _by_scram(self) -> Task[Principal]:
        certificate = self._settings.certificate
        offered = [_BOUND, MECHANISM] if certificate else [MECHANISM]
        fields = Fields((yield from self._ask(_SASL, "\0".join([*offered, "\0"]).encode())))
        chosen, first = fields.text(), fields.raw(fields.integer()).decode(errors="replace")
        fields.finish()
        if chosen not in offered or (chosen == _BOUND) != first.startswith("p="):
            raise codec.malformed(f"log in with {' or '.join(offered)}")
        scram = logins.Scram(self._name, certificate)
        challenge = yield from self._step(partial(scram.first, message=first))
        final = (yield from self._ask(_SASL_CONTINUE, challenge.encode())).decode(errors="replace")
        principal, signature = yield from self._step(partial(scram.final, message=final))
        self._output.append(replies.challenge(_SASL_FINAL, signature.encode()))
        return principal

    def _by_kerberos(self, acceptor: Acceptor) -> Task[Principal]:
        token = yield from self._ask(_GSS, b"")
        while True:
            answer = yield from self._step(partial(acceptor.step, token=token))
            if (proven := acceptor.proven) is not None:
                break
            token = yield from self._ask(_GSS_CONTINUE, answer)
        name = None if self._name == proven else self._name
        principal = yield from self._step(lambda txn: logins.by_kerberos(txn, proven, name))
        if answer:
            self._output.append(replies.challenge(_GSS_CONTINUE, answer))
        return principal

    def _ask(self, code: int, data: bytes) -> Task[bytes]:
        self._output.append(replies.challenge(code, data))
        while not self._framer.messages:
            yield WAIT
        kind, body = self._framer.take()
        if kind != "p":
            raise codec.malformed(f"a message of the kind {kind} cannot come before the log-in")
        return body

    def _step(self, prove: Callable[[Transaction], T]) -> Task[T]:
        results: list[T] = []
        errors: list[Exception] = []
        yield Login(self._name, prove, results.append, errors.append)
        if errors:
            raise errors[0]
        return results[0]
