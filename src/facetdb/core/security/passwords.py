"""Passwords, which are kept only as SCRAM-SHA-256 verifiers. One serves every protocol."""

from __future__ import annotations

import hmac
import os
import re
from base64 import b64decode

from scramp import ScramException, ScramMechanism

from facetdb.core.security.tables import Founding, Verifier
from facetdb.errors import InvalidArgument

MECHANISM = "SCRAM-SHA-256"
ITERATIONS = 15_000
"""As in MongoDB. Redis, Bolt, CQL and HTTP make the server do them, in a few milliseconds."""
MAX_LENGTH = 1024

_SALT_BYTES = 16
_KEY = r"([A-Za-z0-9+/]{43}=)"
_SPELLED = re.compile(rf"{MECHANISM}\$(\d{{4,6}}):([A-Za-z0-9+/]{{22}}==)\${_KEY}:{_KEY}")


def verifier(password: str) -> Verifier:
    """A client may send the verifier itself, in PostgreSQL's spelling, and keep the password."""
    if not isinstance(password, str) or not 0 < len(password) <= MAX_LENGTH:
        raise InvalidArgument(f"a password is text of 1 to {MAX_LENGTH:,} characters")
    if password.startswith(f"{MECHANISM}$"):
        found = _SPELLED.fullmatch(password)
        if found is None or int(found[1]) < 4096:
            raise InvalidArgument("a verifier needs 16 bytes of salt, and 4,096 iterations or more")
        salt, stored_key, server_key = map(b64decode, found.groups()[1:])
        return Verifier(salt, stored_key, server_key, int(found[1]))
    made = _derived(password, os.urandom(_SALT_BYTES), ITERATIONS)
    if made is None:
        raise InvalidArgument("a password cannot have control or unassigned characters")
    return made


def matches(password: str, known: Verifier) -> bool:
    made = _derived(password, known.salt, known.iterations) if len(password) <= MAX_LENGTH else None
    return made is not None and hmac.compare_digest(made.stored_key, known.stored_key)


def decoy(founding: Founding, name: str) -> Verifier:
    """One that nothing matches, and that looks the same whenever this name is tried."""
    mark = hmac.digest(founding.secret, name.casefold().encode(errors="replace"), "sha256")
    iterations = founding.iterations[mark[-1] % len(founding.iterations)]
    return Verifier(mark[:_SALT_BYTES], os.urandom(32), os.urandom(32), iterations)


def _derived(password: str, salt: bytes, iterations: int) -> Verifier | None:
    try:
        return Verifier(*ScramMechanism(MECHANISM).make_auth_info(password, iterations, salt))
    except ScramException:
        return None
