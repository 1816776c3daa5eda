"""N, R and W as users give them, and the consistency levels of Cassandra that they come to."""

from __future__ import annotations

from collections.abc import Mapping

from facetdb.errors import InvalidArgument, Unsupported

Quorum = int | str
Replication = int | Mapping[str, int]
"""How many replicas a key has: in all, or in each data centre."""

ANY = "any"
"""A write that only a hint holds will do."""
LEVELS = {ANY: 0, "one": 1, "quorum": 4, "all": 5}
LEVELS |= {"local_one": 10, "local_quorum": 6, "each_quorum": 7}
"""By their codes in Cassandra's protocol, where those of 1, 2 and 3 are the numbers themselves."""
NAMES = tuple(name for name in LEVELS if name != ANY)


def check(r: object, w: object) -> None:
    for letter, given, names in (("r", r, NAMES), ("w", w, (*NAMES, ANY))):
        if given is not None and given not in names and not (type(given) is int and given > 0):
            said = f"{letter} is a number of replicas, or one of {', '.join(names)}"
            raise InvalidArgument(f"{said}; not {given!r:.80}")


def check_replication(n: object) -> None:
    by_centre = n if isinstance(n, Mapping) else {"": n}
    if not by_centre or not all(
        type(centre) is str and type(count) is int and count > 0
        for centre, count in by_centre.items()
    ):
        said = "n is a number of replicas, or one for each data centre, as in {'east': 3}"
        raise InvalidArgument(f"{said}; not {n!r:.80}")


def total(n: Replication) -> int:
    return n if isinstance(n, int) else sum(n.values())


def level(letter: str, given: Quorum, n: Replication, dc: str | None) -> int:
    """The level that waits for exactly so many. `dc` is the client's data centre, if it has one."""
    if isinstance(given, str):
        if given.startswith("local_") and dc is None and not isinstance(n, int) and len(n) > 1:
            raise InvalidArgument(
                f"{letter}={given!r} needs to know which data centre is the local one; "
                "name it with dc= in the ring's URL"
            )
        return LEVELS[given]
    whole = total(n)
    if given > whole:
        raise InvalidArgument(f"{letter}={given} cannot be met, as the bucket has n={whole}")
    offered = {whole: LEVELS["all"], whole // 2 + 1: LEVELS["quorum"], 3: 3, 2: 2, 1: 1}
    if given not in offered:
        raise Unsupported(
            f"Cassandra has no level that waits for {letter}={given} of {whole} replicas; "
            f"it can wait for {', '.join(map(str, sorted(offered)))}"
        )
    return offered[given]


def required(given: Quorum, n: Replication, dc: str | None) -> int:
    """How many replicas that is."""
    if isinstance(given, int):
        return given
    centres, whole = {"": n} if isinstance(n, int) else n, total(n)
    return {
        "quorum": whole // 2 + 1,
        "all": whole,
        "local_quorum": centres.get(dc or "", whole) // 2 + 1,
        "each_quorum": sum(count // 2 + 1 for count in centres.values()),
    }.get(given, 1)
