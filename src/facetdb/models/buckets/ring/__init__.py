"""Buckets on a Cassandra ring."""
