"""The tables and views that the real server has, so that the generator needs no model of them."""

import re
from typing import NamedTuple

_CATALOG = """
SELECT c.oid::regclass::text, c.relkind = 'v',
  (SELECT json_agg(json_build_array(attname, format_type(atttypid, atttypmod),
     pg_get_serial_sequence(c.oid::regclass::text, attname)) ORDER BY attnum)
   FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
  (SELECT json_agg(json_build_array(conname, contype, ARRAY(
     SELECT attname FROM unnest(conkey) k, pg_attribute WHERE attrelid = c.oid AND attnum = k
   )) ORDER BY conname) FROM pg_constraint WHERE conrelid = c.oid),
  (SELECT json_agg(pg_get_constraintdef(oid) ORDER BY conname)
   FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f'),
  ARRAY(SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = c.oid ORDER BY 1)
FROM pg_class c WHERE relkind IN ('r', 'v') AND oid >= 16384 ORDER BY 1
"""
TWINS = """
SELECT 1 FROM pg_constraint, pg_index used, pg_index twin
WHERE contype = 'f' AND used.indexrelid = conindid AND twin.indexrelid <> conindid
  AND twin.indrelid = used.indrelid AND twin.indisunique AND twin.indkey::int2[] <@ confkey
"""
_REFERENCE = re.compile(r"FOREIGN KEY \((.+?)\) REFERENCES (.+?)\((.+?)\)")


class Relation(NamedTuple):
    name: str
    is_view: bool
    columns: list
    sequences: dict
    constraints: list
    references: list
    """For each foreign key: its columns, the parent, and the parent's columns."""
    indexes: list

    @property
    def keys(self):
        return [names for _, kind, names in self.constraints if kind in "pu"]

    @property
    def uncounted(self):
        """The columns that nothing forbids a statement or a foreign key to set."""
        return [(name, kind) for name, kind in self.columns if name not in self.sequences]

    def qualified(self, alias):
        return [(f"{alias}.{name}", kind) for name, kind in self.columns]


def _relation(name, is_view, columns, constraints, references, indexes):
    parts = (_REFERENCE.match(text).groups() for text in references or [])
    return Relation(
        name,
        is_view,
        [(column, kind) for column, kind, _ in columns],
        {column: sequence for column, _, sequence in columns if sequence},
        constraints or [],
        [(ours.split(", "), parent, theirs.split(", ")) for ours, parent, theirs in parts],
        indexes,
    )


def read(reference):
    return [_relation(*row) for row in reference.execute(_CATALOG)]
