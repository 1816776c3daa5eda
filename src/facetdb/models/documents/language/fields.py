"""Reading the fields of a command or a stage, with the errors that MongoDB gives for them."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from facetdb.models.documents.errors import OperationFailure, Reason, bad_value, show, unsupported
from facetdb.models.documents.values import numbers, paths
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import NUMBERS, type_name

_LONG = 1 << 63


class Fields:
    """Each reader takes its field away, and gives None if it is absent or null.

    End with `done`, so that nothing is ignored.
    """

    __slots__ = ("owner", "rest")

    def __init__(self, document: Mapping[str, Any], owner: str) -> None:
        """`owner` names the command or stage in messages."""
        self.rest = dict(document)
        self.owner = owner

    def require(self, *names: str) -> None:
        for name in names:
            if self.rest.get(name) is None:
                raise OperationFailure(
                    f"BSON field '{self.owner}.{name}' is missing but a required field",
                    Reason.IDLFailedToParse,
                )

    def anything(self, name: str, default: Any = None) -> Any:
        """Also null, which `default` can tell from absence."""
        return self.rest.pop(name, default)

    def text(self, name: str) -> str | None:
        value: str | None = self._typed(name, "string", str)
        return value

    def choice(self, name: str, choices: Sequence[str]) -> str | None:
        value = self.text(name)
        if value not in (None, *choices):
            raise bad_value(f"{name} is one of {', '.join(choices)}, not {show(value)}")
        return value

    def array(self, name: str) -> list[Any] | None:
        value: list[Any] | None = self._typed(name, "array", list)
        return value

    def document(self, name: str) -> Document | None:
        value = self.rest.pop(name, None)
        if value is None or type(value) is dict:
            return value
        if (fields := paths.fields_of(value)) is None:
            raise self.mismatch(name, value, "object")
        return dict(fields)

    def documents(self, name: str) -> list[Any] | None:
        """An array of documents."""
        items = self.array(name)
        for at, item in enumerate(items or ()):
            if paths.fields_of(item) is None:
                raise self.mismatch(f"{name}.{at}", item, "object")
        return items

    def hint(self) -> Document | str | None:
        """The name or the fields of an index."""
        value: Document | str = self.rest.pop("hint", {})
        if type(value) is not dict and type(value) is not str:
            raise OperationFailure(
                f"a hint is an index's name or its fields, not {show(value)}", Reason.FailedToParse
            )
        return None if value == {} else value

    def flag(self, name: str) -> bool | None:
        value: bool | None = self._typed(name, "bool", bool)
        return value

    def truth(self, name: str) -> bool | None:
        """A flag that may also be a number."""
        value = self._typed(name, "bool or number", bool, *NUMBERS)
        return None if value is None else numbers.is_true(value)

    def integer(self, name: str, least: int | None = None) -> int | None:
        """Any number, brought within a long. A double is cut, a decimal rounded, and NaN is 0."""
        value = self._typed(name, "number", *NUMBERS)
        if value is None:
            return None
        number = value if type(value) is int else as_long(value)
        if least is not None and number < least:
            raise OperationFailure(
                f"BSON field '{name}' value must be >= {least}, actual value '{number}'",
                Reason.BadValue,
            )
        return number

    def refuse(self, *names: str) -> None:
        """These are MongoDB's and not FacetDB's. Null and false ask for nothing."""
        for name in names:
            value = self.rest.pop(name, None)
            if value is not None and value is not False:
                raise unsupported(f"the option {name} of {self.owner}")

    def done(self, code: int = Reason.IDLUnknownField) -> None:
        for name in self.rest:
            raise OperationFailure(f"BSON field '{self.owner}.{name}' is an unknown field.", code)

    def mismatch(self, name: str, value: Any, wanted: str) -> OperationFailure:
        return OperationFailure(
            f"BSON field '{self.owner}.{name}' is the wrong type '{type_name(value)}', expected "
            f"type '{wanted}': {show(value)}",
            Reason.TypeMismatch,
        )

    def _typed(self, name: str, wanted: str, *kinds: type) -> Any:
        value = self.rest.pop(name, None)
        if value is None or type(value) in kinds:
            return value
        raise self.mismatch(name, value, wanted)


def as_long(value: Any) -> int:
    if numbers.is_nan(value):
        return 0
    bounded = max(-_LONG, min(value, _LONG - 1))
    return round(bounded) if type(bounded) is Decimal else int(bounded)
