"""Requests and replies about models."""

from typing import Annotated

from pydantic import Field

from service.web.schemas import NAME_PATTERN

ModelReference = Annotated[
    str,
    Field(
        pattern=rf"^{NAME_PATTERN}(:[0-9]{{1,9}}|@{NAME_PATTERN})?$",
        description="`load:3`, `load@alias`, or `load`, which means `load@champion`.",
        examples=["load"],
    ),
]
