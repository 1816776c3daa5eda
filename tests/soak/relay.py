"""A loopback relay through which a stock driver can be made to vanish at any moment."""

import selectors
import socket
import struct
import threading
from contextlib import suppress

REQUEST, REPLY = "request", "reply"


class Relay:
    """Once it is cut it stays so, and the driver cannot tidy up behind itself."""

    def __init__(self, port, *, resets):
        """If it `resets`, the server sees a reset instead of an end of file."""
        self.is_cut = False
        self._target, self._resets, self._armed = port, resets, None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def cut_within(self, direction):
        """Pass on half of the next `REQUEST` or `REPLY`, and no more."""
        self._armed = direction

    def cut(self):
        self.is_cut = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # Which wakes the thread.
        self._thread.join()

    def _run(self):
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            with suppress(OSError):
                while not self.is_cut:
                    self._serve(selector, selector.select()[0][0])
            for key in list(selector.get_map().values()):
                # A client is always reset: cassandra-driver spins on half a reply and an end.
                if self._resets or (key.data and key.data[1] == REQUEST):
                    key.fileobj.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
                key.fileobj.close()

    def _serve(self, selector, ready):
        if ready.fileobj is self._listener:
            client, _ = self._listener.accept()
            server = socket.create_connection(("127.0.0.1", self._target))
            selector.register(client, selectors.EVENT_READ, (server, REQUEST))
            selector.register(server, selectors.EVENT_READ, (client, REPLY))
            return
        other, direction = ready.data
        with suppress(ConnectionError):
            if data := ready.fileobj.recv(1 << 16):
                self.is_cut |= direction == self._armed
                other.sendall(data[: len(data) // 2] if self.is_cut else data)
                return
        for each in (ready.fileobj, other):
            selector.unregister(each)
            each.close()
