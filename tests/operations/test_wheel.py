import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.operations.support import ROOT
from tests.support.calls import meters, upload
from tests.support.processes import Server, wait_for

UV = Path(sys.executable).with_name("uv")


def test_the_wheel_migrates_and_serves_outside_the_checkout(tmp_path):
    home = tmp_path / "venv"
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, home], check=True)
    [wheel] = tmp_path.glob("*.whl")
    subprocess.run([UV, "pip", "install", "--quiet", "--no-deps", "--python", home, wheel], check=True)
    # This lends it the dependencies, without the path file that points at the checkout.
    (next(home.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output([home / "bin/python", "-c", "import sys; print(sys.path)"], cwd="/", text=True)
    assert repr(str(ROOT)) not in where

    assert list(home.glob("lib/*/site-packages/service/_examples/temperatures.csv")), "`elman demo` needs it"

    with Server(f"sqlite:///{tmp_path}/elman.db", command=str(home / "bin/elman")) as server:
        upload(server.api, meters())
        assert "<html" in server.api.get("/").text
        wait_for(lambda: "elman_workers 1" in server.api.get("/metrics").text)
