import os
import re
import subprocess
import sys
from pathlib import Path

import elman_engine as ee

ROOT = Path(__file__).parents[2]


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, cwd=ROOT, check=True, capture_output=True).stdout


def test_every_exported_name_exists():
    assert all(getattr(ee, name).__name__ == name for name in ee.__all__)


def test_settings_load_without_numba():
    code = "import sys, elman_engine as ee; ee.SequenceSettings, ee.ForecastSettings; print('numba' in sys.modules)"
    assert python(code).strip() == b"False"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    code = "from elman_engine.optimizers import *; w = np.ones(1)\n"
    code += "update(TrainingSettings(), w, w + 0, start(w), 1); print(w)"
    (tmp_path / "file").touch()
    only_there = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file/cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert python(code, **only_there).strip() == b"[0.997]"


def test_the_examples_in_the_manual_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/engine.md").read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
