"""All keys, as the commands that `redis-cli --pipe` reads. Each replaces a key of its name."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from facetdb.core.runners import Within
from facetdb.errors import InvalidArgument
from facetdb.models.keys.client.adapter import to_words
from facetdb.models.keys.client.keys import Keys
from facetdb.models.keys.keyspace import DATABASES, NAMESPACE
from facetdb.transfer import rebuilding
from facetdb.transfer.native import Job, Written
from facetdb.transfer.rebuilding import Key, Words


def export(job: Job) -> Written:
    if job.name.casefold() != NAMESPACE:
        raise InvalidArgument(f"resp is for all the keys; give {NAMESPACE} as the name")
    written = 0
    with job.output() as stream:
        for number in range(DATABASES):
            keys, before = Keys(Within(job.txn), number), written
            keys.response_callbacks.clear()
            for page in rebuilding.pages(partial(_ask, keys), lambda: job.txn.now):
                if page and written == before:
                    stream.write(_encoded(("SELECT", number)))
                for key in page:
                    stream.writelines(map(_encoded, _commands(key)))
                job.tell(written := written + len(page))
    return Written("keys", written)


def _ask(keys: Keys, commands: list[Words]) -> list[Any]:
    return [keys.execute_command(*words) for words in commands]


def _commands(key: Key) -> Iterator[Words]:
    yield "DEL", key.name
    yield from key.commands or ()
    if key.expires is not None:
        yield "PEXPIREAT", key.name, key.expires


def _encoded(words: Words) -> bytes:
    parts = [b"$%d\r\n%b\r\n" % (len(word), word) for word in to_words(tuple(words))]
    return b"*%d\r\n%b" % (len(parts), b"".join(parts))
