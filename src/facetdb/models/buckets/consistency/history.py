"""What clients asked of a bucket, and what they were told.

Times are nanoseconds on one monotonic clock, taken just before a call and just after it. A client
makes one call at a time, and a history has each client's calls in the order that it made them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Read(NamedTuple):
    client: int
    key: str
    began: int
    ended: int
    returned: tuple[int, ...] = ()
    """The numbers of the writes whose values it got."""
    failure: str | None = None
    """The kind of error, if it got no answer."""


class Write(NamedTuple):
    client: int
    key: str
    began: int
    ended: int
    number: int
    """Unique in its history, and greater than that of any write which it supersedes."""
    supersedes: tuple[int, ...] = ()
    """What came with its context: the writes that a get returned, or the one that a put made."""
    failure: str | None = None
    """The kind of error, if it was not acknowledged. It may have been stored all the same."""


Call = Read | Write
History = Sequence[Call]
