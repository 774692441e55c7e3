"""What a forecasting job can choose."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from elman_engine.settings import HiddenSizes, TrainingSettings

MAX_HORIZON = 1000
MAX_SEASON = 10_080
MAX_MEMBERS = 16

ForecastLoss = Literal["quantile", "mae", "mse", "huber"]
Seasons = Annotated[tuple[Annotated[int, Field(ge=2, le=MAX_SEASON)], ...], Field(max_length=2)]


@dataclass(frozen=True)
class Roles:
    """What each column is to a forecaster."""

    target_col: str
    hist_exog_list: tuple[str, ...] = ()
    futr_exog_list: tuple[str, ...] = ()
    stat_exog_list: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The columns in the order in which a forecaster reads them."""
        return (self.target_col, *self.hist_exog_list, *self.futr_exog_list, *self.stat_exog_list)


def _about(name: str) -> str | None:
    return TrainingSettings.model_fields[name].description


class ForecastSettings(TrainingSettings):
    """Only `h` is needed. The preset fills in `max_steps` and `members` unless they are given."""

    h: int = Field(ge=1, le=MAX_HORIZON, description="Steps to forecast.")
    preset: Literal["fast", "best"] = Field("fast", description="`best` trains more networks, for longer.")
    loss: ForecastLoss = Field(
        "quantile", description="`quantile` and `mae` make yhat the median, `mse` the mean, `huber` lies between."
    )
    season_lengths: Seasons | None = Field(
        None, description="Up to two cycles, in steps. Null takes them from the frequency and the data."
    )
    members: int | None = Field(None, ge=1, le=MAX_MEMBERS, description="Networks to train and average.")
    refit: bool = Field(True, description="After the backtest, train on the held-out rows too.")
    input_noise: float = Field(0.35, ge=0, le=10, description="Spread of the noise added to the inputs in training.")
    window: int = Field(12, ge=2, le=512, description="Steps in each stretch of series that is trained on.")
    max_steps: int | None = Field(  # type: ignore[assignment]
        None, ge=1, le=100_000_000, description="The most updates, the refit's included. Null suits them to the data."
    )
    hidden_sizes: HiddenSizes = Field((32,), description="Units in each hidden layer of each member, lowest first.")
    learning_rate: float = Field(4e-3, gt=0, le=1e12, description=_about("learning_rate"))
    weight_decay: float = Field(0.5, ge=0, le=10, description=_about("weight_decay"))
    batch_size: int = Field(64, ge=1, le=4096, description=_about("batch_size"))
