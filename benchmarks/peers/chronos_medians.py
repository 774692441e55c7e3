"""Print a pretrained model's median forecasts, as JSON. This runs in the peer's environment.

python chronos_medians.py MODEL H < histories.json
"""

import json
import sys

import torch
from chronos import BaseChronosPipeline

BATCH = 32

if __name__ == "__main__":
    pipeline, h = BaseChronosPipeline.from_pretrained(sys.argv[1]), int(sys.argv[2])
    histories, medians = [torch.tensor(history) for history in json.load(sys.stdin)], []
    for first in range(0, len(histories), BATCH):
        quantiles, _ = pipeline.predict_quantiles(histories[first : first + BATCH], h, [0.5])
        medians += [forecast.reshape(h).tolist() for forecast in quantiles]
    print(json.dumps(medians))
