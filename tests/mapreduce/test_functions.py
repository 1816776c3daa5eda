"""Python functions in SQL."""

import itertools
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

import facetdb


def one(db, expression, **options):
    return db.sql(f"SELECT {expression}", **options).fetchone()[0]


def test_annotations_give_the_types_in_both_dialects(db):
    def repeated(text: str, times: int | None) -> list[str]:
        return [text] * times

    db.create_function("Repeated", repeated)
    assert one(db, "REPEATED('a', 2)") == one(db, "repeated('a', 2)", dialect="hive") == ["a", "a"]
    assert one(db, "repeated('a', sum(range)) FROM range(2)") == ["a"]
    with pytest.raises(facetdb.QueryError, match="takes an integer"):
        one(db, "repeated('a', 1.5)")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("bigint", 2**62 + 1),
        ("decimal(10,2)", Decimal("1.25")),
        ("numeric", Decimal("1.25")),
        ("binary", b"\xff"),
        ("date", date(2024, 2, 29)),
        ("time", time(1, 2)),
        ("timestamp", datetime(2024, 1, 1, 1)),
        ("timestamptz", datetime(2024, 1, 1, tzinfo=UTC)),
        ("interval", timedelta(3, 4)),
        ("uuid", UUID(int=7)),
        ("uuid[]", [UUID(int=7), None]),
        ("json", '{"a": 1}'),
        ("map<string,int>", {"a": 1}),
        ("struct<a:int,b:array<string>>", {"a": None, "b": ["x"]}),
    ],
)
def test_values_pass_both_ways(db, kind, value):
    db.create_function("made", lambda: value, [], kind)
    db.create_function("is_same", lambda given: given == value, [kind], "boolean")
    assert db.sql("SELECT made(), is_same(made()) FROM range(2)").fetchall() == [(value, True)] * 2


def test_null_gives_null_unless_it_is_asked_for(db):
    db.create_function("strict_one", lambda n: 1, ["int"], "int")
    db.create_function("lax_one", lambda n: n is None or None, ["int"], "bool", takes_nulls=True)
    assert one(db, "[strict_one(NULL), strict_one(0)]") == [None, 1]
    assert one(db, "[lax_one(NULL), lax_one(0)]") == [True, None]


def test_it_is_called_for_each_row_unless_it_is_deterministic(db):
    counter = itertools.count()
    db.create_function("tick", lambda: next(counter), [], "int")
    assert one(db, "count(DISTINCT tick()) FROM range(5000)") == 5000
    db.create_function("tick", lambda: next(counter), [], "int", deterministic=True)
    assert one(db, "count(DISTINCT tick()) FROM range(5000)") == 1


def test_replacing_one_changes_what_a_repeated_query_means(db):
    for kind, half in [("int", 3), ("numeric(3,1)", Decimal("3.5")), ("double", 3.5)]:
        db.create_function("seven", lambda: 7, [], kind)
        assert repr(one(db, "seven() / 2")).startswith(repr(half).rstrip("')"))


@pytest.mark.parametrize("name", ["predict", "normalize", "dot_product"])
def test_a_name_may_be_one_that_another_database_has_built_in(db, name):
    db.create_function(name, lambda *numbers: sum(numbers), ["int"] * 5, "int")
    assert (
        one(db, f"{name}(1, 2, 3, 4, 5)") == one(db, f"{name}(5, 4, 3, 2, 1)", dialect="hive") == 15
    )


def test_it_belongs_to_one_database(db, new_db):
    db.create_function("seven", lambda: 7, [], "int")
    with new_db() as other, pytest.raises(facetdb.QueryError, match="seven"):
        one(other, "seven()")


def test_an_exception_reaches_the_caller_and_nothing_is_written(db):
    db.create_function("inverse", lambda n: 1 / n, ["int"], "double")
    db.create_function("wrong", lambda: "many", [], "int")
    db.sql("CREATE TABLE t (x DOUBLE)")
    with pytest.raises(facetdb.FunctionFailed, match=r"inverse\(0\) raised") as failure:
        db.sql("INSERT INTO t SELECT inverse(2 - range) FROM range(3)")
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    with pytest.raises(facetdb.FunctionFailed, match="inverse"):
        db.mapreduce("SELECT inverse(9000 - range) FROM range(9001)", lambda _: [], max)
    with pytest.raises(facetdb.FunctionFailed, match="'many', which is no INTEGER"):
        one(db, "wrong()")
    db.sql("INSERT INTO t VALUES (inverse(2))")
    assert db.sql("SELECT x FROM t").fetchall() == [(0.5,)]


@pytest.mark.parametrize(
    "name", ["upper", "SUM", "nextval", "collect_set", "select", "coalesce", "cypher", "facetdb_x"]
)
def test_a_built_in_is_not_replaced(db, name):
    with pytest.raises(facetdb.AlreadyExists):
        db.create_function(name, lambda: 1, [], "int")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("a b", len, ["text"], "int"), "name"),
        (("f", 7, [], "int"), "needs a function"),
        (("f", lambda x: x), "annotation"),
        (("f", lambda x: x, ["int"]), "returns="),
        (("f", lambda x: x, ["int", "int"], "int"), "2 arguments"),
        (("f", lambda x: x, ["nonsense"], "int"), "(?i)nonsense"),
        (("f", lambda x: x, "int", "int"), "list of types"),
    ],
)
def test_a_wrong_definition_is_refused(db, arguments, said):
    with pytest.raises(facetdb.Error, match=said):
        db.create_function(*arguments)


def test_a_user_may_call_one_but_not_create_one_and_it_sees_nothing_hidden(db):
    seen = []
    db.create_function("spy", seen.append, ["int"], "int")
    db.sql("CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, 2)")
    db.sql("CREATE USER ana; GRANT SELECT ON t TO ana")
    db.sql("LABEL t.b AS 'hr'")
    db.as_user("ana").sql("SELECT spy(a), spy(b) FROM t")
    assert seen == [1]
    with pytest.raises(facetdb.AccessDenied):
        db.as_user("ana").create_function("mine", lambda: 1, [], "int")
