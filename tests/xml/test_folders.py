"""The owner lets a program use the files of one folder."""

import pytest

import facetdb
from tests.security.users import user
from tests.xml.test_collections import fill
from tests.xml.test_saxon import XSL, stylesheet


def module(inside):
    return f'<xsl:stylesheet {XSL} version="3.0" expand-text="yes">{inside}</xsl:stylesheet>'


FILES = {
    "outside.xsl": module(""),
    "f/codes.xml": "<c>top</c>",
    "f/lib é/codes.xml": "<c>lib é</c>",
    "f/lib é/a.css": "é > ???",
    "f/lib é/a.json": '{"k": 1}',
    "f/lib é/a.xsl": module('<xsl:include href="b.xsl"/>'),
    "f/lib é/b.xsl": module(
        "<xsl:template match='/'>{document('codes.xml')} {doc('a')} {unparsed-text('a.css')}"
        "</xsl:template>"
    ),
    "f/lib é/a.xq": "module namespace m = 'urn:m';"
    "import module namespace n = 'urn:n' at '../n.xq';"
    "declare function m:f() { json-doc('a.json')?k, string(doc('codes.xml')), n:f() };",
    "f/n.xq": "module namespace n = 'urn:n'; declare function n:f() { count(collection()) };",
    "f/loop.xsl": module('<xsl:include href="loop.xsl"/>'),
    "f/wrong.xsl": module("\n<xsl:valu/><!--???-->"),
    "f/broken.xsl": "<a>",
}


@pytest.fixture
def folder(db, tmp_path):
    db.xml("docs").put("a", "<a>stored</a>")
    fill(tmp_path, {name: text.encode() for name, text in FILES.items()})
    (tmp_path / "f/link.xsl").symlink_to(tmp_path / "outside.xsl")
    return tmp_path / "f"


def test_modules_find_files_beside_themselves(db, folder):
    body = "<xsl:value-of select=\"doc('codes.xml')\"/>: <xsl:apply-imports/>"
    sheet = stylesheet(body, '<xsl:import href="lib%20é/a.xsl"/>')
    assert db.xml("docs").xslt(sheet, document="a", folder=folder) == "top: lib é stored é &gt; ???"
    query = "import module namespace m = 'urn:m' at 'lib é/a.xq'; m:f(), string(doc('a'))"
    assert db.xml("docs").xquery(query, folder=folder) == [1, "lib é", 1, "stored"]
    with pytest.raises(facetdb.Unsupported, match="the owner allows a folder"):
        db.xml("docs").xquery(query)


def test_nothing_outside_is_read_and_faults_name_their_files(db, folder):
    outside = "../outside.xsl", "link.xsl", (folder.parent / "outside.xsl").as_uri(), "a%00"
    for href, said in dict.fromkeys(outside, "is no file within the folder").items() | {
        ("loop.xsl", "loop.xsl includes or imports itself"),
        ("wrong.xsl", r"line 2 of /\S*/wrong.xsl: XTSE0010"),
        ("broken.xsl", "broken.xsl is malformed at line 1"),
    }:
        with pytest.raises(facetdb.QueryError, match=said):
            db.xml("docs").xslt(stylesheet("", f'<xsl:import href="{href}"/>'), folder=folder)
    for href in outside:
        query = f"doc-available('{href}') or unparsed-text-available('{href}')"
        assert db.xml("docs").xquery(query, folder=folder) == [False]


def test_only_the_owner_may(db, folder):
    docs = user(db, "SELECT ON docs").xml("docs")
    for attempt in lambda: docs.xquery("1", folder=folder), lambda: docs.xslt(folder / "loop.xsl"):
        with pytest.raises(facetdb.AccessDenied, match="only the owner"):
            attempt()


@pytest.mark.sqlite
def test_the_database_is_no_file_to_read(tmp_path):
    with facetdb.open(tmp_path / "a.facet") as db:
        db.xml("docs").create()
        with pytest.raises(facetdb.InvalidArgument, match="part of the database itself"):
            db.xml("docs").xquery("unparsed-text('a.facet')", folder=tmp_path)
