"""The statements by which the SQLite engine reads keys and the log, and writes a batch."""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter

import apsw

from facetdb.engine.contract import LOG_PAGE_BYTES, Batch, LogRow, Pair
from facetdb.engine.sqlite_file import INLINE_BYTES

_VALUE = "coalesce(v, (SELECT large.v FROM large WHERE large.k = kv.k))"
GET = f"SELECT {_VALUE} FROM kv WHERE k = ?"
GET_MANY = f"SELECT k, {_VALUE} FROM kv WHERE k IN carray(?)"
GET_INLINE = "SELECT k, v FROM kv WHERE k IN carray(?)"
_SCAN = f"SELECT k, {_VALUE} FROM kv WHERE k >= ? AND k < ? ORDER BY k {{}} LIMIT ? + 0"
"""Given a bare parameter as its limit, SQLite would plan the statement again on every run."""
SCANS = _SCAN.format("ASC"), _SCAN.format("DESC")
GLANCES = (
    f"SELECT ({GET}), ({GET})",
    f"SELECT ({GET}), (SELECT {_VALUE} FROM kv WHERE k = (SELECT v FROM kv WHERE k = ?))",
)
MEASURE = """
    SELECT count(*), total(length(k)) + total(length(v))
        + (SELECT total(length(v)) FROM large WHERE k >= ?1 AND k < ?2)
    FROM kv WHERE k >= ?1 AND k < ?2
"""
_ROWS_AT_ONCE = 64
_INSERTS = [
    f"INSERT OR FAIL INTO kv VALUES {', '.join(['(?, ?)'] * n)}" for n in (1, _ROWS_AT_ONCE)
]
"""OR FAIL spares SQLite a journal for the statement. A failure ends the whole transaction."""
PUTS = [f"{insert} ON CONFLICT (k) DO UPDATE SET v = excluded.v" for insert in _INSERTS]
READ_LOG = "SELECT number, stamp, entry, time FROM log WHERE number > ? ORDER BY number LIMIT ? + 0"
WEIGH_LOG = "SELECT number, length(entry) FROM log WHERE number > ? ORDER BY number LIMIT ? + 0"
TRIM = """
    DELETE FROM log WHERE number < (
        SELECT max(number) FROM (SELECT number, time FROM log ORDER BY number LIMIT ?4 + 1)
        WHERE time < ?1 OR number <= ?2 OR number <= (SELECT max(number) FROM log) - ?3 + 1)
"""

_FEW_KEYS = 8


def log_page(cursor: apsw.Cursor) -> list[LogRow]:
    rows, room = [], LOG_PAGE_BYTES
    for row in map(LogRow._make, cursor):
        rows.append(row)
        if (room := room - len(row.entry)) <= 0:
            cursor.execute("")  # Which ends the unfinished statement.
            break
    return rows


def write(cursor: apsw.Cursor, batch: Batch) -> None:
    if batch.clears:
        cursor.executemany("DELETE FROM kv WHERE k >= ? AND k < ?", batch.clears)
        cursor.executemany("DELETE FROM large WHERE k >= ? AND k < ?", batch.clears)
    if batch.deletes:
        cursor.executemany("DELETE FROM kv WHERE k = ?", list(zip(batch.deletes)))
        _forget_large(cursor, batch.deletes)
    if batch.puts:
        _forget_large(cursor, [key for key, _ in batch.puts])
        _store(cursor, PUTS, batch.puts)
    if len(batch.inserts) >= _FEW_KEYS and not any(map(itemgetter(1), batch.inserts)):
        keys = apsw.carray(tuple(map(itemgetter(0), batch.inserts)))
        cursor.execute("INSERT OR FAIL INTO kv SELECT value, x'' FROM carray(?)", (keys,))
    elif batch.inserts:
        _store(cursor, _INSERTS, batch.inserts)
    cursor.execute("INSERT INTO log VALUES (NULL, ?, ?, ?)", (batch.stamp, batch.time, batch.entry))


def _forget_large(cursor: apsw.Cursor, keys: Sequence[bytes]) -> None:
    if len(keys) < _FEW_KEYS:
        cursor.executemany("DELETE FROM large WHERE k = ?", list(zip(keys)))
    else:
        cursor.execute("DELETE FROM large WHERE k IN carray(?)", (apsw.carray(tuple(keys)),))


def _store(cursor: apsw.Cursor, statements: Sequence[str], pairs: Sequence[Pair]) -> None:
    rows: Sequence[tuple[bytes, bytes | None]] = pairs
    if large := [pair for pair in pairs if len(pair[0]) + len(pair[1]) > INLINE_BYTES]:
        rows = [(k, v if len(k) + len(v) <= INLINE_BYTES else None) for k, v in pairs]
    if whole := len(rows) // _ROWS_AT_ONCE * _ROWS_AT_ONCE:
        values = chain.from_iterable(rows[:whole])
        cursor.executemany(statements[1], zip(*[values] * 2 * _ROWS_AT_ONCE, strict=True))
    cursor.executemany(statements[0], rows[whole:] if whole else rows)
    if large:
        cursor.executemany("INSERT INTO large VALUES (?, ?)", large)
