"""Read the manual's pages, and run their examples.

A `bash` or `python` block runs as it stands. A `sh` block installs or serves something, so it is only parsed.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.databases import missing

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(path.relative_to(ROOT)) for glob in ("*.md", "docs/*.md", "examples/*.md") for path in ROOT.glob(glob)
)
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
STRICT = 'set -euo pipefail\ncurl() { command curl --noproxy "*" --fail-with-body "$@" && echo; }\n'
RUNNERS = {"bash": lambda code: ["bash", "-c", STRICT + code], "python": lambda code: [sys.executable, "-c", code]}


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, *languages):
    """The page's (language, code) pairs in order: all of them, or those in `languages`."""
    return [block for block in BLOCK.findall(text(page)) if not languages or block[0] in languages]


def run(page, server, folder):
    """Run the page's blocks in `folder`, which stands for the root of a clone. Return the lines that they print."""
    if not shutil.which("curl"):
        missing("curl is not installed")
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = server.env | {"ELMAN_URL": server.url, "PATH": path}
    printed = ""
    for language, code in blocks(page, *RUNNERS):
        command = RUNNERS[language](re.sub(r"(localhost|127\.0\.0\.1):8000", f"localhost:{server.port}", code))
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{page}:\n{code}\n{done.stdout[-1000:]}\n{done.stderr[-2000:]}"
        # A bulk call and a job's events answer 200 whatever happened.
        assert not re.search(r'"errors": ?[1-9]|"status": ?"failed"', done.stdout), f"{page}:\n{code}\n{done.stdout}"
        printed += done.stdout
    return [line for line in printed.splitlines() if line]
