"""A table's options: how each is read, and what it is unless it is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from facetdb.models.wide.cql.errors import BadConfiguration, Invalid, unsupported
from facetdb.models.wide.cql.schema import options, tuning
from facetdb.models.wide.cql.schema.options import Written
from facetdb.models.wide.cql.schema.tables import GRACE_SECONDS, MAX_TTL


class Property(NamedTuple):
    read: Callable[[str, Written], Any]
    default: Written


def _cdc(name: str, value: Written) -> bool:
    if options.flag(name, value):
        raise unsupported("cdc = true", "read the table's changes from the change feed")
    return False


def _extensions(name: str, value: Written) -> dict[str, bytes]:
    if value:
        raise unsupported("the extensions of a table", "leave the option out")
    return {}


PROPERTIES = {
    "additional_write_policy": Property(tuning.retry_policy, "99p"),
    "allow_auto_snapshot": Property(options.flag, "true"),
    "bloom_filter_fp_chance": Property(options.chance(6.72e-5), "0.01"),
    "caching": Property(tuning.caching, {"keys": "ALL"}),
    "cdc": Property(_cdc, "false"),
    "comment": Property(options.text, ""),
    "compaction": Property(tuning.compaction, {"class": "SizeTieredCompactionStrategy"}),
    "compression": Property(tuning.compression, {"class": "LZ4Compressor"}),
    "memtable": Property(tuning.memtable, "default"),
    "crc_check_chance": Property(options.chance(0), "1"),
    "default_time_to_live": Property(options.integer(0, MAX_TTL), "0"),
    "extensions": Property(_extensions, {}),
    "gc_grace_seconds": Property(options.integer(0), str(GRACE_SECONDS)),
    "incremental_backups": Property(options.flag, "true"),
    "max_index_interval": Property(options.integer(1), "2048"),
    "memtable_flush_period_in_ms": Property(options.integer(0), "0"),
    "min_index_interval": Property(options.integer(1), "128"),
    "read_repair": Property(tuning.read_repair, "BLOCKING"),
    "speculative_retry": Property(tuning.retry_policy, "99p"),
}
"""In the order of DESCRIBE."""
NAMES = (*PROPERTIES, "id")
DEFAULTS = {name: each.read(name, each.default) for name, each in PROPERTIES.items()}


def initial(given: Mapping[str, Written], *, counts: bool) -> dict[str, Any]:
    chosen = changed({}, given, counts=counts)
    leveled = in_force(chosen)["compaction"]["class"] == tuning.LEVELED
    if leveled and "bloom_filter_fp_chance" not in given:
        chosen["bloom_filter_fp_chance"] = 0.1
    return chosen


def changed(
    before: Mapping[str, Any], given: Mapping[str, Written], *, counts: bool
) -> dict[str, Any]:
    """What is to be stored. An option that is given the value it has is left as it is."""
    was = in_force(before)
    read = {name: PROPERTIES[name].read(name, value) for name, value in given.items()}
    now = was | read
    if now["min_index_interval"] > now["max_index_interval"]:
        raise BadConfiguration("min_index_interval cannot exceed max_index_interval")
    if counts and now["default_time_to_live"]:
        raise Invalid("counters do not expire, so their table takes no default_time_to_live")
    return {**before, **{name: value for name, value in read.items() if value != was[name]}}


def in_force(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {**DEFAULTS, **stored}
