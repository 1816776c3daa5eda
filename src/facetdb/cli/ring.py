"""The command that shows where on its ring a bucket lies."""

from typing import Annotated

import typer

from facetdb.cli.commands import Target
from facetdb.cli.opening import KeyFile, open_database
from facetdb.cli.output import printable, table_lines


def ring_command(
    database: Target,
    bucket: Annotated[
        str, typer.Argument(metavar="BUCKET", help="A bucket on a ring.", show_default=False)
    ],
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="Mark the replicas of this key.")
    ] = None,
    namespace: Annotated[str, typer.Option(metavar="NAME", help="The bucket's.")] = "main",
    key_file: KeyFile = None,
) -> None:
    """Show the nodes of a bucket's Cassandra ring, their shares, and a key's replicas."""
    with open_database(database, key_file, create=False) as db:
        ring = db.describe_ring(bucket, namespace, key=key)
    n = ring.n if isinstance(ring.n, int) else "+".join(f"{v} in {k}" for k, v in ring.n.items())
    print(printable(f"{ring.url}, table {ring.table}: n={n}, r={ring.r}, w={ring.w}"), end="\n\n")
    names = ["node", "state", "data centre", "rack", "tokens", "share"]
    rows = [[*node[:-1], f"{node.share:6.1%}"] for node in ring.nodes]
    if key is not None:
        names.append(f"holds {key}")
        for row, node in zip(rows, ring.nodes, strict=True):
            row.append("yes" if node.address in ring.replicas else "no")
    print(*table_lines(names, rows), sep="\n")
