"""What `dialect.json_values` makes of JSON's operators and functions.

DuckDB reads a fraction in JSON as a double, and writes no spaces. So each macro keeps to DuckDB
for the texts of which it can tell that no harm comes, and calls Python for the rest.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from datetime import UTC
from decimal import Decimal
from typing import Any

from facetdb.errors import InvalidArgument
from facetdb.models.tables.spelling import jsons
from facetdb.sql.system.routines import MACROS, hosted

_ROUNDED = r"'[0-9][eE][-+0-9]|\.[0-9]+0\b|[0-9.]{16}|\.00000'"
"""Found in every text with a number that a double would not give back as it is written."""
_UNPUNCTUATED = r"""'([^"\\]|"[^"\\,:]*")*'"""
"""Matches a text whose commas and colons are all outside its strings."""
_PLAIN = r"""'true|false|null|0|-?[1-9][0-9]*|"([^\\]|\\["\\nrt])*"'"""
_FRACTION = r"'-?[1-9][0-9]*\.[0-9]+|0\.[0-9]+'"
_SPACED = "replace(replace({}, ',', ', '), ':', ': ')"
_STRING_OR_ZEROS = re.compile(r'("(?:[^"\\]|\\.)*")|\.0+\b|(\.[0-9]*[1-9])0+\b')
_FILLER = re.compile(r"[\s,:]*")
_POSITION = re.compile(r"\s*[-+]?[0-9]{1,10}")
_SKIPPER = json.JSONDecoder(parse_float=str, parse_int=str)
_NINES = str.maketrans("0123456789", "9876543210")
_BIAS = 5_000_000


def _let(value: str, body: str) -> str:
    """`body`, in which `@` is the value. A macro's argument is computed wherever it is named."""
    return f"list_transform([{value}], lambda facetdb_v: {body.replace('@', 'facetdb_v')})[1]"


def _of_text(body: str, returns: str = "VARCHAR") -> str:
    return f"(a) AS CAST({_let('CAST(CAST(a AS JSON) AS VARCHAR)', body)} AS {returns})"


_MAY_REPEAT = r"""(regexp_matches(@.whole, '\\[u/][^"]*"\s*:') OR list_bool_or(list_transform(
    CAST(json_extract(@.steps, '$[*]') AS VARCHAR[]), lambda facetdb_k: starts_with(facetdb_k, '"')
        AND len(string_split(@.whole, facetdb_k)) > 2)))"""
"""Whether a key of the path may come twice. DuckDB would take the first, and the last counts."""
_MEMBER = f"""CASE WHEN @.path IS NULL OR NOT normal AND {_MAY_REPEAT}
        THEN facetdb_json_find(@.whole, @.steps, loose)
    WHEN @.part IS NULL OR regexp_full_match(@.part, {_PLAIN}) THEN @.part
    WHEN regexp_matches(@.whole, {_ROUNDED}) THEN facetdb_json_find(@.whole, @.steps, loose)
    WHEN regexp_full_match(@.part, {_FRACTION}) THEN @.part
    WHEN normal AND regexp_full_match(@.part, {_UNPUNCTUATED}) THEN {_SPACED.format("@.part")}
    ELSE facetdb_json_find(@.whole, @.steps, loose) END"""
_FOUND = """struct_pack(whole := CAST(a AS VARCHAR), path := b, steps := c,
    part := CAST(json_extract(a, CAST(b AS VARCHAR)) AS VARCHAR))"""
_WRITTEN = r"""CASE WHEN @ IS NULL THEN NULL
    WHEN typeof(@) = 'JSON' THEN CAST(@ AS VARCHAR)
    WHEN typeof(@) = 'JSON[]' THEN CAST(facetdb_json_array(TRY_CAST(@ AS JSON[])) AS VARCHAR)
    WHEN starts_with(typeof(@), 'DECIMAL') THEN regexp_replace(
        regexp_replace(replace(replace(CAST(@ AS VARCHAR), ' ', ''), 'NULL', 'null'),
            '(^|[^0-9])\.', '\10.', 'g'),
        CASE WHEN regexp_matches(typeof(@), ',(1[6-9]|[23][0-9])\)')
            THEN '\.0+\b|(\.[0-9]*[1-9])0+\b' ELSE '(^)' END, '\1', 'g')
    WHEN starts_with(typeof(@), 'TIMESTAMP') THEN regexp_replace(
        regexp_replace(CAST(to_json(@) AS VARCHAR), '([0-9]) ([0-9])', '\1T\2', 'g'),
        '(:[0-9.]+[-+][0-9]{2})"', '\1:00"', 'g')
    WHEN typeof(@) IN ('DOUBLE', 'FLOAT') THEN regexp_replace(
        CASE CAST(@ AS VARCHAR) WHEN 'nan' THEN '"NaN"' WHEN 'inf' THEN '"Infinity"'
            WHEN '-inf' THEN '"-Infinity"' ELSE CAST(@ AS VARCHAR) END, '\.0$', '')
    WHEN typeof(@) = 'INTERVAL' THEN '"' || facetdb_text(@, 'INTERVAL') || '"'
    WHEN typeof(@) = 'BLOB' THEN '"\\x' || lower(hex(TRY_CAST(CAST(@ AS VARCHAR) AS BLOB))) || '"'
    ELSE CAST(to_json(@) AS VARCHAR) END"""
_ELEMENTS = f"""CASE WHEN starts_with(@, '[') AND NOT regexp_matches(@, {_ROUNDED})
        AND regexp_full_match(@, {_UNPUNCTUATED}) AND (normal OR NOT regexp_matches(@, '.[{{[]'))
    THEN list_transform(CAST(json_extract(@, '$[*]') AS VARCHAR[]),
        lambda facetdb_e: {_SPACED.format("facetdb_e")})
    ELSE CAST(CAST(facetdb_json_split(@, '[') AS JSON) AS VARCHAR[]) END"""
_PAIRS = """list_transform(CAST(CAST(facetdb_json_split(a, '{{') AS JSON) AS VARCHAR[][]),
    lambda facetdb_p: struct_pack(key := facetdb_p[1], value := {}(facetdb_p[2])))"""

MACROS.update(
    facetdb_jsonb=_of_text(
        f"""CASE WHEN regexp_full_match(@, {_PLAIN}) OR regexp_full_match(@, {_FRACTION}) THEN @
        ELSE facetdb_json_normal(@) END""",
        "JSON",
    ),
    facetdb_json_same=_of_text(
        r"CASE WHEN regexp_matches(@, '\.[0-9]*0\b') THEN facetdb_json_trimmed(@) ELSE @ END"
    ),
    facetdb_json_unmistakable="""(a) AS CASE WHEN facetdb_json_same(a) <> CAST(a AS VARCHAR)
        THEN error('a JSONB value with a number such as 1.0, which equals 1, cannot be grouped '
            || 'where a subquery or a * uses it; group it in an inner query') END""",
    facetdb_json_rank=_of_text(
        rf"""CASE WHEN regexp_full_match(@, '"[^\\]*"') THEN '2' || @[2:-2]
        WHEN regexp_full_match(@, '[1-9][0-9]*(\.[0-9]+)?') THEN
            '5' || ({_BIAS} + length(split_part(@, '.', 1))) || rtrim(replace(@, '.', ''), '0')
        ELSE facetdb_json_ranked(@) END"""
    ),
    facetdb_json_text=_of_text(
        """CASE WHEN starts_with(@, '"') THEN json_extract_string(@, '$')
        WHEN @ <> 'null' THEN @ END"""
    ),
    facetdb_json_scalar="(a, b) AS "
    + _let(
        "CAST(a AS VARCHAR)",
        """CASE WHEN regexp_matches(@, CASE b WHEN 'number' THEN '^[-0-9]' ELSE '^[tf]' END) THEN @
        ELSE facetdb_json_miscast(@, b) END""",
    ),
    facetdb_json_whole="""(a) AS CAST(CAST(facetdb_json_scalar(a, 'number') AS DECIMAL(38,18))
        AS BIGINT)""",
    facetdb_json_unless="""(a) AS CASE WHEN facetdb_json_same(a[1]) = facetdb_json_same(a[2])
        THEN NULL ELSE a[1] END""",
    facetdb_json_sorted="""(a) AS list_transform(list_sort(list_transform(
            list_filter(a, lambda facetdb_e: facetdb_e IS NOT NULL),
            lambda facetdb_e: struct_pack(rank := facetdb_json_rank(facetdb_e), item := facetdb_e)
        )), lambda facetdb_e: facetdb_e.item)""",
    facetdb_json_leg=r"""(a) AS CASE
        WHEN regexp_full_match(CAST(to_json(a) AS VARCHAR), '"[^\\]+"') THEN '.' || to_json(a)
        WHEN regexp_full_match(CAST(to_json(a) AS VARCHAR), '[0-9]+') THEN '[' || a || ']' END""",
    facetdb_json_member=f"(a, b, c, loose, normal) AS CAST({_let(_FOUND, _MEMBER)} AS JSON)",
    facetdb_json_at=r"""(a, b, normal) AS facetdb_json_member(a,
        CASE WHEN len(b) > 0
            AND NOT regexp_matches(CAST(to_json(b) AS VARCHAR), '"[-+ ]|"0[0-9]|null')
        THEN facetdb_json_path(b) END, to_json(b), true, normal)""",
    facetdb_to_json=f"(a) AS CAST({_let('a', _WRITTEN)} AS JSON)",
    facetdb_to_jsonb="(a) AS facetdb_jsonb(facetdb_to_json(a))",
    facetdb_json_piece="(a) AS coalesce(CAST(a AS VARCHAR), 'null')",
    facetdb_json_name="""(a) AS coalesce(CAST(to_json(CAST(a AS VARCHAR)) AS VARCHAR),
        error('the key of a JSON object cannot be NULL'))""",
    facetdb_json_array="""(a) AS CAST('[' || list_aggregate(list_transform(a,
        lambda facetdb_e: facetdb_json_piece(facetdb_e)), 'string_agg', ', ') || ']' AS JSON)""",
    facetdb_json_elements=f"(a, normal) AS {_let('CAST(CAST(a AS JSON) AS VARCHAR)', _ELEMENTS)}",
    facetdb_as_json="(a) AS CAST(a AS JSON)",
    facetdb_numbered="""(a) AS list_transform(a,
        lambda facetdb_e, facetdb_n: struct_pack(item := facetdb_e, place := facetdb_n))""",
)
for _of in ("json", "jsonb"):
    _each = f"(a) AS list_transform(facetdb_json_elements(a, {_of == 'jsonb'}), lambda facetdb_t: "
    MACROS[f"facetdb_{_of}_array_elements"] = f"{_each}CAST(facetdb_t AS JSON))"
    MACROS[f"facetdb_{_of}_array_elements_text"] = f"{_each}facetdb_json_text(facetdb_t))"
    MACROS[f"facetdb_{_of}_object_keys"] = "(a) AS json_keys(a)"
    for _name, _value in (("each", "facetdb_as_json"), ("each_text", "facetdb_json_text")):
        _listed = _PAIRS.format(_value).replace("(a,", "(CAST(a AS JSON),")
        MACROS[f"facetdb_{_of}_{_name}"] = f"(a) AS {_listed}"
    MACROS[f"facetdb_{_of}_list"] = (
        "(a) AS facetdb_json_array("
        f"list_transform(a, lambda facetdb_t: facetdb_to_{_of}(facetdb_t)))"
    )


@hosted("facetdb_json_normal")
def _normal(_: object, text: str) -> str:
    return jsons.read_jsonb(text, UTC)


@hosted("facetdb_json_trimmed")
def _trimmed(_: object, normal: str) -> str:
    """The same text for equal values: no fraction ends in a zero."""
    return _STRING_OR_ZEROS.sub(lambda found: found[1] or found[2] or "", normal)


@hosted("facetdb_json_miscast")
def _miscast(_: object, text: str, wanted: str) -> str:
    raise InvalidArgument(f"the JSONB value {text:.80} is not a {wanted}").coded("22023")


@hosted("facetdb_json_ranked")
def _ranked(_: object, normal: str) -> str:
    """Text that sorts as the value does. In PostgreSQL an empty array comes before all else."""
    return "0" if normal == "[]" else _rank(jsons.parse(normal, "JSONB")).rstrip("\0")


def _rank(value: Any) -> str:
    if isinstance(value, jsons.Number):
        number = Decimal(value)
        digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
        size = f"{_BIAS + number.adjusted() + 1}{digits}"
        return f"5{size}\0" if number > 0 else f"3{size.translate(_NINES)}~" if number else "4"
    if isinstance(value, str):
        return f"2{value}\0"
    if isinstance(value, list):
        return f"8{len(value):010}{''.join(map(_rank, value))}"
    if isinstance(value, dict):
        return f"9{len(value):010}{''.join([_rank(k) + _rank(v) for k, v in value.items()])}"
    return "1" if value is None else "7" if value else "6"


@hosted("facetdb_json_find")
def _find(_: object, text: str, steps: str, loose: str) -> str | None:
    """A member, as it is written. A `loose` step is text, which may also spell a position."""
    text = text.strip()
    for step in json.loads(steps):
        if text[0] == "[" and loose == "true" and _POSITION.fullmatch(step or ""):
            step = int(step)
        if text[0] == "[" and type(step) is int:
            items = list(_pieces(text))
            text = items[step] if -len(items) <= step < len(items) else ""
        else:
            text = dict(_pairs(text)).get(step, "") if text[0] == "{" else ""
        if not text:
            return None
    return text


@hosted("facetdb_json_split")
def _split(_: object, text: str, opener: str) -> str:
    if not (text := text.strip()).startswith(opener):
        wanted = "array" if opener == "[" else "object"
        raise InvalidArgument(f"the JSON value {text:.80} is not an {wanted}").coded("22023")
    return json.dumps(list(_pieces(text) if opener == "[" else _pairs(text)))


@hosted("jsonb_pretty")
def _pretty(_: object, text: str) -> str:
    return _indented(jsons.read_jsonb(text, UTC), "\n")


def _indented(text: str, margin: str) -> str:
    if text[0] not in "[{":
        return text
    inner = f"{margin}    "
    lines = [_indented(piece, inner) for piece in _pieces(text)]
    if text[0] == "{":
        lines = [f"{key}: {value}" for key, value in zip(lines[::2], lines[1::2], strict=True)]
    return f"{text[0]}{','.join(inner + line for line in lines)}{margin}{text[-1]}"


def _pieces(text: str) -> Iterator[str]:
    """The texts within an array or an object, keys among them."""
    end = 1
    while (filler := _FILLER.match(text, end)) and filler.end() < len(text) - 1:
        end = _SKIPPER.raw_decode(text, filler.end())[1]
        yield text[filler.end() : end]


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    pieces = _pieces(text)
    return ((json.loads(key), value) for key, value in zip(pieces, pieces, strict=True))
