"""Where DuckDB would read a query otherwise than PostgreSQL does, and how the query is mended.

| Stage | Works on | A fix belongs here if |
|---|---|---|
| `respelling`, `keywords` | tokens | DuckDB cannot parse the words |
| `grouping` | text, by the catalog | it rests on a table's keys |
| `idioms`, `composites`, `json_*` | DuckDB's syntax tree | an expression's shape tells |
| `namesakes`, `padding` | that tree | DuckDB has the function, with other rules |
| `sizes` | that tree | a call could build too large a value |
| `decimals`, `conversions` | that tree, with types | only DuckDB's binder can tell |

`corrections` runs the stages on the tree, in that order, since a query must bind before it has
types. `mending` keeps the outcome. A query that needs none reaches DuckDB as its user wrote it.
"""

COMPILED = "/* compiled */"
"""From here to the bracket around it, a query needs no mending, which takes time."""
