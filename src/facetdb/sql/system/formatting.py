"""The templates of `to_char`, `to_date` and `to_timestamp`, in English.

A pattern that PostgreSQL has and this lacks is refused, where it could be taken for plain text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal
from decimal import Context as Precision
from functools import lru_cache
from typing import NamedTuple

from facetdb.errors import InvalidArgument, Unsupported
from facetdb.sql.context import Context
from facetdb.sql.system.routines import hosted

_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_JULIAN = 1721425


class _Number(NamedTuple):
    width: int
    of: Callable[[datetime], int]
    part: str = ""
    """What it sets when it is read, if it can be."""


_NUMBERS = {
    "YYYY": _Number(4, lambda t: t.year, "year"),
    "YYY": _Number(3, lambda t: t.year % 1000),
    "YY": _Number(2, lambda t: t.year % 100, "year"),
    "Y": _Number(1, lambda t: t.year % 10),
    "IYYY": _Number(4, lambda t: t.isocalendar().year),
    "IY": _Number(2, lambda t: t.isocalendar().year % 100),
    "IW": _Number(2, lambda t: t.isocalendar().week),
    "ID": _Number(1, lambda t: t.isoweekday()),
    "CC": _Number(2, lambda t: (t.year + 99) // 100),
    "Q": _Number(1, lambda t: (t.month + 2) // 3),
    "MM": _Number(2, lambda t: t.month, "month"),
    "WW": _Number(2, lambda t: (t.timetuple().tm_yday + 6) // 7),
    "W": _Number(1, lambda t: (t.day + 6) // 7),
    "DDD": _Number(3, lambda t: t.timetuple().tm_yday),
    "DD": _Number(2, lambda t: t.day, "day"),
    "D": _Number(1, lambda t: t.isoweekday() % 7 + 1),
    "J": _Number(1, lambda t: t.toordinal() + _JULIAN),
    "HH24": _Number(2, lambda t: t.hour, "hour"),
    "HH12": _Number(2, lambda t: (t.hour - 1) % 12 + 1, "hour"),
    "HH": _Number(2, lambda t: (t.hour - 1) % 12 + 1, "hour"),
    "MI": _Number(2, lambda t: t.minute, "minute"),
    "SSSS": _Number(1, lambda t: (t.hour * 60 + t.minute) * 60 + t.second),
    "SS": _Number(2, lambda t: t.second, "second"),
    "MS": _Number(3, lambda t: t.microsecond // 1000, "microsecond"),
    "US": _Number(6, lambda t: t.microsecond, "microsecond"),
}
_WORDS: dict[str, Callable[[datetime], str]] = {
    "MONTH": lambda t: f"{_MONTHS.split()[t.month - 1]:9}",
    "MON": lambda t: _MONTHS.split()[t.month - 1][:3],
    "DAY": lambda t: f"{_DAYS.split()[t.weekday()]:9}",
    "DY": lambda t: _DAYS.split()[t.weekday()][:3],
    **dict.fromkeys(("AM", "PM"), lambda t: "AM" if t.hour < 12 else "PM"),
    **dict.fromkeys(("AD", "BC"), lambda t: "AD"),
    "TZ": lambda t: t.tzname() or "",
    "TZH": lambda t: (t.strftime("%z") or "+00")[:3],
    "TZM": lambda t: t.strftime("%z")[3:5] or "00",
    "OF": lambda t: re.sub(r"(...)(..).*", r"\1:\2", t.strftime("%z") or "+0000").removesuffix(
        ":00"
    ),
}
_LACKING = (
    "A.M.",
    "P.M.",
    "A.D.",
    "B.C.",
    "IDDD",
    "IYY",
    "I",
    "RM",
    "FX",
    "TM",
    "FF",
    "Y,YYY",
    "SSSSS",
)
_NAMES = "|".join(map(re.escape, sorted([*_NUMBERS, *_WORDS, *_LACKING], key=len, reverse=True)))
_PATTERN = re.compile(rf'"([^"]*)"?|(FM)?({_NAMES})(TH)?|(.)', re.IGNORECASE | re.DOTALL | re.ASCII)
_DIGITS = re.compile(r"(FM)?([$ ]*+)(S?)([90,]*)(\.[90]*)?(S|MI|)([%$ ]*)", re.IGNORECASE)


class _Piece(NamedTuple):
    text: str
    """As it was written."""
    name: str = ""
    """Empty for plain text."""
    trimmed: bool = False
    ordinal: str = ""


@hosted("facetdb_to_char")
def _to_char(context: Context, kind: str, value: str, template: str) -> str:
    if kind == "INTERVAL":
        raise Unsupported("to_char of an interval is not supported; use extract")
    if not kind.startswith(("DATE", "TIME")):
        return _spell_number(value, template)
    try:
        moment = datetime.fromisoformat(value if "-" in value[:5] else f"0001-01-01 {value}")
    except ValueError:
        raise Unsupported(f"to_char takes the years 1 to 9999, not {value}").coded(
            "22008"
        ) from None
    if moment.tzinfo or kind == "DATE":
        moment = (
            moment.astimezone(context.zone)
            if moment.tzinfo
            else moment.replace(tzinfo=context.zone)
        )
    return "".join(_spell(piece, moment) for piece in _pieces(template))


@hosted("facetdb_read_time")
def _read_time(context: Context, text: str, template: str) -> datetime:
    """It has a zone only if the text does."""
    parts, at = {"year": 1, "month": 1, "day": 1}, 0
    pieces = _pieces(template)
    for piece, following in zip(pieces, (*pieces[1:], _Piece("")), strict=False):
        if at >= len(text):
            break
        found = re.compile(_reading(piece, following)).match(text, at)
        if found is None:
            raise InvalidArgument(f"{text!r:.80} has no {piece.text} where {template} has").coded(
                "22007"
            )
        parts.update(_meaning(piece, found[0].strip()))
        at = found.end()
    if "noon" in parts:
        parts["hour"] = parts.get("hour", 0) % 12 + parts.pop("noon")
    sign, zone = (
        parts.pop("sign", 0),
        timedelta(hours=parts.pop("TZH", 0), minutes=parts.pop("TZM", 0)),
    )
    try:
        return datetime(**parts, tzinfo=timezone(sign * zone) if sign else None)
    except ValueError:
        raise InvalidArgument(f"a field of {text!r:.80} is out of range").coded("22008") from None


@lru_cache(maxsize=256)
def _pieces(template: str) -> tuple[_Piece, ...]:
    pieces = []
    for quoted, trimmed, name, ordinal, other in _PATTERN.findall(template):
        known = name.upper() in _NUMBERS or name.upper() in _WORDS
        if name and not known:
            raise Unsupported(
                f"the pattern {name} is not supported; put plain text in double quotes"
            )
        pieces.append(_Piece(name or quoted or other, name.upper(), bool(trimmed), ordinal))
    return tuple(pieces)


def _spell(piece: _Piece, moment: datetime) -> str:
    if piece.name in _NUMBERS:
        width, of, _ = _NUMBERS[piece.name]
        number = of(moment)
        digits = str(number) if piece.trimmed else f"{number:0{width}}"
        suffixes = {} if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}
        return digits + (
            _in_case_of(piece.ordinal, suffixes.get(number % 10, "th")) if piece.ordinal else ""
        )
    if not piece.name:
        return piece.text
    word = _in_case_of(piece.text, _WORDS[piece.name](moment))
    return word.rstrip() if piece.trimmed else word


def _in_case_of(pattern: str, word: str) -> str:
    return word.upper() if pattern.isupper() else word.lower() if pattern.islower() else word


def _reading(piece: _Piece, following: _Piece) -> str:
    """A regular expression for its text. A number has its width only if another follows at once."""
    if not piece.name:
        if any(map(str.isalnum, piece.text)):
            return f".{{0,{len(piece.text)}}}"
        return "" if following.name == "TZH" else r"[^0-9A-Za-z]?"
    if piece.name in _NUMBERS and _NUMBERS[piece.name].part:
        width = _NUMBERS[piece.name].width if following.name in _NUMBERS else 9
        return rf" *[0-9]{{1,{width}}}" + "[A-Za-z]{2}" * bool(piece.ordinal)
    months = [each[:3] if piece.name == "MON" else each for each in _MONTHS.split()]
    known = dict.fromkeys(("MON", "MONTH"), "|".join(months)) | dict.fromkeys(("AM", "PM"), "[AP]M")
    known |= {"DAY": "[A-Z]+", "DY": "[A-Z]{3}", "TZH": "[-+][0-9]{2}", "TZM": "[0-9]{2}"}
    if piece.name not in known:
        raise Unsupported(f"the pattern {piece.text} is not supported in reading a time")
    return f"(?i) *(?:{known[piece.name]})"


def _meaning(piece: _Piece, text: str) -> Iterator[tuple[str, int]]:
    name = piece.name
    if name in ("MS", "US"):
        yield "microsecond", int(text.ljust(6, "0")[:6])
    elif name in _NUMBERS:
        number = int(text[:-2] if piece.ordinal else text)
        century = (2000 if number < 70 else 1900) if name == "YY" and number < 100 else 0
        yield _NUMBERS[name].part, number + century
    elif name in ("MON", "MONTH"):
        yield "month", [each[:3] for each in _MONTHS.split()].index(text[:3].title()) + 1
    elif name in ("AM", "PM"):
        yield "noon", 12 * (text.upper() == "PM")
    elif name in ("TZH", "TZM"):
        yield name, abs(int(text))
        if name == "TZH":
            yield "sign", -1 if text.startswith("-") else 1


def _spell_number(text: str, template: str) -> str:
    found = _DIGITS.fullmatch(template.upper().replace("G", ",").replace("D", "."))
    if found is None or not (value := _decimal(text)).is_finite():
        raise Unsupported(
            f"to_char cannot show {text} as {template!r:.80}; it takes finite numbers, and the "
            "patterns FM 9 0 . , D G S MI $ %"
        )
    trimmed, prefix, leading, whole, fraction, trailing, suffix = found.groups("")
    exact = Precision(prec=400 + len(fraction), rounding=ROUND_HALF_UP)
    value = exact.quantize(value, Decimal(1).scaleb(-len(fraction[1:])))
    digits, _, places = f"{value.copy_abs():f}".partition(".")
    digits = digits.lstrip("0") if fraction else digits
    if len(digits) > len(whole.replace(",", "")):
        body = re.sub("[90]", "#", whole + fraction)
    else:
        if trimmed:
            places = places.rstrip("0").ljust(fraction.rfind("0"), "0")
            digits = digits or "0" * (not places)
        body = _laid_out(digits, whole) + fraction[:1] + places
    sign = "-" if value < 0 else "+" if "S" in (leading, trailing) else "" if trimmed else " "
    signed = body.lstrip() + sign if trailing else sign + body.lstrip()
    return prefix + signed.rjust(0 if trimmed else len(body) + 1) + suffix


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except ArithmeticError:
        raise InvalidArgument("to_char takes a number, a date or a time").coded("42883") from None


def _laid_out(digits: str, pattern: str) -> str:
    """Zeros from the pattern's first 0 on, and a separator only after a digit."""
    places = pattern.replace(",", "")
    zeros = len(places) - places.index("0") if "0" in places else 0
    given, made = iter(digits.rjust(zeros, "0").rjust(len(places))), ""
    for each in pattern:
        made += next(given) if each != "," else "," if made.strip() else " "
    return made
