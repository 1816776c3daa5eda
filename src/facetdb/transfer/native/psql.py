"""CSV for PostgreSQL's COPY: its spelling of each type, and no guard against spreadsheets."""

from datetime import UTC

from facetdb.core.records import named_source
from facetdb.errors import InvalidArgument
from facetdb.models.tables import spelling
from facetdb.transfer.batches import TABLE
from facetdb.transfer.native import Job, Written
from facetdb.transfer.writers import quoted, write_lines


def export(job: Job) -> Written:
    source, written = named_source(job.txn, job.name), 0
    if source.schemaless:
        raise InvalidArgument(f"psql is for fixed columns, which {source} lacks; export it as CSV")
    spells = {column.name: spelling.writer(column.type) for column in source.columns}

    def line(row: dict[str, object]) -> str:
        return ",".join(
            "" if row[name] is None else quoted(spell(row[name], UTC))
            for name, spell in spells.items()
        )

    with job.output() as stream:
        write_lines(stream, [",".join(map(quoted, spells))])
        for rows in source.live(job.txn):
            write_lines(stream, map(line, rows))
            job.tell(written := written + len(rows))
    return Written(TABLE, written)
