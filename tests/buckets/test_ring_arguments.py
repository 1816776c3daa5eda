"""What is settled before a ring answers: its URL, the levels, and who may name one."""

import socket
import subprocess
import sys

import pytest

import facetdb
from facetdb import AccessDenied, InvalidArgument, QuorumNotMet, Unsupported
from facetdb.models.buckets.ring import address, quorums


@pytest.fixture
def nowhere():
    """The URL of a port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"cassandra://ana:hunter2@127.0.0.1:{held.getsockname()[1]}"


def test_a_url_is_stored_whole_and_shows_no_password():
    url = "cassandra://a%40b:hunter2%2F@:x@one.test,[::1]:9142/Shop?dc=east&tls_name=n&timeout=2.5"
    found, keyspace = address.parse(url)
    assert (found.hosts, keyspace) == ((("one.test", 9042), ("::1", 9142)), "Shop")
    assert (found.user, found.secret()) == ("a@b", "hunter2/@:x")
    assert (found.local_dc(), found.tls, found.timeout) == ("east", True, 2.5)
    assert address.load(found.dump()) == found
    assert str(found) == "cassandra://one.test:9042,[::1]:9142"
    assert "hunter2" not in repr([found, found.dump()])


def test_a_database_cannot_ask_for_any_variable(db, nowhere):
    url = nowhere.replace(":hunter2", "") + "?password_env="
    with pytest.raises(InvalidArgument, match="begins with FACETDB_RING"):
        db.create_bucket("b", ring=f"{url}FACETDB_KEY")
    with pytest.raises(InvalidArgument, match="begins with FACETDB_RING"):
        address.load(address.parse(f"{url}FACETDB_KEY")[0].dump())
    assert address.load(address.parse(f"{url}FACETDB_RING_A")[0].dump()).password_env


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("cql://ana:hunter2@h", "does not begin with"),
        (b"cassandra://ana:hunter2@h", "does not begin with"),
        ("cassandra://ana:hunter2", "host or a port"),
        ("cassandra://ana:hunter2@", "host or a port"),
        ("cassandra://ana:hunter2@h,", "host or a port"),
        ("cassandra://ana:hunter2@h:65536", "host or a port"),
        ("cassandra://ana:hunter2/x@h", "%2F"),
        ("cassandra://ana:x?hunter2", "without a value"),
        ('cassandra://h/hunter2";DROP', "keyspace"),
        ("cassandra://ana@h", "no password"),
        ("cassandra://:hunter2@h", "no user"),
        ("cassandra://ana:hunter2@h?password_env=X", "both"),
        ("cassandra://h?password=hunter2", "option 'password'"),
        ("cassandra://h?tls=hunter2", "true or false"),
        ("cassandra://h?tls=false&tls_ca=x", "TLS off"),
        ("cassandra://h?tls_key=x", "without tls_cert"),
        ("cassandra://h?timeout=nan", "seconds"),
        ("cassandra://h?dc=a&dc=b", "once"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url, said):
    with pytest.raises((InvalidArgument, Unsupported), match=said) as refused:
        address.parse(url)
    assert "hunter2" not in str(refused.value)


def test_a_number_gets_the_level_that_waits_for_exactly_so_many():
    from cassandra import ConsistencyLevel

    for name, code in quorums.LEVELS.items():
        assert ConsistencyLevel.name_to_value[name.upper()] == code
    for n in range(1, 10):
        waits = {"ONE": 1, "TWO": 2, "THREE": 3, "QUORUM": n // 2 + 1, "ALL": n}
        for r in range(1, n + 1):
            if r in waits.values():
                assert waits[ConsistencyLevel.value_to_name[quorums.level("r", r, n, None)]] == r
            else:
                with pytest.raises(Unsupported, match=f"r={r} of {n} replicas"):
                    quorums.level("r", r, n, None)
        with pytest.raises(InvalidArgument, match=f"w={n + 1} cannot be met"):
            quorums.level("w", n + 1, n, None)


def test_what_a_level_needs_goes_by_data_centre():
    n = {"east": 3, "west": 5}
    needs = [quorums.required(name, n, "west") for name in quorums.NAMES]
    assert dict(zip(quorums.NAMES, needs, strict=True)) == {
        "one": 1,
        "quorum": 5,
        "all": 8,
        "local_one": 1,
        "local_quorum": 3,
        "each_quorum": 5,
    }


@pytest.mark.parametrize(
    "given",
    [{"n": 0}, {"n": True}, {"n": {}}, {"n": {"a": "3"}}, {"r": "any"}, {"w": 1.5}],
    ids=str,
)
def test_bad_numbers_are_refused_before_connecting(db, nowhere, given):
    with pytest.raises(InvalidArgument, match="number of replicas"):
        db.create_bucket("carts", ring=nowhere, **given)


def test_a_bucket_in_the_engine_takes_no_option_of_a_ring(db):
    with pytest.raises(InvalidArgument, match="ring="):
        db.create_bucket("carts", n=3)
    db.create_bucket("carts")
    with pytest.raises(InvalidArgument, match="not on a ring"):
        db.drop_bucket("carts", keep_data=True)
    with pytest.raises(InvalidArgument, match="not on a ring"):
        db.describe_ring("carts")
    for call in db.drop_bucket, db.describe_ring:
        with pytest.raises(InvalidArgument, match="a name is text"):
            call(5)


def test_a_ring_that_is_away_creates_nothing(db, nowhere):
    with pytest.raises(facetdb.StorageError, match="cannot be reached") as refused:
        db.create_bucket("carts", ring=nowhere)
    assert "hunter2" not in str(refused.value)
    assert db.info().containers == []


def test_only_a_superuser_may_name_a_ring_and_never_in_a_transaction(db, nowhere):
    db.sql("CREATE USER ana; GRANT ALL ON SCHEMA main TO ana")
    db.as_user("ana").create_bucket("here")
    with pytest.raises(AccessDenied, match="superuser"):
        db.as_user("ana").create_bucket("carts", ring=nowhere)
    with db.transaction() as tx, pytest.raises(Unsupported, match="in a transaction"):
        tx.create_bucket("carts", ring=nowhere)


@pytest.mark.sqlite
def test_an_encrypted_database_must_say_that_the_ring_is_plain(tmp_path, nowhere):
    with facetdb.open(tmp_path / "shop.facet", key=bytes(range(32))) as db:
        with pytest.raises(Unsupported, match="plain=True"):
            db.create_bucket("carts", ring=nowhere)
        with pytest.raises(QuorumNotMet, match="cannot be reached"):
            db.create_bucket("carts", ring=nowhere, plain=True)


@pytest.mark.sqlite
def test_the_missing_extra_is_named(nowhere):
    program = f"""import sys, facetdb
sys.modules["cassandra"] = None
db = facetdb.open(":memory:")
db.bucket("here").put("ana", 1)
db.create_bucket("carts", ring="{nowhere}")"""
    done = subprocess.run([sys.executable, "-"], input=program, capture_output=True, text=True)
    assert done.stderr.endswith("install the extra facetdb[cassandra]\n")
