"""Hive's tables: a catalog entry that says how to read the files in some folders."""
