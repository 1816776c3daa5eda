"""What a client held in the server goes when it does, without waiting for the garbage collector."""

import gc
import socket
import struct
import tracemalloc

import pytest

from tests.servers import until

_SIZE = 8 << 20
_STARTUP = b"\0\3\0\0user\0owner\0\0"
_HELLO = b"\xb1\x01\xa1\x8auser_agent\x81t"

# What comes before the body of a large request. The server answers each part but the last.
BEGINNINGS = {
    "redis": [b"PING\r\n", b"*2\r\n$4\r\nECHO\r\n$%d\r\n" % (2 * _SIZE)],
    "postgres": [
        struct.pack(">i", len(_STARTUP) + 4) + _STARTUP,
        struct.pack(">ci", b"Q", 2 * _SIZE),
    ],
    "mongo": [struct.pack("<5i", 2 * _SIZE, 1, 0, 2013, 0)],
    "bolt": [
        b"\x60\x60\xb0\x17\0\0\0\5" + bytes(12),
        struct.pack(">H", len(_HELLO)) + _HELLO + bytes(2),
        b"",
    ],
    "cql": [
        b"\4\0\0\0\1\0\0\0\x16\0\1\0\x0bCQL_VERSION\0\0053.0.0",
        struct.pack(">BBhBi", 4, 0, 1, 7, 2 * _SIZE),
    ],
    "http": [
        b"POST /sparql HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/sparql-query\r\n"
        b"Content-Length: %d\r\n\r\n" % (_SIZE + 1)
    ],
}


@pytest.mark.parametrize("protocol", BEGINNINGS)
def test_half_a_request_is_freed_at_once(server, protocol):
    def begin():
        client = socket.create_connection(("127.0.0.1", server.ports[protocol]), timeout=30)
        *greetings, head = BEGINNINGS[protocol]
        for part in greetings:
            client.sendall(part)
            assert client.recv(4096)
        client.sendall(head)
        return client

    def held():
        return tracemalloc.get_traced_memory()[0]

    body = b"\xff" * _SIZE
    with begin() as client:  # The first loads the protocol's modules.
        client.shutdown(socket.SHUT_WR)
        while client.recv(4096):
            pass
    gc.disable()
    tracemalloc.start()
    try:
        with begin() as client:
            client.sendall(body)
            until(lambda: held() > _SIZE * 0.9)
        until(lambda: held() < _SIZE / 2)
    finally:
        tracemalloc.stop()
        gc.enable()
