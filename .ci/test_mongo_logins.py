"""pymongo logs in with a ticket from a real KDC, and Node's driver with a password."""

import os
import shutil
import sys
from contextlib import ExitStack

import pytest
import realms
from outside import CLIENTS, output

import facetdb
from tests.security.test_mongo_walk import Link
from tests.security.users import audit

ANA = f"ana@{realms.NAME}"
CLIENT = """
import sys, pymongo

login = {"username": sys.argv[2], "authMechanism": "GSSAPI", "authSource": "$external"}
with pymongo.MongoClient("localhost", int(sys.argv[1]), directConnection=True, **login) as client:
    try:
        print(client.main.orders.find_one())
    except pymongo.errors.OperationFailure as error:
        print(error.code)
"""


@pytest.fixture
def db(target):
    with facetdb.open(target) as opened:
        opened.collection("orders").insert_one({"_id": 1, "card": "4111"})
        yield opened
        assert opened.check() == []


@pytest.fixture
def port(db, realm):
    with db.serve(mongo_port=0, keytab=realm.keytab) as server:
        yield server.ports["mongo"]


def test_a_ticket_logs_in_its_own_user_and_no_other(db, realm, port):
    def read(holder, name):
        environment = {**os.environ, **realm.ticket(holder)}
        return output(sys.executable, "-c", CLIENT, str(port), name, env=environment).strip()

    assert read("ana", ANA) == "{'_id': 1, 'card': '4111'}"
    db.sql(f"CREATE USER ana KERBEROS '{ANA}'; CREATE USER root PASSWORD 'secret' SUPERUSER")
    db.sql("GRANT SELECT ON orders TO ana; LABEL orders.card AS 'pci'")
    assert read("ana", ANA) == read("ana", "ana") == "{'_id': 1}"
    assert read("ana", "root") == read("eve", ANA) == read("eve", f"eve@{realms.NAME}") == "18"
    logins = audit(db, "who", "protocol", "detail", where="event = 'login'")
    assert logins == [("ana", "mongo", f"Kerberos, as {ANA}")] * 2
    assert len(audit(db, "who", where="event = 'failed login'")) == 3


def test_mongoose_works_as_a_user_with_one_namespace(db, port, tmp_path):
    db.sql("CREATE USER ana PASSWORD 'secret'; GRANT ALL ON SCHEMA shop TO ana")
    output("npm", "install", "--prefix", tmp_path, "--no-audit", "--no-fund", "mongoose@9")
    program = shutil.copy(CLIENTS / "mongoose.mjs", tmp_path)
    environment = {**os.environ, "MONGO_URL": f"mongodb://ana:secret@127.0.0.1:{port}/shop"}
    assert "ok" in output("node", program, env=environment, timeout=90)
    assert set(audit(db, "who", "event", where="protocol = 'mongo'")) == {("ana", "login")}


def test_what_is_no_ticket_fails(db, port):
    db.sql(f"CREATE USER ana KERBEROS '{ANA}'")
    with ExitStack() as stack:
        wire = Link(stack, port)
        assert wire("saslStart", mechanism="GSSAPI", payload=b"no ticket")["code"] == 18
        assert (wire.go_on("")["code"], wire.who()) == (17, [])
