"""RDF files: what goes in comes out as it was spelled, and a bad file changes nothing."""

import gzip
import json
import re
from random import Random

import pyoxigraph as ox
import pytest

import facetdb
from facetdb.cli import main
from facetdb.models.rdf.formats import common, jsonld, rdfxml, turtle
from facetdb.models.rdf.terms import LANG_STRING

XSD = "http://www.w3.org/2001/XMLSchema#"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
OBJECTS = [
    *(f'"{text}"^^<{XSD}{kind}>' for text in ("01", "1", "+1") for kind in ("int", "integer")),
    f'"1.50"^^<{XSD}decimal>',
    f'"1e0"^^<{XSD}double>',
    f'"1"^^<{XSD}boolean>',
    f'"not a date"^^<{XSD}date>',
    f'"{{ \\"b\\": 1.0 }}"^^<{RDF}JSON>',
    f'"<b >x</b>"^^<{RDF}XMLLiteral>',
    *('"a"@en-US', '"b"@en-us', '"c"@EN-US', '"d"@en-US', '"e"@fr', '"x@en-GB"'),
    *('""', '" "', '" a\\r\\n\\tb \\"\\\\ ]]> &amp; <<( é😀"', f'"{"long " * 200}"@de-CH'),
    "<http://e/o?a=1&b='é'#f>",
]
TRIPLES = [f"<http://e/s> <http://e/p> {each} ." for each in OBJECTS]
XML = f'<rdf:RDF xmlns:rdf="{RDF}" xmlns:e="http://e/">\n<rdf:Description rdf:about="http://e/s">\n'


def xml(body, prolog=""):
    return f"{prolog}{XML}{body}</rdf:Description></rdf:RDF>"


def load(bench, content, name="a.ttl", into=None, **options):
    bench.report = bench.db.import_files(bench.file(content, name), into, **options)
    return dump(bench)


def dump(bench, name="rdf"):
    bench.db.export_file(name, path := bench.folder / "dump.nq")
    return sorted(path.read_text(encoding="utf-8").splitlines())


def objects(lines):
    return sorted(line.split(" ", 2)[2].removesuffix(" .") for line in lines)


def refused(bench, content, name, **options):
    said = bench.refused(content, name, options.pop("into", None), **options)
    return said.replace(f"{bench.folder}/", "")


@pytest.mark.parametrize("extension", ["ttl", "nt", "nq", "trig", "rdf", "jsonld", "ttl.gz"])
def test_literals_come_back_as_they_were_spelled(bench, other, extension):
    assert load(bench, "\n".join(TRIPLES), "a.nt") == sorted(TRIPLES)
    report = bench.db.export_file("rdf", path := bench.folder / f"out.{extension}")
    assert (report.kind, report.records) == ("rdf", len(TRIPLES))
    assert other.db.import_files(path).counts == {"rdf": len(TRIPLES)}
    assert dump(other) == sorted(TRIPLES)


@pytest.mark.parametrize("extension", ["nq", "trig", "jsonld"])
def test_graphs_and_blank_nodes_keep_their_shape(bench, other, extension):
    def shape(lines):
        dataset = ox.Dataset(ox.parse("\n".join(lines), ox.RdfFormat.N_QUADS))
        dataset.canonicalize(ox.CanonicalizationAlgorithm.UNSTABLE)
        return dataset

    text = "_:a <a:p> (1 _:g) . <a:g> { _:a <a:p> [] } _:g { _:a <a:p> _:a, 'x'@ar--rtl }"
    before = load(bench, text, "a.trig")
    bench.db.export_file("rdf", path := bench.folder / f"out.{extension}")
    other.db.import_files(path)
    assert shape(dump(other)) == shape(before)
    assert len(before) == 8


def test_blank_nodes_of_different_files_stay_apart(bench):
    paths = [bench.file("_:a <a:p> _:a, <<( _:a <a:p> 1 )>> .", f"{n}.ttl") for n in range(2)]
    bench.db.import_files(paths)
    labels = [set(re.findall(r"_:\w+", line)) for line in dump(bench)]
    assert list(map(len, labels)) == [1] * 4
    assert len(set.union(*labels)) == 2


def test_into_names_the_graph_of_what_is_in_none(bench):
    found = load(bench, "<a:s> <a:p> <a:o> . <a:h> { <a:s> <a:p> <a:o> }", "a.trig", "a:G")
    assert found == ["<a:s> <a:p> <a:o> <a:G> .", "<a:s> <a:p> <a:o> <a:h> ."]
    assert (bench.report.target, bench.report.notes) == ("<a:G>", [])
    assert "<a:s> <a:p> <a:x> ." in load(bench, "<a:s> <a:p> <a:x> .", into="ontology")
    assert "default graph" in bench.report.notes[0]
    assert "--into default" in refused(bench, "", "a.ttl", into="ontology", replace=True)


def test_replace_clears_only_the_graphs_that_are_filled(bench, monkeypatch):
    monkeypatch.setattr("facetdb.transfer.rdf._CLEARS", 1)
    monkeypatch.setattr("facetdb.transfer.rdf._BATCH", 1)
    load(bench, "<a:s> <a:p> 'old'. <a:g> {<a:s> <a:p> 'old'} <a:h> {<a:s> <a:p> 'old'}", "a.trig")
    new = "<a:g> { <a:s> <a:p> 'one', 'two' }"
    assert "line 1" in refused(bench, f"{new} oops", "a.trig", replace=True)
    found = objects(load(bench, new, "a.trig", replace=True))
    assert found == ['"old"', '"old" <a:h>', '"one" <a:g>', '"two" <a:g>']
    assert objects(load(bench, "", "a.nq", "a:g", replace=True)) == ['"old"', '"old" <a:h>']
    assert objects(load(bench, "", replace=True)) == ['"old" <a:h>']
    assert bench.report.notes[0].endswith("a.ttl has no triples")


def test_a_format_without_graphs_takes_one_graph_only(bench):
    load(bench, "<a:s> <a:p> 'd' . <a:g> { <a:s> <a:p> 'g' }", "a.trig")
    path = bench.folder / "out.nt"
    for name, said in [("rdf", "such as <a:g>"), ("a:G", "no graph named"), ("t", "names none")]:
        with pytest.raises(facetdb.Error, match=said):
            bench.db.export_file(name, path)
    assert not path.exists()
    for name, text in [("default", "d"), ("a:g", "g"), ("<a:g>", "g")]:
        bench.db.export_file(name, path)
        assert path.read_text() == f'<a:s> <a:p> "{text}" .\n'


@pytest.mark.parametrize(
    ("rest", "extension"),
    [
        ("<http://e/1> 1", "rdf"),
        (f"<{RDF}li> 1", "rdf"),
        ("<http://e/p> '\\u0001'", "rdf"),
        ("<http://e/p> <<( <a:s> <a:p> 1 )>>", "jsonld"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(bench, rest, extension):
    load(bench, f"<a:s> {rest} .")
    with pytest.raises(facetdb.Unsupported, match="cannot hold"):
        bench.db.export_file("rdf", bench.folder / f"out.{extension}")
    assert not list(bench.folder.glob("*out*"))


RELATIVE = {
    "a.ttl": "<s> <http://e/p> <../o> .",
    "a.rdf": xml('<e:p rdf:resource="../o"/>').replace("http://e/s", "s"),
    "a.jsonld": '{"@id": "s", "http://e/p": {"@id": "../o"}}',
}


@pytest.mark.parametrize("name", RELATIVE)
def test_a_relative_iri_needs_a_base(bench, name):
    assert "--base IRI" in refused(bench, RELATIVE[name], name)
    found = load(bench, RELATIVE[name], name, base="http://b/c/d")
    assert found == ["<http://b/c/s> <http://e/p> <http://b/o> ."]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
LAUGHS = f'<!DOCTYPE r [<!ENTITY e0 "{"ha" * 500}">{LAUGHS}]>'
CHAIN = "".join(f'<!ENTITY e{n} "&e{n + 1};">' for n in range(rdfxml.MAX_ENTITIES + 1))
TERMS = json.dumps({"@context": {f"t{n}": f"t{n + 1}:x" for n in range(5000)}, "t0": 1})
GOOD = '{"@id": "a:s", "a:p": 1},\n'
FAULTS = [
    ("ttl", "<a:s> <a:p> 1 .\n<a:s> <a:p> e:o .", "line 2, column 13: .*prefix"),
    ("ttl", "<a:s> <a:p> 1 .\n<a:s> <a:p> 'cut", "line 2, column 13: "),
    ("ttl", b"<a:s> <a:p>\n '\xe9' .", "line 2, column 3: .*UTF-8"),
    ("ttl", "<a:s> <a:p> 1 .".encode("utf-16"), "line 1, column 1: it is UTF-16"),
    ("ttl", "\n<a:s> <a:p> " + "<<( <a:s> <a:p> #)>>\n" * 50_000, "line 34, column 1: .*nested"),
    ("nt", "<a:s> <a:p> <a:o> .\n<a:s> <a:p> <a:o> <a:g> .", "line 2, column 19: "),
    ("nq", "<a:s> <a:p> <a:o> .\n<a:s> <a:p> <a:b c> .", "line 2, column 13: "),
    ("trig", "<a:g> {\n <a:s> 1 2 }", "line 2, column 8: "),
    ("ttl.gz", gzip.compress(b"<a:s> <a:p> 1 .")[:-9], "not a whole gzip"),
    ("rdf", xml("<e:p>1</e:p>\n <e:p>a</e:q>"), "line 4, column 10: .*mismatched"),
    ("rdf", xml('<e:p>1</e:p>\n <e:p rdf:resource="a b"/>\n'), "line 4, column 2: .*IRI"),
    ("rdf", XML + "<e:p>1</e:p>", "line 3, column 13: .*no element"),
    ("rdf", xml("<e:p>&e9;</e:p>", LAUGHS), "line 3, column .*(expanded|amplification)"),
    ("rdf", xml('<e:p e:q="&e9;"/>', LAUGHS), "line 3, column .*amplification"),
    ("rdf", xml("<e:p>&e0;</e:p>", f"<!DOCTYPE r [{CHAIN}]>"), "line 1, column .*1,000 entities"),
    ("rdf", xml("", '<!DOCTYPE r [<!ENTITY e SYSTEM "a.txt">]>'), "line 1, column .*external"),
    ("rdf", xml("", '<!DOCTYPE r SYSTEM "a.dtd">'), "line 1, column .*external DTD"),
    ("rdf", xml("", '<?xml version="1.0" encoding="sjis"?>'), "line 1, column .*encoding"),
    ("rdf", XML + '<e:p rdf:parseType="Resource">' * 2000, "line 3, column .*nested"),
    ("rdf", xml(f'<e:p rdf:datatype="{LANG_STRING}">a</e:p>'), "line 3, column .*a language"),
    ("owl", '<Ontology ontologyIRI="a:o"/>', "line 1, column 1: it is OWL/XML"),
    ("owl", "@prefix a: <a:> .", "line 1, column 1: .*Turtle, pass --format"),
    ("jsonld", f'{{"a:p": {{"@value": "", "@type": "{LANG_STRING}"}}}}', "line 1.*a language"),
    ("jsonld", f'[{GOOD} {{"a:p": 1,,}}]', "line 2, column 12: it is not JSON"),
    ("jsonld", f'{{"@graph": [{GOOD * 3}  {{"@id": 5}}]}}', "line 4, column 3: @id"),
    ("jsonld", f'[{GOOD}{{"@id": "a:b c", "a:p": 1}}]', "line 2, column 1: 'a:b c' is malformed"),
    ("jsonld", '{"a:p": {"@value": "x", "@language": "e n"}}', "line 1, column 1: 'e n'"),
    ("jsonld", f'[{GOOD}{{"a:p": 1, "a:p": 2}}]', "line 2, column 1: .*twice"),
    ("jsonld", f"[{GOOD}{{}}", "line 2, column 3: .*expected ]"),
    ("jsonld", '{"a:p": 1} {"a:p": 2}', "line 1, column 12: .*expected the end"),
    ("jsonld", '{"a:p":' * 100 + "1" + "}" * 100, "line 1, column 1: .*nested"),
    ("jsonld", '{"a:p":' * 50_000 + "1" + "}" * 50_000, "line 1, column .*nested"),
    ("jsonld", TERMS, "line 1, column 1: .*define each other"),
    ("jsonld", '{"@context": "c.jsonld", "@graph": []}', "line 1, column 1: .*never fetched"),
    ("jsonld", '{"@context": {"@import": "c.jsonld"}}', "line 1, column 1: .*never fetched"),
]


@pytest.mark.parametrize(("extension", "content", "said"), FAULTS, ids=lambda x: str(x)[:12])
def test_a_fault_has_its_place_and_imports_nothing(bench, monkeypatch, extension, content, said):
    monkeypatch.setattr("facetdb.transfer.rdf._BATCH", 1)
    message = refused(bench, content, f"bad.{extension}")
    assert re.fullmatch(
        rf"bad\.{extension}.*{said}.*(?<!imported)\. Nothing was imported\.", message
    )


def test_a_term_or_node_beyond_the_limit_is_refused(bench, monkeypatch):
    monkeypatch.setattr(common, "BLOCK", 100)
    for module, name in [(turtle, "MAX_TERM"), (rdfxml, "MAX_TERM"), (jsonld, "MAX_NODE")]:
        monkeypatch.setattr(module, name, 300)
    long = "x" * 2000
    assert "line 2, column 2: a term" in refused(bench, f"<a:s> <a:p>\n '{long}' .", "a.ttl")
    assert "a term" in refused(bench, xml(f"<e:p>{long}</e:p>"), "a.rdf")
    assert "too large" in refused(bench, f'[{{"a:p": "{long}"}}]', "a.jsonld")


def test_xml_is_read_as_xml(bench):
    prolog = '<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE r [<!ENTITY e \'http://e/\'>]>'
    body = """<e:p rdf:resource="&e;o"/><e:p>é\r\n<![CDATA[<&]]><!-- c -->&#13;</e:p>
        <e:p xml:lang="">none</e:p><e:p>outer</e:p><e:p xml:lang="en-gb">inner</e:p>
        <e:p rdf:parseType="Literal"><e:b z='1' a="2"/> &lt;</e:p><e:p rdf:parseType="Literal"/>"""
    text = xml(body, prolog).replace("<rdf:RDF", '<rdf:RDF xml:lang="en-GB"')
    assert objects(load(bench, text.encode("latin-1"), "a.owl")) == [
        f'""^^<{RDF}XMLLiteral>',
        f'"<e:b xmlns:e=\\"http://e/\\" a=\\"2\\" z=\\"1\\"></e:b> &lt;"^^<{RDF}XMLLiteral>',
        *('"inner"@en-gb', '"none"', '"outer"@en-GB', '"é\\n<&\\r"@en-GB', "<http://e/o>"),
    ]


def test_a_remote_context_is_only_ever_the_file_that_is_given(bench):
    context = bench.file('{"@context": [{"name": "a:name"}, {"id": "@id"}]}', "context.json")
    node = {"id": "a:s", "name": {"@value": "x", "@language": "pt-BR"}, "odd": {"a:p": 1}}
    text = json.dumps({"@graph": [node], "@context": ["urn:example:context"]})
    found = load(bench, text, "a.json", kind="rdf", contexts={"urn:example:context": context})
    assert found == ['<a:s> <a:name> "x"@pt-BR .']
    assert "such as 'odd'" in bench.report.notes[0]


@pytest.mark.parametrize("block", [1, 2, 3, 7])
def test_where_a_block_ends_makes_no_difference(bench, monkeypatch, block):
    monkeypatch.setattr(common, "BLOCK", block)
    monkeypatch.setattr(jsonld, "_BATCH", block)
    monkeypatch.setattr(turtle, "MAX_NESTING", 1)
    rng, pieces = Random(block), ["<<(", ")>>", "#", "@en-GB", "<", "\\\\", "\\'", '\\"', "é"]
    text, meant = "\ufeff@prefix e: <a:#> .", []
    for n in range(40):
        inner, tag = "".join(rng.choices(pieces, k=3)), rng.choice(["@en-GB", "@en-gb", ""])
        quote = rng.choice(["'", '"', "'''", '"""'])
        text += f"e:s\\'{n} e:p {quote}{inner}{quote}{tag}, <<(e:s e:p '')>>. # {inner}'\r\n"
        meant += ['"' + inner.replace("\\'", "'") + f'"{tag}', '<<( <a:#s> <a:#p> "" )>>']
    assert objects(load(bench, text)) == sorted(meant)
    nodes = [{"@id": "_:s", "p": n * 1000} for n in range(20)]
    text = json.dumps({"@graph": nodes, "@id": "a:g", "@context": {"p": "a:p"}}, indent=1)
    load(bench, text, "a.jsonld")
    counts = "SELECT count(DISTINCT subject), sum(object::INT) FROM rdf.quads WHERE graph = 'a:g'"
    assert bench.db.sql(counts).fetchone() == (1, 190_000)


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("a.ttl", {"kind": "table"}, "--as table does not apply to RDF"),
        ("a.ttl", {"key": "id"}, "--key does not apply to RDF"),
        ("a.ttl", {"skip": 0}, "--skip does not apply to RDF"),
        ("a.ttl", {"base": "here"}, "not an absolute IRI"),
        ("a.csv", {"kind": "rdf"}, "a.csv is not RDF"),
        ("a.csv", {"base": "a:b", "into": "t"}, "--base does not apply"),
    ],
)
def test_options_that_do_not_apply(bench, name, options, said):
    assert said in refused(bench, "", name, **options)


@pytest.mark.sqlite
def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.json").write_text('{"@context": {"@vocab": "a:"}}')
    (tmp_path / "a.jsonld").write_text('{"@context": "urn:c", "@id": "s", "p": "x"}')
    for command in [
        "import a.db a.jsonld --into a:g --base http://e/ --context urn:c=c.json",
        "export a.db a:g - --format turtle",
    ]:
        with pytest.raises(SystemExit, match="0"):
            main(command.split())
    printed = capsys.readouterr()
    assert printed.out == '<http://e/s>\n    <a:p> "x" .\n'
    assert printed.err == "Added to <a:g>: 1 triple\nExported a:g: 1 triple\n"
