"""How quickly, and in how much memory, a file past each stated limit is refused."""

import gzip
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.measure import MB, serve, table
from benchmarks.uploads import send
from service.datasets import limits
from service.settings import Settings
from tests.support.calls import meters, upload


def sparse_grid() -> bytes:
    """Three stretches of readings by the second, which span more than the longest grid."""
    steps = [part * limits.MAX_STEPS // 2 + second for part in range(3) for second in range(600)]
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta(steps, "s")
    return pd.DataFrame({"ds": times, "y": 1.5}).to_csv(index=False).encode()


def packed(lines: bytes) -> bytes:
    """A gzip file that repeats the lines until they pass the limit on unpacked bytes."""
    return gzip.compress(lines) * (limits.MAX_UNPACKED_BYTES // len(lines) + 1)


def files(path: Path) -> Iterator[str]:
    """Write each file in turn, and yield the name of the limit that it passes."""
    path.touch()
    os.truncate(path, Settings().max_upload_mb * 2**20 + 1)
    yield "Bytes"
    contents = {
        "Packing ratio (gzip)": lambda: packed(b"1,2\n" * 2**18),
        "Unpacked bytes (gzip)": lambda: packed(b"".join(b"%d,%s\n" % (i, b"1" * 200) for i in range(5000))),
        "Rows": lambda: b"x,y\n" + b"1,2\n" * (limits.MAX_ROWS + 1),
        "Rows of another length": lambda: b"x,y\n" + b"1,2\n3,4\n5,6,7\n" * (limits.MAX_RAGGED_ROWS + 1),
        "Columns": lambda: (b"1," * limits.MAX_FILE_COLUMNS + b"1\n") * 10,
        "Series": lambda: b"unique_id,y\n" + b"".join(b"s%d,1\n" % i for i in range(limits.MAX_SERIES + 1)),
        "Grid steps": sparse_grid,
    }
    for name, make in contents.items():
        path.write_bytes(make())
        yield name


def rows(path: Path) -> Iterator[list[str]]:
    with serve(workers=0) as server:
        upload(server.api, meters())
        for name in files(path):
            status, reply, took, rise = send(server, path)
            assert status == 413 or reply.get("code") == "limit_exceeded", reply
            yield [name, f"{path.stat().st_size / MB:,.2f}", str(status), f"{took:.2f}", f"{rise:.0f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table(["Limit", "File, MB", "Status", "Seconds", "Rise in memory, MB"], rows(Path(folder, "table.csv")))


if __name__ == "__main__":
    main()
