"""The prompt: editing, highlighting and history."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from facetdb.cli.output import printable
from facetdb.cli.shell.commands import BARE
from facetdb.cli.shell.completion import Names
from facetdb.cli.shell.driver import Shell
from facetdb.core.catalog import MAIN
from facetdb.languages.keywords import KEYWORDS
from facetdb.languages.scripts import COMMAND, Statement, statements
from facetdb.languages.secrets import has_secret
from facetdb.languages.table import AUTO, LANGUAGES

_STYLE = Style.from_dict(
    {
        "prompt": "bold",
        "transaction": "ansiyellow bold",
        "lost": "ansired bold",
        "faint": "ansibrightblack",
        "comment": "ansibrightblack italic",
        "keyword": "ansiblue bold",
        "string": "ansigreen",
        "number": "ansicyan",
        "variable": "ansimagenta",
        "bottom-toolbar": "noreverse ansibrightblack",
    }
)
_MAX_HIGHLIGHTED = 20_000


class _Cleared(Exception):
    """Ctrl-C at the prompt. `KeyboardInterrupt` is left to mean that the process must end."""


def converse(shell: Shell, *, remembers: bool) -> None:
    prompt: PromptSession[str] = PromptSession(
        lambda: _prompt(shell),
        multiline=True,
        prompt_continuation=lambda width, *_: [("class:faint", "... ".rjust(width))],
        bottom_toolbar=lambda: _advice(shell, prompt.default_buffer.text),
        lexer=_Highlighter(shell),
        completer=Names(shell),
        complete_while_typing=False,
        reserve_space_for_menu=6,
        history=_history(shell, remembers),
        key_bindings=_keys(shell),
        style=_STYLE,
        enable_suspend=True,
        interrupt_exception=_Cleared,
        output=create_output(always_prefer_tty=True),
    )
    kept = " It is encrypted, so no history is kept." * shell.is_encrypted
    shell.printer.say(f"FacetDB, on {shell.db.name}.{kept}", "")
    shell.printer.say(r"Type \? for help, \d to see what is here, and \q to leave.", "dim")
    while not shell.has_quit:
        try:
            text = prompt.prompt()
        except _Cleared:
            continue
        except EOFError:
            return
        try:
            shell.run_entry(text)
        except Exception:  # A fault of ours must not cost the user an open transaction.
            shell.printer.complain("Internal error: ", traceback.format_exc().rstrip())


def _prompt(shell: Shell) -> StyleAndTextTuples:
    session, name = shell.session, Path(shell.db.name.partition("?")[0]).stem.strip(":")
    place = f"{shell.user}@" * bool(shell.user) + name
    place += f"/{session.namespace}" * (session.namespace != MAIN)
    place += f" {shell.language}" * (shell.language != AUTO)
    parts: StyleAndTextTuples = [("class:prompt", printable(place))]
    if session.is_lost:
        parts.append(("class:lost", " (conflict)"))
    elif session.in_transaction:
        parts.append(("class:transaction", " (transaction)"))
    if session.in_multi:
        parts.append(("class:transaction", " (multi)"))
    return [*parts, ("class:prompt", "> ")]


def _last(shell: Shell, text: str) -> Statement | None:
    found = list(statements(text, shell.language, is_typed=True))
    return found[-1] if found and found[-1].text.lower() not in BARE else None


def _advice(shell: Shell, text: str) -> str:
    """Which language the text will be read in, before it is."""
    last = _last(shell, text[:_MAX_HIGHLIGHTED])
    if last is None or last.language == COMMAND or len(text) > _MAX_HIGHLIGHTED:
        return " "
    language = LANGUAGES[last.language]
    lacking = "it goes on until its brackets close" if language.by_line else "end it with ;"
    return f"{language.title}: {'Enter runs it' if last.is_ended else lacking}"


def _keys(shell: Shell) -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=has_focus("DEFAULT_BUFFER"))
    def run_or_go_on(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        last = _last(shell, buffer.text)
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif last is None or last.is_ended:
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    return keys


class _Highlighter(Lexer):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        text, done = document.text, 0
        parts: StyleAndTextTuples = []
        for each in statements(text[:_MAX_HIGHLIGHTED], self._shell.language, is_typed=True):
            if each.language == COMMAND:
                continue
            for token in _tokens(each.language).finditer(
                text, each.start, each.start + len(each.text)
            ):
                kind = token.lastgroup
                if kind == "word":
                    is_keyword = token[0].upper() in KEYWORDS.get(each.language, ())
                    kind = "keyword" if is_keyword or token.start() == each.start else None
                if kind:
                    parts += [("", text[done : token.start()]), (f"class:{kind}", token[0])]
                    done = token.end()
        lines = list(split_lines([*parts, ("", text[done:])]))
        return lambda number: lines[number] if number < len(lines) else []


@cache
def _tokens(name: str) -> re.Pattern[str]:
    language = LANGUAGES[name]
    return re.compile(
        rf"(?P<comment>{language.comment})|(?P<string>{language.quoted})|(?P<variable>[?$]\w+)"
        r"|(?P<number>\d[\d.]*+\b)|(?P<word>\w+)",
        re.DOTALL,
    )


class _Discreet(FileHistory):
    def append_string(self, string: str) -> None:
        if not (string.startswith(" ") or has_secret(string)):
            super().append_string(string)

    def store_string(self, string: str) -> None:
        with suppress(OSError, UnicodeError):  # A full disk must not end the transaction.
            _make_private(Path(os.fsdecode(self.filename)))
            super().store_string(string)


def _history(shell: Shell, remembers: bool) -> History:
    if remembers and not shell.is_encrypted:
        folder = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        try:
            _make_private(path := Path(folder, "facetdb", "history"))
            return _Discreet(path)
        except OSError as error:
            shell.printer.warn(f"No history is kept, since {path}: {error.strerror}")
    return InMemoryHistory()


def _make_private(path: Path) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    path.chmod(0o600)
