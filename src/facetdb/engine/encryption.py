"""Keys, and giving one to a connection. SQLite3 Multiple Ciphers does the encrypting.

Each page, in the file and in the WAL, is sealed with ChaCha20-Poly1305 under a new random nonce.

    file = salt (16 bytes) | SQLite's bytes 16 to 23, which give the page size | sealed pages

The pages' key is the user's 32 bytes, or else scrypt of the passphrase (NFC, UTF-8) and the salt.
It is derived once for each `open`, however many connections follow.
"""

import hashlib
import unicodedata
from dataclasses import dataclass, field

import apsw

from facetdb.errors import InvalidArgument, Unsupported

KEY_BYTES, SALT_BYTES = 32, 16

_SCRYPT = {"n": 1 << 16, "r": 8, "p": 2, "maxmem": 128 << 20, "dklen": KEY_BYTES}
"""Part of the format: no file records them."""


@dataclass(frozen=True)
class Cipher:
    """What opens one file."""

    secret: bytes = field(repr=False)
    salt: bytes

    def apply(self, connection: apsw.Connection) -> None:
        """Call it before the connection's first statement."""
        connection.pragma("cipher", "chacha20")
        if connection.pragma("key", f"x'{self.secret.hex()}{self.salt.hex()}'") != "ok":
            raise Unsupported("SQLite did not take the key, so nothing was written")
        # Its temporary files are never encrypted: sorts, statement journals and VACUUM's copy.
        connection.pragma("temp_store", "memory")


class Key:
    """A passphrase or raw bytes that are fit to be a key. No repr or message shows them."""

    def __init__(self, given: str | bytes) -> None:
        if not isinstance(given, str | bytes):
            raise InvalidArgument(f"a key is a str or bytes, not {type(given).__name__}")
        if not given:
            raise InvalidArgument(f"the key is empty; give a passphrase or {KEY_BYTES} bytes")
        if isinstance(given, bytes) and len(given) != KEY_BYTES:
            raise InvalidArgument(f"a raw key is {KEY_BYTES} bytes; give a passphrase as a str")
        if not hasattr(apsw, "mc_version"):  # Plain SQLite would ignore the key without a word.
            raise Unsupported(
                "the module apsw comes from the package apsw, which cannot encrypt and has "
                "overwritten apsw-sqlite3mc. Run: pip uninstall apsw && "
                "pip install --force-reinstall apsw-sqlite3mc"
            )
        self._given = given

    def cipher(self, salt: bytes) -> Cipher:
        """For a passphrase this is slow, on purpose."""
        if isinstance(self._given, bytes):
            return Cipher(self._given, salt)
        phrase = unicodedata.normalize("NFC", self._given).encode(errors="surrogatepass")
        return Cipher(hashlib.scrypt(phrase, salt=salt, **_SCRYPT), salt)
