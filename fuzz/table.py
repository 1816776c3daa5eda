"""The table of targets, and what counts as a finding."""

import importlib
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import facetdb

SOURCE = Path(facetdb.__file__).parent


class Target(NamedTuple):
    run: Callable[[bytes], object]
    sources: str
    """Patterns for the files of its parser. They are instrumented, and give the dictionary."""
    seeds: list[bytes]
    """None of them is refused."""

    def check(self, data: bytes) -> None:
        """A parser may refuse anything, but only with an error of FacetDB's."""
        with suppress(facetdb.Error):
            self.run(data)

    def files(self) -> list[Path]:
        found = (path for each in self.sources.split() for path in sorted(SOURCE.glob(each)))
        return list(filter(Path.is_file, found))


_TARGETS: dict[str, Target] = {}


def target(sources: str, *seeds: str | bytes):
    def register(run):
        name = run.__name__.strip("_").replace("_", "-")
        _TARGETS[name] = Target(run, sources, [s.encode() if type(s) is str else s for s in seeds])
        return run

    return register


def targets() -> dict[str, Target]:
    for module in ("codecs", "sessions", "languages", "values"):
        importlib.import_module(f"fuzz.{module}")
    return _TARGETS


def text(data: bytes) -> str:
    return data.decode(errors="ignore")


def typed(data: bytes) -> str:
    """Text from a Python program, in which DEL stands for half of a surrogate pair."""
    return text(data).replace("\x7f", "\ud83d")


def chosen(choices: Iterable, data: bytes):
    """The choice that the first word spells, or else one that it hashes to; and the rest."""
    word, _, rest = data.partition(b" ")
    spelled = {str(each).replace(" ", ""): each for each in choices}
    return spelled.get(text(word)) or [*spelled.values()][sum(word) % len(spelled)], rest


class Findings:
    """One file for each kind of fault, with the shortest input that showed it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._sizes = folder, {}

    def __len__(self) -> int:
        return len(self._sizes)

    def note(self, kind: str, data: bytes, details: str) -> None:
        if len(data) < self._sizes.get(kind, len(data) + 1):
            self._sizes[kind] = len(data)
            (self._folder / f"{kind}.input").write_bytes(data)
            (self._folder / f"{kind}.txt").write_text(details, errors="backslashreplace")

    def note_error(self, error: Exception, data: bytes) -> None:
        if isinstance(error, AssertionError) and error.__cause__:
            error = error.__cause__
        frames = traceback.extract_tb(error.__traceback__)
        ours = [each for each in frames if Path(each.filename).is_relative_to(SOURCE)] or frames
        last = ours[len(ours) // 2 if isinstance(error, RecursionError) else -1]
        line = "" if isinstance(error, RecursionError) else f"-{last.lineno}"
        details = "".join(traceback.format_exception(error, limit=-8))
        self.note(f"{type(error).__name__}-{Path(last.filename).stem}{line}", data, details)
