"""Random types, and random values of them that are hard to spell."""

from datetime import date, datetime
from decimal import Context, Decimal

import pyarrow as pa

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import INTEGER_BITS, ColumnType, decimal, list_of, map_of, struct_of

SCALARS = [
    *map(ColumnType, [*INTEGER_BITS, "FLOAT", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP", "BLOB"]),
    *[ColumnType("VARCHAR")] * 3,
    *(decimal(5, 2), decimal(38, 10), decimal(18, 0), decimal(9, 9)),
]
PLAIN = ["a", "Zz", "é", "\U0001f600", " ", "0", "null"]
AWKWARD = [*"\1\2\3\4\0\n\r\t\\|,:\"'Nn\ufeff\ufdd0\ufffd\u2028", "\\N", "||", "PK\3\4", "\r\n"]
_FLOATS = [0.0, -0.0, 1e7, 1e-3, 9999999.0, 1e-30, 1e30, 0.1, float("nan"), float("-inf")]


def kind(rng, depth=2):
    if not depth or rng.random() < 0.6:
        return rng.choice(SCALARS)
    inner = [kind(rng, depth - 1) for _ in range(rng.randint(1, 2))]
    key = ColumnType(rng.choice(["VARCHAR", "INTEGER", "DATE"]))
    members = dict(zip("xy", inner, strict=False))
    return rng.choice([list_of(inner[0]), map_of(key, inner[0]), struct_of(members)])


def value(rng, kind, letters):
    if rng.random() < 0.1:
        return None
    members = [member for _, member in kind.members]
    match kind.name:
        case "LIST":
            return [value(rng, members[0], letters) for _ in range(rng.choice([0, 1, 2, 2, 3]))]
        case "MAP":
            pairs = (
                [value(rng, each, letters) for each in members] for _ in range(rng.randrange(3))
            )
            return list({key: item for key, item in pairs if key is not None}.items())
        case "STRUCT":
            return {name: value(rng, member, letters) for name, member in kind.members}
        case "VARCHAR":
            return "".join(rng.choices(letters, k=rng.choice([0, 1, 1, 2, 3])))
        case "BLOB":
            return rng.randbytes(rng.randrange(5))
        case "BOOLEAN":
            return rng.random() < 0.5
        case "FLOAT" | "DOUBLE":
            return rng.choice([*_FLOATS, *[rng.uniform(-1, 1) * 10 ** rng.randint(-9, 19)] * 5])
        case "DECIMAL":
            limit = 10 ** rng.choice([1, kind.size]) - 1
            return Decimal(rng.randint(-limit, limit)).scaleb(-kind.scale, Context(prec=40))
        case "DATE":
            return rng.choice([date.min, date.max, date.fromordinal(rng.randint(1, 800_000))])
        case "TIMESTAMP":
            micro = rng.choice([0, 1, 120_000, 999_999])
            return datetime(
                rng.choice([1, 9999, *[1900, 1969, 2020] * 5]), 12, 31, 23, 50, 10, micro
            )
    limit = 1 << INTEGER_BITS[kind.name] - 1
    return rng.choice([-limit, limit - 1, 0, rng.randrange(-limit, limit)])


def batch(rng, columns, letters, rows):
    arrays = (
        pa.array([value(rng, column.type, letters) for _ in range(rows)], arrow_type(column.type))
        for column in columns
    )
    return pa.table(list(arrays), names=[column.name for column in columns])
