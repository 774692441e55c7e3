"""Install the service as a user would, time its start, and have it do the main job."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from benchmarks.measure import seconds, size, table, wait_for_kernels
from tests.operations.support import ROOT
from tests.support.calls import ok, train
from tests.support.processes import ELMAN, Server

EXAMPLE = ROOT / "examples" / "temperatures.csv"
UV = Path(sys.executable).with_name("uv")


def run(*command: object, **options: object) -> str:
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


@contextmanager
def installed(source: str) -> Iterator[list[str]]:
    """The wheel gets its bytecode at once, as pip would give it. From git, that is left to the first start."""
    with tempfile.TemporaryDirectory() as folder:
        run(UV, "venv", "--quiet", "--python", sys.executable, folder)
        package = [f"git+file://{ROOT}"]
        if source == "wheel":
            run(UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT)
            package = ["--compile-bytecode", *Path(folder).glob("*.whl")]
        run(UV, "pip", "install", "--quiet", "--python", folder, *package, cwd=folder)
        yield [f"{folder}/bin/elman"]


@contextmanager
def container(image: str) -> Iterator[list[str]]:
    """Yield a command that runs `elman` as the image's user, with nothing writable but the image's volumes."""
    config = json.loads(run("buildah", "inspect", "--type", "image", image))["OCIv1"]["config"]
    name = run("buildah", "from", "--pull=never", image)
    try:
        root = run("buildah", "mount", name)
        steps = [f"mount --bind {root} {root}"]
        steps += [f"mount --bind {root}{volume} {root}{volume}" for volume in config["Volumes"]]
        steps += [f"mount --rbind {shared} {root}{shared}" for shared in ("/proc", "/dev")]
        steps += [f"mount -o remount,bind,ro {root}"]
        steps += [f'exec chroot --userspec {config["User"]} {root} env -i {shlex.join(config["Env"])} elman "$@"']
        yield ["unshare", "--mount", "sh", "-c", " && ".join(steps), "sh"]
    finally:
        run("buildah", "rm", name)


def main_job(api: httpx.Client) -> None:
    ok(api.post("/v1/datasets?name=temperatures", content=EXAMPLE.read_bytes()))
    train(api, "temperatures", model="temperatures", h=24)
    ok(api.put("/v1/sessions/jfk", json={"model": "temperatures", "unique_id": "jfk"}))
    ok(api.post("/v1/sessions/jfk/observations", json={"observations": [{"y": 21.7}]}))
    assert "<html" in api.get("/").text


def two_starts(elman: list[str]) -> Iterator[str]:
    """For a first start and one after kill -9, the seconds until it is ready and until it has its kernels."""
    forecasts = []
    with tempfile.TemporaryDirectory() as folder:
        for first in (True, False):
            server = Server(f"sqlite:///{folder}/elman.db", warm_up=1)
            server.env.pop("PYTHONDONTWRITEBYTECODE", None)
            server.args[:1] = elman
            with ExitStack() as stack:
                ready = seconds(stack.enter_context, server)
                yield from (f"{ready:.1f}", f"{ready + seconds(wait_for_kernels, server, 2):.1f}")
                if first:
                    main_job(server.api)
                forecasts.append(ok(server.api.get("/v1/sessions/jfk/forecast")))
    assert forecasts[0] == forecasts[1]


def rows() -> Iterator[list[str]]:
    sources = {"A wheel": installed("wheel")} | size({"A git URL": installed("git")}, {})
    if image := os.environ.get("BENCHMARK_IMAGE"):
        sources["The image"] = container(image)
    for name, source in sources.items():
        with source as elman:
            yield [name, *two_starts(elman)]


def main() -> None:
    table(["Installed from", "First start: ready, s", "Kernels, s", "Next start: ready, s", "Kernels, s"], rows())
    asking, forecasting = (
        statistics.median(seconds(run, ELMAN, *args, stderr=subprocess.DEVNULL) for _ in range(size(runs, 1)))
        for runs, args in ((11, ["--help"]), (3, ["forecast", EXAMPLE, "--h", 24]))
    )
    print(f"`elman --help` takes {asking:.2f} s, and `elman forecast` on the example file {forecasting:.1f} s.")


if __name__ == "__main__":
    main()
