"""The label that a write gives its cells."""

from typing import Any

from facetdb.core.catalog import Container
from facetdb.core.security import labels, policy, trail
from facetdb.core.transaction import Transaction
from facetdb.models.wide.arguments import WrongType, brief


def checked(txn: Transaction, table: Container, given: Any) -> str | None:
    """None for no label. One that is malformed, or that the writer does not satisfy, raises."""
    if given is None:
        return None
    if not isinstance(given, str):
        raise WrongType(f"a label is a str such as 'pii&eu', not {brief(given)}")
    rights = policy.rights(txn)
    if not (labels.satisfied(given, rights.tokens) or rights.total):
        raise trail.refusal(
            txn,
            f"permission denied to change {table}: the label {given!r:.80} would hide the cell "
            "from you. This write was not applied.",
            str(table),
        )
    return str(given) or None
