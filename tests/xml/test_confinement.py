"""Nothing reads or writes a file, the environment or the network, and a runaway is stopped.

Each attempt is aimed at the test's own files, and at its own listening socket.
"""

import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import quoteattr

import psycopg
import pytest

import facetdb
from facetdb.core import deadlines
from facetdb.core.children.pool import Worker
from tests.xml.test_saxon import XSL, stylesheet

SECRET = "s3cr3t"
FILES = {
    "a.xml": f"<a>{SECRET}</a>",
    "a.json": f'"{SECRET}"',
    "a.dtd": f'<!ENTITY e "{SECRET}"><!ATTLIST a b CDATA "{SECRET}">',
    "a.xq": f'module namespace m = "urn:m"; declare function m:f() {{ "{SECRET}" }};',
    "a.xsl": stylesheet(SECRET),
}
DOCUMENTS = [
    '<!DOCTYPE a [<!ENTITY e SYSTEM "AT/a.xml">]><a>&e;</a>',
    '<!DOCTYPE a [<!ENTITY % p SYSTEM "AT/a.dtd">%p;]><a>&e;</a>',
    '<!DOCTYPE a SYSTEM "AT/a.dtd"><a>&e;</a>',
    '<!DOCTYPE a SYSTEM "AT/a.dtd"><a/>',
    '<a xmlns:i="http://www.w3.org/2001/XInclude"><i:include href="AT/a.xml"/></a>',
]
QUERIES = [
    "doc('AT/a.xml')",
    "function-lookup(xs:QName('fn:doc'), 1)('AT/a.xml')",
    "collection('AT/')",
    "function-lookup(xs:QName('fn:collection'), 1)('AT/?select=*.xml')",
    "function-lookup(xs:QName('fn:uri-collection'), 1)('AT/')",
    "unparsed-text('AT/a.xml')",
    "unparsed-text-lines('AT/a.xml')",
    "json-doc('AT/a.json')",
    "import module namespace m = 'urn:m' at 'AT/a.xq'; m:f()",
    "load-xquery-module('urn:m', map {'location-hints': 'AT/a.xq'})",
    "transform(map {'stylesheet-location': 'AT/a.xsl', 'source-node': .})?output",
    "declare option Q{http://www.w3.org/2010/xslt-xquery-serialization}parameter-document"
    " 'AT/a.xml'; error()",
    *(f"parse-xml('{each.replace('&', '&amp;')}')" for each in DOCUMENTS[:4]),
]
WRITE = '<xsl:result-document href="AT/new/out.xml"><a/></xsl:result-document>'
SHEETS = [
    stylesheet("", '<xsl:include href="AT/a.xsl"/>'),
    stylesheet("<xsl:apply-imports/>", '<xsl:import href="AT/a.xsl"/>'),
    stylesheet('<xsl:source-document href="AT/a.xml">.</xsl:source-document>'),
    stylesheet("<xsl:copy-of select=\"document('AT/a.xml')\"/>"),
    stylesheet("<xsl:evaluate xpath=\"'doc(''AT/a.xml'')'\"/>"),
    stylesheet(WRITE),
    stylesheet(WRITE.replace('href="', '_href="')),
    f'<!DOCTYPE a [<!ENTITY e SYSTEM "AT/a.xml">]><a {XSL} xsl:version="3.0">&e;</a>',
]
TANGLE = "<a>" + "<b/>" * 300 + "</a>"
RUNAWAY = "count(" + "//*[count(" * 5 + "//*" + ")]" * 5 + ")"


@pytest.fixture(params=["file", "http"])
def place(request, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield tmp_path.as_uri() if request.param == "file" else url
        assert select.select([listener], [], [], 0)[0] == []
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)


@pytest.fixture
def docs(db):
    db.xml("docs").put("a", TANGLE)
    return db.xml("docs")


def test_a_document_brings_nothing_in(db, docs, place):
    for text in (each.replace("AT", place) for each in DOCUMENTS):
        if "&e;" in text:
            with pytest.raises(facetdb.InvalidArgument, match="never read"):
                docs.put("b", text)
            with pytest.raises(facetdb.QueryError, match="never read"):
                db.sql("SELECT xpath(?, '/')", [text])
        else:
            docs.put("b", text)
            assert SECRET not in repr([docs.xpath("/a"), docs.xquery("doc('b')")])


def test_a_program_opens_nothing(docs, place):
    def nested(sheet):
        options = f"'stylesheet-text': $s, 'source-node': ., 'base-output-uri': '{place}/new/'"
        query = f"declare variable $s external; transform(map {{{options}}})"
        return docs.xquery(query, {"s": sheet}, document="a")

    attempts = [(docs.xquery, each) for each in QUERIES] + [(docs.xslt, each) for each in SHEETS]
    for run, text in attempts:
        with pytest.raises((facetdb.QueryError, facetdb.Unsupported)) as caught:
            run(text.replace("AT", place), document="a", timeout=20)
        assert SECRET not in str(caught.value)
        assert "process ended" not in str(caught.value)
    for sheet in SHEETS:
        with pytest.raises(facetdb.QueryError):
            nested(sheet.replace("AT", place))
    available = f"doc-available('{place}/a.xml'), unparsed-text-available('{place}/a.xml')"
    assert docs.xquery(available) == [False, False]


def test_a_program_has_no_environment(docs):
    assert not any(docs.xquery("available-environment-variables(), environment-variable('PATH')"))
    select = quoteattr("system-property('user.dir'), environment-variable('PATH')")
    assert docs.xslt(stylesheet(f"<xsl:value-of select={select}/>"), document="a").strip() == ""


def test_a_runaway_stops_and_the_next_query_runs(docs):
    again = '<xsl:call-template name="again"/>'
    sheet = stylesheet(again, f'<xsl:template name="again">{again}</xsl:template>')
    endless = "declare function local:f($n) { local:f(-$n) }; local:f(1)"
    for run in (
        lambda: docs.xpath(RUNAWAY, timeout=0.3),
        lambda: docs.xquery(endless, timeout=0.3),
        lambda: docs.xslt(sheet, document="a", timeout=0.3),
    ):
        with pytest.raises(facetdb.QueryError, match=r"timeout of 0\.3 seconds"):
            run()
    assert docs.find("/a") == ["a"]
    assert docs.xquery("1") == [1]


def test_a_runaway_in_sql_stops(db, docs, monkeypatch):
    text = f"SELECT xpath(doc, '{RUNAWAY}') FROM docs"
    with db.serve() as server, psycopg.connect(server.postgres_url, autocommit=True) as client:
        client.execute("SELECT xpath('<a/>', '/a')")
        client.execute("SET statement_timeout = 300")
        with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
            client.execute(text)
    monkeypatch.setattr(deadlines, "TIMEOUT", 0.3)
    with pytest.raises(facetdb.QueryError, match=r"timeout of 0\.3 seconds"):
        db.sql(text)


def test_a_process_that_dies_is_an_error(docs, monkeypatch):
    ask = Worker.ask
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "ask", lambda it, *rest: it.process.kill() or ask(it, *rest))
        with pytest.raises(facetdb.QueryError, match="process ended with status -9"):
            docs.find(RUNAWAY)
    assert docs.find("/a") == ["a"]


@pytest.mark.sqlite
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it lasts until its timeout")
def test_a_runaway_ends_with_its_parent():
    program = f"""if True:
        import os, facetdb
        from facetdb.core.children import sealed
        from facetdb.models.xml import xpath
        def leave(stream, request):
            send(stream, request)
            print(pid, flush=True)
            os._exit(0)
        docs = facetdb.open(":memory:").xml("docs")
        docs.put("a", {TANGLE!r})
        docs.find("/a")
        send, pid = sealed.send, xpath._POOL._idle[0].process.pid
        sealed.send = lambda *it: (leave if b"<b/>" in it[1] else send)(*it)
        docs.find({RUNAWAY!r}, timeout=200)"""
    state = Path(f"/proc/{int(subprocess.check_output([sys.executable, '-c', program]))}/stat")
    with suppress(FileNotFoundError, ProcessLookupError):
        while ") Z " not in state.read_text():
            time.sleep(0.01)
