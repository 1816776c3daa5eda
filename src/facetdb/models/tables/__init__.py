"""Relational tables: typed rows under keys and constraints. `facetdb.sql` runs their statements."""
