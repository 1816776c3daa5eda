"""The bucket of a row, as `warehouse.names.buckets` chooses it: by Java's `hashCode`."""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.sql.hive.queries.values import Value, call, macro

_WHOLE = macro("hash_whole", 1, "CAST(a AS BIGINT) & 4294967295")
_TEXT = macro(
    "hash_text",
    1,
    "list_reduce(list_prepend(CAST(0 AS BIGINT), list_transform("
    "regexp_extract_all(hex(encode(a)), '..'), "
    "lambda _byte: (CAST('0x' || _byte AS BIGINT) + 128) % 256 - 128)), "
    "lambda _sum, _next: (_sum * 31 + _next) & 4294967295)",
)
HASHES = {
    **dict.fromkeys(("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER"), _WHOLE),
    **dict.fromkeys(("VARCHAR", "CHAR"), _TEXT),
    "BIGINT": macro("hash_long", 1, "xor(CAST(a AS BIGINT), CAST(a AS BIGINT) >> 32) & 4294967295"),
    "DATE": macro("hash_date", 1, "CAST(a - DATE '1970-01-01' AS BIGINT) & 4294967295"),
}
_NEXT = macro("hash_next", 2, "(CAST(a AS BIGINT) * 31 + coalesce(b, 0)) & 4294967295")
_BUCKET = macro("hash_bucket", 2, "(a & 2147483647) % b")


def bucket(keys: Sequence[Value], count: int) -> str:
    """From 0. The keys are of the types that `HASHES` has."""
    hashed = "0"
    for key in keys:
        hashed = call(_NEXT, hashed, call(HASHES[key.type.name], key.sql))
    return call(_BUCKET, hashed, str(count))
