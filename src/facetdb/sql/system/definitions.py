"""Types, defaults, constraints and indexes in PostgreSQL's words, which tools parse and compare.

    price >= 0 AND code IN ('a')    as it was written
    price >= 0::numeric AND code::text = 'a'::text                pretty
    ((price >= (0)::numeric) AND ((code)::text = 'a'::text))      otherwise

An expression that `language.expressions` cannot read is shown as it was written.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC
from decimal import Decimal

from facetdb.core import columns
from facetdb.core.columns import CLOCKS, INTEGER_BITS, ColumnType, literal
from facetdb.errors import Error
from facetdb.models.tables import spelling, terms
from facetdb.models.tables.definition import NO_ACTION, Check, Field
from facetdb.models.tables.language import expressions, lexer
from facetdb.models.tables.language.expressions import COMPARISONS, Node
from facetdb.models.tables.language.mentions import spelled
from facetdb.sql import oids
from facetdb.sql.oids import OIDS, TYPES
from facetdb.sql.system.inventory import Constraint, Key, Listing

_BINDING = {"OR": 1, "AND": 2, "NOT": 3, "||": 5, "+": 6, "-": 6, "*": 7, "/": 7, "%": 7}
_CLOCKS = {
    "TIMESTAMPTZ": "CURRENT_TIMESTAMP",
    "TIMESTAMP": "LOCALTIMESTAMP",
    "DATE": "CURRENT_DATE",
}
_TEXT_FUNCTIONS = ("lower", "upper", "length", "char_length")
_VARYING = {OIDS["text"]: OIDS["varchar"], OIDS["_text"]: OIDS["_varchar"]}


def type_oid(field: Field) -> int:
    oid = oids.oid_of(field.type)
    return _VARYING.get(oid, oid) if field.varying else oid


def type_name(oid: int, modifier: int | None = None) -> str:
    """As `format_type` gives it. A modifier of -1 says that there is none; None says nothing."""
    if oid not in TYPES:
        return "???" if oid else "-"
    known = TYPES[oid]
    if known.element:
        return f"{type_name(known.element, modifier)}[]"
    if modifier is None or modifier < 0:
        return "bpchar" if known.name == "bpchar" and modifier else known.sql_name
    if known.kind and known.kind.name in CLOCKS:
        return known.sql_name.replace(" ", f"({modifier}) ", 1)
    size = modifier - oids.LENGTH_WORD
    if known.name == "numeric":
        return f"numeric({size >> 16},{size & 0x7FF})"
    return f"{known.sql_name}({size})" if known.name in ("bpchar", "varchar") else known.sql_name


def default(field: Field) -> str | None:
    """An identity column has none to show."""
    if field.identity or field.default is None or field.default.upper() == "NULL":
        return None
    return _Writer((), pretty=False).text(field.default, field)


def expression(text: str, fields: Sequence[Field], pretty: bool) -> str:
    return _Writer(fields, pretty).text(text, None)


def constraint(listing: Listing, shown: Constraint, pretty: bool) -> str:
    rule = shown.rule
    if isinstance(rule, Key):
        kind = "PRIMARY KEY" if rule.primary else f"UNIQUE{_nulls(rule)}"
        return f"{kind} {_listed(rule.columns)}"
    if isinstance(rule, Check):
        return f"CHECK ({expression(rule.condition, shown.owner.declared, pretty)})"
    clauses = {
        f"FOREIGN KEY {_listed(rule.columns)}": True,
        f"REFERENCES {listing.shown(rule.parent)}{_listed(rule.parent_columns)}": True,
        "MATCH FULL": rule.full,
        f"ON UPDATE {rule.on_update}": rule.on_update != NO_ACTION,
        f"ON DELETE {rule.on_delete}": rule.on_delete != NO_ACTION,
        "DEFERRABLE": rule.deferrable,
        "INITIALLY DEFERRED": rule.deferred,
    }
    return " ".join(clause for clause, applies in clauses.items() if applies)


def index(listing: Listing, key: Key, pretty: bool) -> str:
    parts = zip(index_parts(key, pretty), key.entry.fields, strict=True)
    listed = ", ".join(part + " DESC" * (way == -1) for part, (_, way) in parts)
    owner = listing.shown(key.owner.place) if pretty else key.owner.qualified
    head = f"CREATE {'UNIQUE ' * key.entry.unique}INDEX {spelled(key.relation.name)} ON {owner}"
    where = predicate(key, pretty)
    return f"{head} USING btree ({listed}){_nulls(key)}{f' WHERE {where}' if where else ''}"


def index_parts(key: Key, pretty: bool) -> list[str]:
    parts = list(map(spelled, key.columns))
    for at in key.entry.options.get(terms.COMPUTED, ()):
        text, node = key.columns[at], expressions.tree(key.columns[at])
        parts[at] = expression(text, key.owner.declared, pretty)
        if node is None or node.kind not in expressions.FUNCTIONS:
            parts[at] = f"({parts[at]})"
    return parts


def predicate(key: Key, pretty: bool) -> str | None:
    where = key.entry.options.get(terms.WHERE)
    return expression(where, key.owner.declared, pretty) if where else None


def view(listing: Listing, query: str) -> str:
    """A view's query as it was written, but for the names that were put in it."""
    found, edits = lexer.tokens(query), []
    for schema, dot, name in zip(found, found[1:], found[2:], strict=False):
        place = schema.value.rstrip(), name.value
        if dot.word == "." and schema.kind == lexer.NAME and listing.inventory.at(place):
            edits.append((schema.start, name.end, listing.shown(place)))
    return f" {lexer.edited(query, edits).strip()};"


def _listed(names: Sequence[str]) -> str:
    return f"({', '.join(map(spelled, names))})"


def _nulls(key: Key) -> str:
    return " NULLS NOT DISTINCT" if key.entry.options.get(terms.NULLS_EQUAL) else ""


def _cast_name(kind: ColumnType) -> str:
    return type_name(oids.oid_of(kind), oids.modifier_of(kind))


class _Writer:
    """PostgreSQL shows the casts that it added, so this adds those that it would."""

    def __init__(self, fields: Sequence[Field], pretty: bool) -> None:
        self._fields = {each.name.casefold(): each for each in fields}
        self._pretty = pretty

    def text(self, text: str, target: Field | None) -> str:
        node = expressions.tree(text)
        if node is None:
            return text if self._pretty or target else f"({text})"
        is_string = node.kind == "constant" and isinstance(node.value, str)
        return self._string(node.value, target) if is_string else self._write(node, 0)

    def _write(self, node: Node, binding: int) -> str:
        """`binding` is that of the operator whose operand it is."""
        kind, parts = node.kind, node.parts
        own = _BINDING.get(kind, 4)
        if kind == "NOT" and parts[0].kind in ("null", "in"):
            made = self._test(parts[0], negated=True)
            own = 4 if parts[0].kind == "null" or len(parts[0].parts) == 2 else 0
        elif kind in ("null", "in"):
            made = self._test(node, negated=False)
            own = 4 if kind == "null" or len(parts) == 2 else 0
        elif kind in ("AND", "OR"):
            made = f" {kind} ".join(self._write(each, own) for each in parts)
        elif kind == "NOT":
            made = f"NOT {self._write(parts[0], own)}"
        elif kind in (*COMPARISONS, *_BINDING):
            left, right = parts
            made = f"{self._operand(left, right, own)} {kind} {self._operand(right, left, own + 1)}"
        elif kind == "any":
            made, own = f"{self._write(parts[0], 5)} = ANY ({self._write(parts[1], 0)})", 0
        else:
            return self._primary(node)
        return made if self._pretty and own >= binding else f"({made})"

    def _primary(self, node: Node) -> str:
        kind, value, parts = node
        if kind == "column":
            field = self._field(node)
            return spelled(field.name if field else value[1])
        if kind == "constant":
            if isinstance(value, str):
                return self._string(value, None)
            return "NULL" if value is None else str(value).lower()
        if kind == "regclass":
            return f"{literal(value)}::regclass"
        if kind == "negative":
            if parts[0].kind == "constant" and isinstance(number := parts[0].value, int | Decimal):
                return f"'-{number}'::{'integer' if isinstance(number, int) else 'numeric'}"
            return f"(- {self._write(parts[0], 8)})"
        if kind == "cast":
            if parts[0].kind == "now" and value.name in _CLOCKS:
                return _CLOCKS[value.name]
            if parts[0].kind == "constant" and isinstance(parts[0].value, str):
                return f"{literal(parts[0].value)}::{_cast_name(value)}"
            return self._cast(parts[0], _cast_name(value))
        if kind == "nextval" and parts[0].kind == "constant":
            return f"nextval({literal(str(parts[0].value))}::regclass)"
        as_text = kind in _TEXT_FUNCTIONS
        listed = (self._operand(p, p, 0) if as_text else self._write(p, 0) for p in parts)
        return f"{kind.upper() if kind == 'coalesce' else kind}({', '.join(listed)})"

    def _test(self, node: Node, *, negated: bool) -> str:
        first, *others = node.parts
        if node.kind == "null":
            return f"{self._write(first, 5)} IS {'NOT ' * negated}NULL"
        left, field = self._operand(first, first, 5), self._field(first)
        if len(others) == 1:
            return f"{left} {'<>' if negated else '='} {self._operand(others[0], first, 5)}"
        if field and self._is_varying(field) and all(isinstance(o.value, str) for o in others):
            array = f"ARRAY[{', '.join(self._string(each.value, field) for each in others)}]"
            array = f"{array if self._pretty else f'({array})'}::text[]"
        else:
            array = f"ARRAY[{', '.join(self._operand(each, first, 0) for each in others)}]"
        return f"{left} {'<> ALL' if negated else '= ANY'} ({array})"

    def _operand(self, node: Node, neighbour: Node, binding: int) -> str:
        field, other = self._field(node), self._field(neighbour)
        if field and self._is_varying(field):
            return self._cast(node, "text")
        if node.kind == "constant" and other is not None:
            if isinstance(node.value, str):
                return self._string(node.value, None if self._is_varying(other) else other)
            if other.type.name in ("FLOAT", "DOUBLE") and type(node.value) in (int, Decimal):
                return self._cast(node, "double precision")
            if other.type.name in ("DECIMAL", "NUMERIC") and type(node.value) is int:
                return self._cast(node, "numeric")
        return self._write(node, binding)

    def _cast(self, node: Node, name: str) -> str:
        inner = self._write(node, 8)
        return f"{inner if self._pretty else f'({inner})'}::{name}"

    def _string(self, text: str, target: Field | None) -> str:
        kind = target.type if target else columns.VARCHAR
        with suppress(Error):
            if kind.name in (*INTEGER_BITS, "BOOLEAN"):
                text = str(spelling.reader(kind)(text, UTC)).lower()
                if kind.name in ("INTEGER", "BOOLEAN") and not text.startswith("-"):
                    return text
        return f"{literal(text)}::{type_name(type_oid(target), -1) if target else 'text'}"

    def _field(self, node: Node) -> Field | None:
        return self._fields.get(node.value[1].casefold()) if node.kind == "column" else None

    @staticmethod
    def _is_varying(field: Field) -> bool:
        return type_oid(field) == OIDS["varchar"]
