"""The part of SQL that a table's definition is written in: words, types and plain expressions."""
