"""Telling the statements that must not be kept in a history or a log."""

import re

_SECRET = re.compile(
    r"""pass(?:w|phrase) | pwd | secret | credential | requirepass | auth2?\b | setuser
    | \b (?:CREATE|ALTER) \s++ (?:USER|ROLE) \b | ://[^\s/@:]*+:(?:[^\s@]{999}|[^\s@]*+@)""",
    re.IGNORECASE | re.VERBOSE,
)


def has_secret(text: str) -> bool:
    """It goes by words and not by grammar, so a mistyped statement is caught too."""
    return bool(_SECRET.search(text))
