"""Forecast error of the preset `best` on the public sets."""

import statistics

from benchmarks.measure import serve, size
from benchmarks.public_sets import Case, smallest_first, suite


def main() -> None:
    cases = (Case.read(**suite()[name]) for name in smallest_first()[: size(None, 2)])
    with serve() as server:
        scores = [case.score(server.api, case.train(server.api, preset="best")) for case in cases]
    overall = statistics.geometric_mean(score["mase"] / score["seasonal_naive"] for score in scores)
    print(f"With the preset `best`, which the benchmark of that name runs, the geometric mean is **{overall:.3f}**.")


if __name__ == "__main__":
    main()
