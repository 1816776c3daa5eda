"""Standard workloads, loaded and run through PostgreSQL's protocol."""

import psycopg

from benchmarks import tables, tpch


def test_tpch_gives_duckdbs_answers(ours, tmp_path):
    duck = tpch.generate(tmp_path, 0.02)
    with psycopg.connect(ours.postgres_url, autocommit=True) as connection:
        tpch.copy(duck, connection, tmp_path)
        assert len(tpch.QUERIES) == 22
        for number, query in enumerate(tpch.QUERIES, start=1):
            expected = duck.sql(query).fetchall()
            assert expected not in ([], [(None,)]), number
            assert tpch.same(connection.execute(query).fetchall(), expected), number


def test_the_comparison_is_exact_but_for_floats():
    assert tpch.same([(1, 0.1 + 0.2)], [(1, 0.3)])
    assert not tpch.same([(1, 0.3001)], [(1, 0.3)])
    assert not tpch.same([(2, 0.3)], [(1, 0.3)])


def test_pgbench_leaves_balances_that_agree(ours):
    tables.pgbench(ours.postgres_url, "--initialize", "--foreign-keys")
    for protocol in ("simple", "extended", "prepared"):
        options = "--client=8", "--transactions=25", "--max-tries=1000", f"--protocol={protocol}"
        report = tables.pgbench(
            ours.postgres_url, *options, *["--no-vacuum"] * (protocol != "simple")
        )
        assert "actually processed: 200/200" in report
    with psycopg.connect(ours.postgres_url) as connection:
        [total, *others] = connection.execute(tables.BALANCES).fetchone()
        assert others == [total] * 3
        assert connection.execute("SELECT count(*) FROM pgbench_history").fetchone() == (600,)
