"""Every statement that the PostgreSQL engine runs on an open database."""

BEGIN_READ = "BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY"
BEGIN_WRITE = "BEGIN ISOLATION LEVEL SERIALIZABLE"
BEGIN_PLAIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
"""For the engine's own bookkeeping, which must not count as a conflict with anyone."""
BEGIN_APART = "BEGIN ISOLATION LEVEL REPEATABLE READ"

# Sessions

SAVEPOINT = "SAVEPOINT unlocked"
UNLOCK_TABLES = "ROLLBACK TO SAVEPOINT unlocked"
"""The snapshot stays, and no longer holds up a VACUUM FULL."""
IS_TRACKED = """
    SELECT 1 FROM pg_locks WHERE pid = pg_backend_pid() GROUP BY virtualtransaction
    HAVING bool_or(mode = 'SIReadLock') AND bool_or(locktype = 'virtualxid')"""
"""A connection's earlier transactions may still have locks, which are not this one's."""
IS_STALLED = """
    SELECT 1 FROM pg_stat_activity
    WHERE pid = $1::bigint AND (state LIKE 'idle%' OR wait_event = 'SyncRep')"""
SET_LOCK_TIMEOUT = "SELECT set_config('lock_timeout', $1::text, false)"

# Keys

GET = "SELECT v FROM {schema}.kv WHERE k = $1"
GET_MANY = "SELECT k, v FROM {schema}.kv WHERE k = ANY ($1::bytea[])"
GET_SMALL = GET_MANY.replace(" v ", " CASE WHEN octet_length(v) <= 1000 THEN v END ")
SCAN = "SELECT k, v FROM {schema}.kv WHERE k >= $1 AND k < $2 ORDER BY k LIMIT $3::bigint"
SCAN_BACK = SCAN.replace("BY k", "BY k DESC")
GLANCE = f"SELECT ({GET}), (SELECT v FROM {{schema}}.kv WHERE k = $2)"
FOLLOW = GLANCE.replace("$2", "(SELECT v FROM {schema}.kv WHERE k = $2)")
MEASURE = """
    SELECT count(*), coalesce(sum(octet_length(k) + octet_length(v)), 0)::bigint
    FROM {schema}.kv WHERE k >= $1 AND k < $2"""

CLEAR = "DELETE FROM {schema}.kv WHERE k >= $1 AND k < $2"
DELETE = "DELETE FROM {schema}.kv WHERE k = ANY ($1::bytea[])"
INSERT = "INSERT INTO {schema}.kv SELECT unnest($1::bytea[]), unnest($2::bytea[])"
PUT = f"{INSERT} ON CONFLICT (k) DO UPDATE SET v = excluded.v"
EXCHANGE = """
    INSERT INTO {schema}.kv VALUES ($1, $3) ON CONFLICT (k) DO UPDATE SET v = excluded.v
    WHERE kv.v = $2 RETURNING 1"""

# The turn. The two AWAIT statements fail on purpose, which stops the COMMIT sent behind them.

TURN_IS_TAKEN = "SELECT 1 FROM {schema}.turn WHERE one AND holder <> $1 AND until > now()"
AWAIT_TURN = f"SELECT 1 / CASE WHEN EXISTS ({TURN_IS_TAKEN}) THEN 0 ELSE 1 END"
AWAIT_TURN_AND_GUARD = f"""{AWAIT_TURN}, CAST(
    CASE WHEN (SELECT v FROM {{schema}}.kv WHERE k = $2) IS NOT DISTINCT FROM $3 THEN 'true'
    ELSE 'the catalog changed, so FacetDB will try again' END AS boolean)"""
NOT_OUR_TURN, GUARD_CHANGED = "22012", "22P02"
"""The SQLSTATEs of those two failures."""
RESERVE_TURN = """
    UPDATE {schema}.turn SET holder = $1, until = now() + $2::bigint * interval '1 millisecond'
    WHERE one AND (holder = $1 OR until <= now()) RETURNING 1"""
RENEW_TURN = RESERVE_TURN.replace("OR until <= now()", "")
RELEASE_TURN = (
    "UPDATE {schema}.turn SET holder = '', until = '2000-01-01' WHERE one AND holder = $1"
)

# The log

APPEND = "INSERT INTO {schema}.log (stamp, time, entry) VALUES ($1, $2, $3)"
FENCE = """
    INSERT INTO {schema}.log (stamp, time, entry) VALUES ($1, $2, '')
    ON CONFLICT (stamp) DO UPDATE SET time = excluded.time RETURNING entry <> ''"""
TRIMMED = "SELECT trimmed FROM {schema}.facetdb WHERE one"

LAST = "SELECT number, stamp FROM {schema}.log WHERE number > 0 ORDER BY number DESC LIMIT 1"
STAMP_AT = "SELECT stamp FROM {schema}.log WHERE number = $1"
NUMBERED = """
    SELECT number, stamp, entry, time FROM (
        SELECT *, sum(length(entry)) OVER (ORDER BY number) - length(entry) AS bytes_before
        FROM {schema}.log WHERE number > $1 ORDER BY number LIMIT $2::bigint) AS page
    WHERE bytes_before < $3::bigint ORDER BY number"""
WEIGH = """
    SELECT number, octet_length(entry)::bigint FROM {schema}.log
    WHERE number > $1 ORDER BY number LIMIT $2::bigint"""
PENDING = """
    SELECT number, stamp, entry, time FROM {schema}.log WHERE number IS NULL ORDER BY arrival"""
PENDING_STAMPS = "SELECT stamp FROM {schema}.log WHERE number IS NULL"
ANY_PENDING = f"{PENDING_STAMPS} LIMIT 1"

LOCK_NUMBERS = "SELECT 1 FROM {schema}.facetdb WHERE one FOR UPDATE"
NUMBER = """
    WITH next AS (
        SELECT stamp, row_number() OVER (ORDER BY arrival) AS place FROM {schema}.log
        WHERE number IS NULL ORDER BY arrival LIMIT $1::bigint
    ), done AS (
        UPDATE {schema}.log SET number = (SELECT max(number) FROM {schema}.log) + place
        FROM next WHERE log.stamp = next.stamp RETURNING 1
    ) SELECT count(*) FROM done"""
TRIM = """
    WITH oldest AS (
        SELECT number, time FROM {schema}.log WHERE number > 0 ORDER BY number LIMIT $4::bigint + 1
    ), gone AS (
        DELETE FROM {schema}.log WHERE number < (
            SELECT max(number) FROM oldest
            WHERE time < $1 OR number <= $2
                OR number <= (SELECT max(number) FROM {schema}.log) - $3::bigint + 1
        ) RETURNING time
    ), noted AS (
        UPDATE {schema}.facetdb SET trimmed = (SELECT max(time) FROM gone)
        WHERE one AND trimmed < (SELECT max(time) FROM gone) RETURNING 1
    ) SELECT count(*) FROM gone"""

# Upkeep

_TOTALS = "count(*)::text || ' ' || coalesce(sum(octet_length(v)), 0)::text FROM {schema}.kv"
CHECK = f"""
    SELECT (SELECT {_TOTALS}) = (SELECT {_TOTALS} WHERE k >= ''),
           (SELECT max(number) - min(number) + 1 = count(number) FROM {{schema}}.log)"""
"""The first subquery can only read the table, and the second reads through its index."""
SIZE = "SELECT pg_total_relation_size('{schema}.kv') + pg_total_relation_size('{schema}.log')"
COMPACT = [f"VACUUM (FULL, ANALYZE) {{schema}}.{table}" for table in ("kv", "log")]
FILES = "SELECT pg_relation_filenode('{schema}.kv'), pg_relation_filenode('{schema}.log')"

LENGTHY = frozenset([MEASURE, CLEAR, PENDING, NUMBER, TRIM, CHECK, *COMPACT])
"""These may rightly work for longer than any timeout before they answer."""
