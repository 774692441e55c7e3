"""Install the service as a user would, time its start, and have it do the main job.

python -m benchmarks.install wheel|git FOLDER   install into FOLDER, unless it is there already
python -m benchmarks.install image NAME         run an image that buildah has built (needs root)
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.operations.support import ROOT, bearer
from tests.support.calls import ok, train
from tests.support.processes import Server, wait_for

UV = Path(sys.executable).with_name("uv")


def run(*command: object, **options: object) -> str:
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def install(source: str, folder: Path) -> list[str]:
    """The wheel with pip, and the git URL with uv, which leaves compiling the modules to the first start."""
    elman = folder / "bin" / "elman"
    if not elman.exists():
        run(sys.executable, "-m", "venv", folder)
        if source == "wheel":
            run(UV, "build", "--quiet", "--wheel", "--out-dir", folder, ROOT)
            run(folder / "bin" / "pip", "install", "--quiet", *folder.glob("*.whl"))
        else:
            run(UV, "pip", "install", "--quiet", "--python", folder, f"git+file://{ROOT}", cwd=folder)
    return [str(elman)]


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
    ok(api.post("/v1/datasets?name=temperatures", content=(ROOT / "examples" / "temperatures.csv").read_bytes()))
    metrics = train(api, "temperatures", model="temperatures", h=24)["metrics"]
    ok(api.put("/v1/sessions/jfk", json={"model": "temperatures", "unique_id": "jfk"}))
    ok(api.post("/v1/sessions/jfk/observations", json={"observations": [{"y": 21.7}]}))
    assert "<html" in api.get("/").text
    print(f"Main job done: MASE {metrics['mase']:.2f}, seasonal naive {metrics['seasonal_naive']['mase']:.2f}")


def check(elman: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        forecasts = []
        for start in ("First start", "After kill -9"):
            server = Server(f"sqlite:///{folder}/elman.db", warm_up=1)
            server.env.pop("PYTHONDONTWRITEBYTECODE", None)
            server.args[:1] = elman
            server.args += ["--host", "0.0.0.0"]
            started = time.monotonic()
            with server:
                ready = time.monotonic() - started
                wait_for(lambda server=server: server.output().count("The kernels are ready") == 2)
                print(f"{start}: ready in {ready:.1f} s, all kernels loaded at {time.monotonic() - started:.1f} s")
                server.api.headers.update(
                    bearer(run(*elman, "keys", "create", "k", "--scope", "admin", env=server.env))
                )
                if not forecasts:
                    main_job(server.api)
                forecasts.append(ok(server.api.get("/v1/sessions/jfk/forecast")))
        assert forecasts[0] == forecasts[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", choices=["wheel", "git", "image"])
    parser.add_argument("where")
    options = parser.parse_args()
    if options.source == "image":
        with container(options.where) as elman:
            check(elman)
    else:
        check(install(options.source, Path(options.where).resolve()))


if __name__ == "__main__":
    main()
