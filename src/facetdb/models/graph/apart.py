"""Running an algorithm in a child process, since nothing can stop or run beside rustworkx."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from facetdb.core import children
from facetdb.errors import QueryError

_LOOK_SECONDS = 0.05


def scores_apart(function: Callable[[Any], Any], graph: Any, check: Callable[[], None]) -> Any:
    """`dict(function(graph))`. `check` is called now and then, and stops it by raising."""
    given, command = pickle.dumps((function, graph)), children.command(__name__)
    # Pipes keep the graph off the disk. `communicate` cannot go on sending after a timeout.
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
        ThreadPoolExecutor(1) as thread,
    ):
        try:
            exchange = thread.submit(child.communicate, given)
            while not exchange.done():
                check()
                wait([exchange], _LOOK_SECONDS)
        finally:
            child.kill()
    if child.returncode:
        raise QueryError(f"the process that ran the algorithm ended with {child.returncode}")
    return pickle.loads(exchange.result()[0])


def main() -> None:
    function, graph = pickle.load(sys.stdin.buffer)
    pickle.dump(dict(function(graph)), sys.stdout.buffer)
