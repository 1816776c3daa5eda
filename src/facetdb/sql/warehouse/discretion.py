"""Errors without the paths of tables' files, for those who may not name locations.

A path tells of the machine, and the name of a partition's folder may tell of hidden rows.
"""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable
from contextlib import closing, suppress

from facetdb.core import catalog
from facetdb.errors import Error
from facetdb.models.warehouse import lifecycle, places
from facetdb.models.warehouse.definition import MODEL
from facetdb.sql.context import LOCATIONS, Context
from facetdb.sql.reply import Batches, Reply
from facetdb.sql.warehouse import guards


def censor(context: Context, error: Error) -> None:
    txn, folders = context.txn, _scanned(context)
    with suppress(Error):  # The error may have ended the transaction.
        if guards.allows(context, LOCATIONS):
            return
        for each in catalog.within(txn):
            folders.update(lifecycle.folders_of(txn, each) if each.model == MODEL else ())
            folders.update(filter(None, [lifecycle.location_in(each)]))
    _censor(context, error, folders)


def censored(context: Context, reply: Reply) -> Reply:
    """For rows that are made as they are taken."""

    def batches(rows: Batches) -> Batches:
        try:
            with closing(rows):
                yield []
                yield from rows
        except Error as error:
            _censor(context, error, _scanned(context))
            raise

    if not isinstance(reply.rows, Generator) or guards.allows(context, LOCATIONS):
        return reply
    next(begun := batches(reply.rows))  # So that closing it closes the rows.
    return reply._replace(rows=begun)


def _scanned(context: Context) -> set[str]:
    return {split.partition.folder for scan in context.scans.values() for split in scan.splits}


def _censor(context: Context, error: Error, folders: Iterable[str]) -> None:
    said = str(error)
    for url in sorted((places.url(context.txn.store, each) for each in folders), key=len):
        if url in said:
            said = re.sub(rf"{re.escape(url)}(?:.*/)?[^\s:,]*", "a path of the table", said)
            error.args = (said,)
