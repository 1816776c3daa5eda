"""Coverage-guided fuzzing, by atheris. It goes on after a finding."""

import ast
import gc
import os
import random
import re
import sys
import time
from pathlib import Path
from types import FunctionType

from fuzz.stretching import TOKEN
from fuzz.table import Findings, Target

MAX_INPUT = 2048
SLOW_SECONDS = 2.0
"""Of processor time, for one input."""

_EDGES = [
    *("0", "-1", "1e999", "1e-9999999999999999999", "NaN", "9" * 20, "9" * 40, "2147483648"),
    *("²", "٣", "ß", "İ", "\u2028", "\ufeff", "\U0001f600", r"\ud800", r"\U00110000", "%00"),
    *("0001-01-01", "9999-12-31", "23:59:60", "+23:59"),
]
_WORD = re.compile(r"[\w$]{2,32}")


def dictionary(target: Target) -> set[bytes]:
    """The words of the parser's own tables and grammars, and of its seeds."""
    words = {token for seed in target.seeds for token in TOKEN.findall(seed)}
    for path in target.files():
        if path.suffix == ".lark":
            words |= {each.encode() for each in re.findall(r'"([^"\s]+)"', path.read_text())}
            continue
        nodes = list(ast.walk(ast.parse(path.read_text())))
        prose = {id(each.value) for each in nodes if isinstance(each, ast.Expr)}
        for node in nodes:
            value = node.value if isinstance(node, ast.Constant) and id(node) not in prose else None
            if isinstance(value, bytes):
                words.add(value)
            elif isinstance(value, str) and (value.isupper() or " " not in value):
                words |= {each.encode(errors="replace") for each in (value, *_WORD.findall(value))}
    return {each for each in words if 0 < len(each) <= 48}


def run(target: Target, folder: Path, options: list[str]) -> None:
    """It ends the process. `options` are libFuzzer's."""
    import atheris

    files = set(map(str, target.files()))
    for each in gc.get_objects():
        if type(each) is FunctionType and each.__code__.co_filename in files:
            atheris.instrument_func(each)
    gc.freeze()
    (corpus := folder / "corpus").mkdir(exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    findings, words = Findings(folder), sorted(dictionary(target))
    rng = random.Random()

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        """Half of the time by whole tokens, since changing a byte seldom keeps a sentence whole."""
        if seed % 2 or not (tokens := TOKEN.findall(data)):
            return atheris.Mutate(data, most)
        rng.seed(seed)
        at, other = rng.randrange(len(tokens)), rng.randrange(len(tokens))
        word, run = rng.choice(words), tokens[other : other + rng.randint(1, 6)]
        new = rng.choice([[], run, [word], [word, b" "], [rng.choice(_EDGES).encode()]])
        tokens[at : at + rng.choice([0, 1, 1, 2])] = new
        return b"".join(tokens)[:most]

    def one(data: bytes) -> None:
        began = time.process_time()
        try:
            target.check(data)
        except Exception as error:
            findings.note_error(error, data)
        if (seconds := time.process_time() - began) > SLOW_SECONDS:
            findings.note("slow", data, f"It took {seconds:.1f} s.\n")

    fixed = f"-max_len={MAX_INPUT}", "-timeout=60", "-print_final_stats=1", "-len_control=100"
    os.chdir(folder)
    atheris.Setup([sys.argv[0], *fixed, *options, corpus.name], one, custom_mutator=mutate)
    atheris.Fuzz()
