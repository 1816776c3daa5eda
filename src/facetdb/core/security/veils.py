"""Showing a container as if what is hidden in it were not there.

A veil lies between a transaction and the stored pairs of one container. Reads get the pairs that it
shows, so filters, sorts, plans and counts all work on a smaller database and need not know. Each
model has a subclass, since only the model knows what its bytes mean.

- An index that is made from a hidden field is not in the veiled `Container` at all.
- Any other index has only the entries of records that are shown.
- A write is refused unless the veil permits it. `IndexedSource` writes beneath the veil instead,
  so that hidden fields are kept and every index stays true.

The rule for a subclass: what it shows, and whether it refuses, may depend on the policy and on what
is shown, and on nothing else. The one exception is a write that collides with hidden data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from facetdb.core.access import Privilege
from facetdb.core.layout import OWNER_BYTES, owner_range
from facetdb.core.security import labels, trail
from facetdb.core.security.tables import Path
from facetdb.errors import AccessDenied, InvalidArgument

if TYPE_CHECKING:
    from facetdb.core.catalog import Container, Index
    from facetdb.core.changelog import Image
    from facetdb.core.records import Source
    from facetdb.core.transaction import Pair, Transaction


class Sight(NamedTuple):
    """What a principal's view of one container lacks. Paths are as in `tables.Label`."""

    hidden: frozenset[Path]
    by: frozenset[Path]
    """The fields that hold records' own labels."""
    cells: bool
    """Whether any cell has ever had a label of its own."""
    tokens: frozenset[str]
    """Those that it holds, if `by` or `cells` needs them."""
    parts: frozenset[tuple[Privilege, str]]
    """For each privilege that it has on some parts and not on the whole, those parts."""

    def admits(self, label: Any) -> bool:
        """For a label that the data holds. None is none, and a bad one admits nobody."""
        return label is None or (type(label) is str and _admits(label, self.tokens))

    def granted(self, privilege: Privilege) -> set[str] | None:
        """None unless the privilege is held part by part."""
        return {part for held, part in self.parts if held is privilege} or None

    @property
    def stamp(self) -> str:
        """Equal, in every process, for equal sights."""
        parts = sorted((privilege.name, part) for privilege, part in self.parts)
        spelled = sorted(self.hidden), sorted(self.by), self.cells, sorted(self.tokens), parts
        return blake2b(repr(spelled).encode(), digest_size=12).hexdigest()


class Screen(Protocol):
    """What a transaction needs of a veil. It is called with every veil lifted."""

    def spares(self, start: bytes, end: bytes) -> bool:
        """Whether it is sure to show all of a range as it is, which may then be read directly."""

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        """Those that are not hidden, in order, with their hidden fields removed."""

    def permit(self, txn: Transaction, key: bytes, value: bytes | None) -> None:
        """Raise unless this put, or with None this delete, may be made as it is."""


class Veil:
    """A `Screen` for one version of one container. Threads share it.

    Making one raises `InvalidArgument` if the sight cannot be applied, such as to a primary key.
    The container is then closed to the principal. Every method is called with all veils lifted.
    """

    has_parts = False
    """Whether it enforces `Sight.parts`."""
    unknown: frozenset[Path] = frozenset()
    """Paths of the sight that the container's definition lacks. Such a label cannot be added."""

    def __init__(self, whole: Container, sight: Sight) -> None:
        self.whole, self.sight = whole, sight
        self.hides_records = bool(sight.by) or () in sight.hidden

    def spares(self, start: bytes, end: bytes) -> bool:
        return False

    def hides_index(self, index: Index) -> bool:
        """Whether its entries may depend on a hidden field."""
        raise NotImplementedError

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        raise NotImplementedError

    def permit(self, txn: Transaction, key: bytes, value: bytes | None) -> None:
        raise self.refusal(txn, "parts of it are hidden")

    def past(self, txn: Transaction, images: Sequence[Image]) -> list[Image]:
        """What is shown of one commit's writes to the container, under today's policy."""
        return shown_images(images, partial(self.show, txn))

    def vanished(self, txn: Transaction, container: Container, name: str) -> Source | None:
        """For a feed to go on with, if a source is listed only while it shows a record."""
        return None

    def size(self, txn: Transaction) -> int:
        """The bytes of what is shown. Unlike the others, this is called with the veil in place."""
        return txn.measure(*owner_range(self.whole.id))[1]

    # For the records of an `IndexedSource`

    def check_new(self, txn: Transaction, pairs: Sequence[Pair]) -> None:
        """A record may be given hidden fields when it is made, but not a label that hides it."""
        if self.hides_records and len(self.show(txn, pairs)) < len(pairs):
            raise self.refusal(txn, "the record's label is malformed, or would hide it from you")

    def merged(self, txn: Transaction, key: bytes, stored: bytes, value: bytes) -> bytes:
        """`value` with the hidden fields of `stored`. Raises if it would set or lose any."""
        raise NotImplementedError

    def check_deletion(self, txn: Transaction, key: bytes, stored: bytes) -> None:
        """Whether a record has a value in a hidden field must not show, so none may go."""
        if any(self.sight.hidden):
            raise self.refusal(txn, "deleting a record would destroy its hidden fields")

    def refusal(self, txn: Transaction, why: str) -> AccessDenied:
        said = f"permission denied to change {self.whole}: {why}. This write was not applied."
        return trail.refusal(txn, said, str(self.whole))

    def collision(self, txn: Transaction) -> AccessDenied:
        return self.refusal(txn, "it collides with data that is hidden from you")


class Shut(Veil):
    """Shows none of the container's keys."""

    def hides_index(self, index: Index) -> bool:
        return True

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        return []

    def check_new(self, txn: Transaction, pairs: Sequence[Pair]) -> None:
        raise self.refusal(txn, "its label hides it from you")


class _Entries:
    """The screen of an index, whose values are the keys of records."""

    def __init__(self, veil: Veil, *, hidden: bool) -> None:
        self._veil, self._hidden = veil, hidden

    def spares(self, start: bytes, end: bytes) -> bool:
        return False

    def permit(self, txn: Transaction, key: bytes, value: bytes | None) -> None:
        Veil.permit(self._veil, txn, key, value)

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        if self._hidden:
            return []
        records = txn.get_many({key for _, key in pairs})
        shown = dict(self._veil.show(txn, list(records.items())))
        return [pair for pair in pairs if pair[1] in shown]


def shown_images(
    images: Sequence[Image], show: Callable[[list[Pair]], Iterable[Pair]]
) -> list[Image]:
    """`show` is given all that there was before the writes, and then all that there is after."""
    before = dict(show([(key, old) for key, old, _ in images if old is not None]))
    after = dict(show([(key, new) for key, _, new in images if new is not None]))
    shown = [key for key, _, _ in images if key in before or key in after]
    return [(key, before.get(key), after.get(key)) for key in shown]


def draw(veil: Veil) -> tuple[Container, dict[bytes, Screen]]:
    """The container as it is handed out, and the screens for a transaction, by owner."""
    whole = veil.whole
    if veil.sight.parts and not veil.has_parts:
        raise InvalidArgument(f"only parts of {whole} are granted, and it has none")
    shown = tuple(index for index in whole.indexes if not veil.hides_index(index))

    def screens() -> Iterator[tuple[int, Screen]]:
        yield whole.id, veil
        for index in whole.indexes:
            if veil.hides_records or index not in shown:
                yield index.id, _Entries(veil, hidden=index not in shown)

    by_owner = {owner.to_bytes(OWNER_BYTES): screen for owner, screen in screens()}
    return replace(whole, indexes=shown, veil=veil), by_owner


@lru_cache(maxsize=4096)
def _admits(label: str, tokens: frozenset[str]) -> bool:
    try:
        return labels.satisfied(label, tokens)
    except InvalidArgument:
        return False
