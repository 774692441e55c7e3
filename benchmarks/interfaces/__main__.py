"""Print the table of feature by interface by size: python -m benchmarks.interfaces"""

import argparse
import warnings
from contextlib import ExitStack
from importlib import import_module

import elman_engine as ee
from benchmarks.interfaces.features import FEATURES, INTERFACES, Feature
from benchmarks.interfaces.site import Site, running
from benchmarks.measure import DATABASES, size, table
from elman_client import ElmanWarning

# In the table's order. Erasing comes last, since it takes meters away.
for area in "datasets", "training", "models", "sessions", "operations":
    import_module(f"benchmarks.interfaces.{area}")


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}" if seconds >= 0.01 else f"{seconds * 1000:.2g}"


def row(feature: Feature, sites: list[Site]) -> list[str]:
    sizes, times = zip(*map(feature.measure, sites), strict=True)
    cells = [" / ".join(milliseconds(one[name]) for one in times if name in one) for name in INTERFACES]
    growth = max(times[-1][name] / small for name, small in times[0].items())
    return [feature.title, f"{sizes[0].split()[0]} / {sizes[-1]}", *cells, f"{growth:.1f}×", f"{feature.needs}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=FEATURES, metavar="FEATURE", help="%(choices)s")
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    parser.add_argument("--quick", action="store_true", help="the small size alone, to check that every call works")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ElmanWarning)
    ee.warm_up()
    with ExitStack() as stack:
        sites = [stack.enter_context(running(args.database, scale)) for scale in size((1, 10), (1,))]
        table(
            ["Feature", "Small / large", *(f"{name}, ms" for name in INTERFACES.values()), "Most growth", "Needed"],
            (row(feature, sites) for name, feature in FEATURES.items() if name in args.only),
        )


if __name__ == "__main__":
    main()
