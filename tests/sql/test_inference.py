"""The types that SQL gives to schemaless records."""

import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from bson import Int64, ObjectId, Regex

import facetdb
from facetdb.columnar.census import Census


def types(db, name="things"):
    return {row[0]: row[1] for row in db.sql(f"DESCRIBE {name}")}


def insert(db, *values):
    db.collection("things").insert_many({"_id": at, "v": value} for at, value in enumerate(values))
    return [value for (value,) in db.sql("SELECT v FROM things ORDER BY _id")]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, Int64(2), None], "BIGINT"),
        ([42, 19.99], "DOUBLE"),
        ([42, Decimal("19.99")], "DECIMAL(18,2)"),
        ([2**53 + 1, 0.5], "DECIMAL(38,1)"),
        ([Decimal("1E+3"), Decimal("0E+50"), Decimal("0.001")], "DECIMAL(18,3)"),
        ([None], "VARCHAR"),
        ([[], [1], None, [None]], "BIGINT[]"),
        ([UUID(int=1), None], "UUID"),
        ([b"\xff"], "BLOB"),
        ([datetime(2020, 1, 1)], "TIMESTAMP"),
        ([{"a": [{"b": True}]}, None], 'STRUCT("a" STRUCT("b" BOOLEAN)[])'),
    ],
)
def test_a_type_holds_every_value(db, values, kind):
    assert insert(db, *values) == values
    assert types(db)["v"] == kind


def test_a_float_beside_decimals_is_the_number_it_spells(db):
    insert(db, 19.99, Decimal("42.50"), 1)
    assert db.sql("SELECT sum(v) FROM things").fetchone() == (Decimal("63.49"),)


def test_numbers_that_no_one_type_holds_stay_apart(db):
    assert insert(db, 1e300, 2**53 + 1, Decimal("NaN")) == [
        {"integer": None, "float": 1e300, "decimal": None},
        {"integer": 2**53 + 1, "float": None, "decimal": None},
        {"integer": None, "float": None, "decimal": "NaN"},
    ]


def test_a_mixture_is_a_struct_and_misusing_it_is_an_error(db):
    insert(db, 42, 19.99, "n/a", True, ObjectId("a" * 24), Regex("x"))
    sql = "SELECT sum(v.number), max(v.text), bool_or(v.boolean), max(v.objectid), count(v.other)"
    assert db.sql(f"{sql} FROM things").fetchone() == (42 + 19.99, "n/a", True, "a" * 24, 1)
    for misuse in ["SELECT sum(v) FROM things", "FROM things WHERE v > 20"]:
        with pytest.raises(facetdb.QueryError):
            db.sql(misuse)


def test_types_come_from_all_records_also_when_one_is_read(db):
    db.collection("things").insert_many({"_id": n, "v": 1} for n in range(12_000))
    db.collection("things").insert_one({"_id": -1, "v": 0.5, "late": "here"})
    narrowed = "SELECT v / 2, late FROM things WHERE _id = 7"
    assert db.sql(f"EXPLAIN {narrowed}").fetchone()[1] in ("key", "index _id_")
    assert db.sql(narrowed).fetchall() == [(0.5, None)]
    db.collection("things").delete_one({"_id": -1})
    assert types(db) == {"_id": "BIGINT", "v": "BIGINT"}


def test_names_that_sql_cannot_tell_apart_go_to_rest(db):
    db.collection("things").insert_many(
        [{"_id": 1, "Name": "a"}, {"_id": 2, "Name": "b", "name": "c", "": 1, "_rest": 2, "_ID": 3}]
    )
    rows = db.sql("FROM things ORDER BY _id").fetchall()
    assert rows[0] == (1, "a", None)
    assert json.loads(rows[1][2]) == {"name": "c", "": 1, "_rest": 2, "_ID": 3}


@pytest.mark.parametrize("count", [300, 3000])
def test_an_object_used_as_a_map_keeps_its_common_fields_and_loses_none(db, count):
    db.collection("things").insert_many({"m": {f"user{n}": n, "all": 1}} for n in range(count))
    members = db.sql("SELECT m FROM things").fetchone()[0]
    assert len(members) == 201
    total = 0
    for (row,) in db.sql("SELECT m FROM things"):
        assert row.pop("all") == 1
        total += sum(json.loads(row.pop("_rest") or "{}").values()) + sum(
            filter(None, row.values())
        )
    assert total == sum(range(count))


def test_deep_nesting_ends_in_json(db):
    value = 7
    for _ in range(60):
        value = {"a": value}
    [seen] = insert(db, value)
    depth = 0
    while not isinstance(seen, int):
        seen, depth = (json.loads(seen), depth) if isinstance(seen, str) else (seen["a"], depth + 1)
    assert (seen, depth) == (7, 60)


def test_any_text_may_name_a_field(db):
    name = 'a "b", c.d\'); --'
    db.collection("things").insert_many({"_id": n, name: {name: n}} for n in range(10_500))
    result = db.sql("FROM things ORDER BY _id LIMIT 1")
    assert (result.columns, result.fetchall()) == (["_id", name], [(0, {name: 0})])


def test_graph_properties_keep_their_types(db):
    properties = {
        "day": date(2020, 1, 2),
        "at": time(3, 4),
        "local": datetime(2020, 1, 2),
        "instant": datetime(2020, 1, 2, tzinfo=UTC),
        "price": Decimal("1.50"),
    }
    id = db.graph.add_node("Thing", properties)
    assert db.sql("FROM graph.Thing").fetchall() == [(id, *properties.values())]


def test_an_empty_collection_has_its_id_column(db):
    db.collection("things").create_index("a")
    assert db.sql("SELECT count(_id) FROM things").fetchone() == (0,)


@pytest.mark.parametrize("size", [1, 20])
def test_every_handle_agrees_on_which_spelling_is_the_column(target, tiny_mirror, size):
    count = "SELECT count(email), count(lines[1].sku) FROM people"
    lower, upper = {"email": 1, "lines": [{"sku": 1}] * 9}, {"Email": 1, "lines": [{"SKU": 1}]}
    with facetdb.open(target) as db:
        people = db.collection("people")
        people.insert_many(
            {"_id": n, **(lower if n < 5 * size else upper)} for n in range(8 * size)
        )
        assert db.sql(count).fetchone() == (5 * size, 5 * size)
        for number in range(size, 4 * size):
            people.delete_one({"_id": number})
            db.sql(count)
        with facetdb.open(target) as fresh:
            assert db.sql(count).fetchone() == fresh.sql(count).fetchone() == (3 * size, 3 * size)


def test_a_product_of_small_decimals_does_not_overflow(db):
    values = {
        "amount": Decimal("2500000.00"),
        "rate": Decimal("1.083412"),
        "vat": Decimal("1.1925"),
    }
    db.collection("c").insert_one({**values, "nested": [values]})
    db.sql("CREATE TABLE t AS FROM c")
    for query in [
        "SELECT amount * rate * vat FROM c",
        "SELECT amount * rate * vat FROM t",
        "SELECT n.amount * n.rate * n.vat FROM c, unnest(nested) AS x(n)",
    ]:
        assert db.sql(query).fetchone() == (Decimal("3229922.025"),)


@pytest.mark.parametrize(
    "use", ["zip::TEXT = '01581'", "try_cast(c.zip AS INT) > 0", "concat(zip, '') > ''", "zip = 1"]
)
def test_a_mixture_used_as_one_value_says_what_to_write(db, use):
    db.collection("c").insert_many([{"zip": 1581}, {"zip": "01581"}])
    with pytest.raises(facetdb.QueryError, match=r"zip\.number or (c\.)?zip\.text"):
        db.sql(f"FROM c WHERE {use}")
    either = "SELECT coalesce(zip.text, zip.number::TEXT) FROM c"
    assert db.sql(either).fetchall() == [("1581",), ("01581",)]


def test_a_field_with_no_values_yet_may_be_used_as_any_type(db):
    db.collection("c").insert_one({"total": None, "lines": []})
    assert db.sql("SELECT sum(total), max(total > 5) FROM c").fetchall() == [(None, None)]
    assert db.sql("SELECT line.qty FROM c, unnest(lines) AS x(line)").fetchall() == []


def test_floats_are_measured_as_they_are_spelled():
    draw = random.Random(0)
    for _ in range(300):
        size, places = 10.0 ** draw.randrange(-3, 24), draw.randrange(8)
        values = [round(draw.uniform(-size, size), places) for _ in range(60)]
        values[0] = draw.choice([values[0], 5.0, 1e-9, round(draw.random(), places + 1)])
        census = Census()
        census.add([b"%d" % at for at in range(60)], values)
        spelled = [Decimal(repr(value)) for value in values]
        assert census.largest("scale") == max(0, *(-each.as_tuple().exponent for each in spelled))
        assert census.largest("digits") == max(1, *(each.adjusted() + 1 for each in spelled))
