import numpy as np
import pandas as pd

from elman_engine.streaming import Column
from service.datasets.chunks import Series
from service.datasets.grid import Grid
from service.datasets.rules import SINGLE_ID, Rules


def read(path, options):
    t = pd.read_csv(path, dtype={"unique_id": str})
    if "unique_id" not in t:
        t["unique_id"] = SINGLE_ID
    names = [c for c in t if c not in ("unique_id", "ds")]
    if "ds" in t and t.ds.dtype.kind != "i":
        t["ds"] = pd.to_datetime(t.ds)
        grid = Grid(options.freq or pd.infer_freq(t.ds[:3]))
        t["ds"] = t.ds.to_numpy().astype("M8[us]").astype(np.int64)
    else:
        grid = Grid(None)
        t["ds"] = t.groupby("unique_id").cumcount()
    columns = []
    for n in names:
        labels = None
        if t[n].dtype.kind not in "fib":
            codes, labels = pd.factorize(t[n], sort=True)
            t[n], labels = codes, tuple(labels)
        columns.append(Column(n, labels))
    out = []
    for u, g in t.groupby("unique_id"):
        phase = int(grid.phases(g.ds.to_numpy()[:1])[0])
        steps = grid.nearest(g.ds.to_numpy(), phase)
        v = np.full((steps.max() - steps.min() + 1, len(names)), np.nan)
        v[steps - steps.min()] = g[names].to_numpy(float)
        out.append(Series(u, phase, int(steps.min()), v))
    return Rules(grid, tuple(columns), phase, counters=tuple(options.cumulative)), out
