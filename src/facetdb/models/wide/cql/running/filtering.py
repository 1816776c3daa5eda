"""Cassandra's rules for when a SELECT uses an index, and when it must say ALLOW FILTERING.

They decide only what is refused. What is read is up to `finding`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile

from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.running.restrictions import Restriction
from facetdb.models.wide.cql.running.where import Where
from facetdb.models.wide.cql.schema.tables import Secondary


def admit(where: Where, allowed: bool) -> bool:
    """Raise if the clause is refused, and otherwise say whether Cassandra would use an index."""
    indexes = where.table.indexes

    def served(restrictions: Sequence[Restriction]) -> bool:
        return any(each.is_served_by(index) for each in restrictions for index in indexes)

    has_index = served([*where.partition, *where.clustering, *where.others])
    scans = not where.names_partitions
    loose = where.clustering[len(where.leading) :]
    if not allowed:
        _refuse_after_slice(where, [each for each in where.clustering if not served([each])])
    uses_index = has_index and scans and (bool(where.partition) or where.token is None)
    filtered = list(where.partition) if scans else []
    uses_index |= (has_index and bool(loose)) or (scans and served(where.clustering))
    sifted = where.clustering if uses_index or loose else []
    filtered += sifted
    uses_index |= has_index and bool(where.others)
    filtered += where.others

    by_index = dropwhile(lambda each: not served([each]), sifted)
    for each in (*loose, *by_index):
        if each.joint:
            raise Invalid(f"({each}) cannot be filtered together; restrict each by itself")
    by_token = scans and where.token is not None
    if uses_index and not by_token and any(each.kind == "IN" for each in where.partition):
        raise Invalid(
            "an indexed column cannot be restricted together with IN on the partition key"
        )
    unserved = filtered and not any(_covers(group, filtered) for group in _groups(indexes))
    if not allowed and (unserved or (scans and where.clustering and not filtered)):
        raise _needs_filtering(where, filtered or where.clustering)
    return uses_index


def _refuse_after_slice(where: Where, unserved: Sequence[Restriction]) -> None:
    for first, second in zip(where.clustering, where.clustering[1:], strict=False):
        if first.kind == "slice" and second in unserved:
            raise Invalid(
                f"{second} cannot be restricted after the range on {first} without ALLOW FILTERING"
            )


def _groups(indexes: Sequence[Secondary]) -> list[list[Secondary]]:
    """Storage-attached indexes work together. A query uses only one of the others."""
    attached = [index for index in indexes if index.using]
    return [attached, *([index] for index in indexes if not index.using)]


def _covers(group: Sequence[Secondary], restrictions: Sequence[Restriction]) -> bool:
    return all(
        any(
            index.column == column
            and each.is_served_by(index)
            and (index.using or len(each.members) < 2)
            for index in group
        )
        for each in restrictions
        for column in each.columns
    )


def _needs_filtering(where: Where, restrictions: Sequence[Restriction]) -> Invalid:
    table = where.table
    wanted = table.partition
    if where.clustering:
        wanted += table.clustering[: table.clustering.index(where.clustering[-1].columns[0])]
    missing = [column.name for column in wanted if column not in where.by_column]
    remedy = "add an index"
    if missing and (where.partition or where.clustering):
        remedy = f"restrict {', '.join(missing)} too"
    return Invalid(
        f"restricting {', '.join(map(str, restrictions))} may read far more rows than it returns; "
        f"{remedy}, or accept that with ALLOW FILTERING"
    )
