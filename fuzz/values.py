"""Keys, values as text and as bytes, tokens that clients hand back, and RDF's files."""

import base64
import io
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

import facetdb
from facetdb.core import feed, tuples, values
from facetdb.core.scalars import Duration, Point
from facetdb.models.buckets import clocks, contents, states, texts
from facetdb.models.tables.language import types as sql_types
from facetdb.models.tables.spelling import reader, writer
from facetdb.models.wide.cql import types as cql_types
from fuzz.table import chosen, target, text


def _element(spelled: bytes):
    kind, rest = spelled[:1], spelled[1:]
    match kind:
        case b"i":
            return int.from_bytes(rest, signed=True)
        case b"d":
            return Decimal(f"{int.from_bytes(rest[2:40], signed=True)}e{sum(rest[:2]) * 2 - 400}")
        case b"f":
            return memoryview(rest.ljust(8)[:8]).cast("d")[0]
        case b"t":
            return tuple(_element(each) for each in rest.split(b"/") if each[:1] != b"t")
        case b"s":
            return text(rest)
    return {b"n": None, b"T": True, b"F": False}.get(kind, rest)


def _rank(element):
    """The order that the module documents."""
    kind = float if type(element) is Decimal else type(element)
    place = [type(None), bool, bytes, str, tuple, float, int].index(kind)
    if kind is float:
        return place, (0,) if element != element else (1, Decimal(element))
    return place, tuple(map(_rank, element)) if kind is tuple else element


@target("core/tuples.py", b"i\1,sa\0,ti\xff/n/b\1|i\1,sa\0\1", b"d\x64\x64\1,T|f\0\0\0\0\0\0\xf0?")
def _keys(data):
    left, right = (tuple(map(_element, side.split(b","))) for side in data.partition(b"|")[::2])
    low, high = sorted((left, right), key=_rank)
    first, second = tuples.pack(*low), tuples.pack(*high)
    assert first == second if _rank(low) == _rank(high) else first < second
    assert _rank(tuples.unpack(first)) == _rank(low)
    assert _rank(tuples.unpack(tuples.descending(second))) == _rank(high)


_SPELLED = {
    "int": " -10",
    "real": "1.5e-3",
    "numeric": "-1.50e2",
    "boolean": "yes",
    "bytea": "a\\001\\\\",
    "uuid": "{" + "0" * 32 + "}",
    "date": "Jan 2, 2020 AD",
    "timetz": "1:02:03.5 pm +01:30",
    "timestamptz": "2020-01-02T03:04:05.678 Europe/Paris",
    "interval": "@ 1.5 years -2 mons 3:04:05 ago",
    "jsonb": '{"a": [1.5e3, "\\u0041"]}',
    "text[]": '[1:2]={"a\\"", NULL}',
    "struct(a interval[], b map(int, date))": '{"a": ["P1Y2DT3.5S"], "b": {"1": "epoch"}}',
}
_SQL_TYPES = {sql_types.named(name): sample for name, sample in _SPELLED.items()}


def _first_word(choice) -> bytes:
    return str(choice).replace(" ", "").encode() + b" "


@target(
    "models/tables/spelling/*.py",
    *(_first_word(kind) + sample.encode() for kind, sample in _SQL_TYPES.items()),
)
def _postgres_text(data):
    kind, spelled = chosen(_SQL_TYPES, data)
    read, write = reader(kind), writer(kind)
    if (value := read(text(spelled), UTC)) is not None:
        written = write(value, UTC)
        assert write(read(written, UTC), UTC) == written


_MAP = cql_types.map_of(cql_types.VARINT, cql_types.set_of(cql_types.DECIMAL, True), True)
_TUPLE = cql_types.tuple_of([cql_types.DURATION, cql_types.list_of(cql_types.TIMESTAMP, True)])
_CQL_TYPES = [*cql_types.SCALARS.values(), _MAP, _TUPLE]


def _survives(kind, value) -> None:
    """It can be stored, sent and shown."""
    assert kind.term(kind.decode(kind.encode(value))) == kind.term(value)
    kind.to_json(value)
    for convert in filter(None, (kind.to_sql, kind.to_python)):
        convert(value)


@target(
    "models/wide/cql/types/*.py",
    *(b"decimal \0\0\0\2\1\2", b"duration \2\4\xc0\1\0", b"inet \1\2\3\4", b"date \x80\0\0\0"),
    _first_word(_MAP) + _MAP.encode(_MAP.from_python({1: {Decimal(2)}})),
    _first_word(_TUPLE) + _TUPLE.encode(_TUPLE.from_json(["1d", ["1"]])),
)
def _cql_binary(data):
    kind, raw = chosen(_CQL_TYPES, data)
    _survives(kind, kind.decode(raw))


@target(
    "models/wide/cql/types/*.py",
    *('timestamp "2020-01-02 03:04:05.678+0100"', 'time "01:02:03.4"', 'inet "::1.2.3.4"'),
    *('duration "P1Y2DT3S"', 'date "2020-01-02"', "float 1.5e3", 'blob "0x00"'),
    _first_word(_MAP) + b'{"1": [2.5e1, "3"]}',
    _first_word(_TUPLE) + b'["-1y2mo3us", ["1"]]',
)
def _cql_text(data):
    kind, spelled = chosen(_CQL_TYPES, data)
    if (parsed := cql_types.parse_json(text(spelled))) is not None:
        _survives(kind, kind.from_json(parsed))


@target(
    "models/documents/values/date*.py",
    *("2020-01-02T03:04:05.678+01:00", "2 Jan 2020 3pm GMT", "2020/02 +0100|%Y/%j %z"),
)
def _mongo_dates(data):
    from facetdb.models.documents.values import datetexts

    spelled, _, form = text(data).partition("|")
    datetexts.to_text(datetexts.from_text(spelled, form or None), form or datetexts.ISO)


_VALUE = [Decimal(1), Duration(1, 2, 3), Point(7203, (1.0, 2.0)), {"a": b"b"}]
_VALUE.append(datetime(2020, 1, 2, tzinfo=ZoneInfo("Europe/Paris")))


@target("core/values.py", values.encode(_VALUE))
def _values(data):
    """Clients send this encoding too: in tokens, in contexts, and to sync."""
    values.encode(values.decode_sent(data))


@target("core/feed.py core/values.py", values.encode(feed._Place(b"watch", 1, b"stamp", 0)))
def _feed_tokens(data):
    feed._Place.parse(base64.urlsafe_b64encode(data).decode())


@target("models/buckets/clocks.py core/values.py", values.encode([[1, 2], [3, 4], 1]))
def _contexts(data):
    """The seal is no secret, so it is put on here."""
    seen = clocks.parse(clocks._sealed(data, "b", "k"), "b", "k")
    assert clocks.parse(clocks.context(seen, "b", "k"), "b", "k").clock == seen.clock


@target("models/buckets/texts.py models/buckets/contents.py", '{"a": [1.5e3, "\\u0041", null]}')
def _bucket_json(data):
    texts.to_json(contents.decode(contents.encode(texts.from_json(data)))[0])


_STATE = states.State((clocks.Version(1, 2, contents.encode({"a": [Decimal(1)]})),), {1: 2})


@target(
    "models/buckets/exchange.py models/buckets/states.py models/buckets/contents.py",
    b"absorb " + values.encode([[["k", _STATE.encode()]]]),
    *(b"children " + values.encode([0, [0]]), b"within " + values.encode([6, [1], "k"])),
    *(b"outlines " + values.encode([["k"]]), b"create " + values.encode([9, None])),
)
def _sync(data):
    """Whatever a peer has sent can be read afterwards."""
    from facetdb.models.buckets import exchange

    step, message = chosen(exchange.STEPS, data)
    arguments = values.decode_sent(message)
    with facetdb.open(":memory:") as db:
        bucket = db.create_bucket("b")
        values.encode(db._runner.write(partial(exchange.take, step, "main", "b", arguments)))
        assert db.check() == []
        texts.to_json(list(bucket.get("k").values))


def _rdf(form: str, data: bytes) -> None:
    """What is read can be written, and is then read as so many quads again."""
    from facetdb.models.rdf.formats import common, parsing, writing

    def read(form, data):
        return set(parsing.parse(common.Document("a", partial(io.BytesIO, data), "a:/b"), form))

    quads = read(form, data)
    written = "".join(writing.WRITERS["trig"](sorted(quads))).encode()
    try:
        assert len(read("trig", written)) == len(quads)
    except facetdb.Error as error:
        raise AssertionError(written) from error


@target(
    "models/rdf/formats/turtle.py models/rdf/formats/common.py models/rdf/formats/writing.py",
    "@prefix : <a:> . :g { :s :p [ a (1.5 'a\\n'@en-GB) ], '''b'''^^:t, <<( _:b :p <c> )>> } # d",
)
def _trig(data):
    _rdf("trig", data)


@target(
    "models/rdf/formats/rdfxml.py models/rdf/formats/common.py",
    '<!DOCTYPE a [<!ENTITY e "f">]><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    'xmlns="a:"><T r:about="s"><p xml:lang="en-GB">&e;<![CDATA[a]]></p>'
    '<q r:parseType="Literal"><b c="d"/></q></T></r:RDF>',
)
def _rdfxml(data):
    _rdf("rdfxml", data)


@target(
    "models/rdf/formats/jsonld.py models/rdf/formats/common.py",
    '{"@context": {"@vocab": "a:", "l": {"@container": "@list"}}, "@graph": [{"@id": "s", '
    '"l": [1.5], "p": {"@value": "a", "@language": "en-GB"}, "q": {"@type": "T"}}]}',
)
def _jsonld(data):
    _rdf("jsonld", data)
