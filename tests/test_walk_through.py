"""Run the curl examples of the README and of the guides that continue it, as they stand."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.calls import ok
from tests.support.databases import missing
from tests.support.processes import Server

ROOT = Path(__file__).parents[1]
STRICT = 'set -euo pipefail\ncurl() { command curl --noproxy "*" --fail-with-body "$@" && echo; }\n'


def run_examples(server, page):
    """Return the last line printed."""
    blocks = re.findall(r"```bash\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    script = STRICT + "\n".join(blocks).replace("localhost:8000", f"localhost:{server.port}")
    done = subprocess.run(["bash", "-c", script], cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr
    assert not re.search(r'"errors": ?[1-9]|"status": ?"failed"', done.stdout)
    return done.stdout.strip().splitlines()[-1]


def test_the_walk_through_works_and_its_forecast_survives_a_crash(database_url):
    if not shutil.which("curl"):
        missing("curl is not installed")
    with Server(database_url) as server:
        reply = json.loads(run_examples(server, "README.md"))
        assert reply["forecast"]["ds"][::23] == ["2013-08-01T01:00:00", "2013-08-02T00:00:00"]
        assert all(15 < degrees < 35 for degrees in reply["forecast"]["yhat"])
        server.kill()
        server.start()
        assert ok(server.api.get("/v1/sessions/laguardia/forecast")) == reply

        run_examples(server, "docs/sessions.md")
        assert json.loads(run_examples(server, "docs/production.md"))["sessions"] == ["airport/newark"]
