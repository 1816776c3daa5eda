"""Values as text, spelled as PostgreSQL spells them: for casts, parameters, results and COPY.

A reader gives the Python value that `core.columns` lists, or raises `QueryError` with PostgreSQL's
SQLSTATE. A writer gives what PostgreSQL prints under its default settings.
"""

from facetdb.models.tables.spelling.jsons import json_text
from facetdb.models.tables.spelling.kinds import reader, writer

__all__ = ["json_text", "reader", "writer"]
