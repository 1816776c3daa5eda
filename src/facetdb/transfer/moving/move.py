"""What every source shares: the transaction, the account of the copy, and its errors."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from facetdb.core import catalog
from facetdb.core.batches import weighed
from facetdb.core.runners import Within
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import (
    AccessDenied,
    AlreadyExists,
    Busy,
    Conflict,
    Error,
    InvalidArgument,
    StorageError,
)
from facetdb.transfer.files import Progress

T = TypeVar("T")

Define = Callable[[Transaction, str], None]
"""Runs one SQL statement, which can reach no file."""

BATCH_RECORDS, BATCH_BYTES = 1000, 8 << 20
NOTHING = "Nothing was copied"


class Copied(NamedTuple):
    name: str
    noun: str
    """What is counted: "key", "document", "row", "node" or "edge"."""
    records: int
    """Counted in the copy."""
    at_source: int
    """Counted by the source. One that has no snapshots is asked afterwards."""


class Remark(NamedTuple):
    subject: str
    reason: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"


class MoveReport(NamedTuple):
    source: str
    """Without its password and options."""
    copied: list[Copied]
    changed: list[Remark]
    """What is in the copy, but not as the source has it."""
    not_carried: list[Remark]
    left_behind: list[Remark]
    """Those of either list that mean the copy lacks data, and not only a definition."""


class Move:
    def __init__(self, txn: Transaction, define: Define, progress: Progress | None) -> None:
        self.txn, self.runner, self.source = txn, Within(txn), ""
        self._define, self._progress = define, progress
        self._copied: list[Copied] = []
        self._changed: list[Remark] = []
        self._left: list[Remark] = []
        self._data_left: list[Remark] = []
        self._skipped: Counter[str] = Counter()
        self._first_reason: dict[str, str] = {}

    def report(self) -> MoveReport:
        return MoveReport(self.source, self._copied, self._changed, self._left, self._data_left)

    def change(self, subject: str, reason: str) -> None:
        self._changed.append(Remark(subject, reason))

    def leave(self, subject: str, reason: object, *, is_data: bool = False) -> None:
        self._left.append(Remark(subject, str(reason).partition("\n")[0]))
        if is_data:
            self._data_left.append(self._left[-1])

    def skip(self, name: str, reason: object) -> None:
        """Leave out one record. `verify` makes one remark of all those of a container."""
        self._skipped[name] += 1
        self._first_reason.setdefault(name, str(reason))

    def tell(self, name: str, done: int, expected: int, doing: str = "Copying") -> None:
        if self._progress is not None:
            share = min(done / expected, 1) if expected > 0 else None
            self._progress(f"{doing} {name}", done, share)

    def refusal(self, step: Callable[[], object]) -> Error | None:
        """Try a definition, which leaves nothing if it is refused."""
        try:
            self.txn.atomically(lambda _: step())
        except (StorageError, Conflict, Busy):
            raise
        except Error as error:
            return error
        return None

    def attempt(self, subject: str, step: Callable[[], object], *, is_data: bool = False) -> bool:
        """`refusal`, and list the subject if there is one."""
        if (error := self.refusal(step)) is not None:
            self.leave(subject, error, is_data=is_data)
        return error is None

    def sql(self, text: str) -> None:
        self._define(self.txn, text)

    def count(self, prefix: bytes) -> int:
        return sum(map(len, self.txn.pages(prefix, prefix_end(prefix))))

    def claim(self, places: Iterable[tuple[str, str]]) -> None:
        """Refuse the whole copy if any of these containers is there already."""
        found = (catalog.entry(self.txn, namespace, name) for namespace, name in places if name)
        if names := [str(each) for each in found if each is not None]:
            raise taken(names)

    def verify(
        self, name: str, noun: str, written: int, stored: int, at_source: int, *, live: bool
    ) -> None:
        """The copy must hold what was written. Only a `live` source may count otherwise."""
        skipped = self._skipped.pop(name, 0)
        read = written + skipped
        if stored != written or (read != at_source and not live):
            raise StorageError(
                f"{name} has {at_source:,} {noun}s at the source, of which {read:,} were read and "
                f"{stored:,} arrived. {NOTHING}."
            )
        if skipped:
            reason = f"the first was refused because {self._first_reason[name]}"
            self.leave(f"{skipped:,} of the {noun}s of {name}", reason, is_data=True)
        if read != at_source:
            self.change(
                name,
                f"it changed during the copy: {read:,} {noun}s were read, and the source then "
                f"had {at_source:,}",
            )
        if read < at_source:
            self._data_left.append(self._changed[-1])
        self._copied.append(Copied(name, noun, stored, at_source))

    @contextmanager
    def reading(
        self,
        url: str,
        failures: tuple[type[Exception], ...],
        denies: Callable[[Any], bool],
    ) -> Iterator[None]:
        """A driver's errors as ours. None is chained, since it may quote the URL."""
        self.source = name_of(url)
        try:
            yield
        except Error:
            raise
        except failures as error:
            kind = AccessDenied if denies(error) else StorageError
            said = without_secrets(str(error), url).strip().rstrip(".")
            raise kind(f"cannot read {self.source}: {said}. {NOTHING}.") from None


def taken(names: list[str]) -> AlreadyExists:
    listed = ", ".join(names[:5]) + f" and {len(names) - 5:,} more" * (len(names) > 5)
    return AlreadyExists(
        f"the database already has {listed}. {NOTHING}; rename or remove what is there, or copy "
        "to another database."
    )


def malformed(form: str) -> InvalidArgument:
    return InvalidArgument(
        f"the source's URL is malformed or has an unknown option. Its form is {form}, and any of "
        "@ / ? # % in a password must be percent-encoded."
    )


def name_of(url: str) -> str:
    """A URL without its log-in and options. If it is unclear where those end, it is refused."""
    scheme, _, rest = url.partition("://")
    login, _, place = rest.rpartition("@")
    if set(login) & set("/?#"):
        raise malformed(f"{scheme}://user:password@host:port/database")
    return f"{scheme}://{place.partition('?')[0]}"


def without_secrets(text: str, url: str) -> str:
    login, _, place = url.partition("://")[2].rpartition("@")
    options = (pair.partition("=") for pair in place.partition("?")[2].split("&"))
    secrets = [
        login.partition(":")[2],
        *(v for name, _, v in options if "password" in name.lower()),
    ]
    for secret in filter(None, secrets):
        text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text


def label(namespace: str, name: str) -> str:
    return name if namespace == catalog.MAIN else f"{namespace}.{name}"


def batches(items: Iterable[T], size: Callable[[T], int] = lambda _: 0) -> Iterator[list[T]]:
    return weighed(items, size, BATCH_BYTES, BATCH_RECORDS)
