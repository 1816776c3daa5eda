"""Who a transaction acts for. `security` decides what that allows."""

from __future__ import annotations

import os
from enum import Enum
from typing import NamedTuple


class Privilege(Enum):
    SELECT = "SELECT"
    INSERT = "INSERT"
    UPDATE = "UPDATE"
    DELETE = "DELETE"
    DEFINE = "DEFINE"
    """Create, alter or drop the container, or its indexes. It counts only beside the four above."""
    ADMINISTER = "ADMINISTER"
    """Change the policy, or work on the whole database. It is asked with no namespace or name."""

    __hash__ = object.__hash__  # An Enum's own is written in Python.


SELECT, INSERT, UPDATE, DELETE, DEFINE, ADMINISTER = Privilege


class Principal(NamedTuple):
    user: str
    proof: bytes
    """Equal for principals that have the same rights. A user's is the id of the account, so one
    that is dropped and made again is somebody else."""
    protocol: str = "python"
    address: str = ""

    @property
    def is_guest(self) -> bool:
        return self.proof.startswith(_GUEST)


_GUEST = b"guest"

OWNER = Principal("owner", b"owner")
"""Whoever opened the database, and may do anything."""
SYSTEM = Principal("owner", b"system")
"""FacetDB's own work, which is not audited."""


def guest(protocol: str, address: str, *, founder: bool = False) -> Principal:
    """A client that has not logged in. It is the owner until the first user is created.

    A `founder` is told from the other guests, and stays the owner if it creates that user itself.
    """
    return Principal("anonymous", _GUEST + os.urandom(16 * founder), protocol, address)
