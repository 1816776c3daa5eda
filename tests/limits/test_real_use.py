"""What real programs generate stays within the limits, and gives the right answer."""

import resource
from contextlib import ExitStack
from decimal import Decimal

import pytest

import facetdb
from tests.limits.cases import many, nested
from tests.servers import Wire

pytestmark = pytest.mark.sqlite

GENERATED = {
    "ORs": (f"SELECT a FROM t WHERE {many('a = 1#', 1000, ' OR ')}", 14),
    "ORs in brackets": (f"SELECT a FROM t WHERE {nested('(# OR a = 1)', 100, 'a = 14')}", 14),
    "UNIONs": (f"SELECT max(n) FROM ({many('SELECT # n', 300, ' UNION ALL ')})", 299),
    "subqueries": (nested("SELECT a FROM (#) s", 100, "SELECT a FROM t"), 14),
    "CASEs": (f"SELECT {nested('CASE WHEN a = 1 THEN 0 ELSE # END', 100, 'a')} FROM t", 14),
    "a mean of many columns": (f"SELECT ({many('a', 40, ' + ')}) / 64.0 FROM t", Decimal("8.75")),
    "a long concatenation": (
        f"""SELECT {many("'#''s'", 40, " || ")} || a / 4 AS line FROM t GROUP BY line""",
        many("#'s", 40, "") + "3",
    ),
    "a series in FROM": ("SELECT n FROM generate_series(1, 1000000000000) s(n) LIMIT 1", 1),
    "a series of long steps": ("SELECT len(range(0, 1000000000000, 100000000000))", 10),
}


@pytest.mark.parametrize(("query", "answer"), GENERATED.values(), ids=GENERATED)
def test_a_generated_query_runs(db, query, answer):
    db.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (14)")
    assert db.sql(query).fetchall() == [(answer,)]


@pytest.mark.parametrize(
    "call",
    [
        "generate_series(1, 1000000000)",
        "range((10 ^ 12)::BIGINT)",
        "range(0, -1000000000, -1)",
        "repeat('abcd', 300 * 1000 * 1000)",
        "lpad('a', 2000000000)",
    ],
)
def test_a_few_zeros_too_many_are_refused(db, call):
    with pytest.raises(facetdb.QueryError, match="would build a value of more than 1,024 MB"):
        db.sql(f"SELECT {call}")


def test_the_usual_soft_limit_of_open_files_is_no_obstacle(db):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 4096:
        pytest.skip("the hard limit of open files is too low for the clients")
    with ExitStack() as opened:
        opened.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
        port = opened.enter_context(db.serve(redis_port=0)).ports["redis"]
        clients = [opened.enter_context(Wire(port)) for _ in range(1100)]
        for client in clients:
            client.send("INCR", "n")
        assert sorted(int(client.reply()[1:]) for client in clients) == list(range(1, 1101))
