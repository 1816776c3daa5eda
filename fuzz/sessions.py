"""The five protocols through their sessions, with a real database and no socket.

An input is messages with `NEXT` between them. They are framed here, so that a change to one need
not mend its length. Each is sent both to a database without users and to one that needs a log-in.
"""

import logging
import threading
from contextlib import suppress
from functools import cache

import facetdb
from facetdb.core import jobs
from facetdb.core.access import OWNER
from facetdb.core.cancelling import Cancellation
from facetdb.core.runners import Autocommit
from facetdb.core.security import logins
from facetdb.languages import mongosh
from facetdb.models.documents.values import codec as documents
from facetdb.server import logs
from facetdb.server.bolt import packstream
from facetdb.server.bolt.framing import framed
from facetdb.server.server import SERVICES
from facetdb.server.settings import Settings
from facetdb.server.tally import Tally
from fuzz.codecs import BOLT_HANDSHAKE, cql_frame, op_msg, postgres_message, sized
from fuzz.table import target, text

NEXT = b"\n\n"

_JOB_SECONDS = 0.5
"""A valid request may ask for any amount of work, so it is cancelled after this."""
_TABLE = "CREATE TABLE t (k int PRIMARY KEY, v text)"


class _Peer(logging.Handler):
    """It runs a session's jobs, and keeps what the server would log as its own fault."""

    address = local_address = known_as = "127.0.0.1:1"
    settings = Settings()

    def __init__(self, store, protocol: str) -> None:
        super().__init__(logging.ERROR)
        self.tally, self.faults, self._woken, self._launched = Tally(), [], False, []
        self._runner = Autocommit(store, OWNER, nested=True)
        self.session = SERVICES[protocol].session(store, self)

    def emit(self, record):
        self.faults.append(record.exc_info[1])

    def failed(self, error):
        logs.failure(error, self.session.principal)

    def complain(self, reason):
        pass

    def wake(self):
        self._woken = True

    def launch(self, job):
        self._launched.append(job)

    def drop(self):
        pass

    def send(self, data: bytes) -> None:
        self.session.receive(data)
        self._woken = True
        while self._woken and not self.session.finished:
            self._woken = False
            if job := self.session.advance(False):
                self.launch(job)
            while self._launched:
                self._run(self._launched.pop(0))
                self._woken = True

    def _run(self, job) -> None:
        job.principal = self.session.principal
        if not job.long:
            jobs.conclude(job, *jobs.run_together(self._runner, [job], writes=job.writes))
            if not job.long:
                return
        timer = threading.Timer(_JOB_SECONDS, (cancellation := Cancellation()).cancel)
        timer.start()
        with cancellation:
            outcome = jobs.run_alone(self._runner.acting_for(job.principal), job)
        timer.cancel()
        jobs.conclude(job, outcome)


@cache
def _database(has_users: bool) -> facetdb.Database:
    db = facetdb.open(":memory:", timeout=_JOB_SECONDS)
    if has_users:
        db.sql("CREATE USER ana PASSWORD 'secret'")
        return db
    db.sql(_TABLE)
    db.cql("CREATE TABLE w (k int, c text, m map<int, text>, PRIMARY KEY (k, c))")
    db.collection("c").insert_one({"_id": 1, "a": [1, {"b": 2.5}], "s": "some words"})
    db.collection("c").create_index([("s", "text")])
    return db


def close() -> None:
    """The next input gets new databases."""
    for has_users in (False, True) if _database.cache_info().currsize else ():
        _database(has_users).close()
    _database.cache_clear()


def converse(protocol: str, messages: list[bytes], *, with_login: bool = True) -> bytes:
    """What the database without users answers."""
    for has_users in (True, False)[not with_login :]:
        peer = _Peer(_database(has_users)._store, protocol)
        logs.log.addHandler(peer)
        try:
            for message in messages:
                peer.send(message)
        except facetdb.Error as error:
            raise AssertionError("an error left the session") from error
        finally:
            peer.session.close()
            logs.log.removeHandler(peer)
        if peer.faults:
            raise AssertionError("the server logged a fault") from peer.faults[0]
    if _database(False)._runner.read(logins.are_needed):
        close()
    return b"".join(peer.session.output)


@target(
    "server/redis/*.py models/keys/session.py models/keys/commands/*.py",
    "HELLO 3 AUTH ana wrong SETNAME n\n\nSET k 1.5 EX 10\n\nINCRBYFLOAT k 1e1\n\nGETRANGE k 0 -1",
    "MULTI\n\nZADD z 1 a\n\nZRANGE z (0 +inf BYSCORE LIMIT 0 1\n\nSORT z BY a* ALPHA\n\nEXEC",
    "XADD s 1-* a b\n\nXRANGE s - + COUNT 1\n\nSCAN 0 MATCH [a-z]*\n\nPSUBSCRIBE a?",
    "BITFIELD b INCRBY i5 #1 1\n\nGEOADD g 1 2 a\n\nPFADD p a\n\nAPPEND p a\n\nPFCOUNT p",
)
def _redis_session(data):
    return converse("redis", [line + b"\r\n" for line in (b"FLUSHALL", *data.split(NEXT))])


@target(
    "server/mongo/*.py models/documents/commands/*.py models/documents/language/*.py "
    "models/documents/stages/*.py models/documents/expressions/*.py",
    "hello: 1, speculativeAuthenticate: {saslStart: 1, mechanism: 'SCRAM-SHA-256', db: 'admin', "
    "payload: BinData(0, 'biwsbj1hbmEscj14')}\n\n"
    "saslContinue: 1, conversationId: 1, payload: BinData(0, 'Yz1iaXdzLHI9eCxwPWVBPT0=')",
    "find: 'c', filter: {$or: [{'a.b': {$in: [1, /x+/i]}}, {a: {$not: {$size: 1}}}]}, sort: {a: 1}",
    "find: 'c', filter: {$text: {$search: 'some \"words\" -no'}}, projection: {a: {$slice: 1}}",
    "update: 'c', updates: [{q: {}, u: {$set: {'a.$[e]': 1}}, arrayFilters: [{e: 1}]}]",
    "aggregate: 'c', cursor: {}, pipeline: [{$group: {_id: {$add: [1, {$toInt: '2'}]}}}]",
    "aggregate: 'c', cursor: {}, pipeline: [{$set: {d: {$toDate: '2020-01-02'}}}, {$unwind: '$a'}]",
)
def _mongo_session(data):
    """Commands are written as in mongosh, which is easier to vary than BSON."""
    messages = []
    for each in data.split(NEXT):
        with suppress(facetdb.Error):
            step, *_ = mongosh.parse(f"db.run({{{text(each)}, $db: 'main'}})")
            messages.append(op_msg(b"\0" + documents.encode_result(step.arguments[0])))
    return converse("mongo", messages)


def _bolt(*messages: tuple) -> bytes:
    def packed(tag, *fields):
        packstream.pack(packstream.Structure(tag, fields), out := bytearray(), repr)
        return bytes(out)

    return NEXT.join(packed(*each) for each in messages)


_HELLO = (1, {"user_agent": "a", "routing": {}}), (0x6A, {"scheme": "none"})
_PULL = 0x3F, {"n": 1, "qid": -1}


@target(
    "server/bolt/*.py",
    _bolt(_HELLO[0], (0x6A, {"scheme": "basic", "principal": "ana", "credentials": "x"}), (0x6B,)),
    _bolt(*_HELLO, (0x10, "UNWIND $a AS a RETURN a", {"a": [1, 2]}, {"mode": "r"}), _PULL),
    _bolt(*_HELLO, (0x11, {"tx_timeout": 99}), (0x10, "RETURN 1", {}, {}), _PULL, (0x12,)),
    _bolt(*_HELLO, (0x66, {}, [], {"db": "neo4j"}), (0x54, 1), (15,), (2,)),
)
def _bolt_session(data):
    return converse("bolt", [BOLT_HANDSHAKE, *map(framed, data.split(NEXT))])


_STARTUP = b"\1\0\1\0\x0bCQL_VERSION\0\x053.0.0" + NEXT
_SELECT = sized(b"SELECT * FROM w WHERE k = ?")


@target(
    "server/cql/*.py",
    b"\5" + NEXT + _STARTUP + b"\x0f" + sized(b"\0ana\0x") + NEXT + b"\x0b\0\1\0\x0dSCHEMA_CHANGE",
    _STARTUP + b"\7" + _SELECT + b"\0\1\x0d\0\1" + sized(bytes(4)) + b"\0\0\0\1" + sized(b"\1"),
    _STARTUP + b"\x09" + _SELECT + NEXT + b"\x0a\0\1i\0\1\0",
    _STARTUP + b"\x0d\0\0\1\0" + sized(b"INSERT INTO w (k, c) VALUES (0, 'a')") + b"\0\0\0\1\0",
)
def _cql_session(data):
    return converse("cql", [cql_frame(each) for each in data.split(NEXT) if each])


_START = b"\0\3\0\0user\0ana\0options\0-c timezone=UTC\0\0"


@target(
    "server/postgres/*.py sql/session.py sql/settings.py",
    NEXT.join([_START, b"pSCRAM-SHA-256\0" + sized(b"n,,n=,r=x"), b"pc=biws,r=x,p=eA=="]),
    NEXT.join([_START, b"QBEGIN; SET statement_timeout = '1s'; SHOW DateStyle; COMMIT\0", b"X"]),
    NEXT.join([_START, b"QCOPY t FROM STDIN (FORMAT csv)\0", b"d1,a", b"c", b"fno\0"]),
    NEXT.join(
        [
            *(_START, b"Ps\0SELECT v FROM t WHERE k = $1\0\0\1\0\0\0\x17"),
            b"Bp\0s\0\0\1\0\1\0\1" + sized(bytes(4)) + b"\0\1\0\1",
            *(b"DPp\0", b"Ep\0\0\0\0\1", b"CSs\0", b"H", b"S"),
        ]
    ),
)
def _postgres_session(data):
    first, *others = data.split(NEXT)
    return converse("postgres", [postgres_message(first, 0), *map(postgres_message, others)])


# Statements that are run reach the readers of their literals, and the compilers behind the parsers.


@target(
    "models/graph/cypher/values/*.py models/graph/cypher/functions/*.py",
    "RETURN datetime('2020-W01-2T03:04:05.6+01:00[Europe/Paris]') + duration('P1Y2.5DT3S')",
    "UNWIND [toInteger('1'), toFloat('1e3')] AS a RETURN sum(a % 2), 'a' =~ '[a]+', [1][0..]",
)
def _cypher_run(data):
    messages = map(_bolt, [*_HELLO, (0x10, text(data), {}, {}), _PULL])
    return converse("bolt", [BOLT_HANDSHAKE, *map(framed, messages)], with_login=False)


@target(
    "models/wide/cql/expressions/*.py models/wide/cql/running/*.py models/wide/cql/schema/*.py",
    "UPDATE w USING TTL 1 SET m[1] = 'a' WHERE k = 1 + 2 AND c = textAsBlob('a') IF EXISTS",
    """INSERT INTO w JSON '{"k": 1, "c": "a"}'\n\nSELECT toJson(m), cast(k AS text) FROM w""",
)
def _cql_run(data):
    messages = [_STARTUP.removesuffix(NEXT)]
    messages += [b"\7" + sized(each) + b"\0\1\0" for each in data.split(NEXT)]
    return converse("cql", list(map(cql_frame, messages)), with_login=False)


def _query(*statements: bytes) -> bytes:
    messages = [postgres_message(b"Q%b\0" % each) for each in statements]
    return converse("postgres", [postgres_message(_START, 0), *messages], with_login=False)


@target(
    "sql/dialect/*.py models/tables/language/formulas.py",
    "SELECT k / 2.0, '{\"a\": [1]}'::jsonb #>> '{a,0}', v ~ 'a+' FROM t GROUP BY ROLLUP (k, v)",
    "INSERT INTO t VALUES (1 + 1, 'a' || 1.5) ON CONFLICT (k) DO UPDATE SET v = lower(t.v)",
)
def _sql_run(data):
    return _query(b"BEGIN", data)


@target(
    "sql/hive/queries/*.py sql/hive/queries/library/*.py",
    "SELECT date_format('2020-01-02', 'yyyy-MM'), get_json_object(v, '$.a[0]'), k % 2Y FROM t",
)
def _hive_run(data):
    return _query(b"SET dialect = hive", b"BEGIN", data)
