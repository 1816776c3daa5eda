"""From what readers give to records with their final types.

A field's type comes from the first of these that has one: the table that it goes into, `--type`,
the file itself, and a survey of all its values. A field of a file with typed values needs none
unless it goes into a table.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.columns import VARCHAR, ColumnType
from facetdb.core.jsoncells import holds_json, within_json
from facetdb.core.records import Record
from facetdb.errors import InvalidArgument
from facetdb.models.tables.table import MAX_COLUMNS, Table
from facetdb.transfer import formulas
from facetdb.transfer.batches import DOCUMENTS, TABLE, Cells, Reader, Records
from facetdb.transfer.choice import Choice, Chooser, misfit_advice, refuse_false_header
from facetdb.transfer.convert import DATED, Converter, MisfitAt
from facetdb.transfer.files import Progress, option, refusal, show
from facetdb.transfer.grid import Grid
from facetdb.transfer.options import ANY_DECIMAL, Reading
from facetdb.transfer.spelling import BSON_DIGITS
from facetdb.transfer.survey import Profile
from facetdb.transfer.text import plain_json


class Plan:
    """The types of one import. Call `survey` or `follow`, and then `records` on each batch."""

    def __init__(self, readers: Sequence[Reader], kind: str, reading: Reading, progress: Progress):
        self.types: dict[str, ColumnType] = {}
        """By the name that a field has in the target."""
        self.shown = self.types
        """The same, by the names under which they are reported."""
        self.notes: list[str] = []
        self.count = 0
        """The records read so far in this pass."""
        self._readers, self._kind, self._reading = readers, kind, reading
        self._progress = progress
        self._converters: dict[str, Converter] = {}
        self._table: Table | None = None
        self._spellings: dict[str, str] = {}
        self._listed = list(dict.fromkeys(chain.from_iterable(r.names for r in readers)))
        self._seen: set[str] = set()
        for reader in readers if kind == TABLE else ():
            self._distinct(reader, None, reader.names)
        self._asked = {self.field(n, "--type"): t for n, t in reading.column_types.items()}
        if kind == TABLE:
            self._asked = {self.target_name(name): kind for name, kind in self._asked.items()}

    def field(self, name: str, given_as: str) -> str:
        """The field that an option means. A header's names are matched ignoring case."""
        matches = [known for known in self._listed if known.casefold() == name.casefold()]
        if not matches and all(reader.names for reader in self._readers):
            raise self._no_field(name, given_as, self._listed)
        return name if name in matches or not matches else matches[0]

    def column_name(self, name: str, given_as: str) -> str:
        """The same for a table, once its columns are known."""
        if self.target_name(name) not in self.types:
            raise self._no_field(name, given_as, self.types)
        return self.target_name(name)

    def target_name(self, name: str) -> str:
        """A table's columns ignore case, so there the first spelling stands for all."""
        return self._spellings.setdefault(name.casefold(), name) if self._kind == TABLE else name

    def follow(self, table: Table) -> None:
        """Take the types of an existing table."""
        self._table = table
        self._spellings = {name.casefold(): name for name in table.names}
        self._asked = {self.target_name(name): kind for name, kind in self._asked.items()}
        for column in table.columns:
            self._set(column.name, Choice(column.type), column.name in self._asked)
        for name, kind in self._asked.items():
            if self.types.get(name) != kind:
                raise refusal(
                    f"{table} keeps the types of its columns, and has no {kind} named "
                    f"{show(name)}; leave out --type, or pass --replace",
                    InvalidArgument,
                )
        for reader in self._readers:
            for name in reader.names:
                self._converter(reader, None, self.target_name(name))

    def survey(self, unwanted: Iterable[str] = (), dated: Collection[str] = ()) -> None:
        """Choose the types, reading the files once if that is needed.

        The `dated` fields must be dates, with or without a time.
        """
        self._refuse_idle_date_format()
        settled = self._declared() | {
            name: kind for name, kind in self._asked.items() if kind != ANY_DECIMAL
        }
        skipped = {*settled, *unwanted}
        profiles = {self.target_name(name): Profile() for name in self._listed}
        studied: set[str] = set()
        for reader in self._readers:
            names = {self.target_name(name) for name in self._untyped(reader)} - skipped
            everything = self._kind == TABLE and not reader.names
            for batch in self._pass("Reading", reader) if names or everything else ():
                self._study(batch, profiles, None if everything else names)
            studied |= names
            if isinstance(reader, Grid):
                refuse_false_header(reader, [profiles[name] for name in names])
        chooser = Chooser(profiles.values(), self._kind, self._reading)
        for name, profile in profiles.items():
            if name in self._asked and name not in settled:
                self._set(name, Choice(chooser.decimal(profile) or self._too_long(name)), True)
            elif name in settled:
                self._set(name, Choice(settled[name]), True)
            elif name in dated:
                self._set(name, chooser.moment(name, profile), True)
            elif name in studied and self._is_decimal(name) and (exact := chooser.decimal(profile)):
                self._set(name, Choice(exact), True)
            elif name in studied or self._kind == TABLE:
                self._set(name, chooser.choose(name, profile), True)
        for name in self._asked.keys() - profiles.keys():
            if self._kind == TABLE:
                raise self._no_field(name, "--type", list(profiles))
            self._set(name, Choice(self._asked[name]), True)
        self.count = 0

    def batches(self, reader: Reader) -> Iterator[Cells | Records]:
        return self._pass("Importing", reader)

    def records(self, batch: Cells | Records, unwanted: Collection[str] = ()) -> Records:
        """A batch with its values converted. `Records` are changed in place, and lose no field."""
        if isinstance(batch, Cells):
            names = [self.target_name(name) for name in batch.reader.names]
            kept = {n: self.column(batch, at, n) for at, n in enumerate(names) if n not in unwanted}
            rows = zip(*kept.values(), strict=True) if kept else repeat((), len(batch.lines))
            records = list(map(dict, map(zip, repeat(list(kept)), rows)))
            return Records(batch.reader, records, batch.lines.to_pylist(), batch.share_read)
        records, reader = self._renamed(batch), batch.reader
        for name in dict.fromkeys(chain.from_iterable(records)) if self._wanted(reader) else ():
            holders = [at for at, record in enumerate(records) if name in record]
            converter = self._converter(reader, batch.lines[holders[0]], name)
            if converter is None or converter.kind == reader.declared.get(name):
                continue
            if self._kind != TABLE and name not in {*self._asked, *self._untyped(reader)}:
                continue
            values = [records[at][name] for at in holders]
            if not reader.names and holds_json(converter.kind):  # There a string is a JSON string.
                values = [within_json(converter.kind, value, plain_json) for value in values]
            try:
                converted = converter.values(values)
            except MisfitAt as misfit:
                line = batch.lines[holders[misfit.position]]
                raise self._misfit(reader, line, name, values[misfit.position]) from None
            for at, value in zip(holders, converted, strict=True):
                records[at][name] = value
        return batch._replace(records=records)

    def column(
        self, batch: Cells, position: int, name: str, split: Callable[[str], Any] | None = None
    ) -> list[Any]:
        """The values of one column. `split` makes a list of a cell."""
        cells, converter = self.text(batch, position), self._converters.get(name)
        try:
            if converter and split:
                return converter.values(
                    [None if c is None else split(c) for c in cells.to_pylist()]
                )
            return converter.cells(cells) if converter else cells.to_pylist()
        except MisfitAt as misfit:
            line, value = batch.lines[misfit.position], cells[misfit.position]
            raise self._misfit(batch.reader, line.as_py(), name, value.as_py()) from None

    def text(self, batch: Cells, position: int) -> pa.Array:
        """The cells of one column, as they were before an export hid formulas in them."""
        cells, quoted = batch.columns[position], batch.quoted[position]
        if not batch.reader.guards_formulas or not quoted.true_count:
            return cells
        guarded = pc.and_(quoted, pc.match_substring_regex(cells, formulas.GUARDED.pattern))
        if not guarded.true_count:
            return cells
        line = batch.lines[pc.index(guarded, True).as_py()].as_py()
        batch.reader.notes.setdefault(
            "apostrophes",
            "the apostrophes that hide formulas from spreadsheets were removed, first at "
            f"{batch.reader.file.place(line)}; --keep-apostrophes keeps them",
        )
        return pc.if_else(guarded, pc.utf8_slice_codeunits(cells, 1), cells)

    def finish(self) -> None:
        """Call it before the commit: only now is it known which fields a JSON file has."""
        for name in self._asked.keys() - self._seen - set(map(self.target_name, self._listed)):
            if self.count and self._kind != TABLE:
                raise self._no_field(name, "--type", sorted(self._seen))

    def _pass(self, stage: str, reader: Reader) -> Iterator[Cells | Records]:
        stage, files = f"{stage} {reader.file.name}", self._readers
        for batch in reader.batches(exact=self._kind == TABLE):
            yield batch
            self.count += len(batch.lines)
            self._progress(stage, self.count, (files.index(reader) + batch.share_read) / len(files))

    def _refuse_idle_date_format(self) -> None:
        reads_dates = any(isinstance(reader, Grid) for reader in self._readers) or any(
            _has(kind, lambda part: part.name in DATED) for kind in self._asked.values()
        )
        if self._reading.date_format and not reads_dates:
            raise refusal(
                "text in these files stays text, so --date-format needs a --type FIELD=DATE",
                InvalidArgument,
            )

    def _declared(self) -> dict[str, ColumnType]:
        """For a table, the types on which all the files agree."""
        found = [
            {self.target_name(name): kind for name, kind in reader.declared.items()}
            for reader in self._readers
            if self._kind == TABLE
        ]
        return {
            name: kind
            for name, kind in (found[0].items() if found else ())
            if name not in self._asked and all(other.get(name) == kind for other in found)
        }

    def _untyped(self, reader: Reader) -> list[str]:
        """The listed fields whose values must be seen before they can be stored."""
        if self._kind == TABLE or isinstance(reader, Grid):
            return list(reader.names)
        declared = reader.declared.items() if self._kind == DOCUMENTS else ()
        return [name for name, kind in declared if _has(kind, _beyond_bson)]

    def _is_decimal(self, name: str) -> bool:
        """Whether every file declares a field of documents to hold decimals."""
        kinds = [reader.declared.get(name, VARCHAR).name for reader in self._readers]
        return self._kind == DOCUMENTS and set(kinds) <= {"DECIMAL", "NUMERIC"}

    def _wanted(self, reader: Reader) -> bool:
        return bool(self._kind == TABLE or self._asked or (reader.names and self._converters))

    def _study(
        self, batch: Cells | Records, profiles: dict[str, Profile], names: set[str] | None
    ) -> None:
        if isinstance(batch, Cells):
            for position, name in enumerate(map(self.target_name, batch.reader.names)):
                if names and name in names:
                    profiles[name].add_cells(batch, position, self._reading, name in self._asked)
            return
        records = self._renamed(batch)
        for name in names or dict.fromkeys(chain.from_iterable(records)):
            profile = profiles.setdefault(name, Profile())
            if names is None and len(profiles) > MAX_COLUMNS:
                raise batch.reader.file.fault(
                    None,
                    f"it has more different fields than the {MAX_COLUMNS:,} columns of a table; "
                    "import it --as documents",
                )
            values = [record.get(name) for record in records]
            profile.add_values(batch.reader, values, batch.lines)

    def _renamed(self, batch: Records) -> list[Record]:
        names = set(chain.from_iterable(batch.records)) if self._kind == TABLE else ()
        if all(self._spellings.get(name.casefold()) == name for name in names):
            return batch.records
        return [
            dict(zip(self._distinct(batch.reader, line, record), record.values(), strict=True))
            for record, line in zip(batch.records, batch.lines, strict=True)
        ]

    def _distinct(self, reader: Reader, line: int | None, names: Iterable[str]) -> list[str]:
        renamed: dict[str, str] = {}
        for name in names:
            if (other := renamed.setdefault(self.target_name(name), name)) != name:
                raise reader.file.fault(
                    line or reader.header_line,
                    f"{show(other)} and {show(name)} differ only in case, which a table's columns "
                    "cannot. Rename one, or import the file --as documents",
                )
        return list(renamed)

    def _set(self, name: str, choice: Choice, asked: bool) -> None:
        self.types[name] = choice.type
        self._converters[name] = Converter(choice.type, self._reading, asked=asked)
        if choice.reason:
            described = "text" if choice.type == VARCHAR else choice.type.name
            described = f"a {described}" if choice.type.members else described
            self.notes.append(f"{show(name)} is {described}: {choice.reason}")

    def _converter(self, reader: Reader, line: int | None, name: str) -> Converter | None:
        if name in self._asked:
            self._seen.add(name)
        if self._kind == TABLE and name not in self._converters:
            raise reader.file.fault(
                line or reader.header_line,
                f"{self._table or 'the table'} has no column {show(name)}; it has "
                f"{_listing(self.types)}. Rename or remove it, or pass --replace",
            )
        return self._converters.get(name)

    def _misfit(self, reader: Reader, line: int, name: str, value: Any) -> Exception:
        kind = self.types[name]
        helping = misfit_advice(reader, kind, value)
        advice = f"Mend it, or pass {helping}" if helping else "Mend it"
        if kind.name in ("FLOAT", "DOUBLE") and name not in self._asked:
            advice += f"; {option('--type', f'{name}={kind}')} lets numbers be rounded"
        return reader.file.fault(
            line, f"{show(value)} does not fit {show(name)}, a {kind}, as it stands. {advice}"
        )

    def _too_long(self, name: str) -> ColumnType:
        raise refusal(f"no DECIMAL holds all of {show(name)}; choose VARCHAR or DOUBLE with --type")

    def _no_field(self, name: str, given_as: str, known: Iterable[str]) -> Exception:
        others = f"; there are {listed}" if (listed := _listing(known)) else ""
        return refusal(f"{given_as} names {show(name)}, which is no field{others}", InvalidArgument)


def _has(kind: ColumnType, test: Callable[[ColumnType], bool]) -> bool:
    return test(kind) or any(_has(member, test) for _, member in kind.members)


def _beyond_bson(kind: ColumnType) -> bool:
    if kind.name in ("INTERVAL", "MAP", "NUMERIC"):
        return True
    return kind.name.startswith("TIME") or (kind.name == "DECIMAL" and kind.size > BSON_DIGITS)


def _listing(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(map(show, listed[:12])) + ", ..." * (len(listed) > 12)
