"""INSERT, UPDATE, DELETE and COPY. Formulas or DuckDB work out the rows; a `Writer` stores them.

Whatever a statement reads of other rows, it reads before it writes any.
"""
