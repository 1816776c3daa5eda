"""The program that runs what users wrote: their queries of XML, and their JavaScript.

    frame   = length (8 bytes) | a value in `marshal`'s format
    request = (seconds allowed, arguments for the `answer` of the module that it was started with)
    reply   = (None, result), or (SQLSTATE, message)

Once that module is loaded, the process gives up opening anything, be it a file or a socket. It has
no environment, and leaves no core dump. It ends with its parent, when idle, and when it overruns.
"""

import marshal
import os
import signal
import sys
from importlib import import_module
from typing import IO, Any

from facetdb.errors import Error

IDLE_SECONDS = 120
MAX_MEMORY = 4 << 30
MAX_REPLY = 256 << 20


def send(stream: IO[bytes], frame: bytes) -> None:
    stream.write(len(frame).to_bytes(8))
    stream.write(frame)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Raises `EOFError` if the other side has gone."""
    return marshal.loads(stream.read(int.from_bytes(stream.read(8))))


def main(module: str) -> None:
    import fcntl
    import resource

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Nobody uses this pipe, so its only SIGIO comes when the parent is gone. On Linux that kills.
    lifeline = os.dup(2)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    for printed in (1, 2):  # Whatever a library prints must not pass for a reply.
        os.dup2(os.open(os.devnull, os.O_WRONLY), printed)
    answer = import_module(module).answer
    limits = {resource.RLIMIT_NOFILE: 0, resource.RLIMIT_CORE: 0}
    if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
        limits[resource.RLIMIT_DATA] = MAX_MEMORY
    for limit, most in limits.items():
        resource.setrlimit(limit, (most, most))
    while True:
        signal.alarm(IDLE_SECONDS)
        seconds, arguments = receive(requests)
        signal.alarm(int(seconds) + 2)  # In case nobody is left to kill it.
        try:
            reply = marshal.dumps((None, answer(*arguments)))
        except Error as error:
            reply = marshal.dumps((error.sqlstate, str(error)))
        if len(reply) > MAX_REPLY:
            reply = marshal.dumps(("54000", f"the result takes more than {MAX_REPLY >> 20} MB"))
        send(replies, reply)
