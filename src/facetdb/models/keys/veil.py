"""Which names of keys and channels a principal may use: its grants' patterns, less its labels'.

Only heads are screened, since nothing leads to an element but its head. That serves SQL, export and
the change feed. Commands may also write what they cannot read, so they go by `guard` instead.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from facetdb.core.access import SELECT, Privilege
from facetdb.core.catalog import Container
from facetdb.core.security import trail
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import InvalidArgument
from facetdb.models.keys import elements, events, heads, keyspace, patterns
from facetdb.models.keys.replies import excerpt

Needs = tuple[Privilege, ...]
Test = Callable[[bytes], object]


class KeyVeil(Veil):
    """It knows only the privileges held by pattern. Ask the gate first whether one is held."""

    has_parts = True

    def __init__(self, whole: Container, sight: Sight) -> None:
        if sight.by or sight.cells or any(len(path) != 1 for path in sight.hidden):
            raise InvalidArgument("keys are labelled by patterns of their names, and no other way")
        super().__init__(whole, sight)
        self.hides_records = True
        self._hidden = _any_of(path[0] for path in sight.hidden)
        self.hides: Test = re.compile(self._hidden, re.DOTALL).match
        self.open_to: Callable[[Needs], Test] = cache(self._test)
        """Whether a name is within the patterns of all these privileges, and is not hidden."""
        self._heads = whole.space(keyspace.HEADS)

    def fault(self, needs: Needs, name: bytes) -> str | None:
        """Why a name may not be used. A hidden one may, as a missing key, except to create it."""
        if self.open_to(needs)(name):
            return None
        for need in needs:
            granted = self.sight.granted(need)
            if granted and not re.match(_any_of(granted), name, re.DOTALL):
                return f"has not been granted {need.name} on '{excerpt(name)}'"
        if Privilege.INSERT in needs:
            return f"does not satisfy the label of '{excerpt(name)}', so nothing was written"
        return None

    def require(self, txn: Transaction, needs: Needs, name: bytes) -> None:
        if fault := self.fault(needs, name):
            said = f"permission denied: {txn.principal.user} {fault}"
            raise trail.refusal(txn, said, str(self.whole))

    def require_channel(
        self, txn: Transaction, need: Privilege, channel: bytes, message: bytes | None = None
    ) -> None:
        if (name := events.subject(channel, message)) is not None:
            self.require(txn, (need,), name)
        if need is not SELECT and self.hides(channel):
            self.require(txn, (need,), channel)

    def hears(self, channel: bytes, message: bytes | None = None) -> bool:
        """A keyspace notification is as readable as the key that it names."""
        name = events.subject(channel, message)
        return not self.hides(channel) and (name is None or bool(self.open_to((SELECT,))(name)))

    def shows(self, key: bytes) -> bool:
        if not key.startswith(self._heads):
            return True
        return bool(self.open_to((SELECT,))(keyspace.name_of(key)))

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        return [pair for pair in pairs if self.shows(pair[0])]

    def size(self, txn: Transaction) -> int:
        """Elements are not screened, so only those of the heads that are shown may be counted."""
        total = 0
        for key, stored in txn.scan(self._heads, prefix_end(self._heads)):
            total += len(key) + len(stored)
            if value_id := heads.decode(stored).value_id:
                anchor = elements.anchor(self.whole, value_id)
                total += txn.measure(anchor, prefix_end(anchor))[1]
        return total

    def _test(self, needs: Needs) -> Test:
        """One expression with no idle part, since every command pays for it."""
        granted = {_any_of(each) for need in needs if (each := self.sight.granted(need))}
        *others, last = granted or [b""]
        ahead = [b"(?=%b)" % each for each in others]
        ahead += [b"(?!%b)" % self._hidden] * bool(self.sight.hidden)
        return re.compile(b"".join((*ahead, last)), re.DOTALL).match


def _any_of(globs: Iterable[str]) -> bytes:
    """An expression for the whole of a name."""
    choices = [patterns.expression(glob.encode()) for glob in sorted(globs)]
    return rb"(?:%b)\Z" % b"|".join(choices or [b"(?!)"])
