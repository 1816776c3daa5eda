"""A result as an HTML table, in which stored text is only ever text."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from html import escape
from itertools import islice
from typing import Any

from facetdb.core.spelling import quantity

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 50, 40, 200

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NO_MATHS = "tex2jax_ignore mathjax_ignore"
"""A notebook would otherwise typeset whatever lies between two dollar signs."""


def table(names: Sequence[str], rows: Iterable[Sequence[Any]], count: int, remark: str) -> str:
    """`count` is of all the rows, or of those written if there are no columns."""
    summary = quantity(count, "row")
    if not names:
        return f"<p>{_text(remark or f'{summary} affected')}</p>"
    if count > MAX_ROWS:
        summary = f"first {MAX_ROWS} of {summary}"
    if len(names) > MAX_COLUMNS:
        summary += f"; first {MAX_COLUMNS} of {len(names):,} columns"
    head = "".join(f"<th>{_text(name)}</th>" for name in names[:MAX_COLUMNS])
    body = "".join(
        f"<tr>{''.join(map(_cell, row[:MAX_COLUMNS]))}</tr>" for row in islice(rows, MAX_ROWS)
    )
    return (
        f'<table class="{_NO_MATHS}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
        f"<p>{_text(f'{summary}; {remark}' if remark else summary)}</p>"
    )


def _cell(value: Any) -> str:
    if value is None:
        return "<td><i>NULL</i></td>"
    side = "right" if type(value) in (int, float, Decimal) else "left"
    return f'<td style="text-align: {side}">{_text(str(value))}</td>'


def _text(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        text = f"{text[: MAX_CHARACTERS - 1]}…"
    return escape(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text))
