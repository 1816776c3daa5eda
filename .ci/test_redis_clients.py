"""Programs written for Redis, unchanged but for the URL."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import redis
import redis.asyncio
import rq
from outside import CLIENTS, output

import facetdb
from tests.servers import until


def environment(url):
    return {**os.environ, "REDIS_URL": url, "PYTHONPATH": str(CLIENTS)}


@pytest.fixture(params=["guest", "user"])
def url(request, ours, target):
    """Of a server without users, or for a user with ALL on kv from whom some keys are hidden."""
    if request.param == "guest":
        return ours.url
    with facetdb.open(target) as db:
        db.sql("CREATE USER ana PASSWORD 'pw'; GRANT ALL ON kv TO ana; LABEL KEYS 'ops:*' AS 'ops'")
    return ours.url.replace("//", "//ana:pw@")


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py(ours, protocol):
    with redis.from_url(f"{ours.url}/1", protocol=protocol, client_name="app") as client:
        assert client.client_info()["name"] == "app"
        with client.lock("lock", timeout=30):
            assert not client.lock("lock").acquire(blocking=False)
        assert client.pipeline().hset("h", "f", 1).hgetall("h").execute() == [1, {b"f": b"1"}]
        client.mset(dict.fromkeys(range(500), "v"))
        assert len(set(client.scan_iter())) == client.info()["db1"]["keys"] == 501


@pytest.mark.parametrize("protocol", [2, 3])
def test_redis_py_with_asyncio(ours, protocol):
    async def main():
        async with redis.asyncio.from_url(ours.url, protocol=protocol) as client:
            counts = await asyncio.gather(*(client.incr("n") for _ in range(50)))
            popping = asyncio.create_task(client.brpop("q"))
            async with client.pubsub() as listener, client.lock("lock"):
                await listener.subscribe("c")
                await listener.get_message(timeout=30)
                await client.pipeline().publish("c", "m").lpush("q", "job").execute()
                message = await listener.get_message(timeout=30)
            return sorted(counts), message["data"], list(await popping)

    assert asyncio.run(main()) == (list(range(1, 51)), b"m", [b"q", b"job"])


def test_redis_cli(ours):
    def cli(*words, **options):
        return output("redis-cli", "-h", "127.0.0.1", "-p", ours.port, *words, **options)

    assert "errors: 0, replies: 2000" in cli("--pipe", input="INCR n\r\nRPUSH l x\r\n" * 1000)
    assert cli(input="MULTI\nGET n\nLLEN l\nEXEC\n").split()[-2:] == ["1000", "1000"]
    assert cli("-3", "--json", "CONFIG", "GET", "appendfsync") == '{"appendfsync":"always"}\n'
    assert sorted(cli("--scan").split()) == ["l", "n"]
    assert "Biggest   list found '\"l\"' has 1000 items" in cli("--bigkeys")


def test_redis_cli_logs_in(ours, target):
    def cli(*words):
        return output("redis-cli", "-h", "127.0.0.1", "-p", ours.port, *words).strip()

    with facetdb.open(target) as db:
        db.sql("CREATE USER ana PASSWORD 'pw'; GRANT ALL ON KEYS 'a:*' TO ana")
    login = "--user", "ana", "--pass", "pw", "--no-auth-warning"
    assert cli("PING") == "NOAUTH Authentication required."
    assert cli(*login, "-3", "SET", "a:1", "v") == "OK"
    assert cli(*login, "--scan") == "a:1"
    assert cli(*login, "GET", "b").startswith("NOPERM")


def test_redis_benchmark(ours):
    printed = output("redis-benchmark", "-h", "127.0.0.1", "-p", ours.port, "-n", 500, "--csv")
    assert "WARNING" not in printed
    assert '"MSET (10 keys)"' in printed
    with redis.from_url(ours.url) as client:
        assert client.get("counter:__rand_int__") == b"500"


def finished(jobs):
    return [(job.get_status(), job.return_value()) for job in jobs]


def test_an_rq_worker(url):
    with redis.from_url(url) as client:
        queue = rq.Queue(connection=client)
        command = [Path(sys.executable).with_name("rq"), "worker", "--url", url]
        with subprocess.Popen([*command, "--max-jobs", "4"]) as worker:
            try:
                until(lambda: client.info("clients")["blocked_clients"], 90)
                jobs = [queue.enqueue("operator.truediv", 6, n) for n in (0, 2, 3)]
                jobs.append(queue.enqueue("operator.neg", 1, depends_on=jobs[-1]))
                # Its exit may take a minute more, by a race between RQ and redis-py's thread.
                until(lambda: jobs[-1].is_finished and not rq.Worker.count(client), 90)
            finally:
                worker.kill()
        assert finished(jobs) == [("failed", None), *(("finished", n) for n in (3, 2, -1))]


def test_an_rq_worker_with_no_server(target):
    program = "import facetdb, rq, sys\nkeys = facetdb.open(sys.argv[1]).keys\n"
    program += "rq.Worker(['default'], connection=keys).work(burst=True)"
    with facetdb.open(target) as db:
        jobs = [rq.Queue(connection=db.keys).enqueue("operator.neg", n) for n in (1, 2)]
        output(sys.executable, "-c", program, target, timeout=90)
        assert finished(jobs) == [("finished", -1), ("finished", -2)]


def test_a_celery_worker(url):
    command = [sys.executable, "-m", "celery", "-A", "celery_app", "worker", "--concurrency", "2"]
    with subprocess.Popen(command, env=environment(url)) as worker:
        try:
            caller = CLIENTS / "celery_app.py"
            printed = output(sys.executable, caller, env=environment(url), timeout=200)
        finally:
            worker.terminate()
    assert "single 5, chord 90, failure ZeroDivisionError, workers 1" in printed


def test_djangos_cache(url):
    assert "ok" in output(sys.executable, CLIENTS / "django_cache.py", env=environment(url))


def test_ioredis(url, tmp_path):
    output("npm", "install", "--prefix", tmp_path, "--no-audit", "--no-fund", "ioredis@6")
    program = shutil.copy(CLIENTS / "ioredis.mjs", tmp_path)
    assert "ok" in output("node", program, env=environment(url), timeout=90)
