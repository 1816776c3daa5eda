"""What is written is read back, and each fast reader agrees with the plain one."""

import gzip
import json
import re
from datetime import date, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from facetdb import BadFile, InvalidArgument, Unsupported
from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import (
    BIGINT,
    BOOLEAN,
    DATE,
    INTEGER,
    TIMESTAMP,
    VARCHAR,
    list_of,
    struct_of,
)
from facetdb.models.warehouse import formats, names
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.formats import jsonlines, lines, scalars
from tests.warehouse import values
from tests.warehouse.making import columns, decoded, encoded

pytestmark = pytest.mark.sqlite

FORMATS = {
    "text": Format(),
    "escaped": Format(field="|", item=",", key=":", escape="\\"),
    "long delimiter": Format(field="||", escape="\\", header=1, footer=2, encoding="utf-16"),
    "csv": Format("csv", field=","),
    "escaped csv": Format("csv", field="|", quote="'", escape="\\", header=1),
    "json": Format("json"),
    "parquet": Format("parquet"),
    "orc": Format("orc"),
}
NUMBERS = [*"0019", "00", "127", "128", "32768", "2147483648", "9" * 19, "9" * 30, "999.995"]
NUMBERS += [
    *"-+.eExX_, \t(d",
    "1.",
    ".5",
    "e-3",
    "e400",
    "nan",
    "Inf",
    "inity",
    "true",
    "FALSE",
    "٣",
]
DAYS = [
    "2024-02-29",
    "2023-02-29",
    "0000-01-01",
    "0001-1-1",
    "9999-12-31",
    "20240229",
    "-024-01-01",
]
TIMES = [
    "",
    "",
    " 03",
    "T03:04",
    *["T03:04:05"] * 3,
    " 23:59:60",
    " 24:00:00",
    " 0304",
    " 030405",
    *[" 03:04:05"] * 5,
]
ENDINGS = [*[""] * 6, ".", ".1", ".123456", ".123456789", ",5", "Z", "+01", " "]


@pytest.mark.parametrize("name", FORMATS)
def test_every_value_is_read_back_or_refused(name, long):
    format, kept, tries = FORMATS[name], 0, 2000 if long else 120
    for seed in range(tries):
        rng = Random(seed)
        stored = columns(**{f"c{at}": values.kind(rng) for at in range(rng.randint(1, 2))})
        letters = values.PLAIN[: rng.randint(1, 7)] + rng.sample(values.AWKWARD, rng.randrange(4))
        batch = values.batch(rng, stored, letters, rng.randint(1, 4))
        try:
            formats.of(format).check(format, stored)
            data = encoded(format, stored, batch)
        except (InvalidArgument, Unsupported):
            assert format.name not in ("json", "parquet")
            continue
        given = list(zip(*batch.to_pydict().values(), strict=True))
        assert repr(decoded(format, stored, data)) == repr((given, 0)), seed
        kept += 1
    assert kept > tries * 0.4


@pytest.mark.parametrize("name", ["text", "csv", "json"])
def test_a_day_that_text_cannot_spell_is_refused(name):
    days = pa.table([pa.array([3_000_000], pa.date32())], ["d"])
    with pytest.raises(InvalidArgument, match="years 1 to 9999"):
        encoded(FORMATS[name], columns(d=DATE), days)


def test_orc_keeps_the_fields_of_a_struct_that_is_sometimes_null():
    stored = columns(s=struct_of({"x": struct_of({"y": INTEGER})}))
    given = [{"x": {"y": 1}}, {"x": None}, None, {"x": {"y": 2}}]
    data = encoded(
        FORMATS["orc"], stored, pa.table([pa.array(given, arrow_type(stored[0].type))], ["s"])
    )
    assert decoded(FORMATS["orc"], stored, data) == ([(each,) for each in given], 0)


@pytest.mark.parametrize("name", ["text", "json"])
def test_a_decimal_that_overflows_when_it_is_scaled_is_null(name):
    digits = b"2147483648999999999999999999911"
    data = b'{"n":%b}\n' % digits if name == "json" else digits
    assert decoded(FORMATS[name], columns(n=values.decimal(38, 10)), data) == ([(None,)], 1)


@pytest.mark.parametrize("time", ["23:59:59.123Z", "22:29:59.123-01:30", "23:59:59.123+00"])
def test_a_time_with_a_zone_is_read_as_utc(time):
    data, moment = f'{{"t":"2020-02-29T{time}"}}\n', datetime(2020, 2, 29, 23, 59, 59, 123_000)
    assert decoded(FORMATS["json"], columns(t=TIMESTAMP), data.encode()) == ([(moment,)], 0)


def test_a_long_field_of_csv_is_read_back():
    batch, stored = pa.table([["x" * 200_000]], ["s"]), columns(s=VARCHAR)
    data = encoded(FORMATS["csv"], stored, batch)
    assert decoded(FORMATS["csv"], stored, data) == ([("x" * 200_000,)], 0)


def spelling(rng, kind):
    if kind.name in ("DATE", "TIMESTAMP"):
        return rng.choice(DAYS[:1] * 5 + DAYS) + rng.choice(TIMES) + rng.choice(ENDINGS)
    return "".join(rng.choices(NUMBERS, k=rng.choice([0, 1, 1, 2, 2, 3, 4])))


@pytest.mark.parametrize("kind", dict.fromkeys(values.SCALARS), ids=str)
def test_a_value_is_read_alike_whatever_its_neighbours(kind, long):
    rng = Random(0)
    for _ in range(10_000 if long else 250):
        texts = [spelling(rng, kind) for _ in range(rng.choice([1, 1, 1, 2, 5]))] + [None]
        cells = scalars.parse(
            pa.array(["x", *texts])[1:] if rng.random() < 0.1 else pa.array(texts), kind
        )
        expected = [scalars.read(text, kind) for text in texts]
        assert repr(cells.values.to_pylist()) == repr(
            pa.array(expected, arrow_type(kind)).to_pylist()
        ), texts
        faults = [bool(text) and value is None for text, value in zip(texts, expected, strict=True)]
        assert faults == ([False] * len(texts) if cells.faults is None else list(cells.faults > 0))


@pytest.mark.parametrize("delimiter", [",", "é", "<>"])
def test_where_blocks_end_makes_no_difference(delimiter, monkeypatch, long):
    stored = columns(a=VARCHAR, b=VARCHAR, c=VARCHAR)
    for seed in range(3000 if long else 60):
        rng = Random(seed)
        text = "".join(
            rng.choices([delimiter, delimiter, "\n", "\r", "\r\n", "ü", "x", "\\N"], k=30)
        )
        if seed % 3 == 0:
            text = "".join(
                delimiter.join(rng.choices(["x", "", "üü"], k=3)) + "\n" for _ in range(9)
            )
        header, footer, rest = rng.randrange(3), rng.randrange(3), rng.random() < 0.3
        every = re.findall(r"([^\r\n]*)(?:\r\n|\r|\n)|([^\r\n]+)$", text)
        kept = ["".join(each) for each in every][header : max(len(every) - footer, 0)]
        fields = ([*line.split(delimiter, 2 if rest else -1), None, None][:3] for line in kept)
        expected = [tuple(None if each == "\\N" else each for each in row) for row in fields]
        encoding = rng.choice(["utf-8", "utf-8", "utf-16"])
        format = Format(
            field=delimiter, header=header, footer=footer, encoding=encoding, last_takes_rest=rest
        )
        monkeypatch.setattr(lines, "BLOCK_BYTES", rng.choice([3, 5, 16, 1000]))
        assert decoded(format, stored, text.encode(encoding))[0] == expected, seed


def test_arrow_reads_json_as_python_does(long):
    odd = ["1.5", "1e2", "-0", '"7"', "true", "[1]", '"\\ud800"', '"\\udc00"', "NaN", "01", "1e400"]
    odd += ["1e39", "1e-80", "1E+77", "3" * 78, "0." + "1" * 60, "1.50", "-0.0"]
    odd += [
        "0.005",
        "9" * 40,
        '{"A":1}',
        '"\\u0041"',
        '1}{"a":2',
        '1}\n{"b":2',
        '1,"a":2',
        '1,"A":2',
    ]
    taken, tries = 0, 5000 if long else 400
    for seed in range(tries):
        rng = Random(seed)
        stored = columns(a=rng.choice(values.SCALARS), b=rng.choice(values.SCALARS))
        text = encoded(
            Format("json"), stored, values.batch(rng, stored, values.AWKWARD, 3)
        ).decode()
        if rng.random() < 0.5:
            key = rng.choice(["a", "a", "a", "A", "c", "\\u0061"])
            text += f'{{"{key}":{rng.choice(odd)}}}\n'
        block = text.replace('"b"', rng.choice(['"b"', '"B"'])).encode()
        wanted = stored[rng.randrange(3) :]
        if (fast := jsonlines.by_arrow(block, wanted)) is not None:
            assert shown(fast) == shown(jsonlines.by_python(block, wanted)), (seed, block)
            taken += 1
    assert taken > tries / 3


def shown(block):
    return block.rows, [
        repr((each.values.to_pylist(), each.faults)) for each in block.columns.values()
    ]


def test_a_bucket_is_chosen_by_javas_hash_code():
    def java(value, kind):
        if value is None:
            return 0
        if kind == VARCHAR:  # Hive's, which is over the signed bytes of UTF-8.
            code = 0
            for byte in value.encode():
                code = code * 31 + byte - (byte > 127) * 256
            return code
        if kind == BIGINT:
            return value ^ (value % 2**64) >> 32
        return (value - date(1970, 1, 1)).days if kind == DATE else int(value)

    assert java("hello", VARCHAR) == 99162322
    for seed in range(60):
        rng = Random(seed)
        kinds = rng.choices([VARCHAR, VARCHAR, BIGINT, INTEGER, DATE, BOOLEAN], k=2)
        batch = values.batch(rng, columns(a=kinds[0], b=kinds[1]), ["hello wörld", "é"], 9).slice(2)
        count, expected = rng.randint(1, 1024), []
        for row in batch.to_pylist():
            code = java(row["a"], kinds[0]) * 31 + java(row["b"], kinds[1])
            expected.append((code & 0x7FFFFFFF) % count)
        assert list(names.buckets([each.chunk(0) for each in batch.columns], count)) == expected


@pytest.mark.parametrize(
    ("format", "data", "expected", "faulty"),
    [
        (Format(field=","), b"1,a\nx,b\n2\n,\n", [(1, "a"), (None, "b"), (2, None), (None, "")], 2),
        (Format(field=","), b"\xef\xbb\xbf1,\xff\r\n", [(1, "\ufffd")], 1),
        (FORMATS["csv"], b'1,"a,\n""b"\n\n2.5x,\n', [(1, 'a,\n"b'), (None, "")], 1),
        (
            FORMATS["csv"],
            b" 1 , a\n2,\xff\n3,\xef\xbf\xbd",
            [(1, " a"), (2, "\ufffd"), (3, "\ufffd")],
            1,
        ),
        (Format("json"), b'{"N":"1","s":[1.10]}\n\n{"n":\n', [(1, "[1.10]"), (None, None)], 1),
        (
            Format("regex", pattern=r"(\d+)(?: (.*))?"),
            b"1 a\n2\n!\n",
            [(1, "a"), (2, None), (None, None)],
            1,
        ),
    ],
)
def test_what_does_not_parse_is_null_and_counted(format, data, expected, faulty):
    stored = columns(n=INTEGER, s=VARCHAR)
    assert decoded(format, stored, data) == (expected, faulty)
    assert decoded(format, stored, gzip.compress(data), "file.gz") == (expected, faulty)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("json", json.dumps([{"n": 1}], indent=2).encode(), "is one JSON array"),
        ("json", json.dumps([{"n": 1}]).encode(), "is one JSON array"),
        ("json", json.dumps({"n": 1}, indent=2).encode(), "an object on several lines"),
        ("text", "1\n".encode("utf-16"), "UTF-16"),
        ("text", gzip.compress(b"1\n", mtime=0), "must end in .gz"),
        ("csv", b'1\n"2\n3\n', "are its quotes in order"),
        ("parquet", b"1\n2\n3\n4\n5\n", "not a Parquet file"),
        ("orc", b"1\n2\n3\n4\n5\n", "not an ORC file"),
    ],
)
def test_a_file_of_another_kind_is_named_for_what_it_is(name, data, cause):
    with pytest.raises(BadFile, match=cause):
        decoded(FORMATS[name], columns(n=INTEGER), data)


@pytest.mark.parametrize(
    ("held", "value", "declared", "expected"),
    [
        (INTEGER, 7, BIGINT, 7),
        (INTEGER, 7, values.decimal(18, 2), Decimal("7.00")),
        (TIMESTAMP, datetime(2024, 1, 2), DATE, date(2024, 1, 2)),
        (TIMESTAMP, datetime(2024, 1, 2, 3), DATE, BadFile),
        (BIGINT, 1 << 40, INTEGER, BadFile),
        (BIGINT, 1_700_000_000, TIMESTAMP, BadFile),
        (INTEGER, 7, BOOLEAN, BadFile),
        (INTEGER, 7, list_of(INTEGER), BadFile),
    ],
)
def test_a_typed_file_is_converted_only_without_loss(held, value, declared, expected):
    format = FORMATS["parquet"]
    data = encoded(format, columns(A=held), pa.table([pa.array([value], arrow_type(held))], ["A"]))
    if expected is BadFile:
        with pytest.raises(BadFile, match="cannot be read as"):
            decoded(format, columns(a=declared), data)
    else:
        assert decoded(format, columns(a=declared, b=DATE), data) == ([(expected, None)], 0)
