"""An application of cqlengine, whose connection is global. It takes a port and a keyspace."""

import sys
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest
from cassandra.cqlengine import columns, connection, management
from cassandra.cqlengine.functions import MinTimeUUID, Token
from cassandra.cqlengine.models import Model
from cassandra.cqlengine.query import BatchQuery, BatchType, LWTException
from cassandra.cqlengine.usertype import UserType
from cassandra.util import Duration, uuid_from_time


class Address(UserType):
    street = columns.Text()
    zip = columns.Integer()


class Person(Model):
    id = columns.UUID(primary_key=True)
    name = columns.Text(index=True)
    code = columns.Ascii(db_field="Code")
    age = columns.TinyInt()
    floor = columns.SmallInt()
    steps = columns.BigInt()
    atoms = columns.VarInt()
    height = columns.Float()
    weight = columns.Double()
    balance = columns.Decimal()
    active = columns.Boolean()
    photo = columns.Blob()
    host = columns.Inet()
    born = columns.Date()
    wakes = columns.Time()
    seen = columns.DateTime()
    sleeps = columns.Duration()
    tags = columns.Set(columns.Text)
    scores = columns.List(columns.Integer)
    links = columns.Map(columns.Text, columns.Text)
    spot = columns.Tuple(columns.Integer, columns.Text)
    home = columns.UserDefinedType(Address)
    former = columns.List(columns.UserDefinedType(Address))


class Post(Model):
    __options__ = {"comment": "newest first"}  # noqa: RUF012
    blog = columns.Text(partition_key=True)
    year = columns.Integer(partition_key=True)
    id = columns.TimeUUID(primary_key=True, clustering_order="DESC")
    owner = columns.Text(static=True)
    title = columns.Text()


class Views(Model):
    page = columns.Text(primary_key=True)
    hits = columns.Counter()


def every_kind_of_column():
    values = dict(name="Ann", code="A1", age=30, floor=-2, steps=2**40, atoms=10**30, height=1.5)  # noqa: C408
    values |= {"weight": 60.1, "balance": Decimal("1.50"), "active": True, "photo": b"\0\xff"}
    values |= {"host": "10.0.0.1", "born": date(1990, 1, 2), "wakes": time(6, 30)}
    values |= {"seen": datetime(2024, 5, 6, 7, 8, 9), "sleeps": Duration(0, 1, 5), "spot": (1, "a")}
    values |= {"tags": {"a", "b"}, "scores": [3, 1], "links": {"x": "1", "y": "2"}}
    values |= {"home": Address(street="High", zip=1), "former": [Address(street="Low")]}
    Person.create(id=UUID(int=1), **values)
    ann = Person.get(id=UUID(int=1))
    assert {name: ann[name] for name in values} == values
    assert [each.id for each in Person.objects(name="Ann")] == [ann.id]
    assert Person.objects(age__gt=20).allow_filtering().count() == 1


def collections():
    ann = Person.get(id=UUID(int=1))
    ann.tags, ann.scores, ann.links, ann.age = {"b", "c"}, [0, 3, 1, 4], {"y": "3"}, None
    ann.save()
    same = Person.objects(id=ann.id)
    same.update(tags__add={"d"}, scores__append=[5], links__update={"z": "4"})
    same.update(tags__remove={"b"}, scores__prepend=[-2, -1], links__remove={"y"})
    ann = Person.get(id=ann.id)
    assert (ann.tags, ann.links, ann.age) == ({"c", "d"}, {"z": "4"}, None)
    assert ann.scores == [-2, -1, 0, 3, 1, 4, 5]
    assert Person.objects(tags__contains="d").allow_filtering().count() == 1


def batches_and_queries():
    with BatchQuery() as batch:
        for month in range(1, 7):
            key = {"blog": "b", "year": 2024, "id": uuid_from_time(datetime(2024, month, 15))}
            Post.batch(batch).create(**key, title=f"m{month}", owner="Ann")
    Post.ttl(1000).create(blog="b", year=2023, id=uuid_from_time(0), title="old")
    posts = Post.objects(blog="b", year=2024)

    def titles(found):
        return " ".join(found.values_list("title", flat=True))

    assert titles(posts.limit(2)) == "m6 m5"
    assert titles(posts.order_by("id").fetch_size(4)) == "m1 m2 m3 m4 m5 m6"
    assert titles(posts.filter(id__gt=MinTimeUUID(datetime(2024, 5, 1)))) == "m6 m5"
    assert Post.objects(blog="b", year__in=[2023, 2024]).count() == 7
    years = [each.year for each in Post.objects.distinct(["blog", "year"])]
    assert sorted(years) == [2023, 2024]
    assert {each.year for each in Post.objects(pk__token__gt=Token("b", years[0]))} == {years[1]}
    posts.first().delete()
    posts = Post.objects(blog="b", year=2024)  # A query keeps the rows that it has read.
    assert (posts.count(), posts.first().owner) == (5, "Ann")
    posts.delete()
    with pytest.raises(Post.DoesNotExist):
        Post.get(blog="b", year=2024)


def conditions():
    bo = Person.if_not_exists().create(id=UUID(int=2), name="Bo")
    with pytest.raises(LWTException) as refusal:
        Person.if_not_exists().create(id=bo.id, name="Other")
    assert refusal.value.existing["name"] == "Bo"
    bo.iff(name="Bo").update(age=5)
    with pytest.raises(LWTException):
        Person.objects(id=bo.id).iff(age__gt=5).update(age=6)
    with pytest.raises(LWTException):
        Person.objects(id=UUID(int=3)).if_exists().update(age=6)
    assert Person.get(id=bo.id).age == 5


def counters():
    Views.objects(page="home").update(hits=5)
    views = Views.get(page="home")
    views.hits -= 2
    views.save()
    with BatchQuery(batch_type=BatchType.Counter) as batch:
        for page in ("home", "about"):
            Views.objects(page=page).batch(batch).update(hits=1)
    assert {each.page: each.hits for each in Views.all()} == {"home": 4, "about": 1}


def migration():
    class Wider(Address):
        __type_name__ = "address"
        country = columns.Text()

    class Rated(Post):
        __table_name__ = "post"
        __options__ = {"comment": "rated"}  # noqa: RUF012
        stars = columns.Integer(index=True)

    management.sync_type(KEYSPACE, Wider)
    management.sync_table(Rated)
    assert Rated.get(blog="b", year=2023).stars is None
    management.drop_table(Views)
    schema = connection.get_cluster().metadata.keyspaces[KEYSPACE]
    assert schema.user_types["address"].field_names == ["street", "zip", "country"]
    assert "rated" in schema.tables["post"].options["comment"]  # cqlengine quotes it twice.
    assert sorted(schema.tables) == ["person", "post"]
    assert sorted(schema.indexes) == ["person_name_idx", "post_stars_idx"]


PORT, KEYSPACE = sys.argv[1:]
connection.setup(["127.0.0.1"], KEYSPACE, port=int(PORT))
management.create_keyspace_simple(KEYSPACE, 1)
for model in (Person, Post, Views) * 2:  # The second time, there is nothing to do.
    management.sync_table(model)
for step in (
    every_kind_of_column,
    collections,
    batches_and_queries,
    conditions,
    counters,
    migration,
):
    step()
management.drop_keyspace(KEYSPACE)
print("all done")
