"""The code blocks of the manual, and following a page as its reader would.

A fence is a language, and then perhaps `outside` or the name of a file that the block is saved as.

    python, sql, cypher, cql, sparql   run in one namespace, or on its `db`
    ini, json, toml, yaml              parsed
    sh                                 each line must succeed
    console                            so must each `$` line, with any output shown; `...` is any
    facetdb                            a script for `facetdb shell`
    text                               output, a synopsis or a diagram; nothing to run

Shell blocks, YAML, and those marked `outside` since they need a server or Java, run only from
`.ci/`. A page's input files are in the folder of its name beside this module.
"""

import json
import re
import shutil
import tomllib
from configparser import ConfigParser
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import facetdb

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

QUERIES = {"sql", "cypher", "cql", "sparql"}
PARSERS = {
    "ini": lambda text: ConfigParser(strict=False).read_string(text),
    "json": json.loads,
    "toml": tomllib.loads,
    "yaml": lambda text: import_module("yaml").safe_load(text),
}
SHELLS = {"sh", "console", "facetdb"}
LANGUAGES = {"python", "text", *QUERIES, *PARSERS, *SHELLS}


class Block(NamedTuple):
    place: str
    language: str
    marks: list
    text: str

    @property
    def is_outside(self):
        return self.language in {*SHELLS, "yaml"} or "outside" in self.marks

    @property
    def file(self):
        return next((mark for mark in self.marks if "." in mark), None)


def blocks(page):
    text, found = page.read_text(encoding="utf-8"), []
    for fence in re.finditer(r"^( *)(```+|~~~+)(.*?)\n(.*?)^\1\2$", text, re.S | re.M):
        language, *marks = fence[3].split() or [""]
        line = text.count("\n", 0, fence.start()) + 1
        body = re.sub(f"(?m)^{fence[1]}", "", fence[4])
        found.append(Block(f"{page.name}:{line}", language, marks, body))
    return found


class Reader:
    """Works in the current folder. Its `with` block ends by checking the page's `db`."""

    def __init__(self, page):
        self.page, self.names = page, {}
        if (inputs := Path(__file__).with_name(page.stem)).is_dir():
            shutil.copytree(inputs, ".", dirs_exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, kind, *exception):
        if isinstance(db := self.names.get("db"), facetdb.Database):
            with db:
                assert kind or db.check() == []

    def follow(self, block):
        if block.file:
            Path(block.file).write_text(block.text, encoding="utf-8")
        if block.language == "python":
            exec(compile(block.text, block.place, "exec"), self.names)
        elif block.language in QUERIES:
            getattr(self.names["db"], block.language)(block.text)
        elif block.language in PARSERS:
            PARSERS[block.language](block.text)
