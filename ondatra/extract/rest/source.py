"""The paging loop of `rest`, with the guards that keep it from ending early or never."""

from math import ceil

import msgspec

from ondatra.batch.shape import too_deep
from ondatra.errors import PagingError
from ondatra.extract.http import responses
from ondatra.extract.http.call import Call
from ondatra.extract.http.session import Session
from ondatra.extract.messages import PageDone
from ondatra.extract.rest.page import MISSING, Page
from ondatra.extract.rest.paginators import Position, advance, call_at
from ondatra.extract.rest.prefetch import Prefetcher
from ondatra.extract.sink import Sink
from ondatra.settings.rest import Paginate, Rest


def read_pages(rest: Rest, resume_at: str | None, session: Session, sink: Sink) -> None:
    paging, first = rest.paging, _first_call(rest)
    is_numbered = paging is not None and paging.type in ("offset", "page")
    position = msgspec.json.decode(resume_at, type=Position) if resume_at else Position()
    pages = Prefetcher(lambda at: session.send(call_at(first, paging, at)), session.setup.most_concurrency)
    seen_requests: set[object] = {repr(position.next)}
    seen_pages: set[object] = set()
    while True:
        response = pages.get(position.next)
        # A link or cursor promised this page, so its absence is not the end.
        if response.status in rest.expect and (is_numbered or position.next is None):
            break
        if not responses.is_ok(response):
            raise responses.status_error(response, "list it under `expect`" if position.next is None else "")
        try:
            page = Page(response, rest)
            position.received += page.count
            position.total = _total(rest, page, position)
            position.next = advance(paging, page, position)
        except RecursionError:
            raise too_deep(session.setup.limits) from None
        if paging and page.count and _is_repeat(seen_pages, hash(page.lines)):
            hint = "the server ignores the paging parameter: check `paginate` against the API's docs"
            raise PagingError(f"{responses.describe(response)} repeats an earlier page", hint)
        sink.write("", page.lines, page.count)
        if position.next is None:
            break
        if _is_repeat(seen_requests, repr(position.next)):
            message = f"{responses.describe(response)} offers the same next page again: {position.next}"
            raise PagingError(message, "check `paginate` against the API's docs")
        session.channel.tell(PageDone(msgspec.json.encode(position).decode()))
        if paging and is_numbered and len(seen_pages) == 1:
            pages.expect(_coming(paging, position, page.count))
    if position.total is not None and position.received < position.total:
        message = f"the API counts {position.total} records, but paging gave {position.received}"
        raise PagingError(message, "check `paginate` and `total`; if records changed meanwhile, run again")


def _first_call(rest: Rest) -> Call:
    return Call(
        method=rest.method or ("GET" if rest.json is None else "POST"),
        url=rest.url or rest.path,
        connection=rest.connection,
        params=rest.params,
        headers=dict(rest.headers),
        json=rest.json,
        timeout=rest.timeout,
        retry=rest.retry,
        expect=rest.expect,
    )


def _is_repeat(seen: set[object], value: object) -> bool:
    was_seen = value in seen
    seen.add(value)
    return was_seen


def _total(rest: Rest, page: Page, position: Position) -> int | None:
    """The highest count so far: if records vanish during a read, later ones slip between pages."""
    if not rest.total or (position.total is not None and page.get(rest.total) in (MISSING, None)):
        return position.total
    total = str(page.require("total", rest.total))
    if not total.isdecimal():
        raise page.error(f"has no count at `{rest.total}`", "set `total` to the path of a whole number")
    return max(int(total), position.total or 0)


def _coming(paging: Paginate, position: Position, size: int) -> range:
    pages = ceil(((position.total or 0) - position.received) / size)
    step = size if paging.type == "offset" else 1
    return range(position.next, position.next + pages * step, step)
