"""What Tab offers: keywords, and the containers and fields that the shell's user may see.

Names are read outside the transaction, so that a Tab can never make it lose a conflict. A name
with a control character is not offered.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from facetdb.cli.output import printable
from facetdb.cli.shell.commands import COMMANDS
from facetdb.cli.shell.driver import Shell
from facetdb.core.columns import backticked, quote
from facetdb.errors import Error
from facetdb.languages import guessing, names
from facetdb.languages.keywords import KEYWORDS
from facetdb.languages.scripts import COMMAND, statements
from facetdb.languages.table import AUTO, LANGUAGES
from facetdb.models.tables.language.expressions import RESERVED

Offer = tuple[str, str, str]
"""What is matched, what is inserted, and what kind of thing it is."""

_WORD = re.compile(r"[\w$]*\Z")
_QUALIFIER = re.compile(r"(\w*)\.\Z")
_BEFORE_CONTAINER = re.compile(r"\b(?:FROM|JOIN|INTO|UPDATE|TABLE|DESCRIBE)\s+\Z", re.IGNORECASE)
_COLLECTION = re.compile(r"""db(?:\.getCollection\(["'](.*?)["']\)|\.([\w.]+))\.""")
_NEAR = 200


class Names(Completer):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        at, text = document.cursor_position, document.text
        # The x stands for what is yet to be typed, so that there is always a statement.
        found = statements(f"{text[:at]}x{text[at:]}", self._shell.language, is_typed=True)
        earlier = [each for each in found if each.start <= at]
        if not earlier:
            return
        statement = earlier[-1]
        before = text[statement.start : at]
        if before.startswith("\\i "):
            yield from _files(before[3:].lstrip(), event)
            return
        word = _WORD.findall(before[-_NEAR:])[0]
        if statement.language == COMMAND:
            word = before.rpartition(" ")[2]
        before, seen = before.removesuffix(word), set()
        with suppress(Error):
            for name, inserted, kind in self._offers(statement.language, statement.text, before):
                is_match = name.casefold().startswith(word.casefold()) and inserted not in seen
                if is_match and printable(name) == name:
                    seen.add(inserted)
                    is_lower = kind in ("keyword", "Redis") and word.islower()
                    spelled = inserted.lower() if is_lower else inserted
                    yield Completion(spelled, -len(word), display_meta=kind)

    def _offers(self, language: str, text: str, before: str) -> Iterable[Offer]:
        if language == COMMAND:
            return self._of_command(before)
        if not before:
            return _beginnings(self._shell.language if self._shell.language != AUTO else "")
        if language == "mongo":
            return self._of_mongo(text, before)
        if language == "cypher":
            return self._of_cypher(text, before)
        if language in ("sql", "hive", "cql"):
            return self._of_tables(language, text, before)
        return _plain(sorted(KEYWORDS.get(language, ())), "keyword")

    def _of_command(self, before: str) -> Iterable[Offer]:
        if not before:
            listed = [(rf"\{name}", each.summary) for name, each in COMMANDS.items()]
            listed += [(rf"\{name}", each.title) for name, each in LANGUAGES.items()]
            listed.append((rf"\{AUTO}", "Tell the language from the text"))
            return [(name, name, summary) for name, summary in listed]
        name, here = before.strip()[1:], self._shell.session.namespace
        if name == "d":
            return [(e.spelled(here), e.spelled(here), e.model) for e in self._containers()]
        return _plain(COMMANDS[name].choices, "") if name in COMMANDS else ()

    def _of_tables(self, language: str, text: str, before: str) -> Iterator[Offer]:
        found, here = self._containers(), self._shell.session.namespace
        qualifier = _QUALIFIER.search(before[-_NEAR:])
        place = (qualifier[1] if qualifier else here).casefold()
        inside = [each for each in found if each.namespace.casefold() == place]
        wants_container = _BEFORE_CONTAINER.search(before[-_NEAR:]) or (qualifier and inside)
        if not wants_container:
            for entry in _mentioned(found, text):
                for path in self._fields(entry):
                    parent, _, name = path.rpartition(".")
                    if not parent or (qualifier and parent.split(".")[-1].casefold() == place):
                        yield name, _spelled(name, language), printable(entry.name)
        if wants_container or not qualifier:
            yield from ((e.name, _spelled(e.name, language), e.model) for e in inside)
        if not qualifier:
            others = sorted({each.namespace for each in found} - {here})
            yield from ((name, f"{_spelled(name, language)}.", "namespace") for name in others)
        if not (qualifier or wants_container):
            yield from _plain(sorted(KEYWORDS[language]), "keyword")

    def _of_cypher(self, text: str, before: str) -> Iterator[Offer]:
        found = [each for each in self._containers() if each.model == "graph"]
        if before.endswith(":"):
            yield from ((each.name, _spelled(each.name, "cypher"), "graph") for each in found)
            return
        if before.rstrip().endswith((".", "{", ",")):
            for entry in _mentioned(found, text):
                own = (name for name in self._fields(entry) if name not in ("_id", "_from", "_to"))
                yield from ((name, _spelled(name, "cypher"), printable(entry.name)) for name in own)
        if not before.endswith("."):
            yield from _plain(sorted(KEYWORDS["cypher"]), "keyword")

    def _of_mongo(self, text: str, before: str) -> Iterator[Offer]:
        from facetdb.languages import mongo, mongosh

        here = self._shell.session.namespace
        found = [e for e in self._containers() if e.namespace.casefold() == here.casefold()]
        if before == "db.":
            for each in found:
                called = f"getCollection({json.dumps(each.name, ensure_ascii=False)})"
                yield each.name, each.name if each.name.isidentifier() else called, each.model
            yield from _methods(mongo.OF_DATABASE)
        elif _COLLECTION.fullmatch(before):
            yield from _methods(mongo.OF_COLLECTION)
        elif re.search(r"\)\s*\.\Z", before[-_NEAR:]):
            yield from _methods([*mongo.OF_CURSOR, *mongo.ENDINGS])
        elif collection := _COLLECTION.match(text):
            for entry in (each for each in found if each.name in collection.groups()):
                for path in self._fields(entry):
                    is_bare = path.isidentifier() or before.endswith(("'", '"'))
                    spelled = path if is_bare else json.dumps(path, ensure_ascii=False)
                    yield path, spelled, printable(entry.name)
            yield from _methods(mongosh.CONSTRUCTORS)

    def _containers(self) -> list[names.Entry]:
        return names.containers(self._shell.runner)

    def _fields(self, entry: names.Entry) -> list[str]:
        return names.fields(self._shell.runner, entry.namespace, entry.name)


def _beginnings(language: str) -> Iterator[Offer]:
    if language in KEYWORDS:
        yield from _plain(sorted(KEYWORDS[language]), "keyword")
    if not language:
        yield from _plain(sorted(guessing.FIRST_WORDS), "keyword")
    if language in ("", "mongo"):
        yield "db", "db.", "MongoDB"
    if language in ("", "redis"):
        yield from _plain(sorted(guessing.redis_commands()), "Redis")


def _mentioned(entries: list[names.Entry], text: str) -> list[names.Entry]:
    words = {quoted or bare for quoted, bare in re.findall(r'["`](.*?)["`]|(\w+)', text.casefold())}
    return [each for each in entries if each.name.casefold() in words]


def _spelled(name: str, language: str) -> str:
    if language == "cql":
        from facetdb.models.wide.cql.syntax import tokens

        return tokens.quote(name)
    if name.isidentifier() and (language == "cypher" or name.upper() not in RESERVED):
        return name
    return quote(name) if language == "sql" else backticked(name)


def _plain(words: Iterable[str], kind: str) -> list[Offer]:
    return [(word, word, kind) for word in words]


def _methods(methods: Iterable[str]) -> list[Offer]:
    return [(name, f"{name}(", "") for name in methods]


def _files(begun: str, event: CompleteEvent) -> Iterable[Completion]:
    paths = PathCompleter(expanduser=True, file_filter=lambda path: printable(path) == path)
    return paths.get_completions(Document(begun), event)
