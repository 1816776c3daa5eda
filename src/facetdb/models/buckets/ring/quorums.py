"""R and W as users give them."""

from __future__ import annotations

from facetdb.errors import InvalidArgument

NAMES = ("one", "quorum", "all", "local_one", "local_quorum", "each_quorum")
ANY = "any"
"""A write that only a hint holds will do."""


def check(r: object, w: object) -> None:
    for letter, given, names in (("r", r, NAMES), ("w", w, (*NAMES, ANY))):
        if given is not None and given not in names and not (type(given) is int and given > 0):
            said = f"{letter} is a number of replicas, or one of {', '.join(names)}"
            raise InvalidArgument(f"{said}; not {given!r:.80}")
