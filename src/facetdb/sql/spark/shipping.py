"""Python code for executors that have only PySpark, and their errors on the way back.

The source of the few modules that a task imports goes with the task, and is used only where they
are not installed. The user's own modules, which no package has installed, go by value.
"""

from __future__ import annotations

import ast
import sys
import sysconfig
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from facetdb.errors import InvalidArgument

Sources = dict[str, tuple[bool, bytes]]
"""For each module: whether it is a package, and its compressed text."""

_ROOTS = (
    *(f"facetdb.sql.mapreduce.{name}" for name in ("work", "pieces", "streaming")),
    *("facetdb.sql.spark.tasks", "facetdb.core.scalars", "bson"),
)
_LIBRARIES = tuple(map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")))
_lock = threading.Lock()


def shipped(task: Callable[..., Any], own: Iterable[Any] = ()) -> Callable[..., Any]:
    """`task` as a function that can be unpickled anywhere. `own` are the user's functions in it."""
    sources, pickled, loaded = _sources(), _pickled(task, own), list[Any]()

    def load() -> None:  # It is nested, and uses no global of ours, so that it goes by value.
        import pickle
        from importlib.machinery import ModuleSpec

        class Finder:
            of_facetdb = True

            def find_spec(self, name: str, *_: Any) -> Any:
                held = sources.get(name)
                return held and ModuleSpec(name, self, is_package=held[0])  # type: ignore[arg-type]

            def create_module(self, spec: Any) -> None:
                return None

            def exec_module(self, module: Any) -> None:
                text = zlib.decompress(sources[module.__name__][1])
                exec(compile(text, module.__name__, "exec"), vars(module))

        if not any(hasattr(each, "of_facetdb") for each in sys.meta_path):
            sys.meta_path.append(Finder())
        loaded.append(pickle.loads(pickled))

    def call(*arguments: Any) -> Any:
        if not loaded:
            load()
        return loaded[0](*arguments)

    return call


def _pickled(task: Any, own: Iterable[Any]) -> bytes:
    import cloudpickle

    with _lock:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [each for each in _beside(own) if each.__name__ not in registered]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return bytes(cloudpickle.dumps(task))
        except Exception as error:
            said = f"a function cannot be sent to Spark with what it refers to: {error}"
            raise InvalidArgument(said) from None
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def _beside(functions: Iterable[Any]) -> list[ModuleType]:
    """The modules that lie in or under the folders of these functions' own."""
    folders = set()
    for function in functions:
        while isinstance(function, partial):
            function = function.func
        name = getattr(function, "__module__", None) or ""
        for each in (name, name.partition(".")[0]):
            if (file := _own_file(sys.modules.get(each))) is not None:
                folders.add(file.parent)
    return [
        module
        for name, module in list(sys.modules.items())
        if (file := _own_file(module)) is not None
        and module.__name__ == name
        and name.partition(".")[0] not in ("facetdb", "__main__")
        and not folders.isdisjoint(file.parents)
    ]


def _own_file(module: ModuleType | None) -> Path | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not isinstance(file, str) or file.startswith(_LIBRARIES) or "-packages" in file:
        return None
    return Path(file) if file.endswith(".py") else None


@cache
def _sources() -> Sources:
    """Our packages are empty there, unless they are imported for what they define."""
    found: Sources = {}
    waiting = [*_ROOTS, "cloudpickle"]
    while waiting:
        if (name := waiting.pop()) not in found and (file := _file_of(name)) is not None:
            text = file.read_bytes()
            found[name] = file.name == "__init__.py", zlib.compress(text)
            waiting += _imported(name, file, text)
    for name in list(found):
        while name := name.rpartition(".")[0]:
            found.setdefault(name, (True, zlib.compress(b"")))
    return found


def _file_of(name: str) -> Path | None:
    top, *rest = name.split(".")
    spec = find_spec(top)
    path = Path(spec.origin or "").parent.joinpath(*rest) if spec else Path()
    files = (path / "__init__.py", path.with_name(f"{path.name}.py")) if spec else ()
    return next(filter(Path.is_file, files), None)


def _imported(name: str, file: Path, text: bytes) -> Iterator[str]:
    if not name.startswith("facetdb."):  # A library in plain Python goes whole.
        beside = file.parent.glob("*.py") if "." not in name else ()
        yield from (f"{name}.{each.stem}" for each in beside if each.stem != "__init__")
        return
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("facetdb."):
            members = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from members
            if not all(map(_file_of, members)):
                yield str(node.module)
