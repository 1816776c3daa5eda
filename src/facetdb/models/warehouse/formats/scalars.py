"""Single values as Hive spells them in text, a column at a time.

Python's readers here are the rule. Arrow's casts do the same work far sooner, and are used for what
they are known to read alike.
"""

from __future__ import annotations

import binascii
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import INTEGER_BITS, ColumnType
from facetdb.core.spelling import java_text
from facetdb.errors import InvalidArgument
from facetdb.models.warehouse.definition import TEXTS
from facetdb.models.warehouse.formats.blocks import UNPARSED, Cells, flags

_WHOLE = re.compile(r"([-+]?)(?=\.?\d)0*(\d{0,19})(?:\.\d*)?", re.ASCII)
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_UNBOUNDED = re.compile(r"[-+]?(?:nan|inf|infinity)", re.ASCII | re.IGNORECASE)
_MOMENT = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d{1,9}))?)?)?)?", re.ASCII
)
_ZONED = re.compile(r"(.{10}T[\d:.]{8,})(?:Z|([-+])([01]\d)(?::?([0-5]\d))?)", re.ASCII)
_DIGITS = Context(prec=80, rounding=ROUND_HALF_UP)
_MAX_CAST = 38
"""With more digits, those that scaling adds included, Arrow's decimals overflow unnoticed."""
_SPANS = {"DATE": (date.min, date.max), "TIMESTAMP": (datetime.min, datetime.max)}
_MISREAD = {
    **dict.fromkeys(INTEGER_BITS, (b"x", b"X")),
    **dict.fromkeys(("FLOAT", "DOUBLE"), (b"(",)),
    **dict.fromkeys(("DATE", "TIMESTAMP"), (b"0000-",)),
    "DECIMAL": (b"e", b"E"),
}
"""Arrow takes these for hexadecimal, a NaN's payload, a year 0, an exponent that may overflow."""
_PLAIN = {
    **dict.fromkeys(INTEGER_BITS, r"^-?\d{1,18}$"),
    **dict.fromkeys(("FLOAT", "DOUBLE", "DECIMAL"), r"^-?\d{1,19}(\.\d{1,18})?$"),
    "DATE": r"^[1-9]\d{3}-\d\d-\d\d$",
    "TIMESTAMP": r"^[1-9]\d{3}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{1,6})?$",
}


def parse(texts: pa.Array, kind: ColumnType) -> Cells:
    """What is not of the type becomes NULL. So does empty text, but that is no fault."""
    if kind.name in TEXTS:
        cut = pc.utf8_slice_codeunits(texts, 0, kind.size) if kind.size else texts
        return Cells(pc.utf8_rtrim(cut, " ") if kind.name == "CHAR" else cut)
    if kind.name == "BLOB":
        return Cells(pa.array([read(text, kind) for text in texts.to_pylist()], pa.binary()))
    if kind.name == "TIMESTAMP" and pc.any(pc.ends_with(texts, "Z")).as_py():
        texts = pc.replace_substring_regex(texts, r"^(.{10}T[\d:.]{8,})Z$", r"\1")
    bounds = np.frombuffer(texts.buffers()[1] or bytes(4), np.int32)
    lengths = np.diff(bounds[texts.offset : texts.offset + len(texts) + 1])
    if not lengths.all():
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
    if kind.name in _MISREAD and lengths.max(initial=0) + kind.scale <= _MAX_CAST:
        held = (texts.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
        if not any(sign in held for sign in _MISREAD[kind.name]):
            with suppress(pa.ArrowInvalid):
                return Cells(texts.cast(arrow_type(kind)))
    values = _one_by_one(texts, kind)
    return Cells(values, flags(pc.and_(values.is_null(), texts.is_valid()), UNPARSED))


def read(text: str | None, kind: ColumnType) -> Any:
    """One value, or None if the text is none of this type."""
    if text is None or kind.name in TEXTS:
        return text and (text.rstrip(" ") if kind.name == "CHAR" else text)
    try:
        return _READERS[kind.name](text, kind)
    except (ArithmeticError, ValueError):
        return None


def spell(values: pa.Array, kind: ColumnType) -> pa.Array:
    if kind.name == "BLOB":
        encoded = (v and binascii.b2a_base64(v, newline=False) for v in values.to_pylist())
        return pa.array(encoded, pa.binary()).cast(pa.string())
    if kind.name in _SPANS:
        _require_four_digits(values, kind)
    texts = values.cast(pa.string())
    if kind.name == "TIMESTAMP":
        return pc.utf8_rtrim(pc.utf8_rtrim(texts, "0"), ".")
    if kind.name == "DECIMAL":
        return _respelled(texts, pc.match_substring(texts, "E"), lambda text: f"{Decimal(text):f}")
    if kind.name not in ("FLOAT", "DOUBLE"):
        return texts
    size = pc.abs(values)
    is_plain = pc.or_(pc.and_(pc.greater_equal(size, 1e-3), pc.less(size, 1e7)), pc.equal(size, 0))
    with_point = pc.binary_join_element_wise(texts, ".0", "")
    plain = pc.if_else(
        pc.or_(pc.match_substring(texts, "."), pc.invert(is_plain)), texts, with_point
    )
    return _respelled(plain, pc.invert(is_plain), lambda text: java_text(float(text)))


def _require_four_digits(values: pa.Array, kind: ColumnType) -> None:
    low, high = (pa.scalar(each, values.type) for each in _SPANS[kind.name])
    if pc.any(pc.or_(pc.less(values, low), pc.greater(values, high))).as_py():
        said = f"a {kind} outside the years 1 to 9999 would not be read back from text"
        raise InvalidArgument(said).coded("22008")


def _respelled(texts: pa.Array, where: pa.Array, change: Callable[[str], str]) -> pa.Array:
    where = where.fill_null(False)
    changed = [change(text) for text in texts.filter(where).to_pylist()]
    return pc.replace_with_mask(texts, where, pa.array(changed, pa.string())) if changed else texts


def _one_by_one(texts: pa.Array, kind: ColumnType) -> pa.Array:
    values, rest = pa.nulls(len(texts), arrow_type(kind)), texts.is_valid()
    if kind.name in _PLAIN and kind.scale <= _MAX_CAST // 2:
        is_plain = pc.match_substring_regex(texts, _PLAIN[kind.name])
        with suppress(pa.ArrowInvalid):
            values = pc.if_else(is_plain, texts, None).cast(values.type)
            rest = pc.invert(is_plain).fill_null(False)
    distinct = texts.filter(rest).dictionary_encode()
    found = pa.array([read(text, kind) for text in distinct.dictionary.to_pylist()], values.type)
    return pc.replace_with_mask(values, rest, found.take(distinct.indices))


def _integer(text: str, kind: ColumnType) -> int | None:
    """A fraction is cut off."""
    if (found := _WHOLE.fullmatch(text)) is None:
        return None
    number, limit = int(found[1] + (found[2] or "0")), 1 << INTEGER_BITS[kind.name] - 1
    return number if -limit <= number < limit else None


def _float(text: str, kind: ColumnType) -> float | None:
    text = text.strip(" \t")
    if not (_NUMBER.fullmatch(text) or _UNBOUNDED.fullmatch(text)):
        return None
    with np.errstate(over="ignore"):
        return float(np.float32(text)) if kind.name == "FLOAT" else float(text)


def _decimal(text: str, kind: ColumnType) -> Decimal | None:
    if not _NUMBER.fullmatch(text):
        return None
    number = _DIGITS.quantize(Decimal(text), Decimal(1).scaleb(-kind.scale))
    return number if not number or number.adjusted() < kind.size - kind.scale else None


def _moment(text: str, kind: ColumnType) -> date | None:
    """ISO 8601 with a zone, which Spark writes in JSON and CSV, is read as UTC."""
    ahead = timedelta()
    if zoned := _ZONED.fullmatch(text):
        text, sign, hours, minutes = zoned.groups("0")
        ahead = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
    if (found := _MOMENT.fullmatch(text)) is None:
        return None
    *parts, fraction = found.groups("0")
    moment = datetime(*map(int, parts), int(fraction.ljust(6, "0")[:6]))  # type: ignore[arg-type,call-arg]
    if kind.name == "DATE":
        return None if found[4] else moment.date()
    return moment - ahead


def _bytes(text: str, kind: ColumnType) -> bytes:
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        return text.encode()


_READERS: dict[str, Callable[[str, ColumnType], Any]] = {
    **dict.fromkeys(INTEGER_BITS, _integer),
    **dict.fromkeys(("FLOAT", "DOUBLE"), _float),
    **dict.fromkeys(("DATE", "TIMESTAMP"), _moment),
    "DECIMAL": _decimal,
    "BOOLEAN": lambda text, _: {"true": True, "false": False}.get(text.lower()),
    "BLOB": _bytes,
}
