"""The options that tune Cassandra's storage and replication, and have no effect here.

They are checked and completed as Cassandra does it, so that a schema which works here works there,
and reads the same.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from facetdb.models.wide.cql.errors import BadConfiguration, Invalid
from facetdb.models.wide.cql.schema import options
from facetdb.models.wide.cql.schema.options import BOOLEAN, Test, Written, like, number, whole

DATA_CENTER = "datacenter1"
LOCATORS = "org.apache.cassandra.locator."
_COMPACTIONS = "org.apache.cassandra.db.compaction."
_COMPRESSORS = "org.apache.cassandra.io.compress."
LEVELED = _COMPACTIONS + "LeveledCompactionStrategy"

_FACTOR = "replication_factor"
_LONG = 2**63 - 1
_SIZE = like(r"[0-9]+(\.[0-9]+)? ?([KMGT]i)?B")
_LEVEL = r"\s*(N|[LT][0-9]+|[+-]?[0-9]+)\s*"
_THRESHOLDS = {"min_threshold": "4", "max_threshold": "32"}
_ANY_COMPACTION: dict[str, Test] = {
    "enabled": BOOLEAN,
    "log_all": BOOLEAN,
    "only_purge_repaired_tombstones": BOOLEAN,
    "provide_overlapping_tombstones": like("(?i:none|row|cell)"),
    "tombstone_compaction_interval": whole(0, _LONG),
    "tombstone_threshold": number(0),
    "unchecked_tombstone_compaction": BOOLEAN,
}
_TIERED = _ANY_COMPACTION | {
    **dict.fromkeys(_THRESHOLDS, whole(2)),
    "bucket_high": number(0),
    "bucket_low": number(0),
    "min_sstable_size": whole(0, _LONG),
}
_EXPIRING: dict[str, Test] = {
    "expired_sstable_check_frequency_seconds": whole(0, _LONG),
    "unsafe_aggressive_sstable_expiration": BOOLEAN,
}
_STRATEGIES: dict[str, dict[str, Test]] = {
    "SizeTieredCompactionStrategy": _TIERED,
    "LeveledCompactionStrategy": {
        **_TIERED,
        "fanout_size": whole(1),
        "single_sstable_uplevel": BOOLEAN,
        "sstable_size_in_mb": whole(1),
    },
    "TimeWindowCompactionStrategy": {
        **_TIERED,
        **_EXPIRING,
        "compaction_window_size": whole(1),
        "compaction_window_unit": like("MINUTES|HOURS|DAYS"),
        "timestamp_resolution": like("(MILLI|MICRO|NANO)?SECONDS"),
    },
    "UnifiedCompactionStrategy": {
        **_ANY_COMPACTION,
        **_EXPIRING,
        **dict.fromkeys(("flush_size_override", "min_sstable_size", "target_sstable_size"), _SIZE),
        "base_shard_count": whole(1),
        "max_sstables_to_compact": whole(-options.MAX_INT),
        "overlap_inclusion_method": like("(?i:none|single|transitive)"),
        "scaling_parameters": like(f"{_LEVEL}(,{_LEVEL})*"),
        "sstable_growth": like(r"0?\.[0-9]+|[01](\.0*)?|(100|[0-9]{1,2}(\.[0-9]+)?)%"),
    },
}
_ANY_COMPRESSION: dict[str, Test] = {
    "chunk_length_in_kb": lambda size: whole(1, 2**20)(size) and int(size).bit_count() == 1,
    "min_compress_ratio": lambda ratio: number(1)(ratio) or number(0, 0)(ratio),
}
_CODECS: dict[str, dict[str, Test]] = {
    "LZ4Compressor": {
        **_ANY_COMPRESSION,
        "lz4_compressor_type": like("fast|high"),
        "lz4_high_compressor_level": whole(1, 17),
    },
    "ZstdCompressor": {**_ANY_COMPRESSION, "compression_level": whole(-131_072, 22)},
    **dict.fromkeys(("SnappyCompressor", "DeflateCompressor", "NoopCompressor"), _ANY_COMPRESSION),
}
_CACHED = {"keys": like("(?i:all|none)"), "rows_per_partition": like("(?i:all|none)|[0-9]{1,9}")}
_DELAY = re.compile(r"([0-9]{1,9}(?:\.[0-9]*)?)(MS|P|PERCENTILE)")


def replication(value: Written, before: Mapping[str, str]) -> dict[str, str]:
    """`before` is what the keyspace has now. It supplies the factors that are left out."""
    given = options.mapping("replication", value)
    if given.get("class", "").removeprefix(LOCATORS) == "LocalStrategy":
        raise Invalid("LocalStrategy is only for the system keyspaces; use SimpleStrategy")
    known = ("SimpleStrategy", "NetworkTopologyStrategy")
    chosen = options.take_class("replication", given, LOCATORS, known)
    given = given or {_FACTOR: before.get(_FACTOR, "1")}
    simple = chosen == "SimpleStrategy"
    options.check_entries(chosen, given, dict.fromkeys([_FACTOR] if simple else given, _is_factor))
    if not simple:
        if (factor := given.pop(_FACTOR, None)) is not None:
            kept = {key: each for key, each in before.items() if key not in ("class", _FACTOR)}
            given = {DATA_CENTER: str(int(factor.removesuffix("/0")))} | kept | given
        given = {center: factor for center, factor in given.items() if factor != "0"}
        if not given:
            raise BadConfiguration(f"{chosen} needs a data centre whose factor is not 0")
    return {"class": LOCATORS + chosen} | _in_order(given)


def compaction(name: str, value: Written) -> dict[str, str]:
    given = options.mapping(name, value)
    chosen = options.take_class(name, given, _COMPACTIONS, _STRATEGIES)
    options.check_entries(chosen, given, _STRATEGIES[chosen])
    full = _THRESHOLDS | {"bucket_low": "0.5", "bucket_high": "1.5"} | given
    if int(full["min_threshold"]) > int(full["max_threshold"]):
        raise BadConfiguration(f"the min_threshold of {name} cannot exceed its max_threshold")
    if float(full["bucket_low"]) >= float(full["bucket_high"]):
        raise BadConfiguration(f"the bucket_low of {name} must be below its bucket_high")
    implied = {key: value for key, value in _THRESHOLDS.items() if key in _STRATEGIES[chosen]}
    return _in_order({"class": _COMPACTIONS + chosen} | implied | given)


def compression(name: str, value: Written) -> dict[str, str]:
    given = options.mapping(name, value)
    if not given or given.pop("enabled", "true").lower() != "true":
        if given:
            raise BadConfiguration(f"{name} that is not enabled takes no other setting")
        return {"enabled": "false"}
    chosen = options.take_class(name, given, _COMPRESSORS, _CODECS)
    options.check_entries(chosen, given, _CODECS[chosen])
    if ratio := float(given.pop("min_compress_ratio", 0)):
        given["min_compress_ratio"] = str(ratio)
    return _in_order({"class": _COMPRESSORS + chosen, "chunk_length_in_kb": "16"} | given)


def caching(name: str, value: Written) -> dict[str, str]:
    given = options.mapping(name, value)
    options.check_entries(name, given, _CACHED)
    return {key: given.get(key, "").upper().lstrip("0") or "NONE" for key in _CACHED}


def retry_policy(name: str, value: Written) -> str:
    written = options.text(name, value)
    policy = written.upper()
    if policy in ("ALWAYS", "NEVER", "NONE"):
        return policy.replace("NONE", "NEVER")
    if delay := _delay(policy):
        return delay
    if both := re.fullmatch(r"(MIN|MAX)\(([^,]*),([^,]*)\)", policy):
        delays = (_delay(both[2].strip()), _delay(both[3].strip()))
        percentile, fixed = sorted(delays, key=lambda each: each.endswith("ms"))
        if percentile.endswith("p") and fixed.endswith("ms"):
            return f"{both[1]}({percentile},{fixed})"
    forms = "ALWAYS, NEVER, a percentile such as 99p, a time such as 50ms, or MIN or MAX of both"
    raise BadConfiguration(f"{name} is {forms}, not {written!r:.80}")


def read_repair(name: str, value: Written) -> str:
    written = options.text(name, value)
    if written.upper() not in ("BLOCKING", "NONE"):
        raise BadConfiguration(f"{name} is BLOCKING or NONE, not {written!r:.80}")
    return written.upper()


def memtable(name: str, value: Written) -> str:
    """The configurations are those of the cassandra.yaml that Cassandra comes with."""
    written = options.text(name, value)
    if written not in ("default", "skiplist", "trie"):
        raise BadConfiguration(f"{name} is default, skiplist or trie, not {written!r:.80}")
    return written


def _is_factor(written: str) -> object:
    """After a slash comes the number of transient copies, which Cassandra refuses by default."""
    return whole(0)(written.removesuffix("/0"))


def _delay(written: str) -> str:
    """Its usual spelling, or nothing if it is no delay."""
    found = _DELAY.fullmatch(written)
    if found is None:
        return ""
    amount = float(found[1])
    if found[2] == "MS":
        return f"{int(amount)}ms"
    return f"{round(amount, 4):g}p" if 0 < round(amount, 4) < 100 else ""


def _in_order(entries: dict[str, str]) -> dict[str, str]:
    return dict(sorted(entries.items()))
