"""What touches DuckDB itself: its instance, its answers and errors, and our functions in it."""
