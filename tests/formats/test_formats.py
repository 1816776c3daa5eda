"""What a released version stored opens, whole, in this one.

A fixture is named for its format, and for the module here that built it and knows its contents.
Never make a released one again. For a new one: python -m tests.formats.test_formats MODULE
"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest

import facetdb
from facetdb.engine.contract import FORMAT_VERSION

HERE = Path(__file__).parent
FIXTURES = sorted(HERE.glob("format-*.db"))
PLAIN_IN_FORMAT_1 = sorted(
    set(HERE.glob("format-1-*.db"))
    - {HERE / f"format-1-{name}.db" for name in ("encrypted", "warehouse")}
)

FORMAT_1_IN_POSTGRES = """
    CREATE SCHEMA {0};
    CREATE TABLE {0}.facetdb (one boolean PRIMARY KEY, format bigint NOT NULL,
        identity bytea NOT NULL, trimmed bigint NOT NULL);
    CREATE TABLE {0}.kv (k bytea PRIMARY KEY, v bytea NOT NULL);
    CREATE TABLE {0}.log (stamp bytea PRIMARY KEY, arrival bigint GENERATED ALWAYS AS IDENTITY,
        number bigint UNIQUE, time bigint NOT NULL, entry bytea NOT NULL);
    CREATE TABLE {0}.turn (one boolean PRIMARY KEY, holder bytea NOT NULL,
        until timestamptz NOT NULL);
    INSERT INTO {0}.turn VALUES (true, '', '2000-01-01');
    INSERT INTO {0}.log (stamp, number, time, entry) VALUES ('12345678', 1, 0, '');
    INSERT INTO {0}.facetdb VALUES (true, 1, '{0}', -1);
"""


def clock():
    return 1_800_000_000


def verify(fixture, target, folder):
    contents = import_module(f"tests.formats.{fixture.stem.split('-')[2]}")
    key = getattr(contents, "KEY", None)
    with facetdb.open(target, key=key, create=False, clock=clock) as db:
        assert db.check() == []
        contents.verify(db, folder)
        assert db.check() == []


def test_the_present_format_has_a_fixture():
    assert any(fixture.name.startswith(f"format-{FORMAT_VERSION}-") for fixture in FIXTURES)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.stem)
def test_a_file(fixture, tmp_path):
    for folder in HERE.glob(f"{fixture.name}-warehouse"):
        shutil.copytree(folder, tmp_path / folder.name)
    verify(fixture, shutil.copy(fixture, tmp_path), tmp_path)


@pytest.mark.parametrize("fixture", PLAIN_IN_FORMAT_1, ids=lambda fixture: fixture.stem)
def test_the_same_keys_in_postgres(fixture, postgres, tmp_path):
    url = postgres.new_url()
    schema = url.partition("schema=")[2]
    with closing(sqlite3.connect(shutil.copy(fixture, tmp_path))) as file:
        pairs = file.execute("SELECT k, coalesce(kv.v, large.v) FROM kv LEFT JOIN large USING (k)")
        columns = list(map(list, zip(*pairs, strict=True)))
    postgres.sql(FORMAT_1_IN_POSTGRES.format(schema))
    postgres.sql(
        f"INSERT INTO {schema}.kv SELECT unnest(%b::bytea[]), unnest(%b::bytea[])", columns
    )
    verify(fixture, url, tmp_path)


if __name__ == "__main__":
    new = HERE / f"format-{FORMAT_VERSION}-{sys.argv[1]}.db"
    new.touch(exist_ok=False)
    module = import_module(f"tests.formats.{sys.argv[1]}")
    with (
        facetdb.open(new, key=getattr(module, "KEY", None), clock=clock) as made,
        tempfile.TemporaryDirectory() as scratch,
    ):
        module.build(made, Path(scratch))
    shutil.rmtree(f"{new}-cache", ignore_errors=True)
