"""Hive's names for formats and their options: SerDes, SERDEPROPERTIES and TBLPROPERTIES.

What changes how files are read is kept in the table's `Format`, and spelled again from there.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from facetdb.errors import InvalidArgument, NotFound, Unsupported
from facetdb.models.warehouse.definition import Definition, Format

_HIVE = "org.apache.hadoop.hive"
_MULTI_DELIMITED = f"{_HIVE}.serde2.MultiDelimitSerDe"
_SERDES = {
    f"{_HIVE}.serde2.lazy.LazySimpleSerDe": "text",
    _MULTI_DELIMITED: "text",
    f"{_HIVE}.contrib.serde2.MultiDelimitSerDe": "text",
    f"{_HIVE}.serde2.OpenCSVSerde": "csv",
    f"{_HIVE}.serde2.RegexSerDe": "regex",
    f"{_HIVE}.contrib.serde2.RegexSerDe": "regex",
    "org.apache.hive.hcatalog.data.JsonSerDe": "json",
    f"{_HIVE}.serde2.JsonSerDe": "json",
    "org.openx.data.jsonserde.JsonSerDe": "json",
    f"{_HIVE}.ql.io.parquet.serde.ParquetHiveSerDe": "parquet",
    f"{_HIVE}.ql.io.orc.OrcSerde": "orc",
}
_CLASSES = {
    "text": (
        "org.apache.hadoop.mapred.TextInputFormat",
        f"{_HIVE}.ql.io.HiveIgnoreKeyTextOutputFormat",
    ),
    "parquet": (
        f"{_HIVE}.ql.io.parquet.MapredParquetInputFormat",
        f"{_HIVE}.ql.io.parquet.MapredParquetOutputFormat",
    ),
    "orc": (f"{_HIVE}.ql.io.orc.OrcInputFormat", f"{_HIVE}.ql.io.orc.OrcOutputFormat"),
}
_LINES = ("text", "csv", "regex", "json")
_IGNORING_CASE = "(?i)"


def _delimiter(text: str) -> str:
    """Hive takes a small number for the code of a character."""
    return chr(int(text)) if re.fullmatch(r"[0-9]{1,3}", text) and int(text) < 128 else text


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text):
        raise InvalidArgument(f"{text!r:.40} is not a number of lines, of up to six digits")
    return int(text)


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise InvalidArgument(f"{text!r:.40} is neither 'true' nor 'false'")
    return text.lower() == "true"


class _Option(NamedTuple):
    field: str
    """Of `Format`."""
    formats: tuple[str, ...]
    read: Callable[[str], Any] = str
    of_table: bool = False
    """Whether Hive lists it among the TBLPROPERTIES. Either list may give any option."""


_OPTIONS = {
    "field.delim": _Option("field", ("text",), _delimiter),
    "collection.delim": _Option("item", ("text",), _delimiter),
    "mapkey.delim": _Option("key", ("text",), _delimiter),
    "escape.delim": _Option("escape", ("text",), _delimiter),
    "serialization.null.format": _Option("null", ("text", "csv")),
    "serialization.last.column.takes.rest": _Option("last_takes_rest", ("text",), _flag),
    "serialization.encoding": _Option("encoding", _LINES, str.lower),
    "separatorChar": _Option("field", ("csv",)),
    "quoteChar": _Option("quote", ("csv",)),
    "escapeChar": _Option("escape", ("csv",)),
    "input.regex": _Option("pattern", ("regex",)),
    "skip.header.line.count": _Option("header", _LINES, _count, True),
    "skip.footer.line.count": _Option("footer", _LINES, _count, True),
    "parquet.compression": _Option("compression", ("parquet",), str.lower, True),
    "orc.compress": _Option("compression", ("orc",), str.lower, True),
}
_MISSPELLED = {"colelction.delim": "collection.delim"}
"""As Hive had it until its version 3."""

_ANYWAY = {
    "line.delim": "\n",
    "ignore.malformed.json": "true",
    "case.insensitive": "true",
    "serialization.format": ".*",
    "output.format.string": ".*",
    "input.regex.case.insensitive": "true|false",
    "immutable": "false",
    "external.table.purge": "false",
    "discover.partitions": "false",
    "transactional_properties": "default",
    "orc.create.index": "true",
}
"""Hive's own, each with a pattern of the values that ask for nothing but what is done."""
_ACTIVE = re.compile(
    r"(orc|parquet|avro|hbase|hive|iceberg|delta|serialization|skip|textinputformat|projection"
    r"|compactor|compactorthreshold|compression|partition|timestamp|mapred|mapreduce)\..*"
    r"|storage_handler|table_type|compression"
)
"""The names of other table properties that change what Hive does."""


def of_serde(name: str) -> Format:
    if name not in _SERDES:
        raise Unsupported(
            f"the SerDe {name} is not supported; there are LazySimpleSerDe, MultiDelimitSerDe, "
            "OpenCSVSerde, RegexSerDe, JsonSerDe, and those of Parquet and ORC, by their full names"
        )
    return _plain(_SERDES[name])


def of_classes(reader: str, writer: str) -> str:
    for name, classes in _CLASSES.items():
        if classes == (reader, writer.replace(".IgnoreKey", ".HiveIgnoreKey")):
            return name
    raise Unsupported(f"INPUTFORMAT {reader} with OUTPUTFORMAT {writer} is not supported")


def serde_of(format: Format) -> str:
    if format.name == "text" and len(format.field) > 1:
        return _MULTI_DELIMITED
    return next(serde for serde, name in _SERDES.items() if name == format.name)


def classes_of(format: Format) -> tuple[str, str]:
    return _CLASSES.get(format.name, _CLASSES["text"])


def with_options(format: Format, given: Mapping[str, str]) -> Format:
    """Changed by SERDEPROPERTIES."""
    if format.name == "text" and "serialization.format" in given:
        given = {"field.delim": given["serialization.format"], **given}
    for key, value in given.items():
        option = _OPTIONS.get(_MISSPELLED.get(key, key))
        if option is not None and format.name in option.formats:
            format = format._replace(**{option.field: option.read(value)})
        elif not _is_done_anyway(key, value):
            raise _refusal(key, value, f" for {format.name} files")
    if (ignores_case := given.get("input.regex.case.insensitive")) is not None:
        pattern = format.pattern.removeprefix(_IGNORING_CASE)
        format = format._replace(pattern=_IGNORING_CASE * _flag(ignores_case) + pattern)
    return format


def with_properties(definition: Definition, given: Mapping[str, str]) -> Definition:
    """Changed by TBLPROPERTIES."""
    options, own = {}, dict(definition.properties)
    for key, value in given.items():
        if key in _OPTIONS or key in _MISSPELLED or key.startswith("input.regex"):
            options[key] = value
        elif key.upper() == "EXTERNAL":
            definition = definition._replace(external=_flag(value), borrowed=False)
        elif key == "comment":
            definition = commented(definition, "", value)
        elif _is_done_anyway(key, value) or not (key in _ANYWAY or _ACTIVE.fullmatch(key)):
            own[key] = value
        else:
            raise _refusal(key, value)
    if _flag(own.get("transactional", "false")) and definition.external:
        raise InvalidArgument("an EXTERNAL table cannot be transactional")
    if definition.buckets and own.get("bucketing_version", "1") != "1":
        raise _refusal("bucketing_version", own["bucketing_version"], "; leave it out")
    return definition._replace(format=with_options(definition.format, options), properties=own)


def without(definition: Definition, keys: Iterable[str], *, if_exists: bool) -> Definition:
    for key in keys:
        format, held = definition.format, {**of_table(definition), **of_format(definition.format)}
        if key not in held and not if_exists:
            raise NotFound(f"the table has no property {key}").coded("42704")
        if key in held and key in _OPTIONS:
            field = _OPTIONS[key].field
            format = format._replace(**{field: getattr(_plain(format.name), field)})
        own = {name: value for name, value in definition.properties.items() if name != key}
        definition = definition._replace(format=format, properties=own)
    return definition


def commented(definition: Definition, column: str, text: str | None) -> Definition:
    comments = {**definition.comments, column: text}
    return definition._replace(comments={name: said for name, said in comments.items() if said})


def of_format(format: Format, *, of_table: bool = False) -> dict[str, str]:
    """The options that are not at their defaults."""
    plain, found = _plain(format.name), {}
    for key, option in _OPTIONS.items():
        value = getattr(format, option.field)
        is_listed = format.name in option.formats and option.of_table == of_table
        if is_listed and value != getattr(plain, option.field):
            found[key] = value if isinstance(value, str) else str(value).lower()
            if option.read is _delimiter and len(value) == 1 and value.isdecimal():
                found[key] = str(ord(value))
    return found


def of_table(definition: Definition) -> dict[str, str]:
    found = {**definition.properties, **of_format(definition.format, of_table=True)}
    return dict(sorted(found.items()))


def _plain(name: str) -> Format:
    return Format(name, field=",") if name == "csv" else Format(name)


def _is_done_anyway(key: str, value: str) -> bool:
    return key in _ANYWAY and bool(re.fullmatch(_ANYWAY[key], value, re.IGNORECASE | re.DOTALL))


def _refusal(key: str, value: str, more: str = "") -> Unsupported:
    return Unsupported(f"the property {key} = {value!r:.80} is not supported{more}")
