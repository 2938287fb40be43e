"""`search_products`: a few lines for the model, and a typed page for the application."""

from decimal import Decimal
from math import ceil
from typing import Annotated, Any, Self

from langchain_core.tools import BaseTool, ToolException
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, model_validator

from examples.shop import catalogue
from examples.shop.database import Connection, Database
from examples.shop.models import Item, OptionalText
from treadle import tool

# Pydantic would offer the model a Decimal as "a number, or a string that fits this long pattern".
Bound = Annotated[Decimal, Field(ge=0, le=10**10), WithJsonSchema({"type": "number", "minimum": 0})]


class Search(BaseModel):
    """Search the catalogue for items, with their ids, options, prices and stock. Every filter is optional."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    keyword: OptionalText = Field(default="", description="Chinese or English words, parted by spaces. All must match.")
    category: OptionalText = ""
    product_id: OptionalText = Field(default="", description="Lists one product's variants, as for an exchange")
    min_price: Bound | None = None
    max_price: Bound | None = None
    page: int = Field(default=1, ge=1, le=1_000_000)
    page_size: int = Field(default=20, ge=1, le=50)

    @model_validator(mode="after")
    def _range_is_in_order(self) -> Self:
        if self.min_price is not None and self.max_price is not None and self.min_price > self.max_price:
            raise ValueError("min_price is above max_price")
        return self


class Page(BaseModel):
    """The artifact. It is stored as JSON, so read it with `Page.model_validate(message.artifact)`."""

    items: list[Item]
    total: int
    page: int
    pages: int


def search_tool(database: Database) -> BaseTool:
    @tool(args_schema=Search, response_format="content_and_artifact")
    def search_products(**args: Any) -> tuple[str, Page]:
        search = Search(**args)
        with database.reading() as connection:
            items, total = catalogue.search(
                connection,
                search.keyword,
                categories=_categories(connection, search.category) if search.category else None,
                product_id=search.product_id or None,
                min_price=search.min_price,
                max_price=search.max_price,
                limit=search.page_size,
                offset=(search.page - 1) * search.page_size,
            )
        page = Page(items=items, total=total, page=search.page, pages=ceil(total / search.page_size))
        return _summary(page), page

    return search_products


def _categories(connection: Connection, wanted: str) -> list[str]:
    """The categories that have these whole words: "tea" and "茶叶" each name "Tea 茶叶", and not "Teaware"."""
    known, words = catalogue.categories(connection), set(catalogue.fold(wanted).split())
    if found := [category for category in known if words <= set(catalogue.fold(category).split())]:
        return found
    raise ToolException(f"There is no category {wanted!r}. Use keyword, or one of: {', '.join(known[:50]) or 'none'}.")


def _summary(page: Page) -> str:
    if not page.total:
        return "No item matches. Try fewer or shorter words, the other language, or a wider price range."
    if not page.items:
        return f"There is no page {page.page}. The last is page {page.pages}."
    lines = (
        f"- {item}, {item.price:.2f}, item_id {item.item_id}, product_id {item.product_id}"
        + ("" if item.available else ", sold out")
        for item in page.items
    )
    return "\n".join([f"{page.total} found, page {page.page} of {page.pages}:", *lines])
