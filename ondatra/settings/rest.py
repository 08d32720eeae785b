"""The config of `source: rest`."""

from typing import Any, Literal

from msgspec import Struct

from ondatra.settings.project import Positive, Retries, Seconds
from ondatra.settings.reading import SettingError

_KEYS = {
    "none": (),
    "link": (),
    "next_url": ("next",),
    "cursor": ("next", "header", "param", "has_more"),
    "offset": ("param", "first", "size_param", "size"),
    "page": ("param", "first", "size_param", "size"),
}
# The keys that a `for_each` item may set. A field named `total` or `format` is just data.
ITEM_KEYS = ("connection", "path", "url", "params", "headers", "json")
_REQUIRED = {"next_url": {"next": "next"}, "cursor": {"next": "meta.next", "param": "cursor"}}


class Paginate(Struct, kw_only=True):
    type: Literal["none", "link", "next_url", "cursor", "offset", "page"]
    next: str | None = None
    header: str | None = None
    param: str | None = None
    has_more: str | None = None
    size_param: str | None = None
    size: Positive | None = None
    first: int | None = None

    def __post_init__(self) -> None:
        for key in self.__struct_fields__[1:]:
            if getattr(self, key) is not None and key not in _KEYS[self.type]:
                raise SettingError(key, f"paging by `{self.type}` takes no `{key}`", "remove it")
        for key, example in _REQUIRED.get(self.type, {}).items():
            if not getattr(self, key) and not (key == "next" and self.header):
                raise SettingError("type", f"paging by `{self.type}` needs `{key}`", f"add `{key}: {example}`")
        if self.next and self.header:
            raise SettingError("header", "the cursor is either at `next` or in `header`", "give one of them")
        if self.type == "page" and self.size and not self.size_param:
            raise SettingError("size", "`size` needs `size_param`", "name it, as in `size_param: per_page`")


class Rest(Struct, kw_only=True):
    connection: str | None = None
    path: str = ""
    url: str | None = None
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] | None = None
    params: dict[str, Any] = {}
    headers: dict[str, str] = {}
    json: Any = None
    format: Literal["json", "ndjson", "csv"] = "json"
    delimiter: str | None = None
    encoding: str | None = None
    records: str | None = None
    layout: Literal["rows", "columns"] = "rows"
    expect: list[int] = []
    total: str | None = None
    paginate: Paginate | Literal["none", "link", "offset", "page"] | None = None
    timeout: Seconds | None = None
    retry: Retries | None = None

    def __post_init__(self) -> None:
        if bool(self.connection) == bool(self.url):
            raise SettingError("url", "`rest` needs either `url` or `connection`", "give exactly one of them")
        if self.url and self.path:
            raise SettingError("path", "`path` goes with `connection`", "put the path in `url`")
        if self.format != "json" and (self.records or self.layout != "rows"):
            message = f"format `{self.format}` has one record a line"
            raise SettingError("format", message, "remove `records` and `layout`")
        if self.delimiter and self.format != "csv":
            raise SettingError("delimiter", "`delimiter` goes with CSV", "add `format: csv`")
        if self.format != "json" and self.paging and not (self.paging.next or "header:").lower().startswith("header:"):
            message = f"format `{self.format}` has no place for `next` in its body"
            raise SettingError("paginate", message, "page by `link`, `offset`, `page`, or a cursor in a `header`")
        for name, value in self.params.items():
            if isinstance(value, dict):
                hint = 'put a placeholder in quotes, as in "{last_value}"'
                raise SettingError(("params", name), f"parameter `{name}` is a map", hint)

    @property
    def paging(self) -> Paginate | None:
        return Paginate(type=self.paginate) if isinstance(self.paginate, str) else self.paginate

    @property
    def is_paged(self) -> bool:
        return self.paging is not None and self.paging.type != "none"

    @property
    def is_graphql(self) -> bool:
        query = (self.json if isinstance(self.json, dict) else self.params).get("query")
        return isinstance(query, str) and "{" in query
