"""What a language is given to run one statement, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from facetdb.core.runners import Runner
from facetdb.sql.context import Client
from facetdb.sql.result import Result

Parameters = Sequence[Any] | Mapping[str, Any] | None


class Request(NamedTuple):
    runner: Runner
    client: Client
    namespace: str
    state: dict[Any, Any]
    """What languages keep from one statement of a session to the next, each under its own key."""
    text: str
    params: Parameters
    limit: int | None
    """The most documents that the caller will look at."""
    explains: bool
    """Whether to give the statement's plan, and write nothing."""


class Answer(NamedTuple):
    result: Result | None = None
    """From the languages of rows. That of a statement which only writes has no columns."""
    value: Any = None
    """Without a result: MongoDB's documents or value, or Redis's `Reply`."""
    status: str = ""
    """What was done, in words, if the rest does not say."""
