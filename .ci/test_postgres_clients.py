"""Programs written for PostgreSQL, unchanged but for the URL.

Where it can, a test gives the same work to a real server, and the two must answer alike.
"""

import asyncio
import os
import re
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from urllib.parse import urlsplit
from uuid import UUID

import asyncpg
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations
from outside import CLIENTS, output
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql

import facetdb
from tests.servers import facetdb_server
from tests.sql.test_system import FUNCTIONS

SCHEMA = CLIENTS / "postgres_schema.sql"
JDBC = "org.postgresql:postgresql:42.7.7"
KINDS = """CREATE TABLE kinds (id int PRIMARY KEY, price numeric(8, 2), at timestamptz, day date,
    span interval, token uuid, raw bytea, tags text[], sizes int8[], ratio float8, ok boolean)"""
VALUES = (
    *(Decimal("1.50"), datetime(2024, 5, 6, 7, 8, tzinfo=UTC), date(2024, 2, 29)),
    *(timedelta(days=1, seconds=5), UUID(int=7), b"\x00\xff", ["a", "b c"], [1, None], 0.1, True),
)


@pytest.fixture
def url(tmp_path):
    """Of a served database that has something of every other model, and is sound afterwards."""
    with facetdb.open(tmp_path / "served.facet") as db:
        db.collection("orders").insert_one({"customer": "ALFKI", "total": 4.5, "tags": ["a"]})
        db.collection("orders").create_index([("customer", 1), ("total", -1)])
        db.create_wide("activity", {"buy": {}}).put("ALFKI", {"buy:last": "chai"})
        db.keys.set("greeting", "hello")
        db.graph.add_node("City", {"name": "Oslo"})
        with db.serve(postgres_port=0) as server:
            yield server.postgres_url
        assert db.check() == []


@pytest.fixture
def real(postgres):
    """Of an empty database on a real server, whose schema and owner have our names."""
    name = f"clients_{os.urandom(6).hex()}"
    postgres.sql(f"CREATE DATABASE {name}")
    postgres.sql(f"ALTER DATABASE {name} SET search_path = main")
    made = f"{postgres.url.rpartition('/')[0]}/{name}"
    psql(made, "CREATE SCHEMA main")
    return made


def psql(url, *commands, **options):
    given = [part for each in commands for part in ("-c", each)]
    return output("psql", "-XAq", "-v", "ON_ERROR_STOP=1", url, *given, **options)


def alike(run, url, real):
    """What `run` prints for our server, having checked that it prints that for the real one."""
    ours, theirs = (
        re.sub(r"\b(clients_\w+|facetdb|facet|owner)\b", "-", run(each)).splitlines()
        for each in (url, real)
    )
    shared = [[line for line in its if not line.startswith("only here")] for its in (ours, theirs)]
    assert shared[0] == shared[1]
    return ours


def engine_of(url, driver="psycopg"):
    return sa.create_engine(url.replace(":", f"+{driver}:", 1), poolclass=sa.StaticPool)


def test_psql_describes_as_postgresql_does(url, real):
    described = ["parent", "child", "named", "child_at", "parent_id_seq", "child_id_seq", "tickets"]
    commands = [rf"\d {name}" for name in described]
    commands += [r"\d+ parent", r"\d+ child", r"\dv", r"\ds", r"\di (parent|child)*", r"\df"]
    said = alike(lambda each: psql(each, SCHEMA.read_text(), *commands), url, real)
    assert "Referenced by:" in said


def test_psql_sees_every_model(url):
    tables = psql(url, r"\dt+", r"\dt kv.*", r"\dt graph.*")
    for line in (
        "orders|table|owner|permanent|documents",
        "activity|",
        "kv|hashes|",
        "graph|City|",
    ):
        assert line in tables
    assert psql(url, r"\d orders").splitlines()[2:] == [
        "_id|text||not null|",
        "customer|text|||",
        "total|double precision|||",
        "tags|text[]|||",
        "Indexes:",
        '    "orders_pkey" PRIMARY KEY, btree (_id)',
        '    "orders_customer_1_total_-1" btree (customer, total DESC)',
    ]
    assert psql(url, r"\dn").splitlines()[2:5] == ["graph|owner", "kv|owner", "main|owner"]
    assert "|owner|UTF8|" in psql(url, r"\l")
    view = "CREATE VIEW big AS SELECT customer FROM orders WHERE total > 4"
    assert " SELECT customer FROM orders WHERE total > 4;" in psql(url, view, r"\d+ big")


def test_psql_copies(url, tmp_path):
    (tmp_path / "in.csv").write_text(text := 'id,name\n1,"a,b"\n2,\n3,""\n')
    copies = r"\copy t FROM in.csv CSV HEADER", r"\copy (TABLE t ORDER BY id) TO out.csv CSV HEADER"
    psql(url, "CREATE TABLE t (id int, name text)", *copies, cwd=tmp_path)
    assert (tmp_path / "out.csv").read_text() == text


def test_information_schema_is_as_in_postgresql(url, real):
    own = "('parent', 'child')"
    queries = [
        f"SELECT * FROM information_schema.{view} WHERE {column} IN {own} ORDER BY {order}"
        for view, column, order in (
            ("tables", "table_name", "3"),
            ("columns", "table_name", "3, 5"),
            ("key_column_usage", "table_name", "3, 8"),
            ("constraint_column_usage", "table_name", "7, 4"),
        )
    ]
    queries += [
        "SELECT * FROM information_schema.referential_constraints ORDER BY 3",
        "SELECT * FROM information_schema.sequences ORDER BY 3",
        f"SELECT * FROM pg_indexes WHERE tablename IN {own} ORDER BY 3",
        """SELECT conrelid::regclass, conname, pg_get_constraintdef(oid) FROM pg_constraint
        WHERE conrelid IN ('parent'::regclass, 'child'::regclass) ORDER BY 2""",
    ]
    assert len(alike(lambda each: psql(each, SCHEMA.read_text(), *queries), url, real)) > 70


def test_the_recorded_values_of_functions_are_postgresqls(real):
    with psycopg.connect(real, options="-c timezone=UTC") as connection:
        for expression, value in FUNCTIONS:
            assert connection.execute(f"SELECT ({expression})::text").fetchone() == (value,)


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg(url, binary):
    with psycopg.connect(url) as connection, connection.cursor(binary=binary) as cursor:
        cursor.execute(KINDS)
        with connection.pipeline():
            rows = [(n, *VALUES) for n in range(10)]
            cursor.executemany(f"INSERT INTO kinds VALUES (%s{', %s' * len(VALUES)})", rows)
        for n in range(7):  # The sixth is prepared.
            assert cursor.execute("SELECT * FROM kinds WHERE id = %s", [n]).fetchall() == [rows[n]]
        with pytest.raises(psycopg.errors.UniqueViolation), connection.transaction():
            cursor.execute("INSERT INTO kinds (id) VALUES (1)")
        with cursor.copy("COPY kinds FROM STDIN") as copy:
            copy.write_row((10, *VALUES))
        with connection.cursor("kept", binary=binary) as kept:
            kept.itersize = 4
            assert list(kept.execute("SELECT * FROM kinds ORDER BY id")) == [*rows, (10, *VALUES)]
        with cursor.copy(
            "COPY (SELECT customer, total FROM orders) TO STDOUT (FORMAT binary)"
        ) as copy:
            copy.set_types(["text", "float8"])
            assert list(copy.rows()) == [("ALFKI", 4.5)]
        assert psycopg.types.TypeInfo.fetch(connection, "uuid").array_oid == 2951
        assert psycopg.types.TypeInfo.fetch(connection, "hstore") is None


def test_psycopg_async(url):
    async def work():
        async with await psycopg.AsyncConnection.connect(url) as connection:
            async with connection.pipeline():
                cities = await connection.execute('SELECT name FROM graph."City"')
                totals = await connection.execute("SELECT sum(total) FROM orders")
            return await cities.fetchall(), await totals.fetchall()

    assert asyncio.run(work()) == ([("Oslo",)], [(4.5,)])


def test_asyncpg(url):
    async def work():
        async with asyncpg.create_pool(url, min_size=1, max_size=2) as pool:
            await pool.execute(KINDS)
            places = ", ".join(f"${n + 1}" for n in range(len(VALUES) + 1))
            await pool.executemany(
                f"INSERT INTO kinds VALUES ({places})", [(n, *VALUES) for n in (1, 2)]
            )
            await pool.copy_records_to_table("kinds", records=[(3, *VALUES)])
            found = await pool.fetch("SELECT * FROM kinds WHERE id = ANY($1) ORDER BY id", [1, 3])
            assert list(map(tuple, found)) == [(1, *VALUES), (3, *VALUES)]
            assert await pool.fetchval("SELECT $1::uuid[]", [UUID(int=1)]) == [UUID(int=1)]
            built = "SELECT json_build_object('n', id) ->> 'n' FROM kinds WHERE id > $1"
            assert await pool.fetchval(built, 2) == "3"
            async with pool.acquire() as connection, connection.transaction():
                await connection.execute("SET application_name = 'borrowed'")
                rows = connection.cursor("SELECT id FROM kinds ORDER BY id", prefetch=2)
                assert [row["id"] async for row in rows] == [1, 2, 3]
            assert await pool.fetchval("SHOW application_name") == ""
            with pytest.raises(asyncpg.UniqueViolationError):
                await pool.execute("INSERT INTO kinds (id) VALUES ($1)", 1)

    asyncio.run(work())


class Base(orm.DeclarativeBase):
    pass


class Author(Base):
    __tablename__ = "author"
    __table_args__ = (
        sa.Index("by_lower_name", sa.text("lower(name)")),
        {"comment": "Who wrote it"},
    )
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column(sa.String(40), unique=True)
    nick: orm.Mapped[str | None] = orm.mapped_column(server_default="none", comment="If any")
    joined = orm.mapped_column(sa.DateTime(timezone=True), server_default=sa.func.now())
    books: orm.Mapped[list["Book"]] = orm.relationship(cascade="all, delete-orphan")


class Book(Base):
    __tablename__ = "book"
    __table_args__ = (sa.CheckConstraint("price >= 0", name="not_negative"),)
    id = orm.mapped_column(sa.BigInteger, sa.Identity(start=5), primary_key=True)
    author_id = orm.mapped_column(sa.ForeignKey("author.id", ondelete="CASCADE"), index=True)
    price = orm.mapped_column(sa.Numeric(8, 2), server_default="0", nullable=False)
    tags = orm.mapped_column(postgresql.ARRAY(sa.Text))
    details = orm.mapped_column(postgresql.JSONB)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_orm(url, driver):
    engine = engine_of(url, driver)
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        books = [Book(price=n, tags=["t", str(n)], details={"by": {"pages": n}}) for n in range(3)]
        session.add_all([Author(name="Undset", books=books), Author(name="Hamsun")])
        session.execute(sa.insert(Author), [{"name": f"other {n}"} for n in range(50)])
        with pytest.raises(sa.exc.IntegrityError), session.begin_nested():
            session.add(Author(name="Hamsun"))
        upsert = postgresql.insert(Author).values(name="Hamsun")
        session.execute(upsert.on_conflict_do_update(index_elements=["name"], set_={"nick": "K"}))
        session.commit()
        totals = sa.select(Author.name, sa.func.sum(Book.price)).join(Book).group_by(Author.name)
        assert session.execute(totals).all() == [("Undset", Decimal(3))]
        for condition in (
            Book.tags.contains(["2"]),
            Book.details["by"]["pages"].as_integer() == 2,
            Book.details[("by", "pages")].astext == "2",
            Book.details.contains({"by": {"pages": 2}}),
        ):
            assert session.scalars(sa.select(Book.id).where(condition)).all() == [7]
        loaded = sa.select(Author).options(orm.selectinload(Author.books))
        found = session.scalars(loaded.where(Author.name.ilike("%u%")).order_by(Author.name)).all()
        assert [(each.nick, len(each.books)) for each in found] == [("K", 0), ("none", 3)]
        session.delete(found[1])
        session.commit()
        assert session.scalar(sa.select(sa.func.count()).select_from(Book)) == 0
    Base.metadata.drop_all(engine)
    assert sorted(sa.inspect(engine).get_table_names()) == ["activity", "orders"]
    engine.dispose()


def test_sqlalchemy_reflects_as_from_postgresql(url, real):
    def reflected(each):
        psql(each, SCHEMA.read_text())
        inspector = sa.inspect(engine := engine_of(each))
        parts = "columns pk_constraint foreign_keys indexes unique_constraints check_constraints"
        found = [inspector.get_view_names(), sorted(inspector.get_sequence_names())]
        for part in (*parts.split(), "table_comment"):
            asked = {"filter_names": ["parent", "child", "named"], "kind": sa.engine.ObjectKind.ANY}
            found += sorted(getattr(inspector, f"get_multi_{part}")(**asked).items())
        engine.dispose()
        return "\n".join(map(repr, found))

    assert "parent_id_seq" in alike(reflected, url, real)[1]
    metadata, engine = sa.MetaData(), engine_of(url)
    for schema in (None, "kv", "graph"):
        metadata.reflect(engine, schema=schema)
    with engine.connect() as connection:
        assert connection.scalar(sa.select(metadata.tables["orders"].c.tags)) == ["a"]
        assert connection.scalar(sa.select(metadata.tables["graph.City"].c.name)) == "Oslo"
        assert connection.scalar(sa.select(metadata.tables["kv.strings"].c.value)) == "hello"
    engine.dispose()


def test_alembic(url):
    def is_mapped(name, kind, parents):
        return kind != "table" or name not in ("orders", "activity")

    options = {"include_name": is_mapped, "compare_server_default": True}
    with (engine := engine_of(url)).begin() as connection:
        context = MigrationContext.configure(connection, opts=options)
        op = Operations(context)
        Base.metadata.create_all(connection)
        connection.execute(sa.insert(Author), {"name": "Undset"})
        assert compare_metadata(context, Base.metadata) == []

        op.add_column("author", sa.Column("age", sa.Integer, server_default="1", nullable=False))
        op.alter_column("author", "name", type_=sa.Text, nullable=True)
        op.create_index("by_age", "author", ["age"])
        op.drop_constraint("book_author_id_fkey", "book")
        op.create_table("shelf", sa.Column("id", sa.Integer, primary_key=True))
        found = compare_metadata(context, Base.metadata)
        kinds = {each[0] for its in found for each in (its if isinstance(its, list) else [its])}
        assert kinds == {
            *("remove_column", "modify_type", "modify_nullable", "remove_index"),
            *("add_fk", "remove_table"),
        }

        op.drop_table("shelf")
        op.create_foreign_key(None, "book", "author", ["author_id"], ["id"], ondelete="CASCADE")
        op.drop_index("by_age")
        op.alter_column("author", "name", type_=sa.String(40), nullable=False)
        op.drop_column("author", "age")
    with engine.connect() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts=options), Base.metadata)
            == []
        )
    engine.dispose()


def test_pandas(url):
    engine = engine_of(url)
    days = pd.date_range("2024-01-01", periods=3, tz="UTC", unit="us")
    frame = pd.DataFrame({"n": [1, 2, 3], "Ratio": [0.5, None, 2], "name": list("abc"), "at": days})
    for _ in range(2):
        frame.to_sql("frame", engine, index=False, if_exists="replace")
    pd.testing.assert_frame_equal(pd.read_sql("frame", engine), frame)
    assert pd.read_sql("SELECT customer, total FROM orders", engine).to_dict("list") == {
        "customer": ["ALFKI"],
        "total": [4.5],
    }
    engine.dispose()


def test_django(url, real):
    said = alike(lambda each: output(sys.executable, CLIENTS / "django_site.py", each), url, real)
    assert said[:3] == ["refused", "[('staff', 4)]", "2"]


def test_jdbc(url, real, tmp_path):
    fetch = "dependency:copy", f"-Dartifact={JDBC}", f"-DoutputDirectory={tmp_path}"
    output("mvn", "--batch-mode", "--quiet", *fetch, cwd=tmp_path)
    [jar] = tmp_path.glob("*.jar")

    def run(each):
        psql(each, SCHEMA.read_text())
        at = urlsplit(each)
        login = f"user={at.username or 'owner'}&password={at.password or ''}"
        address = f"jdbc:postgresql://{at.hostname}:{at.port}{at.path}?{login}"
        return output("java", "-cp", jar, CLIENTS / "PostgresDriver.java", address)

    said = alike(run, url, real)
    for line in ("TABLE_NAME=orders", "TABLE_NAME=City", "COLUMN_NAME=total TYPE_NAME=float8"):
        assert f"only here {line}" in said


def test_psql_speaks_hiveql_and_describes_a_hive_table(tmp_path):
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows" / "part").write_text("7\x01a\x02b\n")
    with facetdb_server(tmp_path / "hive.facet", "--allow-locations", "--allow-scripts") as server:
        printed = psql(
            server.postgres_url,
            "SET dialect = 'hive'",
            "CREATE EXTERNAL TABLE t (n INT, tags ARRAY<STRING>) COMMENT 'remark' "
            f"LOCATION '{tmp_path / 'rows'}'",
            r"\d t",
            r"\dt+",
            "SELECT TRANSFORM (n / 2, tags[1]) USING 'tr a-z A-Z' AS (half, tag) FROM t",
        )
    for line in ("n|integer|", "tags|text[]|", "main|t|table|", "|remark", "3.5|B"):
        assert line in printed
