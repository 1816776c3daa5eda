"""How the tables that a query names are read: by a key or an index, or from the mirror."""
