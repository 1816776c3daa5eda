"""The limits of keys and of buckets."""

from types import SimpleNamespace

from facetdb.models.buckets.consistency import plan
from facetdb.models.buckets.ring.replicas import Replicas
from tests.limits.cases import Exact, Past, Rough, Shown, many, nested


def subscribe(u, size):
    with u.db.keys.pubsub() as subscriber:
        subscriber.psubscribe("p" * size)
        assert subscriber.get_message(timeout=30)["type"] == "psubscribe"


def supersede(u, count):
    """It is refused before the ring is asked."""
    ringless = SimpleNamespace(_level=lambda *_: 1)
    Replicas.write(ringless, "k", b"", SimpleNamespace(held=range(count)), 1)


CASES = {
    "Keys": {
        "Databases": Exact(
            "models.keys.keyspace:DATABASES",
            lambda u, n: u.redis("MOVE", "k", n - 1),
            said="out of range",
        ),
        "The name of a key, field, member, group or channel": Exact(
            "models.keys.slots:MAX_NAME_BYTES", lambda u, n: u.redis("SET", "k" * n, 1)
        ),
        "A value": Exact(
            "models.keys.heads:MAX_STRING_BYTES",
            lambda u, n: u.redis("SETRANGE", "k", n - 1, "x"),
            said="proto-max-bulk-len",
        ),
        "Commands queued by `MULTI`": Rough(
            "models.keys.multi:MAX_QUEUED_BYTES",
            lambda u, n: u.db.keys.pipeline().set("k", "x" * n).execute(),
            low=10_000,
        ),
        "A glob pattern": Exact(
            "models.keys.patterns:MAX_PATTERN_BYTES",
            lambda u, n: u.redis("KEYS", "k" * n),
            low=1000,
        ),
        "A pattern of `PSUBSCRIBE`": Exact(
            "models.keys.commands.pubsub:MAX_PATTERN_BYTES", subscribe
        ),
        "A pattern's length times a name's": Rough(
            "models.keys.patterns:MAX_COMPARISONS",
            lambda u, n: (u.redis("SET", "k" * (n // 100), 1), u.redis("KEYS", f"*{'?' * 98}*")),
            low=100_000,
        ),
        "A negative count of `HRANDFIELD`, `SRANDMEMBER` or `ZRANDMEMBER`": Exact(
            "models.keys.commands.hashes:MAX_DRAWS",
            lambda u, n: (u.redis("HSET", "k", "f", 1), u.redis("HRANDFIELD", "k", -n)),
            low=50,
        ),
        "The elements of `SORT`": Shown(
            "models.keys.commands.sort:MAX_SORTED", "keys/test_sort.py::too_much_is_refused"
        ),
        "Either string of `LCS`; their lengths multiplied": Shown(
            "models.keys.commands.subsequences:MAX_BYTES :MAX_CELLS",
            "keys/test_strings.py::input_past_a_limit_is_refused",
        ),
        "An element of `PFADD`": Shown(
            "models.keys.commands.hyperloglogs:MAX_ELEMENT_BYTES",
            "keys/test_hyperloglogs.py::an_element_past_the_limit_is_refused",
        ),
        "A client's name": Exact(
            "models.keys.commands.connection:MAX_DETAIL_BYTES",
            lambda u, n: u.redis("CLIENT", "SETNAME", "n" * n),
        ),
        "A script's source": Shown(
            "models.keys.scripting.scripts:MAX_SOURCE_BYTES",
            "keys/test_script_guards.py::input_past_a_limit_is_refused",
        ),
        "A script's time": Shown(
            "models.keys.scripting.runtime:MAX_SECONDS",
            "keys/test_script_guards.py::nothing_outlasts_the_time_limit",
        ),
        "A script's memory, its arguments, and each reply": Shown(
            "models.keys.scripting.runtime:MAX_BYTES",
            "keys/test_script_guards.py::nothing_outgrows_the_memory_limit",
        ),
        "A script's writes": Shown(
            "models.keys.scripting.calls:MAX_WRITTEN_BYTES",
            "keys/test_script_guards.py::what_would_crash_or_swell_is_refused",
        ),
        "The parameters that a Lua function names before `...`": Exact(
            "models.keys.scripting.bytecode:MAX_NAMED_BEFORE_VARARGS",
            lambda u, n: u.redis(
                "EVAL", f"local function f({many('p#', n)}, ...) return ... end", 0
            ),
        ),
        "Scripts kept by `SCRIPT LOAD`; by `EVAL`": Shown(
            "models.keys.scripting.scripts:MAX_LOADED_BYTES :MAX_RECENT_BYTES",
            "keys/test_scripts.py::only_scripts_that_came_by_eval_are_forgotten",
        ),
    },
    "Buckets": {
        "A key": Exact(
            "models.buckets.contents:MAX_KEY_BYTES", lambda u, n: u.db.bucket("b").put("k" * n, b"")
        ),
        "A value": Exact(
            "models.buckets.contents:MAX_VALUE_BYTES",
            lambda u, n: u.db.bucket("b").put("k", bytes(n)),
        ),
        "A document's nesting": Exact(
            "models.buckets.contents:MAX_DEPTH",
            lambda u, n: u.db.bucket("b").put("k", nested(lambda inner: {"a": inner}, n)),
        ),
        "The siblings that one put to a ring supersedes": Past(
            "models.buckets.ring.replicas:_MOST_DELETED", supersede
        ),
        "The settings of one `facetdb consistency`": Exact(
            "models.buckets.consistency.plan:MOST_SETTINGS",
            lambda u, n: plan.settings(",".join(map(str, range(1, n + 1))), "1", "1"),
        ),
        "Its replicas": Exact(
            "models.buckets.consistency.plan:MOST_REPLICAS",
            lambda u, n: plan.settings(str(n), "1", "1"),
        ),
    },
}
