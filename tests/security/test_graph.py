"""The graph under grants and labels: what a user is shown, and what their writes leave."""

from itertools import islice
from random import Random

import pytest

import facetdb
from facetdb import AccessDenied
from facetdb.core import changelog
from facetdb.models.graph.layout import ImportKey
from facetdb.sql.reading import mirror
from tests.security.users import audit, user

PEOPLE = "MATCH (p:Person) RETURN p.name ORDER BY p.name"
EDGES = "MATCH (a)-[r]->(b) RETURN a.name + ' ' + type(r) + ' ' + b.name AS e ORDER BY e"


def column(result):
    return [value for value, *_ in result.fetchall()]


def properties(db, name):
    return db.graph.find_node(name=name).properties


@pytest.fixture
def ana(db):
    db.cypher("""
        CREATE (al:Person {name: 'al', ssn: '1'}), (bo:Person {name: 'bo', SSN: '2', vis: 'eu'}),
            (cy:Person:Mole {name: 'cy', Vis: 'us'}), (di:Secret:Agent {name: 'di', code: 7}),
            (rome:City {name: 'rome'}), (oslo:City {name: 'oslo'}),
            (al)-[:KNOWS]->(bo), (bo)-[:KNOWS {vis: 'us'}]->(al), (al)-[:KNOWS]->(cy),
            (cy)-[:IN]->(oslo), (di)-[:RUNS]->(al), (al)-[:WATCHES]->(bo),
            (al)-[:PAID {amount: 5, day: 1}]->(bo), (bo)-[:IN]->(rome)
    """)
    db.sql("""
        LABEL graph.Person.ssn AS 'pii'; LABEL graph.paid.amount AS 'pii';
        LABEL graph.Secret AS 'x'; LABEL graph.WATCHES AS 'x';
        LABEL graph.Person BY vis; LABEL graph.KNOWS BY vis
    """)
    return user(db, "ALL ON graph", labels=["eu"], name="ana")


def test_a_user_sees_what_is_open_and_no_more(db, ana):
    assert [node.properties for node in ana.graph.nodes("Person")] == [
        {"name": "al"},
        {"name": "bo", "vis": "eu"},
    ]
    assert column(ana.cypher(EDGES)) == ["al KNOWS bo", "al PAID bo", "bo IN rome"]
    assert column(ana.cypher("MATCH ()<-[r:PAID]-() RETURN properties(r)")) == [{"day": 1}]
    assert ana.graph.degree(db.graph.find_node(name="al").id, direction="both") == 2
    assert ana.sql("SELECT count(*) FROM graph.KNOWS").fetchall() == [(1,)]
    cleared = user(db, "SELECT ON graph", labels=["eu", "us", "x", "pii"])
    assert list(cleared.graph.nodes()) == list(db.graph.nodes())
    assert list(cleared.graph.edges()) == list(db.graph.edges())


def test_a_hidden_element_is_not_found_by_its_id(db, ana):
    al, cy = (db.graph.find_node(name=name).id for name in ("al", "cy"))
    [edge] = [each.id for each in db.graph.edges(al) if each.target == cy]
    for attempt in (
        lambda: ana.graph.node(cy),
        lambda: ana.graph.neighbors(cy),
        lambda: ana.graph.update_node(cy, {"n": 1}),
        lambda: ana.graph.delete_node(cy, detach=True),
        lambda: ana.graph.add_edge(al, "KNOWS", cy),
        lambda: ana.graph.edge(edge),
        lambda: ana.graph.delete_edge(edge),
    ):
        with pytest.raises(facetdb.NotFound):
            attempt()


def test_names_that_only_hidden_elements_have_are_unknown(db, ana):
    assert (ana.graph.labels(), ana.graph.edge_types()) == (
        ["City", "Person"],
        ["IN", "KNOWS", "PAID"],
    )
    assert column(ana.cypher("CALL db.propertyKeys()")) == ["day", "name", "vis"]
    with pytest.raises(facetdb.NotFound):
        ana.sql("FROM graph.Mole")
    ana.cypher("CREATE (:AGENT {name: 'mine'})")
    assert column(ana.sql("SELECT name FROM graph.AGENT")) == ["mine"]
    assert column(db.sql("SELECT name FROM graph.AGENT_2")) == ["mine"]
    db.cypher("MATCH (n:Mole) REMOVE n.Vis")
    assert "Mole" in ana.graph.labels()
    db.cypher("MATCH (n:Mole) SET n.vis = 'us'")
    assert "Mole" not in ana.graph.labels()


@pytest.mark.parametrize(
    ("label", "names"),
    [
        ("graph AS 'x'", []),
        ("graph BY name", ["al"]),
        ("graph.city BY name", ["al", "bo"]),
    ],
)
def test_labels_on_the_whole_graph_and_on_one_name(db, ana, label, names):
    db.sql(f"GRANT LABEL 'al' TO ana; LABEL {label}")
    assert column(ana.cypher("MATCH (n) RETURN n.name ORDER BY n.name")) == names


@pytest.mark.parametrize("label", ["eu|", 5, ["eu"], True])
def test_a_malformed_label_hides_its_node(db, ana, label):
    db.graph.update_node(db.graph.find_node(name="bo").id, {"vis": label})
    assert (column(ana.cypher(PEOPLE)), column(ana.cypher(EDGES))) == (["al"], [])


@pytest.mark.parametrize("label", ["Person.home.street AS 'x'", "KNOWS._to AS 'x'", "City BY a.b"])
def test_a_label_that_would_hide_nothing_is_refused(db, label):
    with pytest.raises(facetdb.InvalidArgument):
        db.sql(f"LABEL graph.{label}")


def test_a_property_is_labelled_by_its_name_in_sql(db, ana):
    db.cypher("MATCH (c:City) SET c._id = 9")
    db.sql("LABEL graph.City.__id AS 'x'")
    assert properties(ana, "rome") == {"name": "rome"}


def test_a_type_is_labelled_by_its_name_in_sql(db, ana):
    db.cypher("MATCH (c {name: 'rome'}) CREATE (c)-[:CITY {n: 1}]->(c)")
    db.sql("LABEL graph.city_2.n AS 'x'")
    assert [edge.properties for edge in ana.graph.edges(type="CITY")] == [{}]


def test_indexes_find_only_what_is_shown(db, ana):
    db.cypher("MATCH (n {name: 'al'}) SET n:Staff")
    for label, name in ("Person", "name"), ("Staff", "ssn"), ("Secret", "code"):
        db.graph.create_index(label, name, unique=True)
    assert column(ana.cypher("SHOW INDEXES YIELD name")) == ["Person(name)"]
    seek = "MATCH (p:Person) WHERE p.name > 'a' RETURN p.name"
    assert column(ana.cypher(seek)) == ["al", "bo"]
    assert ana.cypher(f"PROFILE {seek}").fetchall()[0][::2] == ("NodeIndexSeek", 2)
    assert ana.cypher("MATCH (p:Person {name: 'cy'}) RETURN p").fetchall() == []
    assert ana.graph.find_node("Staff", ssn="1") is None


def test_writes_keep_hidden_properties(db, ana):
    db.graph.create_index("Person", "ssn")
    ana.cypher("MATCH (p {name: 'al'})-[r:PAID]->() SET p = {name: 'al', n: 1}, r = {}")
    ana.cypher("MATCH (p:Person) REMOVE p.ssn, p.SSN")
    bo = ana.graph.update_node(ana.graph.find_node(name="bo").id, {"name": "bo"}, replace=True)
    assert bo.properties == {"name": "bo"}
    assert properties(db, "al") == {"name": "al", "n": 1, "ssn": "1"}
    assert properties(db, "bo") == {"name": "bo", "SSN": "2"}
    assert [edge.properties for edge in db.graph.edges(type="PAID")] == [{"amount": 5}]


def test_a_new_element_may_be_given_hidden_properties(db, ana):
    made = "CREATE (p:Person {name: 'ed', ssn: '9'})-[r:PAID {amount: 1}]->(p) SET p.n = 1"
    assert ana.cypher(f"{made} RETURN p.ssn, r.amount").fetchall() == [(None, None)]
    assert properties(db, "ed") == {"name": "ed", "n": 1, "ssn": "9"}


@pytest.mark.parametrize(
    "text",
    [
        "MATCH (p {name: 'al'}) SET p.Ssn = '1'",
        "MATCH (p {name: 'al'}) SET p.vis = 'us'",
        "MATCH (p {name: 'al'}) SET p.vis = 'eu&'",
        "MATCH (p {name: 'al'}) SET p:Secret",
        "MATCH (p {name: 'al'}) REMOVE p:Person",
        "MATCH (c {name: 'rome'}) SET c.ssn = '3', c:Person",
        "MATCH (c {name: 'rome'}) SET c.vis = 'us', c:Person",
        "MATCH ()-[r:PAID]->() SET r.amount = 5",
        "MATCH ()-[r:KNOWS]->() SET r.vis = 'us'",
        "MATCH ()-[r:PAID]->() DELETE r",
        "CREATE (p:Person) DELETE p",
        "MATCH (c {name: 'oslo'}) DELETE c",
        "MATCH (c:City) DETACH DELETE c",
        "CREATE (:Secret)",
        "MERGE (:Person {vis: 'us'})",
        "MATCH (c:City) CREATE (c)-[:watches]->(c)",
        "CREATE INDEX FOR (c:City) ON (c.name)",
    ],
)
def test_a_write_that_would_touch_what_is_hidden_is_refused(db, ana, text):
    before = list(db.graph.nodes()), list(db.graph.edges())
    with pytest.raises(AccessDenied):
        ana.cypher(text)
    assert (list(db.graph.nodes()), list(db.graph.edges())) == before
    assert audit(db, "who", where="event = 'refusal'") == [("ana",)]


def test_a_label_cannot_be_made_to_test_a_hidden_property(db, ana):
    db.sql("LABEL graph.Probe BY ssn")
    ana.cypher("CREATE (:Person {name: 'ed'})")
    for name in "al", "ed":
        with pytest.raises(AccessDenied, match="change of labels"):
            ana.cypher("MATCH (p {name: $name}) SET p:Probe", {"name": name})


def test_a_node_without_hidden_edges_is_deleted_as_ever(db, ana):
    with pytest.raises(facetdb.ConstraintViolation, match="still has edges"):
        ana.cypher("MATCH (c {name: 'rome'}) DELETE c")
    done = ana.cypher("MATCH (c {name: 'rome'}) DELETE c WITH c MATCH ()-[r:IN]->() DELETE r")
    assert done.counters == {"nodes_deleted": 1, "relationships_deleted": 1}
    assert [edge for edge in column(db.cypher(EDGES)) if " IN " in edge] == ["cy IN oslo"]


def test_a_repeat_of_a_hidden_value_is_refused_without_showing_it(db, ana):
    db.cypher("CREATE CONSTRAINT FOR (p:Person) REQUIRE p.name IS UNIQUE")
    with pytest.raises(facetdb.DuplicateKey):
        ana.cypher("MERGE (:Person {name: 'cy'})")
    db.cypher("CREATE CONSTRAINT FOR (s:Staff) REQUIRE s.ssn IS UNIQUE")
    db.cypher("CREATE (:Staff {ssn: '1'})")
    with pytest.raises(AccessDenied, match="collides") as refused:
        ana.cypher("MATCH (p {name: 'al'}) SET p:Staff")
    assert "1" not in str(refused.value)


def test_edges_come_and_go_with_their_ends(db, ana):
    walk = "MATCH ({name: 'al'})-[:KNOWS]->(b) RETURN count(b)"
    table = "SELECT count(*) FROM graph.KNOWS"
    for label, count in ("us", 1), ("eu", 2), ("us", 1):
        db.cypher("MATCH (n:Mole) SET n.Vis = $label", {"label": label})
        assert column(db.cypher(walk)) == [2]
        assert column(ana.cypher(walk)) == column(ana.sql(table)) == [count]


def test_a_mirror_in_files_follows_the_labels_of_the_ends(db, ana, monkeypatch):
    monkeypatch.setattr(mirror, "MEMORY_ROWS", 8)
    rng, ids = Random(2), [db.graph.add_node("Person") for _ in range(30)]
    for _ in range(100):
        db.graph.add_edge(rng.choice(ids), "LIKES", rng.choice(ids))
    for _ in range(12):
        db.graph.update_node(rng.choice(ids[:6]), {"vis": rng.choice(["eu", "us"])})
        hidden = {node.id for node in db.graph.nodes(vis="us")}
        edges = [e.id for e in db.graph.edges(type="LIKES") if not {e.source, e.target} & hidden]
        assert column(ana.sql("SELECT _id FROM graph.LIKES ORDER BY 1")) == edges


def test_the_feed_judges_an_edge_by_its_ends_as_they_were(db, ana):
    feed = ana.changes("graph.KNOWS")
    link = "MATCH (a {name: 'al'}), (b {name: $b}) CREATE (a)-[:KNOWS {n: $n}]->(b)"
    db.cypher(link, {"b": "cy", "n": 1})
    db.cypher("MATCH (n:Mole) REMOVE n.Vis")
    db.cypher(link, {"b": "cy", "n": 2})
    db.cypher("MATCH (n:Mole) SET n.vis = 'us'")
    db.cypher(link, {"b": "cy", "n": 3})
    db.cypher("MATCH (n:Mole) DETACH DELETE n")
    db.cypher(link, {"b": "bo", "n": 4})
    db.cypher("MATCH (n {name: 'bo'}) DETACH DELETE n")
    seen = [(change.operation, (change.after or change.before).get("n")) for change in feed]
    assert seen == [("insert", 2), ("insert", 4), ("delete", None), ("delete", 4)]


def test_a_feed_that_lags_shows_what_a_prompt_one_does(db, ana, monkeypatch):
    monkeypatch.setattr(changelog, "_FEED_PAGE", 5)
    rng, prompt, lagging = Random(1), ana.changes("graph.KNOWS"), ana.changes("graph.KNOWS")
    ids = [db.graph.add_node("Person") for _ in range(4)]
    labels, expected, seen, late = dict.fromkeys(ids), [], [], []
    for step in range(120):
        a, b = rng.choices(ids, k=2)
        if rng.random() < 0.4:
            labels[a] = rng.choice(["eu", "eu", "us"])
            db.graph.update_node(a, {"vis": labels[a]})
        else:
            edge = db.graph.add_edge(a, "KNOWS", b)
            expected += [edge] * ("us" not in (labels[a], labels[b]))
        seen += prompt
        late += islice(lagging, 3 * (step % 20 == 0))
    assert [change.key["_id"] for change in seen] == expected
    assert [*late, *lagging] == seen


def test_import_keys_are_shown_only_where_no_property_is_hidden(db, ana, tmp_path):
    def load(who, text, into, **options):
        (path := tmp_path / "data.csv").write_text(text)
        return who.import_files(path, into, **options).counts

    load(db, "name,ssn\ned,555\n", "Person", kind="nodes", key="ssn")
    assert load(ana, "name\nbern\nlima\n", "City", kind="nodes", key="name") == {"nodes": 2}
    assert ana.graph.find_node(name="ed").import_key is None
    assert ana.graph.find_node(name="bern").import_key == ImportKey("City", "bern")
    ends = {"kind": "edges", "from_field": "a", "to_field": "b"}
    assert load(ana, "a,b\nbern,lima\n", "ROAD", **ends) == {"edges": 1}
    with pytest.raises(facetdb.Error, match="no node has the key '555'"):
        load(ana, "a,b\n555,lima\n", "IN", **ends)
    with pytest.raises(AccessDenied):
        load(ana, "a,b\nbern,lima\n", "WATCHES", **ends)
    ana.graph.update_node(ana.graph.find_node(name="ed").id, {"n": 1})
    assert db.graph.find_node(name="ed").import_key == ImportKey("Person", "555")
