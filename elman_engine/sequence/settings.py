"""The settings of the sequence task."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from elman_engine.settings import HiddenSizes, Loss, OutputActivation, TrainingSettings, check_loss

TEXTBOOK = {
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "schedule": "constant",
    "clip_norm": None,
    "early_stopping": False,
    "holdout": 0.0,
    "scale": False,
    "shuffle": False,
    "average": 0.0,
    "window": None,
    "dtype": "float64",
}


class SequenceSettings(TrainingSettings):
    """How a network learns to map each step's inputs to that step's targets."""

    preset: Literal["textbook"] | None = Field(
        None,
        description="textbook changes the defaults to just what the equations say: float64 SGD on whole series, "
        "in order, with no scaling, hold-out, clipping or averaging.",
    )
    hidden_sizes: HiddenSizes = Field((32,), description=TrainingSettings.model_fields["hidden_sizes"].description)
    learning_rate: float = Field(0.01, gt=0, le=1e12, description="Size of an update.")
    max_steps: int = Field(3000, ge=1, le=100_000_000, description="The most updates to make.")
    patience: int = Field(20, ge=1, le=10_000, description="Held-out checks without a new best before stopping early.")
    output_activation: OutputActivation | None = Field(
        None, description="Activation of the output layer. Null: identity for numbers, softmax for class labels."
    )
    loss: Loss | None = Field(
        None,
        description="Null: mse for numbers, cross_entropy for class labels. "
        "With cross_entropy, a column of whole numbers is read as class labels.",
    )
    quantile: float = Field(0.5, gt=0, lt=1, description="The quantile that the pinball loss aims at.")
    huber_delta: float = Field(
        1.0, gt=0, le=1e12, description="The error, after scaling, at which the Huber loss turns from square to linear."
    )
    update: Literal["batch", "sample"] = Field(
        "batch", description="sample updates the weights after every row, going through the series in order."
    )
    window: int | None = Field(
        64,
        ge=1,
        le=100_000,
        description="The most new rows of a series in one batch. The state is carried on. Null: the whole series.",
    )
    shuffle: bool = Field(True, description="Draw the series of a batch, and the cuts between windows, at random.")
    scale: bool = Field(True, description="Standardise numeric inputs, and fit numeric targets to the output's range.")
    holdout: float = Field(
        0.2, ge=0, le=0.9, description="The share of the data kept back: half to stop on, half to score."
    )
    schedule: Literal["constant", "cosine"] = Field(
        "cosine", description="cosine lowers the learning rate towards zero at max_steps."
    )
    average: float = Field(
        0.95, ge=0, lt=1, description="Decay of the running mean of the weights that is published. 0: the last weights."
    )
    initial_weights: dict[str, Any] | None = Field(
        None, description='Weights to start from: {"layers": [{"W_in", "W_rec", "b"}], "W_out", "c"}, as nested lists.'
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        if fields.get("update") == "sample":
            fields = {"batch_size": 1, "window": 1, "shuffle": False, "bptt_steps": 16, "max_steps": 50_000} | fields
        return TEXTBOOK | fields if fields.get("preset") == "textbook" else fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.loss and self.output_activation:
            check_loss(self.loss, self.output_activation)
        if self.update == "sample" and (self.batch_size, self.window, self.shuffle) != (1, 1, False):
            raise ValueError(
                'update "sample" takes one row at a time, in order. Leave out batch_size, window and shuffle.'
            )
        return self
