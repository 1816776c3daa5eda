"""A session's settings, under PostgreSQL's names. One that cannot be honoured is refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from datetime import UTC
from typing import NamedTuple

from facetdb.core.catalog import MAIN
from facetdb.core.scalars import time_zone, zone_names
from facetdb.errors import InvalidArgument, NotFound, Unsupported
from facetdb.models.tables.language import lexer

SERVER_VERSION = "15.0"
"""The PostgreSQL whose protocol and catalog FacetDB follows."""

_DURATION = re.compile(r"([0-9]{1,10}(?:\.[0-9]*)?) *(us|ms|s|min|h|d|)")
_MILLISECONDS = {"us": 0.001, "": 1, "ms": 1, "s": 1000, "min": 60_000, "h": 3.6e6, "d": 8.64e7}
_OFFSET = re.compile(r"(GMT|UTC)?([-+]?)([0-9]{1,2})(?::(00))?", re.IGNORECASE)
_BOOLEANS = dict.fromkeys(("on", "true", "yes", "1", "t"), "on")
_BOOLEANS |= dict.fromkeys(("off", "false", "no", "0", "f"), "off")
_MAX_CUSTOM, _MAX_VALUE = 100, 10_000


class Setting(NamedTuple):
    name: str
    default: str
    read: Callable[[str], str | None] | None = None
    """Gives the value as it is shown, or None if it is not supported. Without it, read-only."""
    reported: bool = False
    """Whether a client is told whenever it changes."""


def _among(*allowed: str) -> Callable[[str], str | None]:
    return lambda text: each if (each := _boolean(text) or text.lower()) in allowed else None


def _boolean(text: str) -> str | None:
    return _BOOLEANS.get(text.lower())


def _duration(text: str) -> str | None:
    return text.strip() if _DURATION.fullmatch(text.strip()) else None


def _encoding(text: str) -> str | None:
    name = re.sub(r"[^a-z0-9]", "", text.lower())
    return {"utf8": "UTF8", "unicode": "UTF8", "sqlascii": "SQL_ASCII"}.get(name)


def _date_style(text: str) -> str | None:
    return "ISO, MDY" if set(text.upper().replace(",", " ").split()) <= {"ISO", "MDY"} else None


def _isolation(text: str) -> str | None:
    levels = ("serializable", "repeatable read", "read committed", "read uncommitted")
    return levels[0] if text.lower() in levels else None


def _durability(text: str) -> str | None:
    """As with isolation, the one level that there is meets all that are lower."""
    return "on" if _boolean(text) or text.lower() == "local" else None


def _zone(text: str) -> str | None:
    if offset := _OFFSET.fullmatch(text):
        east = (offset[2] == "-") == bool(offset[1] or offset[4])  # POSIX counts westwards.
        text = f"Etc/GMT{'-' if east else '+'}{int(offset[3])}" if int(offset[3]) else "UTC"
    name = "UTC" if text.upper() == "Z" else zone_names().get(text.lower())
    return None if name == "Factory" else name


SETTINGS = {
    each.name.lower(): each
    for each in [
        Setting("application_name", "", str, True),
        Setting("bytea_output", "hex", _among("hex")),
        Setting("check_function_bodies", "on", _boolean),
        Setting("client_encoding", "UTF8", _encoding, True),
        Setting("client_min_messages", "notice", _among("log", "notice", "warning", "error")),
        Setting("DateStyle", "ISO, MDY", _date_style, True),
        Setting("default_table_access_method", "heap", _among("heap")),
        Setting("default_tablespace", "", _among("")),
        Setting("default_transaction_isolation", "serializable", _isolation),
        Setting("default_transaction_read_only", "off", _boolean, True),
        Setting("dialect", "sql", _among("sql", "hive")),
        Setting("extra_float_digits", "1", lambda text: text if text in ("1", "2", "3") else None),
        Setting("idle_in_transaction_session_timeout", "0", _duration),
        Setting("in_hot_standby", "off", None, True),
        Setting("integer_datetimes", "on", None, True),
        Setting("IntervalStyle", "postgres", _among("postgres"), True),
        Setting("is_superuser", "on", None, True),
        Setting("jit", "off", _among("off")),
        Setting("lc_collate", "C"),
        Setting("lc_ctype", "C.UTF-8"),
        Setting("lock_timeout", "0", _duration),
        Setting("max_identifier_length", "255"),
        Setting("max_index_keys", "32"),
        Setting("password_encryption", "scram-sha-256", _among("scram-sha-256")),
        Setting("search_path", MAIN, str),
        Setting("server_encoding", "UTF8", None, True),
        Setting("server_version", SERVER_VERSION, None, True),
        Setting("server_version_num", "150000"),
        Setting("session_authorization", "owner", None, True),
        Setting("standard_conforming_strings", "on", _among("on"), True),
        Setting("statement_timeout", "0", _duration),
        Setting("synchronous_commit", "on", _durability),
        Setting("TimeZone", "UTC", _zone, True),
        Setting("transaction_isolation", "serializable", _isolation),
        Setting("transaction_read_only", "off", _boolean),
    ]
}


class Settings:
    """Never changed, so that a transaction can go back to an earlier one."""

    __slots__ = ("path", "patience", "read_only", "timeout", "values", "zone")

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values
        self.zone = UTC if (zone := values["timezone"]) == "UTC" else time_zone(zone)
        listed = (each.value for each in lexer.tokens(values["search_path"]) if each.word != ",")
        named = (MAIN if name.lower() == "public" else name for name in listed)
        self.path = tuple(n for n in named if n not in ("", "$user", "pg_catalog", "pg_temp"))
        """The namespaces in which a name is sought."""
        self.timeout = _seconds(values["statement_timeout"])
        self.patience = _seconds(values["idle_in_transaction_session_timeout"])
        """Each is in seconds, or 0 for no limit."""
        self.read_only = values["transaction_read_only"] == "on"

    def __getitem__(self, name: str) -> str:
        if name.lower() not in self.values:
            raise _unknown(name)
        return self.values[name.lower()]

    def with_value(self, name: str, text: str) -> Settings:
        key = name.lower()
        if len(text) > _MAX_VALUE:
            raise InvalidArgument(f"a setting may have {_MAX_VALUE:,} characters").coded("54000")
        if key not in self.values and len(self.values) >= len(SETTINGS) + _MAX_CUSTOM:
            said = f"a session keeps {_MAX_CUSTOM:,} settings of its own"
            raise InvalidArgument(said).coded("54000")
        if "." in key:  # An application's own.
            return Settings({**self.values, key: text})
        if key not in SETTINGS:
            raise _unknown(name)
        setting = SETTINGS[key]
        if setting.read is None:
            raise InvalidArgument(f"the setting {setting.name} cannot be changed").coded("55P02")
        if (value := setting.read(text)) is None:
            raise Unsupported(f"{setting.name} = {text!r} is not supported").coded("22023")
        return self if value == self.values[key] else Settings({**self.values, key: value})


def _seconds(text: str) -> float:
    amount, unit = _DURATION.findall(text)[0]
    return float(amount) * _MILLISECONDS[unit] / 1000


def _unknown(name: str) -> NotFound:
    return NotFound(f"the setting {name} is not supported").coded("42704")


DEFAULTS = Settings({key: each.default for key, each in SETTINGS.items()})
