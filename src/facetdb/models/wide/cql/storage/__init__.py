"""Rows, tombstones and index entries, as keys. `layout` has the plan."""
