"""A handle remembers what the gate gave its single reads, but only while the policy stands."""

import pytest

import facetdb


def test_each_read_goes_by_the_newest_policy_of_any_handle(target):
    with facetdb.open(target) as db, facetdb.open(target) as other:
        db.keys.mset({"a1": "x", "b1": "y"})
        db.sql("CREATE USER bo; GRANT SELECT ON KEYS 'a*' TO bo")
        keys = db.as_user("bo").keys

        def readable(name):
            try:
                return bool(keys.get(name))
            except facetdb.AccessDenied:
                return False

        for change, expected in [
            ("GRANT SELECT ON KEYS 'b*' TO bo", [True, True]),
            ("REVOKE SELECT ON KEYS 'a*' FROM bo", [False, True]),
            ("REVOKE SELECT ON KEYS 'b*' FROM bo", [False, False]),
            ("GRANT SELECT ON KEYS 'a*' TO bo", [True, False]),
        ]:
            other.sql(change)
            assert [readable(name) for name in ("a1", "b1") * 3] == expected * 3
            assert db.keys.get("b1") == b"y"
        assert readable("a1")
        other.sql("DROP USER bo")
        with pytest.raises(facetdb.AccessDenied):
            keys.get("a1")


def test_reads_are_audited_from_when_any_handle_asks_for_that(target):
    with facetdb.open(target) as db, facetdb.open(target) as other:
        db.sql("CREATE USER bo; GRANT SELECT ON KEYS '*' TO bo")
        keys = db.as_user("bo").keys
        assert [keys.get("a") for _ in range(3)] == [None] * 3
        other.sql("AUDIT SELECT ON kv")
        assert [keys.get("a") for _ in range(3)] == [None] * 3
        assert db.sql("SELECT sum(times) FROM admin.audit WHERE event = 'read'").fetchall() == [
            (3,)
        ]
