"""Elman networks on NumPy arrays. Names load on first use, so importing the package costs nothing."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "bptt": ("Tape", "backward", "forward", "stream"),
    "errors": ("Diverged", "InvalidInput"),
    "export": ("to_onnx", "to_torch"),
    "forecast.backtest": ("backtest", "default_windows", "pooled_metrics"),
    "forecast.model": ("Forecaster",),
    "forecast.settings": ("ForecastSettings", "Roles"),
    "forecast.training": ("train_forecaster",),
    "network": ("Network", "init"),
    "progress": ("Progress", "Trained"),
    "sequence.model": ("SequenceModel",),
    "sequence.settings": ("SequenceSettings",),
    "sequence.training": ("train_sequence",),
    "settings": ("TrainingSettings",),
    "streaming": ("Calendar", "Column", "Model", "Panel", "States"),
    "supervised": ("gradients", "predict"),
    "threads": ("set_threads",),
    "tracing": ("Trace", "memory_profile", "trace"),
    "warming": ("warm_up",),
    "weights": ("load", "read_extra", "save"),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
