"""Apache Accumulo's checks of label expressions, and real logs with known answers."""

import json
import re
import sys
from ast import literal_eval
from pathlib import Path

import pytest
from outside import CONFORMANCE, output

import facetdb
from tests.security.users import user

DATA = CONFORMANCE.parent / "data"


def test_every_label_is_judged_as_accumulo_judges_it():
    """Through the public API: as a record's own label, and as the label of a field."""
    checked = 0
    for block in json.loads((CONFORMANCE / "labels/testdata.json").read_text("utf-8")):
        with facetdb.open(":memory:") as db:
            db.collection("fields").insert_one({"_id": 1, "a": 1})
            db.documents().create_collection("records")
            db.sql("LABEL records BY label; LABEL fields.a AS 'x'")
            readers = [user(db, "SELECT ON SCHEMA main", labels=each) for each in block["auths"]]
            for test in block["tests"]:
                for label in test["expressions"]:
                    check(db, readers, label, test["expectedResult"])
                    checked += 1
    assert checked == 242


def check(db, readers, label, expected):
    mine = {"_id": db.collection("records").insert_one({"label": label}).inserted_id}
    records = [reader.collection("records").find_one(mine) is not None for reader in readers]
    assert all(records) == (expected == "ACCESSIBLE"), label
    if expected == "ERROR":
        assert not any(records), label
        with pytest.raises(facetdb.InvalidArgument):
            db.sql("LABEL fields.a AS 'x'; LABEL fields.a AS '{}'".format(label.replace("'", "''")))
    else:
        db.sql("LABEL fields.a AS 'x'")
        db.sql("LABEL fields.a AS ?", [label])
        assert ["a" in reader.collection("fields").find_one() for reader in readers] == records


def test_the_example_gets_the_known_answers_and_hides_every_address():
    text = (DATA / "answers.json").read_text("utf-8")
    known = {each["id"]: each["answer"] for each in json.loads(text)["questions"]}
    ssh, http = known["ssh-failed-logins"], known["http-statuses"]
    example = Path(__file__).parents[1] / "examples/security_logs.py"
    printed = output(sys.executable, example, DATA / "logs/auth.log", DATA / "logs/apache_logs")
    _, responder, trainee, _ = printed.split("\n\n")
    failed, top, correlated, statuses, sent = (
        [list(row) for row in literal_eval(line.partition(": ")[2])]
        for line in responder.splitlines()[1:]
    )
    assert (failed, top) == ([[ssh["lines"], ssh["addresses"]]], ssh["top"])
    assert (statuses, sent) == (http["statuses"], [[http["bytes"]]])
    assert correlated
    assert f"[({ssh['lines']}, 0)]" in trainee
    assert not re.search(r"\d+\.\d+\.\d+\.\d+", trainee)
