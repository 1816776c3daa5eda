"""Running scripts on QuickJS, in a sealed process.

QuickJS cannot interrupt all its built-in functions, and ties a context to one thread.
A context has the language and `prelude.js`: no modules, files, network or Python objects.
"""

import json
import os
import time
from importlib import import_module
from pathlib import Path
from typing import Any

MAX_MEMORY = 256 << 20
MAX_REPLY = 32 << 20

_STACK = 3 << 20
"""Enough to read and write the deepest document."""
_PRELUDE = Path(__file__).with_name("prelude.js").read_text(encoding="utf-8")
_quickjs = import_module("_quickjs")  # The package around it would start a thread.
_serve: Any = None

os.environ["TZ"] = "UTC"
time.tzset()


def answer(request: str, fresh: bool) -> bytes:
    """Both are JSON; see `engine`. A `fresh` request begins a new context."""
    global _serve
    if fresh:
        context = _quickjs.Context()
        context.set_memory_limit(MAX_MEMORY)
        context.set_max_stack_size(_STACK)
        _serve = context.eval(_PRELUDE)
    try:
        reply = str(_serve(request)).encode()
    except (_quickjs.JSException, UnicodeError) as error:
        return json.dumps([139, str(error)[:1000]]).encode()
    if len(reply) > MAX_REPLY:
        return json.dumps([10334, f"its result takes more than {MAX_REPLY >> 20} MB"]).encode()
    return reply
