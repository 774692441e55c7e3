"""The peer of benchmarks/serving.py: a bare Elman cell whose states live in a dict. It stores nothing."""

import numpy as np
from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput


class Cell(MLModel):
    async def load(self):
        rng = np.random.default_rng(0)
        self.w_in, self.w_rec, self.w_out = (
            rng.normal(0, 0.1, shape).astype(np.float32) for shape in (64, (64, 64), (64, 24))
        )
        self.zero, self.states = np.zeros(64, np.float32), {}
        return True

    async def predict(self, payload):
        hidden = np.tanh(payload.inputs[0].data[0] * self.w_in + self.states.get(payload.id, self.zero) @ self.w_rec)
        self.states[payload.id] = hidden
        output = ResponseOutput(name="yhat", shape=[24], datatype="FP32", data=(hidden @ self.w_out).tolist())
        return InferenceResponse(model_name=self.name, outputs=[output])
