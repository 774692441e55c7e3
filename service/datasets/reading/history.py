"""Read the rows of a request."""

import numpy as np

from service.datasets.chunks import Series


def read(rules, rows, unique_id):
    found = {}
    for row in rows:
        phase, cells = found.get(row.get("unique_id", unique_id), (None, {}))
        steps, phase = rules.place(row.get("ds", len(cells)), phase)
        cells[steps[0]] = [rules.code(i, rules.cell(i, row.get(name))) for i, name in enumerate(rules.names)]
        found[row.get("unique_id", unique_id)] = phase, cells
    out = []
    for name, (phase, cells) in sorted(found.items()):
        values = np.full((max(cells) - min(cells) + 1, len(rules.columns)), np.nan)
        values[np.array(list(cells)) - min(cells)] = list(cells.values())
        out.append(Series(name, phase, min(cells), values))
    return out
