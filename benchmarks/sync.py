"""Syncing a large bucket: the first time, and when few keys differ, by the bytes on the socket."""

import random
import socket
import threading
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

import facetdb
from benchmarks.harness import Line, agree, duration
from tests import clusters, servers

VALUE_BYTES, A_LOAD = 100, 250_000


def run(folder, scale):
    size, differing = max(100, int(1_000_000 * scale)), max(1, round(100 * scale))
    keys, rng = [f"cart:{n:07}" for n in range(size)], random.Random(0)
    data = size * (len(keys[0]) + VALUE_BYTES)
    with facetdb.open(folder / "laptop.facet") as laptop, clusters.Cluster.create() as cluster:
        carts, start = laptop.bucket("carts"), time.perf_counter()
        for at in range(0, size, A_LOAD):
            carts.put_many({key: rng.randbytes(VALUE_BYTES) for key in keys[at : at + A_LOAD]})
        yield Line(
            f"put_many, {size:,} keys", duration(time.perf_counter() - start), "", "", "", None
        )
        served, on_postgres = folder / "server.facet", cluster.new_url()
        with servers.facetdb_server(served) as server:
            url = f"http://127.0.0.1:{server.ports['http']}"
            yield _measured(f"first sync of {size:,} keys, HTTP", laptop, url, size, data)
            changed = _drift(laptop, served, rng.sample(keys, differing))
            yield _measured(f"{differing} differ, HTTP", laptop, url, differing, data, 0.01)
            _compare(laptop, served, changed)
            yield _measured("none differs, HTTP", laptop, url, 0, data)
        laptop.copy_to(on_postgres)
        changed = _drift(laptop, on_postgres, rng.sample(keys, differing))
        yield _measured(f"{differing} differ, PostgreSQL", laptop, on_postgres, differing, data)
        _compare(laptop, on_postgres, changed)


def _drift(laptop, target, keys):
    """Write each key on one side or the other."""
    with facetdb.open(target) as other:
        for n, key in enumerate(keys):
            bucket = (laptop, other)[n % 2].bucket("carts")
            bucket.put(key, random.randbytes(VALUE_BYTES), bucket.get(key).context)
    return keys


def _compare(laptop, target, keys):
    with facetdb.open(target) as other:
        agree({db.name: [db.bucket("carts").get(k).values for k in keys] for db in (laptop, other)})


def _measured(work, laptop, url, expected, data, most=None):
    port = urlsplit(url).port
    with closing(Meter(port)) as meter:
        start = time.perf_counter()
        report = facetdb.sync(laptop, url.replace(f":{port}", f":{meter.port}"), "carts")
        seconds = time.perf_counter() - start
    agree({"keys that differed": expected, "keys that moved": report.sent + report.received})
    moved = sum(meter.counts)
    return Line(
        work,
        f"{duration(seconds)}, {moved / 1000:,.0f} kB",
        f"keys and values {data / 1000:,.0f} kB",
        f"{moved / data:.3%} of the data",
        f"under {most:.0%}" if most else "",
        most and moved < most * data,
    )


class Meter:
    """A relay on loopback that counts the bytes of both directions."""

    def __init__(self, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.counts = self._listener.getsockname()[1], []
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.counts.append(len(data))
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()
