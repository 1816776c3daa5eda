"""CQL: typed tables of timestamped cells, with Cassandra's language and its rules.

syntax/       text to a tree
types/        values: their bytes, their order, their literals, JSON, Python and SQL
expressions/  terms and selectors, compiled to closures
schema/       keyspaces, tables, types and indexes, and the statements that define them
storage/      rows, tombstones and index entries, as keys
running/      SELECT, INSERT, UPDATE, DELETE and BATCH
system/       the tables that drivers read, and DESCRIBE
statements    the way in: prepare a text, and run it
"""
