"""From one page to the next: five styles, and the signs that paging was forgotten."""

import re
from copy import deepcopy
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ondatra.errors import OndatraError
from ondatra.extract.http import responses
from ondatra.extract.http.call import Call
from ondatra.extract.rest.page import MISSING, Page
from ondatra.settings.rest import Paginate

_TOP_LEVEL_SIGNS = ("next", "next_url", "next_page", "next_cursor", "has_more")
_LOOKS_LIKE_NEXT = re.compile(r"(.*\.)?(next|next_?(url|link|page|cursor|token|page_?token))", re.IGNORECASE)


class Position(Struct):
    """Where a read stands. It is saved after each page, for a resume."""

    # The next URL, cursor, offset or page number; None on the first page.
    next: Any = None
    received: int = 0
    total: int | None = None


def call_at(first: Call, paging: Paginate | None, position: Any) -> Call:
    if paging is None or paging.type == "none":
        return first
    if paging.type in ("link", "next_url"):
        return replace(first, follow=position)
    if paging.type == "cursor":
        return first if position is None else _with(first, paging.param or "", position)
    if paging.size:
        first = _with(first, paging.size_param or "limit", paging.size)
    return _with(first, paging.param or paging.type, first_number(paging) if position is None else position)


def first_number(paging: Paginate) -> int:
    return 0 if paging.type == "offset" else 1 if paging.first is None else paging.first


def _with(call: Call, name: str, value: Any) -> Call:
    """A paging value goes into the JSON body if there is one, unless `params` names it."""
    if not isinstance(call.json, dict) or name in (call.params or ()):
        return replace(call, params={**(call.params or {}), name: value})
    body = place = deepcopy(call.json)
    *parents, last = name.split(".")
    for parent in parents:
        if not isinstance(place.get(parent), dict):
            place[parent] = {}
        place = place[parent]
    place[last] = value
    return replace(call, json=body)


def advance(paging: Paginate | None, page: Page, position: Position) -> Any:
    """The next page's position, or None at the end. `position.received` counts this page too."""
    if paging is None:
        return _refuse_unread_pages(page, "`paginate` is not set")
    if paging.type == "none":
        return None
    if page.is_single:
        raise page.error("holds one object, not a list to page through", "set `records` to the list's path")
    if paging.type in ("offset", "page"):
        if not page.count or (position.total is not None and position.received >= position.total):
            return None
        current = first_number(paging) if position.next is None else position.next
        return current + (page.count if paging.type == "offset" else 1)
    if paging.type == "link":
        following = responses.links(page.response).get("next", {}).get("url", MISSING)
    else:
        following = _named_next(paging, page)
    if following is MISSING and position.next is None:
        # A path that names nothing would end every read after its first page.
        where = f"`{paging.next or paging.header}`" if paging.type != "link" else 'a rel="next" link'
        _refuse_unread_pages(page, f"it has no {where}", nested=True)
    return None if following is MISSING else following


def _named_next(paging: Paginate, page: Page) -> Any:
    if paging.has_more and not _is_true(page.require("has_more", paging.has_more)):
        return None
    path = paging.next or f"header:{paging.header}"
    following = page.get(path)
    if following is MISSING or following is None or following == "" or following is False:
        if paging.has_more:
            raise page.error(f"says that there is more, yet has no `{path}`", "check the path in `next`")
        return MISSING if following is MISSING else None
    if paging.type == "next_url" and isinstance(following, str):
        return responses.absolute(page.response, following)
    if paging.type == "next_url" or isinstance(following, dict | bool):
        raise page.error(f"has no usable value at `{path}`", "set `next` to the path of the URL or cursor itself")
    return page.decoded(following)


def _is_true(value: Any) -> bool:
    return bool(value) and str(value).lower() not in ("false", "0")


def _refuse_unread_pages(page: Page, why: str, *, nested: bool = False) -> None:
    if line := _paginate_line(page, nested):
        message = f"{responses.describe(page.response)} has more pages, but {why}"
        raise OndatraError(message, f"under `config`, write `paginate: {line}`, or `paginate: none` for one page")


def _paginate_line(page: Page, nested: bool) -> str | None:
    if "next" in responses.links(page.response):
        return "{type: link}"
    signs = [(path, page.get(path)) for path in _TOP_LEVEL_SIGNS]
    if nested:
        signs += [(path, value) for path, value in page.scalars() if _LOOKS_LIKE_NEXT.fullmatch(path)]
    for path, value in signs:
        if value is MISSING or not _is_true(value):
            continue
        if path == "has_more":
            return "{type: cursor, next: data.-1.id, param: starting_after, has_more: has_more}"
        if str(value).startswith(("http://", "https://", "/", "?")):
            return f"{{type: next_url, next: {path}}}"
        return f"{{type: cursor, next: {path}, param: {'page' if path.endswith('page') else 'cursor'}}}"
    return None
