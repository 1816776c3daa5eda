"""What guided fuzzing is slow to find: deep nesting, long tokens, and time that grows too fast.

Each short run of a seed's tokens is repeated thousands of times where it stands, and each pair of
its brackets is nested as often.
"""

import gc
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from fuzz.table import Findings, Target

_TIMES = 1200, 4800, 19_200, 76_800
"""The first is past Python's depth of recursion, and the second past its digits of an integer."""
_SLOW_SECONDS, _NOISE_SECONDS = 0.3, 0.002
_SUSPECT, _STEEP = 5, 9
"""If four times the input takes so many times as long, it is tried larger, and is a finding."""
TOKEN = re.compile(rb"(?:\w+|.) ?", re.DOTALL)
_CLOSERS = dict(zip(b"([{<", b")]}>", strict=True))


class Shape(NamedTuple):
    head: bytes
    repeated: bytes
    middle: bytes = b""
    closer: bytes = b""
    tail: bytes = b""

    def times(self, count: int) -> bytes:
        return self.head + self.repeated * count + self.middle + self.closer * count + self.tail


def shapes(seed: bytes) -> Iterator[Shape]:
    starts = [*(token.start() for token in TOKEN.finditer(seed)), len(seed)]
    opened = []
    for at, start in enumerate(starts[:-1]):
        for end in {start + 1, *starts[at + 1 : at + 4]}:
            yield Shape(seed[:start], seed[start:end], seed[start:])
            yield Shape(seed[:start], seed[start:end])
        if seed[start] in _CLOSERS:
            opened.append(at)
        elif opened and seed[start] == _CLOSERS[seed[starts[opened[-1]]]]:
            opener = opened.pop()
            inside = starts[opener + 1]
            for first in starts[max(opener - 2, 0) : opener + 1]:
                head, closer, tail = seed[:first], seed[start : start + 1], seed[start:]
                yield Shape(head, seed[first:inside], seed[first:start], closer, tail)


def run(target: Target, findings: Findings, chosen: list[Shape], seconds: float) -> int:
    """Say how many of the shapes there was time for."""
    stop = time.process_time() + seconds
    for count, shape in enumerate(chosen):
        if time.process_time() > stop:
            return count
        _stretch(target, findings, shape)
    return len(chosen)


def _stretch(target: Target, findings: Findings, shape: Shape) -> None:
    before = 0.0
    for count in _TIMES:
        data, began = shape.times(count), time.process_time()
        gc.disable()  # Its pauses would pass for growth.
        try:
            target.check(data)
        except Exception as error:
            findings.note_error(error, data)
            return
        finally:
            gc.enable()
        taken = time.process_time() - began
        if before and (taken < _SUSPECT * before or taken < _NOISE_SECONDS):
            return
        if before and taken > _SLOW_SECONDS:
            if taken > _STEEP * before:
                said = f"{shape}\ntook {before:.2f} s, and {taken:.2f} s at four times the size.\n"
                findings.note(f"steep-{shape.repeated.hex():.16}", data, said)
            return
        before = taken
