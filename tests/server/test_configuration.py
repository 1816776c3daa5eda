"""Where the options of `facetdb serve` come from, and what is refused."""

import inspect
import os
import re
from pathlib import Path

import pytest

import facetdb
from facetdb.cli import configuration, serve
from facetdb.cli.serve import CONFIG, OPENING, OPTIONS, SERVING

pytestmark = pytest.mark.sqlite


@pytest.fixture
def settle(tmp_path, monkeypatch):
    """Takes the file's text, variables in capitals, and flags."""
    for name in [name for name in os.environ if name.startswith("FACETDB_")]:
        monkeypatch.delenv(name)

    def settled(text=None, **given):
        flags = dict.fromkeys(each.name for each in (CONFIG, *OPTIONS))
        if text is not None:
            flags["config"] = str(path := tmp_path / "f.toml")
            path.write_bytes(text if type(text) is bytes else text.encode())
        for name in filter(str.isupper, given):
            monkeypatch.setenv(f"FACETDB_{name}", given[name])
        return serve.settle(flags | {name: given[name] for name in filter(str.islower, given)})

    return settled


def test_no_option_is_forgotten():
    served = set(inspect.signature(facetdb.Database.serve).parameters) - {"self", "allowed_hosts"}
    assert served | {"allow_host"} == {each.name for each in SERVING}
    opened = inspect.signature(facetdb.open).parameters
    assert all(opened[each.name].default == each.default for each in OPENING)
    manual = (Path(__file__).parents[2] / "docs/server.md").read_text()
    assert [each.flag for each in OPTIONS[1:] if f"`{each.flag}`" not in manual] == []


def test_a_flag_comes_first_and_the_file_last(settle):
    text = 'database = ":memory:"\ntimeout = 1\nidle_timeout = 1\nlog_retention = 1.5\n'
    text += 'allow_scripts = true\nlog_literals = true\nallow_host = ["a"]'
    chosen = settle(
        text,
        TIMEOUT="no number",
        IDLE_TIMEOUT="2",
        LOG_RETENTION="",
        ALLOW_SCRIPTS="Off",
        ALLOW_HOST="b, c",
        timeout="3",
        log_literals=False,
    )
    assert [chosen[each.name] for each in OPENING] == [True, 3, 2, 1.5]
    assert (chosen["allow_scripts"], chosen["log_literals"]) == (False, False)
    assert (chosen["database"], chosen["allow_host"]) == (":memory:", ["b", "c"])


def test_ports_that_are_named_anywhere_are_the_only_ones(settle):
    assert settle(database="d")["mongo_port"] == 27017
    chosen = settle("redis_port = 0", HTTP_PORT="80", database="d")
    assert [chosen[each.name] for each in serve.PORTS] == [0, None, None, None, None, 80]


def test_paths_are_relative_to_the_file_however_it_was_saved(settle, tmp_path):
    text = '\ufeffdatabase = "é/d.facet"\r\ntls_cert = "/c.pem"\r\nkey_file = "k"\r\n'
    chosen = settle(text, keytab="tab")
    found = [chosen[name] for name in ("database", "tls_cert", "key_file", "keytab")]
    assert found == [str(tmp_path / "é/d.facet"), "/c.pem", str(tmp_path / "k"), "tab"]
    assert settle(text, KEY="from the environment")["key_file"] is None
    assert settle('database = "postgresql://u:p@h/d"')["database"] == "postgresql://u:p@h/d"
    assert settle(CONFIG=str(tmp_path / "f.toml"))["database"] == "postgresql://u:p@h/d"


def test_the_variables_of_kubernetes_and_of_other_commands_are_passed_over(settle):
    theirs = dict.fromkeys(("PORT", "REDIS_PORT", "PORT_6379_TCP"), "tcp://10.0.0.1:6379")
    theirs |= dict.fromkeys(("SERVICE_HOST", "HTTP_SERVICE_PORT_WEB", "PORT_80_TCP_PORT"), "1")
    theirs |= dict.fromkeys(("KEY", "NEW_KEY", "PASSWORD", "REDIS_PROT"), "x")
    chosen = settle(database="d", **theirs)
    assert (chosen["redis_port"], chosen["http_port"]) == (6379, 8420)
    assert configuration.stray_variables(OPTIONS) == ["FACETDB_REDIS_PROT"]


@pytest.mark.parametrize(
    ("text", "given", "said"),
    [
        ("redis-port = 1", {}, "f.toml has no option 'redis-port'; did you mean redis_port?"),
        ('password = "hunter2"', {}, "f.toml has no option 'password'; --help lists them"),
        ("[server]\nhost = 'x'", {}, "under no [heading]"),
        ('config = "other"', {}, "has no option 'config'"),
        ('redis_port = "1"', {}, "f.toml must be a number from 0 to 65535, without quotes"),
        ("redis_port = true", {}, "redis_port in "),
        ('allow_scripts = "false"', {}, "must be true or false, without quotes"),
        ('allow_host = "a"', {}, 'must be a list of names, as in ["a", "b"]'),
        ("allow_host = [1]", {}, "must be a list of names"),
        ("slow_query = nan", {}, "must be a number of seconds"),
        ('tls_key = "\\u0000"', {}, "must be a path"),
        ('log_level = "hunter2"', {}, "must be one of debug, info, warning, error"),
        ("database = postgresql://u:hunter2@h", {}, "f.toml is not TOML: Invalid value (at line 1"),
        ("host = 'é'".encode("utf-16"), {}, "f.toml is not UTF-8"),
        (None, {"HTTP_PORT": "hunter2"}, "FACETDB_HTTP_PORT must be a number from 0 to 65535"),
        (None, {"CREATE": "maybe"}, "FACETDB_CREATE must be true or false"),
        (None, {"http_port": "70000"}, "--http-port must be a number from 0 to 65535"),
        (None, {"config": "missing.toml"}, "cannot read missing.toml: no such file"),
        ("", {}, "name the database"),
    ],
)
def test_refusals(settle, text, given, said):
    with pytest.raises(facetdb.InvalidArgument, match=re.escape(said)) as caught:
        settle(text, **given)
    assert "hunter2" not in str(caught.value)
