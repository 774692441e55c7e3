"""Shapes that every feature's requests and replies share."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    import sqlalchemy as sa

ItemT = TypeVar("ItemT")

MAX_ROWS_PER_REQUEST = 100_000
MAX_PAGE_ITEMS = 10_000
MAX_NAME_CHARACTERS = 128

# A dataset, a model or an alias. Without `/`, `:` and `@`, it fits in a path and in a reference.
NAME_PATTERN = r"\w[\w. -]*"
Name = Annotated[str, Field(max_length=MAX_NAME_CHARACTERS, pattern=f"^{NAME_PATTERN}$")]
# Free text, such as a series' id or a column's name. PostgreSQL cannot store NUL.
Label = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\x00]*$")]
# pydantic reads the database's seconds since 1970 as a moment in UTC.
Moment = datetime


class Strict(BaseModel):
    """A request body or query. Unknown fields and numbers that are not finite are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Paging(Strict):
    limit: int = Field(100, ge=1, le=MAX_PAGE_ITEMS)
    offset: int = Field(0, ge=0, le=2**31 - 1)

    def fetch(self, db: "sa.Connection", query: "sa.Select[*tuple[Any, ...]]") -> "tuple[list[sa.RowMapping], int]":
        """Return this page of an ordered query, and the number of rows on all pages."""
        import sqlalchemy as sa  # here, since the process that reads a file needs these schemas and no database

        total = db.scalar(sa.select(sa.func.count()).select_from(query.order_by(None).subquery()))
        return list(db.execute(query.limit(self.limit).offset(self.offset)).mappings()), total or 0


class Page(BaseModel, Generic[ItemT]):
    items: list[ItemT]
    total: int = Field(description="The number of items on all pages.")
