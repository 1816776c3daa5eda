"""The scripts of TRANSFORM, which Spark gives to `bash` on each executor.

A script runs among its own files, as it does locally. They are never added to the SparkContext,
which may be the user's, and keeps a file for ever under its first contents.
"""

from __future__ import annotations

import base64
import io
import os
import re
import sys
import tarfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from facetdb.core.store import Store
from facetdb.errors import BadFile, Unsupported
from facetdb.models.warehouse import places
from facetdb.sql.spark.faults import SCRIPT_MARK
from facetdb.sql.spark.tasks import unpack
from facetdb.sql.spark.work import Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

MAX_CARRIED_BYTES = 64 << 10
"""Without a shared folder, the files go compressed within the command, which Linux limits."""

_WORDS = re.compile(r"""[^\s'"|&;<>()=]+""")
_KEPT_ERROR_BYTES = 1500
"""Spark keeps 2,048, with the mark."""

# Spark takes a script that stops reading for a failure, and does not wait to hear why one failed.
_WRAPPER = """\
unset ${{!FACETDB_@}}; exec 3>&1
said=$( ({before}/bin/sh -c {command}) 2>&1 >&3 | tail -c {kept}; exit ${{PIPESTATUS[0]}} )
status=$?; cat >/dev/null
[ $status = 0 ] || {{ printf '%s\\n{mark} {number} status %s\\n' "$said" $status >&2; sleep 0.5; }}
exit $status"""


class Scripts:
    def __init__(self, work: Work, files: Mapping[str, str]) -> None:
        self._work, self._files = work, files

    def wrapped(self, command: str) -> str:
        self._work.scripts.append(command)
        return _WRAPPER.format(
            before=self._entering,
            command=_quoted(command),
            kept=_KEPT_ERROR_BYTES,
            mark=SCRIPT_MARK,
            number=len(self._work.scripts) - 1,
        )

    @cached_property
    def _entering(self) -> str:
        cluster = self._work.cluster
        path = os.pathsep.join(
            [os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)]
        )
        before = f"export PATH={_quoted(path)}; " if cluster.is_local else ""
        if not self._files:
            return f"{before}cd {_quoted(os.getcwd())} && " if cluster.is_local else ""
        packed = pack(self._files)
        if places.is_local(cluster.staging.root):
            unpack(packed, place := self._work.folder.new_place())
            return f"{before}cd {_quoted(place)} && "
        if len(packed) > MAX_CARRIED_BYTES:
            raise Unsupported(
                f"the added files take more than {MAX_CARRIED_BYTES >> 10} KB when compressed; "
                "install them on the executors, or make spark_staging a shared folder"
            )
        return (
            f"""{before}own=$(mktemp -d) && trap 'rm -rf "$own"' EXIT && cd "$own" && """
            f"echo {base64.b64encode(packed).decode()} | base64 -d | tar xz && "
        )


def check_rows(frame: DataFrame) -> None:
    """Refuse the values that this Spark would spell for a script otherwise than we do.

    Hive's row format has Java's own time zone, and without Hive's support there is JSON.
    """
    session, plans = frame.sparkSession, [frame._jdf.queryExecution().analyzed()]
    has_hive = session.conf.get("spark.sql.catalogImplementation") == "hive"
    zone = session._jvm.java.time.ZoneId.systemDefault().normalized().getId()
    while plans and not (has_hive and zone == "Z"):
        plan = plans.pop()
        plans += (plan.children().apply(at) for at in range(plan.children().size()))
        if plan.nodeName() != "ScriptTransformation":
            continue
        types = plan.schema().json() + plan.child().schema().json()
        if has_hive and '"timestamp"' in types:
            raise Unsupported(
                f"this Spark would give a script its timestamps in the zone {zone}; CAST them to "
                "STRING, or start it with -Duser.timezone=UTC"
            )
        if not has_hive and '"type":{' in types:
            raise Unsupported(
                "a script's arrays, maps and structs need a Spark session with enableHiveSupport()"
            )


def named_in(store: Store, commands: Iterable[str | None], folder: str) -> dict[str, str]:
    """The files of a folder that some commands name. The rest of it may be anything."""
    found = {}
    for word in (word for each in commands for word in _WORDS.findall(each or "")):
        name, path = os.path.normpath(word), os.path.join(folder, word)
        is_within = not os.path.isabs(name) and name.split(os.sep)[0] != os.pardir
        if is_within and os.path.isfile(path) and not store.is_own(path):
            found[name] = path
    return found


def pack(files: Mapping[str, str]) -> bytes:
    """Files under the names that a script knows them by, as a compressed tar."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", dereference=True) as archive:
        for name, path in files.items():
            try:
                archive.add(path, name)
            except OSError as error:
                raise BadFile(f"cannot read {path}: {error.strerror}") from None
    return packed.getvalue()


def _quoted(text: str) -> str:
    """For bash, in ASCII, since Java encodes a command as the executor's locale says."""
    plain = b" /.-_"
    spelled = (
        chr(b) if bytes([b]).isalnum() or b in plain else f"\\x{b:02x}" for b in os.fsencode(text)
    )
    return f"$'{''.join(spelled)}'"
