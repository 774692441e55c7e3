"""Which quantiles a forecast holds, and what its columns are called."""

from typing import Annotated

from pydantic import Field

from service.errors import InvalidData, TooLarge
from service.web.schemas import Strict

DEFAULT_LEVEL = 80.0
MAX_BANDS = 99
MAX_CELLS = 30_000_000

Level = Annotated[float, Field(gt=0, lt=100)]
Quantile = Annotated[float, Field(gt=0, lt=1)]


class Bands(Strict):
    level: list[Level] = Field(
        default_factory=list,
        max_length=MAX_BANDS,
        description="A band's coverage in percent. Repeatable. By default, 80.",
    )
    quantiles: list[Quantile] = Field(
        default_factory=list, max_length=MAX_BANDS, description="A quantile to add. Repeatable."
    )
    h: int | None = Field(default=None, ge=1, description="Fewer steps than the model's horizon.")

    @property
    def columns(self) -> dict[str, float]:
        """The quantile of each column of the forecast, in order."""
        columns = {"yhat": 0.5}
        for level in self.level or ([] if self.quantiles else [DEFAULT_LEVEL]):
            columns[f"lo-{level:.15g}"] = (100 - level) / 200
            columns[f"hi-{level:.15g}"] = (100 + level) / 200
        return columns | {f"q-{quantile:.15g}": quantile for quantile in self.quantiles}

    def horizon(self, trained: int) -> int:
        """The steps to forecast with a model whose own horizon is `trained`."""
        if self.h is not None and self.h > trained:
            raise InvalidData(
                f"h is {self.h}, but the model forecasts {trained} steps. Ask for fewer, or train it with a longer h."
            )
        return self.h or trained


def refuse_too_many(n_series: int, h: int, bands: Bands) -> None:
    if (cells := n_series * h * (len(bands.columns) + 2)) > MAX_CELLS:
        raise TooLarge(
            f"The forecast would have {cells:,} cells, and the limit is {MAX_CELLS:,}. "
            "Ask for fewer series, steps or bands."
        )
