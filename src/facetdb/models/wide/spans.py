"""Sets of rows or of qualifiers, as ranges of packed bytes that are in order and apart."""

from collections.abc import Sequence

from facetdb.core.keyset import Range, merge
from facetdb.core.tuples import open_bytes, pack_bytes, prefix_end
from facetdb.models.wide.cells import EVERY


def exactly(*names: bytes) -> list[Range]:
    return merge((packed, prefix_end(packed)) for packed in map(pack_bytes, names))


def beginning(*prefixes: bytes) -> list[Range]:
    return merge(map(open_bytes, prefixes))


def below(name: bytes) -> list[Range]:
    return [(EVERY[0], pack_bytes(name))]


def above(name: bytes) -> list[Range]:
    return [(prefix_end(pack_bytes(name)), EVERY[1])]


def common(some: Sequence[Range], others: Sequence[Range]) -> list[Range]:
    return _outside(merge(_outside(some) + _outside(others)))


def _outside(spans: Sequence[Range]) -> list[Range]:
    edges = [EVERY[0], *(edge for span in merge(spans) for edge in span), EVERY[1]]
    return merge(zip(edges[::2], edges[1::2], strict=True))
