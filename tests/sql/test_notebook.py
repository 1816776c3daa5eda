"""A result as a notebook shows it."""

from lxml import html

from facetdb.sql.notebook import MAX_CHARACTERS, MAX_COLUMNS, MAX_ROWS


def shown(result):
    page = html.fromstring(f"<div>{result._repr_html_()}</div>")
    assert {node.tag for node in page.iter()} <= {
        *["div", "table", "thead", "tbody", "tr", "th", "td", "i", "p"]
    }
    return [[cell.text_content() for cell in row] for row in page.iter("tr")], page[-1].text


def test_stored_text_is_only_text(db):
    result = db.sql('SELECT ? AS "<b>", NULL AS n', ["<script>&amp;\x1b\u202e"])
    assert shown(result) == ([["<b>", "n"], [r"<script>&amp;\x1b\u202e", "NULL"]], "1 row")


def test_a_large_result_is_cut_and_keeps_its_position(db):
    result = db.sql(f"SELECT n, repeat('x', 9999){', 0' * 50} FROM range(5000) t(n)")
    assert result.fetchone()[0] == 0
    rows, summary = shown(result)
    assert (len(rows), len(rows[1]), len(rows[1][1])) == (MAX_ROWS + 1, MAX_COLUMNS, MAX_CHARACTERS)
    assert (rows[1][0], summary) == ("0", "first 50 of 5,000 rows; first 40 of 52 columns")
    assert result.fetchone()[0] == 1


def test_every_language_and_writes(db):
    db.sql("CREATE TABLE t (n INT PRIMARY KEY)")
    assert shown(db.sql("INSERT INTO t VALUES (1), (2)")) == ([], "2 rows affected")
    assert shown(db.sql("SELECT n FROM t WHERE n = 2")) == ([["n"], ["2"]], "1 row")
    assert shown(db.cypher("CREATE ()")) == ([], "nodes created: 1")
    assert shown(db.cypher("RETURN [1] AS a")) == ([["a"], ["[1]"]], "1 row")
    db.cql("CREATE TABLE k (id int PRIMARY KEY)")
    assert shown(db.cql("SELECT * FROM k")) == ([["id"]], "0 rows")
