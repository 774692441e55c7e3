"""What the tests of the client and the command line share."""

import re
import socket
import threading
from contextlib import suppress
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[2]
TINY = {"h": 4, "hidden_sizes": [8], "max_steps": 20}
NEXT_HOURS = pd.date_range("2026-01-17 16:00", periods=2000, freq="h")


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


class Relay:
    """A faulty network in front of a real server. Each item of `faults` spoils one reply or message of the server's.

    A fault is the bytes to send in its place before the connection is cut, or a function of the true bytes.
    """

    def __init__(self, server):
        self._listener, self._port = socket.create_server(("127.0.0.1", 0)), server.port
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.faults, self.sent, self._open = [], b"", []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._open += ends
                threading.Thread(target=self._requests, args=ends, daemon=True).start()
                threading.Thread(target=self._replies, args=ends, daemon=True).start()

    def _requests(self, caller, server):
        with suppress(OSError):
            while data := caller.recv(2**16):
                self.sent += data
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _replies(self, caller, server):
        with suppress(OSError):
            while (data := server.recv(2**16)) and not self.faults:
                caller.sendall(data)
            if data:
                fault = self.faults.pop(0)
                caller.sendall(fault(data) if callable(fault) else fault)
            caller.shutdown(socket.SHUT_RDWR)

    def cut(self):
        for end in list(self._open):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._open.append(self._listener)
        self.cut()
        for end in self._open:
            end.close()
