"""What a route can answer."""

import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.client import responses

DROP = object()
"""As an answer, or as a chunk of a body: close the connection there."""


@dataclass
class Reply:
    """`body` is text or bytes (sent as they are), an iterator of those (chunked), or a JSON value.

    A header whose value is a list is repeated. Given headers replace the computed ones, so a
    Content-Length that is too long, with `Connection: close`, makes a body that is cut short.
    """

    status: int = 200
    headers: dict = field(default_factory=dict)
    body: object = b""

    def writes(self, *, head_only=False):
        """Yield `(data, is_last)` for each write to the socket."""
        if isinstance(self.body, Iterator):
            yield self._head({"Content-Type": "application/json", "Transfer-Encoding": "chunked"}), head_only
            if not head_only:
                yield from _chunked(self.body)
            return
        is_raw = isinstance(self.body, str | bytes)
        content = _as_bytes(self.body if is_raw else json.dumps(self.body))
        content_type = "text/plain" if is_raw else "application/json"
        head = self._head({"Content-Type": content_type, "Content-Length": len(content)})
        yield head if head_only else head + content, True

    @property
    def closes_connection(self):
        return any((name.lower(), value) == ("connection", "close") for name, value in self.headers.items())

    def _head(self, computed):
        given = {name.lower() for name in self.headers}
        headers = {name: value for name, value in computed.items() if name.lower() not in given}
        lines = [f"HTTP/1.1 {self.status} {responses.get(self.status, '')}"]
        for name, values in (headers | self.headers).items():
            lines += [f"{name}: {value}" for value in (values if isinstance(values, list) else [values])]
        return "\r\n".join([*lines, "", ""]).encode()


def drip(chunks, seconds=0.0):
    """A chunked body that pauses between its chunks."""
    for index, chunk in enumerate(chunks):
        time.sleep(seconds if index else 0)
        yield chunk


def in_turn(*answers):
    """A handler that gives each answer once, and then keeps giving the last."""
    remaining = list(answers)
    lock = threading.Lock()

    def handler(request):
        with lock:
            answer = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        return answer(request) if callable(answer) else answer

    return handler


def _chunked(chunks):
    for chunk in chunks:
        if chunk is DROP:
            yield DROP, True
            return
        if data := _as_bytes(chunk):
            yield b"%x\r\n%b\r\n" % (len(data), data), False
    yield b"0\r\n\r\n", True


def _as_bytes(content):
    return content.encode() if isinstance(content, str) else content
