"""A command's options, each from the first that has it: a flag, a variable, a TOML file.

An `Option` named `tls_key` is the flag `--tls-key`, the variable `FACETDB_TLS_KEY` and the key
`tls_key`. No refusal quotes a value, which may be a password in the wrong place.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from facetdb.core.store import is_url
from facetdb.errors import InvalidArgument

_PREFIX = "FACETDB_"
_NOT_OPTIONS = re.compile(r"KEY|NEW_KEY|PASSWORD|(\w+_)?(SERVICE_(HOST|PORT)\w*|PORT_\d+_\w+)")
_LINK = re.compile(r"(tcp|udp|sctp)://\S+")
"""Kubernetes and Docker set NAME_PORT to this for each service, whatever its name."""
_SWITCHES = dict.fromkeys(("1", "true", "yes", "on"), True)
_SWITCHES |= dict.fromkeys(("0", "false", "no", "off"), False)


class Kind(NamedTuple):
    metavar: str
    wanted: str
    types: tuple[type, ...] = (str,)
    """Those that it may have in the file."""
    parse: Callable[[str], Any] = str
    """For a flag or a variable. It may raise `ValueError` or `KeyError`."""
    fits: Callable[[Any], bool] = bool


TEXT = Kind("TEXT", "text, and not empty")
FILE = Kind("FILE", "a path", fits=lambda path: bool(path) and "\0" not in path)
TARGET = FILE._replace(metavar="DB", wanted="a path or a postgresql:// URL")
PORT = Kind("N", "a number from 0 to 65535", (int,), int, lambda port: 0 <= port <= 65_535)
MEGABYTES = Kind("MB", "a positive number of megabytes", (int,), int, lambda size: size > 0)
SECONDS = Kind("SECONDS", "a number of seconds", (int, float), float, lambda time: time >= 0)
SWITCH = Kind("", "true or false", (bool,), lambda word: _SWITCHES[word.lower()], lambda _: True)
NAMES = Kind(
    "NAME",
    "a list of names",
    (list,),
    lambda names: names.replace(",", " ").split(),
    lambda names: all(type(name) is str for name in names),
)


def choice(*words: str) -> Kind:
    return Kind("|".join(words), f"one of {', '.join(words)}", fits=words.__contains__)


class Option(NamedTuple):
    name: str
    kind: Kind
    help: str
    default: Any = None

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return _PREFIX + self.name.upper()

    def parameter(self) -> Parameter:
        """For typer, which then gives None unless the flag is there."""
        flag, kind = self.flag, self.kind
        usual = f"{self.default:g}" if kind is SECONDS else self.default
        help = self.help + (f" [default: {usual}]" if self.default and kind is not SWITCH else "")
        taken: Any = bool if kind is SWITCH else list[str] if kind is NAMES else str
        if kind is TARGET:
            told = typer.Argument(metavar="DB", help=help, show_default=False)
        else:
            flags = f"{flag}/--no-{flag[2:]}" if kind is SWITCH else flag
            told = typer.Option(flags, metavar=kind.metavar or None, help=help, show_default=False)
        hint = Annotated[taken | None, told]
        return Parameter(self.name, Parameter.KEYWORD_ONLY, default=None, annotation=hint)


def from_flags(options: Iterable[Option], flags: Mapping[str, Any]) -> dict[str, Any]:
    return {
        each.name: _parsed(each, value, "DB" if each.kind is TARGET else each.flag)
        for each in options
        if (value := flags[each.name]) is not None
    }


def from_variables(options: Iterable[Option]) -> dict[str, Any]:
    """One that is empty is not set."""
    return {
        each.name: _parsed(each, value, each.variable)
        for each in options
        if (value := os.environ.get(each.variable)) and not _LINK.fullmatch(value)
    }


def stray_variables(options: Sequence[Option]) -> list[str]:
    """Those that look like options and are none. Anyone may have set them, so they are no error."""
    known = {each.variable for each in options}
    return sorted(
        name
        for name, value in os.environ.items()
        if name.startswith(_PREFIX) and name not in known
        if not (_NOT_OPTIONS.fullmatch(name.removeprefix(_PREFIX)) or _LINK.fullmatch(value))
    )


def from_file(options: Sequence[Option], path: str) -> dict[str, Any]:
    """Its paths are relative to its own folder."""
    by_name, found = {each.name: each for each in options}, _read(path)
    for key, value in found.items():
        if (option := by_name.get(key)) is None:
            raise InvalidArgument(f"{path} has no option {key!r:.60}; {_hint(key, value, by_name)}")
        _check(option, value, f"{key} in {path}")
        is_file = option.kind is TARGET and value != ":memory:" and not is_url(value)
        if is_file or option.kind is FILE:
            found[key] = str(Path(path).absolute().parent / os.path.expanduser(value))
    return found


def _read(path: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InvalidArgument(f"cannot read {path}: {(error.strerror or '').lower()}") from None
    except UnicodeError:
        raise InvalidArgument(f"{path} is not UTF-8; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidArgument(
            f'{path} is not TOML: {error}. A line is like host = "127.0.0.1", and a path with '
            "backslashes takes single quotes."
        ) from None


def _hint(key: str, value: object, names: Iterable[str]) -> str:
    from difflib import get_close_matches

    if isinstance(value, dict):
        return "its options go at the top, under no [heading]"
    close = get_close_matches(key.lower().replace("-", "_"), list(names), 1)
    return f"did you mean {close[0]}?" if close else "--help lists them"


def _parsed(option: Option, given: Any, where: str) -> Any:
    try:
        value = option.kind.parse(given) if isinstance(given, str) else given
    except (ValueError, KeyError):
        raise InvalidArgument(f"{where} must be {option.kind.wanted}") from None
    _check(option, value, where)
    return value


def _check(option: Option, value: object, where: str) -> None:
    kind = option.kind
    if type(value) not in kind.types or not kind.fits(value):
        hint = ""
        if type(value) is str and str not in kind.types:
            hint = ', as in ["a", "b"]' if kind is NAMES else ", without quotes"
        raise InvalidArgument(f"{where} must be {kind.wanted}{hint}")
