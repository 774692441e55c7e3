"""The test that kills a server under load, with many more kills than the test suite has time for."""

import os
import subprocess
import sys

from benchmarks.measure import size

KILLS = 100 if os.environ.get("BENCHMARK_THOROUGH") else size(30, 1)


def main() -> None:
    environment = os.environ | {"ELMAN_TEST_KILLS": str(KILLS), "ELMAN_TEST_REQUIRE_ALL": "1"}
    command = [sys.executable, "-m", "pytest", "--quiet", "--dist=load", "tests/sessions/test_crashes.py"]
    subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
    print(f"After {KILLS} kills on each database, no acknowledged reading was lost, none was applied twice, and every")
    print("session ended at the forecast of clean delivery.")


if __name__ == "__main__":
    main()
