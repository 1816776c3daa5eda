import pytest

from facetdb.sql.reading import mirror, parts


@pytest.fixture
def tiny_mirror(monkeypatch):
    """Make a handful of records enough for Parquet parts, merges and rewrites."""
    monkeypatch.setattr(mirror, "MEMORY_ROWS", 4)
    monkeypatch.setattr(parts, "PART_ROWS", 5)
    monkeypatch.setattr("facetdb.core.reading._MAX_PAGE", 3)
    monkeypatch.setattr(
        "facetdb.core.transaction.Transaction.pages.__kwdefaults__", {"reverse": False, "first": 3}
    )
