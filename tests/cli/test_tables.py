"""The commands, with SQL's richer types and with an import that fails."""


def test_json_is_printed_as_json(facetdb_command, tmp_path):
    script = """CREATE TABLE t (j JSONB); INSERT INTO t VALUES ('{"a":1}'); SELECT * FROM t"""
    done = facetdb_command("sql", tmp_path / "a.facet", script, "--format", "jsonl")
    assert done.out == '{"j":{"a": 1}}\n'


def test_an_interval_keeps_its_months(facetdb_command):
    done = facetdb_command("sql", ":memory:", "SELECT INTERVAL '1 year' AS i", "--format", "csv")
    assert done.out == "i\nP1Y\n"


def test_a_failed_import_leaves_no_new_database(facetdb_command, tmp_path):
    (bad := tmp_path / "bad.csv").write_text("id\n1\n1\n")
    arguments = "import", tmp_path / "a.facet", bad, "--into", "t", "--key", "id"
    assert facetdb_command(*arguments).status == 1
    assert list(tmp_path.iterdir()) == [bad]
    facetdb_command("sql", tmp_path / "a.facet", "CREATE TABLE x (a INT); DROP TABLE x")
    assert facetdb_command(*arguments).status == 1
    assert (tmp_path / "a.facet").exists()
