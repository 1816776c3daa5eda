"""Child processes, for work that cannot be interrupted or may abort: XML, JavaScript, SPARQL."""

import os
import sys


def command(module: str, *arguments: str, isolated: bool = False) -> list[str]:
    """What calls a module's `main(*arguments)` in a new interpreter, with this one's `sys.path`.

    A fork would inherit DuckDB's threads and SQLite's locks, and `multiprocessing` would run the
    user's script again. One that is `isolated` heeds neither the environment nor `site`.
    """
    paths = len(arguments) + 1
    start = f"import sys; sys.path[:] = sys.argv[{paths}:]; "
    start += f"from {module} import main; main(*sys.argv[1:{paths}])"
    options = ("-I", "-S", "-X", "utf8") if isolated else ()
    return [sys.executable, *options, "-c", start, *arguments, *map(os.path.abspath, sys.path)]
