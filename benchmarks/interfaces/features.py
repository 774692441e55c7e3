"""How a feature is declared and timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.interfaces.site import Site

Call = Callable[[], object]
INTERFACES = {"rest": "REST", "socket": "WebSocket", "client": "Client", "command": "Command", "engine": "Engine"}


@dataclass
class Calls:
    """One piece of work, ready to be done through any one interface. The call must return `expected`."""

    size: str
    expected: object
    rest: Call | None = None
    socket: Call | None = None
    client: Call | None = None
    command: Call | None = None
    engine: Call | None = None


@dataclass
class Feature:
    title: str
    needs: int
    runs: int
    prepare: Callable[[Site], Calls]

    def measure(self, site: Site, clock: Callable[[], float] = time.perf_counter) -> tuple[str, dict[str, float]]:
        """Return the input's size, and the best time of each interface. Every run is prepared anew, off the clock."""
        calls, used, best = self.prepare(site), False, {}
        for interface in [name for name in INTERFACES if getattr(calls, name)]:
            times = []
            for _ in range(1 if interface == "command" else self.runs):
                calls, used = self.prepare(site) if used else calls, True
                started = clock()
                result = getattr(calls, interface)()
                times.append(clock() - started)
                assert result == calls.expected, f"{self.title}, {interface}: {result!r}, not {calls.expected!r}"
            best[interface] = min(times)
        return calls.size, best


FEATURES: dict[str, Feature] = {}


def feature(title: str, *, needs: int, runs: int = 2) -> Callable[[Callable[[Site], Calls]], None]:
    """Declare a row of the table. `needs` is how many times more work the job itself is on the larger input."""

    def declare(prepare: Callable[[Site], Calls]) -> None:
        FEATURES[prepare.__name__] = Feature(title, needs, runs, prepare)

    return declare
