"""`kv.strings`: one record to a key.

The change log lacks the chunks of a long string that a commit did not write. A change then has
None for the value on the side that is not known in full.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from facetdb.core.bytetext import render
from facetdb.core.changelog import Image
from facetdb.core.records import Difference, Record, Rows
from facetdb.core.transaction import Pair, Transaction
from facetdb.models.keys import elements
from facetdb.models.keys.heads import STRING, Head
from facetdb.models.keys.kinds import chunks
from facetdb.models.keys.sources.base import EXPIRES_AT, KEY, VALUE, KeySource, expiry_of

_BYTES_AT_ONCE = 4 << 20


class Strings(KeySource):
    name = "strings"
    kind = STRING
    columns = (KEY, VALUE, EXPIRES_AT)
    identity = (KEY.name,)

    def rows(self, txn: Transaction, pairs: Sequence[Pair]) -> Iterator[Rows]:
        found, weight = Rows([], []), 0
        for key, stored in pairs:
            if (head := self._head(stored)) is None:
                continue
            value = chunks.read(txn, self.container, head)
            found.keys.append(key)
            found.records.append(self._record(key, head, value))
            if (weight := weight + len(value)) >= _BYTES_AT_ONCE:
                yield found
                found, weight = Rows([], []), 0
        yield found

    def differences(self, images: Sequence[Image]) -> Iterator[Difference]:
        by_value: dict[bytes, list[Image]] = defaultdict(list)
        for image in images:
            anchor = elements.anchor_of(self.container, image[0])
            if anchor is not None and anchor != image[0]:
                by_value[anchor].append(image)

        def written(head: Head | None) -> Sequence[Image]:
            if head is None or not head.value_id:
                return ()
            return by_value.get(elements.anchor(self.container, head.value_id), ())

        def side(key: bytes, head: Head | None, after: bool) -> Record | None:
            if head is None:
                return None
            pairs = [(at, chunk) for at, *both in written(head) if (chunk := both[after])]
            return self._record(key, head, chunks.among(self.container, head, pairs))

        for key, *stored in images:
            if not key.startswith(self.prefix):
                continue
            old, new = map(self._head, stored)
            if old == new and all(was == now for _, was, now in written(new)):
                continue
            before, after = side(key, old, False), side(key, new, True)
            if before != after or (after is not None and after[VALUE.name] is None):
                yield Difference({KEY.name: self._name(key)}, before, after)

    def _record(self, key: bytes, head: Head, value: bytes | None) -> Record:
        shown = None if value is None else render(value)
        return {"key": self._name(key), "value": shown, "expires_at": expiry_of(head)}


SOURCES = [Strings]
