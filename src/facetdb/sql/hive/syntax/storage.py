"""ROW FORMAT and STORED AS."""

from __future__ import annotations

from facetdb.errors import Unsupported
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.warehouse.definition import Format
from facetdb.sql.hive import properties, types
from facetdb.sql.hive.syntax import common

_FILES = {"TEXTFILE": "text", "JSONFILE": "json", "PARQUET": "parquet", "ORC": "orc"}
_FILES |= {"PARQUETFILE": "parquet", "ORCFILE": "orc"}
_SOURCES = {"PARQUET": "parquet", "ORC": "orc", "JSON": "json", "HIVE": ""}
_BINARY = ("parquet", "orc")


class Storage:
    """Gathers the clauses, which may come in any order."""

    def __init__(self) -> None:
        self._rows: Format | None = None
        self._files = ""
        self.is_sparks = False
        """Whether it says USING, which only Spark has."""

    def take(self, cursor: Cursor) -> str:
        """Pass a clause if one comes next, and say which."""
        if cursor.take("ROW", "FORMAT", "SERDE"):
            serde = cursor.string()
            given = common.properties(cursor) if cursor.take("WITH", "SERDEPROPERTIES") else {}
            self._rows = properties.with_options(properties.of_serde(serde), given)
        elif cursor.sees("ROW", "FORMAT"):
            self._rows = types.row_format(cursor)
        else:
            return self._take_files(cursor)
        return "ROW FORMAT"

    def format(self, default: Format) -> Format:
        rows, files = self._rows, self._files
        if rows is None:
            return Format(files) if files else default
        if files and files != rows.name and (files != "text" or rows.name in _BINARY):
            raise Unsupported(f"that ROW FORMAT is of {rows.name} files, and STORED AS of {files}")
        return rows

    def _take_files(self, cursor: Cursor) -> str:
        cursor.refuse("STORED BY")
        if cursor.take("STORED", "AS", "INPUTFORMAT"):
            reader = cursor.string()
            cursor.expect("OUTPUTFORMAT")
            self._files = properties.of_classes(reader, cursor.string())
        elif said := cursor.take_any("STORED AS", "USING"):
            known, word = _SOURCES if said == "USING" else _FILES, cursor.name().upper()
            if word not in known:
                raise Unsupported(
                    f"{said} {word} is not supported; tables are STORED AS TEXTFILE, JSONFILE, "
                    "PARQUET or ORC"
                )
            self._files, self.is_sparks = known[word], said == "USING"
        else:
            return ""
        return "STORED AS"
