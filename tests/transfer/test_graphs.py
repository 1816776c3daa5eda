from datetime import UTC, date, datetime

import pytest

import facetdb


def properties(bench, name):
    return [
        {key: value for key, value in record.items() if key not in ("_id", "_from", "_to")}
        for record in bench.records(f"graph.{name}")
    ]


def links(bench, name, labels, field):
    """The edges of a type, each as a property of its two nodes."""
    names = {n["_id"]: n.get(field) for label in labels for n in bench.records(f"graph.{label}")}
    return [(names[edge["_from"]], names[edge["_to"]]) for edge in bench.records(f"graph.{name}")]


def load(bench, content, into, name="data.csv", **options):
    return bench.db.import_files(bench.file(content, name), into, **options)


def test_gremlin_files_in_any_order(bench):
    edges = bench.file("~id,~from,~to,~label,dist:int\n9,1,02,route,809\n10,02,1,,\n", "e.csv")
    nodes = bench.file(
        "~id,~label,code:String,lat:double,open:Date(single),tags:String[],raw\n"
        "1,airport;hub,NA,33.5,2024-01-31,a;b\\;c,12\n02,airport,1.0,,,,\n",
        "n.csv",
    )
    report = bench.db.import_files([edges, nodes])
    assert report.counts == {"nodes": 2, "edges": 2}
    assert report.notes == [f"the ids of the edges in {edges} are not kept"]
    first = {"code": "NA", "lat": 33.5, "open": date(2024, 1, 31), "tags": ["a", "b;c"]}
    assert properties(bench, "airport") == [first | {"raw": "12"}, {"code": "1.0"}]
    assert len(properties(bench, "hub")) == 1
    assert links(bench, "route", ["airport"], "code") == [("NA", "1.0")]
    assert (properties(bench, "route"), properties(bench, "edge")) == ([{"dist": 809}], [{}])


def test_neo4j_files_with_id_spaces(bench):
    people = (
        "pid:ID(P),years:int[],:IGNORE,:IGNORE,at:datetime,:LABEL\n1,1;2,x,y,2024-01-31,Person\n"
    )
    load(bench, people, None)
    load(bench, '"pid:ID(F){id-type:int,label:Film}"\n1\n', None)
    load(bench, ":START_ID(P),:END_ID(F),:TYPE,ok:boolean\n1,1,SAW,TRUE\n", None)
    at = datetime(2024, 1, 31, tzinfo=UTC)
    assert properties(bench, "Person") == [{"pid": "1", "years": [1, 2], "at": at}]
    assert links(bench, "SAW", ["Person", "Film"], "pid") == [("1", 1)]
    load(bench, "1,1\n", "MADE", header=":START_ID(P),:END_ID(F)")
    assert properties(bench, "MADE") == [{}]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("~id,n:int\n2,1\n3,x\n", "line 3: 'x' does not fit 'n:int'"),
        ("~id,n:int\n2,1\n1,1\n", "line 3: another node has the key '1'"),
        ("Places\n\n~id,n\n2,1\n", "--skip 2"),
        ("Places,\n~id,n\n2,1\n", "--skip 1"),
        ("~id,d:Date\n2,2024-01-31\n3,45322\n", "line 3: '45322' does not fit 'd:Date'"),
        ("~id,d:Date\n2,n/a\n", "--null n/a"),
        ("~id,n:int\n2,1.084.000\n", "--decimal comma"),
        ("~id,n:int\n2,#DIV/0!\n", "--null '#DIV/0!'"),
        ("~id,n\n,1\n", "line 2: '~id' has no value"),
        ("~from,~to\n1,1\n1,7\n", "line 3: in '~to', no node has the key '7'"),
        ("~from,~label\n1,x\n", "one column for each end"),
        (":START_ID,:END_ID\n1,1\n", "line 2: the edge has no type"),
        (":ID,at:point\n5,x\n", "--type at=VARCHAR"),
        ("~id,a:int,a:long\n5,1,1\n", "two columns give the property 'a'"),
    ],
)
def test_a_faulty_bulk_file_adds_nothing(bench, small_blocks, text, said):
    load(bench, "~id\n1\n", None)
    assert said in bench.refused(text, into=None)


def test_only_a_neo4j_header_makes_a_neo4j_file(bench):
    assert load(bench, ":id,:label\n1,Place\n", None).counts == {"nodes": 1}
    assert load(bench, "osm:id,dc:label\n1,Place\n", "t").counts == {"documents": 1}


def test_a_gremlin_date_may_have_a_time(bench):
    load(bench, "~id,d:Date\n1,2024-01-31\n2,2024-01-31T09:30:00Z\n", None)
    moments = [datetime(2024, 1, 31, tzinfo=UTC), datetime(2024, 1, 31, 9, 30, tzinfo=UTC)]
    assert [node["d"] for node in properties(bench, "vertex")] == moments


def test_nodes_are_taken_back_when_their_edges_fail(bench):
    paths = [bench.file("~id\n1\n", "n.csv"), bench.file("~from,~to\n1,2\n", "e.csv")]
    before = bench.everything()
    with pytest.raises(facetdb.BadFile, match=r"e\.csv, line 2"):
        bench.db.import_files(paths)
    assert bench.everything() == before


def test_ordinary_files_as_nodes_and_edges(bench):
    load(bench, "id,price\n01581,1.5\n19713,NULL\n", "Place", kind="nodes", key="id")
    load(bench, '{"id": 1}\n{"id": 19713}', "Person", "p.json", kind="nodes", key="id")
    assert properties(bench, "Place") == [{"id": "01581", "price": 1.5}, {"id": "19713"}]
    edges = "who,where,times\n1,19713,3\n"
    options = {"kind": "edges", "from_field": "who", "to_field": "where"}
    message = bench.refused(edges, into="VISITED", **options)
    assert "line 2: in 'where', the key '19713' is ambiguous" in message
    assert "--to-label" in message
    load(bench, edges, "VISITED", to_label="Place", **options)
    assert links(bench, "VISITED", ["Place", "Person"], "id") == [(1, "19713")]
    assert properties(bench, "VISITED") == [{"times": 3}]


def test_object_ids_become_text(bench):
    oid = "50b59cd75bed76f46522c34e"
    text = f'{{"k": {{"$oid": "{oid}"}}, "all": [{{"$oid": "{oid}"}}]}}'
    load(bench, text, "N", "n.json", kind="nodes", key="k")
    load(bench, f"a,b\n{oid},{oid}\n", "E", kind="edges", from_field="a", to_field="b")
    assert properties(bench, "N") == [{"k": oid, "all": [oid]}]
    assert links(bench, "E", ["N"], "k") == [(oid, oid)]
