"""How much memory a job can have on this machine."""

import re
from contextlib import suppress
from pathlib import Path

from service.errors import TooLarge

_MB = 2**20
_CGROUP = Path("/sys/fs/cgroup")


def check_memory(needed_bytes: int, limit_mb: int | None) -> None:
    free = limit_mb * _MB if limit_mb else _free_bytes()
    if free is not None and needed_bytes > free:
        raise TooLarge(
            f"The job needs about {needed_bytes / _MB:,.0f} MB of memory, and its worker has {free / _MB:,.0f} MB. "
            "Train on fewer rows with last_steps, lower hidden_sizes, batch_size or h, or give the worker more memory."
        )


def _free_bytes() -> int | None:
    """The least that the machine and the container can still give. Only Linux tells."""
    amounts = []
    with suppress(OSError):
        amounts.append(_field(Path("/proc/meminfo"), "MemAvailable:") * 1024)
    # The limit reads "max" where there is none. Cached files are left out, since the kernel gives them up.
    with suppress(OSError, ValueError):
        amounts.append(int((_CGROUP / "memory.max").read_text()) - _field(_CGROUP / "memory.stat", "anon"))
    return min(amounts, default=None)


def _field(path: Path, name: str) -> int:
    return int(re.findall(rf"^{name} +(\d+)", path.read_text(), re.MULTILINE)[0])
