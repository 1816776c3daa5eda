"""A bucket's keys over HTTP."""

import json
import threading
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import quote

import pytest

import facetdb
from facetdb.core import catalog
from facetdb.models.buckets import clocks, contents, exchange
from facetdb.models.buckets.bucket import Bucket
from facetdb.models.buckets.definition import MODEL, Definition
from facetdb.server.http import visit
from tests.buckets.sides import everything
from tests.servers import Wire

JSON, BYTES = "application/json", "application/octet-stream"
KEY = "/buckets/b/keys/k"


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: dict

    @property
    def context(self):
        return self.headers["FacetDB-Context"]

    def json(self):
        return json.loads(self.body)


@pytest.fixture
def port(db):
    with db.serve(http_port=0) as server:
        yield server.ports["http"]


@pytest.fixture
def ask(port):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as link:

        def asked(method, path=KEY, body=None, context=None, kind=JSON, **others):
            headers = {"Content-Type": kind, "FacetDB-Context": context}
            headers |= {name.replace("_", "-"): value for name, value in others.items()}
            link.request(method, path, body, {n: v for n, v in headers.items() if v is not None})
            response = link.getresponse()
            return Reply(response.status, response.read(), response.headers)

        yield asked


def test_a_key_through_its_life(db, ask):
    missing = ask("GET")
    assert (missing.status, missing.json()["siblings"]) == (404, [])
    assert ask("PUT", KEY, '{"items": ["tea"]}', missing.context)[:2] == (204, b"")
    one = ask("GET")
    assert (one.status, one.json(), one.headers["Content-Type"]) == (200, {"items": ["tea"]}, JSON)
    assert ask("HEAD")[:2] == (200, b"")
    ask("PUT", KEY, b"\xff\0", kind=BYTES)
    both = ask("GET")
    siblings = [{"value": {"items": ["tea"]}}, {"bytes": "/wA="}]
    assert (both.status, both.json()) == (300, {"siblings": siblings, "context": both.context})
    assert both.context == db.bucket("b").get("k").context
    assert ask("DELETE", KEY, None, one.context).status == 204
    left = ask("GET")
    assert (left.status, left.body, left.headers["Content-Type"]) == (200, b"\xff\0", BYTES)
    assert ask("GET", KEY + "?form=siblings&r=quorum").json()["siblings"] == siblings[1:]
    written = ask("PUT", KEY + "?w=2", "7", both.context)
    assert everything(db) == {"k": [7]}
    assert ask("DELETE", KEY + "?w=any", None, written.context).status == 204
    assert [ask("GET", KEY + form).status for form in ("", "?form=siblings")] == [404, 200]


def test_names_and_keys_may_have_any_character(db, ask):
    keys = ["a/b", "/", "a\n", "a", "\0", "..", "%41", "A", "?#+ ", "é😀", "\ufffd", "é" * 512]
    for key in keys:
        path = f"/buckets/x%2Fy/keys/{quote(key, '')}?namespace=s%26p"
        assert ask("PUT", path, json.dumps(key)).status == 204
        assert ask("GET", path).json() == key
    assert sorted(db.bucket("x/y", "s&p").keys()) == sorted(keys)
    assert ask("GET", "/buckets/x%2Fy/keys/a/b?namespace=s%26p").json() == "a/b"


def test_numbers_keep_their_digits(db, ask):
    ask("PUT", KEY, "[1, 0.1, 1.50, 0.12345678901234567890123, 1e999, 18446744073709551615]")
    digits = Decimal("0.12345678901234567890123")
    assert everything(db) == {"k": [[1, 0.1, 1.5, digits, Decimal("1e999"), 2**64 - 1]]}
    assert ask("GET").body == b"[1,0.1,1.5,0.12345678901234567890123,1E+999,18446744073709551615]"


def test_what_is_stored_is_never_served_as_a_page(db, ask):
    page = "<html><script>alert(1)</script>"
    assert ask("PUT", KEY, page, kind="text/html").status == 415
    db.bucket("b").put_many({"text": page, "bytes": page.encode()})
    for key, kind in [("text", JSON), ("bytes", BYTES), (quote(page), JSON)]:
        headers = ask("GET", f"/buckets/b/keys/{key}", Accept="text/html").headers
        assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (kind, "nosniff")


@pytest.mark.parametrize("number", ["9" * 5000, "1e" + "9" * 30], ids=["whole", "fraction"])
def test_a_number_that_is_too_large_is_called_that(ask, number):
    assert ask("PUT", KEY, number).json() == {"error": "a number in the JSON is too large to store"}


def test_each_fault_has_its_status_and_changes_nothing(db, ask):
    bucket = db.create_bucket("b", max_siblings=2)
    context, foreign = bucket.put("k", 1), bucket.put("full", 1)
    bucket.put("full", 2)
    db.collection("orders").insert_one({})
    before, most, step = everything(db), contents.MAX_VALUE_BYTES, "/buckets/b/sync/"
    texts = ["", "{", "null", "NaN", b"\xff", '"\\ud800"', "9" * 30, "[" * 101 + "]" * 101]
    texts += ["[" * 100_000, "1e" + "9" * 30, "9" * 5000]
    paths = [KEY + query for query in ("?w=0", "?w=", "?r=1", "?w=1&w=1", "?namespace=", "?%ff")]
    paths += ["/buckets/b/keys/", KEY + "%ff", KEY + "k" * 1024, "/buckets/orders/keys/k"]
    for status, reply in [
        *((400, ask("PUT", KEY, text)) for text in texts),
        *((400, ask("PUT", path, "1")) for path in paths),
        *((400, ask("PUT", KEY, "1", each)) for each in (context[:-1], foreign, "", "\xff")),
        *((400, ask("GET", KEY + query)) for query in ("?r=any", "?form=html", "?w=1")),
        (400, ask("PUT", KEY, "1", If_Match='"1"')),
        (400, ask("POST", step + "absorb", b"\xc1", kind=exchange.MEDIA_TYPE)),
        (404, ask("POST", step + "drop", b"\x90", kind=exchange.MEDIA_TYPE)),
        (405, ask("POST", KEY, "1")),
        (409, ask("PUT", "/buckets/b/keys/full", "3")),
        (413, ask("PUT", KEY, bytes(most + 1), kind=BYTES)),
        (413, ask("PUT", KEY, iter([bytes(most), b"!"]), kind=BYTES)),
        (413, ask("PUT", KEY, json.dumps("x" * (most + 1)))),
        (415, ask("PUT", KEY, "a=1", kind="application/x-www-form-urlencoded")),
        (415, ask("PUT", KEY, "1", Content_Encoding="gzip")),
        (415, ask("POST", step + "describe", "[]")),
        (428, ask("DELETE")),
    ]:
        assert (reply.status, list(reply.json())) == (status, ["error"]), reply.body
    assert everything(db) == before
    assert ask("PUT", KEY, bytes(most), context, kind=None).status == 204
    assert ask("GET").body == bytes(most)


@pytest.mark.parametrize(("length", "status"), [(10, b"408"), (10**12, b"413")])
def test_a_body_that_does_not_come_is_not_waited_for(db, port, monkeypatch, length, status):
    monkeypatch.setattr(visit, "SILENT_SECONDS", 0.01)
    with Wire(port) as wire:
        head = f"PUT {KEY} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        wire.socket.sendall(f"{head}Content-Length: {length}\r\n\r\nhalf".encode())
        assert wire.rest().split()[1] == status
    assert everything(db) == {}


def test_a_large_value_is_taken_apart_off_the_loop(db, ask, monkeypatch):
    def noting(content):
        threads.append(threading.current_thread().name)
        return decode(content)

    threads, decode = [], contents.decode
    db.bucket("b").put("k", list(range(50_000)))
    monkeypatch.setattr(contents, "decode", noting)
    assert len(ask("GET").json()) == 50_000
    assert ["long" in name for name in threads] == [True]


def test_a_ring_is_waited_for_off_the_loop(monkeypatch, db, ask):
    class Replicas:
        """They answer only once the server has answered someone else."""

        def __init__(self, store, bucket):
            self.bucket = bucket

        def read(self, key, r):
            calls.append((key, r, is_healthy()))
            return [clocks.Version(1, 1, contents.encode("far"))], clocks.Seen({1: 1}, [1])

        def write(self, key, content, seen, w):
            calls.append((key, w, is_healthy()))
            return seen

    def is_healthy():
        with closing(HTTPConnection("127.0.0.1", db._servers[0].ports["http"], timeout=30)) as link:
            link.request("GET", "/healthz")
            return link.getresponse().status == 200

    calls, definition = [], Definition(ring={})._asdict()
    monkeypatch.setattr("facetdb.models.buckets.ring.replicas.Replicas", Replicas)
    monkeypatch.setattr("facetdb.models.buckets.model.check", lambda txn, bucket: iter(()))
    db._runner.write(lambda txn: catalog.create(txn, "main", "b", MODEL, definition))
    got = ask("GET", KEY + "?r=2")
    assert (got.status, got.json()) == (200, "far")
    assert ask("PUT", KEY + "?w=any", "1", got.context).status == 204
    assert ask("DELETE", KEY, None, got.context).status == 204
    assert calls == [("k", 2, True), ("k", "any", True), ("k", None, True)]


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (facetdb.QuorumNotMet("node7", 1, 2), "1 of the 2 replicas"),
        (facetdb.CommitUnknown("node7"), "may or may not"),
    ],
)
def test_a_write_in_doubt_says_so_and_names_no_host(ask, monkeypatch, error, said):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(Bucket, "put", fail)
    reply = ask("PUT", KEY, "1")
    assert (reply.status, reply.headers["FacetDB-Error"]) == (503, type(error).__name__)
    assert (said in reply.json()["error"], b"node7" in reply.body) == (True, False)
