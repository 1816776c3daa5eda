"""Documents go in and come out unchanged, beside the other models, and bad ones stay out."""

import gzip

import pytest

import facetdb
from facetdb.cli import main
from facetdb.core import layout
from tests.security.users import user
from tests.xml.test_saxon import stylesheet

IMPORT = '<xsl:import href="../b.xsl"/>'
BODY = '<!DOCTYPE a SYSTEM "a.dtd" [<!ENTITY e "caf">]>\r\n<!-- é --><a  b = \'1\'>&e;é</a>\n'
DOCUMENTS = {
    "plain.xml": BODY.encode(),
    "deep/er/marked é.xml": BODY.encode("utf-8-sig"),
    **{
        f"{codec}.xml": f'{mark}<?xml version="1.0" encoding="{declared}"?>{BODY}'.encode(codec)
        for codec, declared, mark in [
            ("utf-16-le", "UTF-16", "\ufeff"),
            ("utf-16-be", "UTF-16", ""),
            ("utf-32-le", "UTF-32", "\ufeff"),
            ("cp1252", "windows-1252", ""),
            ("cp037", "IBM037", ""),
            ("gb18030", "GB18030", ""),
        ]
    },
}
XHTML = 'PUBLIC "-//W3C//DTD XHTML 1.0 Strict//EN" "xhtml1-strict.dtd"'
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
BAD = {
    b"<a>\n  <b></a>": "line 2, column 10: Opening and ending tag mismatch",
    b"": "line 1, column 1: ",
    b"<a>\n caf\xe9</a>": "line 2, column 5: the bytes here are not utf-8",
    b'<?xml version="1.0" encoding="rot13"?><a/>': "column 31: the encoding rot13 is unknown",
    b"<p:a/>": "prefix p on a is not defined",
    b'<!DOCTYPE a SYSTEM "a.dtd"><a>&nbsp;</a>': "are never read",
    b'<!DOCTYPE a SYSTEM "a.dtd"><a>&e;<b xmlns="b"/></a>': "declare it in the DOCTYPE",
    b'<a><p:b/><b xmlns="b"/></a>': "prefix p on b is not defined",
    b'<!DOCTYPE a [<!ENTITY e SYSTEM "e.xml">]><a>&e;</a>': "entity e.xml is never read",
    b'<?xml version="1.0" encoding="utf-16"?><a/>': "it declares utf-16, but is not",
    b"<a>" * 300 + b"</a>" * 300: "nested 256 deep at most",
    f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><a>&e12;</a>'.encode(): "expand it too far",
    b'<!DOCTYPE a [<!ATTLIST b c CDATA "%b">]><a>%b</a>'
    % (b"x" * 50_000, b"<b/>" * 50_000): "expand it too far",
}


def fill(folder, documents):
    for name, data in documents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_any_encoding_is_kept_and_read(db, tmp_path):
    folder = fill(tmp_path / "in", DOCUMENTS | {"notes.txt": b"<"})
    (folder / "again").symlink_to(folder)
    report = db.import_files(folder, "docs")
    assert (report.action, report.counts) == ("created", {"xml": len(DOCUMENTS)})
    assert "left out 1 file" in report.notes[0]
    assert report.notes[1].endswith("again, which is a link to a folder")
    docs = db.xml("docs")
    assert {name: docs.get(name) for name in docs.names()} == DOCUMENTS
    assert docs.xpath("string(/a)") == [(name, "café") for name in sorted(DOCUMENTS)]
    assert db.sql("SELECT DISTINCT xpath(doc, '/a/text()') FROM docs").fetchall() == [(["café"],)]
    assert db.export_file("docs", tmp_path / "out").records == len(DOCUMENTS)
    assert contents(tmp_path / "out") == DOCUMENTS
    db.backup(tmp_path / "copy.facet")
    with facetdb.open(tmp_path / "copy.facet") as copy:
        assert {name: copy.xml("docs").get(name) for name in DOCUMENTS} == DOCUMENTS


@pytest.mark.parametrize(
    ("text", "path", "value"),
    [
        (f'<!DOCTYPE a {XHTML}><a b="&eacute;">&nbsp;&lt;&LT;</a>', "concat(@b, .)", "é\xa0<<"),
        ("<!DOCTYPE a [<!ENTITY % p \"<!ENTITY e 'x'>\">%p;]><a>&e;</a>", "string()", "x"),
        ('<!DOCTYPE a [<!ENTITY % p SYSTEM "p.ent">%p;]><a>x</a>', "string()", "x"),
        ('<!DOCTYPE a [<!ENTITY e "<b/>">]><a xmlns="u:">&e;</a>', "namespace-uri(*)", "u:"),
        ('<a xmlns="My Schema"><b xml:id="x"/><b xml:id="x"/><b xml:id="1"/></a>', "count(*)", 3),
        ('<?xml version="1.0" encoding="Windows-31J"?><a>①</a>', "string()", "①"),
        (
            f"<!DOCTYPE a [<!ENTITY % p {XHTML}>{'%p;' * 5000}]><a>{'&amp;' * 100_000}</a>",
            "string-length()",
            100_000,
        ),
    ],
    ids=range(7),
)
def test_what_is_well_formed_is_stored(db, text, path, value):
    db.xml("docs").put("a", text)
    assert db.xml("docs").xpath(path) == [("a", value)]
    assert db.xml("docs").xquery(f"*/{path}", document="a") == [value]


def test_text_is_stored_as_it_declares(db):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>'
    db.xml("docs").put("a", text)
    assert db.xml("docs").get("a") == text.encode("latin-1")
    with pytest.raises(facetdb.InvalidArgument, match="'€' cannot be written in ISO-8859-1"):
        db.xml("docs").put("a", text.replace("é", "€"))


@pytest.mark.parametrize("data", BAD, ids=range(len(BAD)))
def test_a_bad_document_imports_nothing(db, tmp_path, data):
    folder = fill(tmp_path, {"a.xml": b"<a/>", "b.xml": data})
    with pytest.raises(facetdb.BadFile, match=r"b\.xml, line \d+, column \d+") as caught:
        db.import_files(folder, "docs")
    assert BAD[data] in str(caught.value)
    with pytest.raises(facetdb.InvalidArgument, match=BAD[data]):
        db.xml("docs").put("b.xml", data)
    assert db.info().containers == []


@pytest.mark.parametrize(
    "name", ["", "/a", "a/", "../a", "a/./b", "a//b", "a\\b", "C:/a", "a\n", 1]
)
def test_a_name_cannot_leave_a_folder(db, name):
    with pytest.raises(facetdb.InvalidArgument, match="relative path"):
        db.xml("docs").put(name, "<a/>")


def test_adding_and_replacing(db, tmp_path):
    fill(tmp_path, {"1.xml": b"<a>1</a>", "2.xml.gz": gzip.compress(b"<a>2</a>"), "3.svg": b"<a/>"})
    docs = db.xml("docs", "shop")
    docs.create_index("/a")
    assert db.import_files(tmp_path / "1.xml", "shop.docs").action == "appended"
    with pytest.raises(facetdb.DuplicateKey, match=r"already has a document named 1\.xml"):
        db.import_files([tmp_path / "2.xml.gz", tmp_path / "1.xml"], "shop.docs")
    assert list(docs.names()) == ["1.xml"]
    assert db.import_files(tmp_path / "2.xml.gz", "shop.docs", replace=True).action == "replaced"
    db.import_files(tmp_path / "3.svg", "shop.docs", kind="xml")
    assert list(docs.names()) == ["2.xml", "3.svg"]
    assert (docs.explain("/a = 2"), docs.find("/a = 2")) == (["/a"], ["2.xml"])
    for options in ({"key": "id"}, {"encoding": "cp1252"}, {"kind": "table"}):
        with pytest.raises(facetdb.InvalidArgument, match="does not apply to XML"):
            db.import_files(tmp_path / "1.xml", "other", **options)


def test_an_export_overwrites_nothing_and_leaves_no_part(db, tmp_path):
    db.xml("docs").put("a", "<a/>")
    with pytest.raises(facetdb.InvalidArgument, match="new or empty folder"):
        db.export_file("docs", fill(tmp_path, {"mine": b"mine"}))
    db.xml("docs").put("a/b", "<b/>")
    with pytest.raises(facetdb.StorageError, match="No file was made"):
        db.export_file("docs", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_one_transaction_with_the_other_models(db):
    db.xml("docs").create_index("/a")
    feed = db.changes("docs")

    def write(tx, text):
        tx.xml("docs").put("a", f"<a>{text}</a>")
        tx.keys.set("last", text)
        assert tx.xml("docs").find("/a = $text", {"text": text}) == ["a"]
        assert tx.xml("docs").xquery("string(doc('a'))") == [text]

    db.run(lambda tx: write(tx, "kept"))
    with pytest.raises(ZeroDivisionError):
        db.run(lambda tx: write(tx, "lost") or 1 / 0)
    assert (db.xml("docs").get("a"), db.keys.get("last")) == (b"<a>kept</a>", b"kept")
    assert [db.xml("docs").delete("a") for _ in range(2)] == [True, False]
    record = {"name": "a", "doc": "<a>kept</a>"}
    assert [(change.before, change.after) for change in feed] == [(None, record), (record, None)]


def test_creating_and_dropping(db):
    docs = db.xml("docs")
    assert (docs.get("a"), list(docs.names()), docs.delete("a")) == (None, [], False)
    docs.create()
    with pytest.raises(facetdb.AlreadyExists, match="as an XML collection"):
        docs.create()
    docs.drop()
    with pytest.raises(facetdb.NotFound, match="no XML collection named docs"):
        docs.find("/a")


def test_check_finds_a_damaged_document_and_a_stale_index(new_db):
    with new_db() as db:
        db.xml("docs").put("a", "<a>1</a>")
        db.xml("docs").create_index("/a")
        span = layout.owner_range(layout.FIRST_OWNER)
        for data, fault in {b"<a>2</a>": "lacks an entry", b"<a>": "a is damaged"}.items():
            db._runner.write(lambda txn, data=data: txn.put(next(txn.scan(*span))[0], data))
            assert fault in db.check()[0]


def test_grants_and_labels(db):
    db.xml("docs").put("a", "<a/>")
    adder = user(db, "SELECT, INSERT ON docs").xml("docs")
    adder.put("b", "<b/>")
    refused = adder.drop, lambda: adder.put("a", "<c/>"), lambda: adder.delete("a")
    for attempt in (*refused, lambda: adder.create_index("/a")):
        with pytest.raises(facetdb.AccessDenied):
            attempt()
    for label in ("docs.doc AS 'pci'", "docs BY name"):
        with pytest.raises(facetdb.InvalidArgument, match="only as a whole"):
            db.sql(f"LABEL {label}")
    db.sql("LABEL docs AS 'pci'")
    assert adder.find("/*") == adder.xquery("collection()") == []
    assert user(db, "SELECT ON docs", labels=["pci"]).xml("docs").find("/*") == ["a", "b"]


def test_the_commands(target, tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        said = capsys.readouterr()
        assert ended.value.code == 0, said.err
        return said.out.splitlines()

    folder = fill(tmp_path / "in", {"1.xml": b'<a xmlns="u=1">x=y</a>'})
    sheet = b'<b xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xsl:version="3.0">'
    fill(tmp_path, {"b.xsl": sheet + b'<xsl:value-of select="."/></b>'})
    run("import", target, folder, "--into", "shop.docs")
    on, given = (target, "shop.docs"), ("--ns", "p=u=1", "--var", "v=x=y")
    assert run("xml", "xpath", *on, "count(/*)", "--format", "csv") == ["name,value", "1.xml,1"]
    assert run("xml", "find", *on, "/p:a = $v", *given, "--explain") == ["scan"]
    run("xml", "index", *on, "/p:a", *given[:2])
    assert run("xml", "find", *on, "/p:a = $v", *given, "--explain") == ["index /p:a"]
    assert run("xml", "find", *on, "/p:a = $v", *given) == ["1.xml"]
    run("xml", "index", *on, "/p:a", "--drop")
    query = "string(collection()), map {'n': [0.1, true()]}"
    assert run("xml", "xquery", *on, query) == ["x=y", '{"n": [0.1, true]}']
    assert "<b>x=y</b>" in run("xml", "xslt", *on, tmp_path / "b.xsl", "--document", "1.xml")[0]
    fill(tmp_path, {"s/c.xsl": stylesheet("<xsl:apply-imports/>", IMPORT).encode()})
    options = "--document", "1.xml", "--folder", tmp_path
    assert run("xml", "xslt", *on, tmp_path / "s/c.xsl", *options) == ["<b>x=y</b>"]
    run("export", *on, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(folder)


def test_xquery_knows_the_ids_that_a_dtd_declares(db):
    decoys = """<!-- it's <!ATTLIST e z ID #IMPLIED> --><!ENTITY q "<!ATTLIST e z ID ">"""
    declared = f"<!DOCTYPE r [{decoys}<!ATTLIST e k ID #REQUIRED to IDREF #IMPLIED>]>"
    db.xml("docs").put("a", f'{declared}<r><e k="x" z="y" to="x">hi</e></r>')
    query = "string(id('x')), count(id('y')), name(idref('x'))"
    assert db.xml("docs").xquery(query, document="a") == ["hi", 0, "to"]
