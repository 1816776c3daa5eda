"""The query operators that test one value by their operand alone, whatever the collation.

Each is a function in `PREDICATES`, which checks the operand and returns the test.
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from bson import Binary
from bson.binary import OLD_BINARY_SUBTYPE

from facetdb.models.documents.errors import OperationFailure, Reason, bad_value, show
from facetdb.models.documents.values import numbers
from facetdb.models.documents.values.ordering import NUMBERS, type_name
from facetdb.models.documents.values.paths import Test

_TYPE_NUMBERS = {
    1: "double",
    2: "string",
    3: "object",
    4: "array",
    5: "binData",
    6: "undefined",
    7: "objectId",
    8: "bool",
    9: "date",
    10: "null",
    11: "regex",
    12: "dbPointer",
    13: "javascript",
    14: "symbol",
    15: "javascriptWithScope",
    16: "int",
    17: "timestamp",
    18: "long",
    19: "decimal",
    -1: "minKey",
    127: "maxKey",
}
_TYPE_ALIASES = {name: {name} for name in _TYPE_NUMBERS.values()} | {
    "number": {"int", "long", "double", "decimal"}
}
_BINARY = (bytes, Binary, UUID)
_INT_LIMIT = 1 << 31


def _type(operand: Any) -> Test:
    names: set[str] = set()
    for item in operand if type(operand) is list else [operand]:
        if type(item) is not str and type(item) not in NUMBERS:
            raise OperationFailure(
                f"$type needs a type's name or number, not {show(item)}", Reason.TypeMismatch
            )
        name = item if type(item) is str else _TYPE_NUMBERS.get(numbers.whole(item) or 0, "")
        if name not in _TYPE_ALIASES:
            raise bad_value(f"$type knows no type {show(item)}")
        names |= _TYPE_ALIASES[name]
    if not names:
        raise OperationFailure("$type needs at least one type", Reason.FailedToParse)
    return lambda value: type_name(value) in names


def _mod(operand: Any) -> Test:
    pair = operand if type(operand) is list and len(operand) == 2 else [None, None]
    divisor, remainder = map(numbers.truncated, pair)
    if not divisor or remainder is None:
        raise bad_value(f"$mod needs [divisor other than 0, remainder], not {show(operand)}")
    size = abs(divisor)

    def test(value: Any) -> bool:  # As in C, the remainder has the sign of the dividend.
        dividend = value if type(value) is int else numbers.truncated(value)
        if dividend is None:
            return False
        return remainder == (dividend % size if dividend >= 0 else -(-dividend % size))

    return test


def _bit_test(name: str, every: bool, clear: bool, operand: Any) -> Test:
    holds = (
        _at_positions(name, every, operand)
        if type(operand) is list
        else _in_mask(name, every, operand)
    )

    def test(value: Any) -> bool:
        bits = _bits(value)
        return bits is not None and holds(~bits if clear else bits)

    return test


def _at_positions(name: str, every: bool, operand: list[Any]) -> Callable[[int], bool]:
    places = {_bit_position(name, item) for item in operand}
    quantifier = all if every else any
    return lambda bits: quantifier(bits >> at & 1 for at in places)


def _bit_position(name: str, item: Any) -> int:
    at = numbers.whole(item)
    if at is None or not 0 <= at < _INT_LIMIT:
        raise bad_value(f"a position in {name} is a whole number from 0, not {show(item)}")
    return at


def _in_mask(name: str, every: bool, operand: Any) -> Callable[[int], bool]:
    mask = _bits(operand)
    if mask is None or mask < 0:
        raise OperationFailure(
            f"{name} needs a whole number from 0, binary data or an array of positions, not "
            f"{show(operand)}",
            Reason.FailedToParse if type(operand) in NUMBERS else Reason.BadValue,
        )
    return (lambda bits: bits & mask == mask) if every else lambda bits: bits & mask != 0


def _bits(value: Any) -> int | None:
    """A number goes on for ever with its sign, and binary data with zeros."""
    if type(value) is Binary and value.subtype == OLD_BINARY_SUBTYPE:  # It begins with its length.
        return int.from_bytes(value, "little") << 32 | len(value)
    if type(value) in _BINARY:
        return int.from_bytes(value.bytes if type(value) is UUID else value, "little")
    return numbers.whole(value)


PREDICATES: dict[str, Callable[[Any], Test]] = {
    "$type": _type,
    "$mod": _mod,
    "$bitsAllSet": partial(_bit_test, "$bitsAllSet", True, False),
    "$bitsAllClear": partial(_bit_test, "$bitsAllClear", True, True),
    "$bitsAnySet": partial(_bit_test, "$bitsAnySet", False, False),
    "$bitsAnyClear": partial(_bit_test, "$bitsAnyClear", False, True),
}
