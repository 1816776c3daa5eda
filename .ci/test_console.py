"""The console in Chromium. A test fails if the page logs anything unforeseen, or asks elsewhere."""

import csv
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import redis
from browsers import Console, chromium
from selenium.webdriver import ActionChains, Keys

import facetdb
from tests.apis import ENDLESS, Api, Failed
from tests.servers import until

pytestmark = pytest.mark.xdist_group("chromium")

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def driver():
    with chromium() as running:
        yield running


@pytest.fixture
def db():
    with facetdb.open(":memory:") as opened:
        yield opened


@pytest.fixture
def server(db):
    return db.serve(http_port=0, redis_port=0)


@pytest.fixture
def opened(driver, server):
    """Opens the console. Chromium logs each status of 400 or more, so a test names its own."""
    consoles = []

    def open_console(*statuses):
        consoles.append((Console(driver, server.http_url), statuses))
        return consoles[-1][0]

    yield open_console
    for console, statuses in consoles:
        faults = console.faults()
        console.script("sessionStorage.clear(); localStorage.clear()")
        driver.get("about:blank")
        assert [each for each in faults if not any(f"of {s} (" in each for s in statuses)] == []


def test_an_empty_database_offers_first_steps_and_then_its_own_examples(db, opened):
    console = opened()
    console.click(".examples button", "Add a document")
    assert db.documents().list_collection_names() == []
    console.click("button", "Run")
    console.find(".sidebar a", "orders")
    console.click(".examples button", "The documents of orders")
    assert [row[1:] for row in console.rows()] == [["customer", "total"], ["C001", "12"]]


def test_numbers_are_exact_and_a_large_result_says_that_it_is_cut(opened):
    console = opened(404)
    console.run("SELECT 9007199254740993 AS n, 0.10000000000000000010 AS d, NULL AS no, [1] AS l")
    assert console.rows()[1] == ["9007199254740993", "0.10000000000000000010", "null", "[1]"]
    console.click("[role=tab]", "JSON")
    console.find(".tree .number", "9007199254740993")
    console.run("FROM range(2500)")
    console.find(".notice", "the first 1,000 rows of 2,500")
    assert len(console.rows()) == 1001
    console.run("SET a b\nFROM missing")
    console.find("[role=alert]", "there is no table")
    console.find("[aria-label=Result]", "OK")


def test_charts_and_plans(opened):
    console = opened()
    console.run("FROM (VALUES ('a', 1, -10), ('b', 2, 30), ('c', 4, NULL)) t(name, x, y)")
    console.click("[role=tab]", "Chart")
    less, more, none = (each.rect for each in console.until(lambda: console.all(".bars .fill")))
    assert more["width"] == pytest.approx(3 * less["width"], abs=3)
    assert (more["x"], none["width"]) == (pytest.approx(less["x"] + less["width"], abs=2), 1)
    console.choose("asBars", "Line")
    console.find(".empty", "Nothing to plot")
    console.choose("by", "x")
    console.find(".notice", "for want of a number: 1")
    assert len(console.all(".chart circle")) == 2
    console.run("MATCH (a:A) RETURN a", explain=True)
    console.find(".plan li", "Scan")


def test_a_graph_is_drawn_from_cypher_and_from_triples(db, opened):
    db.cypher("CREATE (a:P {name: 'ana'})-[:K]->(b:P {name: 'bo'})-[:K]->(a)-[:SELF]->(a)")
    db.sparql("INSERT DATA { <http://e/a> <http://e/knows> <http://e/b>, <http://e/c> }")
    console = opened()
    console.run("MATCH p = ()-->() RETURN p")
    console.find(".legend", "2 nodes, 3 edges")
    assert len({each.get_attribute("d") for each in console.all(".edge path")}) == 3
    circle = console.find(".node circle")
    before = circle.rect["x"]
    ActionChains(console.driver, 0).drag_and_drop_by_offset(circle, 40, 0).perform()
    assert circle.rect["x"] == pytest.approx(before + 40, abs=2)
    first = console.find(".graph aside .tree").text
    console.press(Keys.ARROW_DOWN)
    assert ("ana" in first) != ("ana" in console.find(".graph aside .tree").text)
    console.run("SELECT ?s ?p ?o WHERE { ?s ?p ?o }")
    console.find(".legend", "3 nodes, 2 edges")
    assert sorted(each.text for each in console.all(".node")) == ["a", "b", "c"]


def test_stored_text_is_text_in_every_view_and_in_a_download(db, opened, tmp_path):
    document = {"_id": 1, MARKUP: MARKUP, "f": "=1+1", "n": Decimal("-1.50"), "turn": "a\u202eb"}
    db.collection(MARKUP).insert_many([document, {"_id": 2, "__proto__": 'say "a,b"'}])
    db.graph.add_edge(node := db.graph.add_node(MARKUP, {"name": MARKUP}), MARKUP, node, {})
    console = opened()
    console.visit(MARKUP)
    assert console.rows() == [
        ["_id", MARKUP, "f", "n", "turn", "__proto__"],
        ["1", MARKUP, "=1+1", "-1.50", "a\\u202eb", ""],
        ["2", "", "", "", "", 'say "a,b"'],
    ]
    console.click("[role=tab]", "Schema")
    console.find("td", MARKUP)
    console.click(".examples button", "The documents of")
    for view in "Chart", "JSON":
        console.click("[role=tab]", view)
        console.find("[role=tabpanel]", MARKUP)
    saving = {"behavior": "allow", "downloadPath": str(tmp_path)}
    console.driver.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    console.click("button", "CSV")
    saved = tmp_path / "result.csv"
    text = until(lambda: saved.exists() and saved.read_text("utf-8"))
    _, first, second = csv.reader(text.splitlines())
    assert (first[2:4], second[-1]) == (["'=1+1", "-1.50"], 'say "a,b"')
    console.run("MATCH p = ()-->() RETURN p")
    console.find(".legend", MARKUP)
    assert console.all("main img") == []


def test_a_container_is_paged_and_watched_only_when_asked(db, server, opened):
    db.collection("orders").insert_many([{"_id": n, "n": 0} for n in range(60)])
    db.collection("orders").create_index([("n", -1)])
    console = opened()
    console.visit("orders")
    console.click("button", "Next")
    console.find(".pager", "Records 51 to 60")
    assert console.rows()[1] == ["50", "0"]
    console.click("[role=tab]", "Indexes")
    assert ["n_-1", "n descending", ""] in console.rows()
    console.click("[role=tab]", "Changes")
    watch = console.find("button", "Watch")
    assert not Api(server).get("container", name="orders")["watched"]
    watch.click()
    console.find(".live")
    db.collection("orders").update_one({"_id": 7}, {"$inc": {"n": 5}})
    console.find(".changes summary", "n: 0 → 5")


def test_its_own_query_and_another_client_are_cancelled(server, opened):
    console = opened(409)
    console.start(ENDLESS)
    until(lambda: Api(server).get("activity")["running"])
    console.click("button", "Cancel")
    console.find("[role=alert]", "cancel")
    with (
        redis.from_url(server.redis_url, socket_timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        waiting = pool.submit(client.blpop, "jobs", 50)
        console.visit("Activity")
        console.find("td", "BLPOP jobs")
        console.click("button", "Cancel")
        assert "cancel" in str(waiting.exception())
    console.find(".empty", "Nothing is running")


def test_a_user_logs_in_sees_what_labels_allow_and_logs_out(db, server, opened):
    db.collection("orders").insert_one({"_id": 1, "card": "s3cr3t"})
    db.collection("vault").insert_one({})
    db.sql("CREATE USER ana PASSWORD 'a'; CREATE USER root PASSWORD 'r' SUPERUSER")
    db.sql("GRANT SELECT ON orders TO ana; LABEL orders.card AS 'pci'")
    console = opened(401, 403)
    console.log_in("ana", "guess")
    console.find("[role=alert]", "is wrong")
    console.log_in("ana", "a")
    console.visit("orders")
    assert (console.rows(), console.all(".sidebar a", "vault")) == ([["_id"], ["1"]], [])
    console.click(".sidebar a", "Users")
    console.find("[role=alert]", "permission denied")
    api = Api(server)
    api.headers["Authorization"] = f"Bearer {console.script('return sessionStorage.token')}"
    console.click("[aria-label='Log out']")
    console.log_in("root", "r")
    with pytest.raises(Failed, match="401"):
        api.get("containers")
    assert console.rows()[1] == ["ana", "user", "", "", "main.orders select"]
    console.visit("Audit log")
    console.choose("Event", "failed login")
    console.until(lambda: [row[1:3] for row in console.rows()[1:]] == [["failed login", "ana"]])
    console.visit("Query")
    console.run("ALTER USER ana PASSWORD 'hunter2'")
    assert "hunter2" not in console.script("return JSON.stringify([sessionStorage, localStorage])")
    db.sql("ALTER USER root PASSWORD 'newer'")
    console.script("location.hash = '#activity'")
    console.find("h1", "Log in")


def test_the_keyboard_reaches_a_record(db, opened):
    db.collection("orders").insert_many([{"_id": 1}, {"_id": 2, "note": "second"}])
    console = opened()
    console.find(".sidebar a", "orders")
    console.until(lambda: console.all("textarea:focus"))
    console.press(Keys.TAB, holding=[Keys.SHIFT])
    console.press("/", "ord", Keys.ENTER)
    console.find("main:focus td", "second")
    console.press(Keys.TAB, Keys.TAB, Keys.ARROW_DOWN, Keys.ENTER)
    console.find("dialog", "second")
    console.press(Keys.ESCAPE)
    console.find("tr:focus", "second")
    console.press(Keys.TAB, holding=[Keys.SHIFT])
    console.press(Keys.ARROW_RIGHT)
    console.find("td", "VARCHAR")


def test_it_is_light_or_dark_and_fits_a_narrow_window(db, opened):
    db.collection("long" * 40).insert_one({f"field{n}": "wide " * 50 for n in range(20)})
    console = opened()

    def is_dark():
        colour = console.script("return getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128

    assert not is_dark()
    console.click("[aria-label='Light or dark']")
    assert is_dark()
    console.click("[aria-label='Light or dark']")
    assert not is_dark()
    console.look("dark", 360, 700)
    assert is_dark()
    for page in "longlong", "Activity", "Users", "Audit log", "Query":
        console.click("[aria-label=Menu]")
        console.visit(page)
        console.settle()
        assert console.script("return document.documentElement.scrollWidth") <= 360, page
