"""Logging in: a SASL conversation of `saslStart`, and then `saslContinue` until it is done.

Users belong to no database, so the one that a command names (the authSource) makes no difference.
A connection stays who it was until a conversation is done.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from facetdb.core.access import Principal, guest
from facetdb.core.security import logins
from facetdb.core.security.logins import LoginFailed
from facetdb.core.security.passwords import MECHANISM
from facetdb.core.transaction import Transaction
from facetdb.models.documents.errors import OperationFailure, Reason, show
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.values.codec import Document
from facetdb.server.contract import Peer
from facetdb.server.kerberos import Acceptor
from facetdb.server.logins import Login

Answer = Callable[[Document | Exception], None]
Turn = tuple[bytes, Principal | None]
"""What to send, and who the client is if the conversation is done."""

_CONVERSATION = 1
_KERBEROS = "GSSAPI"
_NO_LAYER = b"\x01\0\0\0"
"""The only security layer on offer, with a buffer of no size. TLS is what protects a session."""
_CLAIM = re.compile(rb",n=([^,]*)")


class _Exchange(Protocol):
    name: str
    """Whom the client claims to be, as far as that is known."""

    def step(self, txn: Transaction, payload: bytes) -> Turn: ...


class _Scram:
    def __init__(self, first: bytes, *, skips_empty_step: bool) -> None:
        self.name = claim[1].decode(errors="replace") if (claim := _CLAIM.search(first)) else ""
        self._scram, self._skips = logins.Scram(), skips_empty_step
        self._begun = False
        self._proven: Principal | None = None

    def step(self, txn: Transaction, payload: bytes) -> Turn:
        if not logins.are_needed(txn):
            raise OperationFailure(
                f"this database has no users yet, and {MECHANISM} cannot succeed without one. "
                "Connect without a name and a password, or create the user with `facetdb user`.",
                Reason.AuthenticationFailed,
            )
        if self._proven is not None:
            return b"", self._proven
        if not self._begun:
            challenge = self._scram.first(txn, payload.decode(errors="replace"))
            self.name, self._begun = self._scram.name, True
            return challenge.encode(), None
        self._proven, signature = self._scram.final(txn, payload.decode(errors="replace"))
        return signature.encode(), self._proven if self._skips else None


class _Kerberos:
    """RFC 4752: tokens until the context is made, and then the choice of a security layer."""

    def __init__(self, acceptor: Acceptor) -> None:
        self.name, self._acceptor = "", acceptor
        self._offered = False

    def step(self, txn: Transaction, payload: bytes) -> Turn:
        acceptor = self._acceptor
        if acceptor.proven is None:
            token = acceptor.step(txn, payload)
            if token or acceptor.proven is None:
                return token, None
        self.name = acceptor.proven
        if not self._offered:
            self._offered = True
            return acceptor.wrap(txn, _NO_LAYER), None
        choice = acceptor.unwrap(txn, payload)
        if len(choice) < len(_NO_LAYER) or choice[0] != _NO_LAYER[0]:
            raise logins.fail(txn, self.name, "Kerberos: a security layer that was not offered")
        if not logins.are_needed(txn):
            return b"", txn.principal
        wanted = choice[len(_NO_LAYER) :].decode(errors="replace")
        return b"", logins.by_kerberos(
            txn, self.name, None if wanted in ("", self.name) else wanted
        )


class Identity:
    """Who a connection is. Its commands give a job, or their reply if they need none."""

    def __init__(self, peer: Peer, become: Callable[[Principal], None]) -> None:
        self._peer, self._become = peer, become
        self._exchange: _Exchange | None = None

    def start(self, fields: Fields, answer: Answer) -> Login:
        self._exchange = None
        fields.require("mechanism", "payload")
        mechanism, sent = fields.text("mechanism"), fields.anything("payload")
        if mechanism == _KERBEROS:
            if (keytab := self._peer.settings.keytab) is None:
                said = f"the mechanism '{_KERBEROS}' needs a server that was started with --keytab"
                raise OperationFailure(said, Reason.MechanismUnavailable)
            return self._step(_Kerberos(Acceptor(keytab)), sent, answer)
        if mechanism != MECHANISM:
            raise _unavailable(mechanism)
        skips = bool((fields.document("options") or {}).get("skipEmptyExchange"))
        return self._step(_Scram(_payload(sent), skips_empty_step=skips), sent, answer)

    def go_on(self, fields: Fields, answer: Answer) -> Login:
        exchange, self._exchange = self._exchange, None
        fields.require("conversationId", "payload")
        if exchange is None or fields.integer("conversationId") != _CONVERSATION:
            raise OperationFailure("no log-in has been begun with saslStart", Reason.ProtocolError)
        return self._step(exchange, fields.anything("payload"), answer)

    def authenticate(self, fields: Fields, answer: Answer) -> Login:
        """The command of the mechanisms that are not SASL's."""
        raise _unavailable(fields.text("mechanism") or "MONGODB-CR")

    def log_out(self, fields: Fields, answer: Answer) -> None:
        self._exchange = None
        self._become(guest("mongo", self._peer.address))
        answer({})

    def _step(self, exchange: _Exchange, sent: Any, answer: Answer) -> Login:
        """Only a step that succeeds can be followed by another."""

        def finish(turn: Turn) -> None:
            payload, proven = turn
            if proven is None:
                self._exchange = exchange
            else:
                self._become(proven)
            spelled = b64encode(payload).decode() if type(sent) is str else payload
            answer({"conversationId": _CONVERSATION, "done": bool(proven), "payload": spelled})

        def fail(error: Exception) -> None:
            if isinstance(error, LoginFailed):
                said = f"Authentication failed: {error}"
                error = OperationFailure(said, Reason.AuthenticationFailed)
            answer(error)

        return Login(exchange.name, partial(exchange.step, payload=_payload(sent)), finish, fail)


COMMANDS: dict[str, Callable[[Identity, Fields, Answer], Login | None]] = {
    "authenticate": Identity.authenticate,
    "logout": Identity.log_out,
    "saslContinue": Identity.go_on,
    "saslStart": Identity.start,
}


def _payload(sent: Any) -> bytes:
    try:
        return bytes(sent) if isinstance(sent, bytes) else b64decode(sent, validate=True)
    except (TypeError, ValueError):
        raise OperationFailure("a payload is binary, or base64", Reason.TypeMismatch) from None


def _unavailable(mechanism: str | None) -> OperationFailure:
    return OperationFailure(
        f"FacetDB does not support the mechanism {show(mechanism)}; log in with {MECHANISM}",
        Reason.MechanismUnavailable,
    )
