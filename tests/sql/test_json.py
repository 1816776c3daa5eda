"""JSON's parameters and types. Its values are in scripts/json.txt."""

from decimal import Decimal

import psycopg
import pytest
from psycopg.generators import execute

DOCUMENT = {"b": [1, "x"], "a": {}, "d": Decimal("1.10")}


def names(oids):
    kinds = [(oid, psycopg.postgres.types[oid]) for oid in oids]
    return " ".join(kind.name + "[]" * (oid == kind.array_oid) for oid, kind in kinds)


@pytest.fixture
def db(db):
    db.sql("CREATE TABLE t (id int PRIMARY KEY, j jsonb, r json)")
    db.sql("INSERT INTO t VALUES (1, ?, ?)", [DOCUMENT, DOCUMENT])
    return db


@pytest.mark.parametrize("test", ["j = ?", "r = ?", "id = 1 AND j = ?", "j IN (?)", "j @> ?"])
def test_a_dict_or_its_text_is_compared_by_value(db, test):
    text = '{"d":1.1,  "a":{}, "b":[1.0,"x"]}'
    for value, count in ((DOCUMENT, 1), (text, 1), ({**DOCUMENT, "b": [2]}, 0)):
        assert len(db.sql(f"SELECT id FROM t WHERE {test}", [value]).fetchall()) == count


def test_a_path_is_a_key_only_to_declared_json(db):
    db.collection("c").insert_one({"text": '{"a": 1, "$ref": 2}', "o": {"a": 3}})
    steps = "text->>'$.a', text->>'$ref', to_json(o)->>'$.a', text::json->>'$.a'"
    assert tuple(db.sql(f"SELECT {steps} FROM c").fetchall()[0]) == ("1", "2", "3", None)


def test_parameters_and_results_are_described(db):
    described = {
        "jsonb_set(j, $1, $2), j #> $3 FROM t": ("text[] jsonb text[]", "jsonb jsonb"),
        "j || $1, r -> $2::int FROM t WHERE j @> $3": ("jsonb int4 jsonb", "jsonb json"),
        "jsonb_agg(id), json_agg(id) FROM t WHERE j -> 'a' > $1": ("jsonb", "jsonb json"),
        "* FROM (SELECT jsonb_build_object('a', $1::int), r FROM t) s": ("int4", "jsonb json"),
    }
    with db.serve(postgres_port=0) as server, psycopg.connect(server.postgres_url) as pg:
        for query, wanted in described.items():
            # libpq's own waiting would keep the GIL from the server.
            pg.pgconn.send_prepare(b"", f"SELECT {query}".encode())
            pg.wait(execute(pg.pgconn))
            pg.pgconn.send_describe_prepared(b"")
            [told] = pg.wait(execute(pg.pgconn))
            taken = [told.param_type(at) for at in range(told.nparams)]
            given = [told.ftype(at) for at in range(told.nfields)]
            assert (names(taken), names(given)) == wanted
