"""A Kerberos realm for one run of the tests: MIT's KDC on loopback, with its files in a folder."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from outside import output

from tests.servers import until

NAME = "FACETDB.TEST"
SERVICES = ("postgres/localhost", "mongodb/localhost")

_CONFIGURATION = """
[libdefaults]
    default_realm = {name}
    dns_lookup_kdc = false
    dns_lookup_realm = false
    dns_canonicalize_hostname = false
    qualify_shortname = ""
    rdns = false
[realms]
    {name} = {{
        kdc = 127.0.0.1:{port}
        kdc_listen = 127.0.0.1:{port}
        kdc_tcp_listen = 127.0.0.1:{port}
        database_name = {folder}/principals
        key_stash_file = {folder}/stash
    }}
[domain_realm]
    localhost = {name}
[logging]
    default = FILE:{folder}/log
"""


class Realm(NamedTuple):
    """Its services are on the host `localhost`, so clients must connect by that name."""

    folder: Path
    environment: dict
    """What a client or a server must have in its own."""

    @property
    def keytab(self):
        return self.folder / "services.keytab"

    def ticket(self, user):
        """What a client adds to its environment to be `user@FACETDB.TEST`."""
        keys, cache = self.folder / f"{user}.keytab", self.folder / f"{user}.tickets"
        if not keys.exists():
            self.enrol(user, keys)
            self.run("kinit", "-k", "-t", keys, "-c", cache, user)
        return {**self.environment, "KRB5CCNAME": f"FILE:{cache}"}

    def enrol(self, name, keytab):
        self.run("kadmin.local", "addprinc", "-randkey", name)
        self.run("kadmin.local", "ktadd", "-k", keytab, name)

    def run(self, *command):
        return output(*command, env=_with(self.environment))


@contextmanager
def started(folder):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = folder / "krb5.conf"
    settings.write_text(_CONFIGURATION.format(name=NAME, port=port, folder=folder))
    environment = dict.fromkeys(("KRB5_CONFIG", "KRB5_KDC_PROFILE"), str(settings))
    environment |= {"KRB5RCACHEDIR": str(folder), "KRB5CCNAME": f"FILE:{folder}/nobody"}
    realm = Realm(folder, environment)
    realm.run("kdb5_util", "create", "-s", "-P", os.urandom(8).hex())
    for service in SERVICES:
        realm.enrol(service, realm.keytab)
    with subprocess.Popen(["krb5kdc", "-n"], env=_with(environment)) as kdc:
        try:
            log = folder / "log"
            until(lambda: log.exists() and "commencing operation" in log.read_text())
            yield realm
        finally:
            kdc.kill()


def _with(environment):
    return {**os.environ, **environment, "PATH": f"{os.environ['PATH']}:/usr/sbin"}
