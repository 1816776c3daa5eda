"""What a query found, as columns of terms in their stored form."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import pyoxigraph as ox

from facetdb.models.rdf import terms
from facetdb.models.rdf.sparql.spelling import XSD

TRIPLE = "subject", "predicate", "object"


class Answer(NamedTuple):
    form: str
    variables: tuple[str, ...]
    data: bool | bytes
    """ASK's truth; SELECT's rows in the TSV format; or else N-Triples."""

    @property
    def columns(self) -> tuple[str, ...]:
        return {"SELECT": self.variables, "ASK": ("ask",)}.get(self.form, TRIPLE)

    def cells(self) -> tuple[int, list[list[str]]]:
        """How many rows there are, and each column. An unbound cell is empty.

        A cell may be abbreviated as in Turtle, until it is given to `stored`.
        """
        if isinstance(self.data, bool):
            return 1, [[str(self.data).lower()]]
        if self.form != "SELECT":
            lines = dict.fromkeys(self.data.decode().split(" .\n")[:-1])
            triples = [line.split(" ", 2) for line in lines]
            return len(triples), [[triple[at] for triple in triples] for at in range(3)]
        text, width = self.data.decode(), len(self.variables)
        flat = text.replace("\n", "\t").split("\t")
        return text.count("\n") - 1, [flat[width + at : -1 : width] for at in range(width)]

    def rows(self) -> Iterator[tuple[str | None, ...]]:
        count, columns = self.cells()
        if not columns:
            return iter([()] * count)
        return zip(*(map(stored, column) for column in columns), strict=True)


def stored(cell: str) -> str | None:
    if not cell:
        return None
    if cell[0] in '<"_':
        if cell[1] != "<" and cell.isprintable():
            return cell
        [quad] = ox.parse(f"<n:> <n:> {cell} .", ox.RdfFormat.TURTLE, lenient=True)
        held = terms.text(quad.object)
        if cell[0] == '"':  # Its language tag stays as it is spelled.
            return held[: held.rindex('"')] + cell[cell.rindex('"') :]
        return held
    if cell[0] in "tf":
        return f'"{cell}"^^<{XSD}boolean>'
    kind = "double" if "e" in cell.lower() else "decimal" if "." in cell else "integer"
    return f'"{cell}"^^<{XSD}{kind}>'
