"""What the other figures were measured on."""

import os
import platform
import re
import sqlite3
from pathlib import Path

import psutil
import psycopg

from tests.support.databases import POSTGRES_URL


def main() -> None:
    description = Path("/proc/cpuinfo").read_text()
    processor = next(iter(re.findall(r"model name\s*: (.+)", description)), platform.machine())
    vectors = ", ".join(flag for flag in ("avx2", "avx512f") if flag in description.split())
    with psycopg.connect(POSTGRES_URL) as db:
        postgresql = db.info.server_version // 10_000
    memory, system = psutil.virtual_memory().total / 2**30, platform.freedesktop_os_release()["PRETTY_NAME"]
    print(f"Measured on {os.cpu_count()} cores ({processor}; {vectors}) with {memory:.0f} GiB of memory: {system},")
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version} and PostgreSQL {postgresql}.")


if __name__ == "__main__":
    main()
