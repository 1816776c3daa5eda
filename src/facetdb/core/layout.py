"""How the key space is divided.

    key = owner (4 bytes, big-endian) | space (1 byte) | a packed tuple

The owner is the id of a container or an index; both come from one counter and are never reused.
A model numbers the spaces of its containers as it likes. Owner 0 is FacetDB itself:

    (0, CATALOG,  namespace, name)  -> a container; both names case-folded
    (0, STATE,    "version")        -> random bytes, replaced by every change to the catalog
    (0, STATE,    "policy")         -> the same for the security policy, once there is one
    (0, STATE,    "next id")        -> the next owner id
    (0, STATE,    "followed", ...)  -> empty; see `catalog.followed_key`
    (0, SEQUENCES, name)            -> the first number not yet handed out
    (0, EXPIRY,   time) | key       -> empty; `key` expires at that time
    (0, GARBAGE,  owner)            -> empty; the owner was dropped and still has keys
    (0, LEASES,   name)             -> the time until which a staged container is kept
    (0, RECEIPTS, client)           -> what a client last committed; see `receipts`
    (0, FILES), (0, CHORES)         -> what has been done to Hive tables' files; see their model
"""

from facetdb.core.tuples import pack

OWNER_BYTES = 4
SPACE_BYTES = 5

EVERYTHING = b"", b"\xff" * SPACE_BYTES

MAX_KEY_BYTES = 1 << 20
MAX_VALUE_BYTES = 1 << 29


def space(owner: int, number: int) -> bytes:
    """The prefix of the keys in one space of one owner."""
    return (owner << 8 | number).to_bytes(SPACE_BYTES)


def owner_range(owner: int) -> tuple[bytes, bytes]:
    return owner.to_bytes(OWNER_BYTES), (owner + 1).to_bytes(OWNER_BYTES)


def owner_of(key: bytes) -> int:
    return int.from_bytes(key[:OWNER_BYTES])


CATALOG, STATE, SEQUENCES, EXPIRY, GARBAGE, LEASES, RECEIPTS = (space(0, n) for n in range(7))
FILES, CHORES = space(0, 7), space(0, 8)
CATALOG_VERSION = STATE + pack("version")
POLICY_VERSION = STATE + pack("policy")
NEXT_OWNER = STATE + pack("next id")

FIRST_OWNER = 16
"""Lower ids belong to the containers that every database has."""
