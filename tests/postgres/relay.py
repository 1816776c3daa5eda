"""A TCP relay on loopback, in front of a test's own server, that can lose one round trip."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self._server_port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._plan = None
        self._sockets = []
        self.refusing = False
        self.flowing = threading.Event()
        """While it is clear, requests are held, as by a server that hangs."""
        self.flowing.set()
        self.cuts = 0
        self.deliver_late = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, marker, how):
        """Hang up on the next request that holds `marker`.

        With "request" the server never gets it. With "reply" it does, and its answer is lost; so
        too with "for good", after which nothing gets through. With "late" it gets it only when
        `deliver_late` is called.
        """
        self._plan = marker, how

    def close(self):
        self.flowing.set()
        for each in [self._listener, *self._sockets]:
            _hang_up(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.refusing:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._sockets += client, server
                muted = threading.Event()
                for pump in (self._requests, self._replies):
                    threading.Thread(target=pump, args=(client, server, muted), daemon=True).start()

    def _requests(self, client, server, muted):
        with suppress(OSError):
            while data := client.recv(1 << 20):
                self.flowing.wait()
                if self._plan and self._plan[0] in data:
                    (_, how), self._plan = self._plan, None
                    self.cuts += 1
                    self.refusing = how == "for good"
                    muted.set()
                    if how == "late":
                        self.deliver_late = lambda data=data: self._deliver(server, data)
                    if how in ("request", "late"):
                        _hang_up(client)
                        return
                server.sendall(data)
        _hang_up(server)

    def _replies(self, client, server, muted):
        with suppress(OSError):
            while (data := server.recv(1 << 20)) and not muted.is_set():
                client.sendall(data)
        _hang_up(client)
        self._answered.set()

    def _deliver(self, server, data):
        self._answered = threading.Event()
        server.sendall(data)
        assert self._answered.wait(60)

    _answered = threading.Event()


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
