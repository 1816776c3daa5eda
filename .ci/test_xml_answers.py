"""A Midsummer Night's Dream, imported by the command line and counted in each language."""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest
from outside import output

import facetdb

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PLAY = DATA / "xml" / "dream.xml"
[ANSWER] = (
    question["answer"]
    for question in json.loads((DATA / "answers.json").read_text(encoding="utf-8"))["questions"]
    if question["id"] == "dream-speakers"
)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    target = tmp_path_factory.mktemp("xml") / "plays.facet"
    output(sys.executable, "-m", "facetdb", "import", target, PLAY.parent, "--into", "plays")
    with facetdb.open(target) as opened:
        yield opened


def test_the_play_comes_back_as_it_was(db, tmp_path):
    db.export_file("plays", tmp_path)
    assert (tmp_path / PLAY.name).read_bytes() == PLAY.read_bytes()


def test_by_xpath(db):
    plays = db.xml("plays")

    def count(nodes, **variables):
        return sum(match.value for match in plays.xpath(f"count({nodes})", variables))

    speakers = {match.value for match in plays.xpath("//SPEAKER/text()")}
    lines = Counter({who: count("//SPEECH[SPEAKER = $who]/LINE", who=who) for who in speakers})
    assert {name: count(f"//{name}") for name in ANSWER["elements"]} == ANSWER["elements"]
    assert list(map(list, lines.most_common(5))) == ANSWER["top"]


def test_by_xquery(db):
    query = """
        declare variable $names external;
        map {
            'elements': map:merge(
                for $name in $names return map {$name: count(collection()//*[name() = $name])}),
            'top': array {(
                for $speech in doc('dream.xml')//SPEECH, $speaker in $speech/SPEAKER
                group by $who := string($speaker)
                order by count($speech/LINE) descending
                return [$who, count($speech/LINE)])[position() <= 5]}
        }"""
    assert db.xml("plays").xquery(query, {"names": list(ANSWER["elements"])}) == [ANSWER]


def test_by_sql(db):
    top = db.sql("""
        WITH speeches AS (SELECT unnest(xpath(doc, '//SPEECH')) AS speech FROM plays)
        SELECT who, sum(lines) FROM (
            SELECT unnest(xpath(speech, 'SPEAKER/text()')) AS who,
                len(xpath(speech, 'LINE')) AS lines
            FROM speeches)
        GROUP BY who ORDER BY 2 DESC LIMIT 5""")
    assert list(map(list, top)) == ANSWER["top"]
    for name, count in ANSWER["elements"].items():
        assert db.sql("SELECT len(xpath(doc, ?)) FROM plays", [f"//{name}"]).fetchone() == (count,)
