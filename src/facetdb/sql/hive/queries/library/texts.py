"""Functions of strings and bytes. Places count characters, from 1."""

from __future__ import annotations

import base64
import hashlib
import re
import zlib
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from functools import partial

from facetdb.core import columns
from facetdb.core.columns import BIGINT, BLOB, INTEGER, VARCHAR, ColumnType, list_of
from facetdb.errors import QueryError, Unsupported
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library.table import apply, define, function, known
from facetdb.sql.hive.queries.values import (
    FLOATS,
    NUMBERS,
    Value,
    call,
    constant,
    listed,
    macro,
    mismatch,
    python,
)

_SOUNDS = dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "01230127022455012623017202", strict=True))
_SPECIFIER = re.compile(r"%(?:([0-9]{1,9})\$)?([-+0, ]*)([0-9]{0,4})(?:\.([0-9]{1,3}))?(.?)")
_CHARSETS = {"utf-8": "utf-8", "us-ascii": "ascii", "iso-8859-1": "latin-1"}
_CHARSETS |= {"utf-16be": "utf-16-be", "utf-16le": "utf-16-le"}

macro(
    "part",
    3,
    "CASE WHEN b IS NULL OR c IS NULL THEN NULL WHEN c <= 0 THEN left(a, 0) "
    "WHEN b >= 0 THEN substr(a, greatest(b, 1), c) WHEN -b <= length(a) THEN substr(a, b, c) "
    "ELSE left(a, greatest(length(a) + b + c, 0)) END",
)
define("substr substring", "string int int", "string", "hive_part(a, b, c)", (1 << 31) - 1)
define("left", "string int", "string", "hive_part(a, 1, b)")
define("right", "string int", "string", "right(a, CASE WHEN b < 0 THEN 0 ELSE b END)")
define("upper ucase", "string", "string", "hive_cased(a, upper(a), 'upper')")
define("lower lcase", "string", "string", "hive_cased(a, lower(a), 'lower')")
# Only these letters have a case that is several letters, or that depends on their place.
macro(
    "cased",
    3,
    r"CASE WHEN strlen(a) > length(a) AND regexp_matches(a, '[\x{df}\x{130}\x{149}\x{1f0}\x{390}"
    r"\x{3a3}\x{3b0}\x{587}\x{1e96}-\x{1e9a}\x{1f50}-\x{1fff}\x{fb00}-\x{fb17}]') "
    "THEN hive_recased(a, c) ELSE b END",
)
define(
    "initcap",
    "string",
    "string",
    "hive_joined(list_transform(string_split(lower(a), ' '), "
    "lambda _w: upper(left(_w, 1)) || substr(_w, 2)), ' ')",
)
define("ascii", "string", "int", "ascii(a)")
define("chr char", "bigint", "string", "CASE WHEN a < 0 THEN '' ELSE chr((a % 256)::INTEGER) END")
define("repeat", "string int", "string", "facetdb_repeat(a, b)")
define("space", "int", "string", "facetdb_repeat(' ', a)")
define("replace", "string string string", "string", "replace(a, b, c)", "")
define("translate", "string string string", "string", "translate(a, b, c)")
define("instr", "string string", "int", "instr(a, b)")
define(
    "locate position",
    "string string int",
    "int",
    "CASE WHEN c IS NULL THEN 0 WHEN a IS NULL OR b IS NULL THEN NULL WHEN c < 1 THEN 0 "
    "WHEN a = '' THEN 1 ELSE coalesce(nullif(instr(substr(b, c), a), 0) + c - 1, 0) END",
    1,
)
for _name in ("lpad", "rpad"):
    _body = (
        f"CASE WHEN c = '' THEN hive_part(a, 1, b) ELSE {_name}(a, facetdb_fitting(b, b), c) END"
    )
    define(_name, "string int string", "string", _body, " ")
define("contains", "string string", "boolean", "contains(a, b)")
define("startswith", "string string", "boolean", "starts_with(a, b)")
define("endswith", "string string", "boolean", "ends_with(a, b)")
define(
    "levenshtein",
    "string string",
    "int",
    "CASE WHEN strlen(a || b) > length(a || b) THEN hive_distance(a, b) ELSE levenshtein(a, b) END",
)
define(
    "find_in_set",
    "string string",
    "int",
    "CASE WHEN a || b IS NOT NULL THEN coalesce(list_position(string_split(b, ','), a), 0) END",
)
define(
    "substring_index",
    "string string int",
    "string",
    "CASE WHEN a || b || c IS NULL THEN NULL WHEN b = '' OR c = 0 THEN '' "
    "WHEN c > 0 THEN hive_joined(string_split(a, b)[1:c], b) "
    "ELSE hive_joined(list_reverse(list_reverse(string_split(a, b))[1:-c]), b) END",
)
define(
    "split_part",
    "string string int",
    "string",
    "CASE WHEN a || b || c IS NULL THEN NULL WHEN c = 0 THEN error('split_part counts from 1') "
    "ELSE coalesce((CASE WHEN b = '' THEN [a] ELSE string_split(a, b) END)[c], '') END",
)
define("soundex", "string", "string", "hive_sounds(a)")
define("octet_length", "binary", "int", "octet_length(a)")
define("bit_length", "binary", "int", "8 * octet_length(a)")
define("md5", "binary", "string", "md5(a)")
define("sha1 sha", "binary", "string", "sha1(a)")
define(
    "sha2",
    "binary int",
    "string",
    "CASE WHEN b IN (0, 256) THEN sha256(a) ELSE hive_digest(hex(a), b) END",
)
define("crc32", "binary", "bigint", "hive_checksum(hex(a))")
define(
    "base64",
    "binary",
    "string",
    r"rtrim(regexp_replace(to_base64(a), '(.{76})', '\1' || chr(13) || chr(10), 'g'), "
    "chr(13) || chr(10))",
)
define("unbase64", "string", "binary", "from_hex(hive_unbase64(a))")
define(
    "unhex",
    "string",
    "binary",
    "CASE WHEN regexp_full_match(a, '[0-9a-fA-F]*') THEN from_hex(a) END",
)
define("encode", "string string", "binary", "from_hex(hive_in_charset(a, b))")
define("decode", "binary string", "string", "hive_of_charset(hex(a), b)")
define("current_user user", "", "string", "current_user()")
define(
    "current_database current_schema",
    "",
    "string",
    "CASE WHEN current_schema() IN ('main', 'public') THEN 'default' ELSE current_schema() END",
)
function("uuid", "")(lambda: Value(f"{casts.TEXT}(uuid())", VARCHAR))
_BYTE_COUNT = macro("byte_count", 1, "octet_length(a)")


@function("length char_length character_length len", "any")
def _length(value: Value) -> Value:
    if value.type == BLOB:
        return Value(f"TRY_CAST({_BYTE_COUNT}({value.sql}) AS INTEGER)", INTEGER)
    text = casts.implicitly(value, VARCHAR, "length")
    return Value(f"TRY_CAST(length({text.sql}) AS INTEGER)", INTEGER)


def _trimmed(name: str, *given: Value) -> Value:
    """The characters to remove come first."""
    *signs, text = given
    side = {"trim": "BOTH", "ltrim": "LEADING", "rtrim": "TRAILING"}[name]
    said = f"TRIM({side} {signs[0].name} FROM {text.name})" if signs else ""
    return Value(f"hive_{name}({text.sql}, {(signs or [constant(' ')])[0].sql})", VARCHAR, said)


for _name in ("trim", "ltrim", "rtrim"):
    macro(_name, 2, f"{_name}(a, b)")
    function(_name, "string string?")(partial(_trimmed, _name))

_APPENDED = macro(
    "appended", 2, "CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN list_concat(a, b) END"
)


@function("concat", "any*")
def _concat(*given: Value) -> Value:
    if any(each.type.name == "LIST" for each in given):
        first, *others = casts.unified(given, "concat")
        for each in others:
            first = Value(call(_APPENDED, first.sql, each.sql), first.type)
        return first._replace(name="")
    kind = BLOB if given and all(each.type == BLOB for each in given) else VARCHAR
    values = [casts.implicitly(each, kind, "concat") for each in given] or [constant("")]
    parts = [each.sql for each in values]
    parts[0] = parts[0][1:-1] if values[0].chain == "||" else parts[0]
    return Value(f"({' || '.join(parts)})", kind, chain="||")


@function("||", "any any")
def _joined(one: Value, other: Value) -> Value:
    return apply("concat", one, other)


@function("concat_ws", "string any*")
def _concat_ws(separator: Value, *given: Value) -> Value:
    lists = [
        casts.cast(each, list_of(VARCHAR)).sql
        if each.type.name == "LIST"
        else f"[{casts.implicitly(each, VARCHAR, 'concat_ws').sql}]"
        for each in given
    ]
    every = f"list_concat(CAST([] AS VARCHAR[]), {', '.join(lists or ['[]'])})"
    return Value(call(casts.JOINED, every, separator.sql), VARCHAR)


@function("elt", "int string string*")
def _elt(place: Value, *choices: Value) -> Value:
    return Value(f"CASE WHEN {place.sql} > 0 THEN [{listed(choices)}][{place.sql}] END", VARCHAR)


@function("hex", "any")
def _hex(value: Value) -> Value:
    kind = BIGINT if value.type.name in NUMBERS else BLOB if value.type == BLOB else VARCHAR
    return Value(f"hex({casts.implicitly(value, kind, 'hex').sql})", VARCHAR)


_REVERSED = macro("reversed", 1, "hive_joined(list_reverse(regexp_extract_all(a, '(?s).')), '')")


@function("reverse", "any")
def _reverse(value: Value) -> Value:
    if value.type.name == "LIST":
        return Value(f"list_reverse({value.sql})", value.type)
    return Value(call(_REVERSED, casts.implicitly(value, VARCHAR, "reverse").sql), VARCHAR)


def _converter(kind: ColumnType, value: Value) -> Value:
    return casts.cast(value, kind)._replace(heading=value.name, name="", constant=None)


for _name, _kind in {
    "string": VARCHAR,
    "binary": BLOB,
    "int": INTEGER,
    "bigint": BIGINT,
    **{name.lower(): getattr(columns, name) for name in ("BOOLEAN", "TINYINT", "SMALLINT")},
    **{name.lower(): getattr(columns, name) for name in (*FLOATS, "DATE", "TIMESTAMP")},
}.items():
    function(_name, "any")(partial(_converter, _kind))


@function("printf format_string", "string any*")
def _printf(pattern: Value, *given: Value) -> Value:
    text, pieces, done, taken = known(pattern, "the format"), [], 0, 0
    for match in _SPECIFIER.finditer(text):
        pieces.append(constant(text[done : match.start()]))
        done, (place, flags, width, places, letter) = match.end(), match.groups("")
        if letter in ("%", "n"):
            pieces.append(constant(letter.replace("n", "\n")))
            continue
        if letter not in ("s", "d", "f"):
            raise Unsupported(f"the format {match[0]} is not supported; there are %s, %d and %f")
        taken += not place
        if not 0 < int(place or taken) <= len(given):
            raise QueryError(f"the format {match[0]} has no argument").coded("22023")
        value = given[int(place or taken) - 1]
        fits = {"d": columns.INTEGER_BITS, "f": FLOATS}.get(
            letter, (*NUMBERS, "VARCHAR", "BOOLEAN")
        )
        if value.type.name not in (*fits, "VOID"):
            raise mismatch(f"the format {match[0]}", value)
        spelled = f"coalesce({casts.cast(value, VARCHAR).sql}, 'null')"
        how = listed(map(constant, (letter, flags, width, places)))
        pieces.append(
            Value(f"hive_formatted({spelled}, {how})" if match[0] != "%s" else spelled, VARCHAR)
        )
    return _concat(*pieces, constant(text[done:]))


@python("formatted")
def _formatted(_: object, text: str, letter: str, flags: str, width: str, places: str) -> str:
    if letter == "s" or text == "null":
        text = text[: int(places)] if places else text
    elif (number := Decimal(text)).is_finite():
        sign = next((each for each in "+ " if each in flags), "")
        zeros = f"0{width}" if "0" in flags else ""
        with localcontext(Context(rounding=ROUND_HALF_UP)):
            shown = (places or 6) if letter == "f" else 0
            text = format(number, f"{sign}{zeros}{',' * (',' in flags)}.{shown}f")
    return (text.ljust if "-" in flags else text.rjust)(int(width or 0))


@python("recased")
def _recased(_: object, text: str, case: str) -> str:
    return text.upper() if case == "upper" else text.lower()


@python("distance", "BIGINT")
def _distance(_: object, one: str, other: str) -> int:
    row = list(range(len(other) + 1))
    for letter in one:
        above, row = row, [row[0] + 1]
        for at, theirs in enumerate(other):
            row.append(min(row[at] + 1, above[at + 1] + 1, above[at] + (letter != theirs)))
    return row[-1]


@python("sounds")
def _sounds(_: object, text: str) -> str:
    letters = [each.upper() if each.isascii() else "?" for each in text]
    if not letters or letters[0] not in _SOUNDS:
        return text
    found, last = letters[0], _SOUNDS[letters[0]]
    for code in (_SOUNDS.get(each, "0") for each in letters[1:]):
        if code != "7":
            found, last = found + code * (code not in ("0", last)), code
    return found[:4].ljust(4, "0")


@python("digest")
def _digest(_: object, digits: str, bits: str) -> str | None:
    is_known = bits in ("224", "256", "384", "512")
    return hashlib.new(f"sha{bits}", bytes.fromhex(digits)).hexdigest() if is_known else None


@python("checksum")
def _checksum(_: object, digits: str) -> int:
    return zlib.crc32(bytes.fromhex(digits))


@python("unbase64")
def _unbase64(_: object, text: str) -> str:
    try:
        return base64.b64decode(text.encode() + b"==").hex()
    except ValueError:
        raise QueryError(f"{text!r:.40} is not base 64").coded("22023") from None


@python("in_charset")
def _in_charset(_: object, text: str, charset: str) -> str:
    try:
        return text.encode(_codec(charset)).hex()
    except UnicodeError:
        raise QueryError(f"{text!r:.40} cannot be written in {charset}").coded("22021") from None


@python("of_charset")
def _of_charset(_: object, digits: str, charset: str) -> str:
    try:
        return bytes.fromhex(digits).decode(_codec(charset))
    except UnicodeError:
        raise QueryError(f"the bytes are not text in {charset}").coded("22021") from None


def _codec(charset: str) -> str:
    if charset.lower() not in _CHARSETS:
        raise Unsupported(f"the character set {charset} is not among {', '.join(_CHARSETS)}")
    return _CHARSETS[charset.lower()]
