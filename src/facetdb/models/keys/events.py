"""Published messages, and the settings of keyspace notifications.

    notice = [whether the channel is a shard channel, channel, message]

A message is a notice in the change log. So it is sent if and only if its transaction commits,
and every process gets all messages in the order of their commits. The settings are part of the
container's definition, because every process that writes must obey them.
"""

import re
from typing import NamedTuple

from facetdb.core.catalog import Container
from facetdb.core.transaction import Transaction
from facetdb.models.keys.replies import CommandError, UnknownCommand

SETTING = "notify-keyspace-events"

GENERIC, STRINGS, LISTS, SETS, HASHES, SORTED_SETS, EXPIRED, STREAMS, NEW = "g$lshzxtn"
"""The classes of event, as the letters that turn them on."""

_ALL = "g$lshzxetd"
_LETTERS = f"{_ALL}nKE"
_NOTIFYING = re.compile(rb"__key(space|event)@\d+__:")


class Settings(NamedTuple):
    classes: str
    """Empty if nothing is to be published."""
    by_key: bool
    by_event: bool


def settings(container: Container) -> Settings:
    """Ask through `container.derived`."""
    letters = container.definition.get(SETTING, "").replace("A", _ALL)
    by_key, by_event = "K" in letters, "E" in letters
    return Settings(letters if by_key or by_event else "", by_key, by_event)


def normalise(setting: bytes) -> str:
    """A setting as Redis shows it again."""
    given = set(setting.decode("latin-1").replace("A", _ALL))
    if "m" in given:
        raise UnknownCommand("key miss events (m) are not supported: they would make reads write")
    if not given <= set(_LETTERS):
        raise CommandError(
            f"CONFIG SET failed (possibly related to argument '{SETTING}') - "
            "Invalid event class character. Use 'Ag$lshzxeKEtmdn'."
        )
    return "".join(letter for letter in _LETTERS if letter in given).replace(_ALL, "A")


def publish(
    txn: Transaction, container: Container, channel: bytes, message: bytes, shard: bool = False
) -> None:
    txn.announce(container.id, (shard, channel, message), len(channel) + len(message))


def subject(channel: bytes, message: bytes | None) -> bytes | None:
    """The name whose grants and labels apply: a notification's key, or else the channel.

    None if it would be in the message, and none is given.
    """
    if (match := _NOTIFYING.match(channel)) is None:
        return channel
    return channel[match.end() :] if match[1] == b"space" else message


def notify(
    txn: Transaction, container: Container, database: int, event: bytes, name: bytes
) -> None:
    _, by_key, by_event = container.derived(settings)
    if by_key:
        publish(txn, container, b"__keyspace@%d__:%b" % (database, name), event)
    if by_event:
        publish(txn, container, b"__keyevent@%d__:%b" % (database, event), name)
