"""MongoDB's protocol: logging in, every command's need of that and of its grant, and ownership."""

import socket
import struct
from contextlib import ExitStack
from uuid import uuid4

import bson
import gridfs
import pymongo
import pytest
from bson import Binary, Int64
from pymongo.errors import OperationFailure
from scramp import ScramClient

from facetdb.models.documents.commands.table import COMMANDS
from facetdb.server import logins as doorway
from facetdb.server.mongo import logins
from tests.security.users import audit

PASSWORD = "sésame, ouvre-toi"
SESSION = {"id": Binary.from_uuid(uuid4())}
IN_TRANSACTION = {"lsid": SESSION, "txnNumber": Int64(1), "autocommit": False}
EVERY = {"q": {}, "u": {"$set": {"n": 2}}}
SCRIPTS = {"map": "function () {}", "reduce": "function () {}", "out": {"inline": 1}}

OPEN = {"hello", "isMaster", "ismaster", "connectionStatus"}
WITHOUT_GRANT = {
    **dict.fromkeys(["buildInfo", "buildinfo", "getCmdLineOpts", "listCommands", "ping"], (1, {})),
    **dict.fromkeys(["whatsmyuri", "startSession"], (1, {})),
    **dict.fromkeys(["endSessions", "killSessions", "refreshSessions"], ([SESSION], {})),
    "getLog": ("*", {}),
    "getParameter": ("*", {}),
    # These answer with what the user may read, or has opened.
    **dict.fromkeys(["dbStats", "dbstats", "listCollections", "listDatabases"], (1, {})),
    **dict.fromkeys(["abortTransaction", "commitTransaction"], (1, IN_TRANSACTION)),
    "getMore": (Int64(1), {"collection": "c"}),
    "killCursors": ("c", {"cursors": [Int64(1)]}),
}
WITH_GRANT = {
    **dict.fromkeys(["collStats", "collstats", "count", "find", "listIndexes"], ("c", {})),
    **dict.fromkeys(["collMod", "create", "drop", "validate"], ("c", {})),
    **dict.fromkeys(["dropDatabase", "hostInfo", "serverStatus"], (1, {})),
    **dict.fromkeys(["findAndModify", "findandmodify"], ("c", {"update": {"n": 3}})),
    **dict.fromkeys(["mapReduce", "mapreduce"], ("c", SCRIPTS)),
    "aggregate": ("c", {"pipeline": [], "cursor": {}}),
    "createIndexes": ("c", {"indexes": [{"key": {"n": 1}, "name": "n"}]}),
    "delete": ("c", {"deletes": [{"q": {}, "limit": 0}]}),
    "distinct": ("c", {"key": "n"}),
    "dropIndexes": ("c", {"index": "*"}),
    "explain": ({"find": "c"}, {}),
    "insert": ("c", {"documents": [{}]}),
    "renameCollection": ("main.c", {"to": "main.d"}),
    "update": ("c", {"updates": [EVERY]}),
}
ON_ADMIN = {"getCmdLineOpts", "getLog", "getParameter", "listDatabases", "renameCollection"}
ON_ADMIN |= {"abortTransaction", "commitTransaction"}


class Link:
    """One connection, which a driver's pool would not give."""

    def __init__(self, stack, port):
        self._socket = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
        self._file = stack.enter_context(self._socket.makefile("rb"))

    def __call__(self, name, argument=1, **fields):
        body = {name: argument, "$db": "admin" if name in ON_ADMIN else "main", **fields}
        sent = b"\0" + bson.encode(body)
        self._socket.sendall(struct.pack("<iiiiI", 20 + len(sent), 7, 0, 2013, 0) + sent)
        return bson.decode(self._file.read(int.from_bytes(self._file.read(4), "little") - 4)[17:])

    def go_on(self, text):
        return self("saslContinue", conversationId=1, payload=text.encode())

    def prove(self, name, password=PASSWORD):
        """The reply to the proof. The empty step is still to come."""
        scram = ScramClient(["SCRAM-SHA-256"], name, password)
        first = scram.get_client_first().encode()
        challenge = self("saslStart", mechanism="SCRAM-SHA-256", payload=first)
        scram.set_server_first(challenge["payload"].decode())
        return self.go_on(scram.get_client_final())

    def log_in(self, name):
        assert (self.prove(name)["done"], self.go_on("")["done"]) == (False, True)
        return self

    def who(self):
        return [each["user"] for each in self("connectionStatus")["authInfo"]["authenticatedUsers"]]


@pytest.fixture
def server(db, monkeypatch):
    monkeypatch.setattr(doorway, "FIRST_PAUSE", 0.001)
    db.collection("c").insert_many([{"_id": n, "n": 1} for n in range(4)])
    with db.serve(mongo_port=0) as running:
        yield running


@pytest.fixture
def users(db):
    db.sql(f"CREATE USER ana PASSWORD '{PASSWORD}'; CREATE USER ben PASSWORD '{PASSWORD}'")
    db.sql("CREATE ROLE clerk; GRANT ALL ON c TO clerk; GRANT clerk TO ana")


@pytest.fixture
def link(server):
    with ExitStack() as stack:
        yield lambda: Link(stack, server.ports["mongo"])


@pytest.fixture
def driver(server):
    with ExitStack() as stack:
        yield lambda name, password=PASSWORD, **options: stack.enter_context(
            pymongo.MongoClient(server.mongo_url, username=name, password=password, **options)
        )


def test_every_command_needs_a_log_in_and_its_grant(db, link, users):
    assert set(COMMANDS.all()) == OPEN | WITHOUT_GRANT.keys() | WITH_GRANT.keys()
    assert set(logins.COMMANDS) == {"authenticate", "logout", "saslContinue", "saslStart"}
    db.sql(f"CREATE USER root PASSWORD '{PASSWORD}' SUPERUSER")
    nobody, ben, root = link(), link().log_in("ben"), link().log_in("root")
    for name in OPEN:
        assert nobody(name)["ok"]
        assert nobody(name, startTransaction=True, **IN_TRANSACTION)["code"] == 13
    for name, (argument, fields) in (WITHOUT_GRANT | WITH_GRANT).items():
        assert nobody(name, argument, **fields)["errmsg"] == "permission denied: log in first", name
        assert (ben(name, argument, **fields).get("code") == 13) == (name in WITH_GRANT), name
    refusals = audit(db, "times", where="event = 'refusal' AND who = 'ben'")
    assert sum(times for (times,) in refusals) == len(WITH_GRANT)
    assert db.collection("c").count_documents({"n": 1}) == 4
    for name, (argument, fields) in WITH_GRANT.items():
        db.collection("c").insert_one({})
        assert root(name, argument, **fields)["ok"], name


@pytest.mark.parametrize("options", [{}, {"authMechanism": "SCRAM-SHA-256", "authSource": "any"}])
def test_the_stock_driver_logs_in(db, driver, users, options):
    client = driver("ana", **options)
    assert client.main.c.count_documents({}) == 4
    assert client.admin.command("connectionStatus")["authInfo"] == {
        "authenticatedUsers": [{"user": "ana", "db": "admin"}],
        "authenticatedUserRoles": [{"role": "clerk", "db": "admin"}],
    }
    assert audit(db, "who", "protocol", where="event = 'login'") == [("ana", "mongo")]


def test_a_wrong_password_and_an_unknown_user_look_alike(db, driver, link, users):
    replies = []
    for name in "ana", "nobody":
        with pytest.raises(OperationFailure) as raised:
            driver(name, "wrong").main.c.find_one()
        offered = link()("hello", saslSupportedMechs=f"admin.{name}")["saslSupportedMechs"]
        replies.append((raised.value.code, raised.value.details, offered))
    assert replies == [(18, replies[0][1], ["SCRAM-SHA-256"])] * 2
    assert audit(db, "who", where="event = 'failed login'") == [("ana",), ("nobody",)]


def test_what_cannot_be_logged_in_with_is_named(db, driver, link):
    assert "--keytab" in link()("saslStart", mechanism="GSSAPI", payload="")["errmsg"]
    with pytest.raises(OperationFailure, match="no users yet") as raised:
        driver("ana").main.c.find_one()
    assert raised.value.code == 18
    for mechanism in "SCRAM-SHA-1", "PLAIN":
        with pytest.raises(OperationFailure, match=f"mechanism '{mechanism}'") as raised:
            driver("ana", authMechanism=mechanism).main.c.find_one()
        assert raised.value.code == 334


def test_a_connection_is_only_whom_it_has_last_proved(link, users):
    wire = link()
    assert wire.go_on("")["code"] == 17
    assert wire("saslStart", mechanism="SCRAM-SHA-256", payload=b"\xff")["code"] == 18
    assert "speculativeAuthenticate" not in wire("hello", speculativeAuthenticate={"payload": 1})
    assert wire.prove("ana", "wrong")["code"] == 18
    assert (wire.go_on("")["code"], wire.who()) == (17, [])
    assert wire.log_in("ben").prove("ana", "wrong")["code"] == 18
    assert (wire.go_on("")["code"], wire.who()) == (17, ["ben"])
    assert wire.log_in("ana")("count", "c")["n"] == 4
    assert (wire("logout")["ok"], wire("count", "c")["code"], wire.who()) == (1, 13, [])


def test_a_large_message_is_held_only_for_one_who_has_logged_in(db, link):
    wire, padding = link(), "x" * 1_000_000
    assert wire("hello", padding=padding)["ok"]
    db.sql(f"CREATE USER ana PASSWORD '{PASSWORD}'")
    assert wire("hello", padding=padding)["code"] == 13
    assert wire.log_in("ana")("hello", padding=padding)["ok"]


def test_nobody_reaches_what_another_user_began(db, link, users):
    db.sql("GRANT clerk TO ben")
    ana, ben = link().log_in("ana"), link().log_in("ben")
    cursor = ana("find", "c", batchSize=1, lsid=SESSION)["cursor"]["id"]
    ana("insert", "c", documents=[{"_id": 9}], startTransaction=True, **IN_TRANSACTION)
    assert ben("getMore", cursor, collection="c")["code"] == 43
    assert ben("killCursors", "c", cursors=[cursor])["cursorsNotFound"] == [cursor]
    assert ben("find", "c", **IN_TRANSACTION)["code"] == 251
    assert ben("commitTransaction", **IN_TRANSACTION)["code"] == 251
    assert ben("abortTransaction", **IN_TRANSACTION)["code"] == 251
    assert ben("killSessions", [SESSION])["ok"]
    again = link().log_in("ana")
    assert len(again("getMore", cursor, collection="c")["cursor"]["nextBatch"]) == 3
    assert again("commitTransaction", **IN_TRANSACTION)["ok"]
    assert ben("commitTransaction", **IN_TRANSACTION)["code"] == 251

    def take(wire, number):
        once = {"lsid": SESSION, "txnNumber": Int64(2)}
        return wire("findAndModify", "c", query={"_id": number}, remove=True, **once)

    taken = [take(ana, 0), take(ben, 1), take(ana, 2)]
    assert [each["value"]["_id"] for each in taken] == [0, 1, 0]
    db.sql("LABEL c.n AS 'pci'")
    assert take(ana, 0)["code"] == 13


@pytest.mark.parametrize("change", ["REVOKE clerk FROM ana", "DROP USER ana", "LABEL c AS 'pci'"])
def test_a_revocation_reaches_cursors_and_transactions(db, link, users, change):
    ana = link().log_in("ana")
    cursor = ana("find", "c", sort={"n": 1}, batchSize=3)["cursor"]["id"]
    ana("insert", "c", documents=[{"_id": 9}], startTransaction=True, **IN_TRANSACTION)
    db.sql(change)
    assert ana("getMore", cursor, collection="c")["code"] == 13
    assert ana("commitTransaction", **IN_TRANSACTION)["code"] == 13
    assert ana("count", "c").get("n", 0) == 0
    assert db.collection("c").count_documents({}) == 4


def test_the_first_user_ends_what_guests_had_open(db, link):
    guest = link()
    cursor = guest("find", "c", batchSize=1)["cursor"]["id"]
    db.sql(f"CREATE USER ana PASSWORD '{PASSWORD}' SUPERUSER")
    assert guest("getMore", cursor, collection="c")["code"] == 13
    assert guest.log_in("ana")("getMore", cursor, collection="c")["code"] == 43


def test_a_stream_of_the_whole_server_is_veiled(db, driver, users):
    with pytest.raises(OperationFailure, match="granted SELECT"):
        driver("ana").watch()
    db.sql("GRANT SELECT ON ALL SCHEMAS TO ben; LABEL c.n AS 'pci'; LABEL c BY vis")
    with driver("ben").watch() as stream:
        db.collection("c").insert_many([{"_id": 8, "vis": "pci"}, {"_id": 9, "n": 1}])
        db.collection("d", namespace="away").insert_one({"_id": 1, "n": 1})
        assert [next(stream)["fullDocument"] for _ in range(2)] == [{"_id": 9}, {"_id": 1, "n": 1}]


def test_gridfs_needs_grants_on_both_of_its_collections(db, driver, users):
    db.sql('GRANT ALL ON "fs.files", "fs.chunks" TO ana; GRANT SELECT ON "fs.files" TO ben')
    gridfs.GridFSBucket(driver("ana").main).upload_from_stream("plan", b"contents")
    files = gridfs.GridFSBucket(driver("ben").main)
    with pytest.raises(OperationFailure, match="granted SELECT"):
        files.open_download_stream_by_name("plan").read()
    db.sql('GRANT SELECT ON "fs.chunks" TO ben')
    assert files.open_download_stream_by_name("plan").read() == b"contents"
