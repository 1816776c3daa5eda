"""`facetdb user`, and the options of `facetdb serve` that keep clients out."""

import io
import os
import pty
import ssl
import sys
from contextlib import closing, suppress
from http.client import HTTPSConnection
from subprocess import Popen

import pytest

import facetdb
from facetdb.core.security import logins
from tests import servers


@pytest.fixture
def user(facetdb_command, target, monkeypatch):
    def run(verb, *arguments, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        return facetdb_command("user", verb, target, *arguments)

    return run


def logs_in(target, name, password):
    with facetdb.open(target) as db, suppress(logins.LoginFailed):
        return db._runner.read(lambda txn: logins.by_password(txn, name, password)).user
    return None


def test_users_are_added_changed_listed_and_removed(user, target):
    assert user("add", "Ana", typed=" it's \r\nmore\n") == (
        0,
        "",
        "Added Ana, who has no grants yet\n",
    )
    assert user("add", 'o"; x', "--superuser", typed="root").status == 0
    assert user("add", "bo", "--kerberos", "bo@EXAMPLE.COM").status == 0
    assert logs_in(target, "ana", " it's ") == "Ana"
    assert user("password", "ana", typed="newer\n").status == 0
    assert (logs_in(target, "ana", " it's "), logs_in(target, "ana", "newer")) == (None, "Ana")
    with facetdb.open(target) as db:
        db.sql("CREATE ROLE staff; CREATE ROLE ops; GRANT staff, ops TO ana")
    assert user("list").out.splitlines() == [
        "name   superuser  password  kerberos        roles",
        "-----  ---------  --------  --------------  ----------",
        "Ana    false      true                      ops, staff",
        "bo     false      false     bo@EXAMPLE.COM",
        'o"; x  true       true',
    ]
    assert user("remove", "ana").status == 0
    assert logs_in(target, "ana", "newer") is None


def test_a_mistake_changes_nothing(user, target):
    user("add", "ana", typed="secret")
    with facetdb.open(target) as db:
        db.sql("CREATE ROLE staff")
    for arguments, typed, said in [
        (("add", "bo"), "", "no password was given"),
        (("add", "bo", "hunter2"), "x", "unexpected extra argument"),
        (("add", "ANA"), "x", "already exists"),
        (("add", "bo", "--kerberos", "bo"), "", "has its realm"),
        (("password", "ana"), "\n", "no password was given"),
        (("password", "bo"), "x", "no user or role named bo"),
        (("remove", "staff"), "", "is a role"),
    ]:
        outcome = user(*arguments, typed=typed)
        assert (outcome.status > 0, said in outcome.err) == (True, True), outcome
    assert (len(user("list").out.splitlines()), logs_in(target, "ana", "secret")) == (3, "ana")


@pytest.mark.sqlite
@pytest.mark.parametrize(("again", "status"), [(b"hunter2\n", 0), (b"hunter3\n", 1)])
def test_a_terminal_is_asked_twice_and_shows_no_password(target, again, status):
    ours, theirs = pty.openpty()
    command, shown = [sys.executable, "-m", "facetdb", "user", "add", target, "ana"], b""
    with Popen(command, stdin=theirs, stderr=theirs, start_new_session=True) as process:
        for prompt, typed in [(b"Password for ana: ", b"hunter2\n"), (b"Again: ", again)]:
            while prompt not in shown:
                shown += os.read(ours, 1000)
            os.write(ours, typed)
    shown += os.read(ours, 1000)
    os.close(ours), os.close(theirs)
    assert (process.returncode, b"hunter" in shown) == (status, False)
    assert os.path.exists(target) == (status == 0)


def test_serve_takes_a_certificate_and_further_hosts(target, tmp_path):
    files = servers.certify(tmp_path, "127.0.0.1")
    options = "--tls-cert", files.cert, "--tls-key", files.key, "--allow-host", "db.example.com"
    trust = ssl.create_default_context(cafile=files.ca)
    with servers.facetdb_server(target, *options, "--private-network") as running:
        for host, status in [("db.example.com", 200), ("example.com", 403)]:
            with closing(HTTPSConnection("127.0.0.1", running.ports["https"], context=trust)) as to:
                to.request("GET", "/healthz", headers={"Host": host})
                assert to.getresponse().status == status
