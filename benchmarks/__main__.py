"""Run benchmarks, one at a time and each in a process of its own. docs/benchmarks.md has their methods."""

import argparse
import fcntl
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from platformdirs import user_cache_path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"
GROUPS = {
    # These need the machine to themselves.
    "timed": [
        *("machine", "serving", "gradients", "training", "uploads", "interfaces", "ingest", "promotion"),
        *("sessions", "refusals", "dashboard", "start", "recovery"),
    ],
    "untimed": ["accuracy", "best", "covariates", "anomalies", "learning", "crashes", "soak"],
}
NAMES = [name for group in GROUPS.values() for name in group]
NEED_DATA = {"accuracy", "best", "covariates", "anomalies", "training"}
NEED_WRK = {"serving", "ingest"}


def parse() -> argparse.Namespace:
    groups = "\n".join(f"{group}: {' '.join(names)}" for group, names in GROUPS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=groups, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a benchmark or a group; by default, all")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the public series")
    parser.add_argument(
        "--peers",
        type=Path,
        metavar="FOLDER",
        default=user_cache_path("elman-service") / "peers",
        help="where the peers' environments are kept (%(default)s)",
    )
    parser.add_argument("--thorough", action="store_true", help="time NeuralForecast on every set, and kill 100 times")
    parser.add_argument("--image", metavar="NAME", help="in `start`, run this buildah image too (needs root)")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put the results into docs/benchmarks.md")
    mode.add_argument("--quick", action="store_true", help="tiny sizes, which show only that a benchmark runs")
    options = parser.parse_args()
    options.names = [name for word in options.names or GROUPS for name in GROUPS.get(word, [word])]
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"no benchmark is called {unknown[0]}. Choose from: {', '.join([*GROUPS, *NAMES])}")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    return options


def peer_environment(name: str, peers: Path) -> Path | None:
    """Make the environment of a benchmark's peers, unless one with the same requirements is there."""
    wanted, folder = ROOT / "benchmarks" / "requirements" / f"{name}.txt", peers.resolve() / name
    if not wanted.exists():
        return None
    installed = folder / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {wanted.relative_to(ROOT)} into {folder}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", "--requirement", wanted], check=True)
        shutil.copy(wanted, installed)
    return folder


def run(name: str, options: argparse.Namespace) -> str:
    """Show what a benchmark prints as it comes, and return it."""
    if name in NEED_WRK and not shutil.which("wrk"):
        raise FileNotFoundError("The load generator wrk is not on PATH. On Debian: apt-get install wrk")
    given = {
        "BENCHMARK_DATA": options.data and options.data.resolve(),
        "BENCHMARK_PEER": peer_environment(name, options.peers),
        "BENCHMARK_THOROUGH": options.thorough,
        "BENCHMARK_IMAGE": options.image,
    }
    environment = os.environ | {key: str(value) for key, value in given.items() if value}
    command, printed = [sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * options.quick], ""
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            printed += line
    if process.returncode:
        raise ChildProcessError(f"It ended with status {process.returncode}.")
    return printed


def write(name: str, results: str) -> None:
    """Replace one block of the page, under a lock, since several runs may write at once."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    with PAGE.open("r+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        before, after = re.split(f"{start}.*{end}", file.read(), flags=re.DOTALL)
        file.seek(0)
        file.write(f"{before}{start}\n\n{results.strip()}\n\n{end}{after}")
        file.truncate()


def main() -> int:
    options, outcomes = parse(), {}
    # Compile the kernels now, so that no benchmark times it.
    subprocess.run([sys.executable, "-c", "import elman_engine; elman_engine.warm_up()"], check=True)
    for name in options.names:
        print(f"== {name}", flush=True)
        started = time.monotonic()
        if name in NEED_DATA and not options.data:
            outcomes[name] = "skipped, as it needs the public series: give --data FOLDER"
        else:
            try:
                results = run(name, options)
                if options.write:
                    write(name, results)
                outcomes[name] = f"done in {time.monotonic() - started:.0f} s"
            except (OSError, subprocess.CalledProcessError) as error:
                outcomes[name] = f"FAILED. {error}"
        print(f"== {name}: {outcomes[name]}\n", flush=True)
    failed = [name for name, outcome in outcomes.items() if outcome.startswith("FAILED")]
    if failed:
        print(f"Failed: {' '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
