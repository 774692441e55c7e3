"""A table of forecasts as a reply, whether they come from a dataset or from live sessions."""

from typing import Any
from urllib.parse import quote

from fastapi import Response

from service.datasets.export import csv_bytes
from service.web.lean import json_response

CSV_REPLY = {"text/csv": {"example": "unique_id,ds,yhat,lo-80,hi-80\nmeter-7,2026-03-01T11:00:00,4.4,3.9,5.0\n"}}
_HEADER_CHARACTERS = 2000


def table_response(reply: dict[str, Any], format: str) -> Response:
    """CSV holds the columns of `reply["forecast"]`, and has `reply["warnings"]` in a header."""
    if format == "json":
        return json_response(reply)
    # A warning may name a column or a series, and a header is ASCII.
    warnings = quote(" ".join(reply["warnings"]), safe=' ,"()')[:_HEADER_CHARACTERS].strip()
    headers = {"Elman-Warnings": warnings} if warnings else None
    return Response(csv_bytes(reply["forecast"]), headers=headers, media_type="text/csv")
