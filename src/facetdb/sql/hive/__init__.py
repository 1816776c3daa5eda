"""HiveQL: its statements become those of FacetDB's own SQL, or calls on Hive tables."""
