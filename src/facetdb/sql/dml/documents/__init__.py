"""INSERT, UPDATE, DELETE and COPY, for a collection. Imported only when one is written.

`statements` has the four, with `assignments` and `upserts`, and `writer` stores what they make.
`fields` and `values` turn SQL's names and values into BSON. `outputs`, with `lineage` and
`originals`, puts back what the mirror has blurred in a value that comes from a collection.

Invariant: a field that a statement does not name keeps its bytes and its place.
"""
