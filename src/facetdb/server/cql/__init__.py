"""Cassandra's native protocol, in version 4."""
