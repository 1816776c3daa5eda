from decimal import Decimal

import pytest

import facetdb

PEOPLE = "id,name\n1,Ann\n2,Bo\n"


def test_the_key_of_documents_is_also_kept_as_a_field(bench):
    assert bench.load(PEOPLE, key="ID")[0] == {"_id": 1, "id": 1, "name": "Ann"}
    assert bench.load(PEOPLE, into="u", key="id,name")[1]["_id"] == {"id": 2, "name": "Bo"}
    assert "line 2: the key 'id' has no value" in bench.refused("id,name\n,Cy\n", key="id")
    assert "already has the _id 7" in bench.refused("_id,id\n7,8\n", key="id")


def test_a_primary_key_of_several_columns(bench):
    bench.table("a,b\n1,2\n1,1\n", key="a, B")
    assert bench.source("t").identity == ("a", "b")
    said = bench.refused("b,a\n2,1\n")
    assert 'line 2: duplicate key value violates unique constraint "t_pkey"' in said
    assert "t already has a row with a = 1, b = 2" in said
    said = bench.refused("a,b\n5,5\n6,\n")
    assert "line 3: null value violates not-null constraint: b of t cannot be NULL" in said


def test_an_existing_table_rules(bench):
    bench.table("zip,price,note\n01581,1.25,x\n")
    assert bench.load("PRICE,zip\n3,5\n", into="T")[1] == {"zip": "5", "price": 3, "note": None}
    assert bench.report[:3] == ("t", "appended", {"table": 1})
    assert "line 1: t has no column 'cost'" in bench.refused("zip,cost\n1,2\n")


def test_a_column_that_is_left_out_gets_its_default(bench):
    bench.db.sql("CREATE TABLE t (id INT, n DECIMAL(4,2) DEFAULT 1 + 0.5, u UUID DEFAULT uuid())")
    first, second = bench.load('{"id": 1}\n{"id": 2, "n": null}', "data.jsonl")
    assert (first["n"], second["n"]) == (Decimal("1.50"), None)
    assert first["u"] != second["u"]


def test_replace_keeps_keys_and_indexes(bench):
    bench.table(PEOPLE, key="id")
    assert bench.load("id,age\n3,40\n", replace=True) == [{"id": 3, "age": 40}]
    assert (bench.report.action, bench.source("t").identity) == ("replaced", ("id",))
    bench.db.collection("c").create_index("name", unique=True)
    assert len(bench.load(PEOPLE, into="c", replace=True)) == 2
    message = bench.refused(PEOPLE + "3,Bo\n", into="c", replace=True)
    assert "line 4: another document has name = 'Bo'" in message


def test_replace_keeps_a_collections_validator_and_expiry(bench, clock):
    made = bench.db.documents().create_collection("c", validator={"at": {"$type": "date"}})
    made.create_index("at", expireAfterSeconds=0)
    assert "validat" in bench.refused("at\nnever\n", into="c", replace=True)
    assert len(bench.load("at\n2001-01-01 10:00\n", into="c", replace=True)) == 1
    clock.advance(60)
    bench.db.reclaim()
    assert made.count_documents({}) == 0


def test_a_namespace(bench):
    bench.load(PEOPLE, into="shop.people")
    bench.load(PEOPLE, into="SHOP.staff")
    assert bench.db.collection("staff", "shop").count_documents({}) == 2


def test_several_files_are_typed_together(bench):
    paths = [
        bench.file("id,v\n1,5\n", "a.csv"),
        bench.file("V;id;w\n0.25;2;x\n", "b.csv"),
        bench.file('{"id": 3, "v": 1.5}', "c.json"),
    ]
    assert bench.db.import_files(paths, "t", kind="table").records == 3
    assert bench.types() == {"id": "BIGINT", "v": "DECIMAL(18,2)", "w": "VARCHAR"}
    assert [row["v"] for row in bench.records("t")] == [5, Decimal("0.25"), Decimal("1.5")]


@pytest.mark.parametrize("kind", ["documents", "table"])
@pytest.mark.parametrize("how", ["new", "append", "replace"])
@pytest.mark.parametrize("failure", [facetdb.DuplicateKey, KeyboardInterrupt])
def test_a_failure_leaves_the_target_as_it_was(bench, monkeypatch, kind, how, failure):
    monkeypatch.setattr("facetdb.transfer.delimited.BLOCK", 50)
    monkeypatch.setattr("facetdb.core.transaction.SPILL_BYTES", 100)
    if how != "new":
        bench.load(PEOPLE, kind=kind, key="id")
    before = bench.everything()
    good = bench.file("id,name\n" + "".join(f"{n},x\n" for n in range(10, 50)), "good.csv")
    bad = bench.file("id,name\n50,x\n10,x\n", "bad.csv")

    def progress(stage, records, share):
        if failure is KeyboardInterrupt and stage.startswith("Importing") and records > 30:
            raise KeyboardInterrupt

    options = {"kind": kind, "key": "id", "replace": how == "replace", "progress": progress}
    with pytest.raises(failure, match=None if failure is KeyboardInterrupt else "bad.csv, line 3"):
        bench.db.import_files([good, bad], "t", **options)
    assert bench.everything() == before


def test_others_write_during_a_load_and_see_it_only_whole(bench, small_blocks):
    seen = []

    def progress(stage, records, share):
        seen.append((stage.split()[0], records, bench.db.collection("t").count_documents({})))
        bench.db.collection("log").insert_one({})

    bench.load("id,name\n1,Annabella\n2,Bonifacio\n", progress=progress)
    assert seen == [("Reading", 1, 0), ("Reading", 2, 0), ("Importing", 1, 0), ("Importing", 2, 0)]


def test_a_target_that_appears_meanwhile_is_not_overwritten(bench):
    def progress(stage, records, share):
        if stage.startswith("Importing"):
            bench.db.collection("t").insert_one({"_id": 1})

    with pytest.raises(facetdb.AlreadyExists):
        bench.load(PEOPLE, progress=progress)
    assert bench.records("t") == [{"_id": 1}]


def test_an_import_cannot_escape_a_transaction(bench):
    with bench.db.transaction(), pytest.raises(facetdb.UsageError):
        bench.db.import_files(bench.file(PEOPLE), "t")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"into": None}, "--into"),
        ({"into": "kv.strings"}, "holds no collections"),
        ({"into": "admin.x"}, "reserved"),
        ({"into": "a$b"}, "cannot be named"),
        ({"into": "held", "kind": "documents"}, "held is a table"),
        ({"into": "held", "key": "name"}, "the primary key of held is id"),
        ({"into": "held", "types": {"id": "text"}}, "keeps the types"),
        ({"kind": "rows"}, "--as is one of"),
        ({"key": "nope"}, "there are 'id', 'name'"),
        ({"types": {"nope": "text"}}, "'nope', which is no field"),
        ({"types": {"id": "money"}}, "not a type"),
        ({"types": {"id": "decimal(39,0)"}}, "38 digits"),
        ({"from_field": "id"}, "--from does not apply"),
        ({"kind": "nodes", "replace": True}, "--replace does not apply"),
        ({"kind": "edges"}, "--from and --to"),
        ({"sheet": "One"}, "--sheet does not apply"),
        ({"encoding": "rot13"}, "not an encoding"),
        ({"date_format": "dd/mm/yyyy"}, "--date-format needs"),
        ({"name": "data.txt"}, "pass --format"),
        ({"upsert": True}, "no option upsert"),
    ],
)
def test_a_wrong_option_is_refused_by_name(bench, options, said):
    bench.table(PEOPLE, into="held", key="id")
    assert said in bench.refused(PEOPLE, **options)


@pytest.mark.parametrize(("name", "row"), [("t.csv", "{}\n"), ("t.jsonl", '{{"n":{}}}\n')])
def test_short_records_still_come_in_bounded_batches(bench, monkeypatch, name, row):
    monkeypatch.setattr("facetdb.transfer.batches.BATCH_RECORDS", 10)
    text = "n\n" * name.endswith("csv") + "".join(map(row.format, range(25)))
    seen = []
    records = bench.load(text, name, progress=lambda _, done, __: seen.append(done))
    assert seen[-3:] == [10, 20, 25]
    assert [record["n"] for record in records] == list(range(25))


def test_a_wide_table_is_filled_in_parts_that_know_their_lines(bench, monkeypatch):
    monkeypatch.setattr("facetdb.transfer.batches.BATCH_CELLS", 6)
    bench.table("n,a,b\n0,x,y\n", key="n")
    assert "line 6: " in bench.refused("n\n1\n2\n3\n4\n0\n")
    assert [row["n"] for row in bench.load("n\n1\n2\n3\n4\n5\n")] == list(range(6))
