"""Where DuckDB would read a query otherwise than PostgreSQL does, and how the query is mended.

`respelling` changes single words. `corrections` changes expressions, in DuckDB's own syntax tree,
and asks DuckDB for their types. A query that needs neither reaches DuckDB as its user wrote it.
"""
