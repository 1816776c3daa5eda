"""A wide table's definition, and the column names that refer to it.

    {"families": {name: {"number": 1, "max_versions": 3, "time_to_live": seconds}},
     "dropped": [[number, name], ...]}

"time_to_live" and "dropped" may be missing. Keys hold a family's number and not its name, which
is shorter, and lets a name be dropped and used again. A dropped family has no keys. It is listed,
the earliest first, so that the change feed can still name the cells that it had.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from facetdb.core import catalog
from facetdb.core.access import Privilege
from facetdb.core.catalog import Container
from facetdb.core.security import trail
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, NotFound, Unsupported
from facetdb.models.wide import cells
from facetdb.models.wide.arguments import WrongType, as_bytes, as_integer, brief, shown
from facetdb.models.wide.cells import ALL_VERSIONS, MAX_FAMILIES, Family

MODEL = "wide"
DEFAULT_VERSIONS = 3
FOR_EVER = (1 << 31) - 1
"""HBase's `time_to_live` for cells that never expire."""

_FIXED_OPTIONS = {
    "compression": b"NONE",
    "in_memory": False,
    "bloom_filter_type": b"NONE",
    "bloom_filter_vector_size": 0,
    "bloom_filter_nb_hashes": 0,
    "block_cache_enabled": False,
}
"""happybase's other options, each with the one value that is true here."""

Selection = list[tuple[Family, set[bytes] | None]]
"""Families in order of name, each with the qualifiers wanted, or None for all."""


class Families:
    """One table's families. Get it with `lookup`, or `container.derived(Families)`."""

    __slots__ = ("_granted", "by_name", "by_prefix", "container")

    def __init__(self, container: Container) -> None:
        self.container = container
        self.by_name: dict[bytes, Family] = {}
        for name, entry in sorted(container.definition["families"].items()):
            seconds = entry.get("time_to_live")
            self.by_name[name.encode()] = Family(
                name.encode(),
                cells.family_prefix(container, entry["number"]),
                entry["max_versions"],
                None if seconds is None else seconds * 1000,
            )
        self.by_prefix = {family.prefix: family for family in self.by_name.values()}
        self._granted: dict[tuple[Privilege, ...], _Granted] = {}

    def granted(self, txn: Transaction, *needs: Privilege) -> Families:
        """Those on which the principal has all of `needs`, with which the table was opened."""
        veil = self.container.veil
        if veil is None or not veil.sight.parts:
            return self
        if needs not in self._granted:
            self._granted[needs] = _Granted(self, needs)
        return self._granted[needs].within(txn)

    def family(self, name: bytes) -> Family:
        family = self.by_name.get(name)
        if family is None:
            raise NotFound(
                f"the wide table {self.container} has no family named {shown(name)!r:.80}, only "
                f"{', '.join(map(shown, self.by_name))}. Nothing was changed."
            )
        return family

    def column(self, column: bytes) -> tuple[Family, bytes | None]:
        """The family and qualifier of "family:qualifier". Without a colon there is no qualifier."""
        name, colon, qualifier = column.partition(b":")
        return self.by_name.get(name) or self.family(name), qualifier if colon else None

    def one_column(self, column: bytes) -> tuple[Family, bytes]:
        family, qualifier = self.column(column)
        if qualifier is None:
            raise InvalidArgument(
                f"{shown(column)} is a family, not a column. Nothing was changed; write "
                f"{shown(column)}:qualifier, where the qualifier may be empty."
            )
        return family, qualifier

    def select(self, columns: Sequence[bytes] | None) -> Selection:
        """What a read asks for. There "family" and "family:" both mean the whole family."""
        if not columns:
            return [(family, None) for family in self.by_name.values()]
        wanted: dict[Family, set[bytes]] = {}
        for family, qualifier in map(self.column, columns):
            wanted.setdefault(family, set()).add(qualifier or b"")
        return [(family, None if b"" in some else some) for family, some in sorted(wanted.items())]


class _Granted(Families):
    """Naming any other family is refused, whether or not it exists."""

    __slots__ = ("_parts", "_txn")

    _txn: Transaction

    def __init__(self, table: Families, needs: Sequence[Privilege]) -> None:
        assert table.container.veil is not None
        self.container = table.container
        self._parts = {need: table.container.veil.sight.granted(need) for need in needs}
        self.by_name = {name: f for name, f in table.by_name.items() if not self._lacks(name)}
        self.by_prefix = {family.prefix: family for family in self.by_name.values()}

    def within(self, txn: Transaction) -> _Granted:
        """A copy that records its refusals there."""
        bound = object.__new__(_Granted)
        bound.container, bound._parts, bound._txn = self.container, self._parts, txn
        bound.by_name, bound.by_prefix = self.by_name, self.by_prefix
        return bound

    def family(self, name: bytes) -> Family:
        if lacking := self._lacks(name):
            what = f"{self.container}.{shown(name):.255}"
            said = f"{self._txn.principal.user} has not been granted {lacking[0].name} on {what}"
            raise trail.refusal(self._txn, f"permission denied: {said}", what)
        return super().family(name)

    def _lacks(self, name: bytes) -> list[Privilege]:
        return [need for need, parts in self._parts.items() if parts and shown(name) not in parts]


def names_by_prefix(container: Container) -> dict[bytes, str]:
    """Of every family, the dropped ones included."""
    named = [(entry["number"], name) for name, entry in container.definition["families"].items()]
    named += container.definition.get("dropped", ())
    return {cells.family_prefix(container, number): name for number, name in named}


def lookup(txn: Transaction, namespace: str, name: str, *needs: Privilege) -> Families:
    container = catalog.lookup(txn, namespace, name, MODEL, *needs)
    if container is None:
        label = name if namespace == catalog.MAIN else f"{namespace}.{name}"
        raise NotFound(f"there is no wide table named {label}; create_wide makes one")
    return container.derived(Families)


def define(families: Mapping[Any, Mapping[str, Any] | None]) -> dict[str, Any]:
    """The definition for families given as to happybase's `create_table`."""
    if not isinstance(families, Mapping):
        raise WrongType(f"families is a dict such as {{'content': {{}}}}, not {brief(families)}")
    if not 0 < len(families) <= MAX_FAMILIES:
        raise InvalidArgument(f"a wide table has 1 to {MAX_FAMILIES} families, not {len(families)}")
    defined: dict[str, Any] = {}
    for number, (given, options) in enumerate(families.items(), start=1):
        name = family_name(given)
        if name in defined:
            raise InvalidArgument(f"the family {name} is given twice")
        defined[name] = new_entry(name, number, options)
    return {"families": defined}


def new_entry(name: str, number: int, options: Mapping[str, Any] | None) -> dict[str, Any]:
    return changed_entry(name, {"number": number, "max_versions": DEFAULT_VERSIONS}, options)


def changed_entry(
    name: str, entry: Mapping[str, Any], options: Mapping[str, Any] | None
) -> dict[str, Any]:
    """A family's entry in the definition, with the options that are given."""
    if not isinstance(options, Mapping | None):
        raise WrongType(f"the options of the family {name} are a dict, not {brief(options)}")
    changed = dict(entry)
    for option, value in (options or {}).items():
        what = f"the option {option if isinstance(option, str) else brief(option)} of {name}"
        if option == "max_versions":
            changed[option] = as_integer(value, what, 1, ALL_VERSIONS)
        elif option == "time_to_live":
            changed[option] = FOR_EVER if value is None else as_integer(value, what, 1, FOR_EVER)
        elif not _changes_nothing(name, option, value):
            raise Unsupported(
                f"{what} is not supported; a family has max_versions and time_to_live. Nothing "
                "was changed."
            )
    if changed.get("time_to_live") == FOR_EVER:
        del changed["time_to_live"]
    return changed


def describe(family: Family) -> dict[str, Any]:
    """A family's settings, with every field that happybase reports."""
    return {
        "name": family.name + b":",
        "max_versions": family.max_versions,
        **_FIXED_OPTIONS,
        "time_to_live": FOR_EVER if family.lifetime is None else family.lifetime // 1000,
    }


def family_name(given: Any) -> str:
    raw = as_bytes(given, "a family name").removesuffix(b":")
    name = shown(raw)
    catalog.check_name(name, "family name")
    if name.encode() != raw or ":" in name:
        raise InvalidArgument(f"a family name is UTF-8 text without a colon, unlike {brief(given)}")
    return name


def _changes_nothing(name: str, option: str, value: Any) -> bool:
    """Whether an option only repeats what `describe` says."""
    if option == "name":
        return family_name(value) == name
    if isinstance(value, str):
        value = as_bytes(value, "a family's option")
    return isinstance(value, bytes | int) and _FIXED_OPTIONS.get(option) == value
