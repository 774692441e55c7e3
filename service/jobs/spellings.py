"""Read a request as users of Nixtla and PyTorch write it. The job then shows the standard names."""

from typing import Any

_CHOICES = ("loss", "optimizer", "activation", "output_activation", "preset")
_LISTS = ("hist_exog_list", "futr_exog_list", "stat_exog_list")
_FOR_SEQUENCES = 'Set task to "sequence", and name input_cols and output_cols'


def forecast(body: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in _shared(body).items() if value is not None or name not in _LISTS}
    if fields.get("task", "forecast") != "forecast":
        raise ValueError('task must be "forecast" or "sequence"')
    if fields.get("preset") == "textbook":
        raise ValueError(f'preset "textbook" is the plain network, which has no horizon. {_FOR_SEQUENCES}')
    if fields.pop("output_activation", None) not in (None, "identity"):
        raise ValueError(f'output_activation: that of a forecaster is "identity". {_FOR_SEQUENCES}, or leave it out')
    if fields.get("loss") == "pinball":
        fields["loss"] = "quantile"
    return fields


def sequence(body: dict[str, Any]) -> dict[str, Any]:
    fields = _shared(body)
    if fields.get("preset") == "fast":
        fields["preset"] = None
    match fields.get("initial_weights"):
        case {"layers": [_, *_] as layers} if all(map(_units, layers)):
            fields.setdefault("hidden_sizes", list(map(_units, layers)))
    return fields


def _units(layer: Any) -> int:
    return len(layer["W_rec"]) if isinstance(layer, dict) and isinstance(layer.get("W_rec"), list) else 0


def _shared(body: dict[str, Any]) -> dict[str, Any]:
    fields = body | {name: body[name].lower() for name in _CHOICES if isinstance(body.get(name), str)}
    fields |= {name: "identity" for name in ("activation", "output_activation") if fields.get(name) == "linear"}
    # With decay the two differ, and the request is left to be refused.
    if fields.get("optimizer") == "adam" and not fields.get("weight_decay"):
        fields |= {"optimizer": "adamw", "weight_decay": 0.0}
    if type(fields.get("hidden_sizes")) is int:
        fields["hidden_sizes"] = [fields["hidden_sizes"]]
    match fields.get("search"):
        case bool(wanted):
            fields["search"] = {} if wanted else None
        case int(trials):
            fields["search"] = {"trials": trials}
    return fields
