import logging
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

import facetdb
from facetdb.core.transaction import Restart
from facetdb.errors import AccessDenied, StorageError
from facetdb.models.keys.commands.table import COMMANDS, Command
from facetdb.models.keys.scripting import runtime, scripts
from tests.security.users import user

CATCHERS = [
    "pcall(f)",
    "xpcall(f, function(e) redis.call('set', 'caught', 1) end)",
    "xpcall(error, f)",
    "coroutine.resume(coroutine.create(f))",
    "pcall(coroutine.wrap(f))",
    "load(f)",
    "pcall(string.gsub, 'a', 'a', f)",
    "pcall(pcall, pcall, f)",
]


@pytest.fixture
def probe(monkeypatch):
    """Adds the command PROBE, which calls the function given."""

    def install(action):
        command = Command("PROBE", lambda keys: action(), 1)
        monkeypatch.setitem(COMMANDS, b"PROBE", command)

    return install


def test_a_script_that_raises_leaves_nothing_and_one_that_returns_an_error_keeps_its_writes(db):
    raising = "redis.call('set', 'raised', 'x') redis.call('incr', 'raised')"
    returning = "redis.call('set', 'returned', 'x') return redis.pcall('incr', 'returned')"

    def run_both(keys):
        for script in (raising, returning):
            with pytest.raises(redis.ResponseError, match="not an integer"):
                keys.eval(script, 0)
        assert keys.keys() == [b"returned"]
        replies = keys.pipeline().flushall().eval(raising, 0).eval(returning, 0).keys()
        assert replies.execute(raise_on_error=False)[-1] == [b"returned"]
        keys.flushall()

    run_both(db.keys)
    with db.transaction() as tx:
        run_both(tx.keys)


@pytest.mark.parametrize("catcher", CATCHERS)
def test_other_exceptions_pass_out_unchanged(db, probe, catcher):
    script = f"redis.call('set', 'k', 1) local function f() redis.pcall('probe') end {catcher}"
    for error in (StorageError("the disk is full"), KeyboardInterrupt(), MemoryError()):

        def fail(error=error):
            raise error

        probe(fail)
        with pytest.raises(type(error)) as raised:
            db.keys.eval(script, 0)
        assert raised.value is error
    assert db.keys.eval("return redis.call('dbsize')", 0) == 0


@pytest.mark.parametrize("error", [Restart(), facetdb.Conflict("lost")], ids=repr)
def test_a_script_that_is_run_again_starts_afresh(db, probe, error):
    errors = [error]

    def fail_once():
        if errors:
            raise errors.pop()

    probe(fail_once)
    script = """
        ARGV[1] = ARGV[1] + 1
        local total = redis.call('incrby', 'n', ARGV[1])
        redis.call('select', 1)
        pcall(redis.call, 'probe')
        return total"""
    assert db.keys.eval(script, 0, 1) == 2
    assert (errors, db.keys.get("n")) == ([], b"2")


def test_an_error_names_its_line_also_in_a_tail_call(db):
    with pytest.raises(redis.ResponseError, match=r"on @user_script:3\.$"):
        db.keys.eval("#!lua\nlocal a = 1\nreturn redis.call('nothing')", 0)
    countdown = "local function f(n) if n == 0 then return 'done' end return f(n - 1) end"
    assert db.keys.eval(f"{countdown} return f(50000)", 0) == b"done"


@pytest.mark.parametrize(
    ("name", "shebang", "complaint"),
    [
        ("EVAL", "#!lua flags=allow-stale,no-writes", "Write commands are not allowed"),
        ("EVAL_RO", "#!lua flags=no-writes", "Write commands are not allowed"),
        ("EVAL_RO", "#!lua", "Can not execute a script with write flag"),
        ("EVAL", "#!lua flags=odd", "Unexpected flag in script shebang: odd"),
        ("EVAL", "#!lua name=x", "Unknown lua shebang option: name=x"),
        ("EVAL", "#!js", "Unexpected engine in script shebang: #!js"),
    ],
)
def test_shebangs(db, name, shebang, complaint):
    with pytest.raises(redis.ResponseError, match=complaint):
        db.keys.execute_command(name, f"{shebang}\nredis.call('set', 'k', 1)", 0)


def test_a_script_has_the_privileges_of_its_caller(db):
    keys = user(db, "SELECT ON kv").keys
    asking = "return {redis.acl_check_cmd('get', 'k'), redis.acl_check_cmd('del', 'k')}"
    assert keys.eval_ro(asking, 0) == [1, None]
    for refused in (keys.script_flush, keys.script_kill, lambda: keys.eval("return 1", 0)):
        with pytest.raises(AccessDenied):
            refused()


def test_locks_work(db):
    with db.keys.lock("job", timeout=10) as lock:
        assert not db.keys.lock("job").acquire(blocking=False)
        lock.extend(5)
        assert db.keys.ttl("job") == 15
    assert not db.keys.exists("job")


def test_log(db, caplog):
    with caplog.at_level(logging.INFO, "facetdb"):
        db.keys.eval("redis.log(redis.LOG_DEBUG, 'a') redis.log(redis.LOG_WARNING, 'b', 1)", 0)
    assert caplog.messages == ["script: 'b 1'"]


def test_only_scripts_that_came_by_eval_are_forgotten(db, monkeypatch):
    monkeypatch.setattr(scripts, "MAX_RECENT_BYTES", 3000)
    monkeypatch.setattr(scripts, "MAX_LOADED_BYTES", 3000)
    loaded = db.keys.script_load("return 'loaded'")
    hot, cold = (db.keys.register_script(f"return '{word}'").sha for word in ("hot", "cold"))
    db.keys.eval("return 'cold'", 0)
    for number in range(30):
        db.keys.eval("return 'hot'", 0)
        db.keys.eval(f"return {number}", 0)
    assert db.keys.script_exists(loaded, hot, cold) == [True, True, False]
    with pytest.raises(redis.ResponseError, match="at most"):
        db.keys.script_load(f"return '{'x' * 3000}'")


def test_threads_run_scripts_at_once(db, probe):
    probe(threading.Barrier(4, timeout=30).wait)
    meeting = db.keys.script_load("redis.call('probe') return ARGV[1]")
    add = db.keys.register_script("redis.call('set', 'n', (redis.call('get', 'n') or 0) + 1)")
    with ThreadPoolExecutor(4) as pool:
        words = [b"a", b"b", b"c", b"d"]
        assert list(pool.map(lambda word: db.keys.evalsha_ro(meeting, 0, word), words)) == words
        list(pool.map(lambda _: add(), range(40)))
    assert db.keys.get("n") == b"40"


def test_a_spinning_script_holds_up_no_reader_and_can_be_killed_for_good(db, probe, monkeypatch):
    monkeypatch.setattr(runtime, "MAX_SECONDS", 60)
    starts = threading.Semaphore(0)
    probe(starts.release)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(db.keys.eval, "redis.call('probe') while true do pcall(next) end", 0)
        assert starts.acquire(timeout=30)
        assert db.keys.script_exists(db.keys.script_load("return 1")) == [True]
        assert db.keys.script_kill()
        with pytest.raises(redis.ResponseError, match="Script killed by user"):
            running.result()
    assert not starts.acquire(blocking=False)


@pytest.mark.sqlite
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_process_runs_scripts(target):
    with facetdb.open(target) as db:
        add = db.keys.register_script("return redis.call('incr', 'n')")
        add()
        if (child := os.fork()) == 0:
            try:
                add()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert add() == 3


def test_patterns_match_in_lua_as_they_do_in_c(new_db, monkeypatch):
    script = """
        local subject, pattern, template, start = unpack(ARGV)
        local function all(...) return cjson.encode({pcall(...)}) end
        local each = string.gmatch(subject, pattern)
        return {
          all(string.find, subject, pattern, start),
          all(string.find, subject, pattern, start, true),
          all(string.match, subject, pattern, start), all(string.gsub, subject, pattern, template),
          all(string.gsub, subject, pattern, {a = 'A', b = false}, start),
          all(string.gsub, subject, pattern, function(_, second) return second end),
          all(each), all(each), all(each),
        }"""
    tokens = [*"aab..*+-?()^$%[]\0", "%a", "%W", "[^a]", "[%]a]", "(.)", "(a*)", "()", "%b()"]
    tokens += ["%f[a]", "%f[%z]", "%1", "%2", f"[{'a' * 50}]"]
    draw = random.Random(4)
    cases = [
        (
            "".join(draw.choices("aaabb1()^ \0]", k=draw.randrange(9))),
            "".join(draw.choices(tokens, k=draw.randrange(6))),
            draw.choice(["x", "%0%1", "%2", "%%", "%"]),
            draw.randrange(-4, 8),
        )
        for _ in range(600)
    ]
    answers = []
    for steps in (10**12, 0):
        monkeypatch.setattr(runtime, "MAX_C_STEPS", steps)
        with new_db() as db, db.transaction() as tx:
            answers.append([(case, tx.keys.eval(script, 0, *case)) for case in cases])
    assert answers[0] == answers[1]
