"""What a statement runs in: a client, a transaction as SQL sees it, and its own parameters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any
from uuid import UUID, uuid4

from facetdb.core.access import OWNER, SELECT, UPDATE
from facetdb.core.security import gate, policy
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import Cancelled, QueryError, Unsupported
from facetdb.models.tables import sequences
from facetdb.sql import names
from facetdb.sql.draws import Draws
from facetdb.sql.settings import DEFAULTS, Settings
from facetdb.sql.syntax.common import Parameters
from facetdb.sql.unit import Unit

if TYPE_CHECKING:
    from facetdb.core.catalog import Container
    from facetdb.models.warehouse.reading import Scan
    from facetdb.sql.duck.views import View
    from facetdb.sql.reading.planner import Planner

MAX_UNWRITTEN_BYTES = 1 << 30
"""What a served client's open transaction may hold in memory."""

LOCATIONS, SCRIPTS = "locations", "scripts"
LOCAL, SPARK = ENGINES = "local", "spark"

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(eq=False, slots=True)
class Client:
    """Whoever gives the statements, and what lasts from one of them to the next."""

    confined: bool = False
    """Whether it may read the database, but nothing else on this machine."""
    permits: Collection[str] = ()
    """Which of `LOCATIONS` and `SCRIPTS` its server allows all the same."""
    served: bool = False
    """Whether it speaks PostgreSQL's protocol, and so expects its names and a result in parts."""
    engine: str = LOCAL
    """Where its queries are evaluated; see `lowering`."""
    files: Mapping[str, str] = field(default_factory=dict)
    """What ADD FILE has given its scripts: paths by their base names. Replace it to change it."""
    settings: Settings = DEFAULTS
    lasting: Settings = DEFAULTS
    """The settings without those that end with the transaction."""
    drawn: dict[int | None, int] = field(default_factory=dict)
    """The last value from each sequence, by its id, and under None the last of all."""
    database: str = "facetdb"
    number: int = 0

    def assign(self, values: Mapping[str, str | None], initial: Settings, *, local: bool) -> None:
        """SET and RESET. None puts back what is in `initial`, for one setting or for "all"."""
        for name, value in values.items():
            if name == "all" and value is None:
                self.settings = self.lasting = initial
            else:
                given = initial.values.get(name, "") if value is None else value
                self.change(name, given, local=local)

    def change(self, name: str, value: str, *, local: bool) -> None:
        self.settings = self.settings.with_value(name, value)
        if not local and name != "transaction_read_only":
            self.lasting = self.lasting.with_value(name, value)
        if not local and name == "default_transaction_read_only":
            self.lasting = self.lasting.with_value("transaction_read_only", value)


class Context:
    """A `formulas.Surroundings`. Each attempt at a statement has a new one."""

    __slots__ = (
        "_draws",
        "_taken",
        "client",
        "faults",
        "inferred",
        "interrupted",
        "is_whole",
        "lent",
        "made",
        "params",
        "scans",
        "target",
        "txn",
        "unit",
    )

    def __init__(
        self,
        txn: Transaction,
        client: Client,
        unit: Unit,
        params: Parameters = (),
        draws: Draws | None = None,
    ) -> None:
        self.txn, self.client, self.unit, self.params = txn, client, unit, params
        self._draws, self._taken = draws, 0
        self.target: Container | None = None
        """What it changes, if it is an INSERT, an UPDATE or a DELETE."""
        self.inferred = False
        """Whether it has used types that come from a source's records."""
        self.interrupted = False
        """Whether DuckDB was told to stop it, which a function of ours that waits must heed."""
        self.is_whole = False
        """Whether it is a query that is all of its transaction, and so may `let_go`."""
        self.lent: Collection[str] = ()
        """The sequences, as it spells them, of the column's default that is being computed."""
        self.made: dict[str, View] = {}
        """Rows that it has made on the way, by their names in `names.INTERNAL`."""
        self.scans: dict[object, Scan] = {}
        """Its readings of Hive tables."""
        self.faults: list[Mapping[str, int]] = []
        """What was wrong with each script's output, as a scan counts it."""

    @property
    def is_confined(self) -> bool:
        """A user's query must not read files, for the owner's mirror is one."""
        return self.client.confined or self.txn.principal.user != OWNER.user

    def counters(self) -> dict[str, int]:
        """Of the rows of Hive tables and scripts that did not parse, as far as they are read."""
        counted = [*self.faults, *(scan.counters for scan in self.scans.values())]
        return dict(sum(map(Counter, counted), Counter[str]()))

    def require_local(self, what: str) -> None:
        """For work on rows that only this process can do."""
        if self.client.engine != LOCAL:
            raise Unsupported(f"{what} cannot run on Spark; run it with engine='local'")

    def keep(self, view: View) -> str:
        """Give made rows a name, by which the rest of the statement can read them."""
        self.made[name := f"made {len(self.made)}"] = view
        return names.internal(name)

    @property
    def user(self) -> str:
        """Until there are users, a client has whatever name it gave."""
        if not self.txn.principal.is_guest:
            return self.txn.principal.user
        is_open = policy.of(self.txn).founding is None
        return self.client.settings["session_authorization"] if is_open else OWNER.user

    def setting(self, name: str) -> str:
        if name.lower() == "is_superuser":
            return "on" if policy.rights(self.txn).total else "off"
        return self.user if name.lower() == "session_authorization" else self.client.settings[name]

    @property
    def zone(self) -> tzinfo:
        return self.client.settings.zone

    @property
    def now(self) -> datetime:
        if self.unit.now is None:
            self.unit.now = _EPOCH + timedelta(milliseconds=self.txn.now)
        return self.unit.now

    @property
    def planner(self) -> Planner:
        """DuckDB is loaded by the first statement that needs it."""
        self.take_time()
        from facetdb.sql.reading.planner import Planners

        return self.txn.store.owned(Planners).here()

    def heed(self) -> None:
        """For a function that waits, on a thread of DuckDB's: raise if the query is stopped."""
        if self.interrupted:
            raise Cancelled

    def take_time(self) -> None:
        """Call it before so much as importing what needs DuckDB. See `Transaction.spend`."""
        self.txn.spend(UNBOUNDED)

    def spend(self, rows: int) -> None:
        """Call it before working through some rows. It is also where a statement is stopped."""
        self.txn.spend(10 * rows)
        is_remote = self.client.served or self.client.confined
        if is_remote and self.txn.unwritten_bytes > MAX_UNWRITTEN_BYTES:
            raise QueryError(
                f"an open transaction may hold {MAX_UNWRITTEN_BYTES >> 20:,} MB of writes. Commit "
                "more often, or run this as a statement on its own, which has no limit."
            ).coded("54000")

    def next_value(self, sequence: str) -> int:
        lent = names.default_sequence(self, sequence) if sequence in self.lent else None
        container = lent or names.sequence(self, sequence, UPDATE)
        counter, txn = sequences.of(container), self.txn
        count = self._draw(counter.epoch, lambda: txn.store.ids.serial(txn, counter.epoch))
        value = counter.value(count, str(container))
        self.client.drawn[container.id] = self.client.drawn[None] = value
        if lent and not gate.allows(txn, SELECT, lent.namespace, lent.name):
            del self.client.drawn[None]  # It may have gone into a hidden column.
        return value

    def random_uuid(self) -> UUID:
        drawn: UUID = self._draw("uuid", lambda: (uuid4(), True))
        return drawn

    def _draw(self, source: str, make: Callable[[], tuple[Any, bool]]) -> Any:
        at, self._taken = self._taken, self._taken + 1
        return make()[0] if self._draws is None else self._draws.take(at, source, make)


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise Unsupported(f"the engine {engine!r} is not supported; it is 'local' or 'spark'")
