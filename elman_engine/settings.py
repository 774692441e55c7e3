"""The training settings that both tasks share."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from elman_engine.errors import InvalidInput

MAX_LAYERS = 8
MAX_UNITS = 1024

Activation = Literal["tanh", "sigmoid", "relu", "identity"]
OutputActivation = Literal["tanh", "sigmoid", "relu", "identity", "softmax"]
Loss = Literal["mse", "mae", "huber", "pinball", "binary_cross_entropy", "cross_entropy"]
Precision = Literal["float32", "float64"]
HiddenSizes = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_UNITS)], ...], Field(min_length=1, max_length=MAX_LAYERS)
]


def check_loss(loss: str, output_activation: str) -> None:
    """Refuse a loss that is unknown, or has no meaning for this output."""
    if loss not in get_args(Loss):
        raise InvalidInput(f"There is no loss {loss!r}. Choose from {', '.join(get_args(Loss))}.")
    if loss.endswith("cross_entropy") and output_activation not in ("sigmoid", "softmax"):
        raise InvalidInput(
            f"The loss {loss} needs probabilities, and {output_activation} gives none. "
            "Set output_activation to sigmoid or softmax."
        )


class TrainingSettings(BaseModel):
    """The hidden layers, and how their weights are fitted."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    hidden_sizes: HiddenSizes = Field(
        (64,), description=f"Units in each hidden layer, lowest first: up to {MAX_LAYERS} layers of {MAX_UNITS:,}."
    )
    activation: Activation = Field("tanh", description="Activation of the hidden layers.")
    hidden_bias: bool = Field(True, description="Whether the hidden layers have a bias.")
    output_bias: bool = Field(True, description="Whether the output layer has a bias.")
    optimizer: Literal["sgd", "momentum", "adamw"] = Field("adamw", description="How a gradient becomes an update.")
    learning_rate: float = Field(3e-3, gt=0, le=1e12, description="Size of an update.")
    momentum: float = Field(0.9, ge=0, lt=1, description="Decay of the running gradient, for momentum and adamw.")
    weight_decay: float = Field(
        0.0, ge=0, le=10, description="Each update shrinks the weights by this share of the learning rate."
    )
    clip_norm: float | None = Field(
        1.0, gt=0, le=1e12, description="A longer gradient is scaled down to this length. Null turns clipping off."
    )
    batch_size: int = Field(32, ge=1, le=4096, description="Stretches of series in one update.")
    bptt_steps: int | None = Field(
        None, ge=0, le=100_000, description="Steps that each sample's error travels back. Null is all the way."
    )
    max_steps: int = Field(1000, ge=1, le=100_000_000, description="The most updates to make.")
    early_stopping: bool = Field(True, description="Stop when the held-out loss no longer falls, and keep the best.")
    patience: int = Field(10, ge=1, le=10_000, description="Held-out checks without a new best before stopping early.")
    time_limit: float | None = Field(
        None, gt=0, le=31 * 86_400, description="Seconds of training after which the best weights so far are kept."
    )
    seed: int = Field(0, ge=0, le=2**63 - 1, description="The same seed, data and settings give the same model.")
    dtype: Precision = Field("float32", description="Precision of the weights and the hidden state.")
