"""Seeded values of every column type, and texts to read as them, right and wrong."""

import math
import struct
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

from facetdb.core import columns as c
from facetdb.core.scalars import Duration
from facetdb.models.tables.spelling import json_text, reader

PIECES = [*"ab ,;|\"'\\{}()\t\n\r\b\x01é😀", "NULL", "\\N", "\\.", "\r\n"]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.randrange(5)))


def integer(rng, bits):
    limit = 1 << rng.choice([rng.randrange(bits), bits - 1])
    return rng.choice([rng.randrange(-limit, limit), rng.randrange(-limit, limit), -limit])


def floating(rng, layout):
    layout = struct.Struct(layout)
    short = float(f"{rng.randrange(-999, 999)}e{rng.randrange(-9, 25)}")
    odd = rng.choice([math.inf, -math.inf, -0.0, 2.0 ** rng.randrange(-149, 128)])
    data = rng.choice([rng.randbytes(layout.size), layout.pack(short), layout.pack(odd)])
    (value,) = layout.unpack(data)
    return 0.0 if math.isnan(value) else value


def moment(rng):
    first, last = rng.choice([(2, 9998), (1950, 2036)])
    start = datetime(rng.randrange(first, last), 1, 1)
    micros = rng.choice([0, 500_000, rng.randrange(10**6)])
    return start + timedelta(rng.randrange(365), rng.randrange(86_400), micros)


def offset(rng):
    return timezone(timedelta(0, rng.randrange(-15, 16) * rng.choice([3600, 1800, 3599])))


def interval(rng):
    months, days, micros = (rng.choice([0, 1, integer(rng, bits)]) for bits in (31, 31, 60))
    return Duration(months, days, micros * 1000)


def document(rng, depth=3):
    size = rng.randrange(4)
    if not depth or rng.random() < 0.3:
        return rng.choice([None, True, text(rng), integer(rng, 64), rng.random() / 1e9])
    items = [document(rng, depth - 1) for _ in range(size)]
    return items if rng.random() < 0.5 else {text(rng): item for item in items}


SCALARS = {
    "bool": (c.BOOLEAN, lambda rng: rng.random() < 0.5),
    "int2": (c.SMALLINT, lambda rng: integer(rng, 16)),
    "int4": (c.INTEGER, lambda rng: integer(rng, 32)),
    "int8": (c.BIGINT, lambda rng: integer(rng, 64)),
    "float4": (c.FLOAT, lambda rng: floating(rng, "f")),
    "float8": (c.DOUBLE, lambda rng: floating(rng, "d")),
    "numeric": (c.NUMERIC, lambda rng: Decimal(f"{integer(rng, 120)}e-{rng.randrange(20)}")),
    "text": (c.VARCHAR, text),
    "json": (c.JSON, lambda rng: json_text(document(rng))),
    "jsonb": (c.JSONB, lambda rng: reader(c.JSONB)(json_text(document(rng)), UTC)),
    "bytea": (c.BLOB, lambda rng: rng.randbytes(rng.randrange(6))),
    "date": (c.DATE, lambda rng: date.fromordinal(rng.randint(1, date.max.toordinal()))),
    "time": (c.TIME, lambda rng: moment(rng).time()),
    "timetz": (c.TIMETZ, lambda rng: moment(rng).time().replace(tzinfo=offset(rng))),
    "timestamp": (c.TIMESTAMP, moment),
    "timestamptz": (c.TIMESTAMPTZ, lambda rng: moment(rng).replace(tzinfo=UTC)),
    "interval": (c.INTERVAL, interval),
    "uuid": (c.UUID, lambda rng: uuid.UUID(bytes=rng.randbytes(16))),
}
MAKERS = dict(SCALARS.values())
KINDS = {name: kind for name, (kind, _) in SCALARS.items()}
"""By PostgreSQL's name."""
KINDS |= {f"{name}[]": c.list_of(kind) for name, kind in KINDS.items()}
KINDS["text[][]"] = c.list_of(KINDS["text[]"])


def value(rng, kind, length=None):
    """Never None, though its parts may be. Lists of lists are rectangular."""
    if kind.name == "STRUCT":
        return {name: maybe(rng, member) for name, member in kind.members}
    if kind.name == "MAP":
        (_, key), (_, item) = kind.members
        return {value(rng, key): maybe(rng, item) for _ in range(rng.randrange(3))}
    if kind.name != "LIST":
        return MAKERS[kind](rng)
    count, width = length or rng.randrange(4), rng.randint(1, 3)
    if kind.element.name == "LIST":
        return [value(rng, kind.element, width) for _ in range(count)]
    return [maybe(rng, kind.element) for _ in range(count)]


def maybe(rng, kind):
    return None if rng.random() < 0.15 else value(rng, kind)


def mutated(rng, data, pieces):
    """Text or bytes with a few stretches dropped, repeated or replaced by one of `pieces`."""
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(data))
        end = at + rng.choice([0, 1, 1, 4])
        data = data[:at] + rng.choice([data[:0], data[at:end] * 2, rng.choice(pieces)]) + data[end:]
    return data


_MOMENTS = """2020-01-02|2020-1-2|20200102|2020/01/02|1/8/1999|2020-01-01 +00|2020-01-02 03:04
|2020-01-02T03:04:05|2020-01-02t03:04:05z|2020-01-02 03:04:05.1234565|2020-01-02 03:04:05.
|2020-12-31 23:59:59.9999999|2020-01-02 03:04:05+02|2020-01-02 03:04:05 +0230|20200102T030405
|2020-01-02 03:04:05-02:30:15|2020-01-02T03:04:05.123Z|2020-01-02 03:04:05 UTC|20200102 030405
|2020-07-02 03:04:05 europe/paris|2020-01-02 03:04:05 PST|2020-01-02 03:04:05 UTC+3|epoch
|2020-01-02 03:04 Etc/GMT+5|2020-01-02 03:04 Japan|January 8, 1999|8 Jan 1999|1999-Jan-08
|08-Jan-1999|Jan-08-1999|Fri Jan 08 04:05:06 1999 EST|Fri, 08 Jan 1999 04:05:06 GMT|0001-01-03
|1999-01-08 12:05 AM|1999-01-08 4:05 pm|1999-01-08 24:00:00|1999-01-08 23:59:60
| 2020-01-02 |1999 Jan 8
|2021-03-14 02:30:00|2021-11-07 01:30:00|2020-01-02 03:04:05 AD|2020-01-02 13:00 pm|2020-02-30
|2020-13-01|0000-01-01|2020-01-02 25:00:00|2020-01-02 03:60:00|2020-01-02 03:04:05+16|2020-01
|2020-01-02 03:04 Mars/Olympus|2020-01-02 03:04 nowhere|2020-W01-1|2020-001-02|03:04||x"""
_TIMES = """03:04:05|3:4|040506|T040506|0405|04:05.5|03:04:05.1234567|4:05 PM|12:00 am|allballs
|03:04:05+02|03:04:05Z|03:04:05 -0230|03:04 PST|2020-07-01 03:04:05 Europe/Paris|03:04:60
|2020-01-02 03:04:05|25:00|03:61|03:04:05+16|2020-01-02|3||noon"""
_NUMBERS = """0|-0|+7| 12 |007|1.5|1.|.5|.|1e3|1E-3|1.50e1|-0.00|0e5|1e|1_000|١٢|1 2|--1||-|32767
|32768|-32768|-32769|2147483648|-9223372036854775808|9223372036854775808|1e39|1e-46|1e309|1e-400
|1e-45|3.4028235e38|16777217|1.2379401e27
|1e23|1e999999|123456789012345678901234567890.123456789|\u00a01"""
_INTERVALS = """1 day|1 year 2 mons 3 days 04:05:06.5|-1 days +02:03:00|@ 1 day ago|1.5 years
|@ 1 year 2 mons -3 days 4 hours 5 mins 6.5 secs ago|1.75 months|1.5 weeks|0.5 day|1d2h|1h 30m
|1 decade 1 century 1 millennium|5 ms 7 us|1.5 us|100 milliseconds|10|1.5|1-2|-1-2|3 4:05:06
|-1-2 +3 -4:05:06|-3 4:05:06|4:05|4:05.5|100:00:00|- 1 day|1 day, 2 hours|1 DAY|P1Y2M3DT4H5M6S
|P1W|PT0.5S|P-1Y-2M3DT-4H|P0.5Y|PT36H|P0001-02-03T04:05:06|0 years 0 mons 1 days 0 hours 0.0 secs
|1 day 1 day|1 hour 2:00|1 fortnight|day|ago|P|P1H|PT1D|p1d|1-12|1:60|1 2|2147483648 days|
|178956971 years|9223372036854775807 hours|2147483647 days 1 week"""
_JSON = r"""{"b":1,"aa":[ ],"a":{},"b":2}| [1.0, 1e2, -0, 1.5E-3, -0.0] |{"é":1,"ab":2,"z":3}|null
|"\u00e9\ud83d\ude00\/\u0001"|"\\u0000"|"\u0000"|"\ud800"|"\udc00x"|1e999999|1e2000|NaN|Infinity
|-Infinity|01|1.|[1,]|{a:1}|'a'|"\x"|[1] 2||tru|1٢"""
_ARRAYS = r"""{}| { } |{1,2}|{ 1 , "2" ,NULL, null}|{"NULL",N\ULL}|{a b, c\ ,\"}|{"a\"b\\"}|{""}
|[1:2]={1,2}|[1:3]={1,2}|{1,}|{,}|{1|1}|1|{1}x|{"a"b}|{a"b"}|{"a}|[1,2]||{1,{2}}"""
TEXTS = {
    name: texts.replace("\n", "").split("|")
    for names, texts in {
        "bool": "t|TRUE| yes |y|on|of|off|1|0|n|fal|o|2||truth",
        "int2 int4 int8 numeric": _NUMBERS,
        "float4 float8": _NUMBERS + "|NaN|inf|-Infinity|+inf|infinit",
        "bytea": r"\x|\x00fF|\x00 ff|\x0|\x0 0|\xzz|abc|é|a\\b|\001\377|\400|\1|a\b",
        "date timestamp timestamptz": _MOMENTS,
        "time timetz": _TIMES,
        "interval": _INTERVALS,
        "json jsonb": _JSON,
        "text[] int4[]": _ARRAYS,
        "text[][]": "{{a,b},{c,NULL}}|{ {a} , {b} }|[1:1][1:2]={{a,b}}|{}|{{a},b}|{{a}{b}}",
        "uuid": "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11|{a0eebc999c0b4ef8bb6d6bb9bd380a11}|a0ee|"
        "a0ee-bc99-9c0b-4ef8-bb6d-6bb9-bd38-0a11|a-0eebc999c0b4ef8bb6d6bb9bd380a11|"
        "{a0eebc999c0b4ef8bb6d6bb9bd380a11|urn:uuid:a0eebc999c0b4ef8bb6d6bb9bd380a11",
    }.items()
    for name in names.split()
}
