"""Who is connected and what runs, the users, and the audit log."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator

from starlette.responses import Response

from facetdb.core import records
from facetdb.core.records import Record
from facetdb.core.runners import Runner
from facetdb.core.security import gate, tables
from facetdb.core.transaction import Transaction
from facetdb.errors import NotFound
from facetdb.server.http.api.messages import Json, computed, number, reply
from facetdb.server.http.api.values import Spelling
from facetdb.server.http.visit import Visit
from facetdb.sql import executor

MAX_ENTRIES = 1000

_AUDIT = """
    SELECT time, who, protocol, address, event, object, detail, times FROM admin.audit
    WHERE ($event = '' OR event = $event)
      AND contains(lower(concat_ws(chr(10), who, object, detail)), lower($text))
    ORDER BY time DESC, chain DESC, number DESC LIMIT $limit
"""


async def activity(visit: Visit) -> Response:
    visit.parameters()
    viewer = visit.principal, (await visit.read(gate.require_login)).total
    known = visit.caller.site.activity
    connections = [each._asdict() for each in known.connections(*viewer)]
    running = [each._asdict() for each in known.running(*viewer)]
    return reply({"now": time.time(), "connections": connections, "running": running})


async def cancel(visit: Visit) -> Response:
    visit.parameters()
    id = number(visit.request.path_params, "id", 0, range(1, 10**18))
    rights = await visit.read(gate.require_login)
    if not visit.caller.site.activity.cancel(id, visit.principal, rights.total):
        raise NotFound("no such request is running; it may have ended")
    return Response(None, 204)


async def users(visit: Visit) -> Response:
    visit.parameters()
    return await computed(visit, lambda runner: runner.read(_users))


async def audit(visit: Visit) -> Response:
    given = visit.parameters("event", "text", "limit")
    limit = number(given, "limit", 200, range(1, MAX_ENTRIES + 1))

    def work(runner: Runner) -> Json:
        result = executor.execute(
            runner, _AUDIT, {"event": "", "text": "", **given, "limit": limit + 1}
        )
        found = (dict(zip(result.columns, row, strict=True)) for row in result)
        entries, more = Spelling().some(found, limit)
        return {"entries": entries, "more": more}

    return await computed(visit, work)


def _users(txn: Transaction) -> Json:
    accounts, granted = list(_table(txn, "users")), defaultdict[str, list[Record]](list)
    for grant in _table(txn, "grants"):
        granted[grant.pop("grantee")].append(grant)
    if tables.PUBLIC in granted:
        accounts.append({"name": tables.PUBLIC, "kind": "role", "superuser": False})
    listed = []
    for account in accounts:
        own = granted[account["name"].casefold()]
        listed.append(
            {name: account[name] for name in ("name", "kind", "superuser")}
            | {
                "roles": [each["name"] for each in own if each["privilege"] == tables.ROLE],
                "labels": [each["name"] for each in own if each["privilege"] == tables.TOKEN],
                "grants": [e for e in own if e["privilege"] not in (tables.ROLE, tables.TOKEN)],
            }
        )
    return {"users": listed}


def _table(txn: Transaction, name: str) -> Iterator[Record]:
    source = records.find_source(txn, tables.NAMESPACE, name)
    assert source is not None
    return (record for batch in source.live(txn) for record in batch)
