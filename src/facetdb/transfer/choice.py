"""Choosing a column's type from what the survey saw in it, or stopping where that is a guess."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from facetdb.core import columns
from facetdb.core.columns import MAX_PRECISION, VARCHAR, ColumnType
from facetdb.core.spelling import quantity
from facetdb.transfer import spelling
from facetdb.transfer.batches import DOCUMENTS, TABLE, Reader
from facetdb.transfer.convert import DATED, NUMERIC
from facetdb.transfer.files import option, show
from facetdb.transfer.grid import Grid
from facetdb.transfer.options import ANY_DECIMAL, Reading
from facetdb.transfer.spelling import BSON_DIGITS
from facetdb.transfer.survey import MAX_MEMBERS, MOMENTS, NUMBERS, Profile, Sighting

_NARROW_DECIMAL = 18
_PLAIN = {
    "boolean": columns.BOOLEAN,
    "binary": columns.BLOB,
    "uuid": columns.UUID,
    "date": columns.DATE,
    "time": columns.TIME,
    "timestamp": columns.TIMESTAMP,
    "timestamptz": columns.TIMESTAMPTZ,
}
_MARK_ADVICE = "--decimal comma (1.234,5) or --decimal point (1,234.5)"
_FAMILIES = {
    "numbers": {*NUMBERS, "local number", "dressed"},
    "dates": {*MOMENTS, "local date"},
    "booleans": {"boolean"},
}
_USUAL_BLANKS = {"na", "n/a", "#n/a", "-", "?", "none", "null", "unknown", "missing", "\\n"}


class Choice(NamedTuple):
    type: ColumnType
    reason: str = ""
    """Why the type is not the one that the user may expect."""


class Chooser:
    """Chooses for the columns of one survey, which are bound for one kind of container."""

    def __init__(self, profiles: Collection[Profile], kind: str, reading: Reading) -> None:
        self._kind, self._reading = kind, reading
        bare = [profile for profile in profiles if profile.bare]
        self._bare_values = bool(bare)
        self._bare_words = any(not profile.counts.keys() <= NUMBERS for profile in bare)
        self._point_proved = any("point" in profile.first for profile in profiles)

    def choose(self, name: str, profile: Profile) -> Choice:
        kinds = set(profile.counts)
        if not kinds:
            return Choice(VARCHAR)
        if profile.quoted and (reason := self._why_quoted(name, profile, kinds)):
            return Choice(VARCHAR, reason)
        self._refuse_to_guess(name, profile, kinds)
        if kinds <= NUMBERS and kinds != {"nonfinite"}:
            return self._number(profile, kinds)
        if kinds == {"date", "timestamp"}:
            kinds = {"timestamp"}
        if len(kinds) > 1:
            return Choice(VARCHAR, _why_text(name, profile))
        return self._single(name, profile, kinds.pop())

    def moment(self, name: str, profile: Profile) -> Choice:
        """The type of a column that is known to hold dates. What is no date will not fit it."""
        kinds = profile.counts.keys() & MOMENTS
        self._refuse_to_guess(name, profile, set(profile.counts))
        return Choice(_PLAIN[max(kinds, key=len, default="date")])

    def decimal(self, profile: Profile) -> ColumnType | None:
        """The DECIMAL that holds every number seen, if there is one."""
        digits = profile.whole_digits + profile.scale
        if self._kind != TABLE:
            return ANY_DECIMAL if self._kind != DOCUMENTS or digits <= BSON_DIGITS else None
        if digits > MAX_PRECISION or "nonfinite" in profile.counts:
            return None
        size = _NARROW_DECIMAL if digits <= _NARROW_DECIMAL else MAX_PRECISION
        return columns.decimal(size, profile.scale)

    def _why_quoted(self, name: str, profile: Profile, kinds: set[str]) -> str:
        """Why a column whose every value is marked as text stays text, if it does."""
        first = min(map(profile.first.__getitem__, kinds), key=lambda seen: seen.line)
        # Some programs quote everything, and some all but numbers; that says nothing of a value.
        if kinds <= NUMBERS and self._bare_values:
            marked = "is in quotes" if first.reader.delimiter else "is stored as text"
            return f"every number in it {marked} ({first}). {_as_numbers(name, kinds)}"
        if self._bare_words and first.reader.delimiter and not kinds & {"text", "dressed"}:
            return f"all its values have quotes that they do not need ({first})"
        return ""

    def _number(self, profile: Profile, kinds: set[str]) -> Choice:
        if kinds == {"integer"} and "huge" not in profile.first:
            return Choice(columns.BIGINT)
        exact, long = self.decimal(profile), profile.first.get("huge", profile.first.get("long"))
        measured = None if long else profile.first.get("measured")
        money = self._kind == TABLE and kinds <= {"integer", "fixed"} and not measured
        if exact and (long or money):
            return Choice(exact, "" if money else f"a double would lose digits ({long})")
        if long:
            return Choice(VARCHAR, f"no numeric type holds all of its values exactly ({long})")
        if self._kind == TABLE and "fixed" in kinds:
            if measured:
                return Choice(columns.DOUBLE, f"there are too many places for money ({measured})")
            cause = profile.first.get("nonfinite", profile.first.get("float"))
            return Choice(columns.DOUBLE, str(cause or f"it spans over {MAX_PRECISION} digits"))
        return Choice(columns.DOUBLE, str(profile.first.get("nonfinite", "")))

    def _single(self, name: str, profile: Profile, kind: str) -> Choice:
        if kind == "list":
            element = self.choose(name, profile.members[""])
            return Choice(columns.list_of(element.type), element.reason)
        if kind == "object":
            folded = {member.casefold() for member in profile.members if member}
            if not 0 < len(folded) == len(profile.members) <= MAX_MEMBERS:
                return Choice(VARCHAR, "its objects do not fit a STRUCT, so they are kept as JSON")
            chosen = {member: self.choose(name, part) for member, part in profile.members.items()}
            return Choice(
                columns.struct_of({member: choice.type for member, choice in chosen.items()}),
                "; ".join(f"in {show(m)}, {c.reason}" for m, c in chosen.items() if c.reason),
            )
        if self._kind == DOCUMENTS and kind == "time":
            return Choice(VARCHAR, "documents have no type for a time of day")
        if self._kind == DOCUMENTS and "fine" in profile.first:
            cut = option("--type", f"{name}={_PLAIN[kind]}")
            return Choice(
                VARCHAR,
                f"a document's dates end at milliseconds, and {profile.first['fine']}. To cut "
                f"them short, pass {cut}",
            )
        return Choice(
            _PLAIN.get(kind, VARCHAR), _why_text(name, profile) if kind == "dressed" else ""
        )

    def _refuse_to_guess(self, name: str, profile: Profile, kinds: set[str]) -> None:
        as_text = f"or {option('--type', f'{name}=VARCHAR')} to keep it as text"
        seen = None
        if kinds <= {*NUMBERS, "local number"}:
            seen = profile.first.get("local number")
            if not self._point_proved and profile.whole_digits <= 3:
                seen = seen or profile.first.get("thousands")
        if seen is not None:
            advice = f"Pass {_MARK_ADVICE},"
            if self._reading.decimal:
                advice = f"It does not fit --decimal {show(self._reading.decimal)}: mend it,"
            raise _stop(seen, name, f"depends on the decimal mark. {advice} {as_text}")
        if kinds <= {*MOMENTS, "local date"} and (seen := profile.first.get("local date")):
            patterns = spelling.formats_reading(seen.value) or ["%d/%m/%Y"]
            advice = " or ".join(option("--date-format", pattern) for pattern in patterns)
            cause = "is a date whose order of day and month must be given. Pass"
            if self._reading.date_format:
                cause, advice = "does not fit --date-format. Mend it, pass", "another"
            raise _stop(seen, name, f"{cause} {advice}, {as_text}")


def refuse_false_header(grid: Grid, profiles: Collection[Profile]) -> None:
    """Stop if the first row of values looks like the real header, or like a row of units.

    The sign is that it alone has text in columns that are otherwise typed: in several of them, or
    in one if an empty line sets the supposed header apart.
    """
    lines = grid.first_lines
    if grid.reading.skip is not None or grid.reading.header or len(lines) < 3:
        return
    typed = [profile for profile in profiles if profile.counts.total() > 2 * profile.counts["text"]]
    odd = [
        seen
        for profile in typed
        if profile.counts["text"] == 1
        and (seen := profile.first["text"])[:2] == (grid, lines[0])
        and seen.value.casefold() not in _USUAL_BLANKS
    ]
    apart = lines[0] - grid.header_line > 1 and lines[1] - lines[0] == 1
    if len({seen.value for seen in odd}) > 1 - apart and len(odd) * 2 >= len(typed):
        unit = grid.file.unit
        raise grid.file.fault(
            lines[0],
            f"{show(odd[0].value)} is the only text in its column, so this {unit} looks like a "
            f"header. If {unit} {grid.header_line} is a title, pass --skip {lines[0] - 1}; if it "
            f"is the header and this {unit} is data, pass --skip {grid.header_line - 1}",
        )


def misfit_advice(reader: Reader, kind: ColumnType, value: Any) -> str:
    """The option under which a value might fit a type, if there is one."""
    if not isinstance(value, str):
        return ""
    if _may_be_blank(value):
        return option("--null", value) if isinstance(reader, Grid) else ""
    if kind.name in NUMERIC and isinstance(reader, Grid):
        return _MARK_ADVICE if re.search(spelling.KINDS["local number"], value) else ""
    if kind.name in DATED and value[4:5] != "-":
        return "a --date-format such as '%d/%m/%Y'"
    return ""


def _may_be_blank(text: str) -> bool:
    """Whether it could mark a missing value, as a word or a spreadsheet's error does."""
    return text == "#DIV/0!" or not any(map(str.isdigit, text))


def _as_numbers(name: str, kinds: set[str]) -> str:
    kind = "BIGINT" if kinds == {"integer"} else "DECIMAL"
    return f"To read them as numbers, pass {option('--type', f'{name}={kind}')}"


def _stop(seen: Sighting, name: str, message: str) -> Exception:
    return seen.reader.file.fault(seen.line, f"{show(seen.value)} in {show(name)} {message}")


def _why_text(name: str, profile: Profile) -> str:
    counts = profile.counts
    if counts.keys() & {"object", "list"}:
        rarest = min(counts, key=counts.__getitem__)
        return f"its values differ in shape ({profile.first[rarest]}), so they are kept as JSON"
    for family, kinds in _FAMILIES.items():
        typed = sum(counts[kind] for kind in kinds)
        if typed * 2 < counts.total():
            continue
        strangers = [kind for kind in counts if kind not in kinds] or [
            next((k for k in ("dressed", "timestamptz") if k in counts), next(iter(counts)))
        ]
        seen = min((profile.first[kind] for kind in strangers), key=lambda first: first.line)
        others = sum(counts[kind] for kind in strangers) - 1
        reason = f"its values look mostly like {family}, but {seen}"
        if strangers == ["timestamptz"]:
            return f"{reason}, with a time zone that others lack"
        text = str(seen.value)
        if text.lstrip("-")[:1] == "0" and text.lstrip("-")[1:2].isdigit() and family == "numbers":
            return f"{reason}, with a leading zero"
        reason += f" (and {quantity(others, 'other')} are not {family})" if others > 1 else ""
        if isinstance(seen.reader, Grid) and _may_be_blank(text):
            reason += f". If that marks a missing value, pass {option('--null', text)}"
        elif strangers == ["dressed"] and spelling.is_amount(text):
            reason += f". {_as_numbers(name, {'fixed'})}"
        return reason
    return ""
