"""Several machines on this one: network namespaces joined by a bridge, with no route to anything else."""

import ctypes
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.operations.support import bearer, public_server
from tests.support.databases import missing
from tests.support.processes import Process

HUB = "10.77.0.1"
_NEW_NETWORK = 0x40000000
_libc = ctypes.CDLL(None)


def _ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@dataclass
class Host:
    namespace: str
    address: str
    link: str

    def api(self, database_url, key, **settings):
        server = public_server(database_url, workers=0, **settings)
        server.url = server.api.base_url = f"http://{self.address}:{server.port}"
        server.api.headers.update(bearer(key))
        return self._inside(server)

    def worker(self, database_url, **settings):
        return self._inside(Process(database_url, "worker", worker_threads=1, **settings))

    def _inside(self, process):
        process.args[:0] = ["ip", "netns", "exec", self.namespace]
        return process

    def cut_off(self):
        """Drop its packets without a word to either side."""
        _ip(f"link set {self.link} nomaster")

    def reconnect(self):
        _ip(f"link set {self.link} master switch")


@contextmanager
def private_network(count):
    """Yield hosts. Meanwhile this thread, and what it starts, is on their network at the address `HUB`."""
    with ExitStack() as stack:
        if not shutil.which("ip"):
            missing("iproute2 is not installed.")
        home = stack.enter_context(Path("/proc/thread-self/ns/net").open())
        if os.geteuid() or _libc.unshare(_NEW_NETWORK):
            missing("Making network namespaces needs root.")
        stack.callback(_libc.setns, home.fileno(), _NEW_NETWORK)
        for command in ("link add switch type bridge", f"addr add {HUB}/24 dev switch", "link set switch up"):
            _ip(command)
        _ip("link set lo up")
        hosts = [Host(f"elman-{uuid.uuid4().hex[:8]}", f"10.77.0.{n + 2}", f"host{n}") for n in range(count)]
        for host in hosts:
            _ip(f"netns add {host.namespace}")
            stack.callback(_ip, f"netns delete {host.namespace}")
            _ip(f"link add {host.link} up master switch type veth peer name eth0 netns {host.namespace}")
            _ip(f"-n {host.namespace} addr add {host.address}/24 dev eth0")
            _ip(f"-n {host.namespace} link set eth0 up")
        yield hosts
