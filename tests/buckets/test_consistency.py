"""`facetdb consistency`, with a bucket in the engine or lagging replicas in place of a ring."""

import csv
import json
import re
import signal
import threading
import time
from collections import Counter, defaultdict
from fnmatch import fnmatch
from itertools import count
from random import Random
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import facetdb
from facetdb.cli import main
from facetdb.errors import QuorumNotMet
from facetdb.models.buckets.bucket import Got
from facetdb.models.buckets.consistency.history import Write
from facetdb.models.buckets.consistency.plan import Setting, Work
from facetdb.models.buckets.consistency.workload import record
from facetdb.models.buckets.ring import keyspaces

RING = "cassandra://127.0.0.1"
ANOMALIES = ["stale_reads", "read_your_writes_breaches", "monotonic_read_breaches"]


class Lagging:
    """Three replicas, which get a write late unless it waits for them. It keeps its own books.

    Versions carry the whole set of writes that they supersede, and so share nothing with the
    analysis. It cannot see clients read their clocks, so it only bounds the stale reads.
    """

    def __init__(self, failing=0.0):
        self.failing, self.random, self.lock = failing, Random(1), threading.Lock()
        self.now, self.before_call, self.sizes = 0, lambda: None, set()
        self.contexts, self.books = [], defaultdict(Counter)
        self.versions = defaultdict(list)  # Of a key: its value, its past, and when each has it.
        self.acknowledged, self.surely_heard = defaultdict(set), defaultdict(set)
        self.written, self.observed = defaultdict(set), defaultdict(set)
        self.unheard, self.heard_by_last_call = {}, defaultdict(dict)

    def put(self, key, value, context, *, w):
        if key.endswith("warm-up"):
            return ""
        time.sleep(0)  # Let another client in.
        with self.lock:
            me, _, fails = self._begin(key, "writes")
            self.sizes.add(len(value))
            past = {value} | (set() if context is None else self.contexts[int(context)])
            prompt = self.random.sample(range(3), 0 if fails or w == "any" else w)
            due = [self.now + self.random.randrange(40) * (at not in prompt) for at in range(3)]
            if not fails or self.random.random() < 0.5:
                self.versions[key].append((value, past, due))
            if fails:
                raise QuorumNotMet("too few replicas answered")
            self.acknowledged[key].add(value)
            self.written[me, key].add(value)
            self.unheard[me] = key, value
            return self._context(past)

    def get(self, key, *, r):
        if key.endswith("warm-up"):
            return Got([], "")
        time.sleep(0)  # Let another client in.
        with self.lock:
            heard = self.heard_by_last_call[threading.current_thread()].get(key, set())
            me, books, fails = self._begin(key, "reads")
            if fails:
                raise QuorumNotMet("too few replicas answered")
            asked = self.random.sample(range(3), r)
            held = [v for v in self.versions[key] if any(v[2][at] <= self.now for at in asked)]
            superseded = set().union(*(past - {value} for value, past, _ in held))
            values = [value for value, _, _ in held if value not in superseded]
            reflected = superseded.union(values)
            missed = self.acknowledged[key] - reflected
            books["stale at most"] += bool(missed)
            books["stale at least"] += bool(missed & (heard | self.written[me, key]))
            books["read_your_writes_breaches"] += bool(missed & self.written[me, key])
            books["monotonic_read_breaches"] += bool(missed & self.observed[me, key])
            books["reads_with_siblings"] += len(values) > 1
            books["most_siblings"] = max(books["most_siblings"], len(values))
            self.observed[me, key] |= reflected
            return Got(values, self._context(reflected))

    def _begin(self, key, kind):
        me, books = threading.current_thread(), self.books[key.rpartition(" ")[0]]
        self.now += 1
        self.before_call()
        if me in self.unheard:  # A client that calls again has noted its last acknowledgement.
            written, value = self.unheard.pop(me)
            self.surely_heard[written] = self.surely_heard[written] | {value}
        self.heard_by_last_call[me] = dict(self.surely_heard)
        fails = self.random.random() < self.failing
        books[kind] += 1
        books[f"{kind}_failed"] += fails
        return me, books, fails

    def _context(self, past):
        self.contexts.append(past)
        return str(len(self.contexts) - 1)


class Host:
    """Stands where the command would reach a ring, and notes what is there."""

    def __init__(self):
        self.bucket, self.created, self.left = Lagging(), [], set()
        self.while_creating = self.while_dropping = lambda: None

    def create_bucket(self, name, *, ring, n, **options):
        self.while_creating()
        self.created.append((ring, n))
        self.left.add(name)
        return self.bucket

    def describe_ring(self, name):
        return SimpleNamespace(url=f"{RING}/{keyspaces.private_name(name)}")

    def drop_bucket(self, name, *, keep_data):
        self.while_dropping()
        self.left.remove(name)


@pytest.fixture
def host(monkeypatch):
    host = Host()
    for method in ("create_bucket", "describe_ring", "drop_bucket"):
        monkeypatch.setattr(facetdb.Database, method, getattr(host, method))
    return host


@pytest.fixture
def run(host, capsys):
    def run(options, *more, ring=RING):
        with pytest.raises(SystemExit) as exited:
            main(["consistency", ring, *options.split(), *map(str, more)])
        return exited.value.code, *capsys.readouterr()

    return run


def rows_of(out):
    return [json.loads(line) for line in out.splitlines()]


def raising(error):
    def fail():
        raise error

    return fail


def interrupt():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


needs_signals = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="POSIX only")


def test_a_bucket_in_the_engine_has_no_anomaly(db, host, run):
    host.bucket = db.bucket("scratch")
    status, out, _ = run("--n 1,3 --r 1 --w 1 --operations 301 --clients 4 --keys 2 --format jsonl")
    assert (status, host.created, host.left) == (0, [(RING, 3), (RING, 1)], set())
    assert [row["n"] for row in rows_of(out)] == [1, 3]
    for row in rows_of(out):
        assert row["reads"] + row["writes"] == 301
        assert row["read_availability"] == row["write_availability"] == 1
        assert [row[name] for name in ANOMALIES] == [0, 0, 0]
        assert 0 < row["read_p50_ms"] <= row["read_p99_ms"]
        assert row["read_p999_ms"] is row["stale_age_max_ms"] is None
        assert 1 <= row["most_siblings"] <= 4


@pytest.mark.parametrize("clients", [1, 4])
def test_the_counts_are_those_that_lagging_replicas_know_of(host, run, clients):
    host.bucket = Lagging(failing=0.1)
    options = "--r 1,2 --w 1,2,any --operations 400 --keys 3 --value-size 20 --format jsonl"
    status, out, _ = run(options, "--clients", clients)
    rows = {f"N=3 R={row['r']} W={row['w']}": row for row in rows_of(out)}
    assert (status, len(rows), host.bucket.sizes) == (0, 6, {20})
    for setting, row in rows.items():
        books = host.bucket.books[setting]
        least, most = books.pop("stale at least"), books.pop("stale at most")
        assert least <= row["stale_reads"] <= most
        assert least == most or clients > 1
        assert len(books) == 8
        assert {name: row[name] for name in books} == books
        assert row["write_availability"] == pytest.approx(1 - row["writes_failed"] / row["writes"])
    if clients == 1:  # Nothing is then left to the threads' timing.
        assert all(rows["N=3 R=1 W=1"][name] for name in [*ANOMALIES, "reads_failed"])
    assert [rows["N=3 R=2 W=2"][name] for name in ANOMALIES] == [0, 0, 0]


def test_the_seed_alone_fixes_each_clients_calls():
    def calls(seed, failing):
        history = record(Lagging(failing), Setting(3, 1, 1), Work(400, 600, 3, 5, 0.25, 8, seed))
        return [(call.client, call.key, type(call)) for call in history]

    assert calls(1, 0) == calls(1, 0.5) != calls(2, 0)
    assert 75 < sum(kind is Write for _, _, kind in calls(1, 0)) < 125


def test_time_bounds_the_work():
    bucket = Lagging()
    work = Work(1000, 7, 1, 5, 0.5, 8, 0)
    assert len(record(bucket, Setting(3, 1, 1), work, clock=lambda: bucket.now * 10**9)) == 7


def test_the_tables_say_what_could_not_be_measured(host, run):
    host.bucket = Lagging(failing=1)
    status, out, _ = run("--r 1 --w any --operations 30 --writes 1")
    assert status == 0
    assert re.search(r"N=3 R=1 W=any +read +0 +0 +- +too few +too few +too few\n", out)
    assert re.search(r"N=3 R=1 W=any +write +30 +30 +0\.00 +too few", out)
    assert "p99.9 needs 1,000 calls" in out
    assert "30 writes failed with QuorumNotMet" in out


@pytest.mark.parametrize(("failing", "marks"), [(0.1, 8), (1, 0)])
def test_the_plot_stands_alone_and_agrees_with_the_rows(host, run, tmp_path, failing, marks):
    host.bucket, file = Lagging(failing), tmp_path / "plot.svg"
    status, out, _ = run("--r 1 --w 1,2 --operations 300 --clients 1 --format csv --plot", file)
    rows, svg = list(csv.DictReader(out.splitlines())), ElementTree.parse(file).getroot()
    words = " ".join(svg.itertext())
    assert (status, [row["w"] for row in rows]) == (0, ["1", "2"])
    assert len(re.findall(r"p[\d.]+: [\d.]+ ms", words)) == marks
    for row in rows:
        assert f"N=3 R=1 W={row['w']}" in words
        answered = int(row["reads"]) - int(row["reads_failed"])
        assert (f"{row['stale_reads']} of {answered}," if answered else "no read was") in words
    assert "prefers-color-scheme: dark" in words
    assert not re.search(r"href|url\(|<script", file.read_text())
    assert all(0 <= float(each.get("x", 0)) <= float(svg.get("width")) for each in svg)


@pytest.mark.parametrize(
    "options",
    [
        *["--n 0", "--n three", "--n 3,", "--n 100", "--n 3.0", "--n " + "9" * 5000],
        *["--r 0", "--r any", "--r 4", "--r 2 --n 1,3", "--w -1", "--w most", "--w 4"],
        "--r 4 --n 9",
        "--n " + ",".join(map(str, range(1, 20))),
        *["--operations 0", "--operations 1000001", "--seconds 0", "--seconds nan"],
        *["--seconds inf", "--clients 0", "--clients 65", "--keys 0", "--writes 1.5"],
        *["--value-size 7", "--value-size 1048577", "--seed x", "--format xml"],
        *["--plot plot.png", "--plot absent/plot.svg", "--plot folder.svg"],
    ],
    ids=lambda options: options[:24],
)
def test_a_bad_option_is_refused_by_name_first(host, run, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.svg").mkdir()
    status, out, err = run(options)
    assert (bool(status), out, host.created) == (True, "", [])
    assert options.split()[0] in err


@pytest.mark.parametrize(
    ("mishap", "status", "said"),
    [
        (raising(facetdb.AccessDenied("not allowed")), 1, "facetdb: not allowed"),
        pytest.param(interrupt, 130, "Dropped", marks=needs_signals),
    ],
)
def test_a_run_that_is_cut_short_drops_its_bucket_and_keeps_what_it_finished(
    host, run, mishap, status, said
):
    calls, running = count(), []
    host.bucket.before_call = lambda: next(calls) == 210 and mishap()
    host.while_dropping = lambda: running.extend(each.name for each in threading.enumerate())
    ended, out, err = run("--r 1 --w 1,2 --operations 200 --format jsonl")
    assert (ended, host.left, [row["w"] for row in rows_of(out)]) == (status, set(), ["1"])
    assert said in err
    assert not any(name.startswith("facetdb-client") for name in running)


@needs_signals
@pytest.mark.parametrize("moment", ["while_creating", "while_dropping"])
def test_an_interrupt_cuts_short_neither_creating_nor_dropping(host, run, moment):
    setattr(host, moment, interrupt)
    status, _, err = run("--r 1 --w 1 --operations 10")
    assert (status, len(host.created), host.left) == (130, 1, set())
    assert "Dropped" in err


@pytest.mark.parametrize(
    ("ring", "said"), [(f"{RING}/shop", "names a keyspace"), ("shop.facet", "cassandra://")]
)
def test_a_url_that_is_not_a_whole_ring_is_refused(host, run, ring, said):
    status, out, err = run("", ring=ring)
    assert (status, out, host.created, err.count("\n")) == (1, "", [], 1)
    assert said in err


def test_a_ring_that_refuses_the_bucket_is_not_said_to_have_it(host, run):
    host.while_creating = raising(facetdb.StorageError("no node answers"))
    status, out, err = run("")
    assert (status, out, err.splitlines()[1:]) == (1, "", ["facetdb: no node answers"])


@pytest.mark.parametrize("is_cut_short", [False, True])
def test_what_cannot_be_dropped_is_named(host, run, is_cut_short):
    host.while_dropping = raising(facetdb.StorageError("no node answers"))
    if is_cut_short:
        host.bucket.before_call = raising(facetdb.AccessDenied("not allowed"))
    status, out, err = run("--r 1 --w 1 --operations 10")
    [name] = host.left
    assert (status, "N=3 R=1 W=1" in out) == (1, not is_cut_short)
    [keyspace] = re.findall(r"DROP KEYSPACE IF EXISTS (\w+)\n", err)
    assert name in keyspace
    assert fnmatch(keyspace, re.search(r"Creating the scratch keyspace (\S+)", err)[1])
    assert "no node answers" in err
    assert ("not allowed" if is_cut_short else "could not drop") in err.splitlines()[-1]
