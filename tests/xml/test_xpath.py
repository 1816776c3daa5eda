"""XPath across a collection and in SQL. An index must never change an answer."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import psycopg
import pytest
from lxml import etree

import facetdb
from facetdb.core.children.pool import Pool
from facetdb.models.xml.collection import Match

PREFIXES = {"p": "urn:p", "q": "urn:p"}
TEXTS = ["", "1", "1.0", " 2 ", "-0", "-3.5", "1e1", "x", "or", "y" * 300, "y" * 301, "0.1"]
NAMES = ["a", "b", "or", "p:a"]
INDEXES = ["//a", "/a/b", "//@n", "/*/or/@n", "//b/text()", "//q:a", "//b/*"]


def element(rng, depth=0):
    name, number = rng.choice(NAMES), f' n="{rng.choice(TEXTS)}"' * rng.randrange(2)
    children = [element(rng, depth + 1) for _ in range(rng.randrange(4 - depth))]
    inside = "".join(rng.sample([*children, rng.choice(TEXTS)], len(children) + 1))
    return f'<{name} xmlns:p="urn:p"{number}>{inside}</{name}>'


def path(rng, depth):
    steps = [
        rng.choice([*NAMES, *NAMES, "*", "..", "self::a"])
        + (f"[{condition(rng, depth + 1)}]" if depth < 2 and rng.random() < 0.3 else "")
        + "[1]" * (rng.random() < 0.1)
        for _ in range(rng.randint(1, 2))
    ]
    steps = [step[:2] if step[:2] == ".." else step for step in steps]
    last = rng.choice(["", "", "/@n", "/text()", "/."])
    return (
        rng.choice(["/", "//", "//", "", ".//"]) + rng.choice(["/", "/", "//"]).join(steps) + last
    )


def condition(rng, depth=0):
    def comparison():
        value = rng.choice([f"'{rng.choice(TEXTS)}'", "1", "-3.5", "0", ".1", "$t", "$n", "$b"])
        sides = [
            rng.choice([".", "@n"]) if depth and rng.random() < 0.5 else path(rng, depth),
            value,
        ]
        return rng.choice(["=", " = ", "=", "<", "<=", ">", " >= ", "!="]).join(
            rng.sample(sides, 2)
        )

    forms = ["{}"] * 4 + ["{} and {}", "{} or {}", "({} or {}) and {}", "{} and {} or {}"]
    forms += ["not({})", "({}) = false()", "{} and {} or//a", "{} and 1 orb"]
    if rng.random() < 0.2:
        return " | ".join(path(rng, depth) for _ in range(rng.randint(1, 2)))
    return rng.choice(forms).format(*(comparison() for _ in range(3)))


def test_an_index_changes_no_answer(db, long):
    rng, plain, indexed, trees, served = Random(0), db.xml("plain"), db.xml("indexed"), {}, 0
    for index in INDEXES:
        for _ in range(4):
            name, text = f"{rng.randrange(20):02}", element(rng)
            trees[name] = etree.fromstring(text)
            plain.put(name, text)
            indexed.put(name, text)
        del trees[gone := rng.choice(list(trees))]
        assert plain.delete(gone) is indexed.delete(gone) is True
        indexed.create_index(index, namespaces=PREFIXES)
    for _ in range(rounds := 10_000 if long else 250):
        text = condition(rng)
        values = {"t": rng.choice(TEXTS), "n": rng.choice([1, 0.1, float("nan")]), "b": False}
        truth = etree.XPath(f"boolean({text})", namespaces=PREFIXES)
        expected = sorted(name for name, tree in trees.items() if truth(tree, **values))
        assert indexed.find(text, values, namespaces=PREFIXES) == expected, (text, values)
        if indexed.explain(text, values, namespaces=PREFIXES):
            served += 1
            found = (each.xpath(text, values, namespaces=PREFIXES) for each in (plain, indexed))
            assert next(found) == next(found), (text, values)
    assert served > rounds / 8


def test_an_index_reads_only_its_documents(db):
    docs = db.xml("docs")
    for n in range(3):
        docs.put(str(n), f'<a n="{n}"/>')
    docs.create_index("/a/@n", name="n")
    with db.transaction() as tx, ThreadPoolExecutor() as other:
        assert tx.xml("docs").xpath("/a[@n = 1]/@n") == [("1", "1")]
        other.submit(docs.put, "2", "<a/>").result()
        tx.keys.set("done", 1)  # After a scan, this commit would conflict.
    docs.drop_index("n")
    assert docs.explain("/a/@n = 1") == []


@pytest.mark.parametrize("path", ["a", "/a[1]", "/a//b", "count(/a)", "/a | /b", "/x:a", "/", ""])
def test_only_a_plain_path_is_indexed(db, path):
    with pytest.raises(facetdb.InvalidArgument, match="an index is on a path"):
        db.xml("docs").create_index(path)


def test_every_kind_of_result(db):
    db.xml("docs").put("d", '<?top?><a xmlns:p="urn:p" n="&lt;">x<b>1</b>y<!--c--></a>')
    whole = '<?top?><a xmlns:p="urn:p" n="&lt;">x<b>1</b>y<!--c--></a>'
    for text, values in {
        "/a/node()": ["x", '<b xmlns:p="urn:p">1</b>', "y", "<!--c-->"],
        "@n | namespace::p": ["urn:p", "<"],
        "b + 1": [2.0],
        "b = 2": [False],
        "string(c)": [""],
        "/": [whole],
        "/a/.. | /a/@n": [whole, "<"],
    }.items():
        assert sorted(map(repr, db.xml("docs").xpath(text))) == sorted(
            repr(Match("d", value)) for value in values
        )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("/a[", "Invalid"),
        ("1) or (1", "Invalid"),
        ("/a[x:b]", "prefix x is not given"),
        ("/a[. = $v]", r"variable \$v is not given"),
        ("document('a.xml')", "Unregistered function"),
        ("(" * 100_000 + "1" + ")" * 100_000, "cannot evaluate"),
    ],
    ids=range(6),
)
def test_a_bad_expression_is_refused_even_with_no_documents(db, text, said):
    db.xml("docs").create()
    with pytest.raises(facetdb.QueryError, match=said):
        db.xml("docs").find(text)


def test_in_sql_embedded_and_served(db):
    db.xml("docs").put("d", '<a xmlns="urn:p" id="7">it\'s</a>')
    db.sql("CREATE TABLE t AS SELECT 7 AS id, ? AS raw", ["<a>é</a>".encode("utf-16")])
    text = """
        SELECT xpath(raw, 'text()'), xpath(doc, '/p:a/text()', ARRAY[ARRAY['p', 'urn:p']]),
            xpath(doc, 'count(/p:a[. = $v])', {'p': 'urn:p'}, {'v': 'it''s'}), xpath(NULL, '/a')
        FROM docs JOIN t ON xpath_exists(doc, '@id = $id', NULL, {'id': t.id})"""
    expected = [(["é"], ["it's"], ["1"], None)]
    assert db.sql(text).fetchall() == expected
    with db.serve() as server, psycopg.connect(server.postgres_url) as client:
        assert client.execute(text).fetchall() == expected
        with pytest.raises(psycopg.errors.InvalidXmlDocument, match="line 1, column 8"):
            client.execute("SELECT xpath('<a></b>', '/a')")


def test_sql_asks_about_many_rows_at_once(db, monkeypatch):
    trips, ask = [], Pool.ask
    monkeypatch.setattr(Pool, "ask", lambda *given: trips.append(1) or ask(*given))
    rows = db.sql("""
        SELECT xpath(CASE WHEN n % 7 > 0 THEN '<a>' || n || '</a>' END,
            CASE WHEN n % 2 = 0 THEN '. + $v' ELSE '. - $v' END, NULL, {'v': n % 5})[1]::INTEGER
        FROM range(3000) t(n) ORDER BY n""").fetchall()
    assert rows == [(n + (-1) ** n * (n % 5) if n % 7 else None,) for n in range(3000)]
    assert len(trips) < 10
