"""Keyspaces, tables, user types and indexes: what the catalog holds of each, and their DDL."""
